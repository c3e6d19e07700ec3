"""Two surveys made into one, which has the new one's imagery and the old one's ids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import imaged_area
from wiltwatch.field.changes.align import Alignment, align
from wiltwatch.field.changes.patches import grew, overlap_partners
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.matching import pair_up
from wiltwatch.geo.vectors.files import reproject_shapes
from wiltwatch.store.records import INHERITED, OVERVIEW, STATES, Event, Plants, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import listed, standing

_REACH_OF_CROWN, _LEAST_REACH, _MOST_REACH = 0.6, 2.0, 6.0
_UNALIGNED_REACH = 5.0
_HANDHELD_REACH = 8.0
"""For trees that a crew added, whose positions come from a receiver under the canopy."""
_STAGE_WORDS = (
    ("healthy", "green", "健康"),
    ("early", "light", "yellow", "早期", "初期"),
    ("mid", "infected", "diseased", "discolo", "red", "brown", "中期", "变色", "染病"),
    ("late", "heavy", "severe", "晚期", "后期"),
    ("dead", "grey", "gray", "枯死"),
)


@dataclass(frozen=True, eq=False)
class Merged:
    """The contents of the survey that a comparison writes."""

    detections: Plants
    measures: dict[str, np.ndarray]
    events: list[Event]
    ids: dict[int, int]
    """The id that each of the new survey's plants now has."""
    last_id: int
    alignment: Alignment
    notes: list[str]


def merge(
    old: Survey,
    new: Survey,
    reach: float,
    shift: tuple[float, float] | None,
    stages: Sequence[str] | None,
) -> Merged:
    """Match the old survey's trees to the new one's, and give each its change state."""
    old_ground, new_ground = _common_frame(old, new)
    before, found = old.trees(), new.candidates()
    before = before[(before.change != "gone") | (before.field != "felled")]  # its story is over
    before = replace(before, outlines=into_crs_of(new, old, before.outlines))
    threshold, look_alikes = new.threshold(), new.settings["look_alikes"]
    sure = np.isin(found.ids, listed(found, threshold, look_alikes).ids)
    faint = np.isin(found.ids, listed(found, threshold / 2, look_alikes).ids) & ~sure
    was, now = before.centres(), found.centres()
    sound = _healthy(new, found) & ~sure & ~faint
    remarks, parted = [], np.zeros(len(found), bool)
    if new.of_patches:  # they are far larger than the errors in a scene's position
        alignment = align(was, now[:0], reach, shift)
        moved = _shifted(before.outlines, alignment.shifts)
        partners, joined, parted = overlap_partners(moved, found.outlines, sure, faint)
        alignment = replace(alignment, shifts=alignment.shifts[~joined])
        before, was, partners = before[~joined], was[~joined], partners[~joined]
        if joined.any():
            remarks.append(f"{joined.sum():,} patches have grown into others, which keep the id.")
    else:
        named = _by_name(old, new, before, found, reach)
        alignment = align(was, now[sure], reach, shift)
        if (known := named >= 0).any():
            east, north = np.median(now[named[known]] - was[known], axis=0).tolist()
            alignment = Alignment(np.full_like(was, (east, north)), (east, north), True)
        partners, free = np.full(len(before), -1), ~np.isin(np.arange(len(found)), named)
        rows, unfelled = named[known], before.field[known] != "felled"
        partners[known] = np.where(sure[rows] | ((faint | sound)[rows] & unfelled), rows, -1)
        at, weak = (was + alignment.shifts)[~known], (faint | sound) & free
        partners[~known] = _match(before[~known], at, now, sure & free, weak, alignment.aligned)

    matched = partners >= 0
    ids, fresh = np.zeros(len(found), np.int64), np.ones(len(found), bool)
    ids[partners[matched]], fresh[partners[matched]] = before.ids[matched], False
    # Listed trees take the lowest of the unused numbers, which are the shortest to write down.
    unnumbered = np.flatnonzero(fresh)[np.argsort(~sure[fresh], kind="stable")]
    ids[unnumbered] = old.last_id() + 1 + np.arange(len(unnumbered))
    renumber = dict(zip(found.ids.tolist(), ids.tolist(), strict=True))

    rank, notes = _stage_ranks(old, new, {*before.classes, *found.classes}, stages)
    lost = ~matched & (before.change != "gone")
    flown_again = shapely.intersects_xy(new_ground, was + alignment.shifts)
    flown_before = shapely.intersects_xy(old_ground, now[fresh] - alignment.overall)
    if new.of_patches:  # cloud may hide most of one, and its centre may lie outside it
        outlines = _shifted(before.outlines, alignment.shifts)
        flown_again = imaged_area(outlines, new_ground) > shapely.area(outlines) / 2
        outlines = found.outlines[fresh]
        flown_before = imaged_area(outlines, old_ground) > shapely.area(outlines) / 2
    ours = _lost(before[lost], alignment.shifts[lost], flown_again[lost])
    kept, after = before[matched], found[partners[matched]]
    if new.of_patches:
        worse = grew(kept.outlines, after.outlines, old_ground, new_ground)
    else:
        worse = _healthy(old, kept) & (after.scores >= threshold)
    # A crown that now looks healthy keeps its id, and its place on the list if a person saw it.
    cleared = sound[partners[matched]] & (kept.field == "") & (kept.lab == "")
    ours += [Event("change", tree, "gone") for tree in kept.ids[cleared].tolist()]
    ours += _kept(kept[~cleared], after[~cleared], rank, worse[~cleared])
    ours += [
        Event("change", tree, "unchanged")
        if piece
        else Event("change", tree, "new", details={} if seen else {"first_flown": True})
        for tree, seen, piece in zip(
            ids[fresh].tolist(), flown_before.tolist(), parted[fresh], strict=True
        )
    ]
    time = datetime.now(UTC).isoformat(timespec="seconds")
    events = [
        *_history(old, set(before.ids[matched | lost].tolist())),
        *(replace(event, time=time) for event in ours),
        *_own_events(new, renumber),
    ]
    detections = new.detections()
    numbers = ids[np.searchsorted(found.ids, detections.ids)]
    order = np.argsort(numbers)
    return Merged(
        replace(detections, ids=numbers)[order],
        new.measures(detections.ids[order]),
        events,
        {OVERVIEW: OVERVIEW, **renumber},
        old.last_id() + len(unnumbered),
        alignment,
        notes + remarks,
    )


