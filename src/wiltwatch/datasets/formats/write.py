"""Write a data set, with a data.yaml.

Boxes go to images/SPLIT and labels/SPLIT, as YOLO. Masks go to images/SPLIT, masks/SPLIT (classes)
and instances/SPLIT (single plants). Chips go to SPLIT/CLASS. As COCO, boxes go to
annotations/instances_SPLIT.json instead, and there is no data.yaml.
"""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import yaml
from PIL import Image

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.formats.chips import folder_name
from wiltwatch.datasets.records import UNLABELLED, Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.tasks import BOXES, Kind

LabelFormat = Literal["yolo", "coco"]


def require_outside(output: Path, source: Path) -> None:
    """Refuse to write into a data set."""
    if output.resolve().is_relative_to(source.resolve()):
        raise WiltwatchError(
            f"{output} is inside the data set {source}, and would be read as part of it. Choose a "
            "place outside it."
        )


def check_format(label_format: str, kind: Kind) -> None:
    """Refuse a format that is not known, or that cannot hold this kind of label."""
    if label_format not in get_args(LabelFormat):
        raise WiltwatchError(f"--format is {label_format!r}. Use yolo or coco.")
    if label_format == "coco" and not kind.gives_boxes:
        raise WiltwatchError(f"COCO is written for boxes, not {kind.labels}. Leave out --format.")


def write_dataset(
    dataset: Dataset,
    folder: Path,
    *,
    transfer: Callable[[Path, Path], object] = shutil.copyfile,
    label_format: str = "yolo",
    progress: Progress = silent,
) -> None:
    """Fill an empty folder. `transfer` brings each picture in, by default as an exact copy."""
    jobs: list[tuple[Sample, str, str]] = []
    for split, samples in dataset.splits.items():
        jobs += [(s, split, stem) for s, stem in zip(samples, _stems(samples), strict=True)]

    def write(job: tuple[Sample, str, str]) -> None:
        sample, split, stem = job

        def place(suffix: str, *folders: str) -> Path:
            folder.joinpath(*folders).mkdir(parents=True, exist_ok=True)
            return folder.joinpath(*folders, stem + suffix)

        if dataset.kind.per_picture:
            name = folder_name(dataset.classes[sample.labels[0]])
            transfer(sample.image, place(sample.image.suffix, split, name))
            return
        transfer(sample.image, place(sample.image.suffix, "images", split))
        if label_format == "coco":
            return
        if sample.regions is None:
            place(".txt", "labels", split).write_text(_rows(sample), encoding="utf-8")
            return
        regions = sample.regions()
        mask = replace(sample, regions=lambda: regions).mask()
        Image.fromarray(mask).save(place(".png", "masks", split), compress_level=3)
        numbers = np.where(regions > 65535, 0, regions.clip(0))  # the rest are read as they touch
        numbers = numbers.astype(np.uint8 if len(sample.labels) < 256 else np.uint16)
        Image.fromarray(numbers).save(place(".png", "instances", split), compress_level=3)

    map_threads(write, jobs, "Writing pictures", progress)
    if label_format == "coco":
        (folder / "annotations").mkdir()
        for split, samples in dataset.splits.items():
            text = json.dumps(_coco(dataset, samples))
            (folder / "annotations" / f"instances_{split}.json").write_text(text, encoding="utf-8")
        return
    text = yaml.safe_dump(_config(dataset), sort_keys=False, allow_unicode=True)
    (folder / "data.yaml").write_text(text, encoding="utf-8")


def _coco(dataset: Dataset, samples: list[Sample]) -> dict[str, object]:
    """Return one split as a COCO file. Its ids count from 1."""
    images, annotations = [], list[dict[str, object]]()
    for image, (sample, stem) in enumerate(zip(samples, _stems(samples), strict=True), 1):
        name = stem + sample.image.suffix
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": image, "file_name": name, **size})
        corners = sample.boxes.astype(float).round(2)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
        for label, box in zip(sample.labels.tolist(), boxes.tolist(), strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image, "category_id": label + 1}
            annotations.append(
                {**ids, "bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
            )
    return {
        "info": {"resolution": dataset.resolution and float(dataset.resolution)},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [{"id": n, "name": name} for n, name in enumerate(dataset.classes, 1)],
    }


def _config(dataset: Dataset) -> dict[str, object]:
    above = "" if dataset.kind.per_picture else "images/"
    config: dict[str, object] = {split: above + split for split in dataset.splits}
    config["names"] = dict(enumerate(dataset.classes))
    if dataset.kind is not BOXES:
        config["task"] = dataset.task
    if dataset.kind.per_pixel:
        config["names"] = dict(enumerate(["background", *dataset.classes]))
        config["unlabelled"] = UNLABELLED
    if bands := next((sample.bands for sample in dataset.samples if sample.bands), None):
        config["bands"] = list(bands)
    if dataset.resolution is not None:
        config["resolution"] = float(dataset.resolution)
    return config


def write_picture(stem: Path, pixels: np.ndarray, bands: Sequence[str], **place: Any) -> Path:
    """Save (height, width, bands) values without loss, and return the file, `stem` plus a suffix.

    8-bit RGB becomes a PNG. All else becomes a TIFF that names its bands, as does a picture that is
    given a `crs` and a `transform`.
    """
    plain = tuple(bands) == RGB and pixels.dtype == np.uint8
    if plain and not place:
        Image.fromarray(pixels).save(path := stem.with_name(f"{stem.name}.png"), compress_level=1)
        return path
    import rasterio

    from wiltwatch.imagery.io.opening import off_the_map

    height, width, count = pixels.shape
    options = {"compress": "deflate", "zlevel": 1, "predictor": 2 + (pixels.dtype.kind == "f")}
    options["photometric"] = "RGB" if plain else "MINISBLACK"  # or a fourth band becomes alpha
    path = stem.with_name(f"{stem.name}.tif")
    with off_the_map():
        file = rasterio.open(
            path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **options, **place
        )
    with file:
        file.write(pixels.transpose(2, 0, 1))
        if not plain:
            file.descriptions = tuple(bands)
    return path


def without_repeats(dataset: Dataset) -> Dataset:
    """Return the data set with a picture that several splits list left only in the first."""
    firsts: dict[Path, Sample] = {}
    splits = {
        split: [sample for sample in samples if firsts.setdefault(sample.image, sample) is sample]
        for split, samples in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _stems(samples: list[Sample]) -> list[str]:
    """Return a different file name for each picture, by numbering those that share one."""
    taken = {"classes", *(sample.image.stem.casefold() for sample in samples)}
    uses = Counter({"classes": 1})  # labels/classes.txt would be read as the class names
    stems = []
    for sample in samples:
        stem = sample.image.stem
        uses[key := stem.casefold()] += 1
        if uses[key] > 1:
            while f"{key}-{uses[key]}" in taken:
                uses[key] += 1
            stem = f"{stem}-{uses[key]}"
        stems.append(stem)
    return stems


def _rows(sample: Sample) -> str:
    corners = sample.boxes.astype(float) / ([sample.width, sample.height] * 2)
    return "".join(
        f"{label} {(left + right) / 2:.7g} {(top + bottom) / 2:.7g} "
        f"{right - left:.7g} {bottom - top:.7g}\n"
        for label, (left, top, right, bottom) in zip(sample.labels, corners.tolist(), strict=True)
    )
