"""Statistics of a data set."""

from dataclasses import dataclass

import numpy as np

from wiltwatch.datasets.records import Dataset
from wiltwatch.tasks import BOXES, KINDS, Task

_RATIO_TOLERANCE = 0.05


@dataclass(frozen=True)
class SplitCounts:
    """What one split holds."""

    pictures: int
    background: int
    """Pictures without a box."""
    boxes: dict[str, int]
    """By class; for the other tasks, regions or chips."""


@dataclass(frozen=True)
class BoxSizes:
    """The side of a square with each box's area, in pixels."""

    smallest: float
    median: float
    largest: float


def count_splits(dataset: Dataset) -> dict[str, SplitCounts]:
    """Count each split's pictures and boxes."""
    counts = {}
    for split, samples in dataset.splits.items():
        labels = np.concatenate([sample.labels for sample in samples])
        boxes = np.bincount(labels, minlength=len(dataset.classes)).tolist()
        background = sum(not len(sample.labels) for sample in samples)
        by_class = dict(zip(dataset.classes, boxes, strict=True))
        counts[split] = SplitCounts(len(samples), background, by_class)
    return counts


def measure_boxes(dataset: Dataset) -> dict[str, BoxSizes]:
    """Return the box sizes of each class that has boxes."""
    if not (samples := dataset.samples):
        return {}
    labels = np.concatenate([sample.labels for sample in samples])
    boxes = np.concatenate([sample.boxes for sample in samples]).astype(float)
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
    return {
        dataset.classes[label]: BoxSizes(
            *np.percentile(sides[labels == label], [0, 50, 100]).round(1).tolist()
        )
        for label in np.unique(labels)
    }


def missing_classes(counts: dict[str, SplitCounts], task: Task = BOXES.name) -> list[str]:
    """Return a warning for each split that lacks a class which another split has."""
    used = {name for split in counts.values() for name, count in split.boxes.items() if count}
    return [
        f"{split} has no {KINDS[task].unit} of {', '.join(absent)}."
        for split, count in counts.items()
        if (absent := [name for name, boxes in count.boxes.items() if name in used and not boxes])
    ]


def split_warnings(
    counts: dict[str, SplitCounts], shares: dict[str, float], task: Task
) -> list[str]:
    """Return a warning for each split that misses its share or lacks a class."""
    total = sum(count.pictures for count in counts.values())
    return [
        f"{name} has {counts[name].pictures / total:.0%} of the pictures, not {share:.0%}, "
        "because groups are kept whole."
        for name, share in shares.items()
        if abs(counts[name].pictures / total - share) > _RATIO_TOLERANCE
    ] + missing_classes(counts, task)
