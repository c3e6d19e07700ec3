"""What the page may ask for, and the events that each request becomes."""

from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
import shapely
from msgspec import Meta

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.plots import searched_event
from wiltwatch.field.sampling.sample import draw_sample
from wiltwatch.store.records import Event, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import listed

_SAME_TREE = 0.4
"""A drawn box with this intersection over union is taken to mean a hidden candidate."""
_MAX_CROWN_METRES = 1000

Box = tuple[float, float, float, float]
Number = Annotated[int, Meta(ge=0, lt=2**53)]
Index = Annotated[int, Meta(gt=-(2**31), lt=2**31)]
Size = Annotated[int, Meta(ge=10, le=100_000)]


class Decision(msgspec.Struct, tag_field="do", tag=str.lower, forbid_unknown_fields=True):
    """One step of a review. It is stored whole, and undone whole."""

    def events(self, survey: Survey) -> list[Event]:
        """Return what to record, or refuse."""
        raise NotImplementedError


class Judge(Decision):
    """Accept or reject a tree, perhaps with another class or box."""

    tree: Number
    state: Literal["accepted", "rejected"]
    name: str = ""
    box: Box | None = None

    def events(self, survey: Survey) -> list[Event]:
        present = survey.candidates([self.tree]).classes  # a crew may have named another class
        name = self.name if self.name in ("", *present) else _known_class(survey, self.name)
        return [Event("review", self.tree, self.state, name, self.box and _box(survey, self.box))]


class Add(Decision):
    """Mark a tree that is not on the list."""

    box: Box
    name: str

    def events(self, survey: Survey) -> list[Event]:
        outline = _box(survey, self.box)
        # Reusing a hidden candidate keeps a lower threshold from listing the tree twice.
        near = _near(survey, outline)
        near = near[(near.review == "") & ~np.isin(near.ids, _listed(survey, near).ids)]
        shared = shapely.area(shapely.intersection(near.outlines, outline))
        overlap = shared / (shapely.area(near.outlines) + outline.area - shared)
        tree = int(near.ids[overlap.argmax()]) if (overlap >= _SAME_TREE).any() else None
        return [Event("review", tree, "accepted", _known_class(survey, self.name), outline)]


class Search(Decision):
    """Vouch that every tree in a plot is marked."""

    plot: tuple[Index, Index]

    def events(self, survey: Survey) -> list[Event]:
        event = searched_event(survey, self.plot)
        _on_imagery(survey, event.outline)
        if (_listed(survey, _near(survey, event.outline)).review == "").any():
            raise WiltwatchError("Accept or reject the trees in this plot first.")
        return [event]


class Threshold(Decision):
    """Move the least score of a listed tree."""

    value: Annotated[float, Meta(ge=0, le=1)]

    def events(self, survey: Survey) -> list[Event]:
        return [Event("threshold", details={"value": self.value})]


class DrawSample(Decision, tag="sample"):
    """Draw the random sample, or enlarge it."""

    trees: Size
    plots: Size

    def events(self, survey: Survey) -> list[Event]:
        return [draw_sample(survey, self.trees, self.plots)]


class Name(Decision):
    """Add a class."""

    name: Annotated[str, Meta(max_length=80, pattern=r"\S")]

    def events(self, survey: Survey) -> list[Event]:
        name = " ".join(self.name.split())
        if name.casefold() in map(str.casefold, class_names(survey)):
            raise WiltwatchError("There is already a class of that name.")
        return [Event("class", class_name=name)]


class Undo(Decision):
    """Take back a step that was made on the page."""

    batch: Number

    def events(self, survey: Survey) -> list[Event]:
        if not survey.query(
            "SELECT 1 FROM events WHERE batch = ? AND json_type(details, '$.tab') = 'text'",
            self.batch,
        ):
            raise WiltwatchError(f"{survey.path} has no step {self.batch} from the review page.")
        return [Event("undo", details={"batch": self.batch})]


AnyDecision = Judge | Add | Search | Threshold | DrawSample | Name | Undo


def decide(survey: Survey, decision: Decision, tab: str = "") -> list[Event]:
    """Check and store a decision in one transaction. `tab` tells the open pages apart."""
    with survey.transaction():
        events = decision.events(survey)
        return survey.record([replace(e, details={**e.details, "tab": tab}) for e in events])


def class_names(survey: Survey) -> list[str]:
    """Return the model's classes, then those that people added."""
    added = [event.class_name for event in survey.in_force("class")]
    return list(dict.fromkeys([*survey.settings["classes"], *added]))


def _known_class(survey: Survey, name: str) -> str:
    if name not in class_names(survey):
        raise WiltwatchError(f"{survey.path} has no class {name!r}. Add the class first.")
    return name


def _box(survey: Survey, box: Box) -> shapely.Polygon:
    west, south, east, north = (round(edge, 3) for edge in box)
    most = _MAX_CROWN_METRES
    if survey.of_patches:  # one may span the imagery, and its box overshoot the edges
        most += np.ptp(np.reshape(survey.coverage().bounds, (2, 2)), axis=0).max()
    if not (0 < east - west <= most and 0 < north - south <= most):
        raise WiltwatchError("That box has no size, or is far too large. Draw it round one crown.")
    return _on_imagery(survey, shapely.box(west, south, east, north))


def _on_imagery(survey: Survey, outline: shapely.Polygon) -> shapely.Polygon:
    if not survey.coverage().intersects(outline):
        raise WiltwatchError("There is no imagery there. Mark trees only on imaged ground.")
    return outline


def _near(survey: Survey, outline: shapely.Polygon) -> Trees:
    """Return the candidates and listed trees that reach into an outline."""
    reach = "WHERE maxx >= ?1 AND maxy >= ?2 AND minx <= ?3 AND miny <= ?4"
    rows = survey.query(
        f"SELECT id FROM rtree_detections_geom {reach}"
        f" UNION SELECT id FROM rtree_trees_geom {reach}",
        *outline.bounds,
    )
    near = survey.candidates([tree for (tree,) in rows])
    return near[
        shapely.intersects(near.outlines, outline) & ~shapely.touches(near.outlines, outline)
    ]


def _listed(survey: Survey, trees: Trees) -> Trees:
    return listed(trees, survey.threshold(), survey.settings["look_alikes"])
