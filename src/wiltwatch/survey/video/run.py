"""Run a model over a video: motion selects the key frames, and a tracker counts new plants."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from wiltwatch.core.threads import cores
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections, centres
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.video.frames import Frame, Notice, frame_jpeg, shrink
from wiltwatch.inference.card import MAX_SCALE, Model
from wiltwatch.inference.crowns.ground import (
    SMALLEST_PICTURE,
    SMALLEST_SHARE,
    CellKind,
    count_verdicts,
    judge_ground,
    unjudged_share,
)
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.survey.video.event_log import Event, EventLog
from wiltwatch.survey.video.motion import Motion, Step
from wiltwatch.survey.video.tracking import Track, Tracker

if TYPE_CHECKING:
    from wiltwatch.survey.video.mapping import VideoMap

_MANY_IMAGES = 10**6
_MOST_AHEAD = 8
"""Looks in hand at once. Each holds a whole frame."""
_MOST_WAITING = 24
"""The same for frames that wait to be drawn on."""

Surroundings = Callable[[Frame], tuple[float | None, dict[str, Any]]]
"""Gives a frame's metres a pixel, if known, and the camera's position."""


class _Look(NamedTuple):
    found: Detections | None
    """Nothing if the model cannot judge most of the frame."""
    verdicts: np.ndarray


class Watch:
    """The state of one watch. `journal` and `map` may be set before the first frame."""

    def __init__(self, model: Model, threshold: float, every_frame: bool) -> None:
        card = self.card = model.card
        if not card.kind.gives_boxes or card.spectra:
            raise WiltwatchError(
                f"{model.folder} does not find boxes in red, green and blue, which video needs. "
                "Give a detector that was trained on ordinary pictures."
            )
        self.engine, self.motion = open_engine(model, _MANY_IMAGES), Motion(every_frame)
        self.tracker = Tracker(len(card.classes), card.targets, threshold)
        self.journal: EventLog | None = None
        self.map: VideoMap | None = None
        self.frames = self.dropped = self.interruptions = 0
        self.began = self.time = 0.0
        self.verdicts = np.zeros(len(CellKind), int)
        """How many cells of all the looks have each `CellKind`."""
        self.unjudged_looks = 0
        self._size = (0, 0)

    def feed(self, frame: Frame, resolution: float | None, position: dict[str, Any]) -> list[Event]:
        """Process one frame, and return the events that it led to."""
        step = self._step(frame)
        return self._take(frame, step, self._detect(frame, resolution), position) if step else []

    def run(
        self,
        frames: Iterable[Frame | Notice],
        surroundings: Surroundings,
        show: Callable[[Frame, list[Event]], None] | None,
        live: bool,
    ) -> None:
        """Process frames in order, while other threads run the network on later key frames."""
        ahead = min(cores(), _MOST_AHEAD)
        pending: deque[tuple[Frame, np.ndarray, Step | None, Future | None, dict]] = deque()

        def add(frame: Frame, step: Step | None) -> None:
            if step:
                resolution, position = surroundings(frame)
                work = pool.submit(self._detect, frame, resolution)
                pending.append((frame, np.zeros(2), step, work, position))
            elif show:
                pending.append((frame, self.motion.shift, None, None, {}))

        def drain(most: int) -> None:
            while pending:
                frame, shift, step, work, position = pending[0]
                busy = sum(item[2] is not None for item in pending)
                if work and not work.done() and busy <= most and len(pending) <= _MOST_WAITING:
                    return
                pending.popleft()
                if step and work:
                    self._take(frame, step, work.result(), position)
                if show:
                    show(frame, self.in_view(shift))

        with ThreadPoolExecutor(ahead) as pool:
            unseen = None
            notices: list[Notice] = []
            for item in frames:
                if isinstance(item, Frame):
                    self.record([{"event": n, "time": round(item.time, 3)} for n in notices])
                    step, notices = self._step(item), []
                    unseen = None if step else item
                    add(item, step)
                elif item == "reconnected":  # told with the frame that shows when
                    notices.append(item)
                elif item == "disconnected":
                    drain(0)
                    self.interruptions += 1
                    self.record([{"event": item, "time": round(self.time, 3)}])
                drain(ahead - live)  # a live frame must never queue for a thread
            drain(0)
            if unseen and (step := self.motion.step(unseen, last=True)):
                resolution, position = surroundings(unseen)
                self._take(unseen, step, self._detect(unseen, resolution), position)

    def finish(self) -> list[Event]:
        """End every track."""
        return self._report(*self.tracker.finish())

    def in_view(self, shift: np.ndarray) -> list[Event]:
        """Describe the counted plants in a frame that has moved by `shift` since the last look."""
        return [
            self._identify(track) | {"box": _rounded(track.box + np.tile(shift, 2))}
            for track in self.tracker.tracks
            if track.id and any(track.recent) and not track.doubtful
            if ((middle := centres(track.box) + shift) >= 0).all() and (middle < self._size).all()
        ]

    def record(self, events: list[Event]) -> list[Event]:
        """Write events, if there is a journal."""
        if self.journal:
            self.journal.record(events)
        return events

    def _step(self, frame: Frame) -> Step | None:
        self.began = self.began if self.frames else frame.time
        self.frames, self.time = self.frames + 1, frame.time
        self.dropped = frame.index + 1 - self.frames
        return self.motion.step(frame)

    def _detect(self, frame: Frame, resolution: float | None) -> _Look:
        height, width = frame.pixels.shape[:2]
        scale = self.card.picture_scale(width, height, resolution)
        if scale > MAX_SCALE:
            raise WiltwatchError(
                f"Pixels of {resolution:.3g} m are too coarse for a model trained at "
                f"{self.card.resolution:g} m. Check --resolution or --height, or use finer video."
            )
        size = scaled_size(width, height, scale)
        pixels = cv2.cvtColor(resize(shrink(frame.pixels, size[0]), *size), cv2.COLOR_BGR2RGB)
        verdicts = np.zeros(len(CellKind), int)
        if self.card.checks_ground and min(size) >= SMALLEST_PICTURE:
            verdicts = count_verdicts(judge_ground(self.card, pixels))
        if unjudged_share(verdicts) >= SMALLEST_SHARE:
            return _Look(None, verdicts)
        return _Look(detect_picture(self.engine, self.card, pixels, (width, height)), verdicts)

    def _take(self, frame: Frame, step: Step, look: _Look, position: dict[str, Any]) -> list[Event]:
        self._size = frame.pixels.shape[1], frame.pixels.shape[0]
        self.verdicts += look.verdicts
        self.unjudged_looks += look.found is None
        if self.map:
            self.map.add_look(frame, step, judged=look.found is not None)
        found = Detections.join([]) if look.found is None else look.found
        return self._report(*self.tracker.update(frame, step, found, position))

    def _report(self, counted: list[Track], ended: list[Track]) -> list[Event]:
        for track in ended:
            if self.map and track.score >= self.tracker.faintest:
                self.map.add_plant(
                    track, self.card.classes[self.tracker.label(track)], self._stage(track)
                )
        events = [self._describe("found", track) for track in counted]
        return self.record(events + [self._describe("finished", t) for t in ended if t.id])

    def _stage(self, track: Track) -> str:
        """Return the stage that a crown's best view shows, if the model tells stages."""
        view = track.best
        if view is None or not self.card.crowns:
            return ""
        scale = np.divide(view.pixels.shape[1::-1], view.window[2:])
        box = (view.box - np.tile(view.window[:2], 2)) * np.tile(scale, 2)
        pixels = cv2.cvtColor(view.pixels, cv2.COLOR_BGR2RGB)
        return str(stage_names(stage_numbers(pixels, box[None]))[0])

    def _identify(self, track: Track) -> Event:
        name = self.card.classes[self.tracker.label(track)]
        return {"id": track.id, "class": name, "score": track.score}

    def _describe(self, kind: str, track: Track) -> Event:
        view = track.best
        assert view is not None
        event = {"event": kind, **self._identify(track), "time": round(view.time, 3)}
        event |= {"frame": view.frame, "box": _rounded(view.box), "sightings": track.sightings}
        event |= {"first_seen": round(track.first, 3), "last_seen": round(track.last, 3)}
        if stage := self._stage(track):
            event["stage"] = stage
        if self.journal:
            event["picture"] = self.journal.picture(track.id, frame_jpeg(view.pixels))
        return event | {key: value for key, value in view.position.items() if key not in event}


def stepped(resolution: float, trained: float) -> float:
    """Round to within 6%, since the network is compiled again for every size of frame."""
    return trained * 2 ** (round(6 * math.log2(resolution / trained)) / 6)


def _rounded(box: np.ndarray) -> list[float]:
    return [round(side, 1) for side in box.tolist()]
