"""Which parts of a picture a model of discoloured crowns cannot judge.

It needs true colour, and a forest whose living trees are green.
"""

import threading
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from wiltwatch.core.threads import cores
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.inference.card import BUNDLED, Card, Model, load_model
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.tiling import segment_picture

GROUND_MODEL = "ground"
CELL = 8
"""One verdict is given for each square of this many of the network's pixels."""
SMALLEST_PICTURE = 150
"""A picture with a shorter side may show one crown alone, so its colours say nothing."""
SMALLEST_REGION, SMALLEST_SHARE = 5000, 0.5
"""A region is left unjudged if it has so many square metres, or this share of the imagery. A
smaller patch of red or bare crowns may be an outbreak, so it is searched."""
REFUSED_SHARE = 1 / 3
"""Imagery is refused if this much of it is grey or infrared."""
_AROUND = 25
"""The colours of a cell are judged among so many cells in each direction: 40 m at 0.2 m."""
_USUAL_PIXEL = 0.2
_GREEN_ENOUGH, _FEWEST_CELLS = 0.35, 64
_LOCK = threading.Lock()


class CellKind(IntEnum):
    """What a cell shows: the verdict on it."""

    EMPTY = 0
    JUDGED = 1
    OUT_OF_SEASON = 2
    GREY = 3
    INFRARED = 4


class _Shares(NamedTuple):
    """For each cell, the share of the pixels around it that have each kind of colour."""

    grey: np.ndarray
    magenta: np.ndarray
    foliage: np.ndarray
    green: np.ndarray


def judge_ground(card: Card, pixels: np.ndarray, imaged: np.ndarray | None = None) -> np.ndarray:
    """Return a `CellKind` for each cell of 8-bit RGB pixels, which have the network's scale."""
    verdicts, green = _by_colour(pixels, imaged)
    doubtful = (verdicts == CellKind.JUDGED) & (green < _GREEN_ENOUGH)
    if doubtful.sum() >= _FEWEST_CELLS:  # a green forest never loads the second network
        unlike = _out_of_season(card, pixels, verdicts.shape)
        verdicts[unlike & (verdicts == CellKind.JUDGED)] = CellKind.OUT_OF_SEASON
    return verdicts


def unjudged_regions(card: Card, pixels: np.ndarray) -> np.ndarray:
    """Mark the cells of a picture that lie in a large region that cannot be judged."""
    if not card.checks_ground or min(pixels.shape[:2]) < SMALLEST_PICTURE:
        return np.zeros((1, 1), bool)
    verdicts = judge_ground(card, pixels)
    _, regions, stats, _ = cv2.connectedComponentsWithStats((verdicts > CellKind.JUDGED).view("u1"))
    least = SMALLEST_REGION / (CELL * _metres(card)) ** 2
    least = min(least, SMALLEST_SHARE * int(np.count_nonzero(verdicts)))
    large = np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= least) + 1
    return np.isin(regions, large)


def count_verdicts(verdicts: np.ndarray) -> np.ndarray:
    """Return how many cells have each `CellKind`."""
    return np.bincount(verdicts.ravel(), minlength=len(CellKind))


def unjudged_share(counts: np.ndarray) -> float:
    """Return the share of the imaged cells that cannot be judged."""
    return float(counts[CellKind.OUT_OF_SEASON :].sum() / max(counts[CellKind.JUDGED :].sum(), 1))


def refusal(name: object, counts: np.ndarray) -> str | None:
    """Return why imagery with these counts of verdicts cannot be used, if it cannot."""
    grey, infrared = counts[CellKind.GREY], counts[CellKind.INFRARED]
    if grey + infrared <= REFUSED_SHARE * counts[CellKind.JUDGED :].sum():
        return None
    if grey > infrared:
        return (
            f"{name} is grey: its red, green and blue are equal. This model tells a dead crown by "
            "its colour, and would miss most of them. Use imagery in true colour, or train a "
            "model on imagery like this."
        )
    return (
        f"{name} looks like colour infrared, in which living trees are red. This model needs true "
        "colour. Use imagery in true colour, or name its bands with --bands if it has red, green "
        "and blue. If it is true colour, add --all-ground."
    )


def picture_refusal(name: object, pixels: np.ndarray) -> str | None:
    """Return why one picture, at the network's scale, cannot be used, if it cannot."""
    if min(pixels.shape[:2]) < SMALLEST_PICTURE:
        return None
    red, green, blue = cells_of(pixels).transpose(2, 0, 1)
    if np.mean((green > red) & (green > blue)) > 0.5:  # the quick answer for most forest
        return None
    return refusal(name, count_verdicts(_by_colour(pixels, None)[0]))


def cells_of(pixels: np.ndarray) -> np.ndarray:
    """Return one pixel of each cell."""
    return pixels[CELL // 2 :: CELL, CELL // 2 :: CELL]


def _by_colour(pixels: np.ndarray, imaged: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the verdicts that colour alone gives, and the share of green around each cell."""
    colours = cells_of(pixels).astype(np.float32)
    shown = colours.max(axis=2) > 0 if imaged is None else cells_of(imaged)
    verdicts = np.where(shown, CellKind.JUDGED, CellKind.EMPTY).astype(np.uint8)
    if not shown.any():
        return verdicts, np.zeros(shown.shape)
    shares = _shares(colours, shown)
    verdicts[shown & (shares.magenta > 0.3) & (shares.foliage < 0.05)] = CellKind.INFRARED
    verdicts[shown & (shares.grey > 0.95)] = CellKind.GREY
    return verdicts, shares.green


def _shares(colours: np.ndarray, shown: np.ndarray) -> _Shares:
    red, green, blue = cv2.split(colours)
    light, redness, yellowness = (red + green + blue) / 3, red - green, green - blue
    kinds = (
        (np.abs(redness) <= 1) & (np.abs(yellowness) <= 1),
        (redness > 0.15 * light) & (yellowness < 0.25 * redness),
        (redness < 0) & (yellowness > 0.1 * light),
        (redness < -0.02 * light) & (yellowness > 0),
    )
    lit = shown & (light > 15) & (light < 245)  # deep shadow and glare have no colour
    planes = cv2.merge([(kind & lit).astype(np.float32) for kind in kinds])
    around = (_AROUND, _AROUND)
    counted = np.maximum(cv2.blur(lit.astype(np.float32), around), 0.05)
    return _Shares(*(plane / counted for plane in cv2.split(cv2.blur(planes, around))))


def _out_of_season(card: Card, pixels: np.ndarray, cells: tuple[int, ...]) -> np.ndarray:
    """Mark the cells that the bundled mask model takes for autumn, leafless or snowy forest."""
    with _LOCK:
        model, engine = _ground_model()
    height, width = pixels.shape[:2]
    scale = model.card.picture_scale(width, height, _metres(card))
    size = scaled_size(width, height, scale)
    scores = segment_picture(engine, model.card, resize(pixels, *size), size)[0]
    scores = cv2.resize(scores, cells[::-1], interpolation=cv2.INTER_AREA)
    return cv2.blur(scores, (7, 7)) >= model.card.threshold


def _metres(card: Card) -> float:
    return card.resolution / card.scale if card.resolution else _USUAL_PIXEL


@cache
def _ground_model() -> tuple[Model, Engine]:
    from wiltwatch.inference.engines.cpu import CpuEngine

    model = load_model(BUNDLED / GROUND_MODEL)
    return model, CpuEngine(model, cores())
