"""Turn placed rows into a survey's events."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from wiltwatch.field.results.history import ImportHistory, Origin, Said
from wiltwatch.field.results.match import Placed
from wiltwatch.field.results.parse import STEPS, CrewReport
from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.store.records import Event, Trees
from wiltwatch.store.survey import Survey

DEFAULT_CROWN = 4.0
"""The width in metres of an extra tree, in a survey that has no other tree."""


@dataclass(frozen=True)
class SheetEvents:
    """What a sheet says, and what must be stored of it."""

    said: list[Said]
    repeated: set[Said]
    """Those results that an earlier import gave."""
    events: list[Event]


def to_events(
    survey: Survey,
    known: Trees,
    history: ImportHistory,
    reports: list[CrewReport],
    placed: Placed,
    origin: Origin,
) -> SheetEvents:
    """Give each result of the placed rows an event. Rows in doubt go to `placed.problems`."""
    trees, rows = _number_extras(placed, survey.last_id()), dict[Said, int]()
    for row, tree in trees.items():
        for statement in reports[row].statements:
            rows.setdefault((tree, statement), row)
    sheet = set(rows)
    packs = {report.pack for report in reports} - {""}
    repeated = history.repeated(sheet, packs)
    _refuse_contradictions(rows, reports, placed)
    unclear = [said for said in sheet - repeated if said[1].date and not said[1].dated]
    for said in history.conflicts(unclear):
        placed.problems[rows[said]] = (
            f"tree {said[0]} has another result, and {said[1].date!r:.30} does not say which came "
            "first. Write the date as 2027-03-14"
        )
    for said in history.excerpts(() if packs else sheet - repeated):
        placed.problems[rows[said]] = (
            f"tree {said[0]} was {said[1].state} in an earlier sheet, and has had another result "
            "since. Add the date if this is a new test, or else remove the row"
        )
    stored = history.needs_no_record(repeated, sheet, origin)
    classes, crown = class_words(survey, known), _usual_crown(known)
    crews_own = dict(zip(known.ids[known.extra].tolist(), np.flatnonzero(known.extra), strict=True))
    events, last_id, present = [], survey.last_id(), set(known.ids.tolist())
    for (tree, statement), row in rows.items():
        has_left = tree <= last_id and tree not in present
        if (tree, statement) in stored or has_left:
            continue
        report = reports[row]
        details: dict[str, Any] = {
            "date": statement.date,
            "note": statement.note,
            "pack": report.pack or min(packs, default=""),  # the sheet of extra trees has none
            "position": None if report.tree and not report.extra else report.position,
            "repeat": (tree, statement) in repeated,
        }
        details = origin.details() | {key: value for key, value in details.items() if value}
        event = Event(statement.kind, tree, statement.state, details=details)
        if not placed.trees[row]:
            point = placed.points[row]
            outline = shapely.box(*(point - crown / 2), *(point + crown / 2))
            event = _adding(event, classes.get(report.class_name.casefold(), classes[""]), outline)
        elif report.extra and tree in crews_own:  # it must stay if the first import is undone
            event = _adding(event, known.classes[crews_own[tree]], known.outlines[crews_own[tree]])
        events.append(event)
    return SheetEvents(list(rows), repeated, events)


def class_words(survey: Survey, known: Trees) -> dict[str, str]:
    """Map what may be typed to a class, and empty text to the commonest class."""
    counts = Counter([*known.classes, *survey.settings.classes]).most_common()
    names = [name for name, _ in counts if name not in survey.settings.look_alikes] or ["tree"]
    words = {word.casefold(): name for name in names for word in (name, CHINESE.get(name, name))}
    return {**words, "": names[0]}


def _usual_crown(known: Trees) -> float:
    return float(np.median(np.sqrt(shapely.area(known.outlines)))) if len(known) else DEFAULT_CROWN


def _adding(event: Event, class_name: str, outline: shapely.Geometry) -> Event:
    details = event.details | {"extra": True}
    return replace(event, class_name=class_name, outline=outline, details=details)


def _number_extras(placed: Placed, last_id: int) -> dict[int, int]:
    """Return the tree of each placed row. Extra trees on one spot share the next unused id."""
    trees, spots = {}, dict[tuple[float, ...], int]()
    for row, tree in enumerate(placed.trees.tolist()):
        if row in placed.problems:
            continue
        if not tree:
            tree = spots.setdefault(tuple(placed.points[row].round(1)), last_id + len(spots) + 1)
        trees[row] = tree
    return trees


def _refuse_contradictions(
    rows: dict[Said, int], reports: list[CrewReport], placed: Placed
) -> None:
    """Mark as problems the rows that disagree about one tree and have no dates to order them."""
    earlier: dict[tuple[int, str], dict[tuple[str, str], int]] = {}
    for (tree, statement), row in rows.items():
        days = earlier.setdefault((tree, statement.kind), {})
        day = statement.date if statement.dated else ""
        for (state, other_day), other_row in days.items():
            agree = state == statement.state or {state, statement.state} <= set(STEPS)
            if not agree and (day == other_day or not (day and other_day)):
                placed.problems[row] = (
                    f"the same tree is {' and '.join(sorted((state, statement.state)))} here and "
                    f"in {reports[other_row].place}. Remove the wrong row, or date each as "
                    "2027-03-14"
                )
                break
        days.setdefault((statement.state, day), row)
