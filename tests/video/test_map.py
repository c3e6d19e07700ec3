import csv

import cv2
import numpy as np
import pytest
import shapely
from video import films
from video.films import METRES, ORIGIN, degrees, events, ground, scatter, timecode

from wiltwatch import WiltwatchError, export_survey, open_survey
from wiltwatch.api.flight.track import write_track
from wiltwatch.api.watch.video import Aircraft, watch_video
from wiltwatch.store.records import OVERVIEW
from wiltwatch.survey.video.mapping import same_plants

SPOTS = scatter(380, 400, 900, 1500, spacing=130)
FIELD, TREES, RATE = ground(1300, 1900, SPOTS, radius=14), SPOTS * (METRES, -METRES), 5


def modern(east, north, more="[rel_alt: 40.0 abs_alt: 512.0]"):
    lon, lat = degrees(east, north)
    return f"[focal_len: 24.00] [latitude: {lat:.6f}] [longitude: {lon:.6f}] {more}"


def rounded(east, north):
    return "F/2.8, GPS ({:.4f}, {:.4f}, 17), D 2m, H 40.00m, H.S n/a".format(*degrees(east, north))


def fly(folder, path, cue=modern, every=1, height=40, pitch=-90):
    """`path` has east, north and heading for each frame."""
    frames = (films.from_the_air(FIELD, e, n, height, heading, pitch) for e, n, heading in path)
    cues = [
        f"{i + 1}\n{timecode(i / RATE)} --> {timecode((i + every) / RATE)}\n{cue(e, n)}\n\n"
        for i, (e, n, _) in enumerate(path)
    ]
    (folder / "DJI_0001.SRT").write_text("".join(cues[::every]))
    return films.write_video(folder / "dji_0001.avi", frames, RATE)


def legs(*corners, steps):
    pairs = zip(corners, corners[1:], steps, strict=False)
    return np.vstack([np.linspace(a, b, n, endpoint=False) for a, b, n in pairs])


def errors(folder):
    """Return metres from each listed tree to the nearest true one, each of which is used once."""
    with open_survey(folder) as survey:
        apart = np.linalg.norm(survey.trees().centres()[:, None] - ORIGIN - TREES, axis=2)
    assert len(set(apart.argmin(axis=1))) == len(apart)
    return apart.min(axis=1)


def test_two_strips_with_no_recorded_heading_give_each_tree_once(discs, tmp_path):
    corners = (50, -160, 20), (50, -25, 20), (75, -25, 200), (75, -160, 200)
    video, out = fly(tmp_path, legs(*corners, steps=(50, 24, 50))), tmp_path / "out"
    summary = watch_video(video, out)
    assert summary.plants == len(TREES) == len(errors(out)) and errors(out).max() < 0.7
    assert discs.shapes == {(176, 304)}  # 0.125 m pixels, brought to the model's 0.2
    assert len(events(out, "found")) - len(events(out, "merged")) == summary.plants
    assert events(out, "merged")
    plants, trees = (list(csv.DictReader((out / n).open())) for n in ("plants.csv", "trees.csv"))
    assert {(p["id"], float(p["lon"])) for p in plants} == {
        (t["id"], float(t["lon"])) for t in trees
    }
    with open_survey(out) as survey:
        assert shapely.contains_xy(survey.coverage(), *(TREES + ORIGIN).T).all()
        assert not shapely.contains_xy(survey.coverage(), *(ORIGIN + np.array([5, -90])))
        pictures = [survey.picture(key) for key in (OVERVIEW, 3)]
        tree = survey.trees().centres()[survey.trees().ids == 3][0]
    for picture in pictures:  # both show a disc where the tree is
        pixels = cv2.imdecode(np.frombuffer(picture.jpeg, np.uint8), cv2.IMREAD_COLOR)
        west, south, east, north = picture.bounds
        x, y = (tree - (west, north)) / (east - west, south - north) * pixels.shape[1::-1]
        assert pixels[int(y), int(x), 2] > 190
    export_survey(out, tmp_path / "pack")
    assert (tmp_path / "pack/trees.gpx").read_text().count("<wpt") == len(TREES)


def test_a_pass_that_is_shifted_as_a_whole_joins_the_right_trees():
    rng = np.random.default_rng(0)
    trees = scatter(0, 0, 3000, 400, spacing=80) @ (0.1, 0.1j)
    trees = rng.choice(trees, 60, replace=False)  # 5 m or more apart, and the shift is 7
    places = np.append(trees, trees[:50] + 7j + rng.normal(0, 0.3, 50))
    times = np.append(trees.real / 8, 200 - trees[:50].real / 8)
    groups = same_plants(places, np.full(110, 3.0), np.c_[times - 4, times + 4], np.ones(110, bool))
    assert groups == [[n, n + 60] if n < 50 else [n] for n in range(60)]


