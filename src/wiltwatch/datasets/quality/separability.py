"""How well classes can be told apart by their pixels' values: the Jeffries-Matusita distance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from wiltwatch.datasets.records import UNLABELLED, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_bands
from wiltwatch.imagery.spectral.indices import find_index

MAX_COMBINATIONS = 20_000
_MOST_PIXELS = 20_000  # of one class in one picture
_PIXELS_AN_INPUT = 10  # fewer give a covariance that is mostly chance
_FLOOR = 1e-9


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and scatter matrix of some pixels. They add without loss of precision."""

    count: float
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weight: float = 1) -> "Moments":
        """Measure (pixels, inputs) values, each of which stands for `weight` pixels."""
        centred = values - (mean := values.mean(axis=0))
        return cls(len(values) * weight, mean, centred.T @ centred * weight)

    def __add__(self, other: "Moments") -> "Moments":
        count, step = self.count + other.count, other.mean - self.mean
        between = np.outer(step, step) * self.count * other.count / count
        mean = self.mean + step * other.count / count
        return Moments(count, mean, self.scatter + other.scatter + between)


Classes = dict[int, Moments]
"""By label; a mask's background is -1."""


def jeffries_matusita(one: Moments, other: Moments, inputs: np.ndarray) -> np.ndarray:
    """Return the distance, from 0 to 2, over each row of (combinations, size) places of inputs.

    It is 2(1 - exp(-B)), where B is the Bhattacharyya distance between two normal distributions.
    """
    first, second = (m.scatter / (m.count - 1) for m in (one, other))
    # In these units one small floor makes a constant or redundant input count for nothing.
    unit = np.maximum(np.sqrt(np.diag(first + second) / 2), 1e-6 * np.abs(one.mean) + 1e-12)
    first, second = (
        (c / np.outer(unit, unit))[inputs[:, :, None], inputs[:, None]]
        + _FLOOR * np.eye(inputs.shape[1])
        for c in (first, second)
    )
    both, step = (first + second) / 2, ((one.mean - other.mean) / unit)[inputs][..., None]
    a, b, c = (np.linalg.slogdet(matrix)[1] for matrix in (first, second, both))
    distance = (step * np.linalg.solve(both, step)).sum(axis=(1, 2)) / 8 + (c - (a + b) / 2) / 2
    return 2 * (1 - np.exp(-distance.clip(0)))


def measure(sample: Sample, bands: Sequence[str], inputs: Sequence[str], white: float) -> Classes:
    """Measure each class in a picture, without empty ground. `white` is a reflectance of 1."""
    pixels = read_bands(sample.image, bands, sample.bands).reshape(-1, len(bands))
    imaged = pixels.any(axis=1)
    if sample.regions is None:
        places = {int(sample.labels[0]): np.flatnonzero(imaged)}
    else:
        mask = np.where(imaged, sample.mask().ravel(), UNLABELLED)
        places = {n: np.flatnonzero(mask == n + 1) for n in {-1, *sample.labels.tolist()}}
    found = {}
    for label, own in places.items():
        step = len(own) // _MOST_PIXELS | 1
        values = _derive(bands, pixels[own[::step]].T.astype(float, "C") / white, inputs)
        if (values := values[:, np.isfinite(values).all(axis=0)]).size:
            found[label] = Moments.of(values.T, step)
    return found


def pooled(parts: Iterable[Classes]) -> Classes:
    """Add up each class."""
    total: Classes = {}
    for part in parts:
        for label, moments in part.items():
            total[label] = total[label] + moments if label in total else moments
    return total


def pair_distances(classes: Classes, inputs: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """Return the distances of each pair of classes that have enough pixels."""
    enough = sorted(n for n, m in classes.items() if m.count >= _PIXELS_AN_INPUT * inputs.shape[1])
    return {
        (one, other): jeffries_matusita(classes[one], classes[other], inputs)
        for one, other in combinations(enough, 2)
    }


def independent(bands: Sequence[str], inputs: Sequence[str], size: int) -> np.ndarray:
    """Return the places of every `size` inputs of which none follows from the others.

    NDVI with NIR/R holds no more than NDVI, yet the curve between them would score as if it did.
    """
    point = np.random.default_rng(0).uniform(0.1, 0.2, (len(bands), 1)).cumsum(axis=0)
    up, down = (_derive(bands, point + step * np.eye(len(bands)), inputs) for step in (1e-5, -1e-5))
    slopes = np.nan_to_num(up - down)
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
    size = max(1, min(size, np.linalg.matrix_rank(slopes, 1e-6)))
    if math.comb(len(inputs), size) > MAX_COMBINATIONS:
        raise WiltwatchError(
            f"{len(inputs)} bands and indices make over {MAX_COMBINATIONS:,} combinations of "
            f"{size}. Give a smaller --size, or fewer --candidates."
        )
    places = np.array(list(combinations(range(len(inputs)), size)))
    return places[np.linalg.matrix_rank(slopes[places], 1e-6) == size]


def _derive(bands: Sequence[str], values: np.ndarray, inputs: Sequence[str]) -> np.ndarray:
    planes = dict(zip(bands, values, strict=True))
    return np.stack([planes[n] if n in planes else find_index(n).compute(planes) for n in inputs])


def rank(classes: Classes, inputs: np.ndarray) -> list[tuple[list[int], float, float]]:
    """Return each row of places with its mean and least distance, the best first."""
    distances = np.array(list(pair_distances(classes, inputs).values()))
    if not distances.size:
        return []
    means, least = distances.mean(axis=0).round(4), distances.min(axis=0).round(4)
    return [
        (inputs[i].tolist(), float(means[i]), float(least[i])) for i in np.lexsort((-least, -means))
    ]


def too_near(own: Classes, others: Classes, inputs: np.ndarray, below: float) -> set[int]:
    """Return those of `own` that are nearer than `below` to another class, there or in `others`."""
    least = _PIXELS_AN_INPUT * inputs.shape[1]
    return {
        label
        for label, moments in own.items()
        for other, theirs in (others | own).items()
        if other != label
        and min(moments.count, theirs.count) >= least
        and jeffries_matusita(moments, theirs, inputs)[0] < below
    }
