"""What a comparison knows of one model, or one tool's predictions."""

import csv
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.labels import read_text
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.chips import chip_figures, chip_pairs
from wiltwatch.evaluation.evaluate import for_model
from wiltwatch.evaluation.masks import choose_threshold, count_masks, mask_figures
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import HISTORY, Model, bundled_names, load_model
from wiltwatch.inference.engine import FEWEST_IMAGES_FOR_CUDA, open_engine
from wiltwatch.inference.pictures import CHIP_BATCH, detect_files, read_inputs
from wiltwatch.inference.tiling import detect_picture, segment_picture
from wiltwatch.tasks import METRICS, SHARES, Task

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
    def task(self) -> Task:
        """Other tools' predictions are boxes."""
        return self.model.card.task if self.model else "detect"

    @abstractmethod
    def shares(self) -> Figures:
        """Return the task's `SHARES`."""

    @abstractmethod
    def weighted(self, weights: np.ndarray) -> float:
        """Return the task's metric with each picture repeated so often; NaN if none counts."""

    @property
    def training(self) -> dict[str, Any]:
        """The card's record of the run, where there is one."""
        return self.model.card.training if self.model else {}

    @cached_property
    def history(self) -> np.ndarray:
        """(validations, 3): the epoch, the loss and the metric on val."""
        path = self.model and self.model.folder / HISTORY
        if not (path and path.is_file() and self.training.keys() >= {"batch", "pictures"}):
            return np.empty((0, 3))
        try:
            lines = csv.DictReader(read_text(path).splitlines())
            rows = [
                [float(line[k]) for k in ("step", "loss", METRICS[self.task])] for line in lines
            ]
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
        return {key: None if key in unknown else scores[key] for key in SHARES["detect"]}

    def weighted(self, weights: np.ndarray) -> float:
        return self.matches.weighted_ap50(weights)


@dataclass(frozen=True, eq=False)
class CountedTrial(Scored):
    """A segmenter's or a classifier's answers, as counts that add up over the pictures."""

    samples: list[Sample]
    counts: Any
    """(pictures, counts), dense or sparse."""
    threshold: float
    model: Model
    fold: int | None

    def shares(self) -> Figures:
        return self._figures(np.ones(len(self.samples)))

    def weighted(self, weights: np.ndarray) -> float:
        score = self._figures(weights)[METRICS[self.task]]
        return np.nan if score is None else score

    def _figures(self, weights: np.ndarray) -> Figures:
        figures = mask_figures if self.task == "segment" else chip_figures
        return figures(weights @ self.counts, self.model.card)


def model_trial(
    model: Model, dataset: Dataset, split: str, fold: int | None, progress: Progress
) -> Scored:
    """Run a model on val, for its threshold, and on `split`."""
    if model.card.task != "detect":
        return _counted_trial(model, for_model(dataset, model), split, fold, progress)
    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    renumber = np.array([numbers.get(class_key(name), -1) for name in model.card.classes])
    paths = list(dict.fromkeys(s.image for name in ("val", split) for s in dataset.splits[name]))
    found = {}
    every = detect_files(model, paths, dataset.resolution, progress, dataset.samples[0].bands)
    for path, one in zip(paths, every, strict=True):
        labels = renumber[one.labels]
        found[path] = Detections(one.boxes, one.scores, labels)[labels >= 0]
    return make_trial(found, dataset, split, model, fold)


def _counted_trial(
    model: Model, dataset: Dataset, split: str, fold: int | None, progress: Progress
) -> CountedTrial:
    samples, card = dataset.splits[split], model.card
    if card.task == "classify":
        cells = (np.arange(len(samples)), chip_pairs(model, samples, progress))
        counts = sparse.csr_array(
            (np.ones(len(samples)), cells), (len(samples), len(card.classes) ** 2)
        )
        return CountedTrial(samples, counts, card.threshold, model, fold)
    threshold = choose_threshold(model, dataset.splits["val"], dataset.resolution, progress)
    counts = count_masks(model, samples, threshold, dataset.resolution, progress)
    return CountedTrial(samples, counts, threshold, model, fold)


def make_trial(
    found: Mapping[Path, Detections],
    dataset: Dataset,
    split: str,
    model: Model | None = None,
    fold: int | None = None,
) -> Trial:
    """Choose the threshold on val. A picture that is not in `found` has no detections."""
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
    engine, each = open_engine(model, count), CHIP_BATCH if card.chip else 1
    run = detect_picture if card.task == "detect" else segment_picture
    jobs = []
    for sample in (samples[i * len(samples) // count] for i in range(count)):
        size = sample.width, sample.height
        pixels = read_inputs(
            card, sample.image, card.picture_scale(*size, resolution), sample.bands
        )
        jobs.append(
            partial(engine.scores, np.stack([pixels] * each))
            if card.chip
            else partial(run, engine, card, pixels, size)
        )
    return each * jobs_per_second(jobs), engine.name


def jobs_per_second(jobs: Sequence[Callable[[], object]]) -> float:
    """Time passes over the jobs, from a thread on each core."""
    passes: list[float] = []
    while len(passes) < 3 or sum(passes[1:]) < TIMED_SECONDS:  # the first pass warms up
        began = time.perf_counter()
        list(in_threads(lambda job: job(), jobs))
        passes.append(time.perf_counter() - began)
    return len(jobs) / float(np.median(passes[1:]))
