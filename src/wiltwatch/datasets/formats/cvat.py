"""CVAT's own XML, "CVAT for images": one file for all the pictures."""

import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from wiltwatch.datasets.formats.folders import Listing, split_named, split_of
from wiltwatch.datasets.formats.labels import (
    LINE,
    BrokenFile,
    Labelled,
    LabelProblems,
    number,
    read_head,
    read_xml,
)
from wiltwatch.datasets.formats.layouts import find_listed
from wiltwatch.datasets.formats.shapes import Shape, oval, turned_points

MAX_CVAT_MEGABYTES = 256


def find_cvat(listing: Listing) -> list[Path]:
    """Return CVAT's files among a folder's XML."""
    stems = {picture.stem for picture in listing.pictures}  # VOC has a file for each picture
    files = (file for file in listing.files(".xml") if file.stem not in stems)
    return [file for file in files if is_cvat(file)]


def is_cvat(file: Path) -> bool:
    """Tell CVAT's XML from other XML, by its first element."""
    return re.search(r"<annotations[\s>]", read_head(file)) is not None


def read_cvat(
    file: Path, root: Path, listing: Listing, findings: LabelProblems
) -> list[tuple[Labelled, list[Shape]]]:
    """Return the pictures that a file lists, each with its shapes."""
    document = read_xml(file, MAX_CVAT_MEGABYTES)
    if document.find("image") is None:
        raise BrokenFile(file, 'lists no <image>. Export it as "CVAT for images", not for video.')
    drawings = []
    for image in document.iterfind("image"):
        subset, line = image.get("subset", ""), int(image.attrib[LINE])
        split = split_named(subset) or split_named(file.stem) or split_of(file, root)
        folders = [file.parent / "images" / subset, file.parent / "images", file.parent, root]
        picture = find_listed(image.get("name", ""), folders, split, file, root, listing, findings)
        shapes = []
        for element in sorted(image, key=_depth):
            try:
                if element.tag != "tag":  # which describes the whole picture
                    shapes.append(_shape(element))
            except ValueError as error:
                message = f"<{element.tag:.20}>: {error}. Correct or remove it."
                findings.problem(file, message, int(element.attrib[LINE]))
        try:
            frame = number(image.get("width", 0)), number(image.get("height", 0))
        except ValueError as error:
            raise BrokenFile(file, f"{error}. Export it again.", line) from error
        if picture:
            place = split or split_of(picture, root)
            drawings.append((Labelled(picture, place, file, frame=frame), shapes))
    return drawings


def _depth(element: Element) -> int:
    written = element.get("z_order", "")
    return int(written) if re.fullmatch(r"-?[0-9]{1,9}", written) else 0


def _shape(element: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [number(element.get(name)) for name in names]

    label, group = element.get("label", ""), element.get("group_id")
    degrees = number(element.get("rotation", 0))
    if element.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if not degrees:
            return Shape(label, "rectangle", [(left, top), (right, bottom)], group)
        x, y = (right - left) / 2, (bottom - top) / 2
        corners = turned_points((left + x, top + y), [(-x, -y), (x, -y), (x, y), (-x, y)], degrees)
        return Shape(label, "turned", corners, group)
    if element.tag == "polygon":
        pairs = (point.partition(",") for point in element.get("points", "").split(";"))
        return Shape(label, "polygon", [(number(x), number(y)) for x, _, y in pairs], group)
    if element.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return oval(label, (x, y), (across, down), degrees, group)
    if element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        stencil = partial(_stencil, element.get("rle", ""), int(width), int(height))
        return Shape(label, "stencil", [(left, top), (left + width, top + height)], group, stencil)
    raise ValueError("it has no area, as a box, a polygon, an ellipse or a mask has")


def _stencil(rle: str, width: int, height: int, most_width: int, most_height: int) -> Image.Image:
    """Decode runs of pixels, row by row. They are off and on in turn, and start with off."""
    runs = [int(run) for run in rle.split(",")]
    fits = 0 < width <= 2 * most_width and 0 < height <= 2 * most_height
    if not fits or min(runs) < 0 or sum(runs) != width * height:
        raise ValueError("its runs do not fill its box")
    return Image.fromarray(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width))
