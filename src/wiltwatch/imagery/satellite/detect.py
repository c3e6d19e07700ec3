"""Recognise a satellite product: its folder, archive or metadata file, or a band file of it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import SENTINEL_BANDS, band_name

CAVEATS = "WILTWATCH_CAVEATS"
"""The metadata domain in which a product's virtual raster says what the user should know."""
_GAOFEN = r"GF[126][BCD]?_(PMS|WFV)\d?_[EW][\d.]+_[NS][\d.]+_\d{8}_L1A\d+"
_LANDSAT = r"L[COTE]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_\d\d_(T1|T2|RT)"
GAOFEN_IMAGE = r"(-MSS\d?|-MUX\d?|-[123])?"
"""What follows a Gaofen product's name in that of a camera's multispectral image."""
SENTINEL_PREFIX = r"((L2A_)?T\d\d[A-Z]{3}_\d{8}T\d{6}_|S2[A-D]_\w+_)?"
KEY_FILES = {
    "gaofen": re.compile(rf"(?P<name>{_GAOFEN}){GAOFEN_IMAGE}\.(xml|rpb|tiff)", re.I),
    "landsat": re.compile(rf"(?P<name>{_LANDSAT})_MTL\.(txt|xml|json)", re.I),
    "sentinel": re.compile(r"(?P<name>MTD_MSIL(1C|2A))\.xml", re.I),
}
"""For each maker, and the module that reads its products, the names of files that stand for one."""
ARCHIVE = re.compile(r".*\.(zip|tar|tar\.gz|tgz)", re.I)
_NAMED = re.compile(rf"{_GAOFEN}|{_LANDSAT}|S2[A-D]_MSIL(1C|2A)_\w+", re.I)
_LANDSAT_BAND = re.compile(rf"(?P<name>{_LANDSAT})(_SR)?_(?P<code>B[1-7])\.TIF", re.I)
_SENTINEL_BAND = re.compile(
    rf"(?P<prefix>{SENTINEL_PREFIX})(?P<code>[a-z\d]+)(_\d0m)?\.(jp2|tiff?)", re.I
)
_SAFE_DEPTH = 5


class BandFile(NamedTuple):
    """A file that holds one band of a product."""

    folder: Path
    """Where the product's other files are."""
    key: tuple[str, str]
    """Its maker and name. Sentinel-2's loose bands are named by the start of their files' names."""
    code: str


def is_product(path: Path) -> bool:
    """Tell whether a path is a product's folder, archive or metadata file."""
    if path.is_dir():
        keyed = any(_is_key(child.name) for child in path.iterdir())
        return keyed or bool(inner_folders(path) or loose_bands(path))
    return _is_key(path.name) or bool(_NAMED.match(path.name) and ARCHIVE.fullmatch(path.name))


def band_file(path: Path) -> BandFile | None:
    """Tell which band of which product a file is, if it is one as its maker wrote it."""
    folder = path.absolute().parent
    if found := _LANDSAT_BAND.fullmatch(path.name):
        name, code = found["name"].upper(), found["code"].upper()
        thermal = code == "B6" and name[1] in "TE"
        if thermal or not _holds_counts(path):
            return None
        return BandFile(folder, ("landsat", name), code)
    if not (found := _SENTINEL_BAND.fullmatch(path.name)):
        return None
    code = sentinel_code(found["code"], (folder / "scl.tif").is_file())
    if not code or not _holds_counts(path):
        return None
    in_safe = any(part == "IMG_DATA" for part in folder.parts[-2:])
    for parent in [folder, *folder.parents][: _SAFE_DEPTH if in_safe else 0]:
        for name in ("MTD_MSIL1C", "MTD_MSIL2A"):
            if (parent / f"{name}.xml").is_file():
                return BandFile(parent, ("sentinel", name), code)
    return BandFile(folder, ("sentinel", found["prefix"]), code)


def sentinel_code(word: str, by_colour: bool) -> str:
    """Return the Sentinel-2 band that a word in a file's name means, as B04, or empty text.

    With `by_colour`, so do the names that STAC catalogues give, such as `red`.
    """
    if SENTINEL_BANDS.get(word.upper()):
        return word.upper()
    name = band_name(word) if by_colour and len(word) > 2 else None
    return next((code for code, own in SENTINEL_BANDS.items() if own == name), "")


def loose_bands(folder: Path) -> BandFile | None:
    """Return one of a folder's band files, if it holds several of just one Sentinel-2 scene."""
    by_colour = (folder / "scl.tif").is_file()
    named = [
        (found["prefix"], path)
        for path in sorted(folder.iterdir())
        if (found := _SENTINEL_BAND.fullmatch(path.name))
        and sentinel_code(found["code"], by_colour)
    ]
    one_scene = len(named) > 1 and len({prefix for prefix, _ in named}) == 1
    return band_file(named[0][1]) if one_scene else None


def find_products(folder: Path) -> list[Path]:
    """Return one path for each product in a folder. An archive gives way to its unpacked twin."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (bool(ARCHIVE.match(path.name)), path)):
        if is_product(path):
            named = _NAMED.match(path.name)
            found.setdefault(named[0].upper() if named else path.name, path)
    return [folder] if len(found) <= 1 and is_product(folder) else sorted(found.values())


def inner_folders(folder: Path) -> list[Path]:
    """Return the folders of a product's name inside its own, as unpacking often makes them."""
    named = _NAMED.match(folder.name)
    return [inner for inner in folder.glob(f"{named[0]}*") if inner.is_dir()] if named else []


def _holds_counts(path: Path) -> bool:
    """Tell a satellite's band from a user's own file of the same name, such as a block B04."""
    from wiltwatch.imagery.io.opening import open_raster

    with suppress(WiltwatchError), open_raster(path) as file:
        coarse = bool(file.crs) and (file.crs.is_geographic or min(file.res) > 5)
        return coarse and file.count == 1 and file.dtypes[0] in ("uint8", "uint16")
    return False


def _is_key(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in KEY_FILES.values())
