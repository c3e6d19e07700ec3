"""A detector's part in a survey: boxes from each window, joined across the seams."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import Detections, centres
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.builds.build import fixed_size
from wiltwatch.inference.card import Model
from wiltwatch.inference.decode import suppress
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import Tiling
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.stored_pictures import StoredPictures
from wiltwatch.survey.common.thumbnails import crown_picture
from wiltwatch.survey.mosaic.windows import Joined, Seen, WindowPlan, WindowResult, ground_bounds


class BoxPlan(WindowPlan):
    """Finds every candidate. Those with at least half the threshold also get a picture."""

    def look(self, engine: Engine, seen: Seen) -> tuple[Any, ...]:
        """Return boxes, scores, labels, each picture's length and square, and the pictures."""
        found = self.tiling.claim(engine(self.card.inputs(seen.pixels)), seen.window)
        x, y = (centres(found.boxes) - seen.window[:2]).astype(int).T
        found = found[seen.imaged[y, x]]
        squares, jpegs = np.zeros((len(found), 5), np.int32), []
        for row in np.flatnonzero(found.scores >= self.threshold / 2).tolist():
            jpeg, square = crown_picture(seen.view, seen.window, found.boxes[row].tolist())
            squares[row] = len(jpeg), *square
            jpegs.append(jpeg)
        return found.boxes, found.scores, found.labels, squares, b"".join(jpegs)

    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        """Drop the second report of each plant on a seam, and number the rest, best first."""
        found, crowns = _collect(mosaic, results, scratch)
        progress("Merging", 0, 1)
        kept = suppress(found)[0]
        found, ids = found[kept], np.arange(1, len(kept) + 1)
        corners = apply(mosaic.transform, found.boxes.reshape(-1, 2))
        west, north, east, south = corners.reshape(-1, 4).T
        outlines = shapely.box(*np.round([west, south, east, north], 3))
        classes = np.array(self.card.classes, object)[found.labels]
        plants = Plants(ids, outlines, classes, found.scores.astype(float).round(4))
        return Joined(plants, StoredPictures(scratch, crowns[kept]))


def plan_boxes(mosaic: Mosaic, model: Model, threshold: float) -> BoxPlan:
    """Plan windows with a margin as wide as the largest crowns."""
    tiling = Tiling.fit(model.card, mosaic.width, mosaic.height, fixed=fixed_size(model))
    return BoxPlan(model.card, threshold, tiling)


def _collect(
    mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool
) -> tuple[Detections, np.ndarray]:
    """Return all the boxes in one fixed order, and rows for `StoredPictures`."""
    parts = {}
    for result in results:
        *found, squares, jpegs = result.found
        lengths, *square = squares.T
        starts = scratch.put(jpegs)[0] + lengths.cumsum(dtype=np.int64) - lengths
        rows = np.column_stack([starts, lengths, *ground_bounds(mosaic, tuple(square))])
        parts[result.corner] = Detections(*found), rows
    boxes, crowns = zip(*(parts[corner] for corner in sorted(parts)), strict=True)
    return Detections.join(boxes), np.concatenate(crowns)
