"""A mask model's part in a survey: planes from each window, and trees from the stitched planes.

Trees are looked for only once the planes are whole, so the network's seams cannot cut one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import msgspec
import numpy as np
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.core.threads import map_threads
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.io.cog.writer import RasterGrid
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.inference.builds.build import fixed_size
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.masks import label_pixels, suspicion
from wiltwatch.inference.tiling import Size, Tiling
from wiltwatch.survey.common.resolution import zoom
from wiltwatch.survey.mosaic.canvas import EMPTY, Canvas, CanvasBlock, pack
from wiltwatch.survey.mosaic.masks.crowns import Vegetation
from wiltwatch.survey.mosaic.masks.tree_finder import TILE
from wiltwatch.survey.mosaic.masks.verdicts import CrownOptions, TreeJudge
from wiltwatch.survey.mosaic.rasters import RASTERS, check_classes, to_percent, write_rasters
from wiltwatch.survey.mosaic.windows import Joined, Seen, WindowPlan, WindowResult

_COARSEST_FOR_VEGETATION = 0.5
"""Metres a pixel beyond which the gaps between crowns do not show."""
_SAMPLE = 50_000


@dataclass(frozen=True, eq=False)
class MaskPlan(WindowPlan):
    """Gives planes of class, of suspicion in percent, and where it can be told, of canopy."""

    options: CrownOptions = field(metadata={"join": True})
    vegetation: Vegetation | None
    """Set if crowns are to be looked for in the vegetation."""

    @classmethod
    def fit(
        cls, mosaic: Mosaic, card: Card, threshold: float, options: CrownOptions, fixed: Size | None
    ) -> Self:
        """Plan windows whose margin is the network's context, however large the crowns are."""
        check_classes(card)
        factor, vegetation = int(zoom(card)), None
        grid = msgspec.structs.replace(card, box_pixels=(1, 1, 1), multiple=card.multiple * factor)
        fitted = Tiling.fit(grid, mosaic.width * factor, mosaic.height * factor, fixed=fixed)
        tiling = Tiling(
            *(n // factor for n in (fitted.core_width, fitted.core_height, fitted.margin))
        )
        if not (card.healthy or options.regions) and mosaic.resolution <= _COARSEST_FOR_VEGETATION:
            sample = mosaic.sample()
            vegetation = Vegetation.fit(sample[:: len(sample) // _SAMPLE + 1], card.sources or RGB)
        return cls(card, threshold, tiling, options, vegetation)

    def look(self, engine: Engine, seen: Seen) -> list[CanvasBlock]:
        card, scores = self.card, self._scores(engine, seen.pixels)
        suspect = suspicion(scores, card)
        planes = [label_pixels(scores, card, self.threshold), to_percent(suspect)]
        if card.healthy:
            healthy = scores[[name in card.healthy for name in card.classes]].sum(axis=0)
            planes.append((healthy + suspect >= 0.5).view(np.uint8))
        elif self.vegetation is not None:
            planes.append(self.vegetation.mask(self.core(seen.pixels)).view(np.uint8))
        stacked = np.stack(planes)
        stacked |= ~self.core(seen.imaged) * np.uint8(EMPTY)
        return pack(self.core(seen.view), stacked)

    def join(
        self, mosaic: Mosaic, results: Iterable[WindowResult], scratch: Spool, progress: Progress
    ) -> Joined:
        canvas = Canvas(scratch, 3 if self.card.healthy or self.vegetation is not None else 2)
        for result in results:
            canvas.add(result.corner, result.found)
        self._write_rasters(mosaic, canvas, scratch, progress)
        judge = TreeJudge(mosaic, canvas, scratch, self.card, self.threshold, self.options)
        joined = judge.all_trees(self.vegetation is not None, progress)
        return replace(joined, settings=joined.settings | {"rasters": RASTERS})

    def _scores(self, engine: Engine, pixels: np.ndarray) -> np.ndarray:
        """Return the core's (classes, height, width) probabilities."""
        factor, inputs = int(zoom(self.card)), self.card.inputs(pixels)
        if factor > 1:
            larger = cv2.resize(inputs, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
            inputs = np.atleast_3d(larger)
        margin = self.tiling.margin * factor
        scores = engine.scores(inputs[None])[0, :, margin:-margin, margin:-margin]
        if factor == 1:
            return scores
        size = (self.tiling.core_width, self.tiling.core_height)
        return np.stack([cv2.resize(s, size, interpolation=cv2.INTER_AREA) for s in scores])

    def _write_rasters(
        self, mosaic: Mosaic, canvas: Canvas, scratch: Spool, progress: Progress
    ) -> None:
        left, top = np.floor(mosaic.footprints[:, :2].min(axis=0) + 1e-3).astype(int).tolist()
        place = mosaic.transform @ Affine.translation(left, top)
        grid = RasterGrid(mosaic.width - left, mosaic.height - top, mosaic.crs, place)
        with write_rasters(scratch.folder, grid, self.card) as write:

            def copy(tile: Window) -> None:
                x, y = tile[:2]
                size = (min(TILE, mosaic.width - x), min(TILE, mosaic.height - y))
                if x >= left and y >= top and min(size) > 0:
                    labels, percent = canvas.planes((x, y, *size))[:2]
                    write(x - left, y - top, labels, percent)

            map_threads(copy, canvas.tiles(TILE, (left, top)), "Writing the rasters", progress)


def plan_masks(
    mosaic: Mosaic, model: Model, threshold: float, crowns: CrownOptions | None = None
) -> MaskPlan:
    """Plan a mask model's survey. Without `crowns`, the trees are looked for in the imagery."""
    return MaskPlan.fit(mosaic, model.card, threshold, crowns or CrownOptions(), fixed_size(model))
