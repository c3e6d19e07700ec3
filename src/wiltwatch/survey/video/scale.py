"""The ground resolution of an aerial video's frames, from the aircraft's height."""

from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.video.frames import Frame, VideoFile
from wiltwatch.imagery.video.route import Route
from wiltwatch.survey.video.motion import Motion
from wiltwatch.survey.video.poses import (
    FLATTEST,
    LOWEST,
    Aircraft,
    Looks,
    Placing,
    place_looks,
    route_crs,
    route_points,
)

_SAMPLE_SECONDS = 15.0
_HEIGHT_SLACK = 1.35
"""A model copes with plants that are this much larger or smaller than it expects."""


def frame_resolution(frame: Frame, route: Route, aircraft: Aircraft) -> float | None:
    """Return the metres a pixel in the middle of a frame, if its height is known."""
    height, pitch = (float(aircraft.reading(n, route, frame.time)) for n in ("height", "pitch"))
    if np.isnan(height):
        return None
    slant = max(height, LOWEST) / np.sin(
        np.radians(90 if np.isnan(pitch) else max(-pitch, FLATTEST))
    )
    return float(
        slant / aircraft.focal_pixels(route, frame.time, np.array(max(frame.pixels.shape)))
    )


def with_height(path: Path, route: Route, aircraft: Aircraft) -> tuple[Route, list[str]]:
    """Give every reading a height. If none was recorded, measure it on the fastest stretch."""
    if aircraft.height is not None:
        return route, []
    height, notes = route.columns.get("height", np.nan * route.times), []
    if not (height >= LOWEST).any():
        time, measured = _measure(path, route, aircraft)
        climb = route.at("altitude", route.times) - route.at("altitude", time)
        height = measured + np.nan_to_num(climb)
        notes = [f"The height was not recorded. The picture's motion puts it at {measured:.0f} m."]
    known = np.isfinite(height)
    height = np.interp(route.times, route.times[known], height[known])
    return replace(route, columns=route.columns | {"height": height}), notes


def check_height(
    times: np.ndarray, placing: Placing, route: Route, aircraft: Aircraft
) -> list[str]:
    """Return a note if the plants were much nearer or farther than the given height."""
    measured = np.abs(placing.gain)
    ratio = measured / np.maximum(aircraft.reading("height", route, times), LOWEST)
    wrong = (ratio > _HEIGHT_SLACK) | (ratio < 1 / _HEIGHT_SLACK)
    if wrong.sum() <= 0.2 * np.isfinite(ratio).sum():
        return []
    return [
        f"For {wrong.mean():.0%} of the video, the picture's motion puts the camera about "
        f"{np.median(measured[wrong]):.0f} m above the plants, which is far from the height that "
        "was used. Places allow for that, but plants may have been missed: check --focal-length, "
        "or give --height."
    ]


def _measure(path: Path, route: Route, aircraft: Aircraft) -> tuple[float, float]:
    """Return a time, and the height above the plants then."""
    crs, motion, looks = route_crs(route), Motion(), Looks()
    with closing(VideoFile(path)) as video:
        length = min(video.count / video.rate or np.inf, route.times[-1])
        starts = np.linspace(0, max(length - _SAMPLE_SECONDS, 0), 200)
        ends = np.minimum(starts + _SAMPLE_SECONDS, length)
        flown = np.abs(route_points(route, ends, crs) - route_points(route, starts, crs))
        start = starts[np.nan_to_num(flown).argmax()]
        for frame in takewhile(lambda f: f.time < start + _SAMPLE_SECONDS, video.from_time(start)):
            if step := motion.step(frame):
                looks.add(frame, step)
    times = looks.table()[0]
    heights = np.abs(place_looks(looks, route, aircraft, crs).gain) if len(times) else times
    if not np.isfinite(heights).any():
        raise WiltwatchError(
            f"No height is recorded for {path}, and the aircraft moves too little for it to be "
            "measured. Give --height in metres above the plants, or --no-map."
        )
    return float(np.median(times[np.isfinite(heights)])), float(np.nanmedian(heights))
