"""A survey's pictures and coverage for detections that another tool made. No network is run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.geo.affine import apply
from wiltwatch.geo.boxes import centres
from wiltwatch.imagery.mosaic.reader import MAX_SHRINK, Mosaic
from wiltwatch.inference.card import Card
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import Tiling, round_up
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.stored_pictures import StoredPictures, picture_rows
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE, crown_pictures
from wiltwatch.survey.mosaic.windows import Joined, Seen, WindowPlan, WindowResult, ground_bounds

_CROWN_PIXELS = 20
"""The imagery is halved for as long as the usual crown stays this wide."""
_CORE, _MARGIN_STEP = 1024, 32


def picture_resolution(native: float, plants: Plants) -> float:
    """Return the metres a pixel at which to cut the plants' pictures."""
    usual = float(np.sqrt(np.median(shapely.area(plants.outlines)))) / native
    halvings = math.floor(math.log2(max(usual / _CROWN_PIXELS, 1)))
    return native * min(2**halvings, MAX_SHRINK // 2)


@dataclass(frozen=True, eq=False)
class GivenPlan(WindowPlan):
    """Cuts a picture of each plant that is on the imagery and has half the threshold or more."""

    plants: Plants
    boxes: np.ndarray
    """In pixels of the mosaic."""
    by_core: dict[tuple[int, int], np.ndarray]
    """The rows of the plants that are centred in each core, by its column and row."""

    def look(self, engine: Engine, seen: Seen) -> tuple[Any, ...]:
        """Return the rows of the plants in a window's core, and their pictures."""
        x, y = ((at + self.tiling.margin) // _CORE for at in seen.window[:2])
        rows = self.by_core.get((x, y), np.empty(0, int))
        across, down = (centres(self.boxes[rows]) - seen.window[:2]).astype(int).T
        rows = rows[seen.imaged[down, across]]
        wanted = self.plants.scores[rows] >= self.threshold / 2
        most = 2 * self.tiling.margin
        return rows, *crown_pictures(seen.view, seen.window, self.boxes[rows], wanted, most)

    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        """Gather the pictures, and note the plants that are off the imagery."""
        pictures, imaged = np.zeros((len(self.plants), 6)), 0
        for result in results:
            rows, squares, jpegs = result.found
            bounds = ground_bounds(mosaic, tuple(squares[:, 1:].T))
            pictures[rows] = picture_rows(scratch, jpegs, squares[:, 0], bounds)
            imaged += len(rows)
        notes = []
        if outside := len(self.plants) - imaged:
            notes.append(f"{outside:,} detections are off the imagery, and have no picture.")
        return Joined(self.plants, StoredPictures(scratch, pictures), settings={"notes": notes})


def plan_given(mosaic: Mosaic, plants: Plants, threshold: float) -> GivenPlan:
    """Plan windows with a margin that holds the pictures of nearly all the plants."""
    corners = shapely.bounds(plants.outlines)[:, [0, 3, 2, 1]].reshape(-1, 2)
    boxes = apply(~mosaic.transform, corners).reshape(-1, 4)
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    large = float(np.percentile(sides, 99))
    margin = round_up(min(max(large, CROWN_PICTURE[0]), CROWN_PICTURE[1]), _MARGIN_STEP)
    cores = (centres(boxes) // _CORE).astype(np.int64)
    order = np.lexsort(cores.T)
    starts = np.flatnonzero(np.diff(cores[order], axis=0).any(axis=1)) + 1
    by_core = {tuple(cores[rows[0]].tolist()): rows for rows in np.split(order, starts)}
    card = Card(
        architecture="none",
        classes=sorted(set(plants.classes)),
        scale=1,
        box_pixels=(float(sides.min()), float(np.median(sides)), large),
        strides=(1,),
        multiple=1,
    )
    return GivenPlan(card, threshold, Tiling(_CORE, _CORE, margin), plants, boxes, by_core)
