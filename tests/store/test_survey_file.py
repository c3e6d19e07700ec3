import csv
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyogrio.raw
import pytest
import shapely
from field.surveys import ORIGIN, ROW, column, ground, lonlat, make_survey, record
from hypothesis import given, settings
from hypothesis import strategies as st

from wiltwatch import WiltwatchError, open_survey
from wiltwatch.store.records import Areas, Event
from wiltwatch.store.spatial_index import fill_index
from wiltwatch.store.views import write_trees_csv

SCORES = np.linspace(0.95, 0.05, 10).round(2)  # trees 1 to 5 pass the threshold


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "survey", scores=SCORES)


def through_gdal(folder, layer="trees", **filters):
    meta, _, shapes, columns = pyogrio.raw.read(folder / "survey.gpkg", layer=layer, **filters)
    table = {name: values.tolist() for name, values in zip(meta["fields"], columns, strict=True)}
    return table | {"shapes": shapely.from_wkb(shapes), "crs": meta["crs"]}


def undo(batch):
    return [Event("undo", details={"batch": batch})]


def test_each_kind_keeps_its_own_state(folder):
    record(folder, "review", {1: "accepted", 2: "rejected"})
    record(folder, "field", {1: "found", 9: "found"})
    record(folder, "lab", {1: "positive"})
    record(folder, "field", {1: "felled"})
    trees = through_gdal(folder)
    assert trees["id"] == [1, 3, 4, 5, 9]
    assert [trees[kind][0] for kind in ("review", "field", "lab")] == [
        "accepted", "felled", "positive",
    ]  # fmt: skip
    assert through_gdal(folder, "detections")["score"] == SCORES.tolist()


def test_spatial_index_follows_added_moved_and_rejected_trees(folder):
    with open_survey(folder) as survey:
        (added,) = survey.record([Event("review", None, "accepted", "dead", ground(5, 5, 9, 9))])
        survey.record([Event("review", 1, outline=ground(20, 20, 24, 24))])
        survey.record([Event("review", 2, "rejected")])
        index = survey.query("SELECT id FROM rtree_trees_geom ORDER BY id")
    assert added.tree == 11
    assert index == [(1,), (3,), (4,), (5,), (11,)]
    assert sorted(through_gdal(folder, bbox=ground(0, 0, 30, 30).bounds)["id"]) == [1, 11]
    assert through_gdal(folder, bbox=ground(40, 90, 140, 110).bounds)["id"] == [3]
    assert pyogrio.read_info(folder / "survey.gpkg", "trees")["features"] == 5


def test_an_undone_tree_never_lends_its_id(folder):
    add = [Event("review", None, "accepted", "dead", ground(5, 5, 9, 9))]
    with open_survey(folder) as survey:
        survey.record(undo(survey.record(add)[0].batch))
        assert survey.record(add)[0].tree == 12
    assert through_gdal(folder)["id"] == [1, 2, 3, 4, 5, 12]


STEP = st.one_of(
    st.tuples(st.just("review"), st.integers(1, 10), st.sampled_from(["accepted", "rejected"])),
    st.tuples(st.just("threshold"), st.sampled_from([0.1, 0.4, 0.8]), st.none()),
    st.tuples(st.just("undo"), st.integers(0, 20), st.none()),
)


