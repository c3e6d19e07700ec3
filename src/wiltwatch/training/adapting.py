"""A model of crowns adapted to a new forest from a few of its trees."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from wiltwatch.datasets.records import Dataset, Sample, count_labels
from wiltwatch.inference.card import MAX_SCALE, Card, Model
from wiltwatch.inference.crowns.ground import count_verdicts, judge_ground, unjudged_share
from wiltwatch.inference.pictures import read_inputs
from wiltwatch.training.settings import TrainSettings

FEW_TREES = 200
STEPS, BATCH, CROP = 400, 12, 176
SHARE = 0.5
"""How far the weights that are kept go from the first ones to the trained ones."""
_PICTURES_JUDGED, _MOST_UNJUDGED = 24, 0.1


def adapts(settings: TrainSettings, dataset: Dataset, start: Model | None) -> bool:
    """Tell whether a model of crowns is to learn a new forest from a few of its trees.

    The class may have any name, if a known resolution shows that the pictures are from above.
    """
    if start is None or not start.card.crowns or len(dataset.classes) > 1:
        return False
    from_above = settings.resolution is not None or dataset.classes == start.card.classes
    return from_above and count_labels(dataset.splits["train"]) < FEW_TREES


def with_sizes(settings: TrainSettings, start: Card, sample: Sample) -> TrainSettings:
    """Keep the first model's scale, since a few trees cannot teach it another."""
    own = min(start.picture_scale(sample.width, sample.height, settings.resolution), MAX_SCALE)
    return replace(settings, scale=settings.scale or own, crop=settings.crop or CROP)


def inherit(card: Card, start: Card, train: list[Sample]) -> Card:
    """Give a card what still holds of the model that it continues."""
    card = msgspec.structs.replace(card, threshold=start.threshold)
    if card.spectra or not start.crowns:
        return card
    checks_ground = start.checks_ground and _all_judged(card, train)
    return msgspec.structs.replace(card, crowns=True, checks_ground=checks_ground)


def _all_judged(card: Card, train: list[Sample]) -> bool:
    """Tell whether the ground check accepts the pictures. It must not refuse what was taught."""
    some = train[:: math.ceil(len(train) / _PICTURES_JUDGED)]
    pictures = (read_inputs(card, sample.image, card.scale, sample.bands) for sample in some)
    counts = np.sum([count_verdicts(judge_ground(card, pixels)) for pixels in pictures], axis=0)
    return unjudged_share(counts) < _MOST_UNJUDGED
