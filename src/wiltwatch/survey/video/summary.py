"""The first and last records of a watch, and its summary."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wiltwatch.inference.card import Model
from wiltwatch.survey.video.event_log import Event, EventLog
from wiltwatch.survey.video.run import Watch


@dataclass(frozen=True)
class WatchSummary:
    """What a watch found."""

    source: str
    """For a stream, only its host."""
    folder: Path | None
    plants: int
    by_class: dict[str, int]
    by_place: dict[str, int]
    seconds: float
    """Of video."""
    frames: int
    looks: int
    """The frames that the network saw."""
    dropped: int
    """Frames of a live source that were passed over to keep up."""
    interruptions: int
    hectares: float | None
    """The ground that was searched, if the folder holds a survey."""
    threshold: float
    engine: str
    notes: list[str]


def opening(source: str, model: Model, threshold: float, began: float) -> Event:
    """Return the first event of a watch."""
    moment = datetime.fromtimestamp(began, UTC).isoformat(timespec="milliseconds")
    name = model.folder.resolve().name
    return {
        "event": "started",
        "clock": moment,
        "source": source,
        "model": name,
        "threshold": threshold,
    }


def tally(plants: Iterable[Event]) -> tuple[Counter[str], Counter[str]]:
    """Count plants by class and by place."""
    plants = list(plants)
    places = Counter(str(plant["place"]) for plant in plants if "place" in plant)
    return Counter(plant["class"] for plant in plants), places


def summarise(
    source: str, watch: Watch, threshold: float, classes: Counter[str], places: Counter[str]
) -> WatchSummary:
    """Return the summary of a watch that has finished."""
    folder = watch.journal.folder if watch.journal else None
    counts = classes.total(), dict(classes), dict(places)
    frames = watch.frames, watch.tracker.looks, watch.dropped, watch.interruptions
    seconds, engine = round(watch.time - watch.began, 3), watch.engine.name
    return WatchSummary(source, folder, *counts, seconds, *frames, None, threshold, engine, [])


def close_journal(journal: EventLog, plants: list[Event], summary: WatchSummary) -> None:
    """Write the lists and then the last event, which shows that they are whole."""
    figures: dict[str, Any] = asdict(summary)
    journal.write_lists(plants, figures)
    journal.record([{"event": "stopped", "plants": summary.plants, "frames": summary.frames}])
    journal.close()
