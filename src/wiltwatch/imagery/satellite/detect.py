"""Satellite products as delivered: a folder, an archive or a metadata file.

Every survey asks `is_product`, so the readers are imported only when there is one.
"""

import atexit
import re
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wiltwatch.imagery.satellite.product import Product

_GAOFEN = r"GF[12][BCD]?_(PMS|WFV)\d?_[EW][\d.]+_[NS][\d.]+_\d{8}_L1A\d+"
_LANDSAT = r"L[COTE]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_\d\d_(T1|T2|RT)"
KEY_FILES = {
    "gaofen": re.compile(rf"(?P<name>{_GAOFEN})(-MSS\d?|-MUX)?\.(xml|rpb|tiff)", re.I),
    "landsat": re.compile(rf"(?P<name>{_LANDSAT})_MTL\.(txt|xml|json)", re.I),
    "sentinel": re.compile(r"(?P<name>MTD_MSIL(1C|2A))\.xml", re.I),
}
"""For each maker, and the module that reads its products, the names of files that stand for one."""
ARCHIVE = re.compile(r".*\.(zip|tar|tar\.gz|tgz)", re.I)
_NAMED = re.compile(rf"{_GAOFEN}|{_LANDSAT}|S2[A-D]_MSIL(1C|2A)_\w+", re.I)
_LOCK = threading.Lock()


def is_product(path: Path) -> bool:
    """Tell by names alone whether a path is a product's folder, archive or metadata file."""
    if path.is_dir():
        return any(_is_key(child.name) for child in path.iterdir()) or bool(inner_folders(path))
    return _is_key(path.name) or bool(_NAMED.match(path.name) and ARCHIVE.fullmatch(path.name))


def product_source(path: Path, terrain: Path | None = None) -> str:
    """Return what rasterio opens, from any thread, as the product's named bands on a map grid.

    Scales and offsets give reflectance, and clouds are nodata. `terrain` is a model of heights
    for a product that is not yet on a map. The result lasts as long as this process.
    """
    with _LOCK:
        return _mapped(path.absolute(), terrain, path.exists() and path.stat().st_mtime_ns)


def open_product(path: Path, with_pan: bool = False) -> "Product":
    """Read a product's metadata. Its panchromatic band is looked for only if asked."""
    from wiltwatch.imagery.satellite.delivery import Delivery

    files = Delivery(path, with_pan)
    try:
        reader = import_module(f"wiltwatch.imagery.satellite.{files.maker}")
        return reader.read_product(files, with_pan)
    except BaseException:
        files.close()
        raise


def find_products(folder: Path) -> list[Path]:
    """Return one path for each product in a folder. An archive gives way to its unpacked twin."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (bool(ARCHIVE.match(path.name)), path)):
        if is_product(path):
            named = _NAMED.match(path.name)
            found.setdefault(named[0].upper() if named else path.name, path)
    return [folder] if len(found) == 1 and is_product(folder) else sorted(found.values())


def inner_folders(folder: Path) -> list[Path]:
    """Unpacking often puts a product's folder inside another of the same name."""
    named = _NAMED.match(folder.name)
    return [inner for inner in folder.glob(f"{named[0]}*") if inner.is_dir()] if named else []


@cache
def _mapped(path: Path, terrain: Path | None, version: int) -> str:
    product = open_product(path)
    atexit.register(product.files.close)
    return product.mapped(terrain)


def _is_key(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in KEY_FILES.values())
