"""What the numbers or colours in a data set's masks stand for."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wiltwatch.core.tables import Table, read_tables
from wiltwatch.datasets.classes import DEFAULT_CLASS, class_key, is_background, is_unlabelled
from wiltwatch.datasets.formats.folders import Listing
from wiltwatch.datasets.formats.labels import BrokenFile, LabelProblems, read_rows
from wiltwatch.datasets.formats.yolo import MAX_NAMES_MEGABYTES, Config
from wiltwatch.datasets.records import UNLABELLED

BACKGROUND, IGNORED = "background", "unlabelled"
_MOST_UNNAMED = 16
_LISTS = ("labelmap.txt", "_classes.csv", "classes.txt", "class_names.txt", "labels.txt")
_COLOUR_ROW = re.compile(r"([^:]+):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")
_NUMBER_ROW = re.compile(r"(\d{1,5})\s*[,;:\t]\s*(.+)")
_HEADINGS = ("pixel value", "class")  # Roboflow's

Colour = tuple[int, ...]
_BLACK = (0, 0, 0)
_VOC = {
    tuple(sum((n >> 3 * bit + band & 1) << 7 - bit for bit in range(3)) for band in range(3)): n
    for n in range(256)
}
"""The number that each colour of Pascal VOC's palette stands for."""


class Value(NamedTuple):
    """A pixel of a mask, as a grey level or a place in a palette, and as it looks."""

    number: int | None
    colour: Colour | None


Key = int | Colour


@dataclass(frozen=True)
class Names:
    """The classes as the user lists them."""

    file: Path | None = None
    names: Mapping[Key, str] = field(default_factory=dict)
    unlabelled: int | None = None


def find_names(listing: Listing, config: Config | None) -> Names:
    """Read data.yaml's names, or else a list such as CVAT, Roboflow or LabelMe writes."""
    unlabelled = config.unlabelled if config else None
    if config and config.names:
        return Names(config.file, dict(config.names.items()), unlabelled)
    for wanted in _LISTS:
        if files := [f for f in listing.files(".txt", ".csv") if f.name.lower() == wanted]:
            first, *others = map(_read_list, files)
            for file, other in zip(files[1:], others, strict=True):
                if other != first:
                    raise BrokenFile(file, f"names other classes than {files[0]}. Make them agree.")
            return Names(files[0], first, unlabelled)
    return Names(unlabelled=unlabelled)


def _read_list(file: Path) -> dict[Key, str]:
    rows = [row for _, row in read_rows(file, MAX_NAMES_MEGABYTES) if not row.startswith("#")]
    if file.suffix.lower() == ".csv":
        for _, table in read_tables(file, _columns):
            value, name = _columns(table) or []
            pairs = ((row[value], row[name]) for row in table if len(row) > max(value, name))
            whole = ((re.fullmatch(r"(\d{1,5})(\.0*)?", key.strip()), text) for key, text in pairs)
            return {int(key[1]): text.strip() for key, text in whole if key and text.strip()}
    if coloured := list(filter(None, map(_COLOUR_ROW.fullmatch, rows))):
        return {tuple(map(int, row.group(2, 3, 4))): row[1] for row in coloured}
    if numbered := list(filter(None, map(_NUMBER_ROW.fullmatch, rows))):
        return {int(row[1]): row[2].strip('"') for row in numbered}
    return dict(enumerate(rows[1:] if rows[:1] == ["__ignore__"] else rows))  # LabelMe's -1


def _columns(table: Table) -> list[int] | None:
    """Return where a sheet has its values and their names."""
    for row in table:
        if set(_HEADINGS) <= set(headings := list(map(class_key, row))):
            return list(map(headings.index, _HEADINGS))
    return None