def into_crs_of(target: Survey, source: Survey, shapes: np.ndarray) -> np.ndarray:
    """Return one survey's shapes in another's CRS."""
    return reproject_shapes(shapes, source.settings["crs"], target.settings["crs"])


def _common_frame(old: Survey, new: Survey) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Return both coverages in the new survey's CRS, if they share any ground."""
    grounds = [old.coverage(), new.coverage()]
    in_degrees = [
        reproject_shapes(ground.convex_hull, survey.settings["crs"], WGS84)
        for ground, survey in zip(grounds, (old, new), strict=True)
    ]
    if not shapely.intersects(*in_degrees):
        raise WiltwatchError(
            f"{old.path} and {new.path} show no ground in common. Give two surveys of one place."
        )
    grounds[0] = into_crs_of(new, old, np.array(grounds[:1]))[0]
    shapely.prepare(grounds)
    return grounds[0], grounds[1]


def _healthy(survey: Survey, trees: Trees) -> np.ndarray:
    """Mark the whole crowns that a mask model judged healthy."""
    if not survey.of_whole_crowns:
        return np.zeros(len(trees), bool)
    return survey.measures(trees.ids)["verdict"] == "healthy"


def _by_name(old: Survey, new: Survey, before: Trees, found: Trees, reach: float) -> np.ndarray:
    """Return each old tree's row among the new candidates by the user's own id, or -1."""
    if not (old.settings.get("crown_ids") and new.settings.get("crown_ids")):
        return np.full(len(before), -1)
    ours, theirs = old.measures(before.ids)["tree_id"], new.measures(found.ids)["tree_id"]
    counts = Counter(ours), Counter(theirs)
    rows = {name: row for row, name in enumerate(theirs) if name and counts[1][name] == 1}
    named = np.array([rows.get(name, -1) if counts[0][name] == 1 else -1 for name in ours], int)
    near = np.hypot(*(found.centres()[named] - before.centres()).T) <= reach
    return np.where(near, named, -1)


