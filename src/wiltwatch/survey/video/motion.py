"""How the view moves, and which frames show enough that is new to be looked at."""

from dataclasses import dataclass

import cv2
import numpy as np

from wiltwatch.imagery.video.frames import Frame, shrink

SIDE = 480
"""Motion is measured on a grey copy with this long side."""
LOOK_SHIFT, LOOK_FRAMES, LOOK_SECONDS = 0.05, 8, 0.3
"""A look is due once the view has moved this share of its short side, or after so long."""
_ALIKE = 0.5
"""A view that correlates less with the last look, once shifted, has turned or changed."""
_PATIENCE = 0.6
"""Seconds of frames that match nothing, such as blurred ones, before the view counts as new."""
_SPACING, _FEWEST = 30, 10
_BLANK = 12
"""A frame that spans fewer grey levels shows nothing."""


@dataclass(frozen=True, eq=False)
class Step:
    """The camera's motion between two looks, as 3 by 3 matrices on the frames' pixels."""

    before: np.ndarray
    after: np.ndarray
    """The two grey copies."""
    zoom: np.ndarray
    """Pixels of the frame to one of a copy, in x and y."""
    rigid: np.ndarray | None = None
    """Shift, turn and scale, which still hold outside the view; nothing if it was lost."""
    plane: np.ndarray | None = None
    """The homography, which fits inside the view more closely."""

    def follow(self, points: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where (n, 2) points have gone by their own texture, and which of them are sure."""
        start, guess = points / self.zoom - 0.5, guesses / self.zoom - 0.5
        end, sure = _flow(self.before, self.after, start, guess, levels=2)
        return (end + 0.5) * self.zoom, sure


class Motion:
    """Compares each frame with the last that was looked at."""

    def __init__(self, every_frame: bool = False) -> None:
        self._most_frames = 1 if every_frame else LOOK_FRAMES
        self._shape: tuple[int, ...] = ()
        self._grey: np.ndarray = np.empty(0)
        self._small: np.ndarray = np.empty(0)
        self._window: np.ndarray = np.empty(0)
        self._time, self._frames, self._lost_since = 0.0, 0, np.inf
        self.shift = np.zeros(2)
        """How far the newest frame has moved since the last look, in its own pixels."""

    def step(self, frame: Frame, last: bool = False) -> Step | None:
        """Return the step to a frame if it is to be looked at."""
        height, width = frame.pixels.shape[:2]
        size = tuple(max(16, round(side * SIDE / max(width, height))) for side in (width, height))
        grey = cv2.cvtColor(shrink(frame.pixels, 2 * size[0]), cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(shrink(grey, size[0]), size)
        small = shrink(grey, size[0] // 2).astype(np.float32)
        if np.ptp(small) < _BLANK:
            return None
        small -= small.mean()
        zoom, before, pairs = np.divide((width, height), size), grey, None
        if frame.pixels.shape == self._shape:
            shift, alike = self._compare(small)
            self._frames, self.shift, before = self._frames + 1, shift * zoom, self._grey
            waited = self._frames >= self._most_frames or frame.time - self._time >= LOOK_SECONDS
            if not (waited or last or alike < _ALIKE or np.hypot(*shift) > LOOK_SHIFT * min(size)):
                return None
            pairs = _by_flow(before, grey, shift) or _by_features(before, grey)
            # Time spent without frames, or on blank ones, has already used up the patience.
            self._lost_since = np.inf if pairs else min(self._lost_since, self._time)
            if not (pairs or last or frame.time - self._lost_since >= _PATIENCE):
                return None
        else:
            self._window = cv2.createHanningWindow(small.shape[::-1], cv2.CV_32F)
        self._shape, self._grey, self._small = frame.pixels.shape, grey, small
        self._time, self._frames, self.shift = frame.time, 0, np.zeros(2)
        if not pairs:
            return Step(before, grey, zoom)
        rigid, start, end = pairs
        plane = cv2.findHomography(start, end, cv2.RANSAC, 2.0)[0]
        out = np.array([[zoom[0], 0, zoom[0] / 2], [0, zoom[1], zoom[1] / 2], [0, 0, 1]])
        rigid, plane = (out @ m @ np.linalg.inv(out) for m in (rigid, _or(plane, rigid)))
        return Step(before, grey, zoom, rigid, plane)

    def _compare(self, small: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the shift in pixels of the grey copy, and how alike that leaves the views."""
        shift, _ = cv2.phaseCorrelate(self._small * self._window, small * self._window)
        moved = cv2.warpAffine(self._small, np.c_[np.eye(2), shift], small.shape[::-1])
        energy = cv2.norm(moved) * cv2.norm(small)
        return 2 * np.array(shift), float((moved * small).sum() / max(energy, 1e-6))


def carry(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (..., n, 2) points by (..., 3, 3) matrices."""
    mapped = points @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return mapped[..., :2] / mapped[..., 2:]


_Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


def _or(matrix: np.ndarray | None, otherwise: np.ndarray) -> np.ndarray:
    return otherwise if matrix is None or np.linalg.det(matrix) < 0.1 else matrix


def _by_flow(before: np.ndarray, after: np.ndarray, shift: np.ndarray) -> _Pairs | None:
    rows, columns = (np.arange(_SPACING / 2, side - 4, _SPACING) for side in before.shape)
    start = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)
    end, sure = _flow(before, after, start, start + shift, levels=3)
    return _agreed(start[sure], end[sure])


def _by_features(before: np.ndarray, after: np.ndarray) -> _Pairs | None:
    """Estimate the motion by matching features. It is slower, but survives a jump or a turn."""
    finder = cv2.ORB.create(500, edgeThreshold=15, patchSize=15, fastThreshold=10)
    (old, old_marks), (new, new_marks) = (finder.detectAndCompute(g, None) for g in (before, after))
    if min(len(old), len(new)) < _FEWEST:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_marks, new_marks)
    start = np.array([old[match.queryIdx].pt for match in matches])
    return _agreed(start, np.array([new[match.trainIdx].pt for match in matches]), 2 * _FEWEST)


def _agreed(start: np.ndarray, end: np.ndarray, fewest: int = _FEWEST) -> _Pairs | None:
    if len(start) < fewest:
        return None
    rigid, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=2.0)
    if rigid is None or agree.sum() < fewest or not 0.5 < np.hypot(*rigid[0, :2]) < 2:
        return None
    return np.vstack([rigid, (0, 0, 1)]), start, end


def _flow(
    before: np.ndarray, after: np.ndarray, start: np.ndarray, guess: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Track points by Lucas-Kanade, forward and back, and trust those that return."""
    if not len(start):
        return guess, np.zeros(0, bool)

    def one_way(a: np.ndarray, b: np.ndarray, at: np.ndarray, near: np.ndarray) -> tuple:
        return cv2.calcOpticalFlowPyrLK(
            a, b, at.astype(np.float32), near.astype(np.float32), winSize=(16, 16), maxLevel=levels,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )  # fmt: skip

    end, there, _ = one_way(before, after, start, guess)
    home, back, _ = one_way(after, before, end, end - (guess - start))
    return end, (there & back).ravel().astype(bool) & (np.hypot(*(home - start).T) < 0.5)
