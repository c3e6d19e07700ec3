"""Class names, matched whatever their letter case."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError

DEFAULT_CLASS = "diseased"
_CLASS_FIELD = re.compile(
    r"(tree|crown)?(class|label|category|status|health|condition)(name|id)?|cls|klasse|classe"
    r"|clase|类别|分类|标签|状态|健康状况"
)
_HEALTH = re.compile(
    r"(?<![a-z])(is)?(dead|alive|live|living|healthy|sick|diseased?|infected|damaged?|stage"
    r"|severity|vigou?r|mortality|type|code)(?![a-z])|健康|正常|枯|死|病|等级|类型"
)
"""A field with such a name may tell sick trees from sound ones, also by numbers or blanks."""
_FEW_CLASSES = 12


def class_key(name: str) -> str:
    """Return what two spellings of one class have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def is_background(name: str) -> bool:
    """Tell whether a mask's class is the ground between the plants."""
    return class_key(name).strip("_") in ("background", "bg", "背景")


def is_unlabelled(name: str) -> bool:
    """Tell whether a mask's class is ground that nobody has judged."""
    return class_key(name).strip("_") in ("ignore", "ignored", "void", "unlabelled", "unlabeled")


def choose_class_field(fields: Mapping[str, Sequence[str]]) -> tuple[str | None, list[str]]:
    """Return the field that holds the class, or else the fields that a person must choose among.

    Both are empty if no field looks like a class: one named so, one about health that varies, or
    words that repeat.
    """
    named, repeating = [], []
    for name, values in fields.items():
        key, distinct = re.sub(r"[\s_-]", "", class_key(name)), set(map(class_key, values)) - {""}
        if key == "class":
            return name, []
        has_words = any(not re.fullmatch(r"[-+.,:/\dtz ]*", value) for value in distinct)
        if _CLASS_FIELD.fullmatch(key):
            if 0 < len(distinct) <= max(_FEW_CLASSES, len(values) // 2):  # or it names each tree
                named.append((name, has_words, len(distinct) > 1))
        elif len(distinct) <= _FEW_CLASSES and len(set(map(class_key, values))) > 1:
            about_health = any(map(_HEALTH.search, [class_key(name), *distinct]))
            if about_health or (has_words and 1 < len(distinct) <= len(values) // 2):
                repeating.append(name)
    # A name is better than its number, and a field that varies is better than one that does not.
    best = max((rank for _, *rank in named), default=None)
    chosen = [name for name, *rank in named if rank == best]
    if best and not best[1]:
        chosen += repeating + [name for name, _, varies in named if varies]
    if len(chosen) == 1:
        return chosen[0], []
    return None, chosen or repeating


class ClassList:
    """Numbers classes in the order they are added, and keeps each one's first spelling."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def add(self, name: str) -> int:
        """Return a class's number, giving a new class the next one."""
        number = self._numbers.setdefault(class_key(name), len(self.names))
        if number == len(self.names):
            self.names.append(" ".join(unicodedata.normalize("NFC", name).split()))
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
            f"are {', '.join(map(repr, names))}. To score it, say which are the same with "
            f"`evaluate --class {missing[0]}={names[0]}`. Or train a model on it."
        )
    splits = {
        split: [replace(sample, labels=new[sample.labels]) for sample in samples]
        for split, samples in dataset.splits.items()
    }
    return replace(dataset, classes=list(names), splits=splits)
