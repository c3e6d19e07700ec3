"""How each kind of model answers for one picture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.scaling import imaged_values
from wiltwatch.inference.card import Model
from wiltwatch.inference.crowns.ground import picture_refusal
from wiltwatch.inference.engine import Engine, open_engine
from wiltwatch.inference.inputs import AnyPicture, FilePicture, InputPicture, open_picture
from wiltwatch.inference.masks import label_pixels, suspicion
from wiltwatch.inference.pictures import (
    CHIP_BATCH,
    Names,
    check_fits,
    check_values,
    classify_files,
    network_scale,
    to_inputs,
)
from wiltwatch.inference.result import NetworkInput, PictureResult
from wiltwatch.inference.tiling import Size, detect_picture, segment_picture

Kept = TypeVar("Kept")


class Predictor(ABC):
    """Runs a model on plain pictures. A kind of model supplies `answer` and `result`."""

    def __init__(self, model: Model) -> None:
        self.model, self.card = model, model.card

    @abstractmethod
    def answer(self, engine: Engine, inputs: np.ndarray, size: Size) -> Any:
        """Run the network on its inputs, and answer for a picture of `size` at any threshold."""

    @abstractmethod
    def result(
        self, answer: Any, threshold: float, picture: InputPicture, resolution: float | None
    ) -> PictureResult:
        """Return what an answer gives at a threshold."""

    @cached_property
    def engine(self) -> Engine:
        """The engine for single pictures, which is opened once."""
        return open_engine(self.model, 1)

    def threshold(self, given: float | None) -> float:
        """Return the threshold that was given, or else the default one."""
        return self.card.threshold_or_own(given)

    def timed_job(
        self, engine: Engine, inputs: np.ndarray, size: Size
    ) -> tuple[Callable[[], object], int]:
        """Return the work by which speed is measured, and how many pictures it answers for."""
        return partial(self.answer, engine, inputs, size), 1

    def predict(
        self, given: AnyPicture, threshold: float | None, resolution: float | None, bands: Names
    ) -> PictureResult:
        """Do the work of `Model.predict`."""
        threshold = self.threshold(threshold)
        self.model.check_scale(resolution)
        picture = open_picture(given, self.card.sources, bands)
        if spectra := self.card.spectra:
            spectra.check(imaged_values(picture.read(tuple(spectra.sources))), picture.name)
        return self._run(self.engine, picture, threshold, resolution)

    def predict_files(
        self,
        paths: Sequence[Path],
        keep: Callable[[int, PictureResult], Kept],
        threshold: float,
        resolution: float | None,
        bands: Names,
        progress: Progress,
    ) -> list[Kept]:
        """Run on every core, and return what `keep` makes of each file's index and result."""
        check_values(self.card, paths, bands)
        engine = open_engine(self.model, len(paths))

        def run(index: int) -> Kept:
            picture = FilePicture(paths[index], bands)
            return keep(index, self._run(engine, picture, threshold, resolution))

        return map_threads(run, range(len(paths)), "Detecting", progress)

    def _run(
        self, engine: Engine, picture: InputPicture, threshold: float, resolution: float | None
    ) -> PictureResult:
        card = self.card
        check_fits(card, picture)
        if resolution is None and card.resolution and not card.chip:
            resolution = picture.pixel_size()
        scale = network_scale(card, picture.name, picture.size, resolution)
        inputs = to_inputs(card, picture, scale)
        if card.checks_ground and (reason := picture_refusal(picture.name, inputs)):
            raise WiltwatchError(reason)
        answer = self.answer(engine, inputs, picture.size)
        result = self.result(answer, threshold, picture, resolution)
        return replace(result, seen=NetworkInput(card, inputs))


class BoxPredictor(Predictor):
    """Gives a box for each plant."""

    def answer(self, engine: Engine, inputs: np.ndarray, size: Size) -> Any:
        return detect_picture(engine, self.card, inputs, size)

    def result(
        self, answer: Any, threshold: float, picture: InputPicture, resolution: float | None
    ) -> PictureResult:
        found, names = answer[answer.scores >= threshold], self.card.classes
        return PictureResult(found.boxes, found.scores, found.labels, names, picture, resolution)


class MaskPredictor(Predictor):
    """Gives a class for each pixel, and a box around each patch of the listed classes."""

    def answer(self, engine: Engine, inputs: np.ndarray, size: Size) -> Any:
        return segment_picture(engine, self.card, inputs, size)

    def result(
        self, answer: Any, threshold: float, picture: InputPicture, resolution: float | None
    ) -> PictureResult:
        card = self.card
        suspect = suspicion(answer, card) >= threshold
        count, patches, stats, _ = cv2.connectedComponentsWithStats(suspect.view(np.uint8))
        patch_of = patches[suspect] - 1
        sums = np.array(
            [np.bincount(patch_of, answer[target][suspect], count - 1) for target in card.targets]
        )
        corners, sides, areas = stats[1:, :2], stats[1:, 2:4], stats[1:, 4]
        return PictureResult(
            boxes=np.hstack([corners, corners + sides]).astype(float),
            scores=sums.sum(axis=0) / areas,
            labels=np.array(card.targets)[sums.argmax(axis=0)],
            class_names=card.classes,
            picture=picture,
            resolution=resolution,
            probabilities=answer,
            mask=label_pixels(answer, card, threshold),
        )


class ChipPredictor(Predictor):
    """Gives the likeliest class of a whole picture."""

    def threshold(self, given: float | None) -> float:
        return super().threshold(given or 0)  # by default every chip has a class

    def answer(self, engine: Engine, inputs: np.ndarray, size: Size) -> Any:
        return engine.scores(inputs[None])[0]

    def result(
        self, answer: Any, threshold: float, picture: InputPicture, resolution: float | None
    ) -> PictureResult:
        labels = answer.argmax()[None]
        labels = labels[answer[labels] >= threshold]
        boxes = np.tile([0.0, 0.0, *picture.size], (len(labels), 1))
        names = self.card.classes
        return PictureResult(boxes, answer[labels], labels, names, picture, resolution, answer)

    def timed_job(
        self, engine: Engine, inputs: np.ndarray, size: Size
    ) -> tuple[Callable[[], object], int]:
        return partial(engine.scores, np.stack([inputs] * CHIP_BATCH)), CHIP_BATCH

    def predict_files(
        self,
        paths: Sequence[Path],
        keep: Callable[[int, PictureResult], Kept],
        threshold: float,
        resolution: float | None,
        bands: Names,
        progress: Progress,
    ) -> list[Kept]:
        """Classify the files in batches, since chips are small."""
        answers = classify_files(self.model, paths, progress, bands)
        return [
            keep(index, self.result(answers[index], threshold, FilePicture(path, bands), None))
            for index, path in enumerate(paths)
        ]
