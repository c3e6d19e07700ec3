"""Score a model on labelled pictures."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.formats.folders import split_named
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.class_map import ClassMap, Renames
from wiltwatch.evaluation.evaluate import AnyReport, for_model, score_split
from wiltwatch.evaluation.metrics import is_by_centre
from wiltwatch.inference.card import Model, check_resolution, load_model


def evaluate_model(
    model: Model | str | Path,
    dataset: str | Path,
    output: str | Path | None = None,
    *,
    split: str | None = None,
    threshold: float | None = None,
    resolution: float | None = None,
    model_resolution: float | None = None,
    bands: Sequence[str] | None = None,
    classes: Renames | None = None,
    match: str = "iou",
    progress: Progress = silent,
) -> AnyReport:
    """Return a detector's AP, a segmenter's IoU or a classifier's accuracy, and the rest.

    Args:
        model: A model, its folder, or a bundled model's name.
        dataset: A data set whose classes are among the model's, by name or by `classes`.
        output: A new folder for the scores, curves, confusion matrix and worst mistakes.
        split: By default `test`, or else `val`, or else all there is.
        threshold: The score threshold for precision and recall; by default the model's own.
        resolution: The pictures' metres a pixel; by default the data set's. With neither, the
            pictures are taken to be like the model's, and no figure is given for each hectare.
        model_resolution: Metres a pixel of the model's input, as `load_model` takes it.
        bands: A name for each band of the pictures, if their own names are missing or wrong.
        classes: New names for classes of the labels or the model, as in {"dead": "discoloured"}.
            Several may get one name, and None leaves a class out.
        match: How a detector's box hits a true one: `iou` at 0.5, or with its `centre` inside.
        progress: Told of each picture.
    """
    chosen = load_model(model, model_resolution=model_resolution)
    threshold = chosen.card.threshold_or_own(threshold)
    check_resolution(resolution)
    if output is not None:
        require_new_folder(Path(output))
    by_centre, rename = is_by_centre(match), ClassMap(classes)
    if by_centre and not chosen.card.kind.gives_boxes:
        raise WiltwatchError(f"{chosen.folder} gives no boxes to match. Leave out --match.")
    data = for_model(read_dataset(Path(dataset), bands=bands, progress=progress), chosen, rename)
    name = split or next(name for name in ("test", "val", *data.splits) if name in data.splits)
    name = split_named(name) or name
    if name not in data.splits:
        raise WiltwatchError(f"{dataset} has no {name} split. Use {' or '.join(data.splits)}.")
    job = (chosen, data, name, threshold, resolution or data.resolution, progress)
    if output is None:
        return score_split(*job, None, by_centre, rename)
    with staged_folder(Path(output)) as staged:
        report = score_split(*job, staged, by_centre, rename)
        (staged / "scores.json").write_bytes(msgspec.json.format(msgspec.json.encode(report)))
    return report
