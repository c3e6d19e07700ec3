"""Write the survey file of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.field.changes.merge import Merged
from wiltwatch.field.changes.pairs import into_crs_of
from wiltwatch.store.create import create_survey
from wiltwatch.store.own_columns import keep_values
from wiltwatch.store.records import (
    EARLIER_OVERVIEW,
    OVERVIEW,
    SURVEY_FILE,
    TREES_CSV,
    Areas,
    Picture,
)
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.views import own_values
from wiltwatch.survey.common.imagery_links import carried_settings

_PICTURES_AT_ONCE = 2000


def write_comparison(old: Survey, new: Survey, merged: Merged, staged: Path, folder: Path) -> None:
    """Write survey.gpkg in `staged`, which will become `folder`."""
    create_survey(
        staged / SURVEY_FILE,
        merged.detections,
        new.coverage(),
        {},
        _settings(old, new, merged, folder),
        merged.events,
        merged.measures,
        new.unjudged(),
    )
    with open_survey(staged) as result, result.transaction():
        if areas := new.areas():
            result.set_areas(areas)
        elif areas := old.areas():
            result.set_areas(Areas(areas.names, into_crs_of(new, old, areas.outlines)))
        _copy_pictures(old, new, result, merged)
        _copy_own_columns(old, new, result, merged)


def _settings(old: Survey, new: Survey, merged: Merged, folder: Path) -> dict[str, Any]:
    follows = old.settings.changes.follows if old.settings.changes else {}
    return {
        **new.settings.stored,
        **carried_settings(old, new, folder),
        "threshold": new.threshold(),
        "rasters": [],
        "last_id": merged.last_id,
        "changes": {
            "old": old.name,
            "new": new.name,
            "shift_m": np.round(merged.alignment.overall, 2).tolist(),
            "aligned": merged.alignment.aligned,
            "follows": follows | {old.identity(): old.last_id()},
        },
    }


def _copy_pictures(old: Survey, new: Survey, result: Survey, merged: Merged) -> None:
    """Keep both flights' pictures. A tree that the new flight lacks shows its old one."""
    earlier = [(OVERVIEW, EARLIER_OVERVIEW), *((t, -t) for t in merged.earlier.tolist())]
    earlier += [(tree, tree) for tree in merged.lost.tolist()]
    for source, keys in ((old, earlier), (new, [(OVERVIEW, OVERVIEW), *merged.ids.items()])):
        keys.sort(key=lambda pair: pair[1])  # SQLite appends rows much faster than it inserts them
        for start in range(0, len(keys), _PICTURES_AT_ONCE):
            some = keys[start : start + _PICTURES_AT_ONCE]
            pictures = source.pictures([key for key, _ in some])
            if source is old:
                pictures = _onto_new_flight(old, new, pictures, merged.alignment.overall)
            result.add_pictures((to, pictures[key]) for key, to in some if key in pictures)


def _onto_new_flight(
    old: Survey, new: Survey, pictures: dict[int, Picture], shift: tuple[float, float]
) -> dict[int, Picture]:
    frames = shapely.box(*np.reshape([p.bounds for p in pictures.values()], (-1, 4)).T)
    bounds = shapely.bounds(into_crs_of(new, old, frames)) + np.tile(shift, 2)
    return {
        key: Picture(picture.jpeg, tuple(frame))
        for (key, picture), frame in zip(pictures.items(), bounds.tolist(), strict=True)
    }


def _copy_own_columns(old: Survey, new: Survey, result: Survey, merged: Merged) -> None:
    """Carry the columns that users added to either trees.csv."""
    for source, ids in ((old, {t: t for t in merged.earlier.tolist()}), (new, merged.ids)):
        cells = [
            (name, ids[tree], value)
            for name, values in own_values(source, TREES_CSV).items()
            for tree, value in values.items()
            if value and tree in ids
        ]
        if cells:
            with result.transaction() as file:
                keep_values(file, TREES_CSV, cells)
