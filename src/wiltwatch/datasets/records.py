"""What every label format is read into."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SPLITS = ("train", "val", "test")
UNSPLIT = "all"


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its boxes; a background picture has none."""

    image: Path
    width: int
    height: int
    boxes: np.ndarray
    """(n, 4) float32 xmin, ymin, xmax, ymax, in pixels of the upright picture."""
    labels: np.ndarray
    """(n,) int64 indices into the data set's classes."""


@dataclass(frozen=True)
class Problem:
    """A label or picture that cannot be used as it stands."""

    file: Path
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled pictures by split: `train`, `val` and `test`, or `all` if it is not split."""

    root: Path
    classes: list[str]
    splits: dict[str, list[Sample]]
    resolution: float | None = None
    """Metres a pixel, where the data set records it."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    """Harmless oddities, such as a repeated box, and what was done about each."""

    @property
    def samples(self) -> list[Sample]:
        """The pictures of every split, in order."""
        return [sample for samples in self.splits.values() for sample in samples]
