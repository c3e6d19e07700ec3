"""Builds of a model beside the original: whether they say the same, and how fast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wiltwatch.core.threads import in_threads
from wiltwatch.evaluation.trials import jobs_per_second
from wiltwatch.inference.agreement import Answer, answer, count_agreement
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.engine import FEWEST_IMAGES_FOR_CUDA, open_engine
from wiltwatch.inference.engines.cpu import CpuEngine

SCORE_TOLERANCE = 0.02


@dataclass(frozen=True)
class BuildRun:
    """One model's answers and speed, on the engine that a survey here would use."""

    engine: str
    answers: list[Answer]
    per_second: float


def run_model(model: Model, images: Sequence[np.ndarray], timed: np.ndarray) -> BuildRun:
    """Run the model on each image, and measure its speed on every core with `timed`."""
    card, engine = model.card, open_engine(model, FEWEST_IMAGES_FOR_CUDA)
    answers = list(in_threads(lambda image: answer(engine, card, image), images))
    speed = jobs_per_second([lambda: answer(engine, card, timed)] * FEWEST_IMAGES_FOR_CUDA)
    return BuildRun(engine.name, answers, speed)


def agreement(card: Card, original: BuildRun, build: BuildRun) -> tuple[float | None, int]:
    """Return the share of verdicts that agree, if there are any, and how many there are."""
    pairs = zip(original.answers, build.answers, strict=True)
    agreed, verdicts = np.sum([count_agreement(card, *pair) for pair in pairs], axis=0).tolist()
    return agreed / verdicts if verdicts else None, verdicts


def same_outputs(original: Model, build: Model, image: np.ndarray) -> bool:
    """Compare every cell in float32, which shows a fault even where no plant is in view."""
    first, second = (CpuEngine(model, workers=1, exact=True) for model in (original, build))
    if not original.card.kind.gives_boxes:
        scores, own_scores = first.scores(image[None]), second.scores(image[None])
        return np.allclose(own_scores, scores, rtol=0, atol=SCORE_TOLERANCE)
    (scores, distances), (own_scores, own_distances) = first.raw(image), second.raw(image)
    return np.allclose(own_scores, scores, rtol=0, atol=SCORE_TOLERANCE) and np.allclose(
        own_distances, distances, rtol=0.05, atol=1
    )
