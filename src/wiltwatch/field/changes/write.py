"""Write the survey file of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.field.changes.merge import Merged
from wiltwatch.field.changes.pairs import into_crs_of
from wiltwatch.store.create import create_survey
from wiltwatch.store.own_columns import keep_values
from wiltwatch.store.pictures import copy_pictures
from wiltwatch.store.records import (
    EARLIER_OVERVIEW,
    OVERVIEW,
    SURVEY_FILE,
    TREES_CSV,
    Areas,
)
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.views import own_values
from wiltwatch.survey.common.imagery_links import carried_settings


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
        copy_own_columns(old, result, {tree: tree for tree in merged.earlier.tolist()})
        copy_own_columns(new, result, merged.ids)


def _settings(old: Survey, new: Survey, merged: Merged, folder: Path) -> dict[str, Any]:
    return {
        **{key: value for key, value in new.settings.items() if key != "follows"},
        **carried_settings(old, new, folder),
        "threshold": new.threshold(),
        "rasters": [],
        "last_id": merged.last_id,
        "changes": {
            "old": old.name,
            "new": new.name,
            "shift_m": np.round(merged.alignment.overall, 2).tolist(),
            "aligned": merged.alignment.aligned,
            "follows": old.settings.followed() | {old.identity(): old.last_id()},
        },
    }


def _copy_pictures(old: Survey, new: Survey, result: Survey, merged: Merged) -> None:
    """Keep both flights' pictures. A tree that the new flight lacks shows its old one."""
    keys = [(OVERVIEW, EARLIER_OVERVIEW), *((tree, -tree) for tree in merged.earlier.tolist())]
    keys += [(tree, tree) for tree in merged.lost.tolist()]

    def onto_new_flight(bounds: np.ndarray) -> np.ndarray:
        frames = into_crs_of(new, old, shapely.box(*bounds.T))
        return shapely.bounds(frames) + np.tile(merged.alignment.overall, 2)

    copy_pictures(old, result, keys, onto_new_flight)
    copy_pictures(new, result, [(OVERVIEW, OVERVIEW), *merged.ids.items()])


def copy_own_columns(source: Survey, result: Survey, ids: dict[int, int]) -> None:
    """Carry the columns that users added to a trees.csv, for the trees that `ids` renumbers."""
    cells = [
        (name, ids[tree], value)
        for name, values in own_values(source, TREES_CSV).items()
        for tree, value in values.items()
        if value and tree in ids
    ]
    if cells:
        with result.transaction() as file:
            keep_values(file, TREES_CSV, cells)
