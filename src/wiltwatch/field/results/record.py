"""Placed rows turned into a survey's events."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from wiltwatch.field.results.match import Placed
from wiltwatch.field.results.parse import STEPS, CrewReport
from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.store.records import Event, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import standing

DEFAULT_CROWN = 4.0
"""Metres across an extra tree, in a survey with no other to go by."""


@dataclass(frozen=True)
class Outcome:
    """What a file changes."""

    events: list[Event] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Of each state given, and of `extra` trees."""
    repeated: list[int] = field(default_factory=list)
    overtaken: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)
    """Ids of trees whose result is already there, is behind one that is, or that are rejected."""


def to_events(
    survey: Survey, known: Trees, reports: list[CrewReport], placed: Placed, file: str
) -> Outcome:
    """Contradictions between rows are added to `placed.problems`."""
    outcome, groups = Outcome(), dict[object, list[int]]()
    for row, tree in enumerate(placed.trees.tolist()):
        if row not in placed.problems:
            groups.setdefault(tree or tuple(placed.points[row].round(1)), []).append(row)
    history = {(e.tree, e.kind, e.state, *_said(e.details)) for e in standing(survey.events())}
    last, classes = survey.last_id(), _class_words(survey, known)
    crown = np.median(np.sqrt(shapely.area(known.outlines))) if len(known) else DEFAULT_CROWN
    for key, rows in groups.items():
        at = int(np.searchsorted(known.ids, key)) if isinstance(key, int) else None
        if at is None:
            last += 1
        tree = last if at is None else int(known.ids[at])
        for kind in ("field", "lab"):
            if (report := _settle(kind, rows, reports, placed)) is None:
                continue
            state = getattr(report, kind)
            event = Event(kind, tree, state, details={"file": file, **report.details})
            now = "" if at is None else getattr(known, kind)[at]
            seen = (tree, kind, state, *_said(report.details)) in history
            if at is None and kind == "field":
                point = placed.points[rows[0]]
                event = replace(
                    event,
                    class_name=classes.get(report.class_name.casefold(), classes[""]),
                    outline=shapely.box(*(point - crown / 2), *(point + crown / 2)),
                    details={**event.details, "extra": True},
                )
                outcome.counts["extra"] += 1
            elif now == state and (seen or not report.details):
                outcome.repeated.append(tree)
                continue
            elif _is_behind(state, now) or (seen and report.date):
                outcome.overtaken.append(tree)
                continue
            outcome.events.append(event)
            outcome.counts[state] += 1
            if at is not None and known.review[at] == "rejected":
                outcome.rejected.append(tree)
            if (
                at is not None
                and known.change[at] == "gone"
                and state in ("found", "still standing")
            ):
                outcome.events.append(Event("change", tree, "unchanged", details={"file": file}))
    return outcome


def batches_from(survey: Survey, file: str) -> list[int]:
    """Return the batches that imports of a file of this name recorded, and that still stand."""
    events = standing(survey.events())
    return sorted({e.batch for e in events if e.batch and e.details.get("file") == file})


def _settle(
    kind: str, rows: list[int], reports: list[CrewReport], placed: Placed
) -> CrewReport | None:
    """Return the row that has the last word on one tree."""
    rows = [row for row in rows if getattr(reports[row], kind)]
    if not rows:
        return None
    if all(reports[row].date for row in rows) and not all(
        getattr(reports[row], kind) in STEPS[1:] for row in rows
    ):
        latest = max(reports[row].date or "" for row in rows)
        felled = [row for row in rows if getattr(reports[row], kind) == "felled"]
        rows = [row for row in rows if reports[row].date == latest]
        if felled and all(reports[row].field == "not found" for row in rows):
            rows = felled  # a felled tree is, of course, not found
    states = {getattr(reports[row], kind) for row in rows}
    if len(states) == 1:
        return reports[rows[-1]]
    if states <= set(STEPS[1:]):
        return max((reports[row] for row in rows), key=lambda report: STEPS.index(report.field))
    placed.problems[rows[-1]] = (
        f"the same tree is {' and '.join(sorted(states))} here and in {reports[rows[0]].place}. "
        "Remove the wrong row, or date each as 2027-03-14"
    )
    return None


def _is_behind(state: str, now: str) -> bool:
    """An older sheet must not bring a felled tree back. `not found` may correct `found`."""
    if state not in STEPS or now not in STEPS[2:]:
        return False
    return STEPS.index(state) < STEPS.index(now) and (state, now) != ("not found", "sampled")


def _said(details: dict[str, str]) -> tuple[str | None, str | None]:
    return details.get("date"), details.get("note")


def _class_words(survey: Survey, known: Trees) -> dict[str, str]:
    """Map what may be typed to a class; no text, to the commonest."""
    counts = Counter([*known.classes, *survey.settings["classes"]]).most_common()
    names = [name for name, _ in counts if name not in survey.settings["look_alikes"]] or ["tree"]
    words = {word.casefold(): name for name in names for word in (name, CHINESE.get(name, name))}
    return {**words, "": names[0]}
