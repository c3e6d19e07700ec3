"""The current list of trees, worked out from the detections and the events."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.records import STATES, Event, Plants, Trees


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


def apply_events(detections: Plants, events: Sequence[Event]) -> Trees:
    """Return every detection and added tree, by id, as the standing `events` leave it."""
    events = [event for event in events if event.kind in STATES]
    added = np.array([*{event.tree for event in events} - {*detections.ids.tolist()}], np.int64)
    ids = np.concatenate([detections.ids, added])
    trees = Trees(
        ids,
        np.concatenate([detections.outlines, np.full(len(added), None)]),
        np.concatenate([detections.classes, np.full(len(added), "", object)]),
        np.concatenate([detections.scores, np.full(len(added), np.nan)]),
        *(np.full(len(ids), "", object) for _ in STATES),
    )[np.argsort(ids)]
    rows = np.searchsorted(trees.ids, [event.tree or 0 for event in events])
    for event, row in zip(events, rows, strict=True):
        if event.state:
            getattr(trees, event.kind)[row] = event.state
        if event.class_name:
            trees.classes[row] = event.class_name
        if event.outline is not None:
            trees.outlines[row] = event.outline
    return trees[~shapely.is_missing(trees.outlines)]


def listed(trees: Trees, threshold: float, look_alikes: Sequence[str]) -> Trees:
    """Keep what passes the threshold or somebody has vouched for, unless it is ruled out."""
    vouched = (trees.review == "accepted") | (trees.field != "") | (trees.lab != "")
    known_before = (trees.change != "") & (trees.change != "new")
    wanted = (trees.scores >= threshold) | vouched | known_before
    return trees[wanted & (trees.review != "rejected") & ~np.isin(trees.classes, look_alikes)]


def present(trees: Trees) -> np.ndarray:
    """Mark the listed trees that still stand, as far as is known: those to count and to visit."""
    return (trees.change != "gone") & (trees.field != "not found") & (trees.field != "felled")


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
        "crown_m": np.sqrt(shapely.area(trees.outlines)).round(1),
        **{kind: getattr(trees, kind) for kind in STATES},
    }


def measures_for(
    ids: np.ndarray, owners: np.ndarray, measures: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Pick rows of columns that belong to `owners`. Any other id gets NaN, or empty text."""
    if not measures:
        return {}
    order = np.append(np.argsort(owners), len(owners))
    rows = order[np.searchsorted(owners, ids, sorter=order[:-1])]
    rows[np.append(owners, -1)[rows] != ids] = len(owners)
    return {
        name: np.append(column, np.array([""], object) if column.dtype.kind == "O" else np.nan)[
            rows
        ]
        for name, column in measures.items()
    }
