"""What the page is told: everything when it opens, and after that only what has changed."""

from dataclasses import asdict
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping

from wiltwatch.field.areas import area_names, imaged_area
from wiltwatch.field.sampling.plots import plot_side, plots_on, searched_plots, squares
from wiltwatch.store.classes import class_names
from wiltwatch.store.records import EARLIER_OVERVIEW, OVERVIEW, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.web.review.boxes import box_limits
from wiltwatch.web.review.steps import describe, still_standing, undo_and_redo
from wiltwatch.web.words import id_prefix

_PLOTS_TRIED_FIRST = 300


def opening(survey: Survey) -> dict[str, Any]:
    """Return the whole survey."""
    # The batch is read first, so that whatever is recorded meanwhile is sent again, never missed.
    batch, settings = survey.last_batch(), survey.settings
    imaged, side, trees = survey.imaged(), plot_side(survey), survey.candidates()
    plots, overviews = plots_on(imaged, side), survey.pictures([OVERVIEW, EARLIER_OVERVIEW])
    if settings.pictures:  # in the order of their names, not back and forth
        plots = plots[np.lexsort((plots[:, 0], -plots[:, 1]))]
    own_ids: Any = survey.measures(trees.ids)["tree_id"] if settings.crown_ids else []
    return {
        **_progress(survey, batch),
        "name": survey.name,
        "unit": settings.unit,
        "prefix": id_prefix(settings.unit),
        "bounds": imaged.bounds,
        "lookAlikes": settings.look_alikes,
        "firstThreshold": settings.threshold,
        "limits": asdict(box_limits(survey)),
        "plotSide": side,
        "plots": plots.tolist(),
        "firstPlot": 0 if settings.pictures else _first_full_plot(plots, side, imaged),
        "unjudgedPlots": plots_on(survey.unjudged(), side).tolist(),
        "overview": OVERVIEW in overviews,
        "earlierOverview": EARLIER_OVERVIEW in overviews,
        "seasons": settings.changes and [settings.changes.old, settings.changes.new],
        "ownIds": {name: int(key) for name, key in zip(own_ids, trees.ids, strict=False) if name},
        "trees": _columns(trees),
    }


def changes(survey: Survey, since: int) -> dict[str, Any]:
    """Return what has been recorded after batch `since`, by any page or command."""
    batch = survey.last_batch()
    if batch == since:
        return {}
    ids = survey.changed_since(since)
    trees = survey.candidates(ids)
    asked = range(1, survey.last_id() + 1) if ids is None else ids
    removed = np.setdiff1d(np.array(asked, np.int64), trees.ids).tolist()
    return {**_progress(survey, batch), "trees": _columns(trees), "removed": removed}


def card(survey: Survey, tree: int) -> dict[str, Any] | None:
    """Return all that is known of one tree: its row of trees.csv, its area and its history."""
    trees = survey.candidates([tree])
    if not len(trees):
        return None
    events = survey.events_of(tree=tree)
    standing = {event.batch for event in still_standing(survey, events)}
    return {name: column.tolist()[0] for name, column in survey.columns(trees).items()} | {
        "stage": trees.stage[0],
        "outline": [shapely.get_coordinates(r).tolist() for r in shapely.get_rings(trees.outlines)],
        "area": area_names(survey.areas(), trees.centres())[0],
        "history": [describe(e) | {"undone": e.batch not in standing} for e in reversed(events)],
    }


def layers(survey: Survey) -> dict[str, Any]:
    """Return the areas, the coverage and the ground that was not judged, as GeoJSON features."""

    def collection(shapes: Any, names: Any) -> dict[str, Any]:
        simple = shapely.simplify(shapes, survey.settings.resolution)
        features = [
            {"type": "Feature", "geometry": mapping(shape), "properties": {"name": name}}
            for shape, name in zip(simple, names, strict=True)
            if not shape.is_empty
        ]
        return {"type": "FeatureCollection", "features": features}

    areas = survey.areas()
    return {
        "areas": collection(areas.outlines, areas.names),
        "coverage": collection([survey.coverage()], [""]),
        "unjudged": collection([survey.unjudged()], [""]),
    }


def page_states(trees: Trees) -> np.ndarray:
    """Return each tree's status, with `to visit` split by who has seen the tree."""
    states = trees.status.copy()
    states[trees.to_visit] = "reported"
    states[trees.to_visit & (trees.review == "accepted")] = "accepted"
    states[trees.to_visit & trees.not_searched] = "earlier"
    states[trees.needs_review] = "waiting"
    return states


def _progress(survey: Survey, batch: int) -> dict[str, Any]:
    samples = survey.in_force("sample")
    return {
        "batch": batch,
        "threshold": survey.threshold(),
        "classes": class_names(survey),
        "searched": sorted(searched_plots(survey)),
        "sample": samples[-1].details if samples else None,
        **undo_and_redo(survey),
    }


def _first_full_plot(plots: np.ndarray, side: float, imaged: shapely.Geometry) -> int:
    """Return the index of the plot to open first, since those on the edge are mostly empty."""
    shares = imaged_area(squares(plots[:_PLOTS_TRIED_FIRST], side), imaged) / side**2
    return int(np.argmax(shares >= 0.9 * shares.max()))


def _columns(trees: Trees) -> dict[str, list[Any]]:
    return {
        "id": trees.ids.tolist(),
        "box": shapely.bounds(trees.outlines).ravel().tolist(),
        "name": trees.classes.tolist(),
        "score": trees.scores.tolist(),
        "state": page_states(trees).tolist(),
        "review": trees.review.tolist(),
        "result": np.where(trees.lab != "", trees.lab, trees.field).tolist(),
        "change": trees.change.tolist(),
    }
