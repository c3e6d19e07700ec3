"""Check that wiltwatch installs as docs/install.md says. Runs on Linux; needs git and an index.

    python scripts/check_install.py FOLDER [--only STEP ...] [--torch-from VENV]

It works in FOLDER, outside the checkout, on a clone of the last commit. The base install stays
in FOLDER/base.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
STEPS = ("contents", "platforms", "stick", "windows-stick", "git")
# uv's name for each platform, and the oldest macOS that docs/install.md promises.
PLATFORMS = {
    "x86_64-pc-windows-msvc": "",
    "aarch64-apple-darwin": "14.0",
    "x86_64-apple-darwin": "13.0",
    "x86_64-manylinux_2_28": "",
    "aarch64-manylinux_2_35": "",
}
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
IMPORT_ALL = """
import importlib, importlib.util, pkgutil, wiltwatch
assert not importlib.util.find_spec("torch") and "site-packages" in wiltwatch.__file__
for name in dir(wiltwatch):
    getattr(wiltwatch, name)
extras = {"torch", "torchvision", "timm", "safetensors", "triton", "onnx", "onnxscript",
          "onnxruntime", "dask", "distributed"}
for module in pkgutil.walk_packages(wiltwatch.__path__, "wiltwatch."):
    try:
        if module.name != "wiltwatch.__main__":
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert error.name in extras and module.name.split(".")[1] not in ("api", "cli"), error
"""


def run(*command: object, cwd: Path, check: bool = True) -> subprocess.CompletedProcess:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"Failed: {shlex.join(done.args)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def environment(folder: Path) -> Path:
    """Make a fresh environment, and return its folder of programs."""
    run(sys.executable, "-m", "venv", "--clear", folder, cwd=folder.parent)
    return folder / "bin"


def build(work: Path) -> Path:
    """Clone the checkout, and return the wheel that is built from the clone's sdist."""
    for stale in ("clone", "dist", "runs"):
        shutil.rmtree(work / stale, ignore_errors=True)
    (work / "runs").mkdir()
    run("git", "clone", ROOT, "clone", cwd=work)
    if not (work / "tools").exists():
        run(environment(work / "tools") / "pip", "install", "build", "uv", cwd=work)
    run(work / "tools/bin/python", "-m", "build", "--outdir", "dist", "clone", cwd=work)
    return next((work / "dist").glob("*.whl"))


def check_contents(work: Path, wheel: Path) -> None:
    """The wheel is the tracked package and nothing else; the sdist is the tracked files."""
    tracked = set(run("git", "ls-files", cwd=work / "clone").stdout.splitlines())
    with zipfile.ZipFile(wheel) as file:
        packed = {f"src/{name}" for name in file.namelist() if ".dist-info/" not in name}
    sdist = next(wheel.parent.glob("*.tar.gz"))
    with tarfile.open(sdist) as tar:
        sources = {name.split("/", 1)[1] for name in tar.getnames()} - {"PKG-INFO"}
    if odd := (packed ^ {n for n in tracked if n.startswith("src/")}) | (sources ^ tracked):
        sys.exit(f"Missing or stray: {sorted(odd)}")
    for path, names in ((wheel, packed), (sdist, sources)):
        print(f"{path.name}: {len(names)} files, {path.stat().st_size / 1e6:.1f} MB")


def resolve(work: Path, platform: str, python: str, *options: str) -> subprocess.CompletedProcess:
    """Resolve the base install to wheels alone. Unlike pip, uv minds the target's markers."""
    uv = ("env", f"MACOSX_DEPLOYMENT_TARGET={PLATFORMS[platform] or 13}", work / "tools/bin/uv")
    target = ("--python-platform", platform, "--python-version", python, "--no-python-downloads")
    wheels = ("clone/pyproject.toml", "--only-binary", ":all:")
    return run(*uv, "pip", "compile", *wheels, *target, *options, cwd=work, check=False)


def check_platforms(work: Path) -> None:
    """Every platform must have wheels for the two oldest Pythons; the others are reported."""
    failed = []
    for platform in PLATFORMS:
        for python in PYTHONS:
            done = resolve(work, platform, python)
            why = " ".join(done.stderr.split("error:")[-1].split())[:250]
            print(f"{platform}, Python {python}: {why if done.returncode else 'wheels'}")
            failed += [platform] if done.returncode and python in PYTHONS[:2] else []
    if failed:
        sys.exit(f"No wheels for {sorted(set(failed))}")


