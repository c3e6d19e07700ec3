"""Nothing is decided that is not on screen."""

import pytest
from playwright.sync_api import expect
from web.surveys import (
    BLUE,
    CORNER_PLOT,
    HOSTILE,
    RED,
    box,
    events,
    listed_in_csv,
    make_survey,
    stored,
)

from wiltwatch.api.review import serve_review
from wiltwatch.store.survey import open_survey
from wiltwatch.web.review.decisions import DrawSample, Judge, Search, decide

MANY = [(10 + 9 * (n % 20), 10 + 9 * (n // 20), "red", 1 - n / 400, RED) for n in range(60)]


def test_keys_judge_the_queue(folder, review):
    with serve_review(folder) as address:
        person = review(address)
        assert (person.tree, person.colour()) == ("T1", pytest.approx(RED, abs=12))
        person.press("a")
        assert (person.tree, person.colour()) == ("T2", pytest.approx(BLUE, abs=12))
        person.press("r", "ArrowRight", "Shift+Digit2", "a")
        assert person.tree == "T3"  # the skipped tree comes again
        assert HOSTILE in person.text("#tree-facts") and not person.has("img")
        assert stored(folder, "class")[4] == HOSTILE
    assert listed_in_csv(folder) == {1: "accepted", 3: "", 4: "accepted", 5: "accepted"}


def test_a_double_click_or_a_key_ahead_of_the_screen_decides_one_thing(folder, address, review):
    person = review(address)
    person.double_click("#accept")
    person.double_tap("#reject")
    person.page.reload()
    person.rest()
    person.page.evaluate(
        "() => [1, 2].forEach(() => document.body.dispatchEvent("
        "new KeyboardEvent('keydown', { key: 'a', bubbles: true })))"
    )
    person.rest()
    assert "Nothing was decided" in person.text("#message")
    person.open_plot(175, 25)
    person.look_through()
    person.double_click("#finish", delay=250)
    assert [(kind, tree) for _, kind, tree, *_ in events(folder)] == [
        ("review", 1), ("review", 2), ("review", 3), ("searched", None),
    ]  # fmt: skip


def test_the_map_moves_to_the_plot_after_the_last_crown_of_a_sample(tmp_path, review):
    folder = make_survey(tmp_path / "s", [(20, 20, "red", 0.9, RED)])
    with open_survey(folder) as survey:
        plots = decide(survey, DrawSample(10, 10))[0].details["plots"]
        for plot in {*map(tuple, plots[1:])} - {CORNER_PLOT}:
            decide(survey, Search(plot))
    with serve_review(folder) as address:
        person = review(address)
        assert person.tree == "T1" and "score" not in person.text("#tree-facts")
        person.page.reload()
        person.rest()
        assert "score" not in person.text("#tree-facts") and not person.has("#threshold")
        person.press("a")
        assert person.has("#finish") and person.colour() != pytest.approx(RED, abs=40)
        before = len(events(folder))
        person.press("0", "Enter")  # from far out, Enter only brings the plot back
        assert len(events(folder)) == before and "whole plot" in person.text("#message")
        while person.has("#finish"):
            person.finish()
        assert events(folder)[before][-1]["plot"] == plots[0]
        expect(person.page.locator("#figures dd").first).to_have_text("100% (100%–100%)")


def test_controls_never_take_a_key_or_change_the_tree(folder, address, review):
    person = review(address)
    person.press("a", "a")
    person.page.focus("[data-choice=accepted]")
    person.press("Escape", "a", "r")
    assert stored(folder) == {1: "accepted", 2: "accepted", 3: "accepted", 5: ""}
    person.page.fill("#find", "1")
    person.click("#reject")
    assert stored(folder) == {1: "accepted", 2: "accepted", 3: "accepted"}


def test_a_tree_that_has_left_the_map_comes_back_before_it_is_judged(folder, address, review):
    person = review(address)
    person.drag((2, 25), (48, 25))
    person.press("a")
    assert events(folder) == [] and person.colour() == pytest.approx(RED, abs=12)
    person.press("a")
    assert stored(folder)[1] == "accepted"


def test_a_sample_cannot_shrink(tmp_path, review):
    folder = make_survey(tmp_path / "s", MANY)
    (tmp_path / "forest.tif").unlink()  # so that the sample has no plots to search
    with open_survey(folder) as survey:
        for tree in decide(survey, DrawSample(15, 10))[0].details["trees"]:
            decide(survey, Judge(tree, "accepted"))
    with serve_review(folder) as address:
        person = review(address)
        person.click("[data-mode=sample]")
        person.page.fill("#sample-trees", "11")
        person.click("#sample-draw")
        assert "can only grow" in person.text("#message")
        assert sum(kind == "sample" for _, kind, *_ in events(folder)) == 1


def test_undo_and_redo_survive_a_restart_and_keep_the_order(folder, review):
    with serve_review(folder) as address:
        review(address).press("a", "r", "r", "z")
    with serve_review(folder) as address:
        person = review(address)
        person.press("y")
        assert stored(folder) == {1: "accepted", 4: "", 5: ""}
        person.press("z", "z", "z")
        assert person.tree == "T1" and stored(folder) == dict.fromkeys(range(1, 6), "")
        person.press("a")
        assert person.tree == "T2" and person.page.is_disabled("#redo")


def test_two_windows_share_decisions_and_each_undoes_its_own(folder, address, review):
    first, second = review(address), review(address)
    first.press("r")
    expect(second.page.locator("#tree-state")).to_have_text("rejected")
    second.press("ArrowRight", "a")
    expect(first.page.locator("#tree-state")).to_have_text("accepted")
    first.press("z")
    assert (first.tree, stored(folder)[1], stored(folder)[2]) == ("T1", "", "accepted")


def test_a_decision_that_is_not_stored_is_taken_back_and_said(folder, review):
    with serve_review(folder) as address:
        person = review(address)
    person.page.keyboard.press("a")
    expect(person.page.locator("#message")).to_contain_text("Not saved.")
    assert (person.tree, person.text("#tree-state")) == ("T1", "waiting")


def test_a_grid_accepts_all_that_is_shown_but_the_exceptions(tmp_path, review):
    folder = make_survey(tmp_path / "s", MANY)
    with serve_review(folder) as address:
        person = review(address, size=(1366, 768))
        person.click("[data-mode=grid]")
        cells = person.page.locator(".cell").evaluate_all(
            "all => all.map((cell) => [+cell.dataset.tree, cell.getBoundingClientRect().bottom])"
        )
        assert max(bottom for _, bottom in cells) <= 768
        # A thousand crowns of which a hundred are wrong: the tab, a click each, a key a page.
        assert 1 + 100 + -(-1000 // len(cells)) < 150
        person.double_click("[data-tree='3']")
        person.click("[data-tree='5']", modifiers=["Shift"])
        person.finish()
        verdicts = {tree: state for _, _, tree, state, *_ in events(folder)}
        assert verdicts == {tree: "accepted" for tree, _ in cells if tree != 5} | {3: "rejected"}
        person.press("z")
        assert set(stored(folder).values()) == {""} and person.has("[data-tree='3']")


def test_likely_misses_are_faint_candidates_and_ground_that_was_not_judged(tmp_path, review):
    folder = make_survey(tmp_path / "s", unjudged=box(175, 25, 25))
    with serve_review(folder) as address:
        person = review(address)
        person.click("[data-mode=misses]")
        assert (person.tree, person.text("#tree-state")) == ("T6", "low score")
        person.press("a")
        assert stored(folder)[6] == "accepted" and person.has("#finished")
        person.click("[data-choice='not judged']")
        person.drag((10, 10), (16, 16))
        person.finish()
        assert stored(folder)[8] == "accepted"
        assert events(folder)[-1][-1]["plot"] == [CORNER_PLOT[0] + 3, CORNER_PLOT[1]]
