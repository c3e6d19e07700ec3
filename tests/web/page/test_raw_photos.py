"""A survey of raw photos is reviewed on those photos."""

import numpy as np
import pytest
import simulated_flight as sim
from playwright.sync_api import expect
from web.surveys import listed_in_csv, stored

from wiltwatch import run_survey
from wiltwatch.api.review import serve_review
from wiltwatch.imagery.synthetic.forest import draw_forest

WEST, NORTH = 608_000, 3_328_000
LENS = sim.Lens(512, 384)
SHOTS = sim.strips(np.array([WEST + 40, NORTH - 40.0]), 3, 2, (14, 22), 60, heading=40)
MISSED = np.array([WEST + 47.0, NORTH - 33.0])


@pytest.fixture
def flight(tmp_path):
    """One red crown that the model finds, and a bright green one that it does not."""
    pixels = draw_forest(1500, 0, seed=1)[0]
    drawn, (box,) = draw_forest(300, 1)
    left, top, right, bottom = box.round().astype(int)
    pixels[720 : 720 + bottom - top, 680 : 680 + right - left] = drawn[top:bottom, left:right]
    rows, columns = np.mgrid[:1500, :1500]
    pixels[np.hypot(columns - 820, rows - 680) < 22] = (60, 220, 60)
    world = sim.World(pixels, WEST - 35, NORTH + 35, 0.1, "EPSG:32650", sim.rolling)
    photos = sim.fly(tmp_path / "DCIM", world, LENS, SHOTS)
    return run_survey(photos, tmp_path / "survey").folder, world


def test_every_view_is_shown_and_a_tree_marked_in_a_photo_lands_on_the_map(flight, review):
    folder, world = flight
    top = np.array([[*MISSED, world.height(*MISSED)]])
    with serve_review(folder) as address:
        person = review(address)
        assert person.tree == "T1" and not person.has("#trouble")
        expect(person.page.locator("#views button")).to_have_count(int(stored(folder, "photos")[1]))
        assert "±" in person.text("#tree-place")
        titles = person.page.locator("#views button").evaluate_all("all => all.map((b) => b.title)")
        away = {int(t[4:8]): np.hypot(*(SHOTS[int(t[4:8])].place[:2] - MISSED)) for t in titles}
        number = min(away, key=away.get)
        person.click(f"#views [title='DJI_{number:04}.JPG']")
        assert f"DJI_{number:04}" in person.text("#progress")
        before = set(stored(folder))
        person.point_at(SHOTS[number].pixels(LENS, top)[0], (LENS.width, LENS.height))
        person.press("a")
        (added,) = set(stored(folder)) - before
        east, north, width = stored(folder, "east, north, crown_m")[added]
        assert np.hypot(*(MISSED - (east, north))) < 1.5 and width == pytest.approx(4.4, abs=1)
        assert person.tree == f"T{added}"
        expect(person.page.locator("#views button").nth(2)).to_be_attached()
    assert listed_in_csv(folder)[added] == "accepted"
