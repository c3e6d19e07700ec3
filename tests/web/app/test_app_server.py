"""The app's routes: who may ask, what is listed, and how the command starts and stops."""

import os
import subprocess
import sys
import threading

import pytest
from video.films import view, write_video
from web.app.person import ask, do
from web.surveys import make_survey

from wiltwatch import open_survey, serve_app
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.web.app import disks
from wiltwatch.web.app.home import free_folder


@pytest.mark.parametrize("route", ["folder", "start", "quit"])
def test_only_the_page_itself_may_list_files_or_start_jobs(app, home, route):
    body = {"path": str(home), "order": {"kind": "practice"}}
    origin = app.rsplit("/", 2)[0]
    assert ask(f"{origin}/", route, body)[0] == 403
    assert ask(f"{origin}/{'x' * 24}/", route, body)[0] == 403
    assert ask(app, route, body, Origin="https://example.com")[0] == 403
    assert ask(app, route, body, Host="example.com")[0] == 403
    assert ask(app, route)[0] in (404, 405)  # so a link or a picture can do nothing
    assert origin.startswith("http://127.0.0.1:") and ask(app, "jobs") == (200, [])


def test_a_folder_lists_its_folders_and_the_wanted_files_in_natural_order(app, tmp_path):
    deep = tmp_path.joinpath("卡", *["很长的文件夹名字" * 5] * 2)
    (deep / "DCIM").mkdir(parents=True)
    for name in ("flight 10.TIF", "flight 2.tif", "notes.txt", ".hidden.tif", "~$open.tif"):
        (deep / name).touch()
    listing = ask(app, "folder", {"path": f'"{deep / "flight 2.tif"}"', "suffixes": [".tif"]})[1]
    assert [e["name"] for e in listing["entries"]] == ["DCIM", "flight 2.tif", "flight 10.TIF"]
    assert os.path.samefile(listing["file"], deep / "flight 2.tif")  # noqa: PTH121
    assert tmp_path.anchor in [place["path"] for place in listing["places"]]


def test_a_full_card_is_listed_in_part(tmp_path, monkeypatch):
    monkeypatch.setattr(disks, "MAX_ENTRIES", 2)
    for number in range(5):
        (tmp_path / f"{number}.jpg").touch()
    listing = disks.list_folder(str(tmp_path), [".jpg"])
    assert (len(listing["entries"]), listing["more"]) == (2, 3)


@pytest.mark.parametrize("path", ["relative.tif", "0", "nul\0", "/no/such/disk"])
def test_only_files_of_this_computer_are_taken(app, path):
    status, answer = ask(app, "start", {"order": {"kind": "survey", "imagery": [path]}})
    assert status == 400 and "was not found" in answer["en"] and "找不到" in answer["zh"]
    assert ask(app, "jobs")[1] == []


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("../up", "_up"),
        ("东山: 3/4?", "东山_ 3_4_"),
        ("con", "_con"),
        (" . ", "survey"),
        ("a", "a 2"),
    ],
)
def test_any_name_gives_a_new_folder_in_its_place(tmp_path, typed, name):
    (tmp_path / "a").mkdir()
    assert free_folder(tmp_path, typed) == tmp_path / name


def test_surveys_from_elsewhere_and_damaged_ones_are_listed(app, home, tmp_path):
    other = make_survey(tmp_path / "other")
    (home / "broken").mkdir()
    (home / "broken/survey.gpkg").write_text("not a survey")
    assert ask(app, "add", {"path": tmp_path})[0] == 400
    assert ask(app, "add", {"path": other / "survey.gpkg"})[0] == 200
    listed = {one["name"]: one for one in ask(app, "surveys")[1]["surveys"]}
    assert listed["other"]["toVisit"] == 5 and "survey.gpkg" in listed["broken"]["trouble"]["en"]


def test_a_review_is_stored_and_its_views_are_written(home, survey):
    with serve_app(home) as app:
        key = ask(app, "surveys")[1]["surveys"][0]["key"]
        decision = {"do": "judge", "tree": 2, "state": "rejected"}
        assert ask(app, f"reviews/{key}/decide", decision)[0] == 200
        assert ask(app, "surveys")[1]["surveys"][0]["toVisit"] == 4
    with open_survey(survey) as opened:
        assert 2 not in opened.trees().ids
    assert len((survey / "trees.csv").read_text("utf-8").splitlines()) == 5


def test_a_video_with_no_route_is_counted_where_it_was_to_be_saved(app, tmp_path):
    frames = [view(draw_forest(768, 4)[0], 384, 384)] * 8
    video = write_video(tmp_path / "a.avi", frames).rename(tmp_path / "林 1.avi")
    job = do(app, "survey", imagery=[video], save_in=tmp_path)
    assert job["state"] == "done" and (tmp_path / "林 1/plants.csv").is_file()
    assert "counted but not mapped" in job["outcome"]["notes"][-1]["en"]


def test_the_command_serves_until_quit_and_a_second_start_finds_it(home):
    code = "import sys; from wiltwatch.cli.main import main; main()"
    command = [sys.executable, "-c", code, "app", "--no-browser", "--folder", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, stop = process.stdout.readline().split()[-1], threading.Event()
            with serve_app(home, stop=stop) as second:
                assert second == address and stop.is_set()
            assert ask(address, "")[0] == ask(address, "quit", {})[0] == 200
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert not (home / ".app/address.json").exists()


def test_the_start_page_waits_for_no_large_library():
    code = "import sys, wiltwatch.cli.main, wiltwatch.api.app.serve; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
