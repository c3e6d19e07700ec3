import csv
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from video.films import Discs, events, ground, scatter, view

from wiltwatch import WiltwatchError
from wiltwatch.api.watch.watcher import Watcher
from wiltwatch.imagery.synthetic.forest import draw_forest

SPOTS = scatter(200, 230, 1100, 400)
FIELD = ground(1400, 600, SPOTS)


def count(frames, rate=30, **options):
    with Watcher(colours="bgr", **options) as watcher:
        for index, frame in enumerate(frames):
            watcher.feed(frame, index / rate)
    return watcher.summary.plants


def pan(*stops, step=12):
    legs = [np.linspace(a, b, abs(b - a) // step) for a, b in pairwise(stops)]
    return [view(FIELD, x, 280) for x in np.concatenate(legs)]


@settings(max_examples=6)
@given(st.integers(6, 70), st.floats(-1.0, 1.0))
def test_each_counts_once_at_any_speed_and_turn(step, turn):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wiltwatch.survey.video.run.open_engine", lambda *_, **__: Discs())
        places = enumerate(range(260, 1150, step))
        assert count(view(FIELD, x, 280, 0.2 * turn * i) for i, x in places) == len(SPOTS)


def test_a_flickering_detector_neither_misses_nor_doubles(discs):
    discs.overlook = 0.4
    assert count(pan(250, 1150)) == len(SPOTS)


def test_plants_that_leave_the_view_and_return_count_once(discs):
    assert count(pan(250, 1150, 600, step=25)) == len(SPOTS)


def test_dropped_and_black_frames_are_bridged(discs):
    frames = pan(250, 1150)
    assert count(frames[:20] + frames[38:]) == len(SPOTS)
    frames[30:40] = [np.zeros_like(frames[0])] * 10
    assert count(frames) == len(SPOTS)


def test_somebody_in_front_of_a_fixed_camera_adds_nothing(discs):
    still, coat = view(FIELD, 500, 280), ground(480, 270, seed=5)
    assert count([still] * 20 + [coat] * 20 + [still] * 20, rate=10) == count([still]) > 5


def test_after_a_cut_plants_in_the_same_pixels_are_new(discs):
    spots = scatter(60, 60, 440, 230)
    scenes = [ground(480, 270, spots, seed=seed, radius=6) for seed in (1, 2)]
    assert count([scenes[0]] * 20 + [scenes[1]] * 20, rate=10) == 2 * len(spots)


def test_near_fruit_that_outruns_the_background_counts_once(discs):
    def frames():
        for x in range(0, 700, 6):
            frame = view(ground_only, 250 + x, 280)
            for number in range(12):
                at = (
                    round(520 + 75 * number - (1.4 + 0.4 * (number % 3)) * x),
                    60 + 70 * (number % 3),
                )
                cv2.circle(frame, at, 16, (40, 50, 220), -1)
            yield frame

    ground_only = ground(1400, 600)
    assert count(frames()) == 12


def test_a_glimpse_is_not_counted(discs):
    bare, spotted = (ground(480, 270, spots) for spots in ((), [(200, 100)]))
    assert count([bare] * 5 + [spotted] + [bare] * 5, every_frame=True) == 0
    assert count([bare] * 5 + [spotted] * 3 + [bare] * 5, every_frame=True) == 1


def test_a_robot_gets_events_positions_and_files_as_it_goes(discs, tmp_path):
    buffer, told = np.empty((270, 480, 3), np.uint8), []
    with Watcher(output=tmp_path, colours="rgb") as watcher:
        for index, x in enumerate(range(250, 1150, 12)):
            buffer[:] = view(FIELD, x, 280)[..., ::-1]
            told += watcher.feed(buffer, index / 30, {"x": np.float32(x), "place": "=A"})
            assert events(tmp_path)[1:] == told
            for plant in watcher.in_view():
                middle = np.reshape(plant["box"], (2, 2)).mean(axis=0) + np.array([x - 240, 145])
                assert np.hypot(*(SPOTS - middle).T).min() < 9
        assert [event["id"] for event in events(tmp_path, "found")] == list(range(1, 21))
    rows = list(csv.DictReader((tmp_path / "plants.csv").open()))
    passed = np.sort([float(row["x"]) for row in rows])
    assert np.abs(passed - np.sort(SPOTS[:, 0]).clip(250)).max() < 20
    assert rows[0]["place"] == "'=A" and watcher.summary.by_place == {"=A": 20}
    assert cv2.imread(str(tmp_path / rows[7]["picture"]))[48, 48, 2] > 200
    assert events(tmp_path)[-1]["event"] == "stopped"


def test_the_bundled_model_finds_a_drawn_forest():
    pixels, sick = draw_forest(760, 8)
    frames = (pixels[y : y + 360] for y in range(0, 401, 10))
    with Watcher(colours="rgb") as watcher:
        for index, frame in enumerate(frames):
            watcher.feed(frame, index / 30)
    assert len(sick) - 1 <= watcher.summary.plants <= len(sick)
    assert watcher.summary.looks < watcher.summary.frames


@pytest.mark.parametrize("frame", [None, np.zeros((90, 90)), np.zeros((90, 90, 3))])
def test_what_is_no_frame_is_refused(discs, frame):
    with pytest.raises(WiltwatchError, match="height, width, 3"):
        Watcher(colours="bgr").feed(frame)
