"""Gather the licence of all that a Windows folder holds, and stop if one is missing."""

import re
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path

from tools import PARTS, conda_packages

_LICENCE = re.compile("licen[sc]e|copying|notice|third.party", re.IGNORECASE)
# Some wheels hold these libraries without their licences, so conda-forge's packages give the texts.
_LIBRARIES = {
    "freexl": "freexl",
    "gdal": "libgdal-core",
    "geos": "geos",
    "geotiff": "geotiff",
    "gif": "giflib",
    "hdf5": "hdf5",
    "iconv": "libiconv",
    "jpeg": "libjpeg-turbo",
    "json-c": "json-c",
    "lerc": "lerc",
    "libcrypto": "openssl",
    "libcurl": "libcurl",
    "libexpat": "libexpat",
    "liblzma": "liblzma",
    "libpng": "libpng",
    "libpq": "libpq",
    "libsharpyuv": "libwebp-base",
    "libssl": "openssl",
    "libwebp": "libwebp-base",
    "libxml2": "libxml2-16",
    "minizip": "minizip",
    "msvcp": "vc14_runtime",
    "netcdf": "libnetcdf",
    "openjp2": "openjpeg",
    "pcre2": "pcre2",
    "proj": "proj",
    "qhull": "qhull",
    "spatialite": "libspatialite",
    "sqlite": "libsqlite",
    "szip": "libaec",
    "tiff": "libtiff",
    "tinyxml2": "tinyxml2",
    "z-": "libzlib",
    "zlib": "libzlib",
    "zstd": "zstd",
}
_IN_THEIR_WHEELS_LICENCE = ("libscipy_openblas",)
_PUBLIC_DOMAIN = ("libsqlite",)
_NSIS_LICENCES = ("/usr/share/doc/nsis-common/copyright", "/usr/share/doc/nsis/copyright")


def write_base_licences(base: Path, runtime: list[dict], work: Path) -> None:
    """Write the folder `licences`, with an index."""
    folder, packages = base / "licences", base / "python/Lib/site-packages"
    held = {record["name"]: record for record in runtime}
    others = sorted(_libraries_in(packages) - set(held))
    held |= conda_packages(work / "libraries", "linux-64", "--no-deps", *others)
    lines = _wheels(packages, folder) + _wheels(work / "launchers", folder)
    for name, record in held.items():
        source = Path(record["extracted_package_dir"], "info/licenses")
        files = [] if name in _PUBLIC_DOMAIN else [f for f in source.rglob("*") if f.is_file()]
        lines.append(_gather(name, record["license"], files, folder))
    nsis = [path for path in map(Path, _NSIS_LICENCES) if path.exists()]
    lines.append(_gather("NSIS", "Zlib", nsis[:1], folder))
    _write_index(folder, lines)


def write_teaching_licences(teaching: Path) -> None:
    """Write the folder `licences` of what teaching adds."""
    _libraries_in(teaching / "packages")
    _write_index(teaching / "licences", _wheels(teaching / "packages", teaching / "licences"))


def _libraries_in(packages: Path) -> set[str]:
    """Return conda-forge's names for the DLLs that the wheels' makers copied into them."""
    names = set()
    for path in packages.glob("*.libs/*.dll"):
        known = {name for start, name in _LIBRARIES.items() if path.name.lower().startswith(start)}
        if not known and not path.name.startswith(_IN_THEIR_WHEELS_LICENCE):
            sys.exit(f"The licence of {path} is unknown. Add it to {Path(__file__).name}.")
        names |= known
    return names


def _wheels(packages: Path, folder: Path) -> list[str]:
    lines = []
    for wheel in distributions(path=[str(packages)]):
        named = [f for f in wheel.files or () if _LICENCE.search(f.name) or "licenses" in f.parts]
        files = [packages / f for f in named if f.suffix != ".py" and (packages / f).is_file()]
        facts = wheel.metadata
        classes = [c.split(" :: ")[-1] for c in facts.get_all("Classifier", []) if "License" in c]
        licence = facts.get("License-Expression") or ", ".join(classes) or facts.get("License", "")
        licence = licence.partition("\n")[0][:100] or "see its file"
        lines.append(_gather(f"{wheel.name} {wheel.version}", licence, files, folder))
    return lines


def _gather(name: str, licence: str, files: list[Path], folder: Path) -> str:
    """Join a part's licence files into one, and return its line of the index."""
    if name in _PUBLIC_DOMAIN:
        return f"{name}: public domain"
    if not files:
        sys.exit(f"{name} comes with no licence file")
    folder.mkdir(exist_ok=True)
    with (folder / f"{name}.txt").open("wb") as joined:
        for path in sorted(files):
            if path.suffix.lower() not in (".rtf", ".docx"):  # copies of a text file
                joined.write(f"\n===== {path.parent.name}/{path.name} =====\n\n".encode())
                joined.write(path.read_bytes())
    return f"{name}: {licence}"


def _write_index(folder: Path, lines: list[str]) -> None:
    index = shutil.copy(PARTS / "licences.txt", folder / "README.txt")
    with Path(index).open("a", encoding="utf-8") as file:
        print("", *sorted(lines, key=str.lower), sep="\n", file=file)
