"""Landsat 4 to 9, Collection 2, levels 1 and 2."""

import datetime
import math
import re
from collections import defaultdict
from functools import partial
from itertools import product

import msgspec
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.satellite.clouds import CLEAR, CLOUD, EMPTY, SHADE, read_states
from wiltwatch.imagery.satellite.delivery import Delivery, open_image
from wiltwatch.imagery.satellite.product import Product, ProductBand

_TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 7: "swir2"}
_OLI = {1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2"}
_SENSORS = {"LT": ("TM", _TM), "LE": ("ETM+", _TM), "LC": ("OLI", _OLI), "LO": ("OLI", _OLI)}
_FILL, _FRINGE, _CIRRUS, _CLOUD, _SHADOW = (1 << bit for bit in range(5))
"""The lowest bits of QA_PIXEL."""
_SURFACE, _SURFACE_FACTORS = "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", {"MULT": 2.75e-5, "ADD": -0.2}
"""Every level 2 product of Collection 2 has these factors."""


def read_product(files: Delivery, with_pan: bool) -> Product:
    """Read a product. Level 1 gives reflectance above the atmosphere, and level 2 at the ground."""
    name, level = files.name, int(files.name[6])
    if name.split("_")[5] == "01":
        raise WiltwatchError(f"{files.path} is of Collection 1. Download it from Collection 2.")
    sensor, names = _SENSORS[name[:2]]
    groups = _metadata(files)
    # A level 2 file also holds level 1's factors, under the same keys.
    group = _SURFACE if level == 2 else "LEVEL1_RADIOMETRIC_RESCALING"
    infix = "_SR" if level == 2 else ""

    def band(number: int, meaning: str) -> ProductBand | None:
        if not (member := files.find(rf"{name}{infix}_B{number}\.TIF")):
            return None
        keys = (f"REFLECTANCE_{kind}_BAND_{number}" for kind in ("MULT", "ADD"))
        scale, offset = (float(groups[group][key]) / sun for key in keys)
        if not (0 < scale < math.inf and math.isfinite(offset)):
            raise ValueError(f"the factors of band {number}, or the sun is down")
        return ProductBand(meaning, files.image(member), scale, offset, code=f"B{number}")

    try:
        facts = groups["IMAGE_ATTRIBUTES"]
        date = datetime.date.fromisoformat(str(facts["DATE_ACQUIRED"]))
        sun = math.sin(math.radians(float(facts["SUN_ELEVATION"]))) if level == 1 else 1
        bands = [found for number, meaning in names.items() if (found := band(number, meaning))]
        pan = band(8, "pan") if with_pan else None
    except (KeyError, ValueError, TypeError, ZeroDivisionError) as error:
        raise files.fault(f"has a missing or wrong value in its MTL file ({error})") from error
    if not bands:
        raise files.fault("lacks its band files")
    quality = files.find(rf"{name}_QA_PIXEL\.TIF")
    return Product(
        files,
        f"Landsat {name[3]} {sensor}",
        date,
        "surface reflectance" if level == 2 else "top-of-atmosphere reflectance",
        bands,
        pan,
        ("QA_PIXEL", partial(_clouds, files, files.image(quality), bands[0])) if quality else None,
    )


def _metadata(files: Delivery) -> dict[str, dict[str, str | float]]:
    """Return the values of each group, from whichever form of the MTL file there is."""
    groups: dict[str, dict[str, str | float]] = defaultdict(dict)
    if member := files.find(rf"{files.name}_MTL\.txt"):
        group = ""
        for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", files.text(member)):
            if key == "GROUP":
                group = value.strip()
            groups[group][key] = value.strip().strip('"')
        return groups
    if member := files.find(rf"{files.name}_MTL\.xml"):
        return {part.tag: {e.tag: e.text or "" for e in part} for part in files.xml(member)}
    if not files.find(rf"{files.name}_MTL\.json") and files.name[6] == "2":
        groups["IMAGE_ATTRIBUTES"]["DATE_ACQUIRED"] = files.name.split("_")[3]
        for (kind, factor), number in product(_SURFACE_FACTORS.items(), _OLI):
            groups[_SURFACE][f"REFLECTANCE_{kind}_BAND_{number}"] = factor
        return groups
    lack = f"{files.name}_MTL.txt, which turns its counts into reflectance"
    text = files.text(files.need(rf"{files.name}_MTL\.json", lack))
    try:
        whole = msgspec.json.decode(text, type=dict[str, dict[str, dict[str, str | float]]])
    except msgspec.DecodeError as error:
        raise files.fault(f"has a broken MTL file ({error})") from error
    return whole.get("LANDSAT_METADATA_FILE", {})


def _clouds(files: Delivery, source: str, band: ProductBand) -> np.ndarray:
    bits = np.arange(32)
    tests = [bits & flags > 0 for flags in (_FILL, _CLOUD | _CIRRUS, _FRINGE | _SHADOW)]
    with open_image(source) as file, open_image(band.source) as other:
        if (file.shape, file.transform) != (other.shape, other.transform):
            raise files.fault("has a QA_PIXEL that covers other ground than its bands")
        return read_states(file, np.select(tests, [EMPTY, CLOUD, SHADE], CLEAR))
