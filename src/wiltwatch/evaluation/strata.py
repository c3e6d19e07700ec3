"""Scores for small, medium and large crowns, and for scattered and dense stands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.metrics import IOU_LEVELS, MAX_BOXES
from wiltwatch.evaluation.trials import Trial
from wiltwatch.geo.boxes import Detections, areas, match

NAMES = ("small", "medium", "large", "scattered", "dense")


@dataclass(frozen=True)
class Stratum:
    """The true boxes in one range of size or density. A range leaves out its lower end."""

    name: str
    meaning: str
    sides: tuple[float, float] = (-np.inf, np.inf)
    """The square root of a box's area, in pixels."""
    densities: tuple[float, float] = (0, np.inf)
    """A picture's boxes a megapixel."""

    def takes(self, sample: Sample) -> bool:
        """Tell whether a picture counts. Background pictures count for sizes, not for density."""
        return self.densities == (0, np.inf) or (
            self.densities[0] < _density(sample) <= self.densities[1]
        )

    def fits(self, boxes: np.ndarray) -> np.ndarray:
        """Mark the boxes that are in this range of size."""
        return (self.sides[0] < _sides(boxes)) & (_sides(boxes) <= self.sides[1])

    def count(self, sample: Sample) -> int:
        """Return how many of a picture's boxes belong."""
        return int(self.fits(sample.boxes).sum()) if self.takes(sample) else 0

    def narrow(self, trial: Trial) -> Trial | None:
        """Return the part of a trial that counts at IoU 0.5, unless it has no true box."""
        if not any(map(self.count, trial.samples)):
            return None
        pairs = [(s, f) for s, f in zip(trial.samples, trial.found, strict=True) if self.takes(s)]
        samples = [
            replace(s, boxes=s.boxes[self.fits(s.boxes)], labels=s.labels[self.fits(s.boxes)])
            for s, _ in pairs
        ]
        return replace(trial, samples=samples, found=[self._judged(*pair) for pair in pairs])

    def _judged(self, sample: Sample, found: Detections) -> Detections:
        """Drop the detections of boxes of another size, which COCO does not count either."""
        parts, inside = [], self.fits(sample.boxes)
        for label in np.unique(found.labels):
            own, true = found[found.labels == label], sample.labels == label
            own = own[np.argsort(-own.scores, kind="stable")[:MAX_BOXES]]
            kept = match(own.boxes, sample.boxes[true & inside], IOU_LEVELS[0]) >= 0
            rest = own.boxes[~kept]
            elsewhere = match(rest, sample.boxes[true & ~inside], IOU_LEVELS[0]) >= 0
            kept[~kept] = ~elsewhere & self.fits(rest)
            parts.append(own[kept])
        return Detections.join(parts)


def find_strata(samples: Sequence[Sample]) -> list[Stratum]:
    """Cut the boxes into thirds by size, and the pictures into halves by density."""
    sides = _sides(np.concatenate([sample.boxes for sample in samples]))
    small, large = np.quantile(sides, [1 / 3, 2 / 3]).tolist()
    usual = float(np.median([_density(sample) for sample in samples if len(sample.boxes)]))
    strata = [
        Stratum("small", f"crowns up to {small:.0f} px", sides=(-np.inf, small)),
        Stratum("medium", f"crowns of {small:.0f} to {large:.0f} px", sides=(small, large)),
        Stratum("large", f"crowns over {large:.0f} px", sides=(large, np.inf)),
        Stratum("scattered", f"up to {usual:.3g} crowns a megapixel", densities=(0, usual)),
        Stratum("dense", f"over {usual:.3g} crowns a megapixel", densities=(usual, np.inf)),
    ]
    return [stratum for stratum in strata if any(map(stratum.count, samples))]


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt(areas(boxes.astype(np.float64)))


def _density(sample: Sample) -> float:
    return len(sample.boxes) * 1e6 / (sample.width * sample.height)
