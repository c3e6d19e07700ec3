"""Shapes that people drew on pictures, as LabelMe, CVAT and VIA record them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from wiltwatch.datasets.classes import is_background, is_unlabelled
from wiltwatch.datasets.formats.labels import Box, BrokenFile, Corners, Labelled, LabelProblems
from wiltwatch.datasets.records import UNLABELLED
from wiltwatch.datasets.regions import without_hidden
from wiltwatch.tasks import BOXES, KINDS, MASKS, Task

MAX_POINTS = 100_000
MAX_COORDINATE = 100_000
_OVAL_POINTS = 64

Point = tuple[float, float]


@dataclass(frozen=True)
class Shape:
    """One drawn shape, in pixels."""

    label: str
    kind: Literal["rectangle", "turned", "polygon", "oval", "stencil"]
    """A `turned` rectangle has its four corners. An upright oval and a stencil have their box."""
    points: Sequence[Point]
    group: object = None
    """Shapes of one label and group are one plant."""
    stencil: Callable[[int, int], Image.Image] | None = None
    """Given the picture's width and height, reads the black and white picture of a stencil."""

    def __post_init__(self) -> None:
        if not self.label.strip():
            raise ValueError("it has no label")
        if not (3 if self.kind == "polygon" else 2) <= len(self.points) <= MAX_POINTS:
            raise ValueError(
                f"with {len(self.points):,} point(s) it has no area, or is too detailed"
            )
        if not max(map(abs, self.bounds)) <= 3 * MAX_COORDINATE:
            raise ValueError("it lies far outside the picture")

    @property
    def bounds(self) -> Corners:
        """The upright box around it."""
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


def turned_points(centre: Point, offsets: Sequence[Point], degrees: float) -> list[Point]:
    """Return points that lie at offsets from a centre, turned clockwise on the picture."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [(centre[0] + x * cos - y * sin, centre[1] + x * sin + y * cos) for x, y in offsets]


def oval(
    label: str, centre: Point, radii: Point, degrees: float = 0, group: object = None
) -> Shape:
    """Return a circle or an ellipse."""
    (x, y), (across, down) = centre, radii
    if not degrees:
        return Shape(label, "oval", [(x - across, y - down), (x + across, y + down)], group)
    angles = (2 * math.pi * step / _OVAL_POINTS for step in range(_OVAL_POINTS))
    offsets = [(across * math.cos(angle), down * math.sin(angle)) for angle in angles]
    return Shape(label, "polygon", turned_points(centre, offsets, degrees), group)


def apply_shapes(
    drawings: Sequence[tuple[Labelled, list[Shape]]],
    listed_names: Sequence[str],
    task: Task | None,
    findings: LabelProblems,
) -> list[Labelled]:
    """Give each picture its boxes, or its mask. Without a `task`, only rectangles make boxes."""
    every = [shape for _, shapes in drawings for shape in shapes]
    names = [*listed_names, *sorted({shape.label for shape in every}, key=str.split)]
    classes = [name for name in names if not (is_background(name) or is_unlabelled(name))]
    labels = {name: findings.classes.add(name) for name in classes}
    boxes = all(shape.kind in ("rectangle", "turned") and shape.label in labels for shape in every)
    findings.task = task or (BOXES if boxes else MASKS).name
    per_pixel = KINDS[findings.task].per_pixel
    for labelled, shapes in drawings:
        file = labelled.file or labelled.image
        if per_pixel and len(findings.classes.names) >= UNLABELLED:
            raise BrokenFile(file.parent, f"has over {UNLABELLED - 1} classes. Merge some.")
        # A file that labels many pictures must say which one a message means.
        place = "" if file.stem == labelled.image.stem else f" of {labelled.image.name}"
        if per_pixel:
            labelled.draw = partial(_draw, file, place, labelled.frame, shapes, labels)
        else:
            labelled.boxes = [
                Box(shape.label, shape.bounds, None, f"shape {number}{place}")
                for number, shape in enumerate(shapes, 1)
                if shape.label in labels
            ]
    return [labelled for labelled, _ in drawings]


def _draw(
    file: Path,
    place: str,
    frame: tuple[float, float] | None,
    shapes: list[Shape],
    labels: Mapping[str, int],
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture's regions and their labels. Later shapes cover earlier ones."""
    if frame and min(frame) > 0 and frame != (width, height):
        raise BrokenFile(
            file,
            f"gives the picture{place} a size of {frame[0]:g} x {frame[1]:g}, but it is {width} x "
            f"{height}. Put back the picture that was labelled.",
        )
    canvas, regions = Image.new("I", (width, height)), dict[tuple[int, object], int]()
    draw = ImageDraw.Draw(canvas)
    for number, shape in enumerate(shapes, 1):
        left, top, right, bottom = bounds = shape.bounds
        if right < 0 or bottom < 0 or left > width or top > height:
            raise BrokenFile(file, f"shape {number}{place} lies outside the picture. Remove it.")
        ink = -1 if is_unlabelled(shape.label) else 0
        if shape.label in labels:
            group = (number,) if shape.group is None else shape.group
            ink = regions.setdefault((labels[shape.label], group), len(regions) + 1)
        if shape.stencil:
            try:
                canvas.paste(ink, (int(left), int(top)), shape.stencil(width, height))
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
                message = f"the mask of shape {number}{place} is broken. Draw it again."
                raise BrokenFile(file, message) from error
        elif shape.kind == "oval":
            draw.ellipse(bounds, ink)
        elif shape.kind == "rectangle":
            draw.rectangle(bounds, ink)
        else:
            draw.polygon(list(shape.points), ink)
    pixels, kept = without_hidden(np.asarray(canvas), len(regions))
    return pixels, np.array([label for label, _ in regions], np.int64)[kept]
