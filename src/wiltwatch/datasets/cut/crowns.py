"""Labels from a GIS: a shape on the ground and a class for each plant."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.datasets.classes import DEFAULT_CLASS, ClassList, choose_class_field
from wiltwatch.datasets.formats.labels import number
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.files import Features

MAX_CROWN_METRES = 100
_BRANCH_METRES, _BRANCH_SHARE = 1.0, 0.2
UNTESTED = -1
"""The label of a crown whose class is not known."""


@dataclass(frozen=True, eq=False)
class Crowns:
    """Labelled plants."""

    file: Path
    shapes: np.ndarray
    """Shapely polygons, in metres."""
    labels: np.ndarray
    classes: list[str]
    shapeless: int
    """Features of the file that have no geometry."""
    rows: np.ndarray | None = None
    """The feature that each shape came from."""

    @property
    def count(self) -> int:
        """The number of plants whose class is known."""
        return int(np.count_nonzero(self.labels != UNTESTED))


def to_crowns(
    features: Features,
    class_field: str | None,
    class_name: str | None,
    crown: float | str | None,
    split_parts: bool = True,
) -> Crowns:
    """Turn points into discs `crown` metres across, or as wide as the field of that name says.

    With `split_parts`, each part of a multipart polygon is a plant.
    """
    shapes = features.geometries.copy()
    present = np.flatnonzero(shapely.get_num_coordinates(shapes) > 0)
    dimensions = shapely.get_dimensions(shapes)
    if (dimensions == 1).any():
        raise WiltwatchError(
            f"{features.file}: feature {features.ids[np.argmax(dimensions == 1)]} is a line. "
            "Label each plant with a point or a polygon."
        )
    points, polygons = present[dimensions[present] == 0], present[dimensions[present] == 2]
    spots, owners = shapely.get_parts(shapes[points], return_index=True)
    discs = shapely.buffer(spots, _diameters(features, points, crown)[owners] / 2)
    outlines = shapes[polygons]
    if split_parts and (shapely.get_num_geometries(outlines) > 1).any():
        plants = [_plants_in(outline) for outline in outlines]
        polygons = np.repeat(polygons, [len(own) for own in plants])
        outlines = np.array([plant for own in plants for plant in own], object)
    rows = np.concatenate([polygons, points[owners]])
    names = _class_names(features, rows, class_field, class_name)
    classes = ClassList()
    classes.extend(sorted(set(names), key=lambda name: (name.casefold(), name)))
    return Crowns(
        features.file,
        np.concatenate([shapely.make_valid(outlines), discs]),
        np.array([classes.add(name) for name in names], np.int64),
        classes.names,
        len(shapes) - len(present),
        rows,
    )


def to_area(features: Features) -> shapely.Geometry:
    """Return all of a file's polygons as one shape."""
    polygons = features.geometries[shapely.get_dimensions(features.geometries) == 2]
    if not len(polygons):
        raise WiltwatchError(f"{features.file} has no polygon. Draw one round the labelled ground.")
    return shapely.union_all(shapely.make_valid(polygons))


def _plants_in(outline: shapely.Geometry) -> list[shapely.Geometry]:
    """Split a multipart polygon. A small part right beside a large one is a branch of it."""
    parts = shapely.get_parts(shapely.get_parts(outline))
    parts = parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]
    if len(parts) < 2:
        return list(parts)
    areas, owners = shapely.area(parts), np.arange(len(parts))
    small, large = shapely.STRtree(parts).query(parts, "dwithin", _BRANCH_METRES)
    for branch, crown in sorted(zip(small, large, strict=True), key=lambda pair: -areas[pair[0]]):
        if areas[branch] < _BRANCH_SHARE * areas[crown]:
            owners[branch] = owners[crown]
    order = np.argsort(owners, kind="stable")
    numbers = np.unique(owners, return_inverse=True)[1]
    return list(shapely.multipolygons(parts[order], indices=numbers[order]))


def _diameters(features: Features, rows: np.ndarray, crown: float | str | None) -> np.ndarray:
    if not len(rows):
        return np.zeros(0)
    if crown is None:
        raise WiltwatchError(
            f"{features.file} has points, which have no size. Give the crowns' diameter in metres "
            "(--crown 5), or the field that holds it (--crown diameter)."
        )
    if not isinstance(crown, str):
        return np.full(len(rows), diameter(crown, "--crown"))
    texts = features.texts(crown)
    return np.array(
        [diameter(texts[row], f"{features.file}, feature {features.ids[row]}") for row in rows]
    )


def diameter(value: float | str, source: str) -> float:
    """Return a crown's width in metres, refusing one that no tree has."""
    try:
        if 0 < (metres := number(value)) <= MAX_CROWN_METRES:
            return metres
    except ValueError:
        pass
    raise WiltwatchError(
        f"{source}: the crown diameter is {value!r}. Give metres, above 0 and up to "
        f"{MAX_CROWN_METRES}, such as 4.5."
    )


def _class_names(
    features: Features, rows: np.ndarray, field: str | None, name: str | None
) -> list[str]:
    if field and name:
        raise WiltwatchError("Give --class-field or --class-name, not both.")
    if not (name or field):
        field, candidates = choose_class_field(
            {own: features.texts(own) for own in features.fields}
        )
        if candidates:
            examples = ", ".join(sorted(set(features.texts(candidates[0])) - {""})[:4])
            raise WiltwatchError(
                f"{features.file} may hold each plant's class in the field "
                f"{' or '.join(candidates)} ({examples:.100}). Give --class-field {candidates[0]}, "
                f"or --class-name {DEFAULT_CLASS} if all its plants are of one class."
            )
    if not field:
        return [(name or "").strip() or DEFAULT_CLASS] * len(rows)
    texts = features.texts(field)
    for row in rows:
        if not texts[row]:
            raise WiltwatchError(
                f"{features.file}: feature {features.ids[row]} has no {field!r}. Fill it in."
            )
    return [texts[row] for row in rows]
