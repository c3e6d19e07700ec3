"""A chip model's part in a survey: a class for each square of ground, and patches of suspects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.core.threads import map_threads
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.masks import label_pixels, suspicion
from wiltwatch.inference.tiling import WINDOW, Tiling
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.resolution import zoom
from wiltwatch.survey.common.stored_pictures import StoredPictures
from wiltwatch.survey.common.thumbnails import crown_picture
from wiltwatch.survey.mosaic.canvas import EMPTY, Canvas, CanvasBlock, pack
from wiltwatch.survey.mosaic.rasters import RASTERS, check_classes, to_percent, write_rasters
from wiltwatch.survey.mosaic.windows import (
    Joined,
    Seen,
    WindowPlan,
    WindowResult,
    ground_bounds,
    on_ground,
    regions,
)

_BATCH_PIXELS, _MOST_IN_BATCH = 2**18, 64
_SLIVER = 0.1
"""Of a chip: the least piece of a patch that a cloud or an edge may leave."""
_WIDEST_PICTURE = 2048


@dataclass(frozen=True, eq=False)
class ChipPlan(WindowPlan):
    """Chips lie side by side from the first raster's corner. One counts if half of it is imaged."""

    side: int
    """Of a chip, in pixels of the mosaic."""

    @classmethod
    def fit(cls, mosaic: Mosaic, card: Card, threshold: float) -> Self:
        """Plan windows of whole chips."""
        check_classes(card)
        side = max(1, round((card.chip or 1) / zoom(card)))
        x, y = (-(-round(at) % side) for at in mosaic.footprints[0, :2].tolist())
        most = max(1, WINDOW // side)
        across, down = (min(most, -(-n // side)) for n in (mosaic.width - x, mosaic.height - y))
        return cls(card, threshold, Tiling(across * side, down * side, 0), side, origin=(x, y))

    def searched(self, imaged: np.ndarray) -> np.ndarray:
        if imaged.all():
            return imaged
        return imaged & self._judged(imaged).repeat(self.side, 0).repeat(self.side, 1)

    def look(self, engine: Engine, seen: Seen) -> tuple[np.ndarray, list[CanvasBlock]]:
        """Return (classes, rows, columns) probabilities, NaN where not judged, and the picture."""
        size, side, judged = self.card.chip or 1, self.side, self._judged(seen.imaged)
        inputs, places = self.card.inputs(seen.pixels), np.argwhere(judged)
        scores = np.full((len(self.card.classes), *judged.shape), np.nan, np.float32)
        count = min(max(_BATCH_PIXELS // size**2, 1), _MOST_IN_BATCH, judged.size)
        batch = np.zeros((count, size, size, inputs.shape[2]), inputs.dtype)  # one shape to compile
        for start in range(0, len(places), count):
            some = places[start : start + count]
            for slot, (y, x) in zip(batch, (some * side).tolist(), strict=False):
                box = np.s_[y : y + side, x : x + side]
                chip = _filled(inputs[box], seen.imaged[box])
                slot[:] = chip if side == size else np.atleast_3d(cv2.resize(chip, (size, size)))
            scores[:, *some.T] = engine.scores(batch)[: len(some)].T
        return scores, pack(seen.view)

    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        cells = Affine(self.side, 0, self.origin[0], 0, self.side, self.origin[1])
        left, top = np.floor(~cells @ mosaic.footprints[:, :2].min(axis=0).round()).astype(int)
        cells @= Affine.translation(left, top)
        width, height = np.ceil(np.round(~cells @ (mosaic.width, mosaic.height), 6)).astype(int)
        # A cell's class, the class that it has if the threshold is halved, and its suspicion.
        labels, faint = np.full((height, width), EMPTY, np.uint8), np.zeros((height, width), "B")
        suspect, canvas, covered = np.zeros((height, width), np.float32), Canvas(scratch), []
        for result in results:
            scores, blocks = result.found
            rows, columns = np.nonzero(~np.isnan(scores[0]))
            x, y = np.round(~cells @ result.corner).astype(int)
            at = (rows + y, columns + x)
            labels[at], faint[at], suspect[at] = self._classes(scores[:, rows, columns])
            canvas.add(result.corner, blocks)
            covered += result.covered
        grid = RasterGrid(int(width), int(height), mosaic.crs, mosaic.transform @ cells)
        with write_rasters(scratch.folder, grid, self.card) as write:
            write(0, 0, labels, np.where(labels == EMPTY, EMPTY, to_percent(suspect)))
        outlines, classes, scores = self._patches(faint, suspect, cells, covered)

        def picture(outline: shapely.Polygon) -> tuple[float, ...]:
            west, north, east, south = outline.bounds
            side = int(min(1.5 * max(east - west, south - north), _WIDEST_PICTURE))
            middle = outline.point_on_surface() if side == _WIDEST_PICTURE else outline.envelope
            x, y = (int(at - side / 2) for at in middle.centroid.coords[0])
            window = (x, y, side, side)
            jpeg, square = crown_picture(canvas.view(window), window, outline.bounds, side)
            return *scratch.put(jpeg), *ground_bounds(mosaic, square)

        stored = map_threads(picture, list(outlines), "Picturing the patches", progress)
        outlines = on_ground(mosaic, outlines)
        return Joined(
            Plants(np.arange(1, len(outlines) + 1), outlines, classes, scores),
            StoredPictures(scratch, np.reshape(stored, (-1, 6))),
            {"hectares": (shapely.area(outlines) / 10_000).round(4)},
            {"unit": "patch", "chip_m": self.side * mosaic.resolution, "rasters": RASTERS},
        )

    def _judged(self, imaged: np.ndarray) -> np.ndarray:
        corners = cv2.integral(imaged.view(np.uint8))[:: self.side, :: self.side]
        return 2 * np.diff(np.diff(corners, axis=0), axis=1) >= self.side**2

    def _classes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the classes at the threshold and at half of it, and the suspicion."""
        card = self.card
        suspect = suspicion(scores, card) if card.look_alikes else scores.max(axis=0)
        labels, faint = (label_pixels(scores, card, self.threshold / n) for n in (1, 2))
        return labels, faint, suspect

    def _patches(
        self,
        faint: np.ndarray,
        suspect: np.ndarray,
        cells: Affine,
        covered: list[shapely.Polygon],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return outlines in pixels, classes and mean suspicions; the most suspect ground first."""
        found, listed = [], suspect >= self.threshold
        for index in self.card.targets:
            own = faint == index + 1
            for mask in (own & listed, own & ~listed):
                blobs = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
                sizes = np.maximum(np.bincount(blobs.ravel()), 1)
                means = np.bincount(blobs.ravel(), suspect.ravel()) / sizes
                for outline, _ in regions(mask.view(np.uint8), cells):
                    x, y = ~cells @ outline.point_on_surface().coords[0]
                    score = round(float(means[blobs[int(y), int(x)]]), 4)
                    if listed[int(y), int(x)]:  # rounding must not cross the threshold
                        found.append((outline, index, max(score, self.threshold)))
                    else:
                        found.append((outline, index, min(score, self.threshold - 1e-4)))
        outlines, classes, scores = np.array(found, object).reshape(-1, 3).T
        # Cloud and empty ground are cut out, which may leave a patch in pieces.
        pieces = np.array(covered, object)
        ours, theirs = shapely.STRtree(pieces).query(outlines, "intersects")
        for row, near in enumerate(np.split(theirs, np.searchsorted(ours, range(1, len(found))))):
            if len(found):
                ground = shapely.union_all(pieces[near])
                outlines[row] = shapely.simplify(outlines[row].intersection(ground), 0)
        outlines, rows = shapely.get_parts(outlines, return_index=True)
        sizes, scores = shapely.area(outlines), scores[rows].astype(float)
        order = np.lexsort(
            (*shapely.bounds(outlines).T[:2], -scores * sizes, scores < self.threshold)
        )
        order = order[sizes[order] >= _SLIVER * self.side**2]
        names = np.array(self.card.classes, object)[classes[rows].astype(int)]
        return outlines[order], names[order], scores[order]


def _filled(chip: np.ndarray, imaged: np.ndarray) -> np.ndarray:
    """Fill a chip's empty ground from its own mirror images, since the model never saw black."""
    for flip in (np.s_[:, ::-1], np.s_[::-1], np.s_[::-1, ::-1]):
        if imaged.all():
            return chip
        chip, imaged = np.where(imaged[..., None], chip, chip[flip]), imaged | imaged[flip]
    chip[~imaged] = np.resize(chip[imaged], ((~imaged).sum(), chip.shape[2]))
    return chip


def plan_chips(mosaic: Mosaic, model: Model, threshold: float) -> ChipPlan:
    """Plan a chip model's survey."""
    return ChipPlan.fit(mosaic, model.card, threshold)
