"""YOLO's text files: rows of labels, lists of class names, and data.yaml."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from wiltwatch.datasets.formats.folders import split_named
from wiltwatch.datasets.formats.labels import (
    Box,
    BrokenFile,
    LabelProblems,
    number,
    read_rows,
    read_text,
)
from wiltwatch.imagery.spectral.names import band_name
from wiltwatch.tasks import KINDS, Task

MAX_NAMES_MEGABYTES = 1
_MOST_BROKEN_ROWS = 100
_MOST_EXPANDED = 2
YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Config:
    """What a data.yaml says."""

    file: Path
    names: dict[int, str]
    path: str | None
    splits: dict[str, list[str]]
    """The folders and list files of each split, as written."""
    resolution: float | None
    keypoints: bool
    bands: tuple[str, ...] | None = None
    task: Task | None = None
    unlabelled: int | None = None
    """The value in masks for ground that nobody has judged."""


def read_config(file: Path) -> Config:
    """Read a data.yaml."""
    try:
        # BaseLoader builds only strings, lists and dictionaries, so a class called `no` stays so.
        loaded = yaml.load(read_text(file, MAX_NAMES_MEGABYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BrokenFile(
            file,
            f"is not valid YAML ({getattr(error, 'problem', 'unreadable text')}). Indent with "
            "spaces, and write paths with / and without quotes.",
            mark.line + 1 if mark else None,
        ) from error
    _check_aliases(file, loaded)
    items = loaded.items() if isinstance(loaded, dict) else ()
    keys = {key.lower(): value for key, value in items if value not in ("", "null", "~", "None")}
    splits: dict[str, list[str]] = {}
    for key, value in keys.items():
        if split := split_named(key):
            splits[split] = _texts(file, key, value if isinstance(value, list) else [value])
    return Config(
        file,
        {} if _needs_no_names(keys) else _names(file, keys.get("names")),
        _texts(file, "path", [keys["path"]])[0] if "path" in keys else None,
        splits,
        _resolution(file, keys["resolution"]) if "resolution" in keys else None,
        "kpt_shape" in keys,
        _bands(file, keys["bands"]) if "bands" in keys else None,
        next((task for task in KINDS if task == keys.get("task")), None),
        _unlabelled(file, keys["unlabelled"]) if "unlabelled" in keys else None,
    )


def _check_aliases(file: Path, loaded: object) -> None:
    """Refuse YAML whose nested aliases make a few lines stand for gigabytes."""
    left, waiting = _MOST_EXPANDED * MAX_NAMES_MEGABYTES * 2**20, [loaded]
    while waiting:
        item = waiting.pop()
        left -= 1 + len(item) if isinstance(item, str | list | dict) else 1
        if left < 0:
            raise BrokenFile(file, "is too large once its aliases are filled in. Remove them.")
        if isinstance(item, list | dict):
            waiting += item.values() if isinstance(item, dict) else item


def _needs_no_names(keys: dict[str, object]) -> bool:
    return "names" not in keys and bool(keys.keys() & {"bands", "task", "unlabelled", "resolution"})


def _unlabelled(file: Path, value: object) -> int:
    if not (isinstance(value, str) and value.isdecimal() and len(value) < 9):
        raise BrokenFile(file, f"`unlabelled` is {value!r:.40}. Give a mask's value, such as 255.")
    return int(value)


def _bands(file: Path, value: object) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(map(band_name, _texts(file, "bands", names if isinstance(names, list) else [0])))


def _texts(file: Path, key: str, values: list) -> list[str]:
    if not all(isinstance(value, str) and value.strip() for value in values):
        raise BrokenFile(file, f"`{key}` has an entry that is empty or is not plain text.")
    return values


def _names(file: Path, names: object) -> dict[int, str]:
    if isinstance(names, list) and names:
        return dict(enumerate(_texts(file, "names", names)))
    if isinstance(names, dict) and names and all(k.isdecimal() and len(k) < 9 for k in names):
        texts = _texts(file, "names", list(names.values()))
        return dict(sorted(zip(map(int, names), texts, strict=True)))
    raise BrokenFile(file, "has no list of classes. Add a line such as `names: [dead, dying]`.")


def _resolution(file: Path, value: object) -> float:
    try:
        metres = number(_texts(file, "resolution", [value])[0])
    except ValueError:
        metres = 0
    if metres <= 0:
        raise BrokenFile(file, f"`resolution` is {value!r:.40}. Give metres a pixel, such as 0.1.")
    return metres


def is_names_file(path: Path) -> bool:
    """Tell whether a file's name is one that a labelling tool gives its list of classes."""
    name = path.name.lower()
    return name in ("classes.txt", "_darknet.labels", "data.yaml") or name.endswith(".names")


