"""The one definition of a tree's state, worked out from the detections and the events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.records import STATES, Event, Plants, Trees
from wiltwatch.store.results import settle_results


def standing(events: Sequence[Event]) -> list[Event]:
    """Return the events that have not been undone. Undoing an undo restores its batch."""
    undone, kept = set(), []
    for event in reversed(events):
        if event.batch in undone:
            continue
        if event.kind == "undo":
            undone.add(event.details["batch"])
        else:
            kept.append(event)
    return kept[::-1]


def apply_events(
    detections: Plants,
    events: Sequence[Event],
    threshold: float = 0.0,
    look_alikes: Sequence[str] = (),
    stages: np.ndarray | None = None,
) -> Trees:
    """Return every detection and added tree, by id, as the standing `events` leave it.

    `stages` has a row for each detection, if the model tells stages apart.
    """
    events = [event for event in events if event.kind in STATES]
    trees = _without_states(detections, stages, [event.tree or 0 for event in events])
    rows = np.searchsorted(trees.ids, [event.tree or 0 for event in events]).tolist()
    histories: dict[int, list[Event]] = {
        row: [] for event, row in zip(events, rows, strict=True) if event.kind in ("field", "lab")
    }
    for event, row in zip(events, rows, strict=True):
        if row in histories:
            histories[row].append(event)
        if event.state and event.kind in ("review", "change"):
            getattr(trees, event.kind)[row] = event.state
        if event.class_name:
            trees.classes[row] = event.class_name
        if event.outline is not None:
            trees.outlines[row] = event.outline
        if event.details:
            trees.stage[row] = event.details.get("stage", trees.stage[row])
            trees.extra[row] |= bool(event.details.get("extra"))
            trees.first_flown[row] |= bool(event.details.get("first_flown"))
    for row, history in histories.items():
        results = settle_results(history, trees.scores[row] >= threshold)
        trees.field[row], trees.lab[row], trees.confirmed[row] = results
    trees.status[:] = statuses(trees, threshold, look_alikes)
    # The model's word alone does not remove a tree that a person has vouched for.
    trees.change[(trees.change == "gone") & trees.to_visit] = "missed"
    return trees[~shapely.is_missing(trees.outlines)]


def _without_states(detections: Plants, stages: np.ndarray | None, named: list[int]) -> Trees:
    """Return the detections and a row for each other id in `named`, sorted by id."""
    added = np.setdiff1d(np.array(named, np.int64), detections.ids)
    count = len(detections) + len(added)

    def extended(column: np.ndarray, value: object) -> np.ndarray:
        return np.concatenate([column, np.full(len(added), value, column.dtype)])

    texts = {name: np.full(count, "", object) for name in (*STATES, "stage", "status")}
    if stages is not None:
        texts["stage"] = extended(stages.astype(object), "")
    trees = Trees(
        np.concatenate([detections.ids, added]),
        extended(detections.outlines, None),
        extended(detections.classes.astype(object), ""),
        extended(detections.scores, np.nan),
        **texts,
        **{name: np.zeros(count, bool) for name in ("confirmed", "extra", "first_flown")},
    )
    return trees[np.argsort(trees.ids)]


def statuses(trees: Trees, threshold: float, look_alikes: Sequence[str]) -> np.ndarray:
    """Return each tree's status, which is that of the first rule that holds for it."""
    listed_before = (trees.change != "") & (trees.change != "new")
    rules = (
        (trees.field == "felled", "felled"),
        (trees.confirmed, "to visit"),
        (trees.field == "not found", "not found"),
        (trees.review == "rejected", "rejected"),
        (np.isin(trees.classes, look_alikes), "look-alike"),
        (trees.review == "accepted", "to visit"),
        ((trees.change == "gone") | (trees.change == "missed"), "gone"),
        ((trees.scores >= threshold) | listed_before | trees.has_result, "to visit"),
    )
    status = np.full(len(trees), "low score", object)
    for holds, word in reversed(rules):
        status[holds] = word
    return status


def listed(trees: Trees, threshold: float, look_alikes: Sequence[str]) -> Trees:
    """Return the trees that would be listed at a threshold."""
    trees = replace(trees, status=statuses(trees, threshold, look_alikes))
    return trees[trees.is_listed]


def tree_columns(trees: Trees, crs: str) -> dict[str, np.ndarray]:
    """Return the attributes of the `trees` layer and of trees.csv."""
    centres = trees.centres()
    lon, lat = reproject(centres, crs, WGS84).round(8).T
    return {
        "id": trees.ids,
        "class": trees.classes,
        "score": trees.scores,
        "lon": lon,
        "lat": lat,
        "east": centres[:, 0].round(2),
        "north": centres[:, 1].round(2),
        "crown_m": trees.crown_widths(),
        **{kind: getattr(trees, kind) for kind in STATES},
        "to_visit": np.where(trees.to_visit, "yes", "no").astype(object),
    }


def with_stages(measures: dict[str, np.ndarray], trees: Trees) -> dict[str, np.ndarray]:
    """Put the trees' stages into their further columns. A stage may be an earlier flight's."""
    return measures | {"stage": trees.stage} if "stage" in measures else measures


def measures_for(
    ids: np.ndarray, owners: np.ndarray, measures: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Pick rows of columns that belong to `owners`. Any other id gets NaN, or empty text."""
    if not measures:
        return {}
    order = np.append(np.argsort(owners), len(owners))
    rows = order[np.searchsorted(owners, ids, sorter=order[:-1])]
    rows[np.append(owners, -1)[rows] != ids] = len(owners)
    picked = {}
    for name, column in measures.items():
        nothing = np.array([""], object) if column.dtype.kind == "O" else np.nan
        picked[name] = np.append(column, nothing)[rows]
    return picked
