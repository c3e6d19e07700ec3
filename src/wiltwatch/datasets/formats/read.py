"""Read a data set in any supported format and layout."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.formats.chips import read_chips
from wiltwatch.datasets.formats.coco import find_coco, read_coco
from wiltwatch.datasets.formats.folders import Listing, absolute
from wiltwatch.datasets.formats.labelme import find_labelme, read_labelme
from wiltwatch.datasets.formats.labels import (
    BrokenFile,
    Labelled,
    LabelProblems,
    read_text,
    to_sample,
)
from wiltwatch.datasets.formats.layouts import Members, members_by_config, members_by_folder
from wiltwatch.datasets.formats.masks import read_masks
from wiltwatch.datasets.formats.sidecars import read_sidecars
from wiltwatch.datasets.formats.yolo import YAML_SUFFIXES, Config, read_config
from wiltwatch.datasets.records import SPLITS, UNSPLIT, Dataset, Problem, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import band_name
from wiltwatch.tasks import CHIPS, KINDS, MASKS

_PROBLEMS_SHOWN = 5


def read_dataset(
    path: Path,
    *,
    strict: bool = True,
    bands: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read boxes, masks or a folder of chips for each class, and the size of each picture.

    Args:
        path: The data set's folder, its data.yaml, or a COCO JSON file.
        strict: Refuse a data set with problems. Otherwise they are listed in `Dataset.problems`,
            and the boxes and pictures that they concern are left out.
        bands: Names for all the pictures' bands, in order, in place of their own.
        progress: Told of each picture read.

    Raises:
        WiltwatchError: If `path` holds no data set, or if `strict` and it has problems.
    """
    findings = LabelProblems()
    root, config, pictures = _read_labels(absolute(path), findings, progress)
    if not pictures and not findings.problems:
        raise WiltwatchError(f"{path} has no pictures. Give the folder with pictures and labels.")
    findings.classes.extend(sorted({box.name for picture in pictures for box in picture.boxes}))
    by_split = _by_split(root, pictures, findings)
    _require_labels(root, by_split, findings)
    named = tuple(map(band_name, bands)) if bands else config.bands if config else None
    splits: dict[str, list[Sample]] = defaultdict(list)
    chosen = [(split, picture) for split, members in by_split.items() for picture in members]
    for done, (split, picture) in enumerate(chosen, start=1):
        try:
            sample = to_sample(picture, findings)
            splits[split].append(replace(sample, bands=named) if named else sample)
        except BrokenFile as error:
            findings.problems.append(error.problem)
        progress("Reading labels", done, len(chosen))
    if not findings.problems and not any(len(s.labels) for own in splits.values() for s in own):
        kind = KINDS[findings.task]
        empty = f"{kind.units}: every {'mask' if kind.per_pixel else 'label file'}"
        findings.problem(root, f"has no {empty} is empty. Export the labels again.")
    problems = sorted(dict.fromkeys(findings.problems), key=lambda p: (p.file, p.line or 0))
    if strict and problems:
        raise WiltwatchError(_refusal(path, problems))
    resolution = config.resolution if config else None
    classes, notes = findings.classes.names, findings.notes
    return Dataset(root, classes, dict(splits), resolution, problems, notes, findings.task)


def _read_labels(
    path: Path, findings: LabelProblems, progress: Progress
) -> tuple[Path, Config | None, list[Labelled]]:
    if not path.exists():
        raise WiltwatchError(f"{path} does not exist. Give a data set's folder.")
    if path.is_dir():
        listing = Listing(path)
        if config_file := _find_config(path, listing):
            return _read_labels(config_file, findings, progress)
        if coco_files := find_coco(listing):
            return path, None, _read_coco_files(coco_files, path, listing, findings)
        listing.set_masks_aside(None)
        members = members_by_folder(path, listing, findings)
        return path, None, _read_members(path, members, listing, None, findings, progress)
    if path.suffix.lower() in YAML_SUFFIXES:
        config = read_config(path)
        members, listing = members_by_config(config, findings)
        pictures = _read_members(path.parent, members, listing, config, findings, progress)
        return path.parent, config, pictures
    if path.suffix.lower() == ".json":
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        return root, None, read_coco(path, root, Listing(root), findings)
    raise WiltwatchError(
        f"{path} is not a data set. Give a folder (unpack an archive first), a data.yaml or a "
        "COCO JSON file."
    )


