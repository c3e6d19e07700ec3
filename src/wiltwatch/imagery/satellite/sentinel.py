"""Sentinel-2, levels 1C and 2A, in the SAFE layout of one tile a product."""

import datetime
import math
from functools import partial
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np
from affine import Affine
from rasterio.features import rasterize

from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.imagery.satellite.clouds import CLEAR, CLOUD, EMPTY, SHADE, read_states
from wiltwatch.imagery.satellite.delivery import Delivery, open_image
from wiltwatch.imagery.satellite.product import Product, ProductBand

_BANDS = {
    **{"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge"},
    **{"B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir2", "B09": "watervapour"},
    **{"B10": "", "B11": "swir1", "B12": "swir2"},
}
"""In the order of the metadata's band_id. B10 sees cirrus, not the ground."""
_SCL = {0: EMPTY, 1: EMPTY, 3: SHADE, 8: CLOUD, 9: CLOUD, 10: CLOUD}
_MASK_METRES = 60


def read_product(files: Delivery, with_pan: bool) -> Product:
    """Reflectance is (count + offset) / quantification, with no offset before baseline 04.00."""
    root = files.xml(files.need(rf"{files.name}\.xml", "its metadata file"))
    surface = files.name.endswith("2A")
    try:
        date = datetime.date.fromisoformat(_value(root, "PRODUCT_START_TIME")[:10])
        full = float(_value(root, "BOA_" * surface + "QUANTIFICATION_VALUE"))
        listed = root.iterfind(".//{*}" + ("BOA_ADD_OFFSET" if surface else "RADIO_ADD_OFFSET"))
        offsets = {int(item.attrib["band_id"]): float(item.text or "") for item in listed}
        if 4 <= float(_value(root, "PROCESSING_BASELINE")) < 99 and len(offsets) < len(_BANDS):
            raise ValueError("the bands' offsets")
        if not (full > 0 and math.isfinite(full + sum(offsets.values()))):
            raise ValueError("the scale or offsets")
    except (KeyError, ValueError) as error:
        raise files.fault(f"has a missing or wrong value in its metadata ({error})") from error
    bands = [
        ProductBand(name, files.image(member), 1 / full, offsets.get(number, 0) / full)
        for number, (code, name) in enumerate(_BANDS.items())
        if name and (member := _finest(files, code))
    ]
    if not bands:
        raise files.fault("lacks its band files")
    mask = None
    if member := _finest(files, "SCL"):
        mask = ("SCL", partial(_classes, files.image(member)))
    elif member := files.find(r"MSK_CLASSI_B00\.(jp2|tif)"):
        mask = ("MSK_CLASSI", partial(_flags, files.image(member), bands[0]))
    elif member := files.find(r"MSK_CLOUDS_B00\.gml"):
        mask = ("MSK_CLOUDS", partial(_outlines, files, member, bands[0]))
    craft = root.findtext(".//{*}SPACECRAFT_NAME", "").strip()
    sensor = craft if craft[:-1] == "Sentinel-2" and craft[-1].isalpha() else "Sentinel-2"
    units = "surface reflectance" if surface else "top-of-atmosphere reflectance"
    return Product(files, f"{sensor} MSI", date, units, bands, mask=mask)


def _value(root: Element, tag: str) -> str:
    """The first level 2A products put `L2A_` before some tags."""
    if text := root.findtext(f".//{{*}}{tag}") or root.findtext(f".//{{*}}L2A_{tag}"):
        return text.strip()
    raise KeyError(tag)


def _finest(files: Delivery, code: str) -> PurePosixPath | None:
    names = (rf"(L2A_)?T\w+_{code}{size}\.(jp2|tif)" for size in ("", "_10m", "_20m", "_60m"))
    return next(filter(None, map(files.find, names)), None)


def _classes(source: str) -> np.ndarray:
    with open_image(source) as file:
        return read_states(file, np.array([_SCL.get(value, CLEAR) for value in range(256)]))


def _flags(source: str, band: ProductBand) -> np.ndarray:
    """The mask's bands are opaque cloud, cirrus and snow."""
    with open_image(source) as file:
        return _over(band, file.read(file.indexes[:2]).any(axis=0))


def _outlines(files: Delivery, member: PurePosixPath, band: ProductBand) -> np.ndarray:
    """Before baseline 04.00, clouds are polygons in the tile's own coordinates."""
    with open_image(band.source) as file:
        shape = [max(1, round(side * file.res[0] / _MASK_METRES)) for side in file.shape]
        transform = file.transform @ Affine.scale(file.width / shape[1], file.height / shape[0])
    try:
        shapes = [
            {"type": "Polygon", "coordinates": [_ring(r) for r in one.iterfind(".//{*}posList")]}
            for one in files.xml(member).iterfind(".//{*}Polygon")
        ]
        with WARNING_FILTERS:
            cloud = rasterize(shapes, shape, transform=transform, dtype="uint8", skip_invalid=False)
    except ValueError as error:
        raise files.fault(f"has a broken outline in {member.name}") from error
    return _over(band, cloud > 0)


def _ring(element: Element) -> list[list[float]]:
    numbers = np.array((element.text or "").split(), float)
    return numbers.reshape(-1, int(element.get("srsDimension", 2)))[:, :2].tolist()


def _over(band: ProductBand, cloud: np.ndarray) -> np.ndarray:
    """These masks do not say where the swath ends, so a band must."""
    with open_image(band.source) as file:
        empty = file.read(1, out_shape=cloud.shape) == 0
    return np.select([cloud & ~empty, empty], [CLOUD, EMPTY], CLEAR).astype(np.uint8)
