"""The files that a watch writes: events and pictures while it runs, and lists at its end."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wiltwatch.core.files import move_files, staged_file, staging
from wiltwatch.core.manifest import MANIFEST, remember_files, require_unchanged
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError

EVENTS, PLANTS, SUMMARY, VIDEO = "events.jsonl", "plants.csv", "summary.json", "annotated.mp4"
PICTURES = "pictures"
_LAST = (PLANTS, SUMMARY, VIDEO)
_COLUMNS = ("id", "class", "score", "time", "first_seen", "last_seen", "sightings", "picture")
_OPTIONAL = ("lon", "lat", "x", "y", "place", "stage")

Event = dict[str, Any]


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which a watch would erase something."""
    ours = (folder / EVENTS).exists()
    if ours and not overwrite:
        raise WiltwatchError(
            f"{folder} already holds a watch. Choose another folder, or add --overwrite."
        )
    if not ours and (others := _outputs(folder)):
        raise WiltwatchError(f"{folder / others[0]} is not from a watch. Choose another folder.")
    # A watch that was killed has left pictures, but neither its lists nor their checksums.
    killed = not (folder / MANIFEST).exists()
    require_unchanged(folder, [n for n in _outputs(folder) if not killed or n in _LAST])


class EventLog:
    """Each event is on the disk, after its picture, by the time `record` returns."""

    def __init__(self, folder: Path) -> None:
        """Start afresh in a folder that `check_folder` has passed."""
        self.folder, self._stack = folder, ExitStack()
        try:
            (folder / PICTURES).mkdir(parents=True, exist_ok=True)
            for name in (*_outputs(folder), MANIFEST):
                (folder / name).unlink(missing_ok=True)
            self._file = self._stack.enter_context((folder / EVENTS).open("wb"))
            # One for all pictures: removing a folder takes longer than saving a picture.
            self._scratch = self._stack.enter_context(staging(folder))
        except OSError as error:
            raise WiltwatchError(
                f"Nothing can be written in {folder} ({error.strerror}). Choose another folder."
            ) from error

    def picture(self, plant: int, jpeg: bytes) -> str:
        """Save or replace a plant's picture, and return its name within the folder."""
        (self._scratch / f"{plant}.jpg").write_bytes(jpeg)
        (self.folder / PICTURES).mkdir(exist_ok=True)
        move_files(self._scratch, self.folder / PICTURES)
        return f"{PICTURES}/{plant}.jpg"

    def record(self, events: Sequence[Event]) -> None:
        """Append whole lines."""
        if events:
            self._file.write("".join(f"{json.dumps(event)}\n" for event in events).encode())
            self._file.flush()
            os.fsync(self._file.fileno())

    def plants(self) -> Iterator[Event]:
        """Read back each plant's last word, so that none need be held in memory meanwhile."""
        with (self.folder / EVENTS).open("rb") as file:
            yield from (event for event in map(json.loads, file) if event["event"] == "finished")

    def write_lists(self, plants: Sequence[Event], summary: Mapping[str, Any]) -> None:
        """Write the table of plants and the summary."""
        columns = [*_COLUMNS, *(name for name in _OPTIONAL if any(name in p for p in plants))]
        with staged_file(self.folder / PLANTS) as staged:
            write_csv(staged, columns, ([p.get(name, "") for name in columns] for p in plants))
        with staged_file(self.folder / SUMMARY) as staged:
            staged.write_text(json.dumps(summary, indent=2, default=str) + "\n")

    def close(self) -> None:
        """Close the file of events."""
        self._stack.close()


def remember_outputs(folder: Path) -> None:
    """Record the checksums of a watch's files, once they are all closed."""
    remember_files(folder, _outputs(folder))


def _outputs(folder: Path) -> list[str]:
    pictures = (folder / PICTURES).glob("*.jpg")
    numbered = [f"{PICTURES}/{path.name}" for path in pictures if re.fullmatch(r"\d+", path.stem)]
    return [name for name in _LAST if (folder / name).exists()] + numbered
