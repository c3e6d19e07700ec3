"""What a comparison knows of one model, or one tool's predictions."""

import csv
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wiltwatch.boxes import Detections
from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.labels import read_text
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.imagery.pictures import read_picture
from wiltwatch.inference.card import HISTORY, Model, bundled_names, load_model
from wiltwatch.inference.engine import FEWEST_IMAGES_FOR_CUDA, open_engine
from wiltwatch.inference.pictures import detect_files
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.progress import Progress
from wiltwatch.threads import in_threads

CONVERGED = 0.95
"""A run has converged when its AP50 on val first reaches this share of its best."""
TIMED_SECONDS = 1.0


class Validation(msgspec.Struct):
    """A row of a model's history."""

    step: int
    loss: float
    ap50: float


@dataclass(frozen=True, eq=False)
class Trial:
    """Detections on a set of pictures, numbered by the data set's classes."""

    samples: list[Sample]
    found: list[Detections]
    classes: int
    threshold: float | None
    """Chosen on val; None for predictions that cover no val picture."""
    model: Model | None = None
    fold: int | None = None

    @cached_property
    def matches(self) -> Matches:
        """Which detections are hits."""
        return Matches.of(self.found, self.samples, self.classes)

    @property
    def training(self) -> dict[str, Any]:
        """The card's record of the run, where there is one."""
        return self.model.card.training if self.model else {}

    @cached_property
    def history(self) -> np.ndarray:
        """(validations, 3): the epoch, the loss and AP50 on val."""
        path = self.model and self.model.folder / HISTORY
        if not (path and path.is_file() and self.training.keys() >= {"batch", "pictures"}):
            return np.empty((0, 3))
        try:
            lines = list(csv.DictReader(read_text(path).splitlines()))
            rows = msgspec.convert(lines, list[Validation], strict=False)
        except (msgspec.ValidationError, csv.Error) as error:
            raise WiltwatchError(f"{path} is damaged ({error}). Restore or remove it.") from error
        epochs = self.training["batch"] / self.training["pictures"]
        return np.array([(row.step * epochs, row.loss, row.ap50) for row in rows]).reshape(-1, 3)

    def epochs_to_converge(self) -> float | None:
        """Return the epoch of the first validation that came near the best one."""
        epochs, _, ap50 = self.history.T
        return float(epochs[(ap50 >= CONVERGED * ap50.max()).argmax()]) if ap50.any() else None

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


def model_trial(
    model: Model, dataset: Dataset, split: str, fold: int | None, progress: Progress
) -> Trial:
    """Run a model on val, for its threshold, and on `split`."""
    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    renumber = np.array([numbers.get(class_key(name), -1) for name in model.card.classes])
    paths = list(dict.fromkeys(s.image for name in ("val", split) for s in dataset.splits[name]))
    found = {}
    every = detect_files(model, paths, dataset.resolution, progress)
    for path, one in zip(paths, every, strict=True):
        labels = renumber[one.labels]
        found[path] = Detections(one.boxes, one.scores, labels)[labels >= 0]
    return make_trial(found, dataset, split, model, fold)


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
    """Return pictures a second and the engine, from pixels at the network's scale to boxes."""
    card, count = model.card, FEWEST_IMAGES_FOR_CUDA
    engine = open_engine(model, count)
    jobs = []
    for sample in (samples[i * len(samples) // count] for i in range(count)):
        size = sample.width, sample.height
        jobs.append((read_picture(sample.image, card.picture_scale(*size, resolution)), size))
    passes: list[float] = []
    while len(passes) < 3 or sum(passes[1:]) < TIMED_SECONDS:  # the first pass warms up
        began = time.perf_counter()
        list(in_threads(lambda job: detect_picture(engine, card, *job), jobs))
        passes.append(time.perf_counter() - began)
    return count / float(np.median(passes[1:])), engine.name
