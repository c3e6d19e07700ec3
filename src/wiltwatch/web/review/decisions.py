"""What the page may ask for, and the events that each request becomes."""

from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.plots import searched_event
from wiltwatch.field.sampling.sample import draw_sample
from wiltwatch.store.classes import class_names
from wiltwatch.store.records import INHERITED, Event, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.survey.display.ground import Bounds
from wiltwatch.survey.display.sources import HEIGHT
from wiltwatch.web.review.boxes import candidate_under, checked_box, refuse_duplicate, trees_in
from wiltwatch.web.review.steps import still_standing
from wiltwatch.web.words import id_prefix

LONGEST_NAME = 80

Number = Annotated[int, Meta(ge=0, lt=2**53)]
Index = Annotated[int, Meta(gt=-(2**31), lt=2**31)]
Size = Annotated[int, Meta(ge=10, le=100_000)]


class Decision(msgspec.Struct, tag_field="do", tag=str.lower, forbid_unknown_fields=True):
    """One step of a review. It names what it concerns, and is stored and undone whole."""

    def events(self, survey: Survey) -> list[Event]:
        """Return what to record, or refuse."""
        raise NotImplementedError

    def check_outcome(self, survey: Survey) -> None:
        """Refuse the decision after all, having seen the survey with it recorded."""


class Judge(Decision):
    """Accept or reject a tree, perhaps with another class or box."""

    tree: Number
    state: Literal["accepted", "rejected"]
    name: str = ""
    box: Bounds | None = None
    was: str | None = None
    """The verdict that the page showed for the tree."""

    def events(self, survey: Survey) -> list[Event]:
        trees = survey.candidates([self.tree])
        if self.was is not None:
            _refuse_if_judged_since(survey, trees, self.was)
        # A crew may have given the tree a class that the survey does not list.
        name = self.name if self.name in ("", *trees.classes) else _known_class(survey, self.name)
        outline = self.box and checked_box(survey, self.box)
        if outline:
            refuse_duplicate(survey, outline, self.tree)
        return [Event("review", self.tree, self.state, name, outline)]


class JudgeMany(Decision, tag="grid"):
    """Accept some crowns of a grid and reject others. None of them has a verdict yet."""

    accept: list[Number]
    reject: list[Number]

    def events(self, survey: Survey) -> list[Event]:
        verdicts = dict.fromkeys(self.accept, "accepted") | dict.fromkeys(self.reject, "rejected")
        if not verdicts:
            raise WiltwatchError("No crown was chosen.")
        _refuse_if_judged_since(survey, survey.candidates(list(verdicts)), "")
        events = [Event("review", tree, state) for tree, state in verdicts.items()]
        return [replace(events[0], details={"grid": len(events)}), *events[1:]]


class Add(Decision):
    """Mark a tree that is not on the list."""

    box: Bounds
    name: str
    height: float | None = None
    """Metres above take-off, for a tree that was marked in a photo."""

    def events(self, survey: Survey) -> list[Event]:
        outline, name = checked_box(survey, self.box), _known_class(survey, self.name)
        refuse_duplicate(survey, outline)
        details = {} if self.height is None else {HEIGHT: round(self.height, 1)}
        return [
            Event("review", candidate_under(survey, outline), "accepted", name, outline, details)
        ]


class AddInPhoto(Decision, tag="mark"):
    """Mark a tree in a photo, whose pixels `box` counts. The server turns it into an `Add`."""

    photo: Number
    box: Bounds
    name: str


class Search(Decision):
    """Vouch that every tree in a plot is marked."""

    plot: tuple[Index, Index]

    def events(self, survey: Survey) -> list[Event]:
        event = searched_event(survey, self.plot)
        if not survey.imaged().intersects(event.outline):
            raise WiltwatchError("There is no imagery there.")
        if trees_in(survey, event.outline).needs_review.any():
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
        for sample in survey.in_force("sample"):
            if self.trees < len(sample.details["trees"]) or self.plots < len(
                sample.details["plots"]
            ):
                raise WiltwatchError("A sample can only grow. Give larger numbers.")
        return [draw_sample(survey, self.trees, self.plots)]


class Name(Decision):
    """Add a class, or give the class `was` another name."""

    name: str
    was: str = ""

    def events(self, survey: Survey) -> list[Event]:
        name = " ".join("".join(c if c.isprintable() else " " for c in self.name).split())
        if not 0 < len(name) <= LONGEST_NAME:
            raise WiltwatchError(f"A class's name must have 1 to {LONGEST_NAME} characters.")
        others = [other.casefold() for other in class_names(survey) if other != self.was]
        if name.casefold() in others or name == self.was:
            raise WiltwatchError("There is already a class of that name.")
        if not self.was:
            return [Event("class", class_name=name)]
        if _known_class(survey, self.was) in survey.settings.look_alikes:
            raise WiltwatchError("That class is left out of the counts, so it keeps its name.")
        trees = survey.candidates()
        members = trees.ids[trees.classes == self.was].tolist()
        renamed = [Event("review", tree, class_name=name) for tree in members]
        return [Event("class", class_name=name, details={"was": self.was}), *renamed]


class Undo(Decision):
    """Take back a step that was made on the page. Taking back an undo is a redo."""

    batch: Number

    def events(self, survey: Survey) -> list[Event]:
        events = survey.events_of(batch=self.batch)
        if not events or self.batch == INHERITED or "tab" not in events[0].details:
            raise WiltwatchError(f"There is no step {self.batch} from the review page.")
        step = events[0]
        if step.kind != "undo" and not still_standing(survey, [step]):
            raise WiltwatchError("That step has been undone already.")
        if step.tree and step.outline and not len(survey.detections([step.tree])):
            history = still_standing(survey, survey.events_of(tree=step.tree))
            if history[0].batch == self.batch < history[-1].batch:
                raise WiltwatchError("That tree has later records. Undo those first.")
        return [Event("undo", details={"batch": self.batch})]

    def check_outcome(self, survey: Survey) -> None:
        step = survey.events_of(batch=self.batch)[0]
        if step.kind == "class" and step.class_name in survey.candidates().classes:
            raise WiltwatchError("Some trees have that class. Give them another first.")


AnyDecision = Judge | JudgeMany | Add | AddInPhoto | Search | Threshold | DrawSample | Name | Undo


def decide(survey: Survey, decision: Decision, tab: str = "") -> list[Event]:
    """Check and store a decision in one transaction. `tab` tells the open pages apart."""
    with survey.transaction():
        events = decision.events(survey)
        stored = survey.record([replace(e, details={**e.details, "tab": tab}) for e in events])
        decision.check_outcome(survey)
    return stored


def _refuse_if_judged_since(survey: Survey, trees: Trees, shown: str) -> None:
    if len(changed := np.flatnonzero(trees.review != shown)):
        name = f"{id_prefix(survey.settings.unit)}{trees.ids[changed[0]]}"
        raise WiltwatchError(f"{name} has been judged in another window. Look at it again.")


def _known_class(survey: Survey, name: str) -> str:
    if name not in class_names(survey):
        raise WiltwatchError(f"There is no class {name!r}. Add the class first.")
    return name
