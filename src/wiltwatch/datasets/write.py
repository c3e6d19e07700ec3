"""Write a data set as YOLO: data.yaml, images/SPLIT and labels/SPLIT."""

import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import yaml

from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.progress import Progress, silent
from wiltwatch.threads import map_threads


def write_dataset(
    dataset: Dataset,
    folder: Path,
    *,
    transfer: Callable[[Path, Path], object] = shutil.copyfile,
    progress: Progress = silent,
) -> None:
    """Fill an empty folder. `transfer` brings each picture in, by default as an exact copy."""
    jobs: list[tuple[Sample, str, str]] = []
    for split, samples in dataset.splits.items():
        (folder / "images" / split).mkdir(parents=True)
        (folder / "labels" / split).mkdir(parents=True)
        jobs += [(s, split, stem) for s, stem in zip(samples, _stems(samples), strict=True)]

    def write(job: tuple[Sample, str, str]) -> None:
        sample, split, stem = job
        transfer(sample.image, folder / "images" / split / f"{stem}{sample.image.suffix}")
        (folder / "labels" / split / f"{stem}.txt").write_text(_rows(sample), encoding="utf-8")

    map_threads(write, jobs, "Writing pictures", progress)
    config: dict[str, object] = {split: f"images/{split}" for split in dataset.splits}
    config["names"] = dict(enumerate(dataset.classes))
    if dataset.resolution is not None:
        config["resolution"] = float(dataset.resolution)
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    (folder / "data.yaml").write_text(text, encoding="utf-8")


def without_repeats(dataset: Dataset) -> Dataset:
    """Return the data set with a picture that several splits list left only in the first."""
    firsts: dict[Path, Sample] = {}
    splits = {
        split: [sample for sample in samples if firsts.setdefault(sample.image, sample) is sample]
        for split, samples in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _stems(samples: list[Sample]) -> list[str]:
    """Pictures from different folders may share a name; number the later ones."""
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
