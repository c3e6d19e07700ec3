"""Build the Windows installers and portable zips. Runs on Linux; needs micromamba, uv and NSIS.

    python scripts/windows/build.py [--work FOLDER] [--output FOLDER] [--only FILE ...] [--quick]

It packs the checkout as it is. docs/install.md says what each file is for.
"""

import argparse
import shutil
import sys
import zipfile
from pathlib import Path

from folders import fill_base, fill_teaching
from tools import PARTS, PYTHON, ROOT, run

from wiltwatch import __version__

FILES = ("setup.exe", "teaching-setup.exe", "portable.zip", "teaching-portable.zip")
MOST_BASE_MEGABYTES = 300
# Windows stops at 259 characters. This leaves 99 for the folder that the user chooses.
LONGEST_PATH = 160


def contents(folder: Path) -> list[Path]:
    """Return what a folder holds, relative to it, with each folder before its contents."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*"))
    if too_long := [path for path in paths if len(str(path)) > LONGEST_PATH]:
        sys.exit(f"{too_long[0]} is too long a path for Windows")
    return paths


def write_installer(folder: Path, target: Path, quick: bool) -> None:
    """Write an installer whose uninstaller names each file, and so removes none of the user's."""
    removal = folder.with_suffix(".nsh")
    with removal.open("w", encoding="utf-8") as file:
        for path in reversed(contents(folder)):
            name = "$INSTDIR\\" + "\\".join(path.parts).replace("$", "$$")
            if (folder / path).is_dir():
                print(f'RMDir /r "{name}\\__pycache__"\nRMDir "{name}"', file=file)
            else:
                print(f'Delete "{name}"', file=file)
    defines = {"FOLDER": folder, "REMOVAL": removal, "TARGET": target, "VERSION": __version__}
    defines |= {
        "ICON": folder.parent / "base/wiltwatch.ico",
        "COMPRESS": "off" if quick else "auto",
    }
    defines["PYTHON"] = f"python{PYTHON.replace('.', '')}"
    options = [f"-D{name}={value}" for name, value in defines.items()]
    run("makensis", "-V2", "-WX", "-INPUTCHARSET", "UTF8", *options, PARTS / f"{folder.name}.nsi")


def write_zip(folder: Path, target: Path, quick: bool) -> None:
    """Write a folder's contents, so that Explorer's Extract All gives one folder."""
    method = zipfile.ZIP_STORED if quick else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(target, "w", method, strict_timestamps=False) as file:
        for path in contents(folder):
            file.write(folder / path, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "build/windows")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    parser.add_argument("--only", nargs="*", choices=FILES, default=FILES)
    parser.add_argument("--quick", action="store_true", help="Do not compress, for a trial.")
    options = parser.parse_args()
    if missing := [tool for tool in ("micromamba", "uv", "makensis") if not shutil.which(tool)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    work, output = options.work.resolve(), options.output.resolve()
    for folder in (work, output):
        folder.mkdir(parents=True, exist_ok=True)
    base, teaching = fill_base(work), fill_teaching(work)
    for name in options.only:
        folder = teaching if name.startswith("teaching") else base
        write = write_installer if name.endswith(".exe") else write_zip
        write(folder, built := work / f"wiltwatch-{__version__}-{name}", options.quick)
        megabytes = built.stat().st_size / 1e6
        if folder == base and not options.quick and megabytes >= MOST_BASE_MEGABYTES:
            sys.exit(f"{built} has {megabytes:.0f} MB, and must stay under {MOST_BASE_MEGABYTES}")
        unpacked = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
        shutil.move(built, output / built.name)
        print(f"{output / built.name}: {megabytes:.0f} MB, {unpacked:.0f} MB unpacked", flush=True)


if __name__ == "__main__":
    main()