STRIP = legs((60, -165, 0), (66, -20, 0), steps=(60,))


def test_positions_of_four_decimals_are_smoothed_by_the_picture(discs, tmp_path):
    watch_video(fly(tmp_path, STRIP, rounded, every=3), tmp_path / "out")
    assert len(errors(tmp_path / "out")) > 30 and np.median(errors(tmp_path / "out")) < 1.5


def test_a_tilted_camera_is_noticed(discs, tmp_path):
    summary = watch_video(fly(tmp_path, STRIP - (0, 20, 0), pitch=-60), tmp_path / "out")
    assert "pitch at -60" in summary.notes[0]
    assert len(errors(tmp_path / "out")) > 30 and errors(tmp_path / "out").max() < 1


def test_a_missing_height_is_measured(discs, tmp_path):
    video = fly(tmp_path, STRIP, lambda e, n: modern(e, n, "[altitude: 512.0]"))
    assert "at 40 m" in watch_video(video, tmp_path / "out").notes[0]
    assert discs.shapes == {(176, 304)} and errors(tmp_path / "out").max() < 0.7


def test_a_take_off_far_above_the_plants_does_not_move_them(discs, tmp_path):
    video = fly(tmp_path, STRIP, lambda e, n: modern(e, n, "[rel_alt: 25.0 abs_alt: 9.0]"))
    write_track(tmp_path / "DJI_0001.SRT", tmp_path / "track.csv")
    summary = watch_video(video, tmp_path / "out", log=tmp_path / "track.csv")
    assert "about 40 m above" in summary.notes[1] and errors(tmp_path / "out").max() < 0.7


def test_a_hover_needs_a_compass_or_a_heading(discs, tmp_path):
    out = tmp_path / "out"
    hover = [(60, -90, 70 - 1.88)] * 6  # the grid's north lies 1.88 degrees east of true north
    gimbal = "[rel_alt: 40.0 abs_alt: 9.0] [gb_yaw: 70.0 gb_pitch: -90.0 gb_roll: 0.0]"
    watch_video(fly(tmp_path, hover, lambda e, n: modern(e, n, gimbal)), out)
    assert len(errors(out)) > 8 and np.median(errors(out)) < 0.15
    video = fly(tmp_path, hover)
    summary = watch_video(video, out, overwrite=True)
    assert summary.plants > 8 and summary.hectares is None and not (out / "trees.csv").exists()
    assert "--heading" in " ".join(summary.notes)
    watch_video(video, out, overwrite=True, aircraft=Aircraft(heading=70))
    assert np.median(errors(out)) < 0.15


def test_a_flight_that_shows_no_plant_is_an_empty_survey(discs, tmp_path):
    discs.overlook = 1
    summary = watch_video(fly(tmp_path, STRIP[:20]), tmp_path / "out")
    assert summary.plants == 0 and summary.hectares == pytest.approx(0.6 * (0.3375 + 0.46), 0.05)


@pytest.fixture(scope="module")
def patrol(tmp_path_factory):
    """Six fruits, which a robot passes at 1, 2 ... 6 s."""
    row = ground(2200, 270, [(240 + 250 * n, 135) for n in range(1, 7)])
    frames = (row[:, x : x + 480] for x in range(0, 1720, 25))
    return films.write_video(tmp_path_factory.mktemp("patrol") / "row.avi", frames)


def test_a_greenhouse_log_gives_rows_and_metres(discs, patrol, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("Time;X (cm);Row\n09:59:58;-100;A\n10:00:03,5;175;B\n10:00:07;350;B\n")
    summary = watch_video(patrol, tmp_path / "out", log=log, start="10:00:00")
    assert summary.by_place == {"A": 3, "B": 3} and summary.hectares is None
    rows = csv.DictReader((tmp_path / "out/plants.csv").open())
    assert [float(row["x"]) for row in rows] == pytest.approx([0.5, 1, 1.5, 2, 2.5, 3], abs=0.06)
    with pytest.raises(WiltwatchError, match="outside it"):
        watch_video(patrol, tmp_path / "late", log=log, start="02:00:00")


def test_a_log_on_a_map_gives_a_survey(discs, patrol, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("seconds,east,north\n0,690000,5300000\n7,690014,5300000\n")
    watch_video(patrol, tmp_path / "out", log=log, crs="EPSG:32632")
    with open_survey(tmp_path / "out") as survey:
        found = survey.trees().centres() - ORIGIN
    assert np.abs(found[found[:, 0].argsort()] - [(2 * n, 0) for n in range(1, 7)]).max() < 0.25
