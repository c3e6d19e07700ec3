"""The data set and its samples, into which every label format is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wiltwatch.tasks import BOXES, KINDS, Kind, Task

SPLITS = ("train", "val", "test")
UNSPLIT = "all"
SYNTHESISED = ".rf.synth"
"""In the name of a tile with added plants, which come from the whole of a train split."""
UNLABELLED = 255
"""In a mask, ground that is neither learnt from nor scored."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its boxes; a background picture has none.

    A picture with a mask has a box around each region, and a chip has one that fills it, so that
    grouping, splitting and checking serve every task.
    """

    image: Path
    width: int
    height: int
    boxes: np.ndarray
    """(n, 4) float32 xmin, ymin, xmax, ymax, in pixels of the upright picture."""
    labels: np.ndarray
    """(n,) int64 indices into the data set's classes."""
    regions: Callable[[], np.ndarray] | None = None
    """Reads (height, width) int32: 1 in the first box's region, 0 in none, -1 if unlabelled."""
    bands: tuple[str, ...] | None = None
    """The user's names for all the picture's bands, in place of its own."""

    def mask(self) -> np.ndarray:
        """Return (height, width) bytes: 0 for background, 1 for the first class, or UNLABELLED."""
        assert self.regions is not None
        return self.classes_of(self.regions())

    def classes_of(self, regions: np.ndarray) -> np.ndarray:
        """Return the `mask` of regions that have been read already."""
        return np.array([0, *(self.labels + 1), UNLABELLED], np.uint8)[regions]


def count_labels(samples: list[Sample]) -> int:
    """Count the boxes, regions or chips of some pictures."""
    return sum(len(sample.labels) for sample in samples)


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
    task: Task = BOXES.name

    @property
    def kind(self) -> Kind:
        """The kind of model that its labels train."""
        return KINDS[self.task]

    @property
    def samples(self) -> list[Sample]:
        """The pictures of every split, in order."""
        return [sample for samples in self.splits.values() for sample in samples]
