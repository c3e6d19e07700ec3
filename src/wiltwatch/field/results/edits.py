"""Take a user's edits to a survey's own trees.csv, or to its `trees` layer, as decisions."""

from contextlib import suppress
from dataclasses import replace

import shapely

from wiltwatch.field.results.history import Origin
from wiltwatch.field.results.parse import CrewReport, Statement
from wiltwatch.field.results.read import ResultRow
from wiltwatch.field.results.record import class_words
from wiltwatch.sheets.cells import Unreadable, plain, read_id, read_position
from wiltwatch.sheets.results import NO_RESULT, read_result
from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.store.edits import DECISIONS, Edits
from wiltwatch.store.records import STATES, Event, Trees
from wiltwatch.store.survey import Survey

_VERDICTS = {word: state for state in STATES["review"] for word in (state, CHINESE[state])}
_FOLLOW_THE_OUTLINE = ("lon", "lat", "east", "north", "crown_m")


def without_shown_results(rows: list[ResultRow], known: Trees, edits: Edits) -> list[ResultRow]:
    """Drop the cells of a trees.csv that wiltwatch wrote, and keep those that were typed.

    Of a copy of that file, it is known only which cells show a tree's present states.
    """
    states = zip(known.field, known.lab, strict=True)
    shown = edits.written or dict(zip(known.ids.tolist(), states, strict=True))
    kept = []
    for row in rows:
        written = shown.get(read_id(dict(row.cells).get("id", "")) or 0, ())
        kept.append(replace(row, results=[cell for cell in row.results if cell[1] not in written]))
    return kept


def reviews_in_copy(survey: Survey, rows: list[ResultRow]) -> tuple[Edits, list[CrewReport]]:
    """Find the reviews that were typed in a copy of trees.csv, which may be out of date.

    Each also gets a report with no result, so that its id is checked against its position.
    """
    recorded = {(event.tree, event.state) for event in survey.events_of(kind="review")}
    edits, reports = Edits(), []
    for row in rows:
        cells = dict(row.cells)
        tree, verdict = read_id(cells.get("id", "")), plain(cells.get("review", ""))
        if tree and verdict and (tree, _VERDICTS.get(verdict)) not in recorded:
            edits.cells[tree], edits.lines[tree] = {"review": verdict}, row.place
            with suppress(Unreadable):
                reports.append(CrewReport(row.place, tree, *read_position(cells), False, ()))
    return edits, reports


def review_events(
    survey: Survey, known: Trees, edits: Edits, origin: Origin
) -> tuple[list[Event], dict[int, str]]:
    """Return the reviews that changed cells and outlines amount to, and the problems by tree."""
    classes = class_words(survey, known) | {n.casefold(): n for n in survey.settings.look_alikes}
    classes |= {e.class_name.casefold(): e.class_name for e in survey.in_force("class")}
    events, problems, ground = [], {}, survey.imaged()
    for tree in sorted(edits.cells.keys() | edits.outlines.keys()):
        cells, outline = edits.cells.get(tree, {}), None
        try:
            if tree in edits.outlines:
                outline = _crown(edits.outlines[tree], ground)
                cells = {n: text for n, text in cells.items() if n not in _FOLLOW_THE_OUTLINE}
            state, name = _review_of(cells, classes)
        except Unreadable as error:
            problems[tree] = str(error)
            continue
        if state or name or outline:
            events.append(Event("review", tree, state, name, outline, origin.details()))
    return events, problems


def layer_decisions(
    survey: Survey, known: Trees, edits: Edits, origin: Origin
) -> tuple[list[Event], list[CrewReport], dict[int, int], list[tuple[str, str]]]:
    """Read the edits to the layer. A removed tree is rejected, and a drawn one accepted.

    Returns the reviews, the typed results, the id of each drawn row by its key, and the problems.
    """
    events, by_tree = review_events(survey, known, edits, origin)
    problems = [(f"tree {tree}", problem) for tree, problem in by_tree.items()]
    events += [Event("review", t, "rejected", details=origin.details()) for t in edits.removed]
    classes, ground, last_id = class_words(survey, known), survey.imaged(), survey.last_id()
    drawn = {key: last_id + number for number, key in enumerate(edits.added, 1)}
    for key, tree in drawn.items():
        try:
            outline = _crown(edits.added_outlines[key], ground)
            if (known.outlines == outline).any():
                raise Unreadable("it is a second copy of a tree. Delete it")
            name = _review_of({"class": edits.added[key].get("class") or classes[""]}, classes)[1]
            events.append(Event("review", tree, "accepted", name, outline, origin.details()))
        except Unreadable as error:
            problems.append((f"feature {key}", str(error)))
    reports = []
    for tree, cells in (edits.cells | {drawn[k]: row for k, row in edits.added.items()}).items():
        try:
            if statements := _typed_results(cells):
                reports.append(CrewReport(f"tree {tree}", tree, None, False, False, statements))
        except Unreadable as error:
            problems.append((f"tree {tree}", str(error)))
    return events, reports, drawn, problems


def _review_of(cells: dict[str, str], classes: dict[str, str]) -> tuple[str, str]:
    """Return the verdict and the class that changed cells give. Either may be empty."""
    for name, text in cells.items():
        if name not in DECISIONS:
            raise Unreadable(
                f"`{name}` was changed, but wiltwatch works it out. Put it back, and edit "
                "`review`, `field`, `lab` or `class` instead"
            )
        if not text:
            raise Unreadable(f"`{name}` was emptied. Write what is true now, or undo its import")
    verdict, name = plain(cells.get("review", "")), cells.get("class", "").casefold()
    if verdict and verdict not in _VERDICTS:
        raise Unreadable(f"{verdict!r:.40} is not a review. Write accepted or rejected")
    if name not in classes:
        raise Unreadable(f"there is no class {name!r:.40}. Add it on the review page first")
    return _VERDICTS.get(verdict, ""), classes[name] if name else ""


def _crown(shape: shapely.Geometry | None, ground: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(shapely.force_2d(shape))
    if len(parts) != 1 or not (parts[0].is_valid and parts[0].area > 0):
        raise Unreadable("its outline is not one valid polygon. Draw it round one crown")
    if not ground.intersects(parts[0]):
        raise Unreadable("its outline is not on the imagery. Save the layer in the survey's CRS")
    return parts[0]


def _typed_results(cells: dict[str, str]) -> tuple[Statement, ...]:
    statements = []
    for kind in ("field", "lab"):
        states = read_result(cells.get(kind, ""), kind) - {NO_RESULT}
        if len(states) > 1 or not states <= set(STATES[kind]):
            raise Unreadable(f"{cells[kind]!r:.40} is not one {kind} result. Write only one")
        statements += [Statement(kind, state, "", "") for state in states]
    return tuple(statements)
