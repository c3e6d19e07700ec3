"""The labels that people have drawn on plain pictures, in each picture's own pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from wiltwatch.core.files import staged_file
from wiltwatch.core.tables import write_csv
from wiltwatch.datasets.records import UNSPLIT, Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.classes import class_names
from wiltwatch.store.survey import Survey
from wiltwatch.survey.common.imagery_links import photo_folder
from wiltwatch.survey.display.board import Board
from wiltwatch.survey.display.sources import open_photos

LABELS_CSV = "labels.csv"


class LabelledPicture(NamedTuple):
    """One picture with its boxes."""

    path: Path
    size: tuple[int, int]
    boxes: np.ndarray
    """(n, 4) xmin, ymin, xmax and ymax."""
    classes: np.ndarray
    finished: bool
    """A person has said that every object in it is marked."""


def labelled_pictures(survey: Survey) -> Iterator[LabelledPicture]:
    """Yield every picture of a labelling. A box belongs to the picture that holds most of it."""
    board, trees = Board(survey.settings.pictures, photo_folder(survey)), survey.trees()
    finished = {tuple(event.details["plot"]) for event in survey.in_force("searched")}
    frames = shapely.box(*board.bounds.T)
    rows, owners = shapely.STRtree(frames).query(trees.outlines, "intersects")
    order = np.argsort(shapely.area(shapely.intersection(trees.outlines[rows], frames[owners])))
    owner = np.full(len(trees), -1)
    owner[rows[order]] = owners[order]
    for number, path in enumerate(board.paths):
        own, (width, height) = np.flatnonzero(owner == number), board.sizes[number].tolist()
        boxes = board.to_pixels(number, shapely.bounds(trees.outlines[own]).reshape(-1, 4))
        done = tuple(board.plots[number].tolist()) in finished
        yield LabelledPicture(path, (width, height), boxes, trees.classes[own], done)


def finished_pictures(survey: Survey) -> tuple[Dataset, int]:
    """Return the pictures in which every object is marked, and the number of labels in the rest."""
    open_photos(survey)  # it says so if a picture has been moved or changed
    classes, pictures = class_names(survey), list(labelled_pictures(survey))
    samples = [
        Sample(
            picture.path,
            *picture.size,
            picture.boxes.astype(np.float32),
            np.array([classes.index(name) for name in picture.classes], np.int64),
        )
        for picture in pictures
        if picture.finished
    ]
    if not any(len(sample.labels) for sample in samples):
        raise WiltwatchError(
            f"{survey.path} has no finished picture with a label. In `wiltwatch review`, press "
            "Enter on each picture once everything in it is marked."
        )
    left_out = sum(len(picture.classes) for picture in pictures if not picture.finished)
    return Dataset(survey.path.parent, classes, {UNSPLIT: samples}), left_out


def write_labels_csv(survey: Survey) -> None:
    """Write labels.csv beside labels.gpkg, with the columns that `predict` writes but no score."""
    pictures = zip(survey.settings.pictures, labelled_pictures(survey), strict=True)
    rows = [
        (record["file"], name, *box)
        for record, picture in pictures
        for name, box in zip(picture.classes, picture.boxes.round(1).tolist(), strict=True)
    ]
    with staged_file(survey.path.with_name(LABELS_CSV)) as staged:
        write_csv(staged, ("image", "class", "xmin", "ymin", "xmax", "ymax"), rows)
