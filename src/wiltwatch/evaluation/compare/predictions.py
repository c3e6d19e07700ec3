"""Another tool's detections, in COCO's results format."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.coco_results import (
    GIVE_ANNOTATIONS,
    CocoIndex,
    CocoResult,
    as_results,
    load_results,
    name_of,
    picture_key,
)
from wiltwatch.datasets.formats.labels import BrokenFile
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.geo.boxes import Detections


def read_predictions(
    file: Path, dataset: Dataset, annotations: Path | None = None
) -> dict[Path, Detections]:
    """Return the detections in each picture that has any, numbered by the data set's classes.

    Args:
        file: A list of results, or a whole COCO file whose annotations have scores.
        dataset: Every picture and class in the file must be among its own.
        annotations: The COCO file that gives the ids their meaning.
    """
    entries, index = load_results(file, annotations)
    loaded = as_results(file, entries)
    if any(result.score is None for result in loaded):
        raise BrokenFile(file, "is not COCO results JSON (a `score` is missing). Export it again.")
    boxes = np.array([result.bbox for result in loaded], np.float32)
    boxes[:, 2:] += boxes[:, :2]
    if boxes.max() <= 2:
        raise BrokenFile(file, "has boxes in fractions of a picture. Give them in pixels.")
    scores = np.array([result.score for result in loaded], np.float32)
    every = Detections(boxes, scores, _labels(file, loaded, index, dataset.classes))
    found = {}
    for sample, places in _pictures(file, loaded, index, dataset).items():
        found[sample.image] = own = every[np.array(places)]
        if (own.boxes[:, 2:] > 1.25 * np.array([sample.width, sample.height])).any(1).mean() > 0.2:
            raise BrokenFile(
                file,
                f"has boxes far outside {sample.image.name} ({sample.width} x {sample.height}). "
                "Give each bbox as [x, y, width, height], in pixels of the original picture.",
            )
    return found


def _labels(
    file: Path, results: list[CocoResult], index: CocoIndex | None, classes: list[str]
) -> np.ndarray:
    known = index.category_names() if index else None
    names = [name_of(file, "category_id", r.category_id, r.category_name, known) for r in results]
    used = set(names)
    if not index and all(r.category_name is None for r in results) and _all_numbers(used):
        ids = sorted(map(int, used))
        bases = [base for base in (0, 1) if base <= ids[0] and ids[-1] < base + len(classes)]
        if len(bases) != 1:
            doubt = "could count from 0 or from 1 in" if bases else "do not fit"
            raise BrokenFile(
                file,
                f"has category ids {ids[:12]}, which {doubt} the classes {', '.join(classes)}. "
                f"{GIVE_ANNOTATIONS}, or add a category_name to each detection.",
            )
        return np.array(names, np.int64) - bases[0]
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    labels = {name: numbers.get(class_key(name)) for name in used}
    if strange := sorted(name for name in used if labels[name] is None):
        raise BrokenFile(
            file,
            f"has the class {strange[0]!r}, but the data set has {', '.join(classes)}. Rename it, "
            "or remove its detections.",
        )
    return np.array([labels[name] for name in names], np.int64)


def _all_numbers(names: Iterable[str]) -> bool:
    return all(name.isdecimal() and len(name) < 10 for name in names)


def _pictures(
    file: Path, results: list[CocoResult], index: CocoIndex | None, dataset: Dataset
) -> dict[Sample, list[int]]:
    """Return the places in the file of each picture's detections."""
    known = index.image_names() if index else None
    places = defaultdict(list)
    for place, result in enumerate(results):
        places[name_of(file, "image_id", result.image_id, result.file_name, known)].append(place)
    called: dict[str, dict[Path, Sample]] = defaultdict(dict)
    for sample in dataset.samples:
        for name in (sample.image.name, sample.image.stem):
            called[picture_key(name)][sample.image] = sample
    scored = {s.image for split in ("val", "test") for s in dataset.splits.get(split, [])}
    pictures: dict[Sample, list[int]] = defaultdict(list)
    for name, own in places.items():
        path = PurePosixPath(name.replace("\\", "/"))
        same = called.get(picture_key(path.name)) or called.get(picture_key(path.stem)) or {}
        if not same:
            raise BrokenFile(
                file,
                f"names the picture {name}, which is not in {dataset.root}. {GIVE_ANNOTATIONS}.",
            )
        fit = {image: (_shared_ending(image, path), image in scored) for image in same}
        best = [image for image in same if fit[image] == max(fit.values())]
        if len(best) > 1 and best[0] in scored:
            raise BrokenFile(
                file,
                f"names the picture {name}, which could be {best[0]} or {best[1]}. Give each "
                "detection a file_name with its folder.",
            )
        pictures[same[best[0]]] += own
    return pictures


def _shared_ending(image: Path, written: PurePosixPath) -> int:
    """Return how many closing parts two paths have in common."""
    pairs = zip(image.parts[::-1], written.parts[::-1], strict=False)
    return [*(ours == theirs for ours, theirs in pairs), False].index(False)
