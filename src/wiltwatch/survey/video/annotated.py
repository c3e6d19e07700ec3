"""A copy of a video with the counted plants drawn on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from wiltwatch.core.files import staged_file
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.video.frames import Frame, shrink
from wiltwatch.survey.video.event_log import Event

LIVE_RATE = 10.0
MAX_SIDE = 1920
_LONGEST_HOLD = 1.0
"""Seconds for which a picture is held in place of frames that never came."""
_COLOURS = ((0, 235, 255), (255, 220, 0), (255, 90, 255), (255, 255, 255), (0, 140, 255))


@contextmanager
def annotated_video(
    path: Path, rate: float, classes: list[str]
) -> Iterator[Callable[[Frame, list[Event]], None]]:
    """Yield a function that adds a frame with its plants, at the frame's own time."""
    writer, size, written = cv2.VideoWriter(), (0, 0), 0

    def show(frame: Frame, plants: list[Event]) -> None:
        nonlocal size, written
        height, width = frame.pixels.shape[:2]
        if not writer.isOpened():
            scale = min(1, MAX_SIDE / max(width, height))
            size = 2 * round(width * scale / 2), 2 * round(height * scale / 2)
            # MPEG-4 Part 2, since OpenCV's wheels have no H.264 encoder.
            if not writer.open(
                str(staged), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size
            ):
                raise WiltwatchError(f"{path} cannot be written. Leave out --video.")
        due = round(frame.time * rate) + 1
        if due <= written:
            return
        pixels = resize(shrink(frame.pixels, size[0]), *size).copy()
        zoom, weight = (size[0] / width, size[1] / height) * 2, max(1, max(size) // 900)
        for plant in plants:
            left, top, right, bottom = (
                round(n * z) for n, z in zip(plant["box"], zoom, strict=True)
            )
            colour = _COLOURS[classes.index(plant["class"]) % len(_COLOURS)]
            named = len(classes) > 1 and plant["class"].isascii()  # the font has no more
            label = f"{plant['id']} {plant['class']}" if named else str(plant["id"])
            cv2.rectangle(pixels, (left, top), (right, bottom), colour, weight)
            for dx, ink in ((1, (0, 0, 0)), (0, colour)):
                at = left + dx, max(top - 5, 12 * weight) + dx
                cv2.putText(pixels, label, at, cv2.FONT_HERSHEY_SIMPLEX, 0.35 * weight, ink, weight)
        for _ in range(min(due - written, max(1, round(_LONGEST_HOLD * rate)))):
            writer.write(pixels)
        written = due

    with staged_file(path) as staged:
        try:
            yield show
        finally:
            writer.release()
