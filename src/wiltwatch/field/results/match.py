"""Find the tree that each returned row is about."""

from dataclasses import dataclass, field

import numpy as np
import pyproj
import shapely
from scipy.spatial import KDTree

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.results.history import ImportHistory
from wiltwatch.field.results.parse import CrewReport
from wiltwatch.geo import gcj02
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.matching import pair_up
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey

ID_REACH = 100.0
"""Metres between a row's position and the tree that it names, beyond which one of them is wrong."""
EXTRA_REACH = 200.0
"""How far outside the imagery an extra tree may be."""
SAME_SPOT = 0.5
_COPIED = 0.1
"""A position this near to a tree's centre was copied from a list, and not measured."""
_TIE, _DETOUR, _FAR = 1.0, 5.0, 1e9


@dataclass(frozen=True)
class Positions:
    """How a file's ids and coordinates are to be read."""

    crs: str
    """The survey's."""
    within: float
    gcj02: bool
    grid: str | None
    code: str
    """The code that this survey's packs carry."""
    follows: dict[str, int]
    """The codes of earlier surveys, each with the highest of its ids that holds in this one."""
    shift: tuple[float, float]
    """Metres east and north from the earlier flight to this one, after a comparison."""

    @classmethod
    def of(cls, survey: Survey, within: float, gcj02: bool, grid: str | None) -> "Positions":
        """Add to the user's options what the survey knows."""
        changes = survey.settings.changes
        follows, shift = survey.settings.followed(), changes.shift_m if changes else (0.0, 0.0)
        return cls(survey.settings.crs, within, gcj02, grid, survey.identity(), follows, shift)


@dataclass(frozen=True, eq=False)
class Placed:
    """For each report, its tree's id, which is 0 for a tree to add, and its place on the map."""

    trees: np.ndarray
    points: np.ndarray
    problems: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def place(
    reports: list[CrewReport],
    known: Trees,
    ground: shapely.Geometry,
    history: ImportHistory,
    how: Positions,
) -> Placed:
    """Go by id where there is one, and else by position. `known` includes unlisted trees."""
    points, otherwise = _points(reports, how, how.gcj02), _points(reports, how, not how.gcj02)
    placed = Placed(np.array([report.tree or 0 for report in reports], np.int64), points)
    has_id = np.array([report.tree is not None for report in reports], bool)
    extra = np.array([report.extra for report in reports], bool)
    centres, listed_ids = known.centres(), known.ids[known.is_listed]
    index = KDTree(centres[known.is_listed])
    # Positions that were copied from a pack are in WGS 84, whatever the typed ones are in.
    copied = otherwise if how.gcj02 else points
    settled = _place_known_rows(placed, reports, copied, known, centres, history, how)
    exists = np.isin(placed.trees, known.ids)
    named = np.full_like(points, np.nan)
    named[exists] = centres[np.searchsorted(known.ids, placed.trees[exists])]
    shapely.prepare(ground)

    def misses(at: np.ndarray) -> np.ndarray:
        """Return the metres from each position to what it should mark."""
        metres, seen = np.hypot(*(at - named).T), np.isfinite(at[:, 0])
        metres[seen & ~has_id] = index.query(at[seen & ~has_id])[0]
        metres[seen & extra] = 0
        outside = seen & extra & ~shapely.intersects_xy(ground, at)
        metres[outside] = shapely.distance(ground, shapely.points(at[outside]))
        return metres

    miss, other_miss = misses(points), misses(otherwise)
    # A crew may number its extra trees 1, 2, 3: such an id is no tree's, unless it stands there.
    extra &= ~settled & ~(np.hypot(*(points - named).T) <= how.within)
    has_id &= ~extra
    placed.trees[extra] = 0
    measured = ~settled & ~extra & ~(has_id & (np.hypot(*(copied - named).T) < _COPIED))
    shifted = _wrong_system(miss[measured], other_miss[measured], how.within)
    hint = "leave out --gcj02" if how.gcj02 else "add --gcj02"
    cause = "WGS 84" if how.gcj02 else "GCJ-02, which Chinese phone maps give"
    rivals = _rivals(placed.trees, points, named, listed_ids, index, how)
    added = set(known.ids[np.isnan(known.scores)].tolist())
    for row in np.flatnonzero(~settled).tolist():
        report, problem = reports[row], ""
        if has_id[row] and not exists[row]:
            problem = f"the survey has no tree {report.tree}. Correct the id"
        elif has_id[row]:
            apart = min(miss[row], other_miss[row])
            rival = rivals[row] if not report.pack and apart == miss[row] else 0
            # Two copies of a survey share a code, but each numbers the trees that people add.
            drawn = report.pack == how.code and report.tree in added
            if rival or apart > (how.within if drawn else max(ID_REACH, how.within)):
                beside = f", which is at tree {rival}" if rival else ""
                problem = (
                    f"tree {report.tree} is {miss[row]:,.0f} m from this position{beside}. Correct "
                    "one of them, or check that the list came from this survey"
                )
        elif np.isnan(miss[row]):
            problem = "name the grid of its east and north with --grid, or add an id"
        elif shifted and not report.on_grid:
            problem = f"the positions fit the trees if they are {cause}. If they are, {hint}"
        elif miss[row] > (reach := EXTRA_REACH if extra[row] else how.within):
            what, cure = "the nearest listed tree", "Check the position, add an id, or write extra"
            if extra[row]:
                what, cure = "the imagery", "Check the position"
            if other_miss[row] <= reach:
                cure = f"The likely cause is a position in {cause}: {hint}"
            problem = f"{what} is {min(miss[row], _FAR):,.0f} m away. {cure}"
        if problem:
            placed.problems[row] = problem
    if shifted and has_id.all():
        placed.notes.append(f"The rows were placed by id. Their positions seem to be {cause}.")
    open_rows = ~settled & ~has_id & ~np.isin(np.arange(len(reports)), list(placed.problems))
    _by_position(placed, np.flatnonzero(open_rows & ~extra), listed_ids, index, how.within)
    for shift in (how.shift, (0, 0)):
        _already_added(placed, np.flatnonzero(open_rows & extra), listed_ids, index, shift)
    return placed