def _match(
    before: Trees,
    was: np.ndarray,
    now: np.ndarray,
    sure: np.ndarray,
    faint: np.ndarray,
    aligned: bool,
) -> np.ndarray:
    """Return each old tree's row among the new candidates, or -1.

    A tree that has only slipped under the threshold has not gone, so faint candidates get a
    second round. Not for felled trees: cut branches on the ground score faintly too.
    """
    reach = (_REACH_OF_CROWN * np.sqrt(shapely.area(before.outlines))).clip(
        _LEAST_REACH if aligned else _UNALIGNED_REACH, _MOST_REACH
    )
    partners, free = np.full(len(before), -1), np.ones(len(now), bool)
    unfelled = before.field != "felled"
    handheld = unfelled & np.isnan(before.scores) & (before.field != "") & (before.review == "")
    for asking, offered, limits in (
        (np.ones(len(before), bool), sure, reach),
        (unfelled, faint, reach),
        (handheld, sure, np.full(len(before), _HANDHELD_REACH)),
    ):
        ours, theirs = np.flatnonzero(asking & (partners < 0)), np.flatnonzero(offered & free)
        pairs = pair_up(was[ours], now[theirs], limits[ours])
        partners[ours[pairs >= 0]] = theirs[pairs[pairs >= 0]]
        free[theirs[pairs[pairs >= 0]]] = False
    return partners


def _lost(trees: Trees, shifts: np.ndarray, flown: np.ndarray) -> list[Event]:
    """Old trees with no partner have no detection here, so their events carry their outlines."""
    outlines = _shifted(trees.outlines, shifts)
    return [
        Event("change", tree, "gone" if seen else "not flown", name, outline)
        for tree, seen, name, outline in zip(
            trees.ids.tolist(), flown, trees.classes, outlines, strict=True
        )
    ]


def _shifted(outlines: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    points, owners = shapely.get_coordinates(outlines, return_index=True)
    return shapely.set_coordinates(outlines.copy(), (points + shifts[owners]).round(3))


def _kept(before: Trees, after: Trees, rank: dict[str, int], worsened: np.ndarray) -> list[Event]:
    events = []
    for tree, was, now, state, grown in zip(
        before.ids.tolist(), before.classes, after.classes, before.field, worsened, strict=True
    ):
        worse = grown or (was in rank and now in rank and rank[now] > rank[was])
        details = {} if was == now else {"was": was}
        events.append(
            Event("change", tree, "progressed" if worse else "unchanged", details=details)
        )
        if state == "felled":
            events.append(Event("field", tree, "still standing"))
    return events


def _history(old: Survey, ids: set[int]) -> list[Event]:
    """Return what people recorded of these trees. Classes and outlines are the new flight's."""
    return [
        replace(event, class_name="", outline=None, batch=INHERITED)
        for event in standing(old.events())
        if event.tree in ids and event.kind in ("review", "field", "lab") and event.state
    ]


def _own_events(new: Survey, renumber: dict[int, int]) -> list[Event]:
    """Return the new survey's events, less its random sample, which was drawn by the old ids."""
    return [
        replace(event, tree=renumber.get(event.tree or 0), batch=INHERITED)
        for event in standing(new.events())
        if (event.kind in STATES and event.tree in renumber) or event.kind == "class"
    ]


def _stage_ranks(
    old: Survey, new: Survey, used: set[str], stages: Sequence[str] | None
) -> tuple[dict[str, int], list[str]]:
    """Order the classes from first to last stage: as told, by their names, or as the model does."""
    names = list(dict.fromkeys([*new.settings["classes"], *old.settings["classes"], *sorted(used)]))
    if stages:
        spelt = {name.casefold(): name for name in names}
        if unknown := [stage for stage in stages if stage.strip().casefold() not in spelt]:
            raise WiltwatchError(
                f"Neither survey has the class {unknown[0]!r}. They have {', '.join(names)}."
            )
        return {spelt[stage.strip().casefold()]: at for at, stage in enumerate(stages)}, []
    look_alikes = {*old.settings["look_alikes"], *new.settings["look_alikes"]}
    names = [name for name in names if name not in look_alikes]
    rank = {name: at for name in names if (at := _stage_of(name)) is not None}
    if len(rank) < len(names):
        rank = {name: at for at, name in enumerate(names)}
    order = ", ".join(sorted(rank, key=rank.__getitem__))
    note = f"A tree has progressed if its class moved along: {order}. --stages sets the order."
    return rank, [note] * (len(rank) > 1)


def _stage_of(name: str) -> int | None:
    """Words such as early and late say more than infected, so they are tried first."""
    words = name.casefold().replace("_", " ").replace("-", " ").split()
    for stage in (4, 1, 3, 0, 2):
        if any(word.startswith(_STAGE_WORDS[stage]) for word in words):
            return stage
    return None
