"""Class names changed for scoring, so that labels and a model with other names can be compared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wiltwatch.datasets.classes import ClassList, class_key
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections

Renames = Mapping[str, str | None]
"""Each class's new name. A class with no new name is left out."""


class ClassMap:
    """Renames classes on both sides of a comparison. Several may get one name."""

    def __init__(self, renames: Renames | None = None) -> None:
        self._old = list(renames or {})
        self._new = {class_key(old): (new or "").strip() for old, new in (renames or {}).items()}

    def __call__(self, name: str) -> str:
        """Return a class's new name, or empty text if it is left out."""
        return self._new.get(class_key(name), name)

    def names(self, classes: Iterable[str]) -> list[str]:
        """Return the classes that remain, each once."""
        remaining = ClassList()
        remaining.extend(filter(None, map(self, classes)))
        return remaining.names

    def numbers(self, names: Iterable[str], classes: Sequence[str]) -> np.ndarray:
        """Return the place of each name's new name among `classes`, or -1."""
        places = {class_key(name): place for place, name in enumerate(classes)}
        return np.array([places.get(class_key(self(name)), -1) for name in names], np.int64)

    def check(self, known: Sequence[str]) -> None:
        """Refuse to rename a class that neither side has, since it is probably mistyped."""
        keys = set(map(class_key, known))
        if unknown := [name for name in self._old if class_key(name) not in keys]:
            raise WiltwatchError(
                f"There is no class {unknown[0]!r} to rename. The classes are "
                f"{', '.join(dict.fromkeys(known))}. Correct --class."
            )

    def rename_labels(self, dataset: Dataset) -> Dataset:
        """Return a data set with the new names, and without the boxes that are left out."""
        classes = self.names(dataset.classes)
        numbers, splits = self.numbers(dataset.classes, classes), {}
        for split, samples in dataset.splits.items():
            labels = [numbers[sample.labels] for sample in samples]
            splits[split] = [
                replace(sample, boxes=sample.boxes[own >= 0], labels=own[own >= 0])
                for sample, own in zip(samples, labels, strict=True)
            ]
        return replace(dataset, classes=classes, splits=splits)


def renumbered(found: Detections, numbers: np.ndarray) -> Detections:
    """Return detections with the labels that `ClassMap.numbers` gave, without those of -1."""
    labels = numbers[found.labels]
    return Detections(found.boxes, found.scores, labels)[labels >= 0]
