"""Compartments or plots from a GIS file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.files import Features, read_features
from wiltwatch.store.records import Areas

MAX_AREAS = 200_000
_NAME_FIELDS = (
    "name", "名称", "小班号", "小班", "小班编号", "xbh", "xiao_ban", "样地号", "compartment",
    "plot", "stand", "code", "编号", "id",
)  # fmt: skip
_KML_FIELDS = ("description", "timestamp", "begin", "end", "altitudemode", "icon")


@dataclass(frozen=True)
class AreaFile:
    """A file of areas, and what it cannot say for itself."""

    path: str | Path
    name_fields: Sequence[str] = ()
    """Joined with hyphens to name each area. Polygons of one name become one area."""
    layer: str | None = None
    crs: str | None = None
    """The file's coordinate system, where it records none or a wrong one."""
    encoding: str | None = None
    """Of a Shapefile's text. By default the one in its .cpg file, or GBK if it has none."""


def read_areas(
    source: AreaFile | str | Path, crs: str, ground: shapely.Geometry
) -> tuple[Areas, list[str]]:
    """Return valid areas in `crs`, and notes for the user. Some must lie on `ground`."""
    source = source if isinstance(source, AreaFile) else AreaFile(source)
    path = Path(source.path)
    features = read_features(
        path,
        crs,
        layer=source.layer,
        source_crs=source.crs,
        encoding=source.encoding,
        limit=MAX_AREAS,
        crs_option="--areas-crs",
    )
    rows, outlines, notes = _polygons(features)
    _require_overlap(path, outlines, ground)
    fields = source.name_fields or _choose_field(features, rows)
    parts = [np.array(features.texts(field), object)[rows] for field in fields]
    names = [
        "-".join(cells) if any(cells) else f"#{key}"
        for key, *cells in zip(features.ids[rows], *parts, strict=True)
    ]
    if not source.name_fields:
        named = f"by the field {fields[0]}" if fields else "by their numbers in the file"
        notes.append(f"Areas are named {named}, as in {names[0]}. --area-name picks other fields.")
        if repeats := len(names) - len(set(names)):
            notes.append(f"{repeats:,} areas repeat a name, and were numbered to keep them apart.")
            names = _numbered(names)
    if features.assumed_encoding and not "".join([*names, *fields]).isascii():
        notes.append(
            f"{path.name} has no .cpg file, so it was read as {features.assumed_encoding}. If the "
            "names look wrong, add --areas-encoding, such as utf-8."
        )
    return _merge(names, outlines), notes


def _polygons(features: Features) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the rows that enclose some ground, their mended outlines, and notes."""
    shapes = features.geometries.copy()
    # A boundary walked with a receiver, or drawn as a path in Google Earth, is a closed line.
    closed = (shapely.get_num_points(shapes) > 3) & shapely.is_closed(shapes)
    shapes[closed] = [shapely.Polygon(line.coords) for line in shapes[closed]]
    broken = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)
    rows = np.flatnonzero(shapely.area(shapes) > 0)
    if not len(rows):
        raise WiltwatchError(
            f"{features.file} has no polygons. Areas are the outlines of compartments or plots; "
            "export that layer."
        )
    notes = []
    if mended := broken[rows].sum():
        notes.append(f"{mended:,} invalid polygons in {features.file.name} were mended.")
    if dropped := len(shapes) - len(rows):
        notes.append(f"{dropped:,} features of {features.file.name} are not polygons: left out.")
    return rows, shapes[rows], notes


def _require_overlap(path: Path, outlines: np.ndarray, ground: shapely.Geometry) -> None:
    shapely.prepare(ground)
    if shapely.intersects(ground, outlines).any():
        return
    gap = shapely.distance(shapely.convex_hull(ground), outlines).min()
    cure = "Check that it is the right file, or name its true coordinate system with --areas-crs."
    if gap < 800:
        cure += " Outlines traced on a Chinese web map are in GCJ-02, hundreds of metres off."
    raise WiltwatchError(
        f"No area in {path} touches the imagery: the nearest is {gap / 1000:,.1f} km away. {cure}"
    )


def _choose_field(features: Features, rows: np.ndarray) -> list[str]:
    """Prefer a usual name to any other text, and a field that tells all the areas apart."""
    usual = [field for name in _NAME_FIELDS if (field := features.field_named(name))]
    others = [
        field
        for field, values in features.fields.items()
        if values.dtype == object and field.casefold() not in _KML_FIELDS
    ]
    distinct = {
        field: len(set(np.array(features.texts(field), object)[rows]) - {""})
        for field in (*usual, *others)
    }
    apart = [field for field, count in distinct.items() if count == len(rows)]
    return (apart or [field for field, count in distinct.items() if count])[:1]


def _numbered(names: list[str]) -> list[str]:
    totals, seen, numbered = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if totals[name] > 1 else name)
    return numbered


def _merge(names: list[str], outlines: np.ndarray) -> Areas:
    groups: dict[str, list[shapely.Geometry]] = {}
    for name, outline in zip(names, outlines, strict=True):
        groups.setdefault(name, []).append(outline)
    merged = [
        parts[0] if len(parts) == 1 else shapely.union_all(parts) for parts in groups.values()
    ]
    polygons, owners = shapely.get_parts(merged, return_index=True)
    return Areas(np.array(list(groups), object), shapely.multipolygons(polygons, indices=owners))
