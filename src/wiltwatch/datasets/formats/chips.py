"""Data sets with one folder of pictures for each class."""

import re
from pathlib import Path

from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.folders import PICTURE_FOLDERS, Listing, split_named
from wiltwatch.datasets.formats.labels import Box, Labelled, LabelProblems
from wiltwatch.datasets.formats.layouts import Members
from wiltwatch.datasets.formats.voc import holds_voc_labels
from wiltwatch.datasets.formats.yolo import Config, holds_yolo_labels
from wiltwatch.tasks import KINDS

_UNFIT = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)$).', re.I)


def folder_name(name: str) -> str:
    """Return a class's folder, with % codes for what a file system or the reader would misread."""
    if split_named(name) or name.lower() in PICTURE_FOLDERS:
        return "".join(f"%{byte:02X}" for byte in name.encode())
    return _UNFIT.sub(lambda match: f"%{ord(match[0]):02X}", name)


def read_chips(
    root: Path, members: Members, listing: Listing, config: Config | None, findings: LabelProblems
) -> list[Labelled] | None:
    """Return each picture with its folder's class, or nothing if the folders are not classes."""
    names = {class_key(folder_name(n)): n for n in (config.names.values() if config else ())}
    folders = _class_folders(root, {picture.parent for picture, _ in members})
    keys = set(map(class_key, folders.values()))
    if not (config and config.task and KINDS[config.task].per_picture) and (
        len(keys) < 2
        or (names and not keys <= names.keys())
        or any(map(holds_yolo_labels, listing.files(".txt")))
        or any(map(holds_voc_labels, listing.files(".xml")))
    ):
        return None
    if loose := [picture for picture, _ in members if picture.parent not in folders]:
        findings.note(loose[0], f"is in no class's folder; {len(loose)} such left out.")
    findings.classes.extend(names.values())
    boxes = {
        folder: [Box(names.get(class_key(name), name), (0, 0, 1, 1))]
        for folder, name in folders.items()
    }
    return [
        Labelled(picture, split, picture, boxes[picture.parent], relative=True)
        for picture, split in members
        if picture.parent in boxes
    ]


def _class_folders(root: Path, folders: set[Path]) -> dict[Path, str]:
    """Return each folder's class: the outermost name in which the folders differ, splits aside."""
    paths = {
        folder: parts
        for folder in folders
        for own in [folder.relative_to(root).parts if folder.is_relative_to(root) else folder.parts]
        if (parts := [p for p in own if not split_named(p) and p.lower() not in PICTURE_FOLDERS])
    }
    while len({p[0] for p in paths.values()}) == 1 and any(len(p) > 1 for p in paths.values()):
        paths = {folder: parts[1:] for folder, parts in paths.items() if len(parts) > 1}
    return {folder: parts[0] for folder, parts in paths.items()}
