"""Each guide's commands run as they are written, in order, with training cut short."""

import csv
import json
import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import shapely
from docs.pages import guide_steps
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, open_survey
from wiltwatch.api.practice import write_practice
from wiltwatch.cli import review
from wiltwatch.cli.main import app
from wiltwatch.imagery.synthetic import scenes
from wiltwatch.imagery.synthetic.forest import place

STEPS = {"forest": "2", "orchard": "60", "satellite": "40", "greenhouse": "80"}


def press_ctrl_c(seconds):
    raise KeyboardInterrupt


@pytest.fixture
def moved_while_open(monkeypatch):
    """Lists open files that are moved, replaced or removed, which Windows would refuse."""
    faults = []

    def watched(function):
        def call(*paths, **options):
            held = []
            for link in Path("/proc/self/fd").glob("*"):
                with suppress(OSError):
                    held.append(link.readlink())
            for path in (Path(path).absolute() for path in paths if not options):
                faults.extend(file for file in held if file.is_relative_to(path))
            return function(*paths, **options)

        return call

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    return faults


@pytest.fixture
def follow(tmp_path, monkeypatch, moved_while_open):
    """Follows a guide in a folder with an awkward name, and returns all that was printed."""
    monkeypatch.setattr(review, "time", SimpleNamespace(sleep=press_ctrl_c))
    (tmp_path / "松林 & co").mkdir()
    monkeypatch.chdir(tmp_path / "松林 & co")

    def follow(job):
        printed = ""
        for program, *words in guide_steps(job):
            if program == "cd":
                monkeypatch.chdir(*words)
                continue
            assert program == "wiltwatch"
            if "--steps" in words:
                words[words.index("--steps") + 1] = STEPS[job]
            words += ["--no-browser"] * (words[0] == "review")
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
            printed += result.output
        assert [path for path in moved_while_open if path.suffix != ".lock"] == []  # they try twice
        return printed

    return follow


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_forest(follow):
    follow("forest")
    changes = rows("changes/trees.csv")
    assert len(rows("spring/trees.csv")) == 25
    assert [tree["change"] for tree in changes].count("new") == 9
    assert [tree["field"] for tree in changes].count("still standing") == 3
    assert Path("pack/crew-2").is_dir() and rows("autumn-again/trees.csv")


def test_orchard(follow):
    follow("orchard")
    truth = {f"N{n}": sick for n, sick in enumerate(scenes.draw_orchard(768, 1)[2])}
    verdicts = {tree["tree_id"]: tree["verdict"] for tree in rows("survey/verdicts.csv")}
    assert verdicts.keys() == truth.keys()
    assert sum((verdicts[tree] == "diseased") != sick for tree, sick in truth.items()) <= 10


def test_satellite(follow):
    printed = follow("satellite")
    assert printed.index("august.tif") < printed.index("july.tif")
    _, middles, kinds = scenes.draw_county(1280, 0)
    with open_survey("county") as survey:
        suspect = shapely.union_all(survey.trees().outlines)
    found = shapely.contains_xy(suspect, *(place(2) @ tuple(middles.T)))
    assert (found != (kinds == list(scenes.COVERS).index("wilt"))).sum() <= 3
    assert Path("flights/block-01.kml").exists()


def test_greenhouse(follow):
    follow("greenhouse")
    fruit, truth = rows("patrol/plants.csv"), scenes.draw_tomatoes(2120, 240, 100)[2]
    assert len(fruit) == pytest.approx(len(truth), abs=3)
    assert [row["class"] for row in fruit].count("rot") == pytest.approx(truth.sum(), abs=3)
    assert {row["place"] for row in fruit} == {"A1", "A2"}
    assert len(rows("patrol-again/plants.csv")) == pytest.approx(len(fruit), abs=2)


def test_practice_refuses_an_unknown_job_and_a_used_folder(tmp_path):
    with pytest.raises(WiltwatchError, match="forest, orchard"):
        write_practice("vineyard", tmp_path)
    words = ["demo", "--practice", "forest", "-o", str(tmp_path), "--json"]
    assert len(json.loads(CliRunner().invoke(app, words).stdout)["files"]) == 5
    with pytest.raises(WiltwatchError, match="already exists"):
        write_practice("forest", tmp_path)
