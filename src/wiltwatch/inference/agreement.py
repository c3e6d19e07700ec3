"""How far two engines give the same verdicts: on plants, on pixels or on chips."""

import numpy as np

from wiltwatch.geo.boxes import Detections, match
from wiltwatch.inference.card import Card
from wiltwatch.inference.decode import SAME_PLANT_IOU
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.masks import label_pixels, suspicion

CLOSE_CALL = 0.05
"""Scores this near each other agree, even on either side of the threshold."""

Answer = Detections | np.ndarray


def answer(engine: Engine, card: Card, image: np.ndarray) -> Answer:
    """Run a model of any kind on one input."""
    return engine(image) if card.kind.gives_boxes else engine.scores(image[None])[0]


def count_agreement(card: Card, first: Answer, second: Answer) -> tuple[int, int]:
    """Return how many verdicts agree, of how many. Background in both is no verdict."""
    if isinstance(first, Detections):
        assert isinstance(second, Detections)
        return _plants(first, second, card.threshold)
    assert isinstance(second, np.ndarray)
    close = np.abs(first - second).max(axis=0) <= CLOSE_CALL
    if card.kind.per_picture:
        a, b = (suspicion(scores, card) >= card.threshold for scores in (first, second))
        same = a == b and first.argmax() == second.argmax()
        return int(np.isfinite(second).all() and (close or same)), 1
    a, b = (label_pixels(scores, card, card.threshold) for scores in (first, second))
    judged = (a > 0) | (b > 0)
    return int((close | (a == b))[judged].sum()), int(judged.sum())


def _plants(first: Detections, second: Detections, threshold: float) -> tuple[int, int]:
    first, second = (found[found.scores >= threshold - CLOSE_CALL] for found in (first, second))
    partner = match(first.boxes, second.boxes, SAME_PLANT_IOU)
    a, b = first[partner >= 0], second[partner[partner >= 0]]
    both = np.minimum(a.scores, b.scores) >= threshold
    either = np.maximum(a.scores, b.scores) >= threshold
    agreed = either & (a.labels == b.labels) & (both | (np.abs(a.scores - b.scores) <= CLOSE_CALL))
    listed = (first.scores >= threshold).sum() + (second.scores >= threshold).sum() - both.sum()
    return int(agreed.sum()), int(listed)
