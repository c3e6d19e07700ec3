"""Gaofen-1, -2 and -6, level 1A: raw counts in the camera's geometry, with RPCs and no cloud mask.

Calibration gains are published once a year and are not in the product. With the user's copy of
them in `gains.json` the bands give reflectance; without it they stay counts.
"""

import math
import re
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import Annotated

import msgspec

from wiltwatch.core.limits import check_size
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.sun import sun_direction, sun_distance
from wiltwatch.imagery.satellite.delivery import Delivery
from wiltwatch.imagery.satellite.detect import GAOFEN_IMAGE
from wiltwatch.imagery.satellite.product import Product, ProductBand

GAINS = "gains.json"
MAX_GAINS_MEGABYTES = 1
_NAMES = ("blue", "green", "red", "nir", "rededge", "rededge2", "coastal", "yellow")
"""Only the wide camera of Gaofen-6 has the last four."""
_BLUE_SUN = 1950
"""About the sun's irradiance in the blue band."""
_LEAST_GAIN_10_BITS, _LEAST_GAIN_12_BITS = 0.11, 0.025
"""Bounds under the blue gains of past years. Gaofen-1 and -2 count to 1,023, the rest to 4,095."""
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Calibration(msgspec.Struct, forbid_unknown_fields=True):
    """For each band in the file's order: radiance is gain x count + bias, in W/m2/sr/um."""

    gain: list[_Positive]
    irradiance: list[_Positive]
    bias: list[float] = []


def read_product(files: Delivery, with_pan: bool) -> Product:
    """Read a PMS product, which has a panchromatic image too, or a WFV one, which has not.

    Gaofen-1B, -1C and -1D deliver two cameras side by side, and Gaofen-6's WFV three parts.
    """
    pattern = rf"{re.escape(files.name)}{GAOFEN_IMAGE}\.tiff?"
    files.need(pattern, "its multispectral image")
    images = files.find_all(pattern)
    if joined := [image for image in images if not re.search(r"-\w*\d$", image.stem)]:
        images = joined[:1]  # the maker has already put the cameras together
    first, *others = (_read_camera(files, image, with_pan) for image in images)
    first.others = others
    return first


def _read_camera(files: Delivery, image: PurePosixPath, with_pan: bool) -> Product:
    satellite, camera, east, north, day, _ = files.name.split("_")
    name = re.escape(files.name)
    metadata = files.find(rf"{re.escape(image.stem)}\.xml") or files.need(
        rf"{name}{GAOFEN_IMAGE}\.xml", f"{image.stem}.xml"
    )
    root = files.xml(metadata)
    try:
        date = datetime.strptime(day, "%Y%m%d").date()
        stated = root.findtext(".//CenterTime") or root.findtext(".//StartTime") or ""
        time = datetime.fromisoformat(stated.strip()[:19])
        lon, lat = (float(text[1:]) * (1 if text[0] in "EN" else -1) for text in (east, north))
    except ValueError as error:
        raise files.fault(f"has a missing or wrong time in {metadata.name} ({error})") from error
    light = max(sunlight(time, lon, lat), 0.02)
    names = _NAMES if (satellite, camera) == ("GF6", "WFV") else _NAMES[:4]
    factors, units = [(1.0, 0.0)] * len(names), "counts"
    if known := _calibration(files, f"{satellite} {camera} {date.year}", len(names)):
        terms = zip(known.gain, known.bias or [0] * len(names), known.irradiance, strict=True)
        factors = [(math.pi * g / (e * light), math.pi * b / (e * light)) for g, b, e in terms]
        units = "top-of-atmosphere reflectance"
    number = image.stem[len(files.name) :].strip("-").lstrip("MSUXmsux")
    pan = files.find(rf"{name}-PAN{number}\.tiff?") if with_pan else None
    source = files.image(image)
    least_gain = _LEAST_GAIN_10_BITS if satellite in ("GF1", "GF2") else _LEAST_GAIN_12_BITS
    return Product(
        files,
        f"Gaofen-{satellite[2:]} {camera}",
        date,
        units,
        [ProductBand(band, source, *factors[i], i + 1) for i, band in enumerate(names)],
        ProductBand("pan", files.image(pan)) if pan else None,
        by_rpc=True,
        brightest_tenth=0.1 * _BLUE_SUN * light / math.pi / least_gain,
    )


def sunlight(time: datetime, lon: float, lat: float) -> float:
    """Return the sine of the sun's elevation over the square of its distance in AU.

    The metadata's SolarZenith holds the elevation in older products and the zenith angle in newer
    ones, so it is not used. `time` may be UTC or Beijing's: the one nearer to 11:00 by the sun is.
    """
    options = []
    for utc in (time, time - timedelta(hours=8)):
        north, east, down = sun_direction(utc, lon, lat).tolist()
        outward = -north * math.sin(math.radians(lat)) - down * math.cos(math.radians(lat))
        hour = math.atan2(-east, outward)
        options.append((math.cos(hour + math.radians(15)), -down / sun_distance(utc) ** 2))
    return max(options)[1]


def _calibration(files: Delivery, key: str, count: int) -> Calibration | None:
    """Read the gains of `count` bands from the product's folder, or from beside the product."""
    place = files.path.absolute()
    folders = [place] if place.is_dir() else []
    folders += place.parents[: 2 if place.parent.name.upper() == files.name else 1]
    if not (path := next((f / GAINS for f in folders if (f / GAINS).is_file()), None)):
        return None
    form = f'{{"{key}": {{"gain": [{count} numbers], "irradiance": [{count} numbers]}}}}'
    check_size(path, MAX_GAINS_MEGABYTES, f"Write it as {form}.")
    try:
        table = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Calibration])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise WiltwatchError(f"{path} cannot be read ({error}). Write it as {form}.") from error
    if known := {" ".join(k.upper().split()): v for k, v in table.items()}.get(key):
        if {len(known.gain), len(known.irradiance), len(known.bias) or count} != {count}:
            raise WiltwatchError(f"{path} needs a number for each band. Write it as {form}.")
        return known
    raise WiltwatchError(f"{path} has no gains for {key}. Add them, as {form}.")
