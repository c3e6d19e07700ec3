"""Make one survey of two. It has the new one's imagery, and the old one's ids and results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import shapely

from wiltwatch.core.stages import STAGES
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import imaged_area
from wiltwatch.field.changes.align import Alignment
from wiltwatch.field.changes.pairs import (
    Pairing,
    into_crs_of,
    judged_healthy,
    pair_surveys,
    shifted,
)
from wiltwatch.field.changes.patches import grew
from wiltwatch.field.changes.stages import advanced, class_ranks
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.store.records import INHERITED, STATES, Event, Plants, Trees
from wiltwatch.store.results import SEEN_IN_IMAGERY, date_of, from_imagery
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import standing
from wiltwatch.survey.common.imagery_links import flight_date


@dataclass(frozen=True, eq=False)
class Merged:
    """The contents of the survey that a comparison writes."""

    detections: Plants
    measures: dict[str, np.ndarray]
    events: list[Event]
    ids: dict[int, int]
    """The id that each of the new survey's plants now has."""
    earlier: np.ndarray
    """The ids of the old survey's trees that are in it."""
    lost: np.ndarray
    """Those of them that the new survey lacks."""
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
    _require_comparable(old, new)
    pairs = pair_surveys(old, new, reach, shift)
    before, found, matched = pairs.before, pairs.found, pairs.partners >= 0
    lost = ~matched & (before.change != "gone")
    ids, fresh = np.zeros(len(found), np.int64), np.ones(len(found), bool)
    ids[pairs.partners[matched]], fresh[pairs.partners[matched]] = before.ids[matched], False
    # Listed trees take the lowest of the unused numbers, which are the shortest to write down.
    unnumbered = np.flatnonzero(fresh)[np.argsort(~found.is_listed[fresh], kind="stable")]
    ids[unnumbered] = old.last_id() + 1 + np.arange(len(unnumbered))
    renumber = dict(zip(found.ids.tolist(), ids.tolist(), strict=True))

    ranks, notes = class_ranks(old, new, {*before.classes, *found.classes}, stages)
    if pairs.joined:
        notes.append(f"{pairs.joined:,} patches have grown into others, which keep the id.")
    time, kept = datetime.now(UTC).isoformat(timespec="seconds"), before[matched]
    after = found[pairs.partners[matched]]
    detected = after.to_visit | ((after.scores >= new.threshold()) & (after.review != "rejected"))
    history = _history(old, before[matched | lost], kept[detected])
    events = [
        *history,
        *_lost_events(new, before[lost], pairs.alignment.shifts[lost], time),
        *_kept_events(old, new, pairs, ranks, detected, time),
        *_sightings(new, kept[detected], history, time),
        *_new_events(old, new, pairs, fresh, ids, time),
        *_own_events(new, renumber, history),
    ]
    detections = new.detections()
    numbers = ids[np.searchsorted(found.ids, detections.ids)]
    order = np.argsort(numbers)
    measures = new.measures(detections.ids[order])
    if (before.stage != "").any():
        measures.setdefault("stage", np.full(len(detections), "", object))
    return Merged(
        replace(detections, ids=numbers)[order],
        measures,
        events,
        renumber,
        before.ids[matched | lost],
        before.ids[lost],
        old.last_id() + len(unnumbered),
        pairs.alignment,
        notes + _warnings(old, new, pairs.alignment),
    )


def _require_comparable(old: Survey, new: Survey) -> None:
    if old.path.samefile(new.path):
        raise WiltwatchError(f"{old.path} was given twice. Give the old survey, then the new one.")
    if old.of_patches != new.of_patches:
        raise WiltwatchError(
            f"Of {old.path} and {new.path}, one lists trees and the other patches. Give two "
            "surveys of one kind."
        )
    if new.settings.changes:
        raise WiltwatchError(
            f"{new.path} is already a comparison. Give it first, as the old survey, and then the "
            "survey of the next flight."
        )
    hulls = [reproject_shapes(s.imaged().convex_hull, s.settings.crs, WGS84) for s in (old, new)]
    if not shapely.intersects(*hulls):
        raise WiltwatchError(
            f"{old.path} and {new.path} show no ground in common. Give two surveys of one place."
        )


def _warnings(old: Survey, new: Survey, alignment: Alignment) -> list[str]:
    notes = []
    if not (alignment.aligned or new.of_patches):
        notes.append(
            "The surveys share too few trees to measure how far the flights are apart, so no "
            "shift was made. If they are over 5 m apart, give --shift or a larger --max-shift."
        )
    if len({s.settings.model and s.settings.model.sha256 for s in (old, new)}) > 1:
        notes.append("Different models made the two surveys, which may explain some changes.")
    if old.threshold() != new.threshold():
        notes.append(
            f"The thresholds differ ({old.threshold():g} and {new.threshold():g}), which may "
            "explain some changes."
        )
    return notes


def _old_coverage(old: Survey, new: Survey) -> shapely.Geometry:
    return into_crs_of(new, old, np.array([old.coverage()]))[0]


