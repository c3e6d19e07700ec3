"""Carry people's decisions into a second survey of the same imagery."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.field.changes.write import copy_own_columns
from wiltwatch.geo.matching import pair_up
from wiltwatch.store.create import create_survey
from wiltwatch.store.pictures import copy_pictures
from wiltwatch.store.records import INHERITED, OVERVIEW, STATES, SURVEY_FILE, Event, Trees
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.trees import standing
from wiltwatch.survey.common.imagery_links import carried_settings, records_from

_KEPT = (*STATES, "searched", "class", "flown")
"""A threshold and a random sample belong to one model, so they are not carried."""


def write_with_decisions(old: Survey, new: Survey, staged: Path, folder: Path) -> None:
    """Write `new` in `staged`, which will become `folder`, with the ids and events of `old`.

    A tree on which anything is recorded keeps its outline, even if the new model misses it.
    """
    events = [event for event in standing(old.events()) if event.kind in _KEPT]
    before, found = old.candidates(), new.candidates()
    is_decided = np.isin(before.ids, [event.tree or 0 for event in events])
    decided = before[is_decided]
    ids = _earlier_ids(found, [decided, before[~is_decided & before.is_listed]])
    fresh = np.flatnonzero(ids == 0)
    ids[fresh] = old.last_id() + 1 + np.arange(len(fresh))
    renumber = dict(zip(found.ids.tolist(), ids.tolist(), strict=True))

    time = datetime.now(UTC).isoformat(timespec="seconds")
    rows = zip(decided.ids.tolist(), decided.classes, decided.outlines, decided.stage, strict=True)
    shapes = [
        Event("review", tree, "", name, outline, {"stage": stage} if stage else {}, INHERITED, time)
        for tree, name, outline, stage in rows
    ]
    detections = new.detections()
    numbers = ids[np.searchsorted(found.ids, detections.ids)]
    order = np.argsort(numbers)
    create_survey(
        staged / SURVEY_FILE,
        replace(detections, ids=numbers)[order],
        new.coverage(),
        {},
        _settings(old, new, folder) | {"last_id": old.last_id() + len(fresh)},
        [*shapes, *events],
        new.measures(detections.ids[order]),
        new.unjudged(),
    )
    with open_survey(staged) as result, result.transaction():
        if areas := old.areas():
            result.set_areas(areas)
        kept = {*decided.ids.tolist(), *(key for key in old.picture_ids() if key < 0)}
        copy_pictures(new, result, [(OVERVIEW, OVERVIEW), *renumber.items()])
        copy_pictures(old, result, [(key, key) for key in kept])
        copy_own_columns(old, result, {tree: tree for tree in (*kept, *renumber.values())})


def _earlier_ids(found: Trees, rounds: list[Trees]) -> np.ndarray:
    """Return each candidate's id among the earlier trees, or 0. Listed candidates choose first."""
    ids = np.zeros(len(found), np.int64)
    for trees in rounds:
        for offered in (found.is_listed, ~found.is_listed):
            asking, free = trees[~np.isin(trees.ids, ids)], np.flatnonzero(offered & (ids == 0))
            reach = np.sqrt(shapely.area(asking.outlines)) / 2
            rows = pair_up(asking.centres(), found.centres()[free], reach)
            ids[free[rows[rows >= 0]]] = asking.ids[rows >= 0]
    return ids


def _settings(old: Survey, new: Survey, folder: Path) -> dict[str, Any]:
    own = carried_settings(old, old, folder)
    settings = new.settings.stored | {"imagery": records_from(new, folder), "flown": own["flown"]}
    settings["follows"] = old.settings.followed() | {old.identity(): old.last_id()}
    if old.settings.changes:
        settings |= {key: old.settings.get(key) for key in ("changes", "earlier")}
    return settings
