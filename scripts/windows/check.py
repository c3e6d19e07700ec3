"""Check what build.py built, under Wine. Needs wine, uv and chromium, and build.py's work folder.

    python scripts/windows/check.py [--work FOLDER] [--built FOLDER] [--only STEP ...] [-- PYTEST]

`tests` runs the tests that need neither torch nor a browser. The other steps are in installed.py.
They leave pictures of the app in the work folder.
"""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from installed import User
from tools import ROOT, install
from wine import Wine, avoid_gaps

STEPS = ("tests", "install", "guide", "teaching", "uninstall", "portable")
TEST_TOOLS = ("pytest", "hypothesis", "geopandas", "gpxpy", "grimp", "openpyxl", "pycocotools")
TEST_TOOLS += ("pyshp", "onnx", "onnxruntime")
_BEYOND_BASE = re.compile(r"^(import|from) (torch|timm|playwright)", re.MULTILINE)


def run_tests(wine: Wine, work: Path, arguments: list[str]) -> None:
    """Run the checkout's source and tests on the built Python and libraries."""
    python, tools = work / "tested", work / "test-tools"
    if not tools.exists():
        install(tools, *TEST_TOOLS, "--constraints", work / "base.txt")
    if not python.exists():
        shutil.copytree(work / "base/python", python, copy_function=os.link)
        (python / "Lib/site-packages/sitecustomize.py").unlink()  # as after an install with pip
        search = next(python.glob("*._pth"))
        lines = search.read_text("utf-8").splitlines()
        search.unlink()  # it is a link to the built one
        search.write_text("\n".join([wine.name(ROOT / "src"), *lines, wine.name(tools)]), "utf-8")
    avoid_gaps(python)
    files = [*ROOT.glob("tests/**/test_*.py"), *ROOT.glob("tests/*/conftest.py")]
    beyond = [path for path in files if _BEYOND_BASE.search(path.read_text("utf-8"))]
    left_out = {path.parent if path.name == "conftest.py" else path for path in beyond}
    ignored = [f"--ignore={path.relative_to(ROOT)}" for path in sorted(left_out)]
    command = (python / "python.exe", "-m", "pytest", "-p", "no:cacheprovider", *ignored)
    with wine.start(*command, *arguments, cwd=ROOT, errors="replace") as tests:
        for line in tests.stdout:
            print(line, end="", flush=True)
    if tests.returncode:
        sys.exit("Tests failed under Wine")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "build/windows")
    parser.add_argument("--built", type=Path, default=ROOT / "dist")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("pytest", nargs="*", help="Arguments for pytest.")
    options = parser.parse_args()
    work = options.work.resolve()
    wine = Wine(work)
    user = User(wine, options.built.resolve())
    try:
        for step in (step for step in STEPS if step in options.only):
            run_tests(wine, work, options.pytest) if step == "tests" else getattr(user, step)()
            print(f"Passed: {step}", flush=True)
    finally:
        wine.stop()


if __name__ == "__main__":
    main()