def _on_ground(survey: Survey, outlines: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    """Mark the trees whose centres are on some ground, or the patches that are mostly on it."""
    if survey.of_patches:  # cloud may hide most of one, and its centre may lie outside it
        return imaged_area(outlines, ground) > shapely.area(outlines) / 2
    shapely.prepare(ground)
    return shapely.intersects(ground, shapely.centroid(outlines))


def _lost_events(new: Survey, trees: Trees, shifts: np.ndarray, time: str) -> list[Event]:
    """Return a change event for each old tree that has no partner in the new survey.

    These trees have no detection there, so their events carry their outlines.
    """
    outlines = shifted(trees.outlines, shifts)
    states = np.full(len(trees), "not flown", object)
    states[_on_ground(new, outlines, new.coverage())] = "gone"
    states[_on_ground(new, outlines, new.unjudged())] = "not judged"
    columns = (trees.ids.tolist(), states, trees.classes, outlines, trees.stage)
    return [
        Event("change", tree, state, name, outline, {"stage": stage} if stage else {}, time=time)
        for tree, state, name, outline, stage in zip(*columns, strict=True)
    ]


def _kept_events(
    old: Survey, new: Survey, pairs: Pairing, ranks: dict[str, int], detected: np.ndarray, time: str
) -> list[Event]:
    """Give each old tree that has a partner its change state."""
    rows = pairs.partners[pairs.partners >= 0]
    before, after = pairs.before[pairs.partners >= 0], pairs.found[rows]
    if new.of_patches:
        worse = grew(before.outlines, after.outlines, _old_coverage(old, new), new.coverage())
    else:
        worse = judged_healthy(old, before) & (after.scores >= new.threshold())
    worse |= advanced(before.classes, after.classes, ranks)
    worse |= advanced(before.stage, after.stage, {stage: at for at, stage in enumerate(STAGES)})
    states = np.where(worse, "progressed", "unchanged").astype(object)
    states[pairs.healthy[rows]] = "gone"  # the crown keeps its id, in case it sickens again
    details: list[dict[str, object]] = [{} for _ in range(len(rows))]
    for row in np.flatnonzero(before.classes != after.classes):
        details[row]["was"] = before.classes[row]
    for row in np.flatnonzero((before.stage != "") & (before.stage != after.stage)):
        details[row]["was_stage" if after.stage[row] else "stage"] = before.stage[row]
    # Such a tree stays `not found` unless a sighting is recorded too.
    for row in np.flatnonzero(before.field == "not found"):
        details[row]["detected"] = bool(detected[row])
    return [
        Event("change", tree, state, details=own, time=time)
        for tree, state, own in zip(before.ids.tolist(), states, details, strict=True)
    ]


def _sightings(new: Survey, trees: Trees, history: list[Event], time: str) -> list[Event]:
    """Put back on the list the detected trees that were reported felled or missing earlier."""
    later = set()
    if flown := flight_date(new):
        day = flown.isoformat()
        later = {e.tree for e in history if e.state in SEEN_IN_IMAGERY and date_of(e) >= day}
    return [
        Event("field", tree, SEEN_IN_IMAGERY[state], time=time)
        for tree, state in zip(trees.ids.tolist(), trees.field, strict=True)
        if state in SEEN_IN_IMAGERY and tree not in later
    ]


def _new_events(
    old: Survey, new: Survey, pairs: Pairing, fresh: np.ndarray, ids: np.ndarray, time: str
) -> list[Event]:
    outlines = pairs.found.outlines[fresh]
    back = np.tile(np.negative(pairs.alignment.overall), (len(outlines), 1))
    searched = _on_ground(new, shifted(outlines, back), _old_coverage(old, new))
    events = []
    for tree, seen, piece in zip(ids[fresh].tolist(), searched, pairs.parted[fresh], strict=True):
        details = {} if seen or piece else {"first_flown": True}
        state = "unchanged" if piece else "new"
        events.append(Event("change", tree, state, details=details, time=time))
    return events


def _history(old: Survey, carried: Trees, detected: Trees) -> list[Event]:
    """Return what people recorded in the old survey. Classes and outlines are the new flight's.

    Results are kept even for trees that leave the list, so that their sheets are known if they
    are imported again. A rejection ends when the tree is detected again, as it may have sickened.
    """
    reviewed = set(carried.ids.tolist()) - set(detected.ids[detected.review == "rejected"].tolist())
    return [
        replace(_inherited(event, old), class_name="", outline=None)
        for event in standing(old.events())
        if event.state
        and (event.kind in ("field", "lab") or (event.kind == "review" and event.tree in reviewed))
    ]


def _own_events(new: Survey, renumber: dict[int, int], history: list[Event]) -> list[Event]:
    """Return the new survey's events, less its random sample, which was drawn by the old ids.

    A file that was imported into both surveys counts once.
    """
    imported = {(e.tree, e.state, e.details["digest"]) for e in history if "digest" in e.details}
    events = []
    for event in standing(new.events()):
        if (event.kind in STATES and event.tree in renumber) or event.kind == "class":
            own = replace(_inherited(event, new), tree=renumber.get(event.tree or 0))
            if (own.tree, own.state, own.details.get("digest")) in imported:
                own = replace(own, details=own.details | {"repeat": True})
            events.append(own)
    return events


def _inherited(event: Event, source: Survey) -> Event:
    """Return an old survey's event as the new survey stores it.

    A person's `still standing` gets a detail, which tells it from a comparison's own.
    """
    moved = replace(event, batch=INHERITED)
    if from_imagery(moved) and not from_imagery(event):
        return replace(moved, details={"survey": source.name})
    return moved
