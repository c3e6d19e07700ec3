"""A diseased share and a verdict for every tree, from a mask survey's stitched planes."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.core.threads import WARNING_FILTERS, map_threads
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.card import Card
from wiltwatch.inference.masks import DISEASED_SHARE, crown_score
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.resolution import zoom
from wiltwatch.survey.common.stored_pictures import StoredPictures
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE, crown_picture, crown_square
from wiltwatch.survey.mosaic.canvas import EMPTY, Canvas
from wiltwatch.survey.mosaic.masks.crowns import Crown
from wiltwatch.survey.mosaic.masks.tree_finder import TILE, TreeFinder
from wiltwatch.survey.mosaic.windows import Joined, ground_bounds

VERDICTS = ("diseased", "healthy", "not imaged", "no crown")
_DISEASED, _HEALTHY, _NOT_IMAGED, _NO_CROWN = range(4)
_CROWN_METRES = (3.0, 15.0)
"""The usual crown is as wide as the model's usual region, but within these."""
_LEAST_CANOPY = 0.05
_NOTES = {
    "classes": "Crowns were found in the model's tree classes.",
    "vegetation": "Crowns were found in the vegetation; --regions lists diseased regions instead.",
    "regions": "Each diseased region counts as one tree, wholly diseased. To judge whole crowns, "
    "healthy ones too, give their outlines or positions with --crowns.",
}


@dataclass(frozen=True, eq=False)
class GivenCrowns:
    """The user's trees, in the survey's CRS."""

    shapes: np.ndarray
    """Polygons, multipolygons or points."""
    widths: np.ndarray
    """Of the points' crowns, in metres; NaN where that is not known."""
    names: np.ndarray
    named_by: str | None
    """The field of `names`; nothing if they are only the features' numbers."""


@dataclass(frozen=True, eq=False)
class CrownOptions:
    """The user's settings for finding and judging crowns."""

    given: GivenCrowns | None = None
    width: float | None = None
    """Of the usual crown, in metres."""
    share: float = DISEASED_SHARE
    regions: bool = False
    """List diseased regions, without looking for the crowns around them."""


