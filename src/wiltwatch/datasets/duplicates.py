"""Near-duplicate pictures: copies that were resized, recoloured, flipped or given quarter turns."""

from collections.abc import Sequence

import cv2
import numpy as np

from wiltwatch.datasets.records import Sample
from wiltwatch.imagery.io.pictures import read_picture

MIN_LIKENESS = 0.87
"""The correlation of two fingerprints from which their pictures count as copies."""

_SIDE = 32
_LEAST_DETAIL = 5  # about 30 cells; fewer could match by chance
_CANDIDATES = 3
_UPPER = np.triu_indices(14)


def read_grey(sample: Sample, longest: int) -> np.ndarray:
    """Return a picture in grey, shrunk if its longer side is over `longest` pixels."""
    pixels = read_picture(sample.image, min(1, longest / max(sample.width, sample.height)))
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def fingerprint(grey: np.ndarray) -> np.ndarray:
    """Return a small square of a picture's detail, of length 1, or zeros if it is featureless."""
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    # Unrelated tiles that are mostly empty ground, pure black or white, may share an outline.
    shown: np.ndarray = ((small > 1) & (small < 254.5)).astype(np.float32)
    shown = cv2.erode(shown, np.ones((3, 3))) if shown.mean() < 0.5 else np.ones_like(shown)

    def average(values: np.ndarray, sigma: float) -> np.ndarray:
        weights = cv2.GaussianBlur(shown, (0, 0), sigma) + 1e-6
        return cv2.GaussianBlur(values * shown, (0, 0), sigma) / weights

    detail = (average(small, 0.7) - average(small, 2)) * shown
    # Evening out the contrast stops one bright outline from deciding alone.
    detail /= np.sqrt(average(detail * detail, 1.5) + 1)
    length = np.linalg.norm(detail)
    return (detail / length if length > _LEAST_DETAIL else np.zeros_like(detail)).astype(np.float16)


def find_copies(fingerprints: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return index pairs that chain each set of near-duplicates together, the earlier first.

    A picture is compared in full only with the few earlier ones whose spectra are nearest.
    """
    if len(fingerprints) < 2:
        return []
    prints = np.array(fingerprints)
    spectra = np.array([_spectrum(one) for one in prints])
    pairs: set[tuple[int, int]] = set()
    for start in range(1, len(prints), 256):
        rows = np.arange(start, min(start + 256, len(prints)))
        nearness = spectra[rows] @ spectra[: rows[-1]].T
        nearness[:, start:][np.arange(start, rows[-1]) >= rows[:, None]] = -np.inf
        these = prints[rows].astype(np.float32)
        turns = [np.rot90(side, k, (1, 2)) for side in (these, these[:, ::-1]) for k in range(4)]
        turned = np.stack(turns, axis=1).reshape(len(rows), 8, -1)
        for _ in range(_CANDIDATES):
            nearest = nearness.argmax(axis=1)
            nearness[rows - start, nearest] = -np.inf
            others = prints[nearest].astype(np.float32).reshape(len(rows), -1, 1)
            alike = (turned @ others).max(axis=(1, 2)) >= MIN_LIKENESS
            pairs.update(zip(nearest[alike].tolist(), rows[alike].tolist(), strict=True))
    return sorted(pairs)


def _spectrum(fingerprint: np.ndarray) -> np.ndarray:
    """Return a descriptor of a picture that does not change when it is flipped or turned.

    Flips change only the signs of cosine coefficients, and turns also transpose them.
    """
    sizes = np.abs(cv2.dct(fingerprint.astype(np.float32)))
    spectrum = (sizes + sizes.T)[_UPPER]
    return spectrum / max(np.linalg.norm(spectrum), 1e-6)


def joined(count: int, pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Number the sets that `pairs` join among `count` items, in order of first appearance."""
    parents = list(range(count))

    def top(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for first, second in pairs:
        parents[top(second)] = top(first)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(top(item), len(numbers)) for item in range(count)]
