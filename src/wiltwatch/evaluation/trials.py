"""What a comparison knows of one model, or one tool's predictions."""

import csv
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.formats.labels import read_text
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import HISTORY, Card, Model, bundled_names, load_model
from wiltwatch.inference.engine import FEWEST_IMAGES_FOR_CUDA, open_engine
from wiltwatch.inference.pictures import read_inputs
from wiltwatch.tasks import BOXES, Kind

CONVERGED = 0.95
"""A run has converged when its metric on val first reaches this share of its best."""
TIMED_SECONDS = 1.0


Figures = dict[str, float | None]
"""By name; None where a figure is not known."""


class Scored(ABC):
    """A model's or a tool's answers on a set of pictures."""

    samples: list[Sample]
    threshold: float | None
    """Chosen on val; None for predictions that cover no val picture."""
    model: Model | None
    fold: int | None

    @property
    def kind(self) -> Kind:
        """The kind of model. Other tools' predictions are boxes."""
        return self.model.card.kind if self.model else BOXES

    @abstractmethod
    def shares(self) -> Figures:
        """Return the kind's figures."""

    @abstractmethod
    def weighted(self, weights: np.ndarray) -> float:
        """Return the kind's metric with each picture repeated so often; NaN if none counts."""

    @property
    def training(self) -> dict[str, Any]:
        """The card's record of the run, where there is one."""
        return self.model.card.training if self.model else {}

    @cached_property
    def history(self) -> np.ndarray:
        """A row for each validation, with the epoch, the loss and the metric on val."""
        path = self.model and self.model.folder / HISTORY
        if not (path and path.is_file() and self.training.keys() >= {"batch", "pictures"}):
            return np.empty((0, 3))
        try:
            lines = csv.DictReader(read_text(path).splitlines())
            keys = ("step", "loss", self.kind.metric)
            scored = self.kind.metric in (lines.fieldnames or keys)  # not if val was too small
            rows = [[float(line[key]) for key in keys] for line in lines if scored]
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise WiltwatchError(f"{path} is damaged ({error}). Restore or remove it.") from error
        epochs = self.training["batch"] / self.training["pictures"]
        return np.array(rows).reshape(-1, 3) * (epochs, 1, 1)

    def epochs_to_converge(self) -> float | None:
        """Return the epoch of the first validation that came near the best one."""
        epochs, _, score = self.history.T
        return float(epochs[(score >= CONVERGED * score.max()).argmax()]) if score.any() else None

    def start(self) -> str:
        """Say which weights training began with."""
        if "start" not in self.training:
            return "unknown"
        start = str(self.training["start"] or "random")
        if len(start) == 64 and start.isalnum():  # a model's SHA-256
            names = [name for name in bundled_names() if load_model(name).digest() == start]
            start = f"bundled {names[0]}" if names else f"trained model {start[:8]}"
        elif start != "random":
            start = f"pretrained {start.partition('.')[0]}"
        return f"{start}, with a teacher" if self.training.get("teacher") else start


@dataclass(frozen=True, eq=False)
class Trial(Scored):
    """Detections, numbered by the data set's classes."""

    samples: list[Sample]
    found: list[Detections]
    classes: int
    threshold: float | None
    model: Model | None = None
    fold: int | None = None

    @cached_property
    def matches(self) -> Matches:
        """Which detections are hits."""
        return Matches.of(self.found, self.samples, self.classes)

    def shares(self) -> Figures:
        scores = vars(self.matches.mean_scores(self.threshold or 0))
        unknown = ("precision", "recall", "f1") if self.threshold is None else ()
        return {key: None if key in unknown else scores[key] for key in BOXES.figures}

    def weighted(self, weights: np.ndarray) -> float:
        return self.matches.weighted_ap50(weights)


@dataclass(frozen=True, eq=False)
class CountedTrial(Scored):
    """A segmenter's or a classifier's answers, as counts that add up over the pictures."""

    samples: list[Sample]
    counts: Any
    """(pictures, counts), dense or sparse."""
    figures_of: Callable[[np.ndarray, Card], Figures]
    """Works the figures out from the summed counts."""
    threshold: float
    model: Model
    fold: int | None

    def shares(self) -> Figures:
        return self._figures(np.ones(len(self.samples)))

    def weighted(self, weights: np.ndarray) -> float:
        score = self._figures(weights)[self.kind.metric]
        return np.nan if score is None else score

    def _figures(self, weights: np.ndarray) -> Figures:
        return self.figures_of(weights @ self.counts, self.model.card)


def make_trial(
    found: Mapping[Path, Detections],
    dataset: Dataset,
    split: str,
    model: Model | None = None,
    fold: int | None = None,
) -> Trial:
    """Return a trial with its threshold chosen on val. Pictures not in `found` have no boxes."""
    val, samples, classes = dataset.splits["val"], dataset.splits[split], len(dataset.classes)
    on_val, on_split = (
        [found.get(sample.image, Detections.join([])) for sample in part] for part in (val, samples)
    )
    covered = any(sample.image in found for sample in val)
    threshold = Matches.of(on_val, val, classes).best_threshold() if covered else None
    return Trial(samples, on_split, classes, threshold, model, fold)


def measure_speed(
    model: Model, samples: Sequence[Sample], resolution: float | None
) -> tuple[float, str]:
    """Return pictures a second and the engine, from the network's inputs to its answers."""
    card, count = model.card, FEWEST_IMAGES_FOR_CUDA
    engine, jobs = open_engine(model, count), []
    for sample in (samples[i * len(samples) // count] for i in range(count)):
        size = sample.width, sample.height
        inputs = read_inputs(
            card, sample.image, card.picture_scale(*size, resolution), sample.bands
        )
        job, pictures = model.predictor.timed_job(engine, inputs, size)
        jobs.append(job)
    return pictures * jobs_per_second(jobs), engine.name


def jobs_per_second(jobs: Sequence[Callable[[], object]]) -> float:
    """Time passes over the jobs, from a thread on each core."""
    passes: list[float] = []
    while len(passes) < 3 or sum(passes[1:]) < TIMED_SECONDS:  # the first pass warms up
        began = time.perf_counter()
        list(in_threads(lambda job: job(), jobs))
        passes.append(time.perf_counter() - began)
    return len(jobs) / float(np.median(passes[1:]))
