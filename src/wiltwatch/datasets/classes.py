"""Class names, matched whatever their letter case."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError

DEFAULT_CLASS = "diseased"


def class_key(name: str) -> str:
    """Return what two spellings of one class have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def is_background(name: str) -> bool:
    """Tell whether a mask's class is the ground between the plants."""
    return class_key(name).strip("_") in ("background", "bg", "背景")


def is_unlabelled(name: str) -> bool:
    """Tell whether a mask's class is ground that nobody has judged."""
    return class_key(name).strip("_") in ("ignore", "ignored", "void", "unlabelled", "unlabeled")


class ClassList:
    """Numbers classes in the order they are added, and keeps each one's first spelling."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def add(self, name: str) -> int:
        """Return a class's number, giving a new class the next one."""
        number = self._numbers.setdefault(class_key(name), len(self.names))
        if number == len(self.names):
            self.names.append(" ".join(name.split()))
        return number

    def extend(self, names: Iterable[str]) -> None:
        """Add several classes."""
        for name in names:
            self.add(name)


def with_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Return the data set numbered by another list of classes, such as a model's.

    Raises:
        WiltwatchError: If a class that has boxes is not among `names`.
    """
    numbers = {class_key(name): number for number, name in enumerate(names)}
    new = np.array([numbers.get(class_key(name), -1) for name in dataset.classes], np.int64)
    used = {label for sample in dataset.samples for label in sample.labels.tolist()}
    if missing := [dataset.classes[label] for label in sorted(used) if new[label] < 0]:
        raise WiltwatchError(
            f"{dataset.root} has {dataset.kind.units} of "
            f"{', '.join(map(repr, missing))}, but the model's classes "
            f"are {', '.join(map(repr, names))}. Rename the classes in the data set, or train a "
            "model on it."
        )
    splits = {
        split: [replace(sample, labels=new[sample.labels]) for sample in samples]
        for split, samples in dataset.splits.items()
    }
    return replace(dataset, classes=list(names), splits=splits)
