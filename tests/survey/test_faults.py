import errno
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasters import NORTH, WEST, placed, with_band, write
from surveys import STRIP, TILED, contents, job_of, spoil, stop_after, strip

from wiltwatch import WiltwatchError, open_survey, run_survey
from wiltwatch.core.files import clear_staging, staged_folder, staging
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.store.records import Event
from wiltwatch.survey.common.resume import JOURNAL, decode, encode, key_of, open_journal
from wiltwatch.survey.mosaic import windows

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX limits")
SIGNALLED = """
import os, pathlib, signal, sys
from wiltwatch.cli.main import main
from wiltwatch.survey.common.resume import ResumeLog
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
kind, step, nth = sys.argv[1:4]
del sys.argv[1:4]
owner, name = (ResumeLog, "put") if step == "window" else (pathlib.Path, step)
real, seen = getattr(owner, name), []
def counted(self, *args, **options):
    result = real(self, *args, **options)
    seen.append(self)
    if str(len(seen)) == nth or (step != "window" and self.name == nth and moved(self, args)):
        os.kill(os.getpid(), 9) if kind == "SIGKILL" else signal.raise_signal(signal.Signals[kind])
    return result
def moved(path, args):
    return not args or args[0].parent.name == "out"
setattr(owner, name, counted)
main()
"""


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    run_survey(path := strip(folder / "a.tif"), folder / "whole")
    return path, contents(folder / "whole")


@pytest.fixture
def looked(monkeypatch):
    """The windows that are worked on."""
    seen, real = [], windows.survey_window
    monkeypatch.setattr(
        windows, "survey_window", lambda *a, **k: seen.append(a[3]) or real(*a, **k)
    )
    return seen


@pytest.mark.parametrize(
    ("name", "step", "nth", "left"),
    [
        ("SIGKILL", "window", "2", 4),
        ("SIGKILL", "write_bytes", "1", 0),
        ("SIGKILL", "replace", "trees.csv", 0),
        ("SIGKILL", "replace", "survey.gpkg", 0),
        ("SIGTERM", "window", "3", 3),
        ("SIGINT", "window", "5", 1),
    ],
)
def test_a_killed_survey_goes_on_where_it_stopped(boxes, tmp_path, looked, name, step, nth, left):
    out, killed = tmp_path / "out", 9 if os.name == "nt" else -9
    command = [sys.executable, "-c", SIGNALLED, name, step, nth, "survey", boxes[0], "-o", out]
    died = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert died.returncode == (killed if name == "SIGKILL" else 130), died.stderr
    assert "Traceback" not in died.stderr
    assert (out / "survey.gpkg").exists() == (nth == "survey.gpkg")
    assert any(out.glob(".partial-*")) == (name == "SIGKILL")
    if nth == "survey.gpkg":  # whole, so another command may not replace it unasked
        with pytest.raises(WiltwatchError, match="--overwrite"):
            run_survey(boxes[0], out, threshold=0.9)
    assert "Resumed" in run_survey(boxes[0], out).notes[-1]
    assert len(looked) == left
    assert contents(out) == boxes[1]


@pytest.mark.parametrize("kind", ["masks", "chips"])
def test_masks_and_chips_resume_after_a_torn_write(tmp_path, looked, kind):
    path, model = job_of(kind, tmp_path)
    run_survey(path, tmp_path / "whole", model=model)
    every, journal = len(looked), tmp_path / "out" / JOURNAL
    stop_after(3, "Surveying", path, tmp_path / "out", model=model)
    assert list((tmp_path / "out").iterdir()) == [journal]
    journal.write_bytes(journal.read_bytes()[:-5])
    looked.clear()
    run_survey(path, tmp_path / "out", model=model)
    assert len(looked) == every - 2
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("change", ["pixels", "side file", "model", "threshold", "bands"])
def test_changed_work_is_not_resumed(tmp_path, looked, change):
    path, model = job_of("chips", tmp_path)
    options = {"model": model}
    stop_after(3, "Surveying", path, tmp_path / "out", **options)
    if change == "pixels":
        before = path.stat()
        path.write_bytes(path.read_bytes())
        if os.name != "nt":  # where Python gives no time of change, the date alone tells
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "side file":
        Path(f"{path}.aux.xml").write_text("<PAMDataset/>")
    elif change == "model":
        (model / "model.onnx").write_bytes((model / "model.onnx").read_bytes())
    else:
        options |= {"threshold": 0.4} if change == "threshold" else {"bands": ["g", "r", "b"]}
    looked.clear()
    notes = run_survey(path, tmp_path / "out", **options).notes
    assert len(looked) == 5
    assert "began anew" in notes[-1]


