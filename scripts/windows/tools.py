"""The programs that fetch Windows' Python and wheels on Linux."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PARTS = ROOT / "scripts/windows/parts"
PYTHON = "3.12"
_TARGET = ("--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON)
_WHEELS = (*_TARGET, "--only-binary", ":all:")


def run(*command: object) -> str:
    """Return what a program prints, or stop with it if the program fails."""
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Failed: {shlex.join(done.args)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def conda_packages(folder: Path, platform: str, *wanted: str) -> dict[str, dict]:
    """Fetch conda-forge's packages, unless `folder` has them, and return their records."""
    if not any(folder.glob("conda-meta/*.json")):
        source = ("--platform", platform, "--override-channels", "-c", "conda-forge")
        run("micromamba", "create", "--yes", "--prefix", folder, *source, *wanted)
    records = (json.loads(path.read_bytes()) for path in folder.glob("conda-meta/*.json"))
    return {record["name"]: record for record in records}


def resolve(*options: object) -> set[str]:
    """Return the versions of the libraries that wiltwatch needs on Windows, as `name==version`."""
    plain = ("--no-annotate", "--no-header")
    return set(run("uv", "pip", "compile", "pyproject.toml", *_WHEELS, *plain, *options).split())


def install(folder: Path, *wanted: object) -> None:
    """Unpack Windows' wheels into a folder."""
    run("uv", "pip", "install", "--python", sys.executable, *_WHEELS, "--target", folder, *wanted)
