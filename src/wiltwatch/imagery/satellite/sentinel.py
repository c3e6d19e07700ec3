"""Sentinel-2, levels 1C and 2A: the SAFE layout of one tile, or a folder of its band files."""

import datetime
import math
import re
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element

import msgspec
import numpy as np
from affine import Affine
from rasterio.features import rasterize

from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.satellite.clouds import CLEAR, CLOUD, EMPTY, SHADE, read_states
from wiltwatch.imagery.satellite.delivery import Delivery, open_image
from wiltwatch.imagery.satellite.detect import SENTINEL_PREFIX, sentinel_code
from wiltwatch.imagery.satellite.product import Product, ProductBand
from wiltwatch.imagery.spectral.names import SENTINEL_BANDS

_SCL = {0: EMPTY, 1: EMPTY, 3: SHADE, 8: CLOUD, 9: CLOUD, 10: CLOUD}
_MASK_METRES = 60
_QUANTIFICATION, _OFFSET, _OFFSET_SINCE = 10_000, -1000, datetime.date(2022, 1, 25)
_DARK_COUNT = 800
"""With the offset, a count under this would be a reflectance well below 0."""

Factors = dict[str, tuple[float, float]]
"""Each band's scale and offset, by its code."""


def read_product(files: Delivery, with_pan: bool) -> Product:
    """Read a product. Reflectance is (count + offset) / 10,000, and older ones have no offset."""
    members = {code: member for code in SENTINEL_BANDS if (member := _finest(files, code))}
    sources = {code: files.image(member) for code, member in members.items()}
    in_safe = files.name.startswith("MTD_")
    metadata = rf"{files.name}\.xml" if in_safe else r"(MTD_MSIL(1C|2A)|product_metadata)\.xml"
    root = files.xml(member) if (member := files.find(metadata)) else None
    surface = bool(_finest(files, "SCL")) or "L1C" not in f"{files.path.name}{files.name}"
    date, factors, sensor = None, None, "Sentinel-2"
    if root is not None:
        surface = "2A" in (files.name if in_safe else root.tag)
        date, factors = _from_metadata(files, root, surface)
        craft = root.findtext(".//SPACECRAFT_NAME", "").strip()
        sensor = craft if re.fullmatch("Sentinel-2[A-Z]", craft) else sensor
    if not sources:
        raise files.fault("lacks its band files")
    if factors is None or not in_safe:
        date = date or _date_in_name(files)
        factors = _loose_factors(files, sources, factors, date)
    bands = [
        ProductBand(SENTINEL_BANDS[code], source, *factors[code], code=code)
        for code, source in sources.items()
    ]
    mask = None
    if member := _finest(files, "SCL"):
        mask = ("SCL", partial(_classes, files.image(member)))
    elif member := files.find(r"MSK_CLASSI_B00\.(jp2|tif)"):
        mask = ("MSK_CLASSI", partial(_flags, files.image(member), bands[0]))
    elif member := files.find(r"MSK_CLOUDS_B00\.gml"):
        mask = ("MSK_CLOUDS", partial(_outlines, files, member, bands[0]))
    units = "surface reflectance" if surface else "top-of-atmosphere reflectance"
    return Product(files, f"{sensor} MSI", date, units, bands, mask=mask)


def _from_metadata(files: Delivery, root: Element, surface: bool) -> tuple[datetime.date, Factors]:
    try:
        date = datetime.date.fromisoformat(_value(root, "PRODUCT_START_TIME")[:10])
        full = float(_value(root, f"{'BOA_' if surface else ''}QUANTIFICATION_VALUE"))
        listed = root.iterfind(".//BOA_ADD_OFFSET" if surface else ".//RADIO_ADD_OFFSET")
        offsets = {int(item.attrib["band_id"]): float(item.text or "") for item in listed}
        baseline = float(_value(root, "PROCESSING_BASELINE"))
        if 4 <= baseline < 99 and len(offsets) < len(SENTINEL_BANDS):
            raise ValueError("the bands' offsets")
        if not (full > 0 and math.isfinite(full + sum(offsets.values()))):
            raise ValueError("the scale or offsets")
    except (KeyError, ValueError) as error:
        raise files.fault(f"has a missing or wrong value in its metadata ({error})") from error
    numbered = enumerate(SENTINEL_BANDS)
    return date, {code: (1 / full, offsets.get(number, 0) / full) for number, code in numbered}


