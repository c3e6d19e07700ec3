"""Track detections from one key frame (a look) to the next, so that each plant counts once."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import cv2
import numpy as np

from wiltwatch.geo.boxes import Detections, Window, areas, centres, first_come, iou, share_inside
from wiltwatch.imagery.video.frames import Frame, shrink
from wiltwatch.inference.decode import MIN_SCORE, SAME_PLANT_IOU
from wiltwatch.survey.video.motion import Step, carry

LOOKS = 4
"""A plant's score is its best mean over so many looks in a row; one that misses it gives 0."""
MEMORY_SECONDS, MEMORY_VIEWS = 60.0, 1.5
"""A counted plant is remembered while unseen for so long, and so many views outside the frame."""
SAME_INSIDE, TOGETHER = 0.5, 0.75
"""Boxes that share more of the smaller are one plant, unless the same looks show them both, with
this share of the threshold."""
MATCH_IOU, MATCH_REACH = 0.25, 0.9
PICTURE_SIDE = (96, 512)
_DOUBT_SECONDS, _DOUBT_ALIKE = 20.0, 0.6


@dataclass(frozen=True, eq=False)
class View:
    """A plant in one frame."""

    look: int
    frame: int
    time: float
    box: np.ndarray
    window: Window
    pixels: np.ndarray
    """What `window` shows, in blue, green and red; it may have been shrunk."""
    position: dict[str, Any]
    """Where the camera was."""


@dataclass(eq=False)
class Track:
    """One plant, or a candidate for one."""

    box: np.ndarray
    """In pixels of the latest look, which it may have left."""
    votes: np.ndarray
    first: float
    last: float
    """When it was first and last seen."""
    id: int = 0
    """From 1, once it is counted."""
    score: float = 0.0
    sightings: int = 0
    best: View | None = None
    merit: float = 0.0
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=LOOKS))
    parallax: float = 0.0
    """By what share it outruns the rest of the view, being nearer to the camera."""
    doubtful: bool = False
    """The view has been lost since it was seen, so only its appearance can vouch for it."""


