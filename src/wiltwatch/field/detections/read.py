"""Read another tool's detections, in any of its formats, as the plants of a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyproj
import shapely
from rasterio.crs import CRS

from wiltwatch.core.tables import TEXTS, WORKBOOKS
from wiltwatch.datasets.cut.crowns import diameter
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.detections.coco import is_coco, read_coco
from wiltwatch.field.detections.columns import numbers_in, own_columns, read_classes, read_scores
from wiltwatch.field.detections.settings import MAX_DETECTIONS, DetectionFile
from wiltwatch.field.detections.table import read_shape_table
from wiltwatch.field.detections.unplaced import place
from wiltwatch.field.tree_file import tree_shapes
from wiltwatch.geo.crs import metric_crs
from wiltwatch.geo.vectors.files import Features, reproject_features
from wiltwatch.imagery.mosaic.raster import Raster
from wiltwatch.imagery.mosaic.reader import MAX_SPAN_METRES
from wiltwatch.sheets.headings import DEGREES, GRID, role_of
from wiltwatch.sheets.places import read_places
from wiltwatch.store.records import Plants
from wiltwatch.survey.common.resolution import USUAL_CROWN

_CRS_OPTION = "--detections-crs"


@dataclass(frozen=True, eq=False)
class GivenDetections:
    """A file's detections, numbered from the best score down."""

    plants: Plants
    crs: CRS
    columns: dict[str, np.ndarray]
    """The user's own, with a row for each plant."""
    notes: list[str]


def read_detections(
    said: DetectionFile, rasters: Sequence[Raster], crs: CRS | None, encoding: str | None
) -> GivenDetections:
    """Read the detections into `crs`, or with none into their own, or else the local UTM zone."""
    features, notes = _read_features(said, rasters, encoding)
    if len(features.ids) > MAX_DETECTIONS:
        raise WiltwatchError(
            f"{features.file} has over {MAX_DETECTIONS:,} detections. Export only the better ones."
        )
    features, empty = _with_shapes(features)
    crs = crs or _own_crs(features)
    moved = reproject_features(features.file, features.geometries, features.crs, crs.to_wkt())
    features = replace(features, geometries=moved)
    _check_span(features)
    shapes, rows = tree_shapes(features)
    outlines, sized = _outlines(features, shapes, rows, said.point_width)
    classes, class_field, on_classes = read_classes(features, said.class_field)
    scores, score_field, on_scores = read_scores(features, said.score_field)
    positions = {name for name in features.fields if role_of(name) in (*DEGREES, *GRID)}
    used = {class_field, score_field, *(positions if _is_sheet(features.file) else ())}
    order = np.lexsort((rows, -scores[rows]))
    outlines, rows = outlines[order], rows[order]
    return GivenDetections(
        Plants(np.arange(1, len(rows) + 1), outlines, classes[rows], scores[rows]),
        crs,
        {name: column[rows] for name, column in own_columns(features, used).items()},
        [*notes, *empty, *sized, *on_classes, *on_scores],
    )


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in (*WORKBOOKS, *TEXTS)


def _read_features(
    said: DetectionFile, rasters: Sequence[Raster], encoding: str | None
) -> tuple[Features, list[str]]:
    """Return the detections in the CRS that their file, or their raster, has."""
    path = Path(said.path)
    if not path.exists():
        raise WiltwatchError(f"{path} does not exist. Check --detections.")
    if is_coco(path):
        index = Path(said.annotations) if said.annotations else None
        return place(read_coco(path, index), rasters, said.crs)
    if said.annotations:
        raise WiltwatchError(f"{path} holds no COCO results. Leave out --annotations.")
    if _is_sheet(path) and (table := read_shape_table(path, bool(rasters), encoding)):
        return place(table, rasters, said.crs)
    features = read_places(
        path,
        None,
        layer=said.layer,
        source_crs=said.crs,
        encoding=encoding,
        limit=MAX_DETECTIONS,
        crs_option=_CRS_OPTION,
    )
    return features, []


def _with_shapes(features: Features) -> tuple[Features, list[str]]:
    """Leave out features that have no shape, and boxes that a tool has clipped to nothing."""
    shapes = features.geometries
    bounds = shapely.bounds(shapes)
    flat = (shapely.get_dimensions(shapes) == 2) & (bounds[:, :2] == bounds[:, 2:]).any(axis=1)
    kept = ~np.isnan(bounds[:, 0]) & ~flat
    if not kept.any():
        raise WiltwatchError(f"{features.file} has no shapes. Export it again with its geometry.")
    fields = {name: column[kept] for name, column in features.fields.items()}
    left = replace(features, geometries=shapes[kept], ids=features.ids[kept], fields=fields)
    count = np.count_nonzero(~kept)
    return left, [
        f"{count:,} detections have no shape or no size, and are left out."
    ] if count else []


def _own_crs(features: Features) -> CRS:
    corners = shapely.bounds(features.geometries)[:, :2]
    middle = corners[np.argsort(corners[:, 0])[len(corners) // 2]]
    # This refuses a point that the CRS cannot have.
    reproject_features(features.file, shapely.points([middle]), features.crs, "EPSG:3857")
    return metric_crs(CRS.from_wkt(pyproj.CRS(features.crs).to_2d().to_wkt()), middle)


def _check_span(features: Features) -> None:
    corners = shapely.bounds(features.geometries)[:, :2]
    distances = np.abs(corners - np.median(corners, axis=0)).max(axis=1)
    if distances.max() > MAX_SPAN_METRES:
        raise WiltwatchError(
            f"{features.file}: detection {features.ids[distances.argmax()]} is "
            f"{distances.max() / 1000:,.0f} km from the others. Correct or remove it."
        )


def _outlines(
    features: Features, shapes: np.ndarray, rows: np.ndarray, crown: float | str | None
) -> tuple[np.ndarray, list[str]]:
    """Return one polygon for each plant: a square around a point, and a hull around many parts."""
    outlines, notes = shapes.copy(), list[str]()
    points = shapely.get_dimensions(shapes) == 0
    several = ~points & (shapely.get_num_geometries(shapes) > 1)
    outlines[several] = shapely.convex_hull(shapes[several])
    outlines[~points] = shapely.get_geometry(outlines[~points], 0)
    if not points.any():
        return outlines, notes
    if crown is None:
        crown = USUAL_CROWN
        notes.append(f"Each point is given a crown {crown:g} m wide. --point-width changes that.")
    if isinstance(crown, str) and np.isnan(numbers_in([crown])[0]):
        texts, path = features.texts(crown), features.file
        widths = [diameter(texts[row], f"{path}, row {features.ids[row]}") for row in rows[points]]
    else:
        widths = [diameter(crown, "--point-width")]
    centres, halves = shapely.get_coordinates(shapes[points]), np.array(widths)[:, None] / 2
    outlines[points] = shapely.box(*(centres - halves).T, *(centres + halves).T)
    return outlines, notes
