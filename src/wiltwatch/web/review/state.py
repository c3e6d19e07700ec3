"""What the page is told: everything when it opens, and after that only what has changed."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from wiltwatch.field.sampling.plots import all_plots, plot_side, searched_plots
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import listed
from wiltwatch.web.review.decisions import class_names

_RECENT = 40


def opening(survey: Survey) -> dict[str, Any]:
    """Return the whole survey."""
    # The batch is read first, so that whatever is recorded meanwhile is sent again, never missed.
    return {
        **_settings(survey, _last_batch(survey)),
        "name": survey.name,
        "bounds": survey.coverage().bounds,
        "lookAlikes": survey.settings["look_alikes"],
        "plotSide": plot_side(survey),
        "plots": all_plots(survey).tolist(),
        "trees": _columns(survey.candidates()),
    }


def changes(survey: Survey, since: int) -> dict[str, Any]:
    """Return what has been recorded after batch `since`, by any page or command."""
    batch = _last_batch(survey)
    if batch == since:
        return {}
    rows = survey.query(
        "WITH RECURSIVE touched(batch) AS (SELECT batch FROM events WHERE batch > ? UNION"
        " SELECT json_extract(details, '$.batch') FROM events JOIN touched USING (batch)"
        " WHERE +kind = 'undo')"
        " SELECT DISTINCT tree FROM events WHERE batch IN touched AND +tree IS NOT NULL",
        since,
    )
    ids = [tree for (tree,) in rows]
    trees = survey.candidates(ids)
    removed = np.setdiff1d(np.array(ids, np.int64), trees.ids).tolist()
    return {**_settings(survey, batch), "trees": _columns(trees), "removed": removed}


def history(survey: Survey, tree: int | None = None) -> list[dict[str, Any]]:
    """Return the latest records of one tree, or else the page's latest steps; newest first."""
    targets = "SELECT json_extract(details, '$.batch') FROM events WHERE kind = 'undo'"
    undone = f"batch IN ({targets} AND batch NOT IN ({targets}))"
    steps = f"+kind != 'undo' AND json_type(details, '$.tab') = 'text' AND NOT {undone}"
    rows = survey.query(
        f"SELECT batch, time, kind, tree, state, class, outline IS NOT NULL, {undone}, details"
        f" FROM events WHERE {steps if tree is None else 'tree = ?'} ORDER BY fid DESC"
        f" LIMIT {_RECENT}",
        *([] if tree is None else [tree]),
    )
    names = ("batch", "time", "kind", "tree", "state", "name", "drawn", "undone")
    return [
        dict(zip(names, row, strict=True))
        | {
            key: value
            for key, value in json.loads(details).items()
            if key in ("tab", "plot", "value")
        }
        for *row, details in rows
    ]


def _last_batch(survey: Survey) -> int:
    return survey.query("SELECT ifnull((SELECT max(batch) FROM events), 0)")[0][0]


def _settings(survey: Survey, batch: int) -> dict[str, Any]:
    samples = survey.in_force("sample")
    return {
        "batch": batch,
        "threshold": survey.threshold(),
        "classes": class_names(survey),
        "searched": sorted(searched_plots(survey)),
        "sample": samples[-1].details if samples else None,
        "recent": history(survey),
    }


def _columns(trees: Trees) -> dict[str, list[Any]]:
    """`kept` holds the rows that something other than a review lists, whatever the threshold."""
    unreviewed = replace(trees, review=np.full(len(trees), "", object))
    return {
        "id": trees.ids.tolist(),
        "box": shapely.bounds(trees.outlines).ravel().tolist(),
        "name": trees.classes.tolist(),
        "score": trees.scores.tolist(),
        "review": trees.review.tolist(),
        "kept": np.flatnonzero(np.isin(trees.ids, listed(unreviewed, math.inf, []).ids)).tolist(),
    }
