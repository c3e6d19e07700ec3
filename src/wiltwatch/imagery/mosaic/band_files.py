"""Files that each hold some of the bands, joined by name into one raster."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element, tostring

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply
from wiltwatch.imagery.io import vrt
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.mosaic.raster import Band, Raster
from wiltwatch.imagery.spectral.names import ALPHA, NOT_LIGHT, band_in_name, known_band


def group_band_files(rasters: Sequence[Raster]) -> list[list[Raster]]:
    """Sort one-band files into flights: all are one, unless some band comes twice."""
    if not rasters or are_distinct(rasters):
        return [list(rasters)] if rasters else []
    groups = defaultdict(list)
    for raster in rasters:
        name, rest = band_in_name(raster.path.stem)
        groups[raster.path.parent, rest if name else _grid(raster)].append(raster)
    return list(groups.values())


def are_distinct(rasters: Sequence[Raster]) -> bool:
    """Tell whether every band has a name, and no two share one."""
    names = [name for raster in rasters for name in raster.names if name != ALPHA]
    return "" not in names and len(set(names)) == len(names)


def join(parts: Sequence[Raster]) -> Raster:
    """Return one raster with the bands of all, on the grid that most have, or the finest."""
    if len(parts) == 1:
        return parts[0]
    usual = Counter(map(_grid, parts))
    main = max(parts, key=lambda part: (usual[_grid(part)], part.width * part.height))
    held = [(part, n, band) for part in parts for n, band in enumerate(part.bands, 1)]
    cut_outs = [one for one in held if one[2].name == ALPHA]
    held = [one for one in held if one[2].name != ALPHA]
    _check(main, parts, held)
    dtypes, marks = {band.dtype for *_, band in held}, {str(band.nodata) for *_, band in held}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float32"
    nodata = held[0][2].nodata
    plain = (
        len(usual) == len(marks) == 1 and len(cut_outs) < 2 and not any(b.masked for *_, b in held)
    )
    # Where the files differ, each one's empty ground is turned into one nodata.
    if not plain and (len(marks) > 1 or nodata is None):
        nodata = float("nan") if np.dtype(dtype).kind == "f" else 0
    held += cut_outs[:1]
    root = vrt.new_dataset(RasterGrid(main.width, main.height, None, main.transform))
    layout = {"dataType": vrt.gdal_type(dtype), "blockXSize": 512, "blockYSize": 512}
    for number, (part, band, _) in enumerate(held, 1):
        into = vrt.add(root, "VRTRasterBand", band=number, **layout)
        if nodata is not None:
            vrt.add(into, "NoDataValue", nodata)
        _draw(into, part, band, main, plain)
    overviews = tuple(f for f in main.overviews if all(f in part.overviews for part in parts))
    if overviews:
        vrt.add(root, "OverviewList", " ".join(map(str, overviews)))
    return replace(
        main,
        path=parts[0].path,
        source=tostring(root, "unicode"),
        bands=tuple(replace(b, dtype=dtype, nodata=nodata, masked=False) for *_, b in held),
        overviews=overviews,
        in_order=any(part.in_order for part in parts),
        caveats=tuple(dict.fromkeys(text for part in parts for text in part.caveats)),
        parts=tuple(parts),
    )


def _grid(raster: Raster) -> tuple[float, ...]:
    return raster.width, raster.height, *raster.transform[:6]


def _check(main: Raster, parts: Sequence[Raster], held: list[tuple[Raster, int, Band]]) -> None:
    if not are_distinct(parts):
        name = Counter(band.name for *_, band in held).most_common(1)[0][0]
        twice = " and ".join(str(part.path) for part, _, band in held if band.name == name)
        raise WiltwatchError(f"{twice} each hold the {name} band. Give one flight's files.")
    light = [(p, b.dtype) for p, _, b in held if known_band(b.name) not in ("", *NOT_LIGHT)]
    if other := next((one for one in light if one[1] != light[0][1]), None):
        raise WiltwatchError(
            f"{light[0][0].path} holds {light[0][1]} values but {other[0].path} holds {other[1]}, "
            "so their units differ. Export all the bands alike."
        )
    for part in parts:
        relative, (low, high) = ~main.transform @ part.transform, _corners(part, main)
        shared = (np.minimum(high, (main.width, main.height)) - np.maximum(low, 0)).clip(0).prod()
        turned = abs(relative.b) + abs(relative.d) > 1e-6 or min(relative.a, relative.e) <= 0
        unplaced = part.transform.is_identity and _grid(part) != _grid(main)
        if part.crs != main.crs or turned or unplaced or shared < main.width * main.height / 2:
            raise WiltwatchError(
                f"{part.path} and {main.path} do not lie over the same ground, the same way up, in "
                "one coordinate system. Give the bands of one flight, exported together."
            )


def _corners(part: Raster, main: Raster) -> np.ndarray:
    """Return a part's first and last corner in the main grid's pixels."""
    own = np.array([[0, 0], [part.width, part.height]])
    return apply(~main.transform @ part.transform, own).round(4)


def _draw(into: Element, part: Raster, band: int, main: Raster, plain: bool) -> None:
    low, high = _corners(part, main)
    kind, size = "SimpleSource" if plain else "ComplexSource", (part.width, part.height)
    source = vrt.add_source(into, kind, part.source, band, size, (*low, *(high - low)))
    if _grid(part) != _grid(main):
        source.set("resampling", "bilinear")
    if not plain:
        vrt.add(source, "UseMaskBand", "true")
