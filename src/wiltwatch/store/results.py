"""Which of a tree's field and laboratory results hold, whatever order they were imported in."""

import re
from typing import NamedTuple

from wiltwatch.store.records import INHERITED, Event

_SAME_DAY_ORDER = ("negative", "not found", "found", "sampled", "positive", "felled")
"""Of results with one date, a later one in this list counts as the later. Any other comes last."""
SEEN_IN_IMAGERY = {"felled": "still standing", "not found": "seen again"}
"""The field state of a tree that a later flight shows, by what the crew had reported."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Results(NamedTuple):
    """What crews and laboratories have said of one tree."""

    field: str
    lab: str
    confirmed: bool
    """The tree is known to be there, and has not been reported missing since."""


def settle_results(history: list[Event], detected: bool) -> Results:
    """Work out a tree's results from its standing events, in the order in which they were stored.

    `detected` says that the tree's score in this survey reaches the threshold.
    """
    field = lab = reported = ""
    confirmed = False
    for event in in_date_order(history):
        if event.kind == "lab":
            lab = event.state
            confirmed = lab == "positive" or reported not in ("", "not found")
        elif from_imagery(event):
            field = SEEN_IN_IMAGERY.get(field, field)
        else:
            field = reported = _after(field, event.state)
            confirmed = field != "not found"
    if field == "not found" and detected and _matched_since_results(history):
        field = "seen again"  # wiltwatch 0.2.0 recorded no event for this
    if field != reported:  # only the imagery says that the tree is there
        verdict = _verdict_on_sighting(history)
        if verdict == "rejected":
            field = reported
        confirmed = confirmed or verdict == "accepted"
    return Results(field, lab, confirmed)


def in_date_order(history: list[Event]) -> list[Event]:
    """Return a tree's field and laboratory events from earliest to latest, without repeats.

    A result with no date counts as later than all that were stored before it, and as no earlier
    than the day on which it was stored.
    """
    results = [event for event in history if event.state and event.kind in ("field", "lab")]
    if len(results) < 2:
        return results
    keyed, said, latest, turn = [], set(), "", 0
    for event in results:
        day = date_of(event)
        if (event.state, day) in said and (day or event.details.get("repeat")):
            continue
        said.add((event.state, day))
        if day:
            rank = (*_SAME_DAY_ORDER, event.state).index(event.state)
        else:
            # The day of the flight is unknown, so a sighting only follows what was known then.
            day = latest if from_imagery(event) else max(latest, event.time[:10])
            turn, rank = turn + 1, -1
        keyed.append(((day, turn, rank), event))
        latest = max(latest, day)
    return [event for _, event in sorted(keyed, key=lambda pair: pair[0])]


def date_of(event: Event) -> str:
    """Return the date that a sheet gave for a result, or empty text if it gave no clear one."""
    text = event.details.get("date")
    return text if isinstance(text, str) and _ISO_DATE.fullmatch(text) else ""


def from_imagery(event: Event) -> bool:
    """Tell whether `changes` wrote a field event, having detected a felled or missing tree."""
    sighting = event.kind == "field" and event.state in SEEN_IN_IMAGERY.values()
    return sighting and event.batch == INHERITED and not event.details


def _after(field: str, state: str) -> str:
    """Return the field state after a later report. An earlier step does not undo a later one."""
    if field == "felled" and state in ("not found", "found", "sampled"):
        return field
    if field == "sampled" and state == "found":
        return field
    return state


def _matched_since_results(history: list[Event]) -> bool:
    for event in reversed(history):
        if event.kind == "field" and event.state:
            return False
        if event.kind == "change" and event.batch == INHERITED:
            return event.state in ("unchanged", "progressed") and "detected" not in event.details
    return False


def _verdict_on_sighting(history: list[Event]) -> str:
    """Return what a reviewer, or else a later flight, made of a tree's latest sighting."""
    lost = False
    for event in reversed(history):
        if event.kind == "review" and event.state:
            return event.state
        if from_imagery(event) or (event.kind == "field" and event.state in SEEN_IN_IMAGERY):
            break
        lost = lost or (event.kind == "change" and event.state == "gone")
    return "rejected" if lost else ""
