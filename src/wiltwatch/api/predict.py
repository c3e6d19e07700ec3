"""Run a model on plain pictures."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from wiltwatch.core.files import (
    as_paths,
    require_new_file,
    require_new_folder,
    staged_file,
    staged_files,
)
from wiltwatch.core.manifest import remember_files, require_unchanged
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Imagery
from wiltwatch.core.tables import write_csv
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import find_pictures
from wiltwatch.inference.card import Model, load_model
from wiltwatch.inference.result import READABLE_SIDE, PictureResult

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
    images: Imagery,
    output: str | Path | None = None,
    *,
    model: Model | str | Path | None = None,
    threshold: float | None = None,
    resolution: float | None = None,
    model_resolution: float | None = None,
    all_ground: bool = False,
    bands: Sequence[str] | None = None,
    draw: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Prediction]:
    """Find plants in pictures that have no place on a map.

    A mask model gives a box around each diseased patch, and a chip model one around each picture.

    Args:
        images: Pictures, or folders of them.
        output: A CSV file to write the boxes to.
        model: A model, its folder, or a bundled model's name.
        threshold: The least score to report; by default the model's own.
        resolution: The pictures' metres a pixel; by default that of each one's georeference or
            camera tags, or else that of the model's training pictures.
        model_resolution: Metres a pixel of the model's input, as `load_model` takes it.
        all_ground: Also search ground that the model cannot judge, such as autumn forest.
        bands: A name for each band of the pictures, if their own names are missing or wrong.
        draw: A new folder in which to save each picture with its boxes drawn.
        overwrite: Replace `output` if it exists, and earlier drawings in `draw`.
        progress: Told of each picture.
    """
    chosen, inputs = load_model(model, model_resolution=model_resolution), as_paths(images)
    chosen = chosen.on_all_ground() if all_ground else chosen
    threshold = chosen.predictor.threshold(threshold)
    chosen.check_scale(resolution)
    paths = list_pictures(inputs)
    if output is not None:
        require_new_file(Path(output), overwrite, paths)
    drawings = _drawing_names(Path(draw), inputs, paths, overwrite) if draw else []
    if draw:
        require_unchanged(Path(draw), drawings)

    stages: dict[int, list[str]] = {}
    unjudged: list[str] = []

    def keep(index: int, found: PictureResult) -> list[Prediction]:
        if found.unjudged_share():
            unjudged.append(paths[index].name)
            found = found.on_judged_ground()
        stages[index] = found.stages.tolist()
        if folder:
            drawing = found.draw(READABLE_SIDE if chosen.card.chip else 0)
            drawing.save(folder / drawings[index], quality=90)
        columns = (found.classes, found.scores.astype(float).round(4), found.boxes.round(1))
        return [
            Prediction(paths[index], name, score, *box)
            for name, score, box in zip(*(column.tolist() for column in columns), strict=True)
        ]

    with ExitStack() as stack:
        folder = stack.enter_context(staged_files(Path(draw))) if draw else None
        every = chosen.predictor.predict_files(paths, keep, threshold, resolution, bands, progress)
        rows = [row for own in every for row in own]
        if output is not None:
            in_order = [stage for index in sorted(stages) for stage in stages[index]]
            _write_boxes(Path(output), rows, in_order if chosen.card.crowns else None)
    if draw:
        remember_files(Path(draw), drawings)
    if unjudged:
        logging.getLogger("wiltwatch").warning(
            "Ground was not judged in %s. The model cannot tell a dead tree from a living one in "
            "autumn, leafless or snowy forest, so it gives no box there.",
            name_some(sorted(unjudged), 5),
        )
    return rows


def _write_boxes(path: Path, rows: list[Prediction], stages: list[str] | None) -> None:
    header, lines = [*COLUMNS], [[str(row.image), *row[1:]] for row in rows]
    if stages is not None:
        header.append("stage")
        lines = [[*line, stage] for line, stage in zip(lines, stages, strict=True)]
    with staged_file(path) as staged:
        write_csv(staged, header, lines)


def _drawing_names(
    folder: Path, inputs: list[Path], paths: list[Path], overwrite: bool
) -> list[str]:
    """Check the folder for the drawings, and return a different file name for each picture."""
    home = folder.resolve()
    if any(
        home.is_relative_to(p.resolve()) or (p.is_file() and p.resolve().parent == home)
        for p in inputs
    ):
        raise WiltwatchError(f"{folder} is among the pictures. Give --draw a folder of its own.")
    if not overwrite:
        require_new_folder(folder)
    names: dict[str, str] = {}
    for number, path in enumerate(paths, 1):
        stem = path.stem
        while stem.casefold() in names:
            stem = f"{stem}-{number}"
        names[stem.casefold()] = f"{stem}.jpg"
    return list(names.values())


def list_pictures(inputs: list[Path]) -> list[Path]:
    """Return the given pictures and those in the given folders, each once."""
    paths = []
    for path in inputs:
        if not path.exists():
            raise WiltwatchError(f"{path} does not exist. Check the path.")
        inside = find_pictures(path) if path.is_dir() else [path]
        if not inside:
            raise WiltwatchError(f"{path} holds no pictures. Give JPEG, PNG or TIFF files.")
        paths += inside
    return list(dict.fromkeys(paths))
