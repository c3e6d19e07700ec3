"""Where a camera was during a video."""

from dataclasses import dataclass, field

import numpy as np

_ANGLES = ("lon", "yaw", "roll")
_PAST_THE_ENDS = 2.0
"""Seconds for which the first and last readings hold."""


@dataclass(frozen=True, eq=False)
class Route:
    """Readings in order of time. A number that was not recorded is NaN."""

    times: np.ndarray
    """Seconds into the video."""
    columns: dict[str, np.ndarray]
    """Any of `lon` and `lat`; `x` and `y`; `height` above take-off and `altitude` in metres;
    `yaw`, `pitch` and `roll` of the camera in degrees; `focal_length` as on 35 mm film."""
    clock: list[str] = field(default_factory=list)
    """The recorder's own date and time for each reading, in no stated zone."""
    places: list[str] = field(default_factory=list)
    """A name for each reading, such as a row's. It holds until the next."""
    longest_gap: float = np.inf
    """Seconds between two readings beyond which nothing is assumed."""
    notes: list[str] = field(default_factory=list)
    _known: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def has(self, *names: str) -> bool:
        """Tell whether each of these was recorded at least once."""
        return all(len(self._readings(name)[0]) for name in names)

    def at(self, name: str, times: np.ndarray | float) -> np.ndarray:
        """Interpolate a column. Times that the readings do not cover get NaN."""
        known, values = self._readings(name)
        if not len(known):
            return np.full(np.shape(times), np.nan)
        after = np.searchsorted(known, times)
        earlier, later = known[np.maximum(after - 1, 0)], known[np.minimum(after, len(known) - 1)]
        near = np.minimum(np.abs(times - earlier), np.abs(later - times)) <= _PAST_THE_ENDS
        between = (earlier < later) & (later - earlier <= self.longest_gap)
        found = np.where(near | between, np.interp(times, known, values), np.nan)
        return (found + 180) % 360 - 180 if name in _ANGLES else found

    def position(self, time: float) -> dict[str, float | str]:
        """Return whichever of `lon`, `lat`, `x`, `y` and `place` are known at a time."""
        digits = {"lon": 7, "lat": 7, "x": 2, "y": 2}
        numbers = {name: round(float(self.at(name, time)), n) for name, n in digits.items()}
        found: dict[str, float | str] = {k: v for k, v in numbers.items() if np.isfinite(v)}
        row = int(np.searchsorted(self.times, time, "right")) - 1
        if self.places and time >= self.times[0] - _PAST_THE_ENDS and self.places[max(row, 0)]:
            found["place"] = self.places[max(row, 0)]
        return found

    def _readings(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name not in self._known:
            column = self.columns.get(name, np.full(len(self.times), np.nan))
            times, values = self.times[np.isfinite(column)], column[np.isfinite(column)]
            self._known[name] = times, np.unwrap(values, period=360) if name in _ANGLES else values
        return self._known[name]
