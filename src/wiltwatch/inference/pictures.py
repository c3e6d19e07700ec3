"""A model run over picture files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections
from wiltwatch.imagery.io.pictures import picture_size, read_bands, resize
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.imagery.spectral.scaling import imaged_values
from wiltwatch.inference.card import MAX_SCALE, Card, Model
from wiltwatch.inference.engine import Engine, open_engine
from wiltwatch.inference.masks import suspicion
from wiltwatch.inference.tiling import detect_picture, segment_picture

CHIP_BATCH = 16
_PICTURES_CHECKED = 8

Names = Sequence[str] | None
"""The user's names for all the pictures' bands, in place of their own."""
Result = TypeVar("Result")


def read_inputs(card: Card, path: Path, scale: float, bands: Names = None) -> np.ndarray:
    """Return what a model takes of a picture: resized by `scale`, or for a classifier to a chip."""
    pixels = read_bands(path, card.sources or RGB, bands, 1 if card.chip else scale)
    if card.chip:
        pixels = resize(pixels, card.chip, card.chip)
    if card.spectra is None and pixels.dtype != np.uint8:
        from wiltwatch.imagery.io.band_pictures import to_colours

        return to_colours(pixels)
    return card.inputs(pixels)


def map_files(
    work: Callable[[Engine, int, np.ndarray, tuple[int, int]], Result],
    model: Model,
    paths: Sequence[Path],
    resolution: float | None,
    bands: Names,
    progress: Progress,
) -> list[Result]:
    """Call `work` with the engine, and each picture's place in `paths`, inputs and own size."""
    card = model.card
    check_values(card, paths, bands)
    engine = open_engine(model, len(paths))

    def run(place: int) -> Result:
        size = picture_size(paths[place])
        scale = card.picture_scale(*size, resolution)
        if scale > MAX_SCALE:
            raise WiltwatchError(
                f"Pixels of {resolution:g} m are too coarse for a model trained at "
                f"{card.resolution:g} m. Give the resolution in metres, or use finer pictures."
            )
        return work(engine, place, read_inputs(card, paths[place], scale, bands), size)

    return map_threads(run, range(len(paths)), "Detecting", progress)


def detect_files(
    model: Model,
    paths: Sequence[Path],
    resolution: float | None,
    progress: Progress = silent,
    bands: Names = None,
) -> list[Detections]:
    """Return every candidate in each picture. `resolution` is theirs, in metres, where known."""

    def detect(engine: Engine, _: int, pixels: np.ndarray, size: tuple[int, int]) -> Detections:
        return detect_picture(engine, model.card, pixels, size)

    return map_files(detect, model, paths, resolution, bands, progress)


def classify_files(
    model: Model, paths: Sequence[Path], progress: Progress = silent, bands: Names = None
) -> np.ndarray:
    """Return (pictures, classes) probabilities."""
    check_values(model.card, paths, bands)
    batch = min(CHIP_BATCH, len(paths))
    starts = range(0, len(paths), batch)
    engine = open_engine(model, len(starts))

    def classify(first: int) -> np.ndarray:
        chips = [read_inputs(model.card, path, 1, bands) for path in paths[first : first + batch]]
        # A short last batch is filled up, since another shape would be compiled anew.
        return engine.scores(np.stack(chips + chips[:1] * (batch - len(chips))))[: len(chips)]

    return np.vstack(map_threads(classify, starts, "Classifying", progress))


def find_in_files(
    model: Model,
    paths: Sequence[Path],
    threshold: float,
    resolution: float | None,
    bands: Names,
    progress: Progress,
) -> list[Detections]:
    """Return what a model of any task finds at a threshold, as boxes."""
    card = model.card

    def patches(
        engine: Engine, place: int, pixels: np.ndarray, size: tuple[int, int]
    ) -> Detections:
        scores = segment_picture(engine, card, pixels, size)
        suspect = suspicion(scores, card)
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((suspect >= threshold).view("u1"))
        places = np.flatnonzero(numbers)
        owner, listed = (
            numbers.ravel()[places] - 1,
            scores[card.targets].reshape(len(card.targets), -1),
        )
        sums = np.array([np.bincount(owner, plane[places], len(stats) - 1) for plane in listed])
        corners, sides, area = stats[1:, :2], stats[1:, 2:4], stats[1:, 4]
        boxes = np.hstack([corners, corners + sides]).astype(float)
        return Detections(
            boxes, sums.sum(axis=0) / area, np.array(card.targets)[sums.argmax(axis=0)]
        )

    if card.task == "segment":
        return map_files(patches, model, paths, resolution, bands, progress)
    if card.task == "detect":
        every = detect_files(model, paths, resolution, progress, bands)
    else:
        every = [
            Detections(
                np.array([[0.0, 0, *picture_size(path)]]), row.max()[None], row.argmax()[None]
            )
            for path, row in zip(paths, classify_files(model, paths, progress, bands), strict=True)
        ]
    return [found[found.scores >= threshold] for found in every]


def check_values(card: Card, paths: Sequence[Path], bands: Names) -> None:
    """Refuse pictures whose values are far from those that the model learnt."""
    if card.spectra:
        some = paths[:: -(-len(paths) // _PICTURES_CHECKED)]
        values = [imaged_values(read_bands(p, tuple(card.spectra.sources), bands)) for p in some]
        card.spectra.check(np.vstack(values), paths[0] if len(paths) == 1 else paths[0].parent)
