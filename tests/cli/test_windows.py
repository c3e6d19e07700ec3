"""What Windows does differently: its consoles, its paths, and files that other programs hold."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import openpyxl
import pytest
from web.surveys import call, listed_in_csv, make_survey, stored

import wiltwatch
from wiltwatch import WiltwatchError
from wiltwatch.api._steps.checks import require_extra
from wiltwatch.core import files

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
REJECT = {"do": "judge", "tree": 1, "state": "rejected"}
# Windows closes a console by calling CtrlRoutine on a new thread, and ends the process after it.
CLOSING = """
import ctypes, os, threading, time
def close():
    while not os.path.exists("close"):
        time.sleep(0.05)
    ctypes.windll.kernelbase.CtrlRoutine(ctypes.c_void_p(2))
    os._exit(1)
threading.Thread(target=close, daemon=True).start()
import wiltwatch.__main__
"""


@contextmanager
def open_in_excel(path):
    """Hold a file as Excel does: others may read it, and not write, move or delete it."""
    import _winapi

    access, share_read = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 1
    handle = _winapi.CreateFile(str(path), access, share_read, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def test_redirected_output_keeps_chinese(tmp_path):
    make_survey(tmp_path / "春季")
    command = [sys.executable, "-m", "wiltwatch", "report"]
    done = subprocess.run([*command, "春季", "--json"], cwd=tmp_path, capture_output=True)
    assert "春季" in done.stdout.decode() and json.loads(done.stdout)
    refused = subprocess.run([*command, "秋季"], cwd=tmp_path, capture_output=True)
    assert refused.returncode == 2 and "秋季" in refused.stderr.decode()


def test_a_command_runs_with_no_console(tmp_path):
    (folder := make_survey(tmp_path / "s")).joinpath("report.html").unlink(missing_ok=True)
    code = "import sys; sys.stdout = sys.stderr = None; import wiltwatch.__main__"
    subprocess.run([sys.executable, "-c", code, "report", folder], check=True)
    assert (folder / "report.html").exists()


@windows
def test_closing_the_console_brings_the_list_up_to_date(tmp_path):
    folder = make_survey(tmp_path / "s")
    command = [sys.executable, "-c", CLOSING, "review", folder, "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert call(process.stdout.readline().split()[-1] + "decide", REJECT)[0] == 200
        finally:
            (tmp_path / "close").touch()
    assert sorted(listed_in_csv(folder)) == [2, 3, 4, 5]


@windows
def test_a_list_that_is_open_in_excel_loses_no_decision(tmp_path):
    wiltwatch.write_report(folder := make_survey(tmp_path / "s"))
    with (
        open_in_excel(folder / "trees.csv"),
        pytest.raises(WiltwatchError, match=r"trees\.csv .* Close it"),
        wiltwatch.serve_review(folder) as address,
    ):
        assert call(address + "decide", REJECT)[0] == 200
    assert sorted(stored(folder)) == [2, 3, 4, 5] and not list(folder.glob(".partial*"))
    wiltwatch.write_report(folder)
    assert sorted(listed_in_csv(folder)) == [2, 3, 4, 5]


@windows
def test_a_workbook_that_is_open_in_excel_can_be_imported(tmp_path):
    folder = make_survey(tmp_path / "s")
    book = openpyxl.Workbook()
    for row in (["id", "result"], [2, "felled"]):
        book.active.append(row)
    book.save(sheet := tmp_path / "结果.xlsx")
    with open_in_excel(sheet):
        wiltwatch.import_results(folder, sheet)
    assert stored(folder, "field")[2] == "felled"


def test_a_model_imagery_and_a_survey_in_deep_chinese_folders(tmp_path):
    deep = tmp_path / "林场 二〇二六 & #1 100%"
    deep /= "松" * 40
    deep /= "n" * max(1, 165 - len(str(deep)))
    wiltwatch.write_practice("forest", deep)
    model = shutil.copytree(wiltwatch.load_model("discoloured").folder, deep / "模型")
    forest = (deep / "spring.tif").rename(deep / "春.tif")
    areas = (deep / "compartments.gpkg").rename(deep / "小班.gpkg")
    assert wiltwatch.run_survey(forest, deep / "春季", model=model, areas=areas).trees == 25
    wiltwatch.export_survey(deep / "春季", deep / "外业")
    assert (deep / "外业/trees.gpx").read_text("utf-8").count("<wpt") == 25


def test_a_path_too_long_for_windows_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_has_long_paths", lambda: False)
    folder, pack = make_survey(tmp_path / "s"), tmp_path / ("a" * 90) / ("b" * 90) / "pack"
    with pytest.raises(WiltwatchError, match="too long for Windows"):
        wiltwatch.export_survey(folder, pack)
    assert not pack.parents[1].exists()


def test_the_installers_python_names_the_teaching_setup_and_not_pip(monkeypatch):
    monkeypatch.setenv("WILTWATCH_WINDOWS_BUNDLE", "1")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(WiltwatchError, match=r"^Training needs a second download\. .*teaching"):
        require_extra("train")
