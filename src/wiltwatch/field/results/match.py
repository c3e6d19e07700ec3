"""Which tree each returned row is about."""

from dataclasses import dataclass, field

import numpy as np
import pyproj
import shapely
from scipy.spatial import KDTree

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.results.parse import CrewReport
from wiltwatch.geo import gcj02
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.matching import pair_up
from wiltwatch.store.records import Trees

ID_REACH = 100.0
"""Metres between a row's position and the tree that it names, beyond which one of them is wrong."""
EXTRA_REACH = 200.0
"""How far outside the imagery an extra tree may be."""
SAME_SPOT = 0.5
_TIE, _DETOUR = 1.0, 5.0
_COPIED, _FAR = 0.1, 1e9


@dataclass(frozen=True)
class Positions:
    """How a file's coordinates are to be read."""

    crs: str
    """The survey's."""
    within: float
    gcj02: bool
    grid: str | None


@dataclass(frozen=True, eq=False)
class Placed:
    """For each report, its tree's id, which is 0 for a tree to add, and its place on the map."""

    trees: np.ndarray
    points: np.ndarray
    problems: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def place(
    reports: list[CrewReport], known: Trees, listed: Trees, ground: shapely.Geometry, how: Positions
) -> Placed:
    """Go by id where there is one, and else by position. `known` includes unlisted trees."""
    points, otherwise = _points(reports, how, how.gcj02), _points(reports, how, not how.gcj02)
    placed = Placed(np.array([report.tree or 0 for report in reports], np.int64), points)
    has_id = np.array([report.tree is not None for report in reports], bool)
    extra = np.array([report.extra for report in reports], bool)
    exists = np.isin(placed.trees, known.ids)
    named = np.full_like(points, np.nan)
    named[exists] = known[np.searchsorted(known.ids, placed.trees[exists])].centres()
    index = KDTree(listed.centres())

    def misses(at: np.ndarray) -> np.ndarray:
        """Metres from each position to what it should mark."""
        metres, seen = np.hypot(*(at - named).T), np.isfinite(at[:, 0])
        metres[seen & ~has_id] = index.query(at[seen & ~has_id])[0]
        metres[extra] = shapely.distance(ground, shapely.points(at[extra]))
        return metres

    miss, other_miss = misses(points), misses(otherwise)
    # A crew may number its extra trees 1, 2, 3: such an id is no tree's, unless it stands there.
    extra &= ~(np.hypot(*(points - named).T) <= how.within)
    has_id &= ~extra
    placed.trees[extra] = 0
    # Positions that were only copied from the crew pack say nothing about those that were typed.
    measured = ~extra & ~(has_id & ((other_miss if how.gcj02 else miss) < _COPIED))
    shifted = _wrong_system(miss[measured], other_miss[measured], how.within)
    hint = "leave out --gcj02" if how.gcj02 else "add --gcj02"
    cause = "WGS 84" if how.gcj02 else "GCJ-02, which Chinese phone maps give"
    advice = f"the positions fit the trees if they are {cause}. If they are, {hint}"
    for row, report in enumerate(reports):
        if has_id[row] and not exists[row]:
            placed.problems[row] = f"the survey has no tree {report.tree}. Correct the id"
        elif has_id[row]:
            if min(miss[row], other_miss[row]) > max(ID_REACH, how.within):
                placed.problems[row] = (
                    f"tree {report.tree} is {miss[row]:,.0f} m from this position. Correct one of "
                    "them, or check that the list came from this survey"
                )
        elif np.isnan(miss[row]):
            placed.problems[row] = "name the grid of its east and north with --grid, or add an id"
        elif shifted and not report.on_grid:
            placed.problems[row] = advice
        elif miss[row] > (reach := EXTRA_REACH if extra[row] else how.within):
            what = "the imagery" if extra[row] else "the nearest listed tree"
            cure = "Check the position" + ", add an id, or write extra" * (not extra[row])
            if other_miss[row] <= reach:
                cure = f"The likely cause is a position in {cause}: {hint}"
            placed.problems[row] = f"{what} is {min(miss[row], _FAR):,.0f} m away. {cure}"
    if shifted and has_id.all():
        placed.notes.append(f"The rows were placed by id. Their positions seem to be {cause}.")
    open_rows = ~has_id & ~np.isin(np.arange(len(reports)), list(placed.problems))
    _by_position(placed, np.flatnonzero(open_rows & ~extra), listed, index, how.within)
    _already_added(placed, np.flatnonzero(open_rows & extra), listed, index)
    return placed


def _points(reports: list[CrewReport], how: Positions, shifted: bool) -> np.ndarray:
    """Return positions in the survey's CRS, and NaN for none."""
    given = np.array([report.position or (np.nan, np.nan) for report in reports]).reshape(-1, 2)
    on_grid = np.array([report.on_grid for report in reports], bool)
    points = np.full_like(given, np.nan)
    degrees = gcj02.from_gcj02(given[~on_grid]) if shifted else given[~on_grid]
    for rows, source, values in ((~on_grid, WGS84, degrees), (on_grid, how.grid, given[on_grid])):
        if source and rows.any():
            try:
                transformer = pyproj.Transformer.from_crs(source, how.crs, always_xy=True)
            except pyproj.exceptions.ProjError as error:
                raise WiltwatchError(f"{source} cannot be used as a grid.") from error
            moved = np.column_stack(transformer.transform(*values.T.tolist())).clip(-_FAR, _FAR)
            points[rows] = np.where(np.isnan(values), np.nan, moved)
    return points


def _wrong_system(miss: np.ndarray, other_miss: np.ndarray, within: float) -> bool:
    """In a dense stand every point is near some tree, so the two readings are compared."""
    seen = np.isfinite(miss)
    if not seen.any():
        return False
    given, other = np.median(miss[seen]), np.median(other_miss[seen])
    return bool(other <= within and (given > within or (seen.sum() >= 5 and other < given / 2)))


def _by_position(
    placed: Placed, rows: np.ndarray, listed: Trees, index: KDTree, within: float
) -> None:
    """Give different positions different trees, and refuse to choose between equals."""
    if not len(rows):
        return
    spots, spot_of = np.unique(placed.points[rows], axis=0, return_inverse=True)
    apart, nearest = index.query(spots, (1, 2, 3, 4))
    partners = pair_up(spots, index.data, np.minimum(apart[:, 0] + _DETOUR, within))
    taken = set(partners.tolist())
    for row, spot in zip(rows.tolist(), spot_of.ravel().tolist(), strict=True):
        if (partner := partners[spot]) < 0:
            placed.problems[row] = (
                f"another row is nearer to tree {listed.ids[nearest[spot, 0]]}. Add the id if "
                "both are about that tree, or write extra"
            )
            continue
        own = np.hypot(*(spots[spot] - index.data[partner]))
        rivals = [other for other in nearest[spot, apart[spot] < own + _TIE] if other not in taken]
        placed.trees[row] = listed.ids[partner]
        if rivals and own > SAME_SPOT:
            placed.problems[row] = (
                f"trees {listed.ids[partner]} and {listed.ids[rivals[0]]} are equally near. Add "
                "the id"
            )


def _already_added(placed: Placed, rows: np.ndarray, listed: Trees, index: KDTree) -> None:
    """An extra tree on the very spot of a listed one came with an earlier import."""
    apart, nearest = index.query(placed.points[rows])
    placed.trees[rows[apart <= SAME_SPOT]] = listed.ids[nearest[apart <= SAME_SPOT]]
