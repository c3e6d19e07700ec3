"""Data sets with one label file for each picture: YOLO text, VOC XML, or a mix of the two."""

from collections import Counter
from functools import cache
from pathlib import Path

from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.folders import Listing, pair_labels
from wiltwatch.datasets.formats.labels import BrokenFile, Labelled, LabelProblems
from wiltwatch.datasets.formats.layouts import Members
from wiltwatch.datasets.formats.voc import holds_voc_labels, read_voc
from wiltwatch.datasets.formats.yolo import (
    Config,
    holds_yolo_labels,
    is_names_file,
    read_names,
    read_yolo,
)
from wiltwatch.datasets.records import Problem

_FEWEST_UNFINISHED = 10


def read_sidecars(
    members: Members, listing: Listing, config: Config | None, findings: LabelProblems
) -> list[Labelled]:
    """Read each picture's label file; a few pictures that have none are background."""
    # Where a picture has both, a data.yaml means YOLO; otherwise XML needs no list of names.
    suffixes = (".txt", ".xml", ".json") if config else (".xml", ".txt", ".json")
    files = [
        file
        for file in listing.files(*suffixes)
        if not is_names_file(file) and not file.name.lower().endswith(".aux.xml")
    ]
    pairs = pair_labels(listing.pictures, files)
    findings.classes.extend(config.names.values() if config else ())
    names = _Names(listing, config, findings)
    read, owners = [], dict[Path, Path]()
    for picture, split in members:
        labelled = Labelled(picture, split)
        try:
            if candidates := pairs.get(picture):
                file = labelled.file = _choose(candidates, suffixes)
                if (owner := owners.setdefault(file, picture)) != picture:
                    raise BrokenFile(file, f"fits both {owner} and {picture}. Rename one of them.")
                if file.suffix.lower() == ".xml":
                    labelled.boxes, labelled.frame = read_voc(file, findings)
                else:
                    keypoints = config is not None and config.keypoints
                    labelled.boxes = read_yolo(file, names.at(file), findings, keypoints=keypoints)
                    labelled.relative = True
            read.append(labelled)
        except BrokenFile as error:
            findings.problems.append(error.problem)
    paired = {file for candidates in pairs.values() for file in candidates}
    used = {labelled.file for labelled in read}
    twins = [own for own in pairs.values() if len(own) > 1 and not used.isdisjoint(own)]
    if spare := sorted(file for own in twins for file in own if file not in used):
        findings.note(spare[0], f"is a picture's second label file; {len(spare)} such left out.")
    unfinished = _is_unfinished(read)
    _report_unpaired([file for file in files if file not in paired], read, unfinished, findings)
    return [labelled for labelled in read if labelled.file or not unfinished]


def _is_unfinished(read: list[Labelled]) -> bool:
    """Tell whether so many pictures lack a label file that they cannot all be background."""
    bare = sum(labelled.file is None for labelled in read)
    splits = {labelled.split for labelled in read}
    labelled_splits = {labelled.split for labelled in read if labelled.file}
    return bare >= _FEWEST_UNFINISHED and bare > len(read) / 2 and splits == labelled_splits


def _choose(candidates: list[Path], suffixes: tuple[str, ...]) -> Path:
    first, *others = sorted(candidates, key=lambda file: suffixes.index(file.suffix.lower()))
    if first.suffix.lower() == ".json":
        raise BrokenFile(
            first, "JSON for one picture is read only if all the labels are LabelMe's."
        )
    if others and others[0].suffix.lower() == first.suffix.lower():
        raise BrokenFile(first, f"labels the same picture as {others[0]}. Remove one of them.")
    return first


def _report_unpaired(
    files: list[Path], read: list[Labelled], unfinished: bool, findings: LabelProblems
) -> None:
    """Report pictures without labels, and labels without a picture. Both at once is a mistake."""
    bare = Counter(labelled.image.parent for labelled in read if labelled.file is None)
    for folder, count in bare.items():
        fate = "They count as background"
        if unfinished:
            fate = "As most have none, they were left out; an empty label file marks background"
        findings.note(folder, f"{count} picture(s) have no label file. {fate}.")
    done = {labelled.image.stem for labelled in read}
    done -= {labelled.image.stem for labelled in read if labelled.file is None}
    for file in files:
        if file.stem in done:  # a spare copy, such as a backup
            continue
        if holds_voc_labels(file) if file.suffix.lower() == ".xml" else holds_yolo_labels(file):
            if bare:
                findings.problem(
                    file,
                    "matches no picture, while some pictures have no labels. Name it after its "
                    "picture and put it with the other labels, or remove it.",
                )
            else:
                findings.note(file, "matches no picture; left out.")


class _Names:
    """Finds what the class numbers mean in each folder of YOLO labels."""

    def __init__(self, listing: Listing, config: Config | None, findings: LabelProblems) -> None:
        self._config, self._findings = config, findings
        files = filter(is_names_file, listing.files(".txt", ".labels", ".names", ".yaml"))
        nameless = config.file if config and not config.names else None
        self._files = {file.parent: file for file in files if file != nameless}
        self._known: dict[Path, dict[int, str] | Problem] = {}
        self._read = cache(read_names)

    def at(self, label: Path) -> dict[int, str]:
        """Return the names by number for one label file."""
        if label.parent not in self._known:
            try:
                self._known[label.parent] = names = self._find(label)
                self._findings.classes.extend(names.values())
            except BrokenFile as error:
                self._known[label.parent] = error.problem
        if isinstance(known := self._known[label.parent], Problem):
            raise BrokenFile(known.file, known.message, known.line)
        return known

    def _find(self, label: Path) -> dict[int, str]:
        if self._config and self._config.names:
            if beside := self._files.get(label.parent):
                self._compare(beside, self._config)
            return self._config.names
        for folder in label.parents:
            if folder in self._files:
                return self._read(self._files[folder])
        lists = [self._read(file) for file in self._files.values()]
        if lists and all(names == lists[0] for names in lists):
            return lists[0]
        raise BrokenFile(
            label.parent,
            "has YOLO labels but no class names. Add a classes.txt with one name on each line, "
            "or give the folder that holds data.yaml.",
        )

    def _compare(self, file: Path, config: Config) -> None:
        keys = {number: class_key(name) for number, name in config.names.items()}
        known = set(keys.values())
        for number, name in self._read(file).items():
            if class_key(name) in known and keys.get(number) != class_key(name):
                self._findings.problem(
                    file,
                    f"makes {name!r} class {number}, but {config.file.name} does not. Remove "
                    "whichever file is wrong.",
                )
                return
