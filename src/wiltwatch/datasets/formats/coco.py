"""COCO's JSON, as Roboflow and CVAT write it."""

from pathlib import Path
from typing import Any

from wiltwatch.datasets.formats.folders import Listing, split_named, split_of
from wiltwatch.datasets.formats.labels import (
    Box,
    BrokenFile,
    Labelled,
    LabelProblems,
    around_turned,
    number,
    read_json,
    read_text,
)
from wiltwatch.datasets.formats.layouts import find_listed

MAX_COCO_MEGABYTES = 1024


def find_coco(listing: Listing) -> list[Path]:
    """Return the COCO files among a folder's JSON."""
    files = listing.files(".json")
    usual = [f for f in files if f.name.lower().startswith(("instances_", "_annotations.coco"))]
    if usual:
        return usual
    stems = {picture.stem for picture in listing.pictures}  # LabelMe writes one for each picture
    return [
        file
        for file in files
        if file.stem not in stems and '"file_name"' in read_text(file, MAX_COCO_MEGABYTES)
    ]


def read_coco(file: Path, root: Path, listing: Listing, findings: LabelProblems) -> list[Labelled]:
    """Return the pictures that a COCO file lists, looking for them below `root`."""
    images, annotations, categories = _load(file)
    names = {str(c["id"]): str(c["name"]) for c in categories}
    used = {str(annotation.get("category_id")) for annotation in annotations}
    parents = {str(c.get("supercategory")) for c in categories}
    findings.classes.extend(  # Roboflow adds an unused parent of the real classes
        str(c["name"])
        for c in categories
        if str(c["id"]) in used or c.get("supercategory") != "none" or str(c["name"]) not in parents
    )
    split = split_named(file.stem) or split_of(file, root)
    subset = file.stem.removeprefix("instances_")
    bases = [root / "images" / subset, root / subset, file.parent, file.parent / "images"]
    bases = [base for base in dict.fromkeys([*bases, root / "images", root]) if base.is_dir()]
    by_id: dict[str, Labelled | None] = {}
    for image in images:
        if str(image["id"]) in by_id:
            raise BrokenFile(file, f"gives two images the id {image['id']}. Export it again.")
        found = find_listed(str(image["file_name"]), bases, split, file, root, listing, findings)
        by_id[str(image["id"])] = None
        if found:
            place = split or split_of(found, root)
            by_id[str(image["id"])] = Labelled(found, place, file, frame=_frame(image))
    for position, annotation in enumerate(annotations, start=1):
        title = f"annotation {annotation.get('id', position)}"
        try:
            if (owner := str(annotation.get("image_id"))) not in by_id:
                raise ValueError(f"image_id {owner} is not among the images")
            box = _box(annotation, names, title)
        except ValueError as error:
            findings.problem(file, f"{title}: {error}. Correct or remove it.")
            continue
        if labelled := by_id[owner]:
            labelled.boxes.append(box)
    return [labelled for labelled in by_id.values() if labelled]


def _load(file: Path) -> list[list[dict[str, Any]]]:
    loaded = read_json(file, MAX_COCO_MEGABYTES)
    needs = {"images": ("id", "file_name"), "annotations": (), "categories": ("id", "name")}
    for key, fields in needs.items():
        rows = loaded.get(key) if isinstance(loaded, dict) else None
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise BrokenFile(file, f"has no list of `{key}`. Export it again as COCO.")
        for name in fields:
            if any(row.get(name) in (None, "") for row in rows):
                raise BrokenFile(file, f"one of its `{key}` has no `{name}`. Export it again.")
    return [loaded[key] for key in needs]


def _frame(image: dict[str, Any]) -> tuple[float, float] | None:
    try:
        return number(image.get("width")), number(image.get("height"))
    except ValueError:
        return None


def _box(annotation: dict[str, Any], names: dict[str, str], title: str) -> Box:
    category, bbox = str(annotation.get("category_id")), annotation.get("bbox")
    if category not in names:
        raise ValueError(f"category_id {category} is not among the categories")
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError("bbox is not [x, y, width, height]")
    x, y, width, height = map(number, bbox)
    attributes = annotation.get("attributes")
    degrees = number(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0
    return Box(names[category], around_turned((x, y, x + width, y + height), degrees), None, title)
