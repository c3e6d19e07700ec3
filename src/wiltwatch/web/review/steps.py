"""The steps that the page can undo and redo, read from the record so that they outlive it."""

from typing import Any

from wiltwatch.store.records import INHERITED, Event
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import standing

_BATCHES_READ = 1000
_STEPS_SENT = 30


def undo_and_redo(survey: Survey) -> dict[str, Any]:
    """Return the latest `steps` that stand, newest first, and the one that `redo` would restore."""
    done: dict[int, Event] = {}
    undone: dict[int, Event] = {}  # by the batch of its undo
    for event in survey.first_events(_BATCHES_READ):
        if event.batch == INHERITED or "tab" not in event.details:
            continue
        if event.kind != "undo":
            done[event.batch], undone = event, {}
        elif step := done.pop(event.details["batch"], None):
            undone[event.batch] = step
        elif step := undone.pop(event.details["batch"], None):
            done[step.batch] = step
    redo = [describe(step) | {"batch": batch} for batch, step in list(undone.items())[-1:]]
    latest = list(done.values())[: -_STEPS_SENT - 1 : -1]
    return {"steps": [describe(step) for step in latest], "redo": redo[0] if redo else None}


def describe(event: Event) -> dict[str, Any]:
    """Return what the page says of an event."""
    shown = ("tab", "plot", "value", "grid", "was", "date", "note", "file")
    return {
        "batch": event.batch,
        "time": event.time,
        "kind": event.kind,
        "tree": event.tree,
        "state": event.state,
        "name": event.class_name,
        "drawn": event.kind == "review" and event.outline is not None,
        **{key: event.details[key] for key in shown if key in event.details},
    }


def still_standing(survey: Survey, events: list[Event]) -> list[Event]:
    """Return those of some events that have not been undone."""
    return standing(sorted(events + survey.events_of(kind="undo"), key=lambda event: event.batch))
