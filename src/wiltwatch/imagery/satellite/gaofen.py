"""Gaofen-1 and -2, level 1A: raw counts in the camera's geometry, with RPCs and no cloud mask.

Calibration gains are published once a year and are not in the product. With the user's copy of
them in `gains.json` the bands give reflectance; without it they stay counts.
"""

import math
import re
from datetime import datetime, timedelta
from typing import Annotated

import msgspec

from wiltwatch.core.limits import check_size
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.sun import sun_direction, sun_distance
from wiltwatch.imagery.satellite.delivery import Delivery
from wiltwatch.imagery.satellite.product import Product, ProductBand

GAINS = "gains.json"
MAX_GAINS_MEGABYTES = 1
_NAMES = ("blue", "green", "red", "nir")
_LEAST_GAIN, _BLUE_SUN = 0.11, 1950
"""A bound under the blue gains of past years, and about the sun's blue irradiance."""
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Calibration(msgspec.Struct, forbid_unknown_fields=True):
    """For blue, green, red and NIR: radiance is gain x count + bias, in W/m2/sr/um."""

    gain: tuple[_Positive, _Positive, _Positive, _Positive]
    irradiance: tuple[_Positive, _Positive, _Positive, _Positive]
    bias: tuple[float, float, float, float] = (0, 0, 0, 0)


def read_product(files: Delivery, with_pan: bool) -> Product:
    """Read a PMS product, which has a panchromatic image too, or a WFV one, which has not."""
    satellite, camera, east, north, day, _ = files.name.split("_")
    name = re.escape(files.name)
    image = files.need(rf"{name}(-MSS\d?|-MUX)?\.tiff?", "its multispectral image")
    root = files.xml(files.need(rf"{re.escape(image.stem)}\.xml", f"{image.stem}.xml"))
    try:
        date = datetime.strptime(day, "%Y%m%d").date()
        stated = root.findtext(".//CenterTime") or root.findtext(".//StartTime") or ""
        time = datetime.fromisoformat(stated.strip()[:19])
        lon, lat = (float(text[1:]) * (1 if text[0] in "EN" else -1) for text in (east, north))
    except ValueError as error:
        raise files.fault(f"has a missing or wrong time in {image.stem}.xml ({error})") from error
    light = max(sunlight(time, lon, lat), 0.02)
    factors, units = [(1.0, 0.0)] * 4, "counts"
    if known := _calibration(files, f"{satellite} {camera} {date.year}"):
        terms = zip(known.gain, known.bias, known.irradiance, strict=True)
        factors = [(math.pi * g / (e * light), math.pi * b / (e * light)) for g, b, e in terms]
        units = "top-of-atmosphere reflectance"
    source, pan = files.image(image), files.find(rf"{name}-PAN\d?\.tiff?") if with_pan else None
    return Product(
        files,
        f"Gaofen-{satellite[2:]} {camera}",
        date,
        units,
        [ProductBand(band, source, *factors[i], i + 1) for i, band in enumerate(_NAMES)],
        ProductBand("pan", files.image(pan)) if pan else None,
        by_rpc=True,
        brightest_tenth=0.1 * _BLUE_SUN * light / math.pi / _LEAST_GAIN,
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


def _calibration(files: Delivery, key: str) -> Calibration | None:
    """Look in the product's folder, then beside the product."""
    place = files.path.absolute()
    folders = [place] if place.is_dir() else []
    folders += place.parents[: 2 if place.parent.name.upper() == files.name else 1]
    if not (path := next((f / GAINS for f in folders if (f / GAINS).is_file()), None)):
        return None
    form = f'{{"{key}": {{"gain": [4 numbers], "irradiance": [4 numbers]}}}}'
    check_size(path, MAX_GAINS_MEGABYTES, f"Write it as {form}.")
    try:
        table = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Calibration])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise WiltwatchError(f"{path} cannot be read ({error}). Write it as {form}.") from error
    if known := {" ".join(k.upper().split()): v for k, v in table.items()}.get(key):
        return known
    raise WiltwatchError(f"{path} has no gains for {key}. Add them, as {form}.")
