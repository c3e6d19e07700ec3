"""LabelMe's JSON: one file of shapes for each picture."""

import base64
import io
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from PIL import Image, ImageDraw

from wiltwatch.datasets.classes import is_background, is_unlabelled
from wiltwatch.datasets.formats.folders import Listing, pair_labels
from wiltwatch.datasets.formats.labels import Box, BrokenFile, Labelled, LabelProblems, read_text
from wiltwatch.datasets.formats.layouts import Members
from wiltwatch.datasets.formats.legend import find_names
from wiltwatch.datasets.formats.yolo import Config
from wiltwatch.datasets.records import UNLABELLED
from wiltwatch.datasets.regions import without_hidden
from wiltwatch.tasks import BOXES, KINDS, MASKS

MAX_LABELME_MEGABYTES = 128  # the file may hold a copy of the picture
MAX_POINTS = 100_000
_POINTS = {"polygon": 3, "rectangle": 2, "circle": 2, "mask": 2}
"""The fewest that each kind of shape has."""

_Coordinate = Annotated[float, msgspec.Meta(ge=-100_000, le=100_000)]


class _Shape(msgspec.Struct):
    label: str
    points: Annotated[list[tuple[_Coordinate, _Coordinate]], msgspec.Meta(max_length=MAX_POINTS)]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        if self.kind == "circle":
            (x, y), radius = self.points[0], math.dist(*self.points[:2])
            return x - radius, y - radius, x + radius, y + radius
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


class _Sheet(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: int | None = None
    image_height: int | None = None


def find_labelme(listing: Listing) -> dict[Path, list[Path]]:
    """Return each picture's JSON files, if those are LabelMe's."""
    pairs = pair_labels(listing.pictures, listing.files(".json"))
    return pairs if any(_has_shapes(files[0]) for files in pairs.values()) else {}


def _has_shapes(file: Path) -> bool:
    return '"shapes"' in read_text(file, MAX_LABELME_MEGABYTES)


def read_labelme(
    members: Members,
    listing: Listing,
    pairs: Mapping[Path, list[Path]],
    config: Config | None,
    findings: LabelProblems,
) -> list[Labelled]:
    """Read shapes as masks, or as boxes if all are rectangles. Unlabelled pictures are left out."""
    sheets: list[tuple[Labelled, list[_Shape]]] = []
    for picture, split in members:
        if files := pairs.get(picture):
            try:
                sheet = _load(*files)
            except BrokenFile as error:
                findings.problems.append(error.problem)
                continue
            frame = (sheet.image_width or 0, sheet.image_height or 0)
            sheets.append((Labelled(picture, split, files[0], frame=frame), sheet.shapes))
    paired = {file for files in pairs.values() for file in files}
    spare = [file for file in listing.files(".json") if file not in paired and _has_shapes(file)]
    findings.unmatched([picture for picture, _ in members if picture not in pairs], spare)
    every = [shape for _, shapes in sheets for shape in shapes]
    names = [
        *find_names(listing, config).names.values(),
        *sorted({s.label for s in every}, key=str.split),
    ]
    classes = [name for name in names if not is_background(name) | is_unlabelled(name)]
    labels = {name: findings.classes.add(name) for name in classes}
    boxes = all(shape.kind == "rectangle" and shape.label in labels for shape in every)
    findings.task = (config.task if config else None) or (BOXES if boxes else MASKS).name
    per_pixel = KINDS[findings.task].per_pixel
    if per_pixel and len(findings.classes.names) >= UNLABELLED:
        raise BrokenFile(members[0][0].parent, f"has over {UNLABELLED - 1} classes. Merge some.")
    for labelled, shapes in sheets:
        if per_pixel:
            labelled.draw = partial(_draw, pairs[labelled.image][0], labelled.frame, shapes, labels)
        else:
            labelled.boxes = [
                Box(shape.label, shape.bounds, None, f"shape {number}")
                for number, shape in enumerate(shapes, 1)
                if shape.label in labels
            ]
    return [labelled for labelled, _ in sheets]


def _load(file: Path, *others: Path) -> _Sheet:
    if others:
        raise BrokenFile(file, f"labels the same picture as {others[0]}. Remove one of them.")
    try:
        sheet = msgspec.json.decode(read_text(file, MAX_LABELME_MEGABYTES), type=_Sheet)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrokenFile(file, f"is not LabelMe's JSON ({error}). Save it again.") from error
    for number, shape in enumerate(sheet.shapes, 1):
        if len(shape.points) < _POINTS.get(shape.kind, math.inf) or not shape.label.strip():
            raise BrokenFile(
                file,
                f"shape {number}, a {shape.kind:.20} of {len(shape.points)} point(s), has no area "
                "or no label. Draw it as a polygon, a rectangle or a circle, or remove it.",
            )
    return sheet


def _draw(
    file: Path,
    frame: tuple[float, float] | None,
    shapes: list[_Shape],
    labels: Mapping[str, int],
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Later shapes cover earlier ones, and those of one label and group are one region."""
    if frame and min(frame) > 0 and frame != (width, height):
        raise BrokenFile(
            file,
            f"gives its picture a size of {frame[0]} x {frame[1]}, but it is {width} x {height}. "
            "Put back the picture that was labelled.",
        )
    canvas, regions = Image.new("I", (width, height)), dict[tuple[int, object], int]()
    draw = ImageDraw.Draw(canvas)
    for number, shape in enumerate(shapes, 1):
        left, top, right, bottom = bounds = shape.bounds
        if right < 0 or bottom < 0 or left > width or top > height:
            raise BrokenFile(file, f"shape {number} lies outside the picture. Remove it.")
        ink = -is_unlabelled(shape.label)
        if shape.label in labels:
            group = (number,) if shape.group_id is None else shape.group_id
            ink = regions.setdefault((labels[shape.label], group), len(regions) + 1)
        if shape.kind == "polygon":
            draw.polygon(shape.points, ink)
        elif shape.kind == "mask":
            canvas.paste(ink, (int(left), int(top)), _stencil(file, number, shape, canvas))
        else:
            (draw.ellipse if shape.kind == "circle" else draw.rectangle)(bounds, ink)
    pixels, kept = without_hidden(np.asarray(canvas), len(regions))
    return pixels, np.array([label for label, _ in regions], np.int64)[kept]


def _stencil(file: Path, number: int, shape: _Shape, canvas: Image.Image) -> Image.Image:
    try:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask or "")), formats=["PNG"]) as mask:
            if mask.width > 2 * canvas.width or mask.height > 2 * canvas.height:
                raise ValueError("far larger than the picture")
            return Image.fromarray(np.asarray(mask.convert("L")) > 0)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BrokenFile(file, f"the mask of shape {number} is broken. Draw it again.") from error
