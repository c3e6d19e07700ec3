"""Precision, recall and COCO's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from wiltwatch.datasets.records import Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections, iou, match, match_centres

IOU_LEVELS = np.linspace(0.5, 0.95, 10)
MAX_BOXES = 300
"""AP counts this many boxes of a class in a picture. Precision and recall count them all."""
THRESHOLDS = np.round(np.arange(0.01, 0.995, 0.01), 2)
MISS_WEIGHT = 1.5
"""The beta of the F-score that picks a threshold: a miss weighs its square in false alarms."""


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1, for one class or as the mean over classes."""

    boxes: int
    precision: float
    recall: float
    f1: float
    ap50: float
    """The AP at IoU 0.5, or by centre if that is how boxes were matched."""
    ap50_95: float | None
    """None if boxes were matched by centre."""


@dataclass(frozen=True, eq=False)
class Matches:
    """Every detection in a set of pictures, best first, and whether it hit a box of its class."""

    scores: np.ndarray
    labels: np.ndarray
    pictures: np.ndarray
    hits: np.ndarray
    """(detections, IoU levels), or one column if boxes were matched by centre."""
    counted: np.ndarray
    """Whether it is among its picture's `MAX_BOXES`."""
    truths: np.ndarray
    """(pictures, classes): how many true boxes."""

    @classmethod
    def of(
        cls,
        found: Sequence[Detections],
        samples: Sequence[Sample],
        classes: int,
        by_centre: bool = False,
        most: int = MAX_BOXES,
    ) -> Self:
        """Match each picture's detections to its boxes, by centre or as COCO's scorer does."""
        joined = Detections.join(found)
        pictures = np.repeat(np.arange(len(found)), [len(part) for part in found])
        order = np.argsort(-joined.scores, kind="stable")
        joined, pictures = joined[order], pictures[order]
        true_labels = np.concatenate([sample.labels for sample in samples])
        true_pictures = np.repeat(np.arange(len(samples)), [len(s.labels) for s in samples])
        true_boxes = np.concatenate([sample.boxes for sample in samples]).astype(np.float64)
        # Lay each class of each picture on its own patch of a plane, and match them all at once.
        pitch = 2 * max(np.abs(joined.boxes).max(initial=1), true_boxes.max(initial=1)) + 1
        guesses = joined.boxes + np.ceil(pitch) * np.column_stack([pictures, joined.labels] * 2)
        true_boxes += np.ceil(pitch) * np.column_stack([true_pictures, true_labels] * 2)
        if by_centre:
            hits = match_centres(guesses, true_boxes)[:, None] >= 0
        else:
            hits = np.column_stack([match(guesses, true_boxes, at) >= 0 for at in IOU_LEVELS])
        group = pictures * classes + joined.labels
        by_group = np.argsort(group, kind="stable")
        counted = np.empty(len(group), bool)
        first = np.searchsorted(group[by_group], group[by_group])
        counted[by_group] = np.arange(len(group)) - first < most
        truths = np.array([np.bincount(sample.labels, minlength=classes) for sample in samples])
        return cls(joined.scores, joined.labels, pictures, hits, counted, truths)

    def present(self) -> list[int]:
        """Return the classes that have true boxes; the others have no recall and no AP."""
        return list(np.flatnonzero(self.truths.sum(axis=0)))

    def precision_by_recall(
        self, label: int, level: int = 0, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the best precision at recall 0, 0.01 ... 1; `weights` repeats pictures."""
        weights = np.ones(len(self.truths)) if weights is None else weights
        own = (self.labels == label) & self.counted & (weights[self.pictures] > 0)
        weight = weights[self.pictures[own]]
        hits = np.cumsum(self.hits[own, level] * weight)
        best = np.maximum.accumulate((hits / weight.cumsum())[::-1])[::-1]
        recall = hits / max(weights @ self.truths[:, label], 1)
        return np.append(best, 0)[np.searchsorted(recall, np.linspace(0, 1, 101))]

    def rates(self, label: int, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return precision and recall at IoU 0.5 for each score threshold."""
        own = self.labels == label
        kept = np.searchsorted(-self.scores[own], -thresholds.astype(self.scores.dtype), "right")
        hits = np.append(0, self.hits[own, 0].cumsum())[kept]
        return hits / np.maximum(kept, 1), hits / max(self.truths[:, label].sum(), 1)

    def class_scores(self, label: int, threshold: float) -> Scores:
        """Score one class."""
        precision, recall = self.rates(label, np.array([threshold]))
        ap = [self.precision_by_recall(label, level).mean() for level in range(self.hits.shape[1])]
        shares = (precision[0], recall[0], f_score(precision, recall)[0], ap[0], np.mean(ap))
        return self._scores(self.truths[:, label].sum(), np.array(shares))

    def weighted_ap50(self, weights: np.ndarray | None = None) -> float:
        """Return AP50 with each picture repeated so many times; NaN if that leaves no box."""
        boxes = self.truths.sum(axis=0) if weights is None else weights @ self.truths
        each = [self.precision_by_recall(c, 0, weights).mean() for c in boxes.nonzero()[0].tolist()]
        return float(np.mean(each)) if each else np.nan

    def mean_scores(self, threshold: float) -> Scores:
        """Average the scores of the classes that are present."""
        rows = [list(vars(self.class_scores(c, threshold)).values())[1:] for c in self.present()]
        return self._scores(self.truths.sum(), np.array(rows, float).mean(axis=0))

    def _scores(self, boxes: int, shares: np.ndarray) -> Scores:
        precision, recall, f1, ap50, ap50_95 = shares.tolist()
        by_iou = self.hits.shape[1] > 1
        return Scores(int(boxes), precision, recall, f1, ap50, ap50_95 if by_iou else None)

    def best_threshold(self) -> float:
        """Return the score threshold with the best F-beta, smoothed so that no fluke decides."""
        curves = [f_score(*self.rates(c, THRESHOLDS), MISS_WEIGHT) for c in self.present()]
        smooth = np.convolve(
            np.pad(np.mean(curves, axis=0), 3, "edge"), np.hanning(9)[1:-1], "valid"
        )
        best = THRESHOLDS[smooth >= smooth.max() - 1e-9]
        return float(best[len(best) // 2])  # on an easy split many tie, and the middle is safest


def is_by_centre(match: str) -> bool:
    """Tell whether a user asks to match boxes by centre, and not by IoU."""
    if match.casefold() not in ("iou", "centre", "center"):
        raise WiltwatchError(f"There is no way to match called {match!r}. Use iou or centre.")
    return match.casefold() != "iou"


def f_score(precision: np.ndarray, recall: np.ndarray, beta: float = 1) -> np.ndarray:
    """Return F-beta, which is 0 where both are."""
    return (1 + beta**2) * precision * recall / np.maximum(beta**2 * precision + recall, 1e-12)


@dataclass(frozen=True, eq=False)
class Mistake:
    """A true box that was missed, or a detection that hit none."""

    sample: Sample
    found: Detections
    """The picture's detections above the threshold."""
    box: np.ndarray
    score: float
    """For a miss, the best score of any candidate on it."""


def confusions(
    found: Sequence[Detections],
    samples: Sequence[Sample],
    classes: int,
    threshold: float,
    by_centre: bool = False,
) -> tuple[np.ndarray, list[Mistake], list[Mistake]]:
    """Match boxes whatever their class, at IoU 0.5 or by centre.

    Returns counts by true (row) and found (column) class with background last, the misses with the
    least noticed first, and the false alarms with the most confident first.
    """
    counts = np.zeros((classes + 1, classes + 1), int)
    misses, alarms = [], []
    for candidates, sample in zip(found, samples, strict=True):
        kept = candidates[candidates.scores >= threshold]
        if by_centre:
            partner = match_centres(kept.boxes, sample.boxes)
        else:
            partner = match(kept.boxes, sample.boxes, IOU_LEVELS[0])
        np.add.at(counts, (np.append(sample.labels, classes)[partner], kept.labels), 1)
        for i in np.flatnonzero(partner < 0):
            alarms.append(Mistake(sample, kept, kept.boxes[i], float(kept.scores[i])))
        for i in np.setdiff1d(np.arange(len(sample.boxes)), partner):
            counts[sample.labels[i], classes] += 1
            near = candidates.scores[iou(candidates.boxes, sample.boxes[i]) > 0.1]
            misses.append(Mistake(sample, kept, sample.boxes[i], float(near.max(initial=0))))
    misses.sort(key=lambda miss: (miss.score, miss.box[0] - miss.box[2]))
    alarms.sort(key=lambda alarm: -alarm.score)
    return counts, misses, alarms