def test_replacing_one_of_many_files_repeats_only_its_windows(boxes, tmp_path, looked):
    west = write(tmp_path / "w.tif", STRIP[:, :4600], placed(0.2), **TILED)
    east = write(tmp_path / "e.tif", STRIP[:, 4600:], placed(0.2, 4600), **TILED)
    whole = east.read_bytes()
    east.write_bytes(whole[: len(whole) // 3])
    with pytest.raises(WiltwatchError, match=r"e\.tif is damaged or cut short"):
        run_survey([west, east], tmp_path / "out")
    east.write_bytes(whole)
    looked.clear()
    run_survey([west, east], tmp_path / "out")
    assert len(looked) == 1
    assert contents(tmp_path / "out") == boxes[1]


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=5), st.data())
def test_a_journal_keeps_exactly_what_comes_before_any_harm(tmp_path_factory, values, data):
    path, ends = tmp_path_factory.mktemp("j") / JOURNAL, []
    with open_journal(path, key_of("job")) as journal:
        for number, value in enumerate(values):
            journal.put(key_of(number), encode(value))
            ends.append(path.stat().st_size)
    stored, at = bytearray(path.read_bytes()), data.draw(st.integers(0, ends[-1] - 1))
    stored[at] ^= 0x10
    path.write_bytes(stored[:at] + bytes(data.draw(st.sampled_from([b"", stored[at:]]))))
    with open_journal(path, key_of("job")) as journal:
        kept = [journal.get(key_of(number)) for number in range(len(journal))]
        journal.put(key_of("next"), encode(1))
    assert kept == [value for value, end in zip(values, ends, strict=True) if end <= at]
    with open_journal(path, key_of("job")) as journal:
        assert journal.get(key_of("next")) == 1


def test_records_hold_no_objects():
    with pytest.raises(TypeError):
        encode(np.array([Path()], object))
    with pytest.raises(ValueError, match="OBJECT"):
        decode(encode(np.zeros(1)).replace(b"<f8", b"|O8"))


