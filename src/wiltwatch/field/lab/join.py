"""Trees' test results joined to their crowns, to label masks with."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import WARNING_FILTERS, map_threads
from wiltwatch.datasets.cut.crowns import MAX_CROWN_METRES, UNTESTED, Crowns, diameter
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.lab.read import Test, read_tests, tree_key
from wiltwatch.field.lab.settings import LabResults, Verdicts
from wiltwatch.geo.vectors.files import Features
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.sheets.headings import role_of
from wiltwatch.survey.mosaic.masks.crowns import Vegetation, find_crowns, tidy

CLASSES = ["diseased", "healthy"]
_TIE = 0.5  # metres by which a crown must be nearer than the next

Canopy = Callable[[np.ndarray], np.ndarray]
"""From a picture's bands, where plants are."""


def tested_crowns(
    results: LabResults,
    mosaic: Mosaic,
    bands: Sequence[str],
    features: Features | None,
    crowns: Crowns | None,
    crown: float | str | None,
    progress: Progress,
) -> tuple[Crowns, Canopy | None, Verdicts]:
    """Label the user's `crowns`, or else find crowns about `crown` metres across."""
    path, within = results.file, results.within
    if not 0 <= within <= MAX_CROWN_METRES:
        raise WiltwatchError(f"--within is {within:g}. Give 0 to {MAX_CROWN_METRES} metres.")
    tests = read_tests(path, results.ct, results.column, results.encoding, results.target)
    points = place_tests(path, tests, mosaic.crs, results.grid)
    if features and crowns and len(crowns.shapes):
        canopy, ids = find_canopy(mosaic, bands, _width(crowns)), crown_ids(features, crowns)
    else:
        if crown is None:
            raise WiltwatchError(
                f"{path} needs crowns. Give their outlines with --labels, or have them found by "
                "giving their usual width in metres, as in --crown 4."
            )
        crown = diameter(crown, "--crown")
        if (canopy := find_canopy(mosaic, bands, crown)) is None:
            raise WiltwatchError(
                f"Trees do not stand out from the ground in {mosaic.rasters[0].path}, so their "
                "crowns cannot be found. Outline them in a GIS, and give that with --labels."
            )
        shapes = outline_crowns(mosaic, canopy, points, crown, within, progress)
        crowns, ids = Crowns(path, shapes, np.zeros(len(shapes), np.int64), CLASSES, 0), []
    judged, verdicts = judge_crowns(path, tests, points, crowns, ids, within)
    return judged, canopy, verdicts


def _width(crowns: Crowns) -> float:
    return 2 * float(np.sqrt(np.median(shapely.area(crowns.shapes)) / np.pi))


def place_tests(path: Path, tests: Sequence[Test], crs: Any, grid: str | None) -> np.ndarray:
    """Return a point in `crs`, or None, for each row. A tree's rows share one written position."""
    known = defaultdict(set)
    for test in tests:
        if test.tree and test.position:
            known[test.tree].add((test.position, test.on_grid))
    moves: dict[bool, pyproj.Transformer] = {}
    points = np.full(len(tests), None)
    for row, test in enumerate(tests):
        own = {(test.position, test.on_grid)} if test.position else known[test.tree]
        if len(own) != 1:
            continue
        [(position, on_grid)] = own
        if on_grid not in moves:
            if on_grid and not grid:
                raise WiltwatchError(
                    f"{path} has x and y. Name their CRS, as in --grid EPSG:32650."
                )
            try:
                moves[on_grid] = pyproj.Transformer.from_crs(
                    grid if on_grid else 4326, crs, always_xy=True
                )
            except pyproj.exceptions.ProjError as error:
                raise WiltwatchError(
                    f"--grid {grid} is no CRS. Name one such as EPSG:32650."
                ) from error
        if not np.isfinite(moved := moves[on_grid].transform(*position)).all():
            raise WiltwatchError(
                f"{path}, {test.place}: {position[0]:.9g}, {position[1]:.9g} is nowhere near the "
                "imagery. See if the two are swapped."
            )
        points[row] = shapely.Point(moved)
    return points


def crown_ids(features: Features, crowns: Crowns) -> list[str]:
    """Return each crown's id, if the GIS file has a field such as `tree_id` or `id`."""
    fields = sorted((name for name in features.fields if role_of(name) == "id"), key=len)
    if not fields or crowns.rows is None:
        return []
    texts = features.texts(fields[-1])
    return [tree_key(texts[row]) for row in crowns.rows]


