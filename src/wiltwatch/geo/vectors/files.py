"""Points and polygons from a GIS file, brought into a chosen CRS."""

import codecs
import shutil
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyogrio
import pyogrio.errors
import pyogrio.raw
import pyproj
import shapely

from wiltwatch.core.encodings import read_text
from wiltwatch.core.limits import check_size
from wiltwatch.core.tables import TOTALS
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.checks import check_content
from wiltwatch.geo.vectors.encoding import shapefile_encoding

MAX_MEGABYTES = 1024
SUFFIXES = (
    ".gpkg", ".shp", ".gdb", ".zip", ".geojson", ".json", ".kml", ".kmz", ".gpx", ".fgb", ".csv"
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Features:
    """The features of one layer."""

    file: Path
    geometries: np.ndarray
    """Two-dimensional shapely geometries, easting first; None where a feature has no shape."""
    ids: np.ndarray
    """The number that a GIS shows for each feature."""
    fields: dict[str, np.ndarray]
    assumed_encoding: str | None = None
    """Set if it had to be guessed from the text."""
    crs: Any = None
    """That of the geometries, in a form that pyproj takes."""

    def field_named(self, name: str) -> str | None:
        """Return the field's own spelling of a name, or None if there is no such field."""
        return next((f for f in self.fields if f.strip().casefold() == name.casefold()), None)

    def texts(self, name: str) -> list[str]:
        """Return a field's values as text, empty where one is missing."""
        if (field := name if name in self.fields else self.field_named(name)) is None:
            raise WiltwatchError(
                f"{self.file} has no field {name!r}. Its fields are: "
                f"{', '.join(self.fields) or 'none'}."
            )
        return [_text(value) for value in self.fields[field].tolist()]


def read_features(
    path: Path,
    crs: Any,
    *,
    layer: str | None = None,
    source_crs: str | None = None,
    encoding: str | None = None,
    limit: int | None = None,
    crs_option: str = "",
) -> Features:
    """Read one layer of a GIS file.

    Args:
        path: A GeoPackage, Shapefile or file geodatabase (both also zipped), GeoJSON, KML, KMZ,
            GPX or FlatGeobuf file, or a CSV file with a `WKT` column.
        crs: The CRS to return geometries in, in any form that pyproj takes; None for its own.
        layer: Needed if several layers have features.
        source_crs: The file's CRS, where it records none or a wrong one.
        encoding: Of a Shapefile's text or a CSV file's, in place of what the file says or shows.
        limit: The most features to accept.
        crs_option: The command's option for `source_crs`, to name in a message.
    """
    _require_gis_file(path)
    is_csv = path.suffix.lower() == ".csv"
    text, guessed = encoding, False
    try:
        with warnings.catch_warnings(), TemporaryDirectory() as scratch:
            warnings.simplefilter("ignore")  # GDAL's remarks; what matters is checked below
            readable, options = path, {}
            if is_csv:  # GDAL finds the columns by their names only in UTF-8
                readable = Path(scratch, "table.csv")
                readable.write_text(read_text(path, encoding), "utf-8", newline="")
                for end in (".csvt", ".prj"):
                    if path.with_suffix(end).is_file():
                        shutil.copyfile(path.with_suffix(end), readable.with_suffix(end))
                _require_shapes(path, readable)
                options["encoding"] = "utf-8"
            elif not encoding:
                text, guessed = shapefile_encoding(path)
            if text and not is_csv:
                options["encoding"] = codecs.lookup(text).name
            layers = [
                pyogrio.raw.read(
                    readable,
                    layer=name,
                    force_2d=True,
                    return_fids=True,
                    datetime_as_string=True,
                    max_features=limit and limit + 1,
                    **options,
                )
                for name in ([0] if is_csv else _choose_layers(path, layer))
            ]
        meta, ids, shapes, fields = _joined(layers)
        geometries = shapely.from_wkb(shapes, on_invalid="fix")
    except UnicodeDecodeError as error:
        raise WiltwatchError(
            f"{path} has text that is not {text or 'UTF-8'}. Save it as UTF-8, or name a "
            "Shapefile's encoding in its .cpg file."
        ) from error
    except LookupError as error:
        raise WiltwatchError(f"{encoding!r} is not an encoding. Try gbk or utf-8.") from error
    except (
        pyogrio.errors.DataSourceError,
        pyogrio.errors.DataLayerError,
        zipfile.BadZipFile,
    ) as error:
        raise WiltwatchError(f"{path} cannot be read ({error}). Export it again.") from error
    if limit and len(ids) > limit:
        raise WiltwatchError(
            f"{path} has over {limit:,} features. Export only those near the site."
        )
    if is_csv:
        rows = _rows_with_places(path, geometries, ids, list(fields.values()))
        geometries, ids, fields = (
            geometries[rows],
            ids[rows],
            {k: v[rows] for k, v in fields.items()},
        )
    if not len(ids):
        raise WiltwatchError(f"{path} has no features. Save the layer's edits, or export it again.")
    if (source := source_crs or meta["crs"]) is None:
        example = f"{crs_option} EPSG:32650".strip()
        raise WiltwatchError(
            f"{path} does not say which CRS it is in (a Shapefile keeps that in its .prj file). "
            f"Export the layer again with one, or name it, as in {example}."
        )
    return Features(
        path,
        reproject_features(path, geometries, source, crs or source),
        ids,
        fields,
        text if guessed else None,
        crs or source,
    )


def _require_gis_file(path: Path) -> None:
    if not (path.is_file() or (path.is_dir() and path.suffix.lower() == ".gdb")):
        raise WiltwatchError(f"{path} is not a file. Give a GIS file, such as trees.gpkg.")
    if path.suffix.lower() not in SUFFIXES:
        raise WiltwatchError(f"{path} is not a GIS file. Export it as one of {' '.join(SUFFIXES)}")
    check_size(path, MAX_MEGABYTES, "Export only the layer needed.")
    check_content(path)


def _joined(layers: list[Any]) -> tuple[dict[str, Any], np.ndarray, np.ndarray, dict[str, Any]]:
    """Return the first layer's description, and all layers' ids, shapes and fields."""
    metas, ids, shapes, columns = zip(*layers, strict=True)
    tables = [dict(zip(m["fields"], c, strict=True)) for m, c in zip(metas, columns, strict=True)]
    fields = {
        name: np.concatenate(
            [
                table.get(name, np.full(len(own), None))
                for table, own in zip(tables, ids, strict=True)
            ]
        )
        for name in dict.fromkeys(name for table in tables for name in table)
    }
    numbers = ids[0] if len(ids) == 1 else np.arange(1, sum(map(len, ids)) + 1)
    return metas[0], numbers, np.concatenate(shapes), fields


def _choose_layers(path: Path, wanted: str | None) -> list[str]:
    layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    if wanted is not None:
        chosen = [name for name in layers if name.casefold() == wanted.casefold()]
    elif layers and path.suffix.lower() in (".kml", ".kmz"):  # its layers are only folders
        return layers
    elif len(layers) > 1:  # a GPX file always has five layers, most of them empty
        infos = (pyogrio.read_info(path, name, force_feature_count=True) for name in layers)
        chosen = [info["layer_name"] for info in infos if info["features"]] or layers[:1]
    else:
        chosen = layers
    if len(chosen) != 1:
        raise WiltwatchError(
            f"{path} has the layers {', '.join(chosen or layers)}. Name one of them, or export it "
            "to a file of its own."
            if layers
            else f"{path} has no layer of points or polygons. Export it again with its geometry."
        )
    return chosen


def _require_shapes(path: Path, readable: Path) -> None:
    if not readable.stat().st_size:
        raise WiltwatchError(f"{path} is empty. Save it again.")
    info = pyogrio.read_info(readable, encoding="utf-8")
    if not info["geometry_type"]:
        raise WiltwatchError(
            f"{path} has no coordinate columns. Points need `lon` and `lat`, or `x` and `y`, and "
            f"outlines need `WKT`. It now has: {', '.join(map(repr, info['fields'])):.200}."
        )


def _rows_with_places(
    path: Path, geometries: np.ndarray, ids: np.ndarray, columns: list[np.ndarray]
) -> np.ndarray:
    """Select the rows that have a position. Skip empty rows and totals, and refuse any other."""
    totals = np.zeros(len(ids), bool)
    for column in columns[:1]:
        totals[:] = [_text(cell).casefold().rstrip(":") in TOTALS for cell in column.tolist()]
    # GDAL reads some words, such as a row of units, as 0.
    missing = shapely.is_missing(geometries) | shapely.equals_exact(geometries, shapely.Point(0, 0))
    for row in np.flatnonzero(missing & ~totals):
        values = [_text(column[row]) for column in columns]
        if set(values) - {"", "0"}:  # GDAL reads a coordinate of only spaces as 0
            raise WiltwatchError(
                f"{path}: record {ids[row]} ({', '.join(values):.100}) has no coordinates that "
                "can be read. Write them as decimal numbers, such as 118.7421."
            )
    return ~missing & ~totals


def reproject_features(path: Path, geometries: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Return a file's shapes in another CRS, or say what is wrong with its own."""
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise WiltwatchError(
            f"The CRS of {path}, {source:.80}, cannot be used. Name one such as EPSG:32650."
        ) from error
    points = shapely.get_coordinates(geometries)
    moved = np.column_stack(transformer.transform(points[:, 0], points[:, 1]))
    if len(lost := points[~np.isfinite(moved).all(axis=1)]):
        raise WiltwatchError(
            f"{path} has the point {lost[0, 0]:.10g}, {lost[0, 1]:.10g}, which is not in "
            f"{pyproj.CRS(source).name}. Name the right CRS, or check that x and y are not swapped."
        )
    return shapely.set_coordinates(geometries, moved)


def _text(value: object) -> str:
    if isinstance(value, float):  # a column of whole numbers with a gap comes as floats
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()