def _read_members(
    root: Path,
    members: Members,
    listing: Listing,
    config: Config | None,
    findings: LabelProblems,
    progress: Progress,
) -> list[Labelled]:
    """The labels' form decides the task, unless data.yaml does. Boxes come first."""
    declared = KINDS[config.task] if config and config.task else None
    if listing.masks:
        findings.task = (declared or MASKS).name
        return read_masks(members, listing, config, findings, progress)
    if (declared and not declared.gives_boxes) or not listing.has_box_files():
        if not (declared and declared.per_picture) and (pairs := find_labelme(listing)):
            return read_labelme(members, listing, pairs, config, findings)
        if (not declared or declared.per_picture) and (
            chips := read_chips(root, members, listing, config, findings)
        ):
            findings.task = (declared or CHIPS).name
            return chips
    return read_sidecars(members, listing, config, findings)


def _find_config(root: Path, listing: Listing) -> Path | None:
    """Return the YAML file that describes the whole folder, if one does."""
    files = [
        file
        for file in listing.files(*YAML_SUFFIXES)
        if file.parent == root or all(p.is_relative_to(file.parent) for p in listing.pictures)
    ]
    usual = [file for file in files if file.stem.lower() == "data"]
    files = usual or [file for file in files if "\nnames" in "\n" + read_text(file).lower()]
    if len(files) > 1:
        raise WiltwatchError(f"Both {files[0]} and {files[1]} describe a data set. Give one file.")
    return files[0] if files else None


def _read_coco_files(
    files: list[Path], root: Path, listing: Listing, findings: LabelProblems
) -> list[Labelled]:
    pictures = []
    for file in files:
        try:
            pictures += read_coco(file, root, listing, findings)
        except BrokenFile as error:
            findings.problems.append(error.problem)
    listed = {picture.image for picture in pictures}
    if unlisted := [picture for picture in listing.pictures if picture not in listed]:
        findings.note(unlisted[0], f"is in no COCO file; {len(unlisted)} such left out.")
    return pictures


def _by_split(
    root: Path, pictures: list[Labelled], findings: LabelProblems
) -> dict[str, list[Labelled]]:
    found: dict[str | None, dict[Path, Labelled]] = defaultdict(dict)
    for picture in pictures:
        first = found[picture.split].setdefault(picture.image, picture)
        if first is not picture and first.boxes != picture.boxes:
            findings.problem(
                picture.file or root,
                f"labels {picture.image.name}, as {first.file} already does. Keep one of the two.",
            )
    loose = found.pop(None, {})
    if not found:
        return {UNSPLIT: list(loose.values())} if loose else {}
    if outside := [image for image in loose if not any(image in s for s in found.values())]:
        findings.note(outside[0], f"is in no split; {len(outside)} such left out.")
    splits: dict[str, list[Labelled]] = {}
    for split in filter(found.__contains__, SPLITS):
        if same := [other for other in splits if found[other].keys() == found[split].keys()]:
            findings.note(root, f"{split} has the same pictures as {same[0]}; left out.")
            continue
        for other in splits:
            if shared := found[other].keys() & found[split].keys():
                findings.note(min(shared), f"is in both {other} and {split}; {len(shared)} such.")
        splits[split] = list(found[split].values())
    # CVAT calls a whole task `train`.
    return {UNSPLIT: splits["train"]} if list(splits) == ["train"] else splits


def _require_labels(root: Path, splits: dict[str, list[Labelled]], findings: LabelProblems) -> None:
    """Labels that were not found must not pass for background."""
    for split, pictures in splits.items():
        if not any(picture.file for picture in pictures):
            findings.problem(
                pictures[0].image.parent,
                f"no labels were found for {split} ({len(pictures)} pictures). Put a YOLO .txt or "
                "a VOC .xml of the same name beside each picture or in a `labels` folder next to "
                "`images`, or add a COCO file. Masks go in a `masks` folder, and chips in a "
                "folder for each class.",
            )


def _refusal(path: Path, problems: list[Problem]) -> str:
    shown = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
    return (
        f"{path} has {len(problems)} problem(s):{shown}\n"
        f'Run `wiltwatch dataset check "{path}"` to list them all.'
    )