def judge_crowns(
    path: Path,
    tests: Sequence[Test],
    points: np.ndarray,
    crowns: Crowns,
    ids: Sequence[str],
    within: float,
) -> tuple[Crowns, Verdicts]:
    """One positive sample makes a tree diseased; it is healthy if all its samples are negative.

    Rows go by position, or else by id. A row that may belong to several crowns labels none, and
    unless it is negative keeps them all from being healthy.
    """
    index, said = shapely.STRtree(crowns.shapes), defaultdict[int, set[str]](set)
    named = defaultdict(list)
    for crown, key in enumerate(ids):
        named[key].append(crown)
    unplaced, strays = [], []
    for test, point in zip(tests, points, strict=True):
        near = _nearest(index, point, within) if point else named[test.tree] if test.tree else []
        if len(near) == 1:
            said[near[0]] |= test.results
        elif test.results:
            if not (point or near) and "positive" in test.results:
                raise WiltwatchError(  # its tree might otherwise pass for healthy
                    f"{path}, {test.place}: this positive sample has no position, nor an id that "
                    "leads to one tree. Add one, or remove the row."
                )
            unplaced.append(test.place)
            for crown in near if test.results != {"negative"} else []:
                said[crown].add("unsure")
        if point and not near:
            strays.append(point)
    labels = np.full(len(crowns.shapes) + len(strays), UNTESTED)
    for crown, results in said.items():
        labels[crown] = 0 if "positive" in results else 1 if results == {"negative"} else UNTESTED
    counts = Counter(labels[: len(crowns.shapes)].tolist())
    if not counts[0] + counts[1]:
        raise WiltwatchError(
            f"No result in {path} is on a crown, or within {within:g} m of just one. Check in a "
            "GIS that the positions overlay the imagery, and that the two axes are not swapped."
        )
    # A tree stands where a sample was taken, so that ground is not background.
    radius = _width(crowns) / 2
    shapes = np.concatenate([crowns.shapes, shapely.buffer(np.array(strays, object), radius)])
    judged = replace(crowns, file=path, shapes=shapes, labels=labels, classes=CLASSES, rows=None)
    return judged, Verdicts(counts[0], counts[1], counts[UNTESTED], unplaced)


def _nearest(index: shapely.STRtree, point: shapely.Point, within: float) -> list[int]:
    near = index.query(point, "dwithin", within)
    metres = shapely.distance(index.geometries[near], point)
    if (metres == 0).any():  # where outlines overlap, the nearer middle decides
        near = near[metres == 0]
        metres = shapely.distance(shapely.centroid(index.geometries[near]), point)
    return near[metres <= metres.min(initial=np.inf) + _TIE].tolist()


def find_canopy(mosaic: Mosaic, bands: Sequence[str], crown: float) -> Canopy | None:
    """Return nothing if plants do not stand out from the ground. `crown` is in metres."""
    if (plants := Vegetation.fit(mosaic.sample(), bands)) is None:
        return None
    return lambda pixels: tidy(plants.mask(pixels), crown / mosaic.resolution)


def outline_crowns(
    mosaic: Mosaic,
    canopy: Canopy,
    points: np.ndarray,
    crown: float,
    within: float,
    progress: Progress,
) -> np.ndarray:
    """Return polygons of the crowns around some points, found in squares with a wide margin."""
    across = crown / mosaic.resolution
    margin = round(2 * across)
    side, reach = max(512, 2 * margin), across + within / mosaic.resolution
    spots = (~mosaic.transform @ (x, y) for x, y in shapely.get_coordinates(points).tolist())
    cells = {
        cell
        for spot in spots
        for cell in product(
            *(range(int((v - reach) // side), int((v + reach) // side) + 1) for v in spot)
        )
    }
    wide = side + 2 * margin
    windows = [(x * side - margin, y * side - margin, wide, wide) for x, y in sorted(cells)]

    def outline(window: tuple[int, int, int, int]) -> list[shapely.Geometry]:
        pixels, imaged = mosaic.read(*window)
        numbers = find_crowns(canopy(pixels) & imaged, across)
        grid = mosaic.transform @ Affine.translation(*window[:2])
        with WARNING_FILTERS:
            traced = list(rasterio.features.shapes(numbers, numbers > 0, 8, grid))
        shapes = [shapely.geometry.shape(shape) for shape, _ in traced]
        middles = (~grid @ shape.centroid.coords[0] for shape in shapes)
        return [
            shapely.make_valid(shape)
            for shape, middle in zip(shapes, middles, strict=True)
            if margin <= min(middle) and max(middle) < margin + side
        ]

    found = map_threads(outline, mosaic.schedule(windows), "Finding crowns", progress)
    return np.array([shape for shapes in found for shape in shapes], object)
