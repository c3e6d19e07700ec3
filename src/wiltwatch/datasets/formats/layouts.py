"""Which pictures are in which split, where each picture has its own label file."""

from pathlib import Path

from wiltwatch.datasets.formats.folders import (
    PICTURE_FOLDERS,
    Listing,
    locate,
    split_named,
    split_of,
)
from wiltwatch.datasets.formats.labels import LabelProblems, read_rows
from wiltwatch.datasets.formats.yolo import Config
from wiltwatch.imagery.io.pictures import PICTURE_SUFFIXES

MAX_LIST_MEGABYTES = 128

Members = list[tuple[Path, str | None]]
"""Pictures, each with its split or None."""


def members_by_folder(root: Path, listing: Listing, findings: LabelProblems) -> Members:
    """Split by lists such as ImageSets/Main/train.txt if there are any, or else by folder."""
    members: Members = [(picture, split_of(picture, root)) for picture in listing.pictures]
    if len({split for _, split in members if split}) > 1:
        return members
    stems = {picture.stem for picture in listing.pictures}
    own = "segmentation" if listing.masks else "main"
    texts = [f for f in listing.files(".txt") if f.stem not in stems and _may_be_list(f, own)]
    lists = [(file, split) for file in texts if (split := split_named(file.stem))]
    if not any(split == "train" for _, split in lists):
        lists += [(file, "train") for file in texts if file.stem.lower() == "trainval"]
    listed: Members = []
    for file, split in lists:
        for line, row in read_rows(file, MAX_LIST_MEGABYTES):
            # PaddleDetection's rows name the picture and then its XML.
            found = listing.pictures_called(row) or listing.pictures_called(row.split()[0])
            if len(found) > 1:  # VOC2007 and VOC2012 side by side, each with its own lists
                found = [p for p in found if file.is_relative_to(p.parent.parent)]
            if len(found) == 1:
                listed.append((found[0], split))
            else:
                _not_found(file, line, row, findings)
    if not listed:
        return members
    taken = {picture for picture, _ in listed}
    return listed + [(picture, None) for picture in listing.pictures if picture not in taken]


def find_listed(
    written: str,
    folders: list[Path],
    split: str | None,
    file: Path,
    root: Path,
    listing: Listing,
    findings: LabelProblems,
) -> Path | None:
    """Return the picture that a label file names, or record that no single one fits."""
    path = locate(written, folders)
    found = [path] if path and path.is_file() else listing.pictures_called(written)
    if len(found) > 1:
        found = [picture for picture in found if split_of(picture, root) == split]
    if len(found) == 1:
        return found[0]
    findings.problem(file, f"lists {written:.200}, but no one picture in {root} has that name.")
    return None


def _may_be_list(file: Path, own: str) -> bool:
    in_image_sets = file.parent.parent.name.lower() == "imagesets"
    return not in_image_sets or file.parent.name.lower() == own  # the rest are other tasks'


def members_by_config(config: Config, findings: LabelProblems) -> tuple[Members, Listing]:
    """Return the pictures that a data.yaml names, and the files around them."""
    home = config.file.parent
    stated = locate(config.path, [home]) if config.path else None
    bases = [stated, home] if stated and stated.is_dir() else [home]
    if not config.splits:
        listing = Listing(bases[0])
        listing.set_masks_aside(config.task)
        return members_by_folder(bases[0], listing, findings), listing
    members: Members = []
    missing = []
    for split, entries in config.splits.items():
        for entry in entries:
            pictures = _named(entry, bases, findings)
            members += [(picture, split) for picture in pictures]
            if not pictures:
                missing.append((split, entry))
    folders = {picture.parent for picture, _ in members}
    listing = Listing(*{_surroundings(folder, bases) for folder in folders})
    every = set(listing.pictures)
    listing.set_masks_aside(config.task)
    masks = every.difference(listing.pictures)
    members = [(picture, split) for picture, split in members if picture not in masks]
    taken = {picture for picture, _ in members}
    rest = [picture for picture in listing.pictures if picture not in taken]
    for split, entry in missing:
        # Roboflow names all three splits even where it exported no pictures for one.
        named_picture = Path(entry).suffix.lower() in PICTURE_SUFFIXES
        if (
            named_picture
            or split == "train"
            or any(split_of(picture, bases[0]) == split for picture in rest)
        ):
            findings.problem(config.file, f"`{split}: {entry}` leads to no picture. Correct it.")
        else:
            findings.note(config.file, f"`{split}: {entry}` leads to no picture; left out.")
    return members + [(picture, None) for picture in rest], listing


def _named(entry: str, bases: list[Path], findings: LabelProblems) -> list[Path]:
    """Return the pictures in the folder or the list file that a data.yaml entry names."""
    if (file := locate(entry, bases)) is None:
        return []
    if file.is_dir():
        return Listing(file).pictures
    if file.suffix.lower() in PICTURE_SUFFIXES:
        return [file]
    pictures = []
    for line, row in read_rows(file, MAX_LIST_MEGABYTES):
        if picture := locate(row, [file.parent, *bases]):
            pictures.append(picture)
        else:
            _not_found(file, line, row, findings)
    return pictures


def _not_found(file: Path, line: int, row: str, findings: LabelProblems) -> None:
    findings.problem(
        file, f"no one picture is called {row:.200}. Add it, or remove this line.", line
    )


def _surroundings(folder: Path, bases: list[Path]) -> Path:
    """Return the folder that should hold both these pictures and their labels."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() in PICTURE_FOLDERS:
            return parent.parent
        if parent in bases:
            return parent
    return folder
