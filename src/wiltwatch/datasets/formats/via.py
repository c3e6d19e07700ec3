"""The VGG Image Annotator's JSON: an export or a project of version 1 or 2, or a project of 3."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wiltwatch.datasets.classes import DEFAULT_CLASS, choose_class_field
from wiltwatch.datasets.formats.folders import Listing, split_named, split_of
from wiltwatch.datasets.formats.labels import (
    BrokenFile,
    Labelled,
    LabelProblems,
    number,
    read_json,
    read_text,
)
from wiltwatch.datasets.formats.layouts import find_listed
from wiltwatch.datasets.formats.shapes import Shape, oval

MAX_VIA_MEGABYTES = 256
_VERSION_3_SHAPES = {
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}
_VERSION_3_POLYGON = 7


class _Region(NamedTuple):
    outline: dict[str, Any]
    """As version 2 gives it."""
    attributes: dict[str, str]


def find_via(listing: Listing) -> list[Path]:
    """Return VIA's files among a folder's JSON."""
    stems = {picture.stem for picture in listing.pictures}  # LabelMe has a file for each picture
    return [file for file in listing.files(".json") if file.stem not in stems and is_via(file)]


def is_via(file: Path) -> bool:
    """Tell VIA's JSON from other JSON, by keys that only it has."""
    if file.stat().st_size > MAX_VIA_MEGABYTES * 2**20:
        return False
    text = read_text(file, MAX_VIA_MEGABYTES)
    return '"shape_attributes"' in text or '"fid_list"' in text


def read_via(
    file: Path, root: Path, listing: Listing, findings: LabelProblems
) -> list[tuple[Labelled, list[Shape]]]:
    """Return the pictures that a file lists, each with its shapes."""
    document = read_json(file, MAX_VIA_MEGABYTES)
    try:
        pictures = list(_version_3(document) if "view" in document else _version_2(document))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise BrokenFile(file, "is not as VIA writes it. Export it again as JSON.") from error
    field = _class_field(file, [region for _, regions in pictures for region in regions])
    split, drawings = split_named(file.stem) or split_of(file, root), []
    for name, regions in pictures:
        shapes = []
        for position, region in enumerate(regions, 1):
            try:
                label = region.attributes.get(field, "") if field else DEFAULT_CLASS
                shapes.append(_shape(label, region.outline))
            except (ValueError, TypeError) as error:
                findings.problem(file, f"shape {position} of {name}: {error}. Correct it.")
        if picture := find_listed(name, [file.parent, root], split, file, root, listing, findings):
            drawings.append((Labelled(picture, split or split_of(picture, root), file), shapes))
    return drawings


def _version_2(document: Any) -> Iterator[tuple[str, list[_Region]]]:
    entries = (
        document.get("_via_img_metadata", document) if isinstance(document, dict) else document
    )
    for entry in _values(entries):
        regions = [
            _Region(
                dict(region["shape_attributes"]),
                {key: _text(value) for key, value in region.get("region_attributes", {}).items()},
            )
            for region in _values(entry["regions"])
        ]
        yield str(entry["filename"]), regions


def _version_3(document: Any) -> Iterator[tuple[str, list[_Region]]]:
    by_view: dict[str, list[_Region]] = {view: [] for view in document["view"]}
    for entry in document["metadata"].values():
        if not entry["xy"]:  # it describes the whole picture
            continue
        code, *values = entry["xy"]
        name, *keys = _VERSION_3_SHAPES.get(
            code, ("polygon" if code == _VERSION_3_POLYGON else "",)
        )
        outline = {"name": name, "all_points_x": values[::2], "all_points_y": values[1::2]}
        attributes = {}
        for key, value in entry["av"].items():
            attribute = document["attribute"][key]
            attributes[str(attribute["aname"])] = _text(attribute["options"].get(value, value))
        region = _Region(outline | dict(zip(keys, values, strict=False)), attributes)
        by_view[str(entry["vid"])].append(region)
    for view, regions in by_view.items():
        picture = document["file"][str(document["view"][view]["fid_list"][0])]
        yield str(picture["fname"]), regions


def _values(items: Any) -> list[Any]:
    return list(items.values() if isinstance(items, dict) else items)


def _text(value: object) -> str:
    """Return an attribute's value. Check boxes give the names of those that are ticked."""
    if isinstance(value, dict):
        return " ".join(name for name, ticked in value.items() if ticked)
    return "" if value is None else str(value).strip()


def _class_field(file: Path, regions: list[_Region]) -> str | None:
    names = dict.fromkeys(key for region in regions for key in region.attributes)
    columns = {name: [region.attributes.get(name, "") for region in regions] for name in names}
    filled = [name for name, values in columns.items() if any(values)]
    if len(filled) < 2:
        return filled[0] if filled else None
    field, candidates = choose_class_field(columns)
    if field is None:
        raise BrokenFile(
            file,
            f"has the attributes {', '.join(candidates or filled):.200}. In VIA, rename the one "
            "that holds the class to `class`.",
        )
    return field


def _shape(label: str, outline: dict[str, Any]) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [number(outline.get(name)) for name in names]

    match outline.get("name"):
        case "rect":
            x, y, width, height = numbers("x", "y", "width", "height")
            return Shape(label, "rectangle", [(x, y), (x + width, y + height)])
        case "circle":
            x, y, radius = numbers("cx", "cy", "r")
            return oval(label, (x, y), (radius, radius))
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            degrees = math.degrees(number(outline.get("theta", 0)))
            return oval(label, (x, y), (across, down), degrees)
        case "polygon" | "polyline":  # people often outline a crown with a line
            xs, ys = (map(number, outline.get(f"all_points_{axis}", ())) for axis in "xy")
            return Shape(label, "polygon", list(zip(xs, ys, strict=True)))
    raise ValueError("it has no area, as a rectangle, a circle, an ellipse or a polygon has")
