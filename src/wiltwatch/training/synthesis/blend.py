"""Blend crops of plants into tiles: on free ground like that around real plants, in its light."""

import cv2
import numpy as np

from wiltwatch.training.synthesis.crops import Crops, Stock, Tile, grown, turned

_TRIES = 24
_USUAL = 90
"""Ground is plausible if it is no stranger than that around this percentage of real plants."""

Plant = tuple[int, int, np.ndarray]
"""The left and top of a plant in its tile, and its mask."""


class Blender:
    """Pastes plants into tiles, on ground like that around real plants."""

    def __init__(self, stock: Stock, crops: Crops) -> None:
        self._crops, self._limits = crops, stock.limits
        self._feather = max(1.4, crops.window / 40)
        real, chosen = stock.crops, range(0, len(stock.crops), len(stock.crops) // 1000 + 1)
        self._unit = np.median(stock.lights[:, 1], axis=0)
        looks = np.array(
            [
                self._look(real.pixels[i][self._ring(real.masks[i])] * spread + middle)
                for i in chosen
                for middle, spread in [stock.lights[i]]
            ]
        )
        self._usual = looks.mean(axis=0)
        off = looks - self._usual
        # The fewer the real plants, the less is known, and the more ground is allowed.
        doubt = (0.002 + 0.5 / len(looks)) * np.eye(looks.shape[1])
        self._weights = np.linalg.inv(off.T @ off / len(looks) + doubt)
        self._strangest = max(np.percentile(self._strangeness(looks), _USUAL), looks.shape[1])

    def blend(
        self, tile: Tile, regions: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, list[Plant]]:
        """Return the tile's pixels with up to `count` more plants, and those plants."""
        values = tile.pixels[..., tile.places].astype(np.float32)
        free, added = tile.imaged & (regions == 0), []
        for index in random.integers(len(self._crops), size=count):
            turn = int(random.integers(8))
            shape = turned(self._crops.masks[index], turn)
            ring = self._ring(shape)
            left, top, width, height = cv2.boundingRect((ring | shape).astype(np.uint8))
            box = np.s_[top : top + height, left : left + width]
            plant, shape, ring = turned(self._crops.pixels[index], turn)[box], shape[box], ring[box]
            plant = tile.lit(plant).clip(*self._limits)
            soft = cv2.GaussianBlur(shape.astype(np.float32), (0, 0), self._feather)
            near = grown(shape, 2 * self._feather + 1)
            if place := self._place(values, free, plant, near, ring, random):
                # All that is labelled is the plant's own; the edge fades out beyond it.
                alpha = np.where(shape, 1, np.minimum(2.4 * soft, 1) * near)[..., None]
                values[place] += alpha * (plant - values[place])
                free[place][near] = False
                x, y, width, height = cv2.boundingRect(shape.astype(np.uint8))
                tight = shape[y : y + height, x : x + width]
                added.append((place[1].start + x, place[0].start + y, tight))
        pixels = tile.pixels.copy()
        if pixels.dtype.kind == "u":
            values = values.round().clip(0, np.iinfo(pixels.dtype).max)
            values[tile.imaged & ~values.any(axis=2)] = 1  # 0 in every band is empty ground
        pixels[..., tile.places] = values
        return pixels, added

    def _place(
        self,
        values: np.ndarray,
        free: np.ndarray,
        plant: np.ndarray,
        near: np.ndarray,
        ring: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[slice, slice] | None:
        """Return the free place that is most like the plant's own surroundings."""
        room = np.subtract(free.shape, near.shape) + 1
        if room.min() < 1:
            return None
        height, width = near.shape
        corners = random.integers(room, size=(4 * _TRIES, 2)).tolist()
        places = [np.s_[y : y + height, x : x + width] for y, x in corners]
        places = [place for place in places if free[place][near].all()][:_TRIES]
        if not places:
            return None
        ground = np.stack([values[place] for place in places])
        looks = self._look(ground[:, ring])
        misfit = np.abs(looks - self._look(plant[ring])).sum(axis=1)
        misfit[self._strangeness(looks) > self._strangest] = np.inf
        return places[misfit.argmin()] if np.isfinite(misfit.min()) else None

    def _ring(self, shape: np.ndarray) -> np.ndarray:
        return grown(shape, 4 * self._feather) & ~shape

    def _look(self, values: np.ndarray) -> np.ndarray:
        """Describe (..., pixels, bands) of ground by each band's level, and its roughness."""
        rough = (values.std(axis=-2) / self._unit).mean(axis=-1, keepdims=True)
        return np.concatenate([values.mean(axis=-2) / self._unit, np.log(rough + 0.02) / 2], -1)

    def _strangeness(self, looks: np.ndarray) -> np.ndarray:
        off = looks - self._usual
        return ((off @ self._weights) * off).sum(axis=1)
