"""The kinds of event that only the review page records; docs/review.md describes them."""

from typing import Literal

from wiltwatch.store.records import Event
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import standing


def in_force(
    survey: Survey, kind: Literal["searched", "sample", "class", "imagery"]
) -> list[Event]:
    """Return the events of one kind that have not been undone, without reading the others."""
    return standing(survey._events("kind IN (?, 'undo')", kind))