def _loose_factors(
    files: Delivery, sources: dict[str, str], stated: Factors | None, date: datetime.date | None
) -> Factors:
    """Work out the factors of band files that were downloaded one by one.

    Some catalogues take the offset out of the pixels and still list it, so dark pixels come first.
    """
    with open_image(next(iter(sources.values()))) as file:
        if file.scales[0] != 1:
            return dict.fromkeys(sources, (file.scales[0], file.offsets[0]))
    offset: float | None = 0
    if not _has_dark_ground(sources):
        if stated:
            return stated
        offset = _listed_offset(files)
    if offset is None and date and files.name.upper().startswith("T") and date >= _OFFSET_SINCE:
        offset = _OFFSET  # the files have the maker's own names
    if offset is None:
        raise WiltwatchError(
            f"{files.path} does not say whether its Sentinel-2 counts include the offset of 1,000. "
            "Put the scene's MTD_MSIL2A.xml, or its STAC item as a .json file, beside the bands."
        )
    return dict.fromkeys(sources, (1 / _QUANTIFICATION, offset / _QUANTIFICATION))


def _has_dark_ground(sources: dict[str, str]) -> bool:
    """Tell whether the band that is darkest over forest has counts too low for the offset."""
    code = next((code for code in ("B04", "B02", "B03", "B12") if code in sources), None)
    with open_image(sources[code] if code else next(iter(sources.values()))) as file:
        counts = file.read(1, out_shape=(min(file.height, 512), min(file.width, 512)))
    return not counts.any() or bool(np.percentile(counts[counts > 0], 5) < _DARK_COUNT)


def _listed_offset(files: Delivery) -> float | None:
    """Return the offset that a STAC item beside the bands gives, in counts."""
    for member in files.find_all(r".*\.(geo)?json"):
        try:
            item: Any = msgspec.json.decode(files.text(member))
            facts = item["properties"]
            if facts.get("earthsearch:boa_offset_applied"):
                return 0
            if baseline := facts.get("s2:processing_baseline") or facts.get("processing:version"):
                return _OFFSET if float(baseline) >= 4 else 0
            red = item["assets"].get("red") or item["assets"]["B04"]
            return float(red["raster:bands"][0].get("offset", 0)) * _QUANTIFICATION
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue  # some other JSON file
    return None


def _date_in_name(files: Delivery) -> datetime.date | None:
    found = re.search(r"_(20\d{6})[T_]", f"{files.name} {files.path.absolute().name}")
    try:
        return datetime.date.fromisoformat(found[1]) if found else None
    except ValueError:
        return None


def _value(root: Element, tag: str) -> str:
    """Return an element's text. The first level 2A products put `L2A_` before some tags."""
    if text := root.findtext(f".//{tag}") or root.findtext(f".//L2A_{tag}"):
        return text.strip()
    raise KeyError(tag)


def _finest(files: Delivery, code: str) -> PurePosixPath | None:
    """Return the file of a band or of the scene classes, at the finest resolution there is."""
    if code != "SCL" and not SENTINEL_BANDS[code]:
        return None
    prefix = SENTINEL_PREFIX if files.name.startswith("MTD_") else re.escape(files.name)
    names = (rf"{prefix}{code}{size}\.(jp2|tiff?)" for size in ("", "_10m", "_20m", "_60m"))
    plain = files.find_all(r"[a-z\d]+\.tif")
    by_colour = (member for member in plain if sentinel_code(member.stem, True) == code)
    return next(filter(None, map(files.find, names)), None) or next(by_colour, None)


def _classes(source: str) -> np.ndarray:
    with open_image(source) as file:
        return read_states(file, np.array([_SCL.get(value, CLEAR) for value in range(256)]))


def _flags(source: str, band: ProductBand) -> np.ndarray:
    """Read a mask whose bands are opaque cloud, cirrus and snow."""
    with open_image(source) as file:
        return _over(band, file.read(file.indexes[:2]).any(axis=0))


def _outlines(files: Delivery, member: PurePosixPath, band: ProductBand) -> np.ndarray:
    """Read clouds as they were given before baseline 04.00: polygons in the tile's CRS."""
    with open_image(band.source) as file:
        shape = [max(1, round(side * file.res[0] / _MASK_METRES)) for side in file.shape]
        transform = file.transform @ Affine.scale(file.width / shape[1], file.height / shape[0])
    try:
        shapes = [
            {"type": "Polygon", "coordinates": [_ring(r) for r in one.iterfind(".//posList")]}
            for one in files.xml(member).iterfind(".//Polygon")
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
    """Turn a cloud mask into states, taking the edge of the swath from a band."""
    with open_image(band.source) as file:
        empty = file.read(1, out_shape=cloud.shape) == 0
    return np.select([cloud & ~empty, empty], [CLOUD, EMPTY], CLEAR).astype(np.uint8)
