"""Square crops around the plants of one class, freed of their tile's light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.records import Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands
from wiltwatch.imagery.spectral.names import ALPHA, find_bands

_MOST_VALUES = 2**27
_MARGIN = 2


@dataclass(frozen=True, eq=False)
class Crops:
    """Plants at their real size, each in the middle of a square."""

    pixels: np.ndarray
    """(n, window, window, bands) float32, as `Tile.unlit` gives them."""
    masks: np.ndarray
    """(n, window, window) bool."""

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Crops":
        return Crops(self.pixels[chosen], self.masks[chosen])

    @property
    def window(self) -> int:
        """The side of a crop, in pixels."""
        return self.masks.shape[1]

    @property
    def sizes(self) -> np.ndarray:
        """The longer side of each plant, in pixels."""
        return np.maximum(self.masks.any(axis=1).sum(axis=1), self.masks.any(axis=2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Tile:
    """A picture at its full depth, with the gain and offset of each band."""

    names: list[str]
    pixels: np.ndarray
    """(height, width, names), alpha included."""
    places: list[int]
    """Where the bands that are synthesised lie among `names`."""
    imaged: np.ndarray
    light: np.ndarray
    """(2, places): the median of each band, and its spread."""

    @classmethod
    def read(cls, sample: Sample, bands: Sequence[str]) -> Self:
        """Read a picture, which must have these bands in some order."""
        names = picture_bands(sample.image, sample.bands)
        places = find_bands(sample.image, names, bands)
        if len(places) + (ALPHA in names) < len(names):
            raise WiltwatchError(
                f"{sample.image} has other bands than {', '.join(bands)}. Give all tiles the same."
            )
        pixels = read_bands(sample.image, names, sample.bands)
        imaged = np.asarray(pixels[..., places].any(axis=2))
        if ALPHA in names:
            imaged &= pixels[..., names.index(ALPHA)] > 0
        values = pixels[imaged][:: int(imaged.sum()) // 20_000 | 1, places]
        low, middle, high = np.percentile(values if len(values) else [[0]], [10, 50, 90], axis=0)
        spread = np.maximum(high - low, 0.05 * np.abs(middle) + 1e-6)
        return cls(names, pixels, places, imaged, np.array([middle, spread], np.float32))

    def unlit(self, values: np.ndarray) -> np.ndarray:
        """Remove the gain and offset of each band, so that tiles can be compared."""
        return (values - self.light[0]) / self.light[1]

    def lit(self, values: np.ndarray) -> np.ndarray:
        """Put back the gain and offset that `unlit` removed."""
        return values * self.light[1] + self.light[0]


@dataclass(frozen=True, eq=False)
class Stock:
    """The plants of one class that the training tiles show."""

    bands: list[str]
    crops: Crops
    lights: np.ndarray
    """(n, 2, bands): the light that each crop was found in."""
    limits: np.ndarray
    """(2, bands): the least and the greatest value of each band."""


def gather(samples: Sequence[Sample], label: int, progress: Progress) -> Stock | None:
    """Crop each plant that lies whole on imaged ground. The largest 5% may not fit."""
    holders = [sample for sample in samples if label in sample.labels]
    if not holders:
        return None
    names = picture_bands(holders[0].image, holders[0].bands)
    if not all(names):
        raise WiltwatchError(
            f"{holders[0].image} does not name its bands. Name them in order, as in "
            "--bands red,green,blue,nir."
        )
    bands = [name for name in names if name != ALPHA]
    boxes = np.concatenate([sample.boxes[sample.labels == label] for sample in holders])
    large = np.percentile((boxes[:, 2:] - boxes[:, :2]).max(axis=1), 95)
    window = max(32, 8 * int(np.ceil((1.05 * large + 2 * _MARGIN) / 8)))
    every = len(boxes) * window**2 * len(bands) // _MOST_VALUES + 1

    def crop(job: tuple[int, Sample]) -> list[tuple[np.ndarray, ...]]:
        first, sample = job
        assert sample.regions is not None
        tile, regions = Tile.read(sample, bands), sample.regions()
        values = tile.pixels[..., tile.places]
        found: list[tuple[np.ndarray, ...]] = []
        limits = np.array([values.min(axis=(0, 1)), values.max(axis=(0, 1))], np.float32)
        for index in np.flatnonzero(sample.labels == label)[-first % every :: every]:
            left, top, right, bottom = sample.boxes[index].round().astype(int)
            cut_off = min(left, top, sample.width - right, sample.height - bottom) <= 0
            if cut_off or max(right - left, bottom - top) > window - 2 * _MARGIN:
                continue
            rows = _mirrored((top + bottom - window) // 2, window, sample.height)[:, None]
            columns = _mirrored((left + right - window) // 2, window, sample.width)
            mask = np.zeros((window, window), bool)
            y, x = top - (top + bottom - window) // 2, left - (left + right - window) // 2
            own = regions[top:bottom, left:right] == index + 1
            mask[y : y + own.shape[0], x : x + own.shape[1]] = own
            if mask.any() and tile.imaged[rows, columns][grown(mask, _MARGIN)].mean() > 0.95:
                found.append((tile.unlit(values[rows, columns]), mask, tile.light, limits))
        return found

    firsts = np.cumsum([0, *((sample.labels == label).sum() for sample in holders)]).tolist()
    tiles = map_threads(crop, list(zip(firsts, holders, strict=False)), "Cropping plants", progress)
    if not any(tiles):
        return None
    pixels, masks, lights, limits = map(np.stack, zip(*(c for t in tiles for c in t), strict=True))
    extremes = np.array([limits[:, 0].min(axis=0), limits[:, 1].max(axis=0)])
    return Stock(bands, Crops(pixels, masks), lights, extremes)


def grown(mask: np.ndarray, pixels: float) -> np.ndarray:
    """Return a mask with everything within so many pixels of it."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels


def turned(squares: np.ndarray, turn: int, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
    """Return one of the eight flips and quarter turns."""
    return np.rot90(np.flip(squares, axes[0]) if turn > 3 else squares, turn, axes)


def _mirrored(start: int, count: int, length: int) -> np.ndarray:
    places = np.arange(start, start + count) % (2 * length)
    return np.minimum(places, 2 * length - 1 - places)
