"""Labels as a file states them, and their conversion to checked boxes in upright pixels."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from PIL import ExifTags, Image

from wiltwatch.core.encodings import decode_text
from wiltwatch.core.xml import XmlError, declared_encoding, parse_xml
from wiltwatch.datasets.classes import ClassList
from wiltwatch.datasets.records import Problem, Sample
from wiltwatch.datasets.regions import region_boxes
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_size
from wiltwatch.tasks import BOXES, Task

MAX_LABEL_MEGABYTES = 16
LINE = "wiltwatch-line"
_HEAD_BYTES = 2048

Corners = tuple[float, float, float, float]
Draw = Callable[[int, int], tuple[np.ndarray, np.ndarray]]


class Box(NamedTuple):
    """One box as written."""

    name: str
    corners: Corners
    line: int | None = None
    title: str = "the box"
    """What to call it in a message, where a line number cannot find it."""


@dataclass
class Labelled:
    """A picture with what its label file says; `file` is None if it has no such file."""

    image: Path
    split: str | None
    file: Path | None = None
    boxes: list[Box] = field(default_factory=list)
    frame: tuple[float, float] | None = None
    """The (width, height) that the label file claims for the picture."""
    relative: bool = False
    """Whether corners are fractions of the picture, not pixels."""
    draw: Draw | None = None
    """For a mask: from the picture's width and height, its regions and the label of each."""


@dataclass
class LabelProblems:
    """What the readers learn besides boxes."""

    classes: ClassList = field(default_factory=ClassList)
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    task: Task = BOXES.name

    def problem(self, file: Path, message: str, line: int | None = None) -> None:
        """Record something that would make training or scoring wrong."""
        self.problems.append(Problem(file, line, message))

    def note(self, file: Path, message: str, line: int | None = None) -> None:
        """Record something harmless."""
        self.notes.append(Problem(file, line, message))

    def unmatched(self, pictures: Sequence[Path], masks: Sequence[Path]) -> None:
        """Record pictures without a mask and masks without a picture; both at once is a mistake."""
        if pictures:
            self.note(pictures[0], f"has no mask; {len(pictures)} such left out.")
        if pictures and masks:
            self.problem(
                masks[0],
                f"matches no picture ({len(masks)} such), while some pictures have no mask. Name "
                "it after its picture, or remove it.",
            )
        elif masks:
            self.note(masks[0], f"matches no picture; {len(masks)} such left out.")


class BrokenFile(WiltwatchError):
    """A whole file is unusable. Where the rest can still be read, it becomes a problem."""

    def __init__(self, file: Path, message: str, line: int | None = None) -> None:
        self.problem = Problem(file, line, message)
        super().__init__(str(self.problem))


def read_text(path: Path, megabytes: int = MAX_LABEL_MEGABYTES) -> str:
    """Return a file's text with plain line ends, refusing one over the size limit."""
    return _decode(path, _read_bytes(path, megabytes)).replace("\r\n", "\n").replace("\r", "\n")


def read_head(path: Path) -> str:
    """Return the ASCII characters at the start of a file, which are enough to tell its format."""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return ""


def read_json(path: Path, megabytes: int) -> Any:
    """Return what a JSON file holds."""
    try:
        return json.loads(read_text(path, megabytes))
    except (ValueError, RecursionError) as error:
        message = f"is not valid JSON ({getattr(error, 'msg', error)}). Export it again."
        raise BrokenFile(path, message, getattr(error, "lineno", None)) from error


def read_xml(path: Path, megabytes: int = MAX_LABEL_MEGABYTES) -> Element:
    """Return an XML file's root. Tags are in lower case, and each element has its `LINE`."""
    data = _read_bytes(path, megabytes)
    try:
        root = parse_xml(_decode(path, data, declared_encoding(data) or "utf-8"), LINE)
    except XmlError as error:
        raise BrokenFile(path, f"{error}. Save it again.", error.line) from error
    for element in root.iter():
        element.tag = element.tag.lower()
    return root


def _read_bytes(path: Path, megabytes: int) -> bytes:
    try:
        if path.stat().st_size > megabytes * 2**20:
            raise BrokenFile(path, f"is over the limit of {megabytes} MB for such a file.")
        return path.read_bytes()
    except OSError as error:
        raise BrokenFile(path, f"cannot be read ({error.strerror}).") from error


def _decode(path: Path, data: bytes, encoding: str | None = None) -> str:
    try:
        return decode_text(data, path, encoding)
    except WiltwatchError as error:
        raise BrokenFile(path, str(error).removeprefix(f"{path} ")) from error


