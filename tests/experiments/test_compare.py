"""The whole command. Two tiny runs are trained, once."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from experiments.forests import write_forests, write_results
from typer.testing import CliRunner

from wiltwatch import Grid, Predictions, TrainSettings, WiltwatchError, compare_models
from wiltwatch.cli.main import app
from wiltwatch.core.progress import silent
from wiltwatch.datasets.formats.read import read_dataset

SHORT = TrainSettings(steps=2, batch=2, crop=64, device="cpu")
GRID = Grid(architectures=["mobile"], folds=2)


@pytest.fixture(autouse=True)
def quick_timing(monkeypatch):
    monkeypatch.setattr("wiltwatch.evaluation.trials.TIMED_SECONDS", 0)


@pytest.fixture(scope="module")
def forests(tmp_path_factory):
    return write_forests(tmp_path_factory.mktemp("forests"))


@pytest.fixture(scope="module")
def trained(forests, tmp_path_factory):
    pytest.importorskip("torch")
    home = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:  # these folds are too small to be scored
        patch.setattr("wiltwatch.training.plan.FEWEST_VAL_LABELS", 1)
        return home, compare_models(forests, home, GRID, SHORT)


def test_folds_are_trained_and_summarised(trained):
    home, comparison = trained
    (row,) = comparison.rows
    assert (comparison.pictures, row.start) == (12, "bundled discoloured")
    assert "mobile (bundled discoloured)" in comparison.notes[0]
    cards = [json.loads((home / run.model / "card.json").read_text()) for run in row.runs]
    assert sum(card["training"]["pictures"] for card in cards) == 12
    scores = [card["scores"]["val"]["mean"]["ap50_95"] for card in cards]
    assert row.mean["ap50_95"] == pytest.approx(np.mean(scores))
    assert row.spread["ap50_95"] == pytest.approx(abs(scores[0] - scores[1]) / 2**0.5)
    assert row.fps > 0
    report = (home / "val/report.md").read_text("utf-8")
    for name in ("pr.png", "loss.png", "ap50.png", "small.jpg", "dense.jpg"):
        assert f"({name})" in report
        assert (home / "val" / name).stat().st_size > 5000


def test_a_wider_grid_keeps_its_runs_and_outlives_a_failure(trained, forests, monkeypatch):
    home, before = trained
    asked = []

    def diverge(dataset, folder, settings, progress):
        asked.append(settings.optimizer)
        raise WiltwatchError("Training diverged.")

    monkeypatch.setattr("wiltwatch.training.experiments.runs.train", diverge)
    wider = replace(GRID, optimizers=["sgd", "adamw"], attentions=["none"])
    after = compare_models(forests, home, wider, SHORT, split="test")
    assert asked == ["sgd"]
    assert '"mobile optimizer=sgd" failed' in after.notes[0]
    assert after.pictures == 2
    assert [(run.model, run.threshold) for run in after.rows[0].runs] == [
        (run.model, run.threshold) for run in before.rows[0].runs
    ]


def test_other_settings_or_labels_are_other_runs(forests, tmp_path):
    pytest.importorskip("torch")
    from wiltwatch.training.experiments.runs import plan_runs

    def folder(root, settings):
        return plan_runs({"": [settings]}, [read_dataset(root)], tmp_path, silent)[""][0].folder

    moved = shutil.copytree(forests, tmp_path / "moved")
    (moved / "labels/test/plot12.txt").write_text("")
    usual = folder(forests, SHORT)
    assert folder(moved, replace(SHORT, credit="Us")) == usual
    (moved / "labels/train/plot0.txt").write_text("")
    assert len({usual, folder(moved, SHORT), folder(forests, replace(SHORT, steps=3))}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Say what to compare"),
        ("--arch mobile --attention se,typo", 'Nothing was trained.*"mobile attention=typo"'),
        ("--row arch=mobile,rate=1e-3,neck=none", "rate=0.001 neck=none.*no option 'neck'"),
        ("--arch mobile --option nek=a,b", '"mobile nek=a"'),
        ("--arch mobile --batch 8,x", "must be numbers"),
        ("--arch mobile --baseline x", "Use one of: mobile"),
        ("--arch mobile --folds 2 --model discoloured", "Add --split test"),
        ("--model discoloured --steps 3", "nothing to train"),
        ("--model discoloured --split train", "Use val or test"),
        ("--predictions p.json", "NAME=FILE"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(forests, tmp_path, options, message):
    pytest.importorskip("torch")
    words = ["compare", str(forests), "-o", str(tmp_path / "out"), *options.split()]
    with pytest.raises(WiltwatchError, match=message):
        CliRunner().invoke(app, words, catch_exceptions=False)
    assert not any(tmp_path.iterdir())


def test_another_folder_is_not_written_into(forests):
    with pytest.raises(WiltwatchError, match="already exists"):
        compare_models(forests, forests, models=["discoloured"])


def test_thresholds_come_from_val_and_names_stay_text(forests, tmp_path):
    splits = read_dataset(forests).splits
    val = write_results(tmp_path / "val.json", splits["val"])
    test = write_results(tmp_path / "test.json", splits["test"], score=0.02)
    name = "=a|<b>$\\x$"
    files = [Predictions("blind", test), Predictions(name, val), Predictions(name, test)]
    out = tmp_path / "out"
    both, blind = compare_models(forests, out, predictions=files, split="test", baseline=name).rows
    assert (both.mean["ap50"], both.mean["recall"]) == (1, 0)
    assert (blind.mean["ap50"], blind.mean["recall"]) == (1, None)
    assert r"| =a\|\<b\>\$\\x\$ |" in (out / "test/report.md").read_text("utf-8")
    table = list(csv.DictReader((out / "test/table.csv").read_text().splitlines()))
    assert [(r["name"], r["verdict"]) for r in table] == [
        (f"'{name}", ""),
        ("blind", "too few groups"),
    ]
    with pytest.raises(WiltwatchError, match=r"test\.json has no detection in any val"):
        compare_models(forests, out, predictions=files[:1])
    (out / "test/table.csv").write_text("mine")
    with pytest.raises(WiltwatchError, match=r"table\.csv would be replaced"):
        compare_models(forests, out, predictions=files, split="test")


def test_finished_models_are_compared_without_torch(forests, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    wide = write_results(tmp_path / "p.json", read_dataset(forests).splits["val"], shift=25)
    code = (
        "import sys; from wiltwatch.cli.main import app; app(standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    words = ["compare", forests, "-o", tmp_path / "out", "--model", "discoloured", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", code, *words, "--predictions", f"wide={wide}"],
        capture_output=True, check=True, timeout=120,
    )  # fmt: skip
    model, other = json.loads(done.stdout)["rows"]
    assert (model["name"], other["name"]) == ("discoloured", "wide")
    assert (other["mean"]["ap50"], other["gap"]["verdict"]) == (0, "worse")
