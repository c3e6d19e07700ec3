"""Detect in plain pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wiltwatch.api._steps.checks import check_scale, threshold_for
from wiltwatch.core.files import as_paths, require_new_file, staged_file
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import find_pictures
from wiltwatch.inference.card import load_model
from wiltwatch.inference.pictures import find_in_files

COLUMNS = ("image", "class", "score", "xmin", "ymin", "xmax", "ymax")


class Prediction(NamedTuple):
    """A box in pixels of the upright picture, from its top left corner."""

    image: Path
    class_name: str
    score: float
    xmin: float
    ymin: float
    xmax: float
    ymax: float


def predict_images(
    images: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    threshold: float | None = None,
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Prediction]:
    """Find plants in pictures that have no place on a map.

    A mask model gives a box around each diseased patch, and a chip model one around each picture.

    Args:
        images: Pictures, or folders of them.
        output: A CSV file to write the boxes to.
        model: A model's folder, or a bundled model's name.
        threshold: The least score to report; by default the model's own.
        resolution: The pictures' metres a pixel; by default that of the model's training pictures.
        bands: A name for each band of the pictures, where they name none or name them wrongly.
        overwrite: Replace `output` if it exists.
        progress: Told of each picture.
    """
    chosen = load_model(model)
    if chosen.card.chip and threshold is None:
        threshold = 0  # every chip has a class
    threshold, classes = threshold_for(chosen.card, threshold), chosen.card.classes
    check_scale(chosen, resolution)
    paths = _pictures(as_paths(images))
    if output is not None:
        require_new_file(Path(output), overwrite, paths)
    rows = []
    every = find_in_files(chosen, paths, threshold, resolution, bands, progress)
    for path, found in zip(paths, every, strict=True):
        columns = (found.labels, found.scores.astype(float).round(4), found.boxes.round(1))
        rows += [
            Prediction(path, classes[label], score, *box)
            for label, score, box in zip(*(column.tolist() for column in columns), strict=True)
        ]
    if output is not None:
        with staged_file(Path(output)) as staged:
            write_csv(staged, COLUMNS, ((str(row.image), *row[1:]) for row in rows))
    return rows


def _pictures(inputs: list[Path]) -> list[Path]:
    paths = []
    for path in inputs:
        if not path.exists():
            raise WiltwatchError(f"{path} does not exist. Check the path.")
        inside = find_pictures(path) if path.is_dir() else [path]
        if not inside:
            raise WiltwatchError(f"{path} holds no pictures. Give JPEG, PNG or TIFF files.")
        paths += inside
    return list(dict.fromkeys(paths))
