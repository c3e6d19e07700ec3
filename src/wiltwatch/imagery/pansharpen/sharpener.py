"""Pan-sharpening by NNDiffuse, a window at a time.

The `plain` method scales the diffused spectrum until it gives the panchromatic value. That copies
whatever the bands do not explain of that value into all of them, and leaves cells with other means
than were measured. The `faithful` method uses the same weights, but diffuses only what is left of
each band once its share of the panchromatic image is out, puts that share back at full
resolution, and restores each cell's mean.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.pansharpen.fit import Fit, registered, soften
from wiltwatch.imagery.pansharpen.pair import GUIDE_HALO, Cells, PanPair
from wiltwatch.kernels.nndiffuse import add_detail, diffuse, to_phases, weave

Method = Literal["faithful", "plain"]
_HALO = GUIDE_HALO + 4
"""Cells: one for the diffusion, two for the cubics and one for the blur, whose tail is slight."""
_LEAST_COLUMNS = 16


@dataclass(frozen=True)
class Sharpener:
    """Makes any window of the result, in the bands' own data type and scale, from any thread."""

    pair: PanPair
    fit: Fit
    method: Method

    @classmethod
    def learn(cls, pair: PanPair, method: Method, register: bool) -> Self:
        """Keep a shift only if the bands then explain more of the panchromatic detail."""
        pairs = [pair, *([moved] if register and (moved := registered(pair)) is not pair else [])]
        return max((cls(one, Fit.learn(one), method) for one in pairs), key=lambda s: s.fit.match)

    @property
    def dtype(self) -> np.dtype:
        """The bands' type."""
        return np.dtype(self.pair.bands.file.dtypes[self.pair.bands.bands[0] - 1])

    @property
    def nodata(self) -> float:
        """The bands' own, or else the type's lowest value, or NaN."""
        if (own := self.pair.bands.nodata) is not None:
            return own
        return np.nan if self.dtype.kind == "f" else np.iinfo(self.dtype).min

    def draw(self, window: Window) -> np.ndarray | None:
        """Return (height, width, bands) values, or nothing if the window is all empty ground."""
        pair, r, (width, height) = self.pair, self.pair.ratio, window[2:]
        (left, x), (top, y) = (divmod(window[i] - pair.origin[i], r) for i in (0, 1))
        columns = max(-(-(x + width) // r) + 2 * _HALO, _LEAST_COLUMNS)
        rows = -(-(y + height) // r) + 2 * _HALO
        if not (cells := pair.read(left - _HALO, top - _HALO, columns, rows)):
            return None
        bands, valid, _, imaged, _ = cells
        phases = self._plain(cells) if self.method == "plain" else self._faithful(cells)
        out = np.empty((*imaged.shape, len(bands)), self.dtype)
        weave(phases, *self._limits(bands), self.dtype.kind != "f", out)
        if not (valid.all() and imaged.all()):
            empty = ~(imaged & valid.repeat(r, axis=0).repeat(r, axis=1))
            out.reshape(-1, len(bands))[np.flatnonzero(empty)] = self.nodata
        return out[_HALO * r + y :, _HALO * r + x :][:height, :width]

    def _plain(self, cells: Cells) -> np.ndarray:
        layer, own, pan = self.pair.bands, self.pair.pan, to_phases(cells.pan, self.pair.ratio)
        zeros = (-layer.offsets / layer.scales).astype(np.float32)[:, None, None]
        phases = diffuse(pan, cells.bands - zeros, cells.valid)
        weights = (self.fit.contributions * layer.scales / own.scales).astype(np.float32)
        guess = np.einsum("b,b...->...", weights, phases)
        measured = pan + np.float32(own.offsets[0] / own.scales[0])
        phases *= np.divide(measured, guess, out=np.ones_like(guess), where=guess > 1e-12)
        phases += zeros[:, None, None]
        return phases

    def _faithful(self, cells: Cells) -> np.ndarray:
        gains, valid = self.fit.gains.astype(np.float32), cells.valid
        rest = cells.bands - gains[:, None, None] * soften(cells.means, valid, self.fit.blur)
        pan = to_phases(cells.pan, self.pair.ratio)
        phases = diffuse(pan, rest, valid)
        add_detail(phases, pan, gains, (rest - phases.mean(axis=(1, 2))) * valid)
        return phases

    def _limits(self, bands: np.ndarray) -> tuple[np.ndarray, float]:
        """Keep off nodata and within the type, and under no light only as far as the cell is."""
        layer = self.pair.bands
        floors = np.minimum(
            bands, (-layer.offsets / layer.scales).astype(np.float32)[:, None, None]
        )
        if self.dtype.kind == "f":
            return floors, np.inf
        low, high = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        top = min(high - (self.nodata == high), 2**30)  # float32 would round 2**31 - 1 up
        return np.maximum(floors, np.float32(low + (self.nodata == low))), float(top)
