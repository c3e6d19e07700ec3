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
from wiltwatch.imagery.io.pictures import read_bands
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.imagery.spectral.scaling import imaged_values
from wiltwatch.inference.card import MAX_SCALE, Card, Model
from wiltwatch.inference.engine import Engine, open_engine
from wiltwatch.inference.inputs import FilePicture, InputPicture, as_bytes
from wiltwatch.inference.outside.network import OutsideNetwork
from wiltwatch.inference.tiling import detect_picture

CHIP_BATCH = 16
_PICTURES_CHECKED = 8
_PHOTO_SUFFIXES = (".jpg", ".jpeg")
_LEAST_FIT = 0.25

Names = Sequence[str] | None
"""The user's names for all the pictures' bands, in place of their own."""
Result = TypeVar("Result")


def read_inputs(card: Card, path: Path, scale: float, bands: Names = None) -> np.ndarray:
    """Return `to_inputs` of a picture file."""
    return to_inputs(card, FilePicture(path, bands), scale)


def to_inputs(card: Card, picture: InputPicture, scale: float) -> np.ndarray:
    """Return what a model takes of a picture: resized by `scale`, or for a classifier to a chip."""
    if card.outside:
        return _as_its_tool_resizes(card.outside, as_bytes(picture.read(RGB)), scale)
    pixels = picture.read(card.sources or RGB, 1 if card.chip else scale)
    if card.chip:
        pixels = resize(pixels, card.chip, card.chip)
    return card.inputs(pixels) if card.spectra else as_bytes(pixels)


def _as_its_tool_resizes(outside: OutsideNetwork, pixels: np.ndarray, scale: float) -> np.ndarray:
    """Resize a picture for another tool's network, so that the boxes are those of that tool."""
    height, width = pixels.shape[:2]
    size = scaled_size(width, height, scale)
    if scale != outside.fitting_scale(width, height):
        return resize(pixels, *size)
    if outside.stretches:
        size = outside.width, outside.height
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def network_scale(card: Card, name: Path, size: tuple[int, int], resolution: float | None) -> float:
    """Return the factor from a picture to the network, or refuse a picture that is too coarse."""
    scale = card.picture_scale(*size, resolution)
    if scale > MAX_SCALE and not card.chip:
        raise WiltwatchError(
            f"{name} has pixels of {resolution:g} m, too coarse for a model trained at "
            f"{card.resolution:g} m. Give --resolution in metres, or use finer pictures."
        )
    return scale


def check_fits(card: Card, picture: InputPicture) -> None:
    """Refuse to shrink a whole orthomosaic into a network whose resolution is not known."""
    if not card.outside or card.resolution or picture.name.suffix.lower() in _PHOTO_SUFFIXES:
        return
    if card.picture_scale(*picture.size) < _LEAST_FIT and picture.pixel_size():
        raise WiltwatchError(
            f"{picture.name} is too large to be shown to the model whole. "
            f"{card.outside.ask_for_resolution()}"
        )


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
        picture = FilePicture(paths[place], bands)
        scale = network_scale(card, picture.name, picture.size, resolution)
        return work(engine, place, to_inputs(card, picture, scale), picture.size)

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


def check_values(card: Card, paths: Sequence[Path], bands: Names) -> None:
    """Refuse pictures whose values are far from those that the model learnt."""
    if card.spectra:
        some = paths[:: -(-len(paths) // _PICTURES_CHECKED)]
        values = [imaged_values(read_bands(p, tuple(card.spectra.sources), bands)) for p in some]
        card.spectra.check(np.vstack(values), paths[0] if len(paths) == 1 else paths[0].parent)