@posix
@pytest.mark.parametrize("late", [False, True], ids=["in the journal", "in the survey file"])
def test_a_full_disk_loses_no_work(boxes, tmp_path, late):
    import resource

    if late:
        stop_after(6, "Surveying", boxes[0], tmp_path / "out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (180_000, limits[1]))  # Python ignores its signal
    try:
        with pytest.raises(WiltwatchError, match="room"):
            run_survey(boxes[0], tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [JOURNAL]
    assert "Resumed" in run_survey(boxes[0], tmp_path / "out").notes[-1]
    assert contents(tmp_path / "out") == boxes[1]


@posix
def test_a_read_only_folder_is_refused_before_the_work(boxes, tmp_path, looked, monkeypatch):
    (out := tmp_path / "out").mkdir(0o555)
    if os.access(out, os.W_OK):  # as for root

        def refuse(path):
            raise PermissionError(errno.EACCES, "Permission denied")

        monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(WiltwatchError, match=r"Nothing can be written in .*out"):
        run_survey(boxes[0], out)
    assert not looked


def test_corrupt_blocks_are_reported_and_left_out(boxes, tmp_path):
    named = {"names": ["red", "green", "blue", ""], "alpha": "yes", **TILED}
    path = write(tmp_path / "a.tif", with_band(STRIP, 255), placed(0.2), **named)
    spoil(path, (3, 0), (11, 0))
    summary, block = run_survey(path, tmp_path / "out"), 51.2
    assert summary.unreadable_hectares == pytest.approx(2 * block**2 / 1e4, abs=1e-4)
    assert summary.hectares == pytest.approx(STRIP[..., 0].size * 0.04e-4 - 2 * block**2 / 1e4)
    assert "a.tif" in summary.notes[0]
    assert "Damaged blocks, 0.5243 ha" in (tmp_path / "out/report.html").read_text("utf-8")
    with open_survey(tmp_path / "out") as survey:
        ground, trees = survey.coverage(), survey.trees().centres()
    inside = shapely.contains_xy(ground, WEST + block * np.array([2.5, 3.5, 11.5]), NORTH - 20)
    assert inside.tolist() == [True, False, False]
    assert shapely.intersects_xy(ground, trees).all()
    assert 0.8 * len(boxes[1]["trees"]) < len(trees) < len(boxes[1]["trees"])


def test_deep_bands_lose_only_their_bad_blocks(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 4000, (512, 512, 2), np.uint16)
    path = write(tmp_path / "a.tif", pixels, names=["red", "nir"], **TILED)
    spoil(path, (1, 0))
    with open_mosaic([path], wanted=["red", "nir"], tolerant=True) as mosaic:
        read, imaged = mosaic.read(0, 0, 512, 512)
    pixels[:256, 256:] = 0
    assert (read == pixels).all()
    assert imaged.sum() == 3 * 256**2


def test_a_second_run_into_one_folder_is_refused(boxes, tmp_path):
    out, answers = tmp_path / "out", []

    def second(label, done, total):
        if (label, done) == ("Surveying", 1):
            with pytest.raises(WiltwatchError, match="Another survey"):
                run_survey(boxes[0], out, overwrite=True)
            command = [sys.executable, "-m", "wiltwatch", "survey", boxes[0], "-o", out]
            answers.append(subprocess.run(command, capture_output=True, text=True, timeout=60))

    run_survey(boxes[0], out, progress=second)
    assert (answers[0].returncode, "Another survey" in answers[0].stderr) == (2, True)
    assert contents(out) == boxes[1]


def test_only_dead_staging_folders_are_cleared(tmp_path):
    (dead := tmp_path / ".partial-0123456789ab").mkdir()
    with staged_folder(tmp_path):
        assert not dead.exists()
    with staging(tmp_path) as live:
        clear_staging(tmp_path)
        assert live.is_dir()
    assert not list(tmp_path.iterdir())


def test_a_survey_open_in_a_gis_is_not_replaced(boxes, tmp_path):
    run_survey(boxes[0], out := tmp_path / "out")
    with closing(sqlite3.connect(out / "survey.gpkg")) as gis:
        gis.execute("PRAGMA journal_mode = WAL")  # as QGIS does
        gis.execute("SELECT * FROM trees").fetchall()
        with pytest.raises(WiltwatchError, match="open in another program"):
            run_survey(boxes[0], out, overwrite=True)
        with open_survey(out) as survey:
            survey.record([Event("threshold", details={"value": 1})])
        assert gis.execute("SELECT count(*) FROM trees").fetchone() == (0,)
    run_survey(boxes[0], out, overwrite=True)
    assert contents(out) == boxes[1]


def test_a_decision_made_during_a_second_run_is_kept(boxes, tmp_path):
    run_survey(boxes[0], out := tmp_path / "out")

    def review(label, done, total):
        if (label, done) == ("Surveying", 2):
            with open_survey(out) as survey:
                survey.record([Event("review", 1, "rejected")])

    with pytest.raises(WiltwatchError, match="holds reviews"):
        run_survey(boxes[0], out, overwrite=True, progress=review)
    with open_survey(out) as survey:
        assert [event.state for event in survey.events()] == ["rejected"]


@posix
def test_a_review_left_open_cannot_write_into_a_replaced_file(boxes, tmp_path):
    run_survey(boxes[0], out := tmp_path / "out")
    with open_survey(out) as survey:
        run_survey(boxes[0], out, overwrite=True)
        with pytest.raises(WiltwatchError, match="not recorded"):
            survey.record([Event("review", 1, "rejected")])
