"""Read COCO results: a list of detections, or a whole COCO file whose annotations they are."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.datasets.formats.coco_results import (
    CocoIndex,
    CocoResult,
    as_results,
    load_results,
    name_of,
)
from wiltwatch.datasets.formats.labels import read_head
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.detections.unplaced import Unplaced
from wiltwatch.geo.vectors.files import Features

_STANDARD = {*CocoResult.__struct_fields__, "area", "iscrowd"}
_GEOJSON = re.compile(r'"type"\s*:\s*"Feature|"features"\s*:|"geometryType"')


def is_coco(path: Path) -> bool:
    """Tell a COCO file from GeoJSON, which may have the same suffix."""
    return path.suffix.lower() == ".json" and not _GEOJSON.search(read_head(path))


def read_coco(path: Path, annotations: Path | None) -> Unplaced:
    """Return the boxes, with their classes, scores and any further plain values as fields."""
    entries, index = load_results(path, annotations)
    results = as_results(path, entries)
    images, categories = (index.image_names(), index.category_names()) if index else (None, None)
    pictures = [
        name_of(path, "image_id", r.image_id, r.file_name, images) if _has_picture(r) else ""
        for r in results
    ]
    fields: dict[str, list[Any]] = {"class": [_class(path, r, categories) for r in results]}
    if any(result.score is not None for result in results):
        fields["score"] = [result.score for result in results]
    for key in dict.fromkeys(key for entry in entries for key in entry if key not in _STANDARD):
        values = [entry.get(key) for entry in entries]
        if not any(isinstance(value, list | dict) for value in values):
            fields[f"source_{key}" if key in fields else key] = values
    boxes = np.array([result.bbox for result in results], float)
    shapes = shapely.box(*boxes[:, :2].T, *(boxes[:, :2] + boxes[:, 2:]).T)
    if len(results) > 1 and (boxes[:, 2:] > boxes[:, :2]).all() and _grow_with_place(boxes):
        raise WiltwatchError(f"{path} has boxes as corners. Give each as [x, y, width, height].")
    columns = {name: np.array(values, object) for name, values in fields.items()}
    features = Features(path, shapes, np.arange(1, len(results) + 1), columns)
    return Unplaced(features, np.array(pictures, object), in_pixels=True, sizes=_sizes(index))


def _has_picture(result: CocoResult) -> bool:
    return bool(result.file_name) or result.image_id is not None


def _class(path: Path, result: CocoResult, categories: dict[str, str] | None) -> str:
    if result.category_id is None and not result.category_name:
        return ""
    return name_of(path, "category_id", result.category_id, result.category_name, categories)


def _grow_with_place(boxes: np.ndarray) -> bool:
    """Tell whether the "widths" follow x across the picture, as those of corners would."""
    return bool(np.ptp(boxes[:, 0]) > 2 * np.median(boxes[:, 2] - boxes[:, 0]))


def _sizes(index: CocoIndex | None) -> dict[str, tuple[int, int]]:
    images = index.images if index else []
    return {one.file_name: (one.width, one.height) for one in images if one.width and one.height}