def check_windows_stick(work: Path, wheel: Path) -> None:
    """Fill a stick for Windows, and see that it holds all that Windows would ask for."""
    platform, stick = "x86_64-pc-windows-msvc", work / "windows-stick"
    shutil.rmtree(stick, ignore_errors=True)
    resolve(work, platform, "3.12", "-o", "windows.txt").check_returncode()
    target = ("--platform", "win_amd64", "--python-version", "3.12", "--no-deps")
    run(work / "tools/bin/pip", "download", "-r", "windows.txt", *target, "-d", stick, cwd=work)
    shutil.copy(wheel, stick)
    resolve(work, platform, "3.12", "--no-index", "--find-links", str(stick)).check_returncode()
    print(f"A stick for Windows is whole, at {megabytes(stick)} MB")


def megabytes(folder: Path) -> int:
    return round(sum(path.stat().st_size for path in folder.iterdir()) / 1e6)


def check_stick(work: Path) -> None:
    """Fill a stick, then install the wheel from it and survey, with no network."""
    shutil.rmtree(work / "stick", ignore_errors=True)
    run(work / "tools/bin/pip", "wheel", "./clone", "--wheel-dir", "stick", cwd=work)
    offline = ("unshare", "--map-root-user", "--net")
    programs = environment(work / "base")
    install = ("install", "--isolated", "--no-index", "--find-links", "stick", "wiltwatch")
    run(*offline, programs / "pip", *install, cwd=work)
    check_base(work, programs, offline)
    print(f"The wheel installs and surveys offline, from a stick of {megabytes(work / 'stick')} MB")


def check_base(work: Path, programs: Path, prefix: tuple[str, ...] = ()) -> str:
    """Run the demo and every import, and return the command that a refused `train` gives."""
    runs = work / "runs"
    summary = json.loads(run(*prefix, programs / "wiltwatch", "demo", "--json", cwd=runs).stdout)
    if summary["trees"] != 25:
        sys.exit(f"The demo found {summary['trees']} trees")
    run(*prefix, programs / "python", "-c", IMPORT_ALL, cwd=runs)
    refusal = run(programs / "wiltwatch", "train", "tiles", "-o", "model", cwd=runs, check=False)
    print(refusal.stderr.strip())
    return refusal.stderr.split(", run ")[1]


def check_git(work: Path, torch_from: Path | None) -> None:
    """Install from a git URL, add the extra by the command that wiltwatch gives, and train."""
    programs, runs = environment(work / "trainer"), work / "runs"
    run(programs / "pip", "install", "--no-compile", f"git+{(work / 'clone').as_uri()}", cwd=work)
    cure = check_base(work, programs)
    if torch_from:
        packages = next(programs.parent.glob("lib/*/site-packages"))
        for pattern in ("torch*", "functorch", "triton*", "nvidia*", "cuda*"):
            for path in torch_from.resolve().glob(f"lib/*/site-packages/{pattern}"):
                (packages / path.name).symlink_to(path)
    python, *arguments = shlex.split(cure)
    run(programs / python, *arguments, "--no-compile", cwd=work / "clone")
    wiltwatch = programs / "wiltwatch"
    run(wiltwatch, "demo", "--practice", "greenhouse", "-o", "practice", cwd=runs)
    run(wiltwatch, "train", "practice/pictures", "-o", "model", "--steps", "2", cwd=runs)
    print(f"From a git URL, the train extra wrote {next(runs.glob('model/model.onnx'))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--torch-from", type=Path, help="Link to this environment's torch.")
    options = parser.parse_args()
    work = options.folder.resolve()
    work.mkdir(parents=True, exist_ok=True)
    wheel = build(work)
    if "contents" in options.only:
        check_contents(work, wheel)
    if "platforms" in options.only:
        check_platforms(work)
    if "stick" in options.only:
        check_stick(work)
    if "windows-stick" in options.only:
        check_windows_stick(work, wheel)
    if "git" in options.only:
        check_git(work, options.torch_from)


if __name__ == "__main__":
    main()
