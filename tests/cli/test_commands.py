import json
import shutil
import subprocess
import sys

import pytest
import typer

from wiltwatch.cli.main import app

TRAINING = ("torch", "torchvision", "timm", "safetensors", "onnx", "onnxscript")
GIS = ("rasterio", "shapely", "pyogrio", "pyproj")


def wiltwatch(*arguments, cwd, without=TRAINING, prefix=()):
    """Run the command line as if some packages were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({without})); import wiltwatch.__main__"
    command = [*prefix, sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)


def leaves(command):
    children = getattr(command, "commands", {}).values()
    return [leaf for child in children for leaf in leaves(child)] or [command]


@pytest.mark.parametrize("command", leaves(typer.main.get_command(app)), ids=lambda c: c.name)
def test_help_shows_an_example(command):
    assert "Example" in command.help


def test_help_loads_no_heavy_library(tmp_path):
    result = wiltwatch("--help", cwd=tmp_path, without=("numpy", *TRAINING))
    assert (result.returncode, "survey" in result.stdout) == (0, True)


EVERY_HELP = """
import sys
before = set(sys.modules)
import typer
from wiltwatch.cli.main import app

def show(command, *words):
    assert app([*words, "--help"], standalone_mode=False) == 0
    for word, child in getattr(command, "commands", {}).items():
        show(child, *words, word)

show(typer.main.get_command(app))
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*loaded - sys.stdlib_module_names, file=sys.stderr)
"""


def test_each_commands_help_loads_only_the_parser():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert done.returncode == 0 and "bands pansharpen" in done.stdout, done.stderr
    parser = {"typer", "click", "annotated_doc", "shellingham", "typing_extensions", "colorama"}
    assert set(done.stderr.split()) - parser == {"wiltwatch"}


def test_the_demo_runs_twice_without_torch(tmp_path):
    for folder in ("wiltwatch-demo", "wiltwatch-demo-2"):
        summary = json.loads(wiltwatch("demo", "--json", cwd=tmp_path).stdout)
        assert (summary["folder"], summary["trees"]) == (folder, 25)
    again = wiltwatch("survey", f"{folder}/forest.tif", "-o", folder, cwd=tmp_path)
    assert (again.returncode, again.stderr.count("\n"), "--overwrite" in again.stderr) == (
        2,
        1,
        True,
    )


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_survey_opens_no_connection(tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # OpenVINO's reporter keeps quiet in CI
    trace = ("strace", "-f", "-e", "trace=socket,connect,openat", "-o", "calls")
    assert wiltwatch("demo", cwd=tmp_path, prefix=trace).returncode == 0
    calls = (tmp_path / "calls").read_text()
    assert "model.onnx" in calls
    assert "AF_INET" not in calls and "openvino_telemetry/" not in calls


def test_models_lists_architectures_without_torch(tmp_path):
    listing = json.loads(wiltwatch("models", "--json", cwd=tmp_path).stdout)
    mamba = next(row for row in listing["architectures"] if row["name"] == "mamba")
    assert (mamba["task"], round(mamba["parameters"], -5)) == ("detect", 5_900_000)
    assert "discoloured" in wiltwatch("models", cwd=tmp_path).stdout


def test_training_without_the_extra_gives_the_install_command(tmp_path):
    result = wiltwatch("train", "tiles", "-o", "model", cwd=tmp_path)
    assert (result.returncode, "[train]" in result.stderr) == (2, True)


def test_training_and_scoring_need_no_gis_library(shared_data, tmp_path):
    pytest.importorskip("torch")
    leaves = str(shared_data / "labelimg-leaves")
    options = ("--steps", "2", "--batch", "2", "--augment", "mosaic=1", "--option", "large=false")
    trained = wiltwatch("train", leaves, "-o", "m", *options, cwd=tmp_path, without=GIS)
    assert trained.returncode == 0, trained.stderr
    scored = wiltwatch("evaluate", "m", leaves, "--json", cwd=tmp_path, without=GIS + TRAINING)
    assert json.loads(scored.stdout)["pictures"] == 36
