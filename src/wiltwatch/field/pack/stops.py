"""What every file of a crew pack shows: the trees to visit, by crew and in walking order."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import area_names
from wiltwatch.field.spread import compass_points
from wiltwatch.geo import gcj02
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.geo.routes import share, walking_order
from wiltwatch.sheets.vocabulary import WAYPOINT_PREFIX
from wiltwatch.store.records import Areas, Trees

_CGCS2000_AT_75E = 4534
"""The first of the EPSG codes of the 3-degree Gauss-Krüger zones, named by central meridian."""


class Stop(NamedTuple):
    """One tree on a crew's walk."""

    id: int
    waypoint: str
    crew: int
    order: int
    class_name: str
    score: float | None
    area: str
    crown: float
    so_far: tuple[str, ...]
    """Its change, field and laboratory states."""
    lon: float
    lat: float
    east: float
    north: float
    """In the chosen grid."""
    x: float
    y: float
    """In the survey's CRS."""
    metres: float
    heading: str
    """From the stop before; empty for a crew's first."""
    share: float | None = None
    """How much of its crown is diseased, where a mask model judged whole crowns."""
    tree_id: str = ""
    """The user's own id for the tree."""
    stage: str = ""


@dataclass(frozen=True)
class PackCrs:
    """The projected coordinates that are printed beside WGS 84."""

    name: str
    wkt: str


def choose_grid(wanted: str | None, survey_crs: str, ground: shapely.Geometry) -> PackCrs:
    """Return the survey's own grid, the CGCS2000 zone of the site, or any projected CRS."""
    lon, lat = reproject(shapely.get_coordinates(ground.centroid), survey_crs, WGS84)[0]
    code: str | int = wanted or survey_crs
    if wanted and wanted.casefold().replace(" ", "") == "cgcs2000":
        code = _CGCS2000_AT_75E + int(np.clip(round((lon - 75) / 3), 0, 20))
    try:
        crs = pyproj.CRS(code)
    except pyproj.exceptions.CRSError as error:
        raise WiltwatchError(
            f"The grid {wanted!r} is not known. Give cgcs2000, or a code such as EPSG:4548."
        ) from error
    if not crs.is_projected:
        raise WiltwatchError(f"{crs.name} is not a grid. Give cgcs2000, or a projected CRS.")
    use = crs.area_of_use
    zone = shapely.box(*use.bounds) if wanted and use and use.west < use.east else None
    if zone and zone.distance(shapely.Point(lon, lat)) > 3:
        raise WiltwatchError(
            f"{crs.name} is not meant for this site, at longitude {lon:.1f} and latitude "
            f"{lat:.1f}. Give the grid of the site's own zone."
        )
    return PackCrs(crs.name, crs.to_wkt())


def plan_walks(
    trees: Trees,
    areas: Areas,
    crs: str,
    grid: PackCrs,
    crews: int,
    measures: Mapping[str, np.ndarray] | None = None,
) -> list[list[Stop]]:
    """Return each crew's stops. `measures` are the trees' further columns."""
    centres, measures = trees.centres(), measures or {}
    shares = measures.get("share", np.full(len(trees), np.nan))
    own_ids = measures.get("tree_id", np.full(len(trees), "", object))
    lonlat, on_grid = reproject(centres, crs, WGS84), reproject(centres, crs, grid.wkt)
    names, crowns = area_names(areas, centres), trees.crown_widths()
    walks = []
    for crew, rows in enumerate(share(centres, crews), 1):
        rows = rows[walking_order(centres[rows])]
        own, steps = trees[rows], np.diff(centres[rows], axis=0, prepend=centres[rows[:1]])
        states = zip(own.change, own.field, own.lab, strict=True)
        columns = (
            own.ids.tolist(),
            [f"{WAYPOINT_PREFIX}{key}" for key in own.ids.tolist()],
            [crew] * len(rows),
            range(1, len(rows) + 1),
            own.classes,
            [None if math.isnan(score) else score for score in own.scores.tolist()],
            names[rows],
            crowns[rows].tolist(),
            [tuple(filter(None, three)) for three in states],
            *lonlat[rows].round(7).T.tolist(),
            *on_grid[rows].round(2).T.tolist(),
            *centres[rows].T.tolist(),
            np.hypot(*steps.T).tolist(),
            ["", *compass_points(steps[1:])],
            [None if math.isnan(part) else part for part in shares[rows].tolist()],
            own_ids[rows],
            own.stage,
        )
        walks.append(list(map(Stop._make, zip(*columns, strict=True))))
    return walks


def stop_columns(stops: list[Stop]) -> dict[str, list[Any]]:
    """Return the stops as a list for each of their fields."""
    return {name: [stop[at] for stop in stops] for at, name in enumerate(Stop._fields)}


def in_gcj02(stops: list[Stop]) -> list[Stop]:
    """Return the stops with the longitudes and latitudes that Chinese phone maps expect."""
    moved = gcj02.to_gcj02(np.array([(stop.lon, stop.lat) for stop in stops])).round(7).tolist()
    return [stop._replace(lon=lon, lat=lat) for stop, (lon, lat) in zip(stops, moved, strict=True)]


def in_parts(stops: list[Stop], size: int, stem: str) -> Iterator[tuple[str, list[Stop]]]:
    """Yield `stem`, `stem-2` and so on, each with the next `size` stops; always `stem`."""
    for number, start in enumerate(range(0, len(stops) or 1, size), 1):
        yield stem if number == 1 else f"{stem}-{number}", stops[start : start + size]
