"""What pan-sharpening learns from a sample of the pair before it starts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.pansharpen.pair import Cells, PanPair, cell_means, interior

REACH = 8
"""The furthest, in cells, that the panchromatic image is moved to match the bands."""
_SIDE, _ENOUGH, _TOO_FEW = 96, 120_000, 400
_LEAST_SHIFT, _LEAST_MATCH = 0.2, 0.3
_WIDE = 7
"""The cells over which gains are fitted. The very finest detail is swayed by aliasing."""
_BLURS = (0, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.85, 1.0)


def registered(pair: PanPair) -> PanPair:
    """Find the shift at which the bands best explain the panchromatic image's detail."""
    r, spectra, details, places = pair.ratio, [], [], []
    wide = (_SIDE + 2 * REACH) * r
    for count, (bands, valid, pan, imaged, _) in enumerate(_samples(pair)):
        chosen = _core(interior(valid, 3), REACH)
        chosen[::2] = False  # every other row is plenty
        rows, columns = np.nonzero(chosen)
        spectra.append(np.array([_detail(band, 3)[chosen] for band in bands]))
        places.append((count * wide + rows * r) * wide + columns * r)
        # The detail of the cell that would start at each pixel.
        cell, nine = cv2.blur(pan, (r, r), anchor=(0, 0)), np.ones((3 * r, 3 * r), np.uint8)
        whole = cv2.erode(imaged.view(np.uint8), nine, anchor=(r, r))
        details.append((cell - cv2.blur(pan, nine.shape, anchor=(r, r))) * whole)
    if sum(map(len, places)) < _TOO_FEW:
        return pair
    basis, at, detail = _basis(np.hstack(spectra)), np.concatenate(places), np.ravel(details)

    def match(shift: tuple[int, ...], every: int = 1) -> float:
        values = detail[at[::every] + shift[1] * wide + shift[0]]
        return every * _explained(basis[:, ::every], values)

    # Whole cells, on a part of the sample; then whole pixels; then a regression on slopes.
    rough = product(range((2 - REACH) * r, (REACH - 1) * r, r), repeat=2)
    x, y = max(rough, key=lambda shift: match(shift, 1 + len(at) // 8000))
    x, y = max(product(range(x - r, x + r + 1), range(y - r, y + r + 1)), key=match)
    best, stated = match((x, y)), match((0, 0))
    if best < 1.02 * stated and max(abs(x), abs(y)) > 1:  # as in rows of like crowns
        x, y, best = 0, 0, stated
    here, left, right, up, down = (
        detail[at + y * wide + x + step] for step in (0, -1, 1, -wide, wide)
    )
    # The bends take up any difference in sharpness, and the slopes the rest of the shift.
    terms = [here, right - left, down - up, left + right - 2 * here, up + down - 2 * here]
    level, *slopes = np.linalg.lstsq(np.transpose(terms), basis @ here @ basis)[0][:3].tolist()
    across, along = np.clip(2 * np.array(slopes) / (level or 1), -0.75, 0.75).tolist()
    shift = (x + across, y + along)
    sure = best >= _LEAST_MATCH and math.hypot(*shift) >= _LEAST_SHIFT
    return replace(pair, shift=shift) if sure else pair


@dataclass(frozen=True)
class Fit:
    """How the bands and the panchromatic image go together."""

    contributions: np.ndarray
    """NNDiffuse's T: the panchromatic value is about T times the bands, both after scaling."""
    blur: float
    """How much softer the bands are than the panchromatic image's cell means, in cells."""
    gains: np.ndarray
    """How much each band's stored values rise with the panchromatic ones, in fine detail."""
    match: float
    """The share of the panchromatic detail that the bands explain."""

    @classmethod
    def learn(cls, pair: PanPair) -> Self:
        """Regress on cells that both images cover."""
        spectra, means, band_details, pan_details = [], [], [], []
        for bands, valid, pan, imaged, mean in _samples(pair):
            whole = _core(
                valid & (cell_means(imaged.astype(np.float32), pair.ratio) > 0.999), REACH
            )
            inside = _core(interior(valid, _WIDE), REACH)
            spectra.append(bands[:, whole])
            means.append(cell_means(pan, pair.ratio)[whole])
            band_details.append([_detail(band, _WIDE)[inside] for band in bands])
            pan_details.append(
                [_detail(soften(mean, valid, blur), _WIDE)[inside] for blur in _BLURS]
            )
        if not sum(map(len, means)):
            raise WiltwatchError(
                f"{pair.pan.path} and {pair.bands.path} share no clear ground. Give the "
                "panchromatic image and the bands of one scene."
            )
        scaled = np.hstack(spectra).T * pair.bands.scales + pair.bands.offsets
        target = np.concatenate(means) * pair.pan.scales + pair.pan.offsets
        details, choices = np.hstack(band_details), np.hstack(pan_details).astype(float)
        basis = _basis(details)
        matches = [_explained(basis, choice) for choice in choices]
        best = int(np.argmax(matches))
        gains = details @ choices[best] / (choices[best] @ choices[best] or 1)
        return cls(np.linalg.lstsq(scaled, target)[0], _BLURS[best], gains, matches[best])


def soften(plane: np.ndarray, valid: np.ndarray, blur: float) -> np.ndarray:
    """Blur by a Gaussian of five cells a side that leaves empty ground out."""
    if not blur:
        return plane
    weights = valid.astype(np.float32)
    sums, shares = (cv2.GaussianBlur(values, (5, 5), blur) for values in (plane * weights, weights))
    return sums / np.maximum(shares, 1e-12)


def _detail(plane: np.ndarray, side: int) -> np.ndarray:
    return plane - cv2.blur(plane, (side, side))


def _samples(pair: PanPair) -> Iterator[Cells]:
    """Yield windows from all over the scene, each with `REACH` more cells all round."""
    sides = (range(0, n // pair.ratio + 2, _SIDE) for n in (pair.grid.width, pair.grid.height))
    corners, seen, wide = list(product(*sides)), 0, _SIDE + 2 * REACH
    for index in np.random.default_rng(0).permutation(len(corners)):
        x, y = corners[index]
        if cells := pair.read(x - REACH, y - REACH, wide, wide):
            yield cells
            seen += int(cells.valid[REACH:-REACH, REACH:-REACH].sum())
        if seen >= _ENOUGH:
            return


def _core(mask: np.ndarray, margin: int) -> np.ndarray:
    return np.pad(mask[margin:-margin, margin:-margin], margin)


def _basis(rows: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the given ones."""
    sizes, axes = np.linalg.eigh(rows.astype(float) @ rows.T)
    kept = sizes > 1e-9 * sizes[-1]
    return ((axes[:, kept] / np.sqrt(sizes[kept])).T @ rows).astype(np.float32)


def _explained(basis: np.ndarray, values: np.ndarray) -> float:
    """Return the share of the values' energy that a regression on the basis accounts for."""
    return float(np.square(basis @ values).sum() / (values @ values or 1))
