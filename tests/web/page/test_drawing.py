"""Drawing does what was meant."""

import numpy as np
import pytest
import shapely
from PIL import Image
from rasters import NORTH, WEST, placed, write
from web.surveys import GREEN, RED, UNSEEN, events, stored

from wiltwatch.api.review import serve_review, start_labelling
from wiltwatch.store.survey import open_survey


def test_choosing_a_class_to_draw_with_changes_no_tree(tmp_path, review):
    pixels = np.random.default_rng(0).normal(GREEN, 3, (400, 400, 3)).astype(np.uint8)
    write(tmp_path / "edge.tif", pixels, placed(0.25, column=180, row=180))
    start_labelling(tmp_path / "edge.tif", folder := tmp_path / "new", ["red", "grey"])
    with serve_review(folder) as address:
        person = review(address)
        assert person.colour() == pytest.approx(GREEN, abs=12)  # not the nearly empty corner plot
        places = person.page.locator("#brushes").bounding_box()
        for step, choice in enumerate((0, 1, 0)):
            person.click(f"#brushes button >> nth={choice}")
            person.drag((5 + 10 * step, 5), (11 + 10 * step, 11))
        assert person.page.locator("#brushes").bounding_box() == places
        person.click("#add-class")
        person.page.keyboard.type("pale")
        person.press("Enter")
        assert person.text("#brushes [aria-pressed=true] span") == "pale"
        person.drag((5, 20), (11, 26))
        assert stored(folder, "class") == {1: "red", 2: "grey", 3: "red", 4: "pale"}
        assert person.page.locator("#brushes b").all_inner_texts() == ["2", "1", "1"]

        person.click("#steps li:has-text('new class') button")
        assert "Some trees have that class" in person.text("#message")
        person.press("Escape", "1")
        person.click("#rename")
        person.page.fill("#class-name", " ")
        person.press("Enter")
        assert "must have 1 to 80 characters" in person.text("#message")
        person.page.fill("#class-name", "枯死")
        person.press("Enter")
        assert stored(folder, "class") == {1: "枯死", 2: "grey", 3: "枯死", 4: "pale"}
        person.press("z", "z", "z")
        assert stored(folder, "class") == {1: "red", 2: "grey", 3: "red"}
        assert person.page.locator("#brushes span").all_inner_texts() == ["red", "grey"]


def test_duplicates_and_absurd_boxes_are_caught(folder, address, review):
    person = review(address, size=(1100, 700))
    person.open_plot(5, 45)
    for start, end, reason in [
        ((16, 16), (24, 23), "That is T1"),
        ((2, 2), (48, 14), "Too large"),
        ((2, 45), (30, 47), "Too narrow"),
    ]:
        person.drag(start, end)
        assert reason in person.text("#message")
    person.drag((22, 34), (48, 49))
    assert "26 m across" in person.text("#proposal")
    person.press("r", "0")
    person.drag((5, 5), (9, 9))  # from far out, a drag moves the map
    person.press("f")
    person.drag((57, 30), (51, 36))  # and so does one from outside the plot
    assert events(folder) == []


def test_a_drag_beside_a_box_never_stretches_it(folder, address, review):
    person = review(address)
    person.open_plot(5, 45)
    person.drag((5, 30), (11, 36))
    person.drag((11.2, 30), (17, 36))
    assert [stored(folder, "crown_m")[tree] for tree in (8, 9)] == pytest.approx([6, 5.9], abs=0.2)
    person.point_at((35, 30))
    person.press("r", "d")
    person.point_at((35, 30))
    person.drag((38.1, 30), (48, 30))
    assert len(events(folder)) == 3 and 2 not in stored(folder)
    person.press("f")
    person.point_at((20, 20))
    person.press("e")
    person.drag((23, 23), (25, 27))  # its south-east corner
    fixed = stored(folder, "east, north, crown_m")[1]
    assert fixed == pytest.approx((WEST + 21, NORTH - 22, 80**0.5), abs=0.2, rel=0)


def test_a_click_proposes_a_box_that_is_stored_only_when_accepted(folder, address, review):
    person = review(address)
    person.open_plot(5, 45)
    person.point_at(np.add(UNSEEN, (1.5, -1)))
    assert person.has("#proposal") and not person.tree and events(folder) == []
    person.press("a")
    with open_survey(folder) as survey:
        drawn, painted = survey.trees([8]).outlines[0], shapely.Point(WEST + 12, NORTH - 38)
        assert survey.picture(8)
    truth = painted.buffer(3).envelope
    assert (drawn & truth).area / (drawn | truth).area > 0.75
    assert person.tree == "T8"


def test_no_control_covers_the_map_and_every_key_has_a_button(address, review):
    for size in ((1366, 768), (390, 800)):
        person = review(address, size=size)
        covered = person.page.locator("#map").evaluate("""(map) => {
          const { left, top, right, bottom } = map.getBoundingClientRect();
          return [left + 3, right - 3].flatMap((x) => [top + 3, bottom - 3].map(
            (y) => !map.contains(document.elementFromPoint(x, y))));
        }""")
        assert not any(covered)
        assert person.page.evaluate("document.documentElement.scrollWidth") == size[0]
        assert person.page.locator("nav").evaluate("(nav) => nav.scrollWidth") <= size[0]
        accept = person.page.locator("#accept").bounding_box()
        assert accept["y"] + accept["height"] <= size[1]
    keys = set(person.page.locator("button kbd").all_text_contents())
    assert keys >= set("ARDEFHZY0←→")


def test_plain_pictures_are_labelled_in_their_own_pixels(tmp_path, review):
    (pictures := tmp_path / "叶片").mkdir()
    for name, size in (("a.jpg", (400, 300)), ("b.png", (200, 500))):
        Image.new("RGB", size, RED).save(pictures / name)
    start_labelling(pictures, folder := tmp_path / "labels", ["spot", "rot"])
    with serve_review(folder) as address:
        person = review(address)
        assert person.text("#progress") == "0 of 2 pictures searched · a.jpg"
        assert person.colour() == pytest.approx(RED, abs=12)
        person.drag((40, 30), (140, 90), (400, 300))
        person.drag((60, 40), (90, 70), (400, 300))  # a spot on a spot is no duplicate
        assert person.text("#total") == "2 labels listed"
        person.press("z")
        assert person.text("#total") == "1 label listed"
        person.finish()
        person.press("2")
        person.drag((20, 300), (120, 480), (200, 500))
    _, *rows = [row.split(",") for row in (folder / "labels.csv").read_text("utf-8-sig").split()]
    assert [row[:2] for row in rows] == [["a.jpg", "spot"], ["b.png", "rot"]]
    boxes = np.array([row[2:] for row in rows], float)
    assert boxes == pytest.approx(np.array([[40, 30, 140, 90], [20, 300, 120, 480]]), abs=2)
    assert sorted(path.name for path in folder.iterdir()) == ["labels.csv", "labels.gpkg"]
