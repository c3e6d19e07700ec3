import io
import json
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rasters import NORTH, WEST, placed, write
from web.surveys import BLUE, CORNER_PLOT, GREEN, RED, box, call, listed_in_csv, make_survey, stored

from wiltwatch.api.review import relink_imagery, serve_review, start_labelling
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.imagery_links import open_imagery
from wiltwatch.web.review import state
from wiltwatch.web.review.decisions import Add, Judge, Undo, decide

REJECT = {"do": "judge", "tree": 1, "state": "rejected"}
UNTOUCHED = dict.fromkeys(range(1, 6), "")


def colour_on_ground(response, east, south):
    _, body, headers = response
    west, bottom, right, north = map(float, headers["Bounds"].split(","))
    picture = Image.open(io.BytesIO(body))
    x, y = (WEST + east - west) / (right - west), (north - NORTH + south) / (north - bottom)
    return picture.getpixel((int(x * picture.width), int(y * picture.height)))


def test_other_sites_can_neither_read_nor_change(folder, address):
    parts = urlsplit(address)
    root = f"http://{parts.netloc}/"
    assert parts.hostname == "127.0.0.1"
    for base, headers in [
        (root, {}),
        (f"{root}{'x' * 24}/", {}),
        (f"{root}%E6%9D%BE/", {}),
        (address, {"Host": f"rebound.example:{parts.port}"}),
        (address, {"Origin": "https://other.example"}),
        (address, {"Origin": "http://127.0.0.1:1"}),
        (address, {"Origin": "null"}),
    ]:
        for route, body in (("", None), ("opening", None), ("report", None), ("decide", REJECT)):
            status, text, _ = call(base + route, body, headers)
            assert (status, parts.path.encode() in text) == (403, False)
    assert call(f"{address}%2e%2e/server.py")[0] == 404
    assert stored(folder) == UNTOUCHED
    status, _, headers = call(f"{address}decide", REJECT, {"Origin": root[:-1]})
    assert (status, 1 in stored(folder)) == (200, False)
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_bad_requests_are_refused_and_change_nothing(folder, address):
    for body, reason in [
        (b"{", "truncated"),
        (b" " * 20_000, "too long"),
        ({**REJECT, "tree": 99}, "no tree 99"),
        ({**REJECT, "tree": 10**30}, "`int`|range"),
        ({**REJECT, "state": "felled"}, "felled"),
        ({**REJECT, "name": "oak"}, "no class 'oak'"),
        ({"do": "add", "name": "red", "box": box(20, 20, 0)}, "too small"),
        ({"do": "add", "name": "red", "box": box(-50, 20)}, "no imagery"),
        ({"do": "add", "name": "red", "box": box(100, 100, 80)}, "too large"),
        ({"do": "add", "name": "red", "box": box(21, 20, 2)}, "That is T1"),
        ({**REJECT, "state": "accepted", "box": box(35, 30)}, "That is T2"),
        ({**REJECT, "was": "accepted"}, "another window"),
        ({"do": "grid", "accept": [1, 99], "reject": []}, "no tree 99"),
        ({"do": "mark", "photo": 0, "name": "red", "box": [0, 0, 9, 9]}, "no photos"),
        ({"do": "name", "name": "x" * 81}, "1 to 80 characters"),
        ({"do": "name", "name": "pale", "was": "green"}, "keeps its name"),
        ({"do": "threshold", "value": 1.5}, "<= 1"),
        ({"do": "name", "name": " RED "}, "already"),
        ({"do": "undo", "batch": 1}, "no step 1"),
        ({"do": "search", "plot": CORNER_PLOT}, "in this plot first"),
        ({"do": "search", "plot": [0, 0]}, "no imagery"),
        ({"do": "search", "plot": [10**19, 0]}, "`int`|range"),
    ]:
        status, text, _ = call(f"{address}decide", body)
        assert status == 400
        assert any(part in text.decode() for part in reason.split("|")), text
    assert call(f"{address}tile?level=40")[0] == 400
    assert json.loads(call(f"{address}opening")[1])["batch"] == 0


