import csv
import json

import numpy as np
import pytest
from field.surveys import ORIGIN, ROW, column, ground, make_survey, record
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, compare_surveys, export_survey, import_results, open_survey
from wiltwatch.cli.main import app
from wiltwatch.field.changes.align import align
from wiltwatch.geo.matching import pair_up
from wiltwatch.store.records import Event

SHIFT = np.array([2.4, -1.8])


@pytest.fixture
def seasons(tmp_path):
    """Tree 2 worsens, 3 and 4 were felled but 4 stands, 5 vanishes, 6 fades, 10 is not reflown."""
    old = make_survey(tmp_path / "old", ROW, ["dead", "early"] + ["dead"] * 8)
    record(old, "field", {3: "felled", 4: "felled"})
    record(old, "lab", {1: "positive"})
    later = [(50, 130), (-50, 100), *(ROW[tree - 1] for tree in (9, 8, 7, 6, 4, 2, 1)), (9, 9)]
    scores = [0.9] * 5 + [0.3] + [0.9] * 3 + [0.2]
    flown = (-100, 0, 390, 500)
    return old, make_survey(tmp_path / "new", later + SHIFT, "dead", scores, flown, "EPSG:4548")


def test_states_ids_and_spread(seasons, tmp_path):
    before = [(folder / "survey.gpkg").read_bytes() for folder in seasons]
    result = compare_surveys(*seasons, out := tmp_path / "out").changes
    assert [(folder / "survey.gpkg").read_bytes() for folder in seasons] == before
    special = {2: "progressed", 3: "gone", 5: "gone", 10: "not flown", 11: "new", 12: "new"}
    assert column(out, "change") == dict.fromkeys(range(1, 13), "unchanged") | special
    assert (result.still_standing, result.first_flown) == ([4], 1)
    assert result.shift_m == pytest.approx(SHIFT, abs=0.02)
    assert column(out, "lab") == {1: "positive"}
    rows = list(csv.reader((out / "spread.csv").read_text().splitlines()))
    assert rows[1:] == [["11", "1", "30.0", "N"]]
    with open_survey(out) as survey:
        # Tree 1 was the new flight's ninth; tree 5 has only its old picture.
        assert [survey.picture(tree).jpeg[-2:] for tree in (1, 5)] == [b"\xd99", b"\xd95"]
        survey.record([Event("threshold", details={"value": 0.1})])
    assert column(out, "change")[13] == "new"


def test_the_result_goes_on_through_export_import_and_another_season(seasons, tmp_path):
    compare_surveys(*seasons, second := tmp_path / "second")
    assert export_survey(second, tmp_path / "pack").trees == 10  # all but the two that are gone
    (tmp_path / "done.csv").write_text("id,result\n4,felled\n")
    import_results(second, tmp_path / "done.csv")
    assert export_survey(second, tmp_path / "pack2").trees == 9

    flight = make_survey(tmp_path / "flight", [*ROW[:3], *ROW[4:], (50, 130)])
    result = compare_surveys(second, flight, third := tmp_path / "third").changes
    special = {4: "gone", 12: "not flown", 14: "new"}  # 14 stands where the felled 3 once did
    assert column(third, "change") == dict.fromkeys({*range(1, 13)} - {3}, "unchanged") | special
    assert result.still_standing == []


def test_the_new_surveys_own_review_is_kept(tmp_path):
    old, new = make_survey(tmp_path / "old"), make_survey(tmp_path / "new", ROW[:0:-1])
    with open_survey(new) as survey:
        survey.record([Event("review", 1, "rejected")])
        survey.record([Event("review", None, "accepted", "dead", ground(48, 98, 52, 102))])
    compare_surveys(old, new, tmp_path / "out")
    states = dict.fromkeys(range(1, 10), "unchanged") | {10: "gone"}
    assert column(tmp_path / "out", "change") == states
    assert column(tmp_path / "out", "review") == {1: "accepted"}


def test_flights_three_metres_apart_match_98_percent(tmp_path):
    rng = np.random.default_rng(0)
    clumps = rng.uniform(30, 470, (40, 1, 2)) + rng.normal(0, 12, (40, 40, 2))
    true = rng.permutation(np.unique((clumps.reshape(-1, 2) / 3.5).round(), axis=0) * 3.5)[:1200]
    true += rng.uniform(-0.5, 0.5, true.shape)
    later = true + SHIFT + np.sin(true / 120) + rng.normal(0, 0.5, true.shape)
    old = make_survey(tmp_path / "old", true[:900])
    compare_surveys(old, make_survey(tmp_path / "new", later[300:]), tmp_path / "out")
    with open_survey(tmp_path / "out") as survey:
        common = survey.trees(range(301, 901))
    right = np.hypot(*(common.centres() - ORIGIN - later[300:900]).T) < 0.01
    assert right.mean() >= 0.98


def test_unrelated_trees_give_no_shift():
    found = [
        align(*np.random.default_rng(seed).uniform(0, 400, (2, 200, 2)), 20).aligned
        for seed in range(40)
    ]
    assert sum(found) <= 1


@pytest.mark.parametrize("trees", [3, 400])
def test_few_trees_and_planted_rows_are_aligned(trees):
    planted = np.mgrid[0:160:8, 0:160:8].reshape(2, -1).T.astype(float)
    old = planted if trees == 400 else planted[[0, 150, 399]]
    alignment = align(old, old + SHIFT, 20)
    assert alignment.aligned and np.allclose(alignment.shifts, SHIFT)


@pytest.mark.parametrize(
    ("old", "new", "states"),
    [
        ([], ROW[:1], {1: "new"}),
        (ROW[:1], [], {1: "gone"}),
        ([], [], {}),
        ([(50, 50)], [(53, 50)], {1: "unchanged"}),
    ],
    ids=["first tree", "last tree", "none", "one"],
)
def test_too_few_trees_to_align(tmp_path, old, new, states):
    folders = [make_survey(tmp_path / name, own) for name, own in (("a", old), ("b", new))]
    result = compare_surveys(*folders, tmp_path / "out")
    assert column(tmp_path / "out", "change") == states
    assert any("too few trees" in note for note in result.notes)


def test_command_with_stages_in_another_order(seasons, tmp_path):
    arguments = ["changes", *map(str, seasons), "-o", str(tmp_path / "out"), "--json"]
    figures = json.loads(CliRunner().invoke(app, [*arguments, "--stages", "Dead, early"]).stdout)
    assert (figures["counts"]["progressed"], figures["counts"]["unchanged"]) == (0, 7)


def test_mistakes_write_nothing(seasons, tmp_path):
    far = make_survey(tmp_path / "far", flown=(9000, 0, 9500, 500))
    for new, options, message in (
        (far, {}, "no ground in common"),
        (seasons[0], {}, "given twice"),
        (seasons[1], {"stages": ["red"]}, "class 'red'"),
    ):
        with pytest.raises(WiltwatchError, match=message):
            compare_surveys(seasons[0], new, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


POINTS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=6)


@given(POINTS, POINTS)
def test_pairs_are_one_to_one_and_leave_no_near_couple_free(first, second):
    first, second = (np.reshape(points, (-1, 2)).astype(float) for points in (first, second))
    partners = pair_up(first, second, 3.5)
    taken = partners[partners >= 0]
    near = np.linalg.norm(first[:, None] - second, axis=2) <= 3.5
    assert len(set(taken)) == len(taken) and near[partners >= 0, taken].all()
    assert not np.delete(near[partners < 0], taken, axis=1).any()
