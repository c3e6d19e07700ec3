"""From bands at their full depth to what a network takes: bands and indices, each from 0 to 255."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import cv2
import msgspec
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.indices import find_index
from wiltwatch.imagery.spectral.names import known_band
from wiltwatch.imagery.spectral.white import training_white

MAX_BANDS = 256
_TAILS = (0.05, 99.95)
_FAR, _ABSURD = 2, 100


class BandScaling(msgspec.Struct, frozen=True):
    """What a model learnt of its imagery's values."""

    sources: Annotated[
        dict[str, tuple[float, float, float]], msgspec.Meta(min_length=1, max_length=MAX_BANDS)
    ]
    """The bands to read, in order, each with its 1st, 50th and 99th percentile in training."""
    white: Annotated[float, msgspec.Meta(gt=0)]
    """The value that indices take for a reflectance of 1."""
    ranges: Annotated[
        dict[str, tuple[float, float]], msgspec.Meta(min_length=1, max_length=MAX_BANDS)
    ]
    """The network's inputs, in order, each with the values that become 0 and 255."""

    def __post_init__(self) -> None:
        if any(not low < high for low, high in self.ranges.values()):
            raise ValueError("each range must rise")

    @classmethod
    def fit(cls, values: np.ndarray, sources: Sequence[str], inputs: Sequence[str]) -> Self:
        """Learn from (pixels, sources) values of imaged ground. Bytes are left as they are."""
        eight, white = values.dtype == np.uint8, training_white(values)
        spread = np.percentile(values, [1, 50, 99], axis=0).T.tolist()
        bare = cls({n: (a, b, c) for n, (a, b, c) in zip(sources, spread, strict=True)}, white, {})
        ranges = {}
        for name, plane in zip(inputs, bare._planes(values[None], inputs), strict=True):
            finite = plane[np.isfinite(plane)]
            low, high = np.percentile(finite, _TAILS).tolist() if finite.size else (0, 0)
            if name in sources:  # from 0, so that a change of light is a plain gain
                low, high = (0, 255) if eight else (min(low, 0), 1.25 * high)
            ranges[name] = (float(low), float(high if high > low else low + 1))
        return cls(bare.sources, white, ranges)

    def derive(self, pixels: np.ndarray) -> np.ndarray:
        """Turn (height, width, sources) values into inputs. Empty ground is 0 in both."""
        plain = list(self.ranges.items()) == [(name, (0, 255)) for name in self.sources]
        if plain and pixels.dtype == np.uint8:
            return pixels
        planes = self._planes(pixels, list(self.ranges))
        scaled = []
        for plane, (low, high) in zip(planes, self.ranges.values(), strict=True):
            plane = (plane - np.float32(low)) * np.float32(255 / (high - low))
            scaled.append(cv2.patchNaNs(plane.clip(0, 255, out=plane), 0))
        zeros = np.zeros(pixels.shape[2])
        imaged = cv2.bitwise_not(cv2.inRange(pixels, zeros, zeros))
        return cv2.copyTo(cv2.merge(scaled), imaged).reshape(*pixels.shape[:2], -1)

    def check(self, values: np.ndarray, source: Path) -> None:
        """Refuse (pixels, sources) values of imaged ground that are in other units.

        One dark band may be water, so either all must be far off, or one absurdly so.
        """
        if not len(values):
            return
        middle, top = np.percentile(values, [50, 99], axis=0)
        low, usual, high = np.array(list(self.sources.values())).T
        absurd = (middle > _ABSURD * high) | (top < usual / _ABSURD / 5)
        dark = top < np.maximum(low / _FAR, usual / 10)
        if absurd.any() or dark.all() or (middle > _FAR * high).all():
            at = int(absurd.argmax())
            raise WiltwatchError(
                f"The {list(self.sources)[at]} band of {source} has values around {middle[at]:.4g}"
                f", but the model learnt from {low[at]:.4g} to {high[at]:.4g}. The units differ, "
                "as between reflectance and raw counts. Export it as the training imagery was "
                "exported, or train on imagery like this."
            )

    def _planes(self, pixels: np.ndarray, inputs: Sequence[str]) -> list[np.ndarray]:
        bands = {name: pixels[..., i].astype(np.float32) for i, name in enumerate(self.sources)}
        indices = {name: find_index(name) for name in inputs if name not in bands}
        needed = {band for index in indices.values() for band in index.bands}
        if missing := needed - bands.keys():
            raise WiltwatchError(f"The model's card lacks the band {min(missing)}. Copy it again.")
        shares = {name: bands[name] / np.float32(self.white) for name in needed}
        return [bands[name] if name in bands else indices[name].compute(shares) for name in inputs]


def sources_of(inputs: Sequence[str], available: Sequence[str]) -> list[str]:
    """Return the bands that give these inputs: each is a band on offer, or else an index."""
    needs = (
        [name] if name in available or known_band(name) else find_index(name).bands
        for name in inputs
    )
    return list(dict.fromkeys(band for bands in needs for band in bands))


def imaged_values(pixels: np.ndarray, most: int = 20_000) -> np.ndarray:
    """Return (pixels, bands) values, evenly picked, without those that are 0 in every band."""
    values = pixels.reshape(-1, pixels.shape[-1])
    values = values[:: (len(values) // most) | 1]
    return values[values.any(axis=1)]
