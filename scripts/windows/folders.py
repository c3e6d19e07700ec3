"""The two folders that Windows gets: the program, and what teaching adds to it."""

import io
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from licences import write_base_licences, write_teaching_licences
from PIL import Image, ImageDraw
from tools import PARTS, PYTHON, ROOT, conda_packages, empty, install, resolve, run

# Python's own library, less what only its developers and Tk use. `platform` does without `_wmi`.
_UNUSED_IN_PYTHON = (
    *(f"Lib/{name}" for name in ("test", "idlelib", "tkinter", "turtle*", "ensurepip", "lib2to3")),
    *(f"DLLs/{name}" for name in ("_test*", "*_test.pyd", "xx*", "_tkinter.pyd", "_wmi.pyd")),
    "**/__pycache__",
)
# What serves only compilers or the libraries' tests, and OpenVINO's other devices and formats.
_UNUSED_IN_WHEELS = (
    *("bin", "share", ".lock", "**/tests", "**/*.lib", "*.dist-info/direct_url.json"),
    *("torch/include", "onnx/backend/test", "openvino/include", "openvino/libs/cache.json"),
    *("openvino/libs/openvino_intel_gpu*", "openvino/libs/openvino_intel_npu*"),
    *(f"openvino/libs/openvino_{name}*" for name in ("gguf", "paddle", "pytorch", "tensorflow")),
)
# The packages whose DLLs Python needs. Windows 10 has the rest of the C runtime.
_RUNTIME = (
    *("python", "bzip2", "libexpat", "libffi", "liblzma", "libsqlite", "libzlib", "openssl"),
    *("vc14_runtime", "vcomp14"),
)
# A `._pth` file also makes Python ignore PYTHONHOME and PYTHONPATH, which GIS programs set.
_SEARCH_PATH = ("DLLs", "Lib", "Lib\\site-packages", "..\\teaching\\packages", "import site")


def fill_base(work: Path) -> Path:
    """Fill the folder of the base install, which runs wherever it is put."""
    base = empty(work / "base")
    runtime = _copy_python(work / "conda", base / "python")
    packages = base / "python/Lib/site-packages"
    run("uv", "build", "--wheel", "--out-dir", empty(work / "wheel"))
    (work / "base.txt").write_text("\n".join(sorted(resolve())), "utf-8")
    install(packages, "--no-deps", "-r", work / "base.txt", *(work / "wheel").glob("*.whl"))
    _remove(packages, _UNUSED_IN_WHEELS)
    shutil.copy(PARTS / "sitecustomize.py", packages)
    shutil.copy(PARTS / "user_path.py", base / "python")
    for name in ("README.txt", "Command line.cmd"):
        (base / name).write_text((PARTS / name).read_text("utf-8"), "utf-8", newline="\r\n")
    install(empty(work / "launchers"), "distlib")
    stubs = work / "launchers/distlib"
    _write_launcher(base / "bin/wiltwatch.exe", stubs / "t64.exe", "..\\python\\python.exe", [])
    _write_launcher(base / "Start wiltwatch.exe", stubs / "w64.exe", "python\\pythonw.exe", ["app"])
    _draw_icon(base / "wiltwatch.ico")
    shutil.copy(ROOT / "LICENSE", base / "LICENSE.txt")
    write_base_licences(base, runtime, work)
    return base


def fill_teaching(work: Path) -> Path:
    """Fill a folder with the `train` extra's libraries. PyTorch's Windows wheel is for the CPU."""
    folder = empty(work / "teaching")
    packages = folder / "teaching/packages"
    in_base = set((work / "base.txt").read_text("utf-8").split())
    added = resolve("--extra", "train", "--constraints", work / "base.txt") - in_base
    install(packages, "--no-deps", *added)
    _remove(packages, _UNUSED_IN_WHEELS)
    write_teaching_licences(folder / "teaching")
    return folder


def _copy_python(conda: Path, folder: Path) -> list[dict]:
    """Copy Python with its DLLs beside it, and return the records of the packages they are from."""
    records = conda_packages(conda, "win-64", f"python={PYTHON}")
    for name in ("DLLs", "Lib"):
        shutil.copytree(conda / name, folder / name)
    for name in ("python.exe", "pythonw.exe"):
        shutil.copy(conda / name, folder)
    for package in _RUNTIME:
        for name in records[package]["files"]:
            if name.endswith(".dll") and str(Path(name).parent) in (".", "Library/bin"):
                shutil.copy(conda / name, folder)
    _remove(folder, _UNUSED_IN_PYTHON)
    (folder / f"python{PYTHON.replace('.', '')}._pth").write_text("\n".join(_SEARCH_PATH), "utf-8")
    return [records[package] for package in _RUNTIME]


def _remove(folder: Path, patterns: Iterable[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _write_launcher(path: Path, stub: Path, python: str, arguments: list[str]) -> None:
    """Write a program as pip does, but one that finds Python from its own place."""
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as file:
        code = f"import sys\nsys.argv[1:1] = {arguments}\nimport wiltwatch.__main__\n"
        file.writestr("__main__.py", code)
    path.parent.mkdir(exist_ok=True)
    line = f"#!<launcher_dir>\\{python}\r\n".encode()
    path.write_bytes(stub.read_bytes() + line + script.getvalue())


def _draw_icon(path: Path) -> None:
    """Draw a red pine on green."""
    picture = Image.new("RGBA", (1024, 1024))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((32, 32, 992, 992), 180, fill="#1d4d35")
    pen.rectangle((462, 740, 562, 900), fill="#f3e9d2")
    for top, bottom, half in ((110, 400, 180), (250, 590, 260), (400, 780, 340)):
        pen.polygon([(512, top), (512 + half, bottom), (512 - half, bottom)], fill="#f0793a")
    picture.save(path, sizes=[(side, side) for side in (16, 24, 32, 48, 64, 256)])