class TreeJudge:
    """Gives each tree a verdict, tile by tile, as outlines and a table with a row for each.

    The columns are score, share, class, verdict, and then a row of `StoredPictures`.
    """

    def __init__(
        self,
        mosaic: Mosaic,
        canvas: Canvas,
        scratch: Spool,
        card: Card,
        threshold: float,
        options: CrownOptions,
    ) -> None:
        self._mosaic, self._canvas, self._scratch = mosaic, canvas, scratch
        self._card, self._threshold, self._options = card, threshold, options
        is_target = np.isin(np.arange(256) - 1, card.targets).view(np.uint8)
        small, region, _ = np.multiply(card.box_pixels, card.scale / zoom(card)).tolist()
        narrowest, widest = (metres / mosaic.resolution for metres in _CROWN_METRES)
        crown = region = min(region, widest)
        if options.width:
            crown = region = options.width / mosaic.resolution
        elif not card.healthy:
            crown = max(region, narrowest)
        least = max(4, min(0.04 * region**2, 0.25 * small**2))
        self._finder = TreeFinder(canvas, "regions", is_target, threshold, crown, region, least)

    def all_trees(self, vegetation: bool, progress: Progress) -> Joined:
        """Number the trees from the most suspect down. `vegetation` tells if that has a plane."""
        options, given = self._options, self._options.given
        if self._card.healthy and not options.regions:
            self._finder = replace(self._finder, source="classes")
        elif vegetation and (finder := replace(self._finder, source="vegetation")).stands_apart():
            self._finder = finder
        elif not given:
            self._finder = replace(self._finder, crown=self._finder.region)
        source = "given" if given else self._finder.source
        settings: dict[str, Any] = {"crowns": source, "diseased_share": options.share}
        if given:
            outlines, table = self._given_trees(given, progress)
            settings["crown_ids"] = given.named_by
        else:
            parts = map_threads(
                self._found_trees, self._canvas.tiles(TILE), "Finding trees", progress
            )
            outlines, table = (np.concatenate(part) for part in zip(*parts, strict=True))
            settings["notes"] = [_NOTES[source]]
        order = np.lexsort((-table[:, 1] * shapely.area(outlines), -table[:, 0]))
        scores, shares, labels, verdicts = table[order, :4].T
        classes = np.array(self._card.classes, object)[labels.astype(int)]
        measures = {
            "share": shares.round(4),
            "verdict": np.array(VERDICTS, object)[verdicts.astype(int)],
        }
        if given:
            measures["tree_id"] = given.names[order]
        plants = Plants(np.arange(1, len(order) + 1), outlines[order], classes, scores)
        return Joined(plants, StoredPictures(self._scratch, table[order, 4:]), measures, settings)

    def _found_trees(self, tile: Window) -> tuple[np.ndarray, np.ndarray]:
        window, planes, crowns = self._finder.find(tile)
        if not crowns:
            return np.empty(0, object), np.empty((0, 10))
        rings = [_outline(crown) for crown in crowns]
        points = apply(self._mosaic.transform, np.vstack(rings) + window[:2]).round(3)
        owners = np.repeat(np.arange(len(rings)), list(map(len, rings)))
        outlines = shapely.polygons(shapely.linearrings(points, indices=owners))
        broken = ~shapely.is_valid(outlines)
        outlines[broken] = shapely.convex_hull(outlines[broken])
        return outlines, self._table(window, planes, crowns)

    def _given_trees(self, given: GivenCrowns, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        shapes = given.shapes.copy()
        if (is_point := shapely.get_dimensions(shapes) == 0).any():
            # A disc of unknown width stops short of the next tree.
            middles, widths = shapely.centroid(shapes), given.widths.copy()
            (rows, _), apart = shapely.STRtree(middles).query_nearest(
                middles, return_distance=True, exclusive=True, all_matches=False
            )
            roomy = 1 if self._finder.source == "regions" else 1.5
            usual = np.full(len(shapes), roomy * self._finder.crown * self._mosaic.resolution)
            usual[rows] = np.minimum(usual[rows], apart)
            widths = np.where(np.isnan(widths), self._options.width or usual, widths)
            shapes[is_point] = shapely.buffer(shapes[is_point], widths[is_point] / 2, quad_segs=6)
        in_pixels = shapely.transform(shapes, partial(apply, ~self._mosaic.transform))
        groups = defaultdict(list)
        for row, cell in enumerate((shapely.bounds(in_pixels)[:, :2] // TILE).tolist()):
            groups[tuple(cell)].append(row)
        table = np.zeros((len(shapes), 10))

        def work(rows: list[int]) -> None:
            table[rows] = self._given_group(in_pixels[rows], is_point[rows])

        map_threads(work, list(groups.values()), "Judging the trees", progress)
        parted = shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON
        shapes[parted] = shapely.convex_hull(shapes[parted])
        return shapes, table

    def _given_group(self, shapes: np.ndarray, is_point: np.ndarray) -> np.ndarray:
        bounds = shapely.bounds(shapes)
        low, high = np.floor(bounds[:, :2]).astype(int), np.floor(bounds[:, 2:]).astype(int) + 1
        pad = max(CROWN_PICTURE[0], (high - low).max()) // 2
        corner = low.min(axis=0) - pad
        window = (*corner.tolist(), *(high.max(axis=0) + pad - corner).tolist())
        crowns = []
        for shape, (x, y), size in zip(shapes, low.tolist(), (high - low).tolist(), strict=True):
            with WARNING_FILTERS:
                own = rasterio.features.geometry_mask(
                    [shape], size[::-1], Affine.translation(x, y), invert=True
                )
            crowns.append(Crown(x - window[0], y - window[1], own if own.any() else ~own))
        planes, bare = self._canvas.planes(window), []
        if self._finder.source != "regions":
            canopy = self._finder.canopy(planes) | (planes[0] == EMPTY)
            for row, crown in enumerate(crowns):
                leaves = crown.own & canopy[crown.box]
                if leaves.sum() < _LEAST_CANOPY * crown.own.sum():
                    bare.append(row)
                elif is_point[row]:  # a disc holds ground too
                    crowns[row] = crown._replace(own=leaves)
        table = self._table(window, planes, crowns)
        table[[row for row in bare if table[row, 3] == _HEALTHY], 3] = _NO_CROWN
        return table

    def _table(self, window: Window, planes: np.ndarray, crowns: list[Crown]) -> np.ndarray:
        table, shown = np.zeros((len(crowns), 10)), []
        for row, crown in zip(table, crowns, strict=True):
            row[:4] = self._verdict(
                planes[0][crown.box][crown.own], planes[1][crown.box][crown.own]
            )
            if row[0] >= self._threshold / 2 and row[3] != _NOT_IMAGED:
                (height, width), x, y = crown.own.shape, crown.x + window[0], crown.y + window[1]
                shown.append((row, (x, y, x + width, y + height)))
        if shown:
            view = self._canvas.view(window, [crown_square(window, box, TILE) for _, box in shown])
            for row, box in shown:
                jpeg, square = crown_picture(view, window, box, TILE)
                row[4:] = *self._scratch.put(jpeg), *ground_bounds(self._mosaic, square)
        return table

    def _verdict(self, labels: np.ndarray, percent: np.ndarray) -> tuple[float, float, int, int]:
        """Judge the imaged part of a crown. Less than half can prove it diseased, not healthy."""
        counts, share, targets = (
            np.bincount(labels, None, 256),
            self._options.share,
            self._card.targets,
        )
        seen = len(labels) - int(counts[EMPTY])
        enough = 2 * seen >= len(labels)
        if seen < len(labels):
            percent = percent[labels != EMPTY] if enough else percent * (labels != EMPTY)
        by_class = counts[1:][targets]
        sick, label = int(by_class.sum()), targets[by_class.argmax()]
        score = crown_score(percent, share) / 100
        # Whole percents must not carry a score across the threshold.
        if sick >= max(1, math.ceil(share * len(percent) - 1e-9)):
            return max(score, self._threshold), sick / seen, label, _DISEASED
        if not enough:
            return 0, math.nan, label, _NOT_IMAGED
        return min(score, max(round(self._threshold - 1e-4, 4), 0)), sick / seen, label, _HEALTHY


def _outline(crown: Crown) -> np.ndarray:
    """Return a simple ring along the outer corners of a crown's pixels."""
    padded = cv2.copyMakeBorder(crown.own.view(np.uint8), 0, 1, 0, 1, cv2.BORDER_CONSTANT)
    corners = cv2.dilate(padded, np.ones((2, 2), np.uint8))
    rings = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ring = max(rings, key=cv2.contourArea)
    simple = cv2.approxPolyDP(ring, max(0.75, 0.02 * min(corners.shape)), True)
    return (simple if len(simple) > 3 else ring)[:, 0] + (crown.x, crown.y)