class Tracker:
    """Moves every track with the camera, and then lets it claim a detection."""

    def __init__(self, classes: int, targets: Sequence[int], threshold: float) -> None:
        self._classes, self._targets, self._threshold = classes, list(targets), threshold
        self.faintest = max(MIN_SCORE, threshold / 4)
        self.tracks: list[Track] = []
        self.counted = self.looks = 0
        self._time, self._linked, self._travel = 0.0, 0, np.zeros(2)

    def label(self, track: Track) -> int:
        """Return the class with the most votes. Once counted, a plant is no look-alike."""
        among = self._targets if track.id else list(range(self._classes))
        return among[int(track.votes[among].argmax())]

    def update(
        self, frame: Frame, step: Step, found: Detections, position: dict[str, Any]
    ) -> tuple[list[Track], list[Track]]:
        """Take one look. Returns the tracks that it counted, and those that it ended."""
        counted, size = [], np.array(frame.pixels.shape[1::-1])
        if step.rigid is None:
            counted = self._count(self.tracks, settle=True)
            self._linked, self._travel = 0, np.zeros(2)
            for track in self.tracks:
                track.doubtful = True
        elif self.tracks:
            self._move(step, step.rigid)
        self._time, self._linked = frame.time, self._linked + 1
        found = found[found.scores >= self.faintest / 2]
        outside = (np.abs(centres(_boxes(self.tracks)) / size - 0.5).max(axis=1) - 0.5).tolist()
        claims = self._match(frame, found, np.flatnonzero(np.less(outside, 0.1)))
        leaving = []
        for row, (track, away) in enumerate(zip(self.tracks, outside, strict=True)):
            if row in claims:
                self._see(track, frame, found, claims[row], position)
            elif away < 0 and not track.doubtful:
                track.recent.append(0.0)
            elif not track.doubtful:
                leaving.append(track)
        for index in sorted(set(range(len(found))) - set(claims.values())):
            if found.scores[index] >= self.faintest:
                track = Track(found.boxes[index], np.zeros(self._classes), frame.time, frame.time)
                self._see(track, frame, found, index, position)
                self.tracks.append(track)
                outside.append(-0.5)
        counted += self._count(self.tracks) + self._count(leaving, settle=True)
        kept = list(map(self._remembered, self.tracks, outside))
        ended = [track for track, keep in zip(self.tracks, kept, strict=True) if not keep]
        self.tracks, self.looks = list(compress(self.tracks, kept)), self.looks + 1
        return counted, ended

    def finish(self) -> tuple[list[Track], list[Track]]:
        """Judge what is still undecided on the looks that it has had, and end every track."""
        counted, ended = self._count(self.tracks, settle=True), self.tracks
        self.tracks = []
        return counted, ended

    def _move(self, step: Step, rigid: np.ndarray) -> None:
        boxes = _boxes(self.tracks)
        middle, half = centres(boxes), (boxes[:, 2:] - boxes[:, :2]) / 2 * np.hypot(*rigid[0, :2])
        flow = carry(rigid, middle) - middle
        # Only the camera's travel gives parallax; its turning does not.
        centre = np.array([step.after.shape[::-1]]) * step.zoom / 2
        travel = self._travel = (carry(rigid, centre) - centre)[0]
        moved = middle + flow + np.outer([track.parallax for track in self.tracks], travel)
        # One that was not seen may be hidden, and its pixels would lead it off with the cover.
        seen = np.flatnonzero([track.last == self._time for track in self.tracks])
        followed, sure = step.follow(middle[seen], moved[seen])
        moved[seen[sure]] = followed[sure]
        if np.hypot(*travel) > 2 * step.zoom[0]:
            ahead = (moved - middle - flow) @ travel / (travel @ travel)
            for row in seen[sure]:
                self.tracks[row].parallax += (ahead[row] - self.tracks[row].parallax) / 2
        for track, box in zip(self.tracks, np.hstack([moved - half, moved + half]), strict=True):
            track.box = box

    def _match(self, frame: Frame, found: Detections, rows: np.ndarray) -> dict[int, int]:
        """Pair by overlap, strong with strong first, and then what is left by distance."""
        tracks = [self.tracks[row] for row in rows]
        whole = _boxes(tracks)
        boxes = whole.clip(0, frame.pixels.shape[1::-1] * 2)[:, None]
        overlap, strength = iou(boxes, found.boxes), np.array([_strength(t) for t in tracks])
        sizes = np.sqrt(areas(whole))[:, None], np.sqrt(areas(found.boxes))
        apart = np.linalg.norm(centres(boxes) - centres(found.boxes), axis=2) / np.maximum(*sizes)
        near = (apart < MATCH_REACH) & (np.maximum(*sizes) < 2 * np.minimum(*sizes))
        near &= np.minimum(strength[:, None], found.scores) >= self._threshold / 2
        ours, theirs = np.nonzero((overlap >= MATCH_IOU) | near)
        merit = overlap * np.sqrt(np.minimum(strength[:, None] * found.scores, 1)) ** 0.5
        order = np.argsort(-np.where(overlap >= MATCH_IOU, merit, -apart)[ours, theirs])
        order = order[
            [
                not tracks[i].doubtful or _resembles(tracks[i].best, frame, found.boxes[j])
                for i, j in zip(ours[order], theirs[order], strict=True)
            ]
        ]
        partners = first_come(ours[order], theirs[order], len(tracks))
        return {int(row): int(j) for row, j in zip(rows, partners, strict=True) if j >= 0}

    def _see(
        self, track: Track, frame: Frame, found: Detections, index: int, position: dict[str, Any]
    ) -> None:
        box, score = found.boxes[index], float(found.scores[index])
        (left, top, right, bottom), (height, width) = box.tolist(), frame.pixels.shape[:2]
        cut = min(left, top, width - right, height - bottom) < 2
        # A faint box, or one cut by the frame's edge, says less about where a plant is.
        trust = min(0.5, score / (score + _strength(track))) * (0.5 if cut else 1)
        miss, travel = centres(box - track.box), self._travel
        ahead, stride = miss @ travel, travel @ travel
        # A smooth fruit has no texture to follow, so a clear miss along the way must teach it.
        if not cut and trust > 0.3 and abs(ahead) > 0.2 * np.sqrt(areas(box) * stride) > 0:
            steady = stride / (stride + 0.1 * areas(box))  # a short stride says little
            track.parallax = np.clip(track.parallax + steady * ahead / stride, -1, 3)
            trust = 1.0
        track.box = track.box + trust * (box - track.box)
        track.last, track.sightings, track.doubtful = frame.time, track.sightings + 1, False
        track.votes[found.labels[index]] += score
        track.recent.append(score)
        off_centre = np.hypot((left + right) / width - 1, (top + bottom) / height - 1)
        merit = score * (0.1 if cut else 1) / (1 + 2 * off_centre) ** 2
        if merit > track.merit:
            window, pixels = _cut_out(frame.pixels, box)
            track.merit = merit
            track.best = View(self.looks, frame.index, frame.time, box, window, pixels, position)

    def _count(self, tracks: list[Track], settle: bool = False) -> list[Track]:
        """Count the tracks with enough looks. With `settle`, a few less are enough."""
        ready = []
        for track in tracks:
            # However low the threshold is, one sighting in a full run of looks is a glimpse.
            whole = len(track.recent) == LOOKS
            if whole and track.sightings == 1:
                continue
            if whole or (settle and not track.doubtful):
                mean = sum(track.recent) / max(len(track.recent), min(2, self._linked))
                track.score = max(track.score, round(mean, 4))
                if not track.id and track.score >= self._threshold:
                    ready.append(track)
        counted = []
        for track in sorted(ready, key=lambda track: -track.score):
            if self.label(track) not in self._targets:
                continue
            if self._second_box(track):
                track.score = 0.0
            else:
                track.id = self.counted = self.counted + 1
                counted.append(track)
        return counted

    def _second_box(self, track: Track) -> bool:
        """Tell whether a track is a second box on a plant: true neighbours are seen together."""
        others = [other for other in self.tracks if other.id and not other.doubtful]
        boxes = _boxes(others)
        if (iou(track.box, boxes) > SAME_PLANT_IOU).any():
            return True
        inside = share_inside(track.box, boxes)
        for row in np.flatnonzero(inside > SAME_INSIDE):
            pairs = zip(reversed(track.recent), reversed(others[row].recent), strict=False)
            if np.mean([min(pair) for pair in pairs]) < TOGETHER * self._threshold:
                return True
        return False

    def _remembered(self, track: Track, away: float) -> bool:
        unseen = self._time - track.last
        if not track.id:
            return unseen == 0 or (away < 0 and any(track.recent) and not track.doubtful)
        if track.doubtful:
            return unseen < _DOUBT_SECONDS and away < 0.1
        return unseen < MEMORY_SECONDS and away < MEMORY_VIEWS and bool(areas(track.box) > 1)


