"""Open a satellite product. Every survey imports this, so the readers are imported late."""

import atexit
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from wiltwatch.imagery.satellite.detect import band_file, loose_bands

if TYPE_CHECKING:
    from wiltwatch.imagery.satellite.product import Product

_LOCK = threading.Lock()


def product_source(path: Path, terrain: Path | None = None) -> str:
    """Return what rasterio opens, from any thread, as a product's named bands on a map grid.

    Scales and offsets give reflectance, and clouds are nodata. `terrain` is a model of heights
    for a product that is not yet on a map. The result lasts as long as this process.
    """
    with _LOCK:
        return _mapped(path.absolute(), terrain, _version(path))


def open_product(
    path: Path, with_pan: bool = False, key: tuple[str, str] | None = None
) -> "Product":
    """Read a product's metadata. Its panchromatic band is looked for only if asked.

    `key` picks a maker's product in a folder, which then needs no metadata file.
    """
    from wiltwatch.imagery.satellite.delivery import Delivery

    if key is None and path.is_dir() and (band := loose_bands(path)):
        path, key = band.folder if band.key[1].startswith("MTD") else path, band.key
    files = Delivery(path, with_pan, key)
    try:
        reader = import_module(f"wiltwatch.imagery.satellite.{files.maker}")
        return reader.read_product(files, with_pan)
    except BaseException:
        files.close()
        raise


@cache
def _mapped(path: Path, terrain: Path | None, version: int) -> str:
    if band := band_file(path):
        return _kept_open(band.folder, band.key, _version(band.folder)).one_band(band.code, path)
    return _kept_open(path, None, version).mapped(terrain)


@cache
def _kept_open(path: Path, key: tuple[str, str] | None, version: int) -> "Product":
    product = open_product(path, key=key)
    atexit.register(product.files.close)
    return product


def _version(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
