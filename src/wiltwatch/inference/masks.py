"""From a segmenter's probabilities to classes, and to a verdict on a tree."""

import numpy as np

from wiltwatch.inference.card import Card

DISEASED_SHARE = 0.1
"""A partly diseased crown is a diseased tree, once this much of it is so."""


def suspicion(scores: np.ndarray, card: Card) -> np.ndarray:
    """Sum (classes, ...) probabilities over the classes that a survey lists."""
    targets = card.targets
    return scores[targets[0]] if len(targets) == 1 else scores[targets].sum(axis=0)


def label_pixels(scores: np.ndarray, card: Card, threshold: float) -> np.ndarray:
    """Turn (classes, height, width) into bytes: 0 for background, and 1 for the first class.

    A pixel whose suspicion reaches the threshold takes the likeliest listed class. Any other takes
    the likeliest of the look-alikes and the background.
    """
    suspect = suspicion(scores, card) >= threshold
    if len(scores) == 1:
        return suspect.view(np.uint8)
    targets = card.targets
    others = [index for index in range(len(scores)) if index not in targets]
    unlisted = _likeliest(scores, others, 1 - scores.sum(axis=0))
    return np.where(suspect, _likeliest(scores, targets, np.full_like(scores[0], -1)), unlisted)


def crown_score(values: np.ndarray, share: float = DISEASED_SHARE) -> float:
    """Return the suspicion that this share of a crown's pixels reaches.

    A tree's score thus reaches a threshold just when that share of its crown does.
    """
    rank = len(values) - max(1, int(np.ceil(share * len(values) - 1e-9)))
    return float(np.partition(values, rank)[rank])


def _likeliest(scores: np.ndarray, among: list[int], best: np.ndarray) -> np.ndarray:
    """Return the class, from 1, that most exceeds `best`, or 0. `argmax` is slow across planes."""
    labels = np.zeros(best.shape, np.uint8)
    for index in among:
        np.maximum(labels, (scores[index] > best) * np.uint8(index + 1), out=labels)
        best = np.maximum(best, scores[index])
    return labels