def _boxes(tracks: list[Track]) -> np.ndarray:
    return np.array([track.box for track in tracks], float).reshape(-1, 4)


def _strength(track: Track) -> float:
    return max(track.score, sum(track.recent) / max(len(track.recent), 1))


def _cut_out(pixels: np.ndarray, box: np.ndarray) -> tuple[Window, np.ndarray]:
    """Copy a square of twice the box's size, as far as the frame allows."""
    (height, width), (x, y) = pixels.shape[:2], centres(box).tolist()
    side = max(PICTURE_SIDE[0], int(2 * (box[2:] - box[:2]).max()))
    across, down = min(side, width), min(side, height)
    x = min(max(round(x - across / 2), 0), width - across)
    y = min(max(round(y - down / 2), 0), height - down)
    part = shrink(pixels[y : y + down, x : x + across], PICTURE_SIDE[1] * 2 // 3)
    return (x, y, across, down), part.copy()


def _resembles(view: View | None, frame: Frame, box: np.ndarray) -> bool:
    """Tell whether a view's picture, surroundings and all, is to be found at a box."""
    if view is None:
        return False
    (x, y), (across, down) = centres(box) - centres(view.box) + view.window[:2], view.window[2:]
    left, top, margin = int(x), int(y), max(across, down) // 4
    around = frame.pixels[max(top - margin, 0) :, max(left - margin, 0) :]
    around, scale = around[: down + 2 * margin, : across + 2 * margin], 48 / max(across, down)
    if around.shape[0] < down or around.shape[1] < across:
        return False
    old, new = (
        cv2.resize(pixels, [max(1, int(n * scale)) for n in size], interpolation=cv2.INTER_AREA)
        for pixels, size in ((view.pixels, (across, down)), (around, around.shape[1::-1]))
    )
    return bool(cv2.matchTemplate(new, old, cv2.TM_CCOEFF_NORMED).max() > _DOUBT_ALIKE)
