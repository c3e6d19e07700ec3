"""Read a data set in any supported format and layout."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.formats.box_table import find_box_tables, read_box_table
from wiltwatch.datasets.formats.chips import read_chips
from wiltwatch.datasets.formats.coco import find_coco, read_coco
from wiltwatch.datasets.formats.cvat import find_cvat, is_cvat, read_cvat
from wiltwatch.datasets.formats.folders import Listing, absolute, pair_labels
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
from wiltwatch.datasets.formats.shapes import Shape, apply_shapes
from wiltwatch.datasets.formats.sidecars import read_sidecars
from wiltwatch.datasets.formats.via import find_via, is_via, read_via
from wiltwatch.datasets.formats.yolo import YAML_SUFFIXES, Config, read_config
from wiltwatch.datasets.records import SPLITS, UNSPLIT, Dataset, Problem, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import band_name
from wiltwatch.tasks import CHIPS, KINDS, MASKS

_SHOWN = 5


class _ListFormat(NamedTuple):
    """A format in which one file holds the shapes of many pictures."""

    name: str
    find: Callable[[Listing], list[Path]]
    read: Callable[[Path, Path, Listing, LabelProblems], list[tuple[Labelled, list[Shape]]]]


_LISTS = {
    ".xml": _ListFormat("CVAT", find_cvat, read_cvat),
    ".json": _ListFormat("VIA", find_via, read_via),
    ".csv": _ListFormat("CSV", find_box_tables, read_box_table),
}


def read_dataset(
    path: Path,
    *,
    strict: bool = True,
    bands: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read boxes, masks or a folder of chips for each class, and the size of each picture.

    Args:
        path: The data set's folder, its data.yaml, or a file that labels all its pictures.
        strict: Refuse a data set with problems, and log its first notes. Otherwise problems are
            listed in `Dataset.problems`, and the boxes and pictures that they concern are left out.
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
    if strict:
        _log_notes(findings.notes)
    resolution = config.resolution if config else None
    classes, notes = findings.classes.names, findings.notes
    return Dataset(root, classes, dict(splits), resolution, problems, notes, findings.task)


def _read_labels(
    path: Path, findings: LabelProblems, progress: Progress
) -> tuple[Path, Config | None, list[Labelled]]:
    if not path.exists():
        raise WiltwatchError(f"{path} does not exist. Give a data set's folder.")
    root, config = path, None
    if path.is_dir():
        listing = Listing(path)
        if config_file := _find_config(path, listing):
            _note_run_outputs(listing, findings)
            return _read_labels(config_file, findings, progress)
        if coco_files := find_coco(listing):
            _note_run_outputs(listing, findings)
            _note_other_formats(coco_files, listing, findings)
            return path, None, _read_coco_files(coco_files, path, listing, findings)
        listing.set_masks_aside(None)
        members = members_by_folder(path, listing, findings)
    elif path.suffix.lower() in YAML_SUFFIXES:
        root, config = path.parent, read_config(path)
        members, listing = members_by_config(config, findings)
    else:
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        return root, None, _read_one_file(path, root, findings)
    _note_run_outputs(listing, findings)
    return root, config, _read_members(root, members, listing, config, findings, progress)


def _read_one_file(path: Path, root: Path, findings: LabelProblems) -> list[Labelled]:
    """Read the one label file that the user named, with the pictures that it lists."""
    suffix = path.suffix.lower()
    if suffix == ".json" and not is_via(path):
        return read_coco(path, root, Listing(root), findings)
    if suffix not in _LISTS or (suffix == ".xml" and not is_cvat(path)):
        raise WiltwatchError(
            f"{path} is not a data set. Give a folder (unpack an archive first), a data.yaml, or "
            "the one label file of COCO, CVAT, VIA or DeepForest."
        )
    drawings = _LISTS[suffix].read(path, root, Listing(root), findings)
    return apply_shapes(drawings, [], None, findings)


def _read_members(
    root: Path,
    members: Members,
    listing: Listing,
    config: Config | None,
    findings: LabelProblems,
    progress: Progress,
) -> list[Labelled]:
    """Read the labels of these pictures. Their form decides the task, unless data.yaml does."""
    declared = KINDS[config.task] if config and config.task else None
    if listing.masks:
        findings.task = (declared or MASKS).name
        return read_masks(members, listing, config, findings, progress)
    if (declared and not declared.gives_boxes) or not listing.has_box_files():
        if not (declared and declared.per_picture):
            if pairs := find_labelme(listing):
                _note_other_formats([files[0] for files in pairs.values()], listing, findings)
                return read_labelme(members, listing, pairs, config, findings)
            if (listed := _read_lists(root, members, listing, config, findings)) is not None:
                return listed
        if (not declared or declared.per_picture) and (
            chips := read_chips(root, members, listing, config, findings)
        ):
            findings.task = (declared or CHIPS).name
            return chips
    pictures = read_sidecars(members, listing, config, findings)
    used = [picture.file for picture in pictures if picture.file]
    bare = [picture.image for picture in pictures if not picture.file]
    if used and _note_other_formats(used, listing, findings, sidecars=False) and bare:
        findings.note(bare[0], f"may be labelled in that other format; {len(bare)} such left out.")
        return [picture for picture in pictures if picture.file]
    return pictures


def _read_lists(
    root: Path, members: Members, listing: Listing, config: Config | None, findings: LabelProblems
) -> list[Labelled] | None:
    """Read the first format in which one file labels many pictures, if there is one."""
    found = ((form, form.find(listing)) for form in _LISTS.values())
    form, files = next(((form, files) for form, files in found if files), (None, []))
    if form is None:
        return None
    _note_other_formats(files, listing, findings)
    drawings = []
    for file in files:
        try:
            drawings += form.read(file, root, listing, findings)
        except BrokenFile as error:
            findings.problems.append(error.problem)
    splits = dict(members)
    for labelled, _ in drawings:
        labelled.split = labelled.split or splits.get(labelled.image)
    names = list(config.names.values()) if config else []
    pictures = apply_shapes(drawings, names, config.task if config else None, findings)
    _note_unlisted(pictures, listing, form.name, findings)
    return pictures


def _note_other_formats(
    used: list[Path], listing: Listing, findings: LabelProblems, sidecars: bool = True
) -> bool:
    """Say which label files are not read, since another format is. Tell whether there are any."""
    others = {"COCO": find_coco(listing)}
    others |= {form.name: form.find(listing) for form in _LISTS.values()}
    if sidecars:
        pairs = pair_labels(listing.pictures, listing.files(".txt", ".xml", ".json"))
        others["YOLO, VOC or LabelMe"] = [file for files in pairs.values() for file in files]
    taken, any_left = set(used), False
    for name, files in others.items():
        if left := sorted(set(files) - taken):
            any_left = True
            findings.note(
                left[0],
                f"holds {name} labels; {len(left)} such left out, as {used[0].name} and its like "
                "were read.",
            )
    return any_left


def _note_run_outputs(listing: Listing, findings: LabelProblems) -> None:
    if outputs := listing.run_outputs:
        note = Problem(outputs[0], None, f"was written by a run; {len(outputs)} such left out.")
        if not any(old.message.startswith("was written by a run") for old in findings.notes):
            findings.notes.append(note)


def _note_unlisted(
    pictures: list[Labelled], listing: Listing, form: str, findings: LabelProblems
) -> None:
    listed = {picture.image for picture in pictures}
    if unlisted := [picture for picture in listing.pictures if picture not in listed]:
        findings.note(unlisted[0], f"is in no {form} file; {len(unlisted)} such left out.")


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
    _note_unlisted(pictures, listing, "COCO", findings)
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
    """Refuse a split without any label file, so that it does not pass for background."""
    for split, pictures in splits.items():
        if not any(picture.file for picture in pictures):
            findings.problem(
                pictures[0].image.parent,
                f"no labels were found for {split} ({len(pictures)} pictures). Put a YOLO .txt or "
                "a VOC .xml of the same name beside each picture or in a `labels` folder next to "
                "`images`, or add a COCO, CVAT, VIA or DeepForest file. Masks go in a `masks` "
                "folder, and chips in a folder for each class.",
            )


def _log_notes(notes: list[Problem]) -> None:
    """Tell the user a few notes, and first those about files that were not read."""
    for note in sorted(notes, key=lambda note: "left out" not in note.message)[:_SHOWN]:
        logging.getLogger("wiltwatch").warning("Note: %s", note)


def _refusal(path: Path, problems: list[Problem]) -> str:
    shown = "".join(f"\n  {problem}" for problem in problems[:_SHOWN])
    return (
        f"{path} has {len(problems)} problem(s):{shown}\n"
        f'Run `wiltwatch dataset check "{path}"` to list them all.'
    )
