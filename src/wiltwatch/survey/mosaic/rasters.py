"""The class raster and the probability raster of a mask or chip survey."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.cog.writer import RasterGrid, write_cog
from wiltwatch.inference.card import Card
from wiltwatch.store.records import CLASS_RASTER, PROBABILITY_RASTER
from wiltwatch.survey.mosaic.canvas import EMPTY

RASTERS = [CLASS_RASTER, PROBABILITY_RASTER]
_WARM = ((230, 40, 40), (255, 150, 0), (220, 60, 200), (255, 220, 60), (150, 70, 20))
_COOL = ((70, 130, 200), (150, 150, 150), (90, 200, 210), (190, 180, 140), (130, 110, 190))
_GREEN = (50, 150, 70)


def check_classes(card: Card) -> None:
    """Refuse a model whose classes do not fit in a byte."""
    if len(card.classes) >= EMPTY:
        raise WiltwatchError(
            f"The model has {len(card.classes)} classes. Train one with at most {EMPTY - 1}."
        )


def to_percent(probability: np.ndarray) -> np.ndarray:
    """Round a plane of probabilities to bytes from 0 to 100."""
    return np.minimum(cv2.convertScaleAbs(probability, alpha=100), 100)


@contextmanager
def write_rasters(
    folder: Path, grid: RasterGrid, card: Card
) -> Iterator[Callable[[int, int, np.ndarray, np.ndarray], None]]:
    """Yield a function that takes a window's column, row, classes and percentages."""
    warm, cool = cycle(_WARM), cycle(_COOL)
    colours: dict[int, tuple[int, ...]] = {0: (235, 235, 228)}
    for value, name in enumerate(card.classes, 1):
        other = _GREEN if name in card.healthy else next(cool)
        colours[value] = other if name in card.look_alikes else next(warm)
    legend = {"classes": json.dumps(dict(enumerate(["background", *card.classes])))}
    with (
        write_cog(
            *(folder / CLASS_RASTER, grid, ["class"], np.uint8),
            nodata=EMPTY,
            resampling="nearest",
            colours=colours,
            tags=legend,
        ) as classes,
        write_cog(
            folder / PROBABILITY_RASTER, grid, ["probability"], "B", nodata=EMPTY, scales=[0.01]
        ) as probability,
    ):

        def write(column: int, row: int, labels: np.ndarray, percent: np.ndarray) -> None:
            classes.write(column, row, labels)
            probability.write(column, row, percent)

        yield write