def read_rows(path: Path, megabytes: int = MAX_LABEL_MEGABYTES) -> Iterator[tuple[int, str]]:
    """Return the line number and stripped text of each row that is not empty."""
    rows = enumerate(map(str.strip, read_text(path, megabytes).split("\n")), start=1)
    return ((line, row) for line, row in rows if row)


def number(value: object) -> float:
    """Return a finite number, or raise a ValueError that quotes the value."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r:.40} is not a number such as 0.25 or 130")
    return result


def around_turned(corners: Corners, degrees: float) -> Corners:
    """Return the upright box around one turned about its centre, as CVAT records them."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, dx, dy = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    dx, dy = abs(dx) * cos + abs(dy) * sin, abs(dx) * sin + abs(dy) * cos
    return x - dx, y - dy, x + dx, y + dy


def to_sample(labelled: Labelled, findings: LabelProblems) -> Sample:
    """Measure the picture and keep its usable boxes, clipped to it and without repeats."""
    try:
        width, height = picture_size(labelled.image)
    except WiltwatchError as error:
        raise picture_problem(labelled.image, error) from error
    if labelled.draw:
        regions, labels = labelled.draw(width, height)
        again = partial(_regions, labelled.draw, width, height)
        return Sample(
            labelled.image, width, height, region_boxes(regions, len(labels)), labels, again
        )
    file = labelled.file or labelled.image
    kept: dict[tuple[int, Corners], None] = {}
    for box in _in_upright_pixels(labelled, width, height):
        # A box that was dragged from another corner has its edges the other way round.
        (left, right), (top, bottom) = sorted(box.corners[::2]), sorted(box.corners[1::2])
        clipped = (max(left, 0), max(top, 0), min(right, width), min(bottom, height))
        key = (findings.classes.add(box.name), clipped)
        if right <= left or bottom <= top:
            findings.problem(
                file, f"{box.title} has no width or height. Redraw or remove it.", box.line
            )
            continue
        shown_across = (clipped[2] - clipped[0]) / (right - left)
        shown_down = (clipped[3] - clipped[1]) / (bottom - top)
        if not min(shown_across, shown_down) >= 1 / 3 - 1e-9:
            cure = "YOLO numbers are fractions, from 0 to 1" if labelled.relative else "Redraw it"
            findings.problem(
                file, f"{box.title} lies outside the {width} x {height} picture. {cure}.", box.line
            )
        elif key in kept:
            findings.note(file, f"{box.title} repeats an earlier one; read once.", box.line)
        else:
            kept[key] = None
    boxes = np.array([corners for _, corners in kept], np.float32).reshape(-1, 4)
    return Sample(labelled.image, width, height, boxes, np.array([n for n, _ in kept], np.int64))


def _regions(draw: Draw, width: int, height: int) -> np.ndarray:
    return draw(width, height)[0]


def picture_problem(image: Path, error: WiltwatchError) -> BrokenFile:
    """Restate a picture reader's error as a problem with that file."""
    return BrokenFile(image, str(error).removeprefix(f"{image} "))


def _in_upright_pixels(labelled: Labelled, width: int, height: int) -> list[Box]:
    boxes, frame = labelled.boxes, labelled.frame
    if labelled.relative:
        return [
            Box(name, (left * width, top * height, right * width, bottom * height), line, title)
            for name, (left, top, right, bottom), line, title in boxes
        ]
    if not boxes or frame is None or min(frame) <= 0 or frame == (width, height):
        return boxes
    # A tool that ignores EXIF, such as LabelImg before 2020, gives itself away by its size.
    with Image.open(labelled.image) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
    if frame == (height, width) and orientation in (5, 6, 7, 8):
        return [b._replace(corners=_upright(b.corners, orientation, width, height)) for b in boxes]
    raise BrokenFile(
        labelled.file or labelled.image,
        f"gives {labelled.image.name} a size of {frame[0]:g} x {frame[1]:g}, but it is {width} x "
        f"{height}. Put back the picture that was labelled, or correct the size and the boxes.",
    )


def _upright(stored: Corners, orientation: int, width: int, height: int) -> Corners:
    top, left, bottom, right = stored  # each sideways orientation starts by swapping the axes
    if orientation in (6, 7):
        left, right = width - right, width - left
    if orientation in (7, 8):
        top, bottom = height - bottom, height - top
    return left, top, right, bottom
