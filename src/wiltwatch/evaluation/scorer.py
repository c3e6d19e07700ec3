"""What scoring asks of boxes, masks and chips alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wiltwatch.core.progress import Progress
from wiltwatch.datasets.records import Dataset
from wiltwatch.evaluation.class_map import ClassMap
from wiltwatch.evaluation.trials import Scored
from wiltwatch.inference.card import Model


@dataclass(frozen=True)
class Scorer(ABC):
    """Scores one model on a data set. For `report`, it must be numbered by the model's classes."""

    model: Model
    dataset: Dataset
    resolution: float | None
    progress: Progress
    by_centre: bool = False
    rename: ClassMap = field(default_factory=ClassMap)
    """How a detector's boxes are matched, and how its classes are renamed."""

    @abstractmethod
    def report(self, split: str, threshold: float | None, pictures: Path | None) -> Any:
        """Return a dataclass of figures with a `threshold`: the one given, or else the best.

        `pictures` is a folder in which to draw the confusion matrix and the worst mistakes.
        """

    @abstractmethod
    def trial(self, split: str, fold: int | None) -> Scored:
        """Choose the threshold on val, and return the answers on `split` for a comparison."""