@settings(max_examples=15)
@given(steps=st.lists(STEP, min_size=1, max_size=10))
def test_the_layer_agrees_with_a_replay_of_any_history(tmp_path_factory, steps):
    folder = make_survey(tmp_path_factory.mktemp("history") / "survey", scores=SCORES)
    done = []
    with open_survey(folder) as survey:
        for kind, value, state in steps:
            if kind == "undo" and done:
                value = value % len(done) + 1
                survey.record(undo(value))
            elif kind == "threshold":
                survey.record([Event(kind, details={"value": value})])
            elif kind == "review":
                survey.record([Event(kind, value, state)])
            else:
                continue
            done.append((kind, value, state))

    def stands(batch):
        return not any(d[:2] == ("undo", batch) and stands(b) for b, d in enumerate(done, 1))

    threshold, verdicts = 0.5, {}
    for batch, (kind, value, state) in enumerate(done, 1):
        if stands(batch) and kind == "threshold":
            threshold = value
        elif stands(batch) and kind == "review":
            verdicts[value] = state == "accepted"
    wanted = [n for n, score in enumerate(SCORES, 1) if verdicts.get(n, score >= threshold)]
    assert through_gdal(folder)["id"] == wanted


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (Event("field", 99, "found"), "no tree 99"),
        (Event("lab", 1, "felled"), "not a lab state"),
        (undo(0)[0], "cannot be undone"),
    ],
)
def test_a_batch_with_one_bad_event_records_nothing(folder, event, message):
    with open_survey(folder) as survey:
        with pytest.raises(WiltwatchError, match=message):
            survey.record([Event("review", 1, "rejected"), event])
        assert survey.events() == []
    assert through_gdal(folder)["id"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("sql", ["DELETE FROM events", "UPDATE events SET state = ''"])
def test_history_cannot_be_rewritten(folder, sql):
    record(folder, "review", {1: "accepted"})
    with (
        closing(sqlite3.connect(folder / "survey.gpkg")) as file,
        pytest.raises(sqlite3.IntegrityError, match="events cannot"),
    ):
        file.execute(sql)


def test_two_connections_never_give_out_the_same_id_or_batch(folder):
    def add(north):
        event = Event("review", None, "accepted", "dead", ground(5, north, 9, north + 4))
        with open_survey(folder) as survey:
            return [survey.record([event])[0] for _ in range(8)]

    with ThreadPoolExecutor(2) as pool:
        events = [event for own in pool.map(add, (200, 300)) for event in own]
    assert sorted(event.tree for event in events) == list(range(11, 27))
    assert sorted(event.batch for event in events) == list(range(1, 17))
    assert len(through_gdal(folder)["id"]) == 21


def test_a_crash_in_a_transaction_leaves_the_last_whole_batch(folder):
    script = """
import os, sys
from wiltwatch import open_survey
from wiltwatch.store.records import Event
with open_survey(sys.argv[1]) as survey:
    survey.record([Event("review", 1, "rejected")])
    survey.query("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
    with survey.transaction():
        survey.record([Event("review", n, "rejected", details={"x": "x" * 10**5}) for n in (2, 3)])
        os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, folder], timeout=120).returncode == 9
    assert (folder / "survey.gpkg-journal").exists()
    with open_survey(folder) as survey:
        assert [event.tree for event in survey.events()] == [1]
        assert survey.query("PRAGMA integrity_check") == [("ok",)]
    assert through_gdal(folder)["id"] == [2, 3, 4, 5]


def test_areas_are_a_layer_for_a_gis_and_can_be_replaced(folder):
    for names in (["a", "b"], ["007"]):
        outlines = [shapely.MultiPolygon([ground(0, 0, 100, 50)])] * len(names)
        with open_survey(folder) as survey:
            survey.set_areas(Areas(np.array(names, object), np.array(outlines)))
        layer = through_gdal(folder, "areas")
        assert (layer["name"], layer["crs"]) == (names, "EPSG:32650")
        assert shapely.area(layer["shapes"]).tolist() == [5000] * len(names)


def test_trees_csv(folder):
    with open_survey(folder) as survey:
        survey.record([Event("review", 1, "accepted", "=1+1")])
        write_trees_csv(survey, folder)
    first = next(csv.DictReader((folder / "trees.csv").read_text().splitlines()))
    assert list(first)[:5] == ["id", "class", "score", "lon", "lat"]
    assert first["class"] == "'=1+1"
    place = [float(first[name]) for name in ("lon", "lat", "east", "north", "crown_m")]
    assert place == pytest.approx([*lonlat(ROW[0])[0], *(ORIGIN + ROW[0]), 4], abs=1e-7)


def test_look_alikes_are_not_listed(tmp_path):
    folder = make_survey(tmp_path / "survey", ROW[:2], ["dead", "broadleaf"])
    assert column(folder, "classes") == {1: "dead"}


def test_other_files_and_later_formats_are_refused(folder, tmp_path):
    (tmp_path / "survey.gpkg").write_text("not a database, though long enough to look like one")
    with closing(sqlite3.connect(folder / "survey.gpkg")) as file, file:
        file.execute("UPDATE settings SET value = '2' WHERE key = 'format_version'")
    for place, message in ((tmp_path, "cannot be used"), (folder, "Upgrade"), ("x", "not exist")):
        with pytest.raises(WiltwatchError, match=message), open_survey(place):
            pass


@pytest.mark.parametrize("count", [0, 1, 51, 52, 2700])
def test_the_spatial_index_is_sound_and_stays_so(tmp_path, count):
    points = np.random.default_rng(count).uniform(0, 500, (count, 2))
    with open_survey(make_survey(tmp_path / "survey", points)) as survey:
        survey.record([Event("review", tree, "rejected") for tree in range(1, count, 3)])
        survey.record([Event("review", None, "accepted", "dead", ground(600, 600, 604, 604))])
        for layer in ("trees", "detections"):
            assert survey.query(f"SELECT rtreecheck('rtree_{layer}_geom')") == [("ok",)]
        window, found = ground(100, 100, 300, 400), survey.detections()
        near = survey.ids_near(window.bounds)
    assert set(found.ids[shapely.intersects(found.outlines, window)]) <= set(near)
    assert set(near) <= set(found.ids[shapely.dwithin(found.outlines, window, 1)])


def test_the_index_is_filled_where_sqlite_protects_its_tables():
    class Defensive(sqlite3.Connection):
        def execute(self, sql, *values):
            if "boxes_" in sql:
                raise sqlite3.OperationalError("table may not be modified")
            return super().execute(sql, *values)

    with closing(sqlite3.connect(":memory:", factory=Defensive)) as file:
        file.execute("CREATE VIRTUAL TABLE boxes USING rtree(id, minx, maxx, miny, maxy)")
        fill_index(file, "boxes", np.array([7, 8]), np.array([[0.0, 5, 1, 6], [5, 0, 6, 1]]))
        assert file.execute("SELECT id FROM boxes WHERE minx > 3").fetchall() == [(8,)]
