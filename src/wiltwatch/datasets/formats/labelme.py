"""LabelMe's and X-AnyLabeling's JSON: one file of shapes for each picture."""

import base64
import io
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from PIL import Image

from wiltwatch.datasets.formats.folders import Listing, pair_labels
from wiltwatch.datasets.formats.labels import BrokenFile, Labelled, LabelProblems, read_text
from wiltwatch.datasets.formats.layouts import Members
from wiltwatch.datasets.formats.legend import find_names
from wiltwatch.datasets.formats.shapes import MAX_COORDINATE, MAX_POINTS, Shape, apply_shapes, oval
from wiltwatch.datasets.formats.yolo import Config

MAX_LABELME_MEGABYTES = 128  # the file may hold a copy of the picture
_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")

_Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class _Entry(msgspec.Struct):
    label: str
    points: Annotated[list[tuple[_Coordinate, _Coordinate]], msgspec.Meta(max_length=MAX_POINTS)]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _Sheet(msgspec.Struct, rename="camel"):
    shapes: list[_Entry]
    image_width: float | None = None
    image_height: float | None = None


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
    drawings: list[tuple[Labelled, list[Shape]]] = []
    for picture, split in members:
        if files := pairs.get(picture):
            try:
                frame, shapes = _load(*files)
                drawings.append((Labelled(picture, split, files[0], frame=frame), shapes))
            except BrokenFile as error:
                findings.problems.append(error.problem)
    paired = {file for files in pairs.values() for file in files}
    spare = [file for file in listing.files(".json") if file not in paired and _has_shapes(file)]
    findings.unmatched([picture for picture, _ in members if picture not in pairs], spare)
    names = list(find_names(listing, config).names.values())
    return apply_shapes(drawings, names, config.task if config else None, findings)


def _load(file: Path, *others: Path) -> tuple[tuple[float, float], list[Shape]]:
    """Return the size that a file gives its picture, and its shapes."""
    if others:
        raise BrokenFile(file, f"labels the same picture as {others[0]}. Remove one of them.")
    try:
        sheet = msgspec.json.decode(read_text(file, MAX_LABELME_MEGABYTES), type=_Sheet)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrokenFile(file, f"is not LabelMe's JSON ({error}). Save it again.") from error
    shapes = []
    for number, entry in enumerate(sheet.shapes, 1):
        try:
            shapes.append(_shape(entry))
        except ValueError as error:
            raise BrokenFile(
                file,
                f"shape {number}, a {entry.shape_type or 'polygon':.20} of {len(entry.points)} "
                "point(s), has no area or no label. Draw it as a polygon, a rectangle or a circle, "
                "or remove it.",
            ) from error
    return (sheet.image_width or 0, sheet.image_height or 0), shapes


def _shape(entry: _Entry) -> Shape:
    kind, label, points, group = entry.shape_type, entry.label, entry.points, entry.group_id
    if not kind or kind in _POLYGONS:
        return Shape(label, "polygon", points, group)
    if kind == "rectangle":
        return Shape(label, "rectangle", points, group)
    if kind == "mask":
        return Shape(label, "stencil", points, group, partial(_stencil, entry.mask or ""))
    if kind == "circle" and len(points) >= 2:
        radius = math.dist(*points[:2])
        return oval(label, points[0], (radius, radius), group=group)
    raise ValueError("it has no area")


def _stencil(encoded: str, width: int, height: int) -> Image.Image:
    with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as mask:
        if mask.width > 2 * width or mask.height > 2 * height:
            raise ValueError("far larger than the picture")
        return Image.fromarray(np.asarray(mask.convert("L")) > 0)
