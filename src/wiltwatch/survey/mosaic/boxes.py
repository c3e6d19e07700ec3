"""A detector's part in a survey: boxes from each window, joined across the seams."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Detections, centres
from wiltwatch.imagery.mosaic.damage import Unusable
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.builds.build import fixed_size
from wiltwatch.inference.card import Model
from wiltwatch.inference.crowns.ground import CELL, CellKind, count_verdicts, judge_ground, refusal
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers
from wiltwatch.inference.decode import suppress
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import Tiling
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.stored_pictures import StoredPictures, picture_rows
from wiltwatch.survey.common.thumbnails import crown_pictures
from wiltwatch.survey.mosaic.windows import (
    Joined,
    Seen,
    WindowPlan,
    WindowResult,
    ground_bounds,
    on_ground,
    regions,
)


class _WindowLook(NamedTuple):
    """What one window holds, in pixels of the mosaic."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    stages: np.ndarray
    squares: np.ndarray
    """For each box, the length of its picture and the square that the picture shows."""
    jpegs: bytes
    verdicts: np.ndarray
    """How many cells of the core have each `CellKind`."""
    doubtful: list[shapely.Polygon]
    """The cells that the model cannot judge."""


class BoxPlan(WindowPlan):
    """Finds every candidate. Those with at least half the threshold also get a picture."""

    def look(self, engine: Engine, seen: Seen) -> _WindowLook:
        found = self.tiling.claim(engine(self.card.inputs(seen.pixels)), seen.window)
        x, y = (centres(found.boxes) - seen.window[:2]).astype(int).T
        found = found[seen.imaged[y, x]]
        wanted = found.scores >= self.threshold / 2
        squares, jpegs = crown_pictures(seen.view, seen.window, found.boxes, wanted)
        stages = np.zeros(len(found), np.uint8)
        if self.card.crowns:
            stages = stage_numbers(seen.pixels, found.boxes - seen.window[:2] * 2)
        return _WindowLook(
            found.boxes, found.scores, found.labels, stages, squares, jpegs,
            *self._judge(seen),
        )  # fmt: skip

    def _judge(self, seen: Seen) -> tuple[np.ndarray, list[shapely.Polygon]]:
        if not self.card.checks_ground:
            return np.zeros(len(CellKind), int), []
        margin, rim = self.tiling.margin, self.tiling.margin // CELL
        verdicts = judge_ground(self.card, seen.pixels, seen.imaged)[rim:-rim, rim:-rim]
        doubtful = (verdicts > CellKind.JUDGED).view(np.uint8)
        place = Affine(CELL, 0, seen.window[0] + margin, 0, CELL, seen.window[1] + margin)
        polygons = [polygon for polygon, _ in regions(doubtful, place)] if doubtful.any() else []
        return count_verdicts(verdicts), polygons

    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        """Drop the second report of each plant on a seam, and number the rest, best first."""
        looks, crowns = _collect(mosaic, results, scratch)
        if reason := refusal(_name(mosaic), np.sum([look.verdicts for look in looks], axis=0)):
            raise Unusable(reason)
        progress("Merging", 0, 1)
        found = Detections.join([Detections(*look[:3]) for look in looks])
        kept = suppress(found, self.card.drops_nested)[0]
        found, ids = found[kept], np.arange(1, len(kept) + 1)
        corners = apply(mosaic.transform, found.boxes.reshape(-1, 2))
        west, north, east, south = corners.reshape(-1, 4).T
        outlines = shapely.box(*np.round([west, south, east, north], 3))
        classes = np.array(self.card.classes, object)[found.labels]
        plants = Plants(ids, outlines, classes, found.scores.astype(float).round(4))
        stages = np.concatenate([look.stages for look in looks])[kept]
        measures = {"stage": stage_names(stages)} if self.card.crowns else {}
        doubtful = shapely.union_all([polygon for look in looks for polygon in look.doubtful])
        pictures = StoredPictures(scratch, crowns[kept])
        return Joined(plants, pictures, measures, doubtful=on_ground(mosaic, doubtful))


def plan_boxes(mosaic: Mosaic, model: Model, threshold: float) -> BoxPlan:
    """Plan windows with a margin as wide as the largest crowns."""
    tiling = Tiling.fit(model.card, mosaic.width, mosaic.height, fixed=fixed_size(model))
    return BoxPlan(model.card, threshold, tiling)


def _collect(
    mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool
) -> tuple[list[_WindowLook], np.ndarray]:
    """Return the windows in one fixed order, and a row of `StoredPictures` for each box."""
    parts = {}
    for result in results:
        look = _WindowLook(*result.found)
        lengths, *square = look.squares.T
        rows = picture_rows(scratch, look.jpegs, lengths, ground_bounds(mosaic, tuple(square)))
        parts[result.corner] = look._replace(jpegs=b""), rows
    looks, crowns = zip(*(parts[corner] for corner in sorted(parts)), strict=True)
    return list(looks), np.concatenate(crowns)


def _name(mosaic: Mosaic) -> str:
    first = mosaic.rasters[0].path
    return str(first) if len(mosaic.rasters) == 1 else f"Much of the imagery, from {first} on,"