def read_names(file: Path) -> dict[int, str]:
    """Return the class names by number from a classes.txt, an obj.names or a data.yaml."""
    if file.suffix.lower() in YAML_SUFFIXES:
        return read_config(file).names
    return dict(enumerate(row for _, row in read_rows(file, MAX_NAMES_MEGABYTES)))


def read_yolo(
    file: Path, names: dict[int, str], findings: LabelProblems, *, keypoints: bool = False
) -> list[Box]:
    """Return a label file's boxes as fractions of the picture; a polygon gives its bounds."""
    boxes: list[Box] = []
    rows = [(line, row.split()[: 5 if keypoints else None]) for line, row in read_rows(file)]
    tracked = _has_tracks([words for _, words in rows])
    for count, (line, words) in enumerate(rows):
        if count - len(boxes) == _MOST_BROKEN_ROWS:
            findings.problem(file, "has too many broken rows; the rest were not read.", line)
            break
        try:
            boxes.append(_box(words, names, line, tracked))
        except ValueError as error:
            findings.problem(file, f"{error}.", line)
    return boxes


def _has_tracks(rows: list[list[str]]) -> bool | None:
    """Tell whether a file's rows of seven values are boxes with a score and a track number.

    They could also be triangles. Return None if the file does not settle it.
    """
    if any(len(words) > 7 for words in rows):
        return False
    try:
        ends = [(float(words[5]), float(words[6])) for words in rows if len(words) == 7]
    except ValueError:
        return False
    if not any(all(pair[place].is_integer() for pair in ends) for place in (0, 1)):
        return False
    return True if any(max(pair) > 1 for pair in ends) else None


def _box(words: list[str], names: dict[int, str], line: int, tracked: bool | None) -> Box:
    if len(words) < 5 or (len(words) > 6 and len(words) % 2 == 0):
        raise ValueError(
            f"has {len(words)} value(s). Write `class x y width height` with spaces between, "
            "or a class and a polygon's x y pairs"
        )
    label, *values = map(number, words)
    if not label.is_integer() or int(label) not in names:
        raise ValueError(
            f"class {label:g} is not among the {len(names)} named, which count from "
            f"{min(names, default=0)}. Correct it, or add its name"
        )
    if len(values) == 6 and tracked is None:
        raise ValueError(
            "has 7 columns, which could be a triangle, or a box with a score and a track number. "
            "For a box, keep only `class x y width height`"
        )
    if len(values) == 5 and not (0 <= values[4] <= 1 or (values[4] > 0 and values[4].is_integer())):
        raise ValueError(
            "has a sixth column that is neither a score nor a track number. For a turned box, "
            "write its four corners as x y pairs"
        )
    if len(values) > 5 and not (tracked and len(values) == 6):
        if len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2} and 2 in values[6::3]:
            raise ValueError("has the columns of key points. Add `kpt_shape` to data.yaml")
        xs, ys = values[::2], values[1::2]
        if len(ys) > 3 and _ends_with_track(ys):
            raise ValueError("seems to end with a score and a track number. Remove those columns")
        return Box(names[int(label)], (min(xs), min(ys), max(xs), max(ys)), line)
    x, y, width, height = values[:4]  # the rest are a score or a track number
    corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Box(names[int(label)], corners, line)


def _ends_with_track(ys: list[float]) -> bool:
    """Tell whether a polygon's last y is a whole number that lies far below all its others."""
    top, bottom = min(ys[:-1]), max(ys[:-1])
    return ys[-1].is_integer() and bottom <= 1 and ys[-1] - bottom > 2 * (bottom - top)


def holds_yolo_labels(file: Path) -> bool:
    """Tell a label file from a README or a list, by its first row."""
    try:
        _, row = next(read_rows(file), (0, ""))
        return len([number(word) for word in row.split()]) >= 5
    except (BrokenFile, ValueError):
        return False
