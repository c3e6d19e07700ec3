"""Pair the trees of an earlier survey with the candidates of a later one."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import shapely

from wiltwatch.field.changes.align import Alignment, align
from wiltwatch.field.changes.patches import overlap_partners
from wiltwatch.geo.matching import pair_up
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import statuses

_REACH_OF_CROWN, _LEAST_REACH, _MOST_REACH = 0.6, 2.0, 6.0
_UNALIGNED_REACH = 5.0
_HANDHELD_REACH = 8.0
"""For trees that a crew added, whose positions come from a receiver under the canopy."""


@dataclass(frozen=True, eq=False)
class Pairing:
    """The two surveys' trees, both in the later one's CRS, and which are the same tree."""

    before: Trees
    found: Trees
    """Every candidate of the later survey."""
    partners: np.ndarray
    """For each of `before`, its row in `found`, or -1."""
    alignment: Alignment
    healthy: np.ndarray
    """Marks the unlisted crowns of `found` that a mask model judged healthy."""
    parted: np.ndarray
    """Marks the patches of `found` that are pieces of an earlier patch."""
    joined: int = 0
    """How many earlier patches have grown into others."""


def pair_surveys(
    old: Survey, new: Survey, reach: float, shift: tuple[float, float] | None
) -> Pairing:
    """Pair trees or patches. `reach` and `shift` are those of `align`."""
    before, found = old.candidates(), new.candidates()
    # A felled tree that a flight has shown to be gone needs no more watching.
    before = before[before.is_listed & ((before.change != "gone") | (before.field != "felled"))]
    before = replace(before, outlines=into_crs_of(new, old, before.outlines))
    sure = found.is_listed
    faint = statuses(found, new.threshold() / 2, new.settings.look_alikes) == "to visit"
    faint &= ~sure
    healthy = judged_healthy(new, found) & ~sure & ~faint
    was, now = before.centres(), found.centres()
    if new.of_patches:  # they are far larger than the errors in a scene's position
        alignment = align(was, now[:0], reach, shift)
        moved = shifted(before.outlines, alignment.shifts)
        partners, joined, parted = overlap_partners(moved, found.outlines, sure, faint)
        # A patch with a result keeps its own row, or the result would leave the list.
        joined &= ~before.has_result
        alignment = replace(alignment, shifts=alignment.shifts[~joined])
        kept = before[~joined]
        return Pairing(
            kept, found, partners[~joined], alignment, healthy, parted, int(joined.sum())
        )
    named = _by_name(old, new, before, found, reach)
    alignment = align(was, now[sure], reach, shift)
    if (known := named >= 0).any():
        east, north = np.median(now[named[known]] - was[known], axis=0).tolist()
        alignment = Alignment(np.full_like(was, (east, north)), (east, north), True)
    weak, rows = faint | healthy, named[known]
    partners = np.full(len(before), -1)
    partners[known] = np.where(
        sure[rows] | (weak[rows] & (before.field[known] != "felled")), rows, -1
    )
    free = ~np.isin(np.arange(len(found)), named)
    offers = sure & free, weak & free, (found.review == "rejected") & free
    at = (was + alignment.shifts)[~known]
    partners[~known] = _by_position(before[~known], at, now, offers, alignment.aligned)
    return Pairing(before, found, partners, alignment, healthy, np.zeros(len(found), bool))


def into_crs_of(target: Survey, source: Survey, shapes: np.ndarray) -> np.ndarray:
    """Return one survey's shapes in another's CRS."""
    if source.settings.crs == target.settings.crs:
        return shapes
    return reproject_shapes(shapes, source.settings.crs, target.settings.crs)


def shifted(outlines: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Move each outline by its own metres east and north."""
    points, owners = shapely.get_coordinates(outlines, return_index=True)
    return shapely.set_coordinates(outlines.copy(), (points + shifts[owners]).round(3))


def judged_healthy(survey: Survey, trees: Trees) -> np.ndarray:
    """Mark the whole crowns that a mask model judged healthy."""
    if not survey.of_whole_crowns:
        return np.zeros(len(trees), bool)
    return survey.measures(trees.ids)["verdict"] == "healthy"


def _by_name(old: Survey, new: Survey, before: Trees, found: Trees, reach: float) -> np.ndarray:
    """Return each old tree's row among the new candidates by the user's own id, or -1."""
    if not (old.settings.crown_ids and new.settings.crown_ids and len(found)):
        return np.full(len(before), -1)
    ours, theirs = old.measures(before.ids)["tree_id"], new.measures(found.ids)["tree_id"]
    counts = Counter(ours), Counter(theirs)
    rows = {name: row for row, name in enumerate(theirs) if name and counts[1][name] == 1}
    named = np.array([rows.get(name, -1) if counts[0][name] == 1 else -1 for name in ours], int)
    near = np.hypot(*(found.centres()[named] - before.centres()).T) <= reach
    return np.where(near, named, -1)


def _by_position(
    before: Trees,
    was: np.ndarray,
    now: np.ndarray,
    offers: tuple[np.ndarray, np.ndarray, np.ndarray],
    aligned: bool,
) -> np.ndarray:
    """Return each old tree's row among the listed, the faint or the rejected candidates, or -1.

    A tree that has only slipped under the threshold has not gone, so faint candidates get a
    second round. Not for felled trees: cut branches on the ground score faintly too. Rejected
    candidates come last, so that this season's verdict replaces last season's.
    """
    sure, faint, rejected = offers
    reach = (_REACH_OF_CROWN * np.sqrt(shapely.area(before.outlines))).clip(
        _LEAST_REACH if aligned else _UNALIGNED_REACH, _MOST_REACH
    )
    partners, free = np.full(len(before), -1), np.ones(len(now), bool)
    unfelled = before.field != "felled"
    for asking, offered, limits in (
        (np.ones(len(before), bool), sure, reach),
        (unfelled, faint, reach),
        (
            unfelled & before.extra & np.isnan(before.scores),
            sure,
            np.full(len(before), _HANDHELD_REACH),
        ),
        (unfelled & (before.review == "accepted"), rejected, reach),
    ):
        ours, theirs = np.flatnonzero(asking & (partners < 0)), np.flatnonzero(offered & free)
        pairs = pair_up(was[ours], now[theirs], limits[ours])
        partners[ours[pairs >= 0]] = theirs[pairs[pairs >= 0]]
        free[theirs[pairs[pairs >= 0]]] = False
    return partners