def explain(
    seen: Mapping[Path, Mapping[Value, int]], listed: Names, findings: LabelProblems
) -> dict[Value, str]:
    """Return the class of each value, from the count of each in each mask.

    Raises:
        BrokenFile: If the values could mean more than one thing.
    """
    total, homes = Counter[Value](), dict[Value, Path]()
    for file, counts in seen.items():
        total.update(counts)
        homes |= dict.fromkeys(counts.keys() - homes.keys(), file)
    keys = _keys(list(total), listed)
    if _is_soft(total, keys, listed):
        keys = {value: 255 * (key > 127) for value, key in keys.items() if isinstance(key, int)}
    files = {key: homes[value] for value, key in keys.items()}
    names = _names(files, listed, findings)
    if (
        names.get(UNLABELLED) == IGNORED
        and listed.unlabelled is None
        and files.keys() <= {0, 1, 255}
    ):
        kinds = [{keys[value] for value in counts} for counts in seen.values()]
        if {0, 255} in kinds and not any({1, 255} <= kind for kind in kinds):
            raise BrokenFile(
                files[255],
                f"marks ground with 255, but {files[1]} does with 1. Use one of them throughout; "
                "or if 255 is unlabelled ground, put `unlabelled: 255` in a data.yaml.",
            )
    for key, file in files.items():
        if key not in names:
            example = "`names: {0: background, 128: dead}` in a data.yaml"
            raise BrokenFile(
                file,
                f"has the value {key}, which {listed.file or 'nothing'} does not name. Save masks "
                "as PNG with one value for each class, and name each, as with "
                f"{example if isinstance(key, int) else '`dead:255,0,0` in a labelmap.txt'}.",
            )
    findings.classes.extend(n for n in names.values() if not is_background(n) | is_unlabelled(n))
    return {value: names[key] for value, key in keys.items()}


def _keys(values: list[Value], listed: Names) -> dict[Value, Key]:
    """Go by number, unless colours are named, or palettes differ as a PNG optimiser leaves them."""
    colours = {value: value.colour or value.number or 0 for value in values}
    if any(isinstance(key, tuple) for key in listed.names):
        return colours
    numbers = {value: value.number for value in values if value.number is not None}
    greys = {
        value: value.colour[0]
        for value in values
        if len(set(value.colour or ())) == 1 and value.colour
    }
    inverted = Value(0, (255, 255, 255)) in numbers and Value(1, _BLACK) in numbers
    if len(set(numbers.values())) == len(values) and not inverted:
        return dict(numbers.items())
    if all(value.colour in _VOC for value in values):
        return {value: _VOC[value.colour or _BLACK] for value in values}
    if len(greys) == len(values):
        return dict(greys.items())
    # Some masks are plain numbers, and others the same numbers with a palette.
    painted = [value for value in numbers if greys.get(value) != value.number]
    if (
        len(numbers) == len(values)
        and len({v.number for v in painted}) == len(painted)
        and not inverted
    ):
        return dict(numbers.items())
    return colours


def _is_soft(total: Counter[Value], keys: dict[Value, Key], listed: Names) -> bool:
    """Tell whether black and white masks have grey edges, from JPEG or from resizing."""
    levels = {value: key for value, key in keys.items() if isinstance(key, int) and key < 256}
    if len(levels) < len(keys) or len(set(levels.values()) - listed.names.keys()) <= _MOST_UNNAMED:
        return False
    grey = sum(total[value] for value, level in levels.items() if 32 <= level < 224)
    return grey < sum(total[value] for value, level in levels.items() if level >= 224)


def _names(files: dict[Key, Path], listed: Names, findings: LabelProblems) -> dict[Key, str]:
    coloured = any(isinstance(key, tuple) for key in files)
    names: dict[Key, str] = {_BLACK if coloured else 0: BACKGROUND}
    used = sorted(
        files.keys() - names.keys() - {listed.unlabelled},
        key=lambda k: (k,) if isinstance(k, int) else k,
    )
    ignored: dict[Key, str] = {} if listed.unlabelled is None else {listed.unlabelled: IGNORED}
    small = [key for key in used if isinstance(key, int) and (key < 64 or key in listed.names)]
    if small and used == [*small, UNLABELLED]:
        used, ignored = used[:-1], ignored | {UNLABELLED: IGNORED}
    classes = [n for n in listed.names.values() if not is_background(n) | is_unlabelled(n)]
    if len(used) == 1 and len(classes) <= 1 and used[0] not in listed.names:
        return names | ignored | {used[0]: classes[0] if classes else DEFAULT_CLASS}
    if listed.file and listed.names:
        given = dict(listed.names)
        if 0 in given and not is_background(given[0]) | is_unlabelled(given[0]) and used:
            given = {key + 1: name for key, name in given.items() if isinstance(key, int)}
            if max(given) not in used:  # then the list may as well count from 0
                raise BrokenFile(
                    listed.file,
                    f"does not say whether 0 in a mask is {listed.names[0]!r} or background. "
                    "Start the list with the name `background`, for 0.",
                )
        return names | ignored | given
    if 0 < len(used) <= _MOST_UNNAMED and (_BLACK in files or not coloured):
        names |= {k: f"class {k}" if isinstance(k, int) else f"#{bytes(k).hex()}" for k in used}
        findings.note(
            files[used[0]].parent,
            f"has masks of {len(used)} classes, which nothing names. Add a "
            f"{'labelmap.txt' if coloured else 'classes.txt that starts with `background`'}.",
        )
    return names | ignored
