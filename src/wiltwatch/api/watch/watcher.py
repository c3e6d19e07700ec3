"""Count plants in frames that are handed over one at a time."""

import json
import math
import time as clock
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.video.frames import MAX_SIDE, Frame
from wiltwatch.inference.card import Model, load_model
from wiltwatch.survey.video.event_log import Event, EventLog, check_folder
from wiltwatch.survey.video.run import Watch, stepped
from wiltwatch.survey.video.summary import WatchSummary, close_journal, opening, summarise, tally


class Watcher:
    """Counts each plant once in the frames that it is fed. Use it from one thread.

    Args:
        model: A model, its folder, or a bundled model's name.
        output: A folder for the events, the pictures and the lists; else nothing is written.
        colours: The order of the frames' bands: `bgr` from OpenCV, `rgb` from most others.
        threshold: The least score of a counted plant; by default the model's own.
        every_frame: Run the network on every frame, and not only when the view has changed.
        overwrite: Replace an earlier watch in `output`.
    """

    def __init__(
        self,
        model: Model | str | Path | None = None,
        output: str | Path | None = None,
        *,
        colours: Literal["bgr", "rgb"],
        threshold: float | None = None,
        every_frame: bool = False,
        overwrite: bool = False,
    ) -> None:
        if colours not in ("bgr", "rgb"):
            raise WiltwatchError(f"The colours are {colours!r}. Give 'bgr' or 'rgb'.")
        self._model, self._rgb, self._zero = load_model(model), colours == "rgb", math.nan
        self._threshold = self._model.card.threshold_or_own(threshold)
        self._watch = Watch(self._model, self._threshold, every_frame)
        self._classes: Counter[str] = Counter()
        self._places: Counter[str] = Counter()
        self.summary: WatchSummary | None = None
        """Set by `finish`."""
        if output is not None:
            check_folder(Path(output), overwrite)
            self._watch.journal = EventLog(Path(output))
            self._watch.record([opening("frames", self._model, self._threshold, clock.time())])

    def feed(
        self,
        pixels: np.ndarray,
        time: float | None = None,
        position: Mapping[str, float | str] | None = None,
        resolution: float | None = None,
    ) -> list[Event]:
        """Take the next frame, and return the `found` and `finished` events that it led to.

        Args:
            pixels: (height, width, 3) bytes. The array may be reused afterwards.
            time: Seconds on any steady clock; by default those since the first frame.
            position: Where the camera is, as any of `lon`, `lat`, `x`, `y` and `place`.
            resolution: The frame's metres a pixel, for a model that records its own.
        """
        if self.summary:
            raise WiltwatchError("This watcher has finished. Make a new one.")
        shape = np.shape(pixels)
        fits = len(shape) == 3 and shape[2] == 3 and 16 <= min(shape[:2]) <= max(shape) <= MAX_SIDE
        if not fits or pixels.dtype != np.uint8:
            raise WiltwatchError(
                f"The frame has shape {shape}. Give (height, width, 3) bytes, with 16 to "
                f"{MAX_SIDE:,} pixels a side."
            )
        if not self._watch.frames:
            self._zero = clock.monotonic()
        time = clock.monotonic() - self._zero if time is None else float(time)
        if not math.isfinite(time) or (self._watch.frames and time < self._watch.time):
            raise WiltwatchError(f"The frame's time is {time:g}. Give seconds that never go back.")
        self._model.check_scale(resolution)
        resolution = resolution and stepped(resolution, self._model.card.resolution or 1)
        place = json.loads(json.dumps(dict(position or {}), default=float))
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if self._rgb else pixels
        frame = Frame(np.ascontiguousarray(pixels), self._watch.frames, time)
        return self._tally(self._watch.feed(frame, resolution, place))

    def in_view(self) -> list[Event]:
        """Return the `id`, `class`, `score` and `box` of each counted plant in the last frame."""
        return self._watch.in_view(self._watch.motion.shift)

    def finish(self) -> list[Event]:
        """End the watch, write its lists, and return its last events. `with` does this too."""
        if self.summary:
            return []
        watch, journal = self._watch, self._watch.journal
        events = self._tally(watch.finish())
        self.summary = summarise("frames", watch, self._threshold, self._classes, self._places)
        if journal:
            close_journal(journal, sorted(journal.plants(), key=lambda p: p["id"]), self.summary)
        return events

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def _tally(self, events: list[Event]) -> list[Event]:
        classes, places = tally(event for event in events if event["event"] == "finished")
        self._classes += classes
        self._places += places
        return events