def _place_known_rows(
    placed: Placed,
    reports: list[CrewReport],
    copied: np.ndarray,
    known: Trees,
    centres: np.ndarray,
    history: ImportHistory,
    how: Positions,
) -> np.ndarray:
    """Place the rows of another survey's pack, and those placed before. Returns which they are.

    Another survey's id means nothing here. Its position does, if a tree here is centred on it, as
    it is in a comparison that took its positions from that survey.
    """
    settled, ids = np.zeros(len(reports), bool), set(known.ids.tolist())
    foreign = [
        row
        for row, report in enumerate(reports)
        if report.pack not in ("", how.code)
        and not report.extra
        and (report.tree or 1) > how.follows.get(report.pack, 0)
    ]
    if foreign:
        settled[foreign] = True
        apart, nearest = KDTree(centres).query(np.nan_to_num(copied[foreign], nan=_FAR))
        for row, metres, at in zip(foreign, apart.tolist(), nearest.tolist(), strict=True):
            if metres < _COPIED:
                placed.trees[row] = known.ids[at]
            else:
                placed.problems[row] = (
                    "it is from the pack of another survey, in which its id is another tree's. "
                    "Import it into the survey that the pack was exported from"
                )
        placed.notes.append(
            "The pack is from a survey with other ids, so its rows were placed by their positions."
        )
    for row, report in enumerate(reports):
        earlier = history.tree_at(report) if report.tree is None or report.extra else 0
        if earlier and (earlier in ids or history.holds(earlier, report)):
            placed.trees[row], settled[row] = earlier, True
        elif report.tree and report.tree not in ids and history.holds(report.tree, report):
            settled[row] = not report.extra  # a felled tree that has since left the list
    return settled


def _rivals(
    trees: np.ndarray,
    points: np.ndarray,
    named: np.ndarray,
    listed_ids: np.ndarray,
    index: KDTree,
    how: Positions,
) -> np.ndarray:
    """Return the other tree that a row's position marks in place of the named one, or 0."""
    rivals = np.zeros(len(trees), np.int64)
    rows = np.flatnonzero(np.isfinite(points - named).all(axis=1))
    if not (len(rows) and index.n):
        return rivals
    apart, nearest = index.query(points[rows])
    offsets = points[rows] - named[rows]
    own = np.minimum(np.hypot(*offsets.T), np.hypot(*(offsets + how.shift).T))
    marks = ((apart < _COPIED) & (own > 2 * SAME_SPOT)) | (
        (apart < how.within) & (own > how.within)
    )
    marks &= listed_ids[nearest] != trees[rows]
    rivals[rows[marks]] = listed_ids[nearest[marks]]
    return rivals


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
    """Tell whether the points fit the trees better in the other coordinate system.

    In a dense stand every point is near some tree, so the two readings are compared.
    """
    seen = np.isfinite(miss)
    if not seen.any():
        return False
    given, other = np.median(miss[seen]), np.median(other_miss[seen])
    return bool(other <= within and (given > within or (seen.sum() >= 5 and other < given / 2)))


def _by_position(
    placed: Placed, rows: np.ndarray, listed_ids: np.ndarray, index: KDTree, within: float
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
                f"another row is nearer to tree {listed_ids[nearest[spot, 0]]}. Add the id if "
                "both are about that tree, or write extra"
            )
            continue
        own = np.hypot(*(spots[spot] - index.data[partner]))
        rivals = [other for other in nearest[spot, apart[spot] < own + _TIE] if other not in taken]
        placed.trees[row] = listed_ids[partner]
        if rivals and own > SAME_SPOT:
            placed.problems[row] = (
                f"trees {listed_ids[partner]} and {listed_ids[rivals[0]]} are equally near. Add "
                "the id"
            )


def _already_added(
    placed: Placed,
    rows: np.ndarray,
    listed_ids: np.ndarray,
    index: KDTree,
    shift: tuple[float, float],
) -> None:
    """Match each extra tree to a listed tree on the same spot, which an earlier import added."""
    apart, nearest = index.query(placed.points[rows] + shift)
    placed.trees[rows[apart <= SAME_SPOT]] = listed_ids[nearest[apart <= SAME_SPOT]]