@pytest.mark.parametrize("level", [0, 1, 2])
def test_tiles_show_the_ground_that_they_name(address, level):
    side = 512 * 0.25 * 2**level
    for east, south, colour in ((20, 20, RED), (170, 170, BLUE), (165, 170, GREEN)):
        column, row = int((WEST + east) // side), int((south - NORTH) // side)
        tile = call(f"{address}tile?level={level}&column={column}&row={row}")
        assert colour_on_ground(tile, east, south) == pytest.approx(colour, abs=40)


def test_a_drawn_tree_gets_a_picture_and_reuses_a_hidden_candidate(folder, address):
    def add(*place):
        decision = {"do": "add", "name": "red", "box": box(*place)}
        return json.loads(call(f"{address}decide", decision)[1])["tree"]

    assert (add(12, 38), add(30.5, 12)) == (8, 6)
    picture = call(f"{address}picture?tree=8")
    assert colour_on_ground(picture, 12, 38) == pytest.approx(RED, abs=12)
    assert colour_on_ground(picture, 12, 44) == pytest.approx(GREEN, abs=12)


def test_two_servers_lose_no_decision(folder, address):
    with serve_review(folder) as other, ThreadPoolExecutor(4) as pool:
        jobs = [
            (
                f"{(address, other)[n % 2]}decide",
                {"do": "add", "name": "red", "box": box(9 * n, 99)},
            )
            for n in range(1, 17)
        ]
        answers = list(pool.map(lambda job: json.loads(call(*job)[1])["tree"], jobs))
    assert sorted(answers) == list(range(8, 24)) == sorted(stored(folder))[5:]


def test_a_decision_survives_the_command_being_killed(folder):
    command = [sys.executable, "-m", "wiltwatch", "review", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert call(process.stdout.readline().split()[-1] + "decide", REJECT)[0] == 200
        finally:
            process.kill()
    assert sorted(stored(folder)) == [2, 3, 4, 5]


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_closing_the_terminal_brings_the_list_up_to_date(folder, name):
    def listen():  # the tests may run under nohup
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    command = [sys.executable, "-m", "wiltwatch", "review", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        assert call(process.stdout.readline().split()[-1] + "decide", REJECT)[0] == 200
        process.stdout.close()
        process.send_signal(getattr(signal, name))
    assert sorted(listed_in_csv(folder)) == [2, 3, 4, 5]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from("arnu"), st.integers(1, 7)), max_size=10))
def test_a_page_that_follows_changes_ends_as_one_opened_anew(tmp_path_factory, steps):
    def rows(columns):
        return dict(zip(columns["id"], columns["review"], strict=True))

    with open_survey(make_survey(tmp_path_factory.mktemp("s") / "s")) as survey:
        seen, batch = rows(state.opening(survey)["trees"]), 0
        for step, number in steps:
            decision = {
                "a": Judge(number, "accepted"),
                "r": Judge(number, "rejected"),
                "n": Add(box(10 * number, 100), "red"),
                "u": Undo(max(1, batch - number // 3)) if batch else Judge(1, "accepted"),
            }[step]
            with suppress(WiltwatchError):  # a duplicate, or a step that is undone already
                decide(survey, decision)
            if not (changes := state.changes(survey, batch)):
                continue
            seen, batch = seen | rows(changes["trees"]), changes["batch"]
            seen = {tree: review for tree, review in seen.items() if tree not in changes["removed"]}
        assert seen == rows(state.opening(survey)["trees"])


def test_moved_imagery_is_relinked_and_other_imagery_refused(folder, tmp_path):
    moved, wrong = tmp_path / "disk", tmp_path / "wrong"
    for place in (moved, wrong):
        place.mkdir()
    (tmp_path / "forest.tif").rename(moved / "renamed.tif")
    write(moved / "heights.tif", np.ones((800, 800, 1), np.float32), placed(0.25))
    write(wrong / "forest.tif", np.full((800, 800, 3), 9, np.uint8), placed(0.25, column=9000))
    write(wrong / "next year.tif", np.full((800, 800, 3), 9, np.uint8), placed(0.25))
    with serve_review(folder) as address:
        assert "--imagery" in json.loads(call(f"{address}opening")[1])["trouble"]["zh"]
        plot = {"do": "search", "plot": [CORNER_PLOT[0] + 1, CORNER_PLOT[1]]}
        assert call(f"{address}decide", plot)[0] == 400
    with pytest.raises(WiltwatchError, match=r"does not hold forest\.tif"):
        relink_imagery(folder, wrong)
    relink_imagery(folder, str(moved))
    elsewhere = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-copy"))
    with open_survey(elsewhere / folder.name) as survey, open_imagery(survey) as mosaic:
        assert mosaic.rasters[0].path.resolve() == elsewhere / "disk" / "renamed.tif"


def test_mistakes_name_their_cure(folder, tmp_path):
    with pytest.raises(WiltwatchError, match="already holds a survey"):
        start_labelling(tmp_path / "forest.tif", folder, ["red"])
    with pytest.raises(WiltwatchError, match="at least one class"):
        start_labelling(tmp_path / "forest.tif", tmp_path / "new", [" "])
    assert not (tmp_path / "new").exists()
    with pytest.raises(WiltwatchError, match="To label pictures"), serve_review(tmp_path):
        pass
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(WiltwatchError, match="Leave out --port"),
        serve_review(folder, port=taken.getsockname()[1]),
    ):
        pass
