"""The trees for receivers, phone maps and a GIS: GPX, KMZ, GeoJSON and Shapefile."""

import zipfile
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely
from markupsafe import Markup

from wiltwatch.field.pack.markup import render, xml_text
from wiltwatch.field.pack.stops import PackCrs, Stop, in_parts, stop_columns
from wiltwatch.field.pack.zones import Zones
from wiltwatch.geo import gcj02
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.sheets.vocabulary import both

_COLOURS = ("2b2bff", "ffb400", "00d7ff", "ff50d2", "008cff", "ffffff")
"""The crews' pins, as blue, green and red."""
_DRIVERS = {".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}


def write_gpx(folder: Path, stem: str, stops: list[Stop], limit: int, pack: str) -> None:
    """Write files of at most `limit` waypoints, each of which carries the code `pack`."""
    for name, part in in_parts(stops, limit, stem):
        waypoints = Markup("".join([_waypoint(stop, pack) for stop in part]))
        (folder / f"{name}.gpx").write_bytes(render("trees.gpx", name=name, waypoints=waypoints))


def _waypoint(stop: Stop, pack: str) -> str:
    """`import` passes over what is in square brackets, and reads what a crew types around it."""
    words = f"{stop.class_name} {stop.stage}".strip().replace("[", "(").replace("]", ")")
    share = "" if stop.share is None else f" {stop.share:.0%}"
    return (
        f'<wpt lat="{stop.lat:.7f}" lon="{stop.lon:.7f}"><name>{stop.waypoint}</name>'
        f"<cmt>[{stop.crew}-{stop.order} {xml_text(words)}{share}]</cmt>"
        f"<src>wiltwatch {pack}</src><sym>Flag, Red</sym></wpt>\n"
    )


def write_kmz(
    path: Path,
    stops: list[Stop],
    pictures: Mapping[int, bytes],
    zones: Sequence[Zones],
    crs: str,
    shifted: bool = False,
) -> None:
    """Write one folder a crew and one a kind of zone. `shifted` stops are in GCJ-02."""
    patches = []
    for zone in zones:
        outlines = _moved(zone.outlines, crs, WGS84)
        outlines = shapely.transform(outlines, gcj02.to_gcj02) if shifted else outlines
        rings = [[_kml_line(ring) for ring in shapely.get_rings(one)] for one in outlines]
        patches.append((zone, zip(rings, zone.hectares.tolist(), strict=True)))
    crews = [
        (crew, Markup("".join([_placemark(stop, stop.id in pictures) for stop in own])))
        for crew, own in groupby(stops, lambda stop: stop.crew)
    ]
    document = render("trees.kml", name=path.stem, crews=crews, zones=patches, colours=_COLOURS)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("doc.kml", document, zipfile.ZIP_DEFLATED, 1)
        for key, jpeg in pictures.items():
            archive.writestr(f"files/{key}.jpg", jpeg)


def _placemark(stop: Stop, pictured: bool) -> str:
    """A description is HTML inside XML, so its text is escaped twice."""
    score = "" if stop.score is None else f" {stop.score:.2f}"
    lines = [xml_text(f'<img src="files/{stop.id}.jpg" width="240">')] if pictured else []
    lines += [_twice(both(stop.class_name)) + score, f"{both('order')} {stop.order}"]
    share = "" if stop.share is None else f"{stop.share:.0%}"
    for label, text in (
        ("stage", both(stop.stage)),
        ("own label", stop.tree_id),
        ("diseased share", share),
        ("area", stop.area),
    ):
        if text:
            lines.append(f"{both(label)} {_twice(text)}")
    description = "&lt;br&gt;".join([*lines, *map(both, stop.so_far)])
    return (
        f"<Placemark><name>{stop.waypoint}</name><description>{description}</description>"
        f"<styleUrl>#crew{(stop.crew - 1) % len(_COLOURS)}</styleUrl>"
        f"<Point><coordinates>{stop.lon:.7f},{stop.lat:.7f}</coordinates></Point></Placemark>\n"
    )


def _twice(text: str) -> str:
    return xml_text(xml_text(text))


def write_tree_layer(path: Path, stops: list[Stop], crs: str, grid: PackCrs) -> None:
    """Write points: a Shapefile in the grid, or GeoJSON, which is always in WGS 84."""
    table = stop_columns(stops)
    columns = {
        "id": np.array(table["id"], np.int32),
        "waypoint": np.array(table["waypoint"], object),
        "crew": np.array(table["crew"], np.int32),
        "order": np.array(table["order"], np.int32),
        "class": np.array(table["class_name"], object),
        "score": np.array(table["score"], float),
        "area": np.array(table["area"], object),
        "crown_m": np.array(table["crown"]),
        "so_far": np.array([", ".join(states) for states in table["so_far"]], object),
    }
    if any(share is not None for share in table["share"]):
        columns["share"] = np.array(table["share"], float)
    if any(table["stage"]):
        columns["stage"] = np.array(table["stage"], object)
    if any(table["tree_id"]):
        columns["tree_id"] = np.array(table["tree_id"], object)
    write_layer(path, shapely.points(table["x"], table["y"]), columns, crs, grid)


def write_zone_layer(path: Path, zones: Sequence[Zones], crs: str, grid: PackCrs) -> None:
    """Write one polygon a patch."""
    sizes = [len(zone.outlines) for zone in zones]
    columns = {
        "kind": np.repeat(np.array([zone.kind for zone in zones], object), sizes),
        "patch": np.concatenate([np.arange(1, size + 1, dtype=np.int32) for size in sizes]),
        "radius_m": np.repeat([float(zone.radius) for zone in zones], sizes),
        "hectares": np.concatenate([zone.hectares for zone in zones]).round(4),
        "trees": np.concatenate([zone.trees for zone in zones]).astype(np.int32),
    }
    write_layer(path, np.concatenate([zone.outlines for zone in zones]), columns, crs, grid)


def write_layer(
    path: Path, shapes: np.ndarray, columns: dict[str, np.ndarray], crs: str, grid: PackCrs
) -> None:
    """Write a Shapefile in the grid, or GeoJSON."""
    import pyogrio.raw  # it loads pandas, if that is installed, which is slow

    is_json = path.suffix == ".geojson"
    target = WGS84 if is_json else grid.wkt
    pyogrio.raw.write(
        path,
        shapely.to_wkb(_moved(shapes, crs, target)),
        list(columns.values()),
        list(columns),
        driver=_DRIVERS[path.suffix],
        geometry_type=shapes[0].geom_type if len(shapes) else "Point",
        crs=target,
        encoding="UTF-8",
        layer_options={"COORDINATE_PRECISION": "7"} if is_json else {},
    )


def _moved(shapes: np.ndarray, source: str, target: str) -> np.ndarray:
    """Reproject shapes, with their outer rings anticlockwise as KML and GeoJSON require."""
    return shapely.orient_polygons(reproject_shapes(shapes, source, target))


def kml_outline(outline: shapely.Polygon, crs: str) -> str:
    """Return the coordinates of a polygon's outer ring, as KML spells them."""
    return _kml_line(_moved(np.array([outline]), crs, WGS84)[0].exterior)


def _kml_line(ring: shapely.Geometry) -> str:
    numbers = shapely.get_coordinates(ring)
    return ("{:.7f},{:.7f} " * len(numbers)).format(*numbers.ravel().tolist()).rstrip()
