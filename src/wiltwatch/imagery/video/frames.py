"""Frames from a file, a camera or a stream, through OpenCV's reader."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.jpeg import to_jpeg

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp")
MAX_SIDE = 8192
OPEN_SECONDS, READ_SECONDS = 10, 5
RETRY_SECONDS = (0.25, 5.0)
"""The first and the longest wait before connecting again."""
_BAD_FRAMES = 300
"""So many unreadable frames in a row end a file."""

Notice = Literal["waiting", "disconnected", "reconnected"]


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a video."""

    pixels: np.ndarray
    """(height, width, 3) bytes: blue, green, red."""
    index: int
    time: float
    """Seconds from the start."""


class VideoFile:
    """Gives every frame."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        # The whole path, or FFmpeg would take a name with a colon for a protocol.
        self._capture = _open(str(path.resolve()))
        read, pixels = self._capture.read()
        if not read or max(pixels.shape) > MAX_SIDE:
            self.close()
            raise WiltwatchError(
                f"{path} cannot be read as a video of up to {MAX_SIDE:,} pixels a side. Copy it "
                "again, or save it as H.264 in an MP4 file."
            )
        self._first = pixels
        self.size = pixels.shape[1], pixels.shape[0]
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= 1000 else 30.0
        self.count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        """What the file says of itself, which may be nothing or an estimate."""

    def __iter__(self) -> Iterator[Frame]:
        yield Frame(self._first, 0, 0.0)
        yield from self._following(0, 0.0)

    def from_time(self, seconds: float) -> Iterator[Frame]:
        """Skip ahead."""
        self._capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * seconds)
        return self._following(round(seconds * self.rate) - 1, seconds - 1 / self.rate)

    def close(self) -> None:
        """Let go of the file."""
        self._capture.release()

    def _following(self, index: int, seconds: float) -> Iterator[Frame]:
        failures = 0
        while failures < (_BAD_FRAMES if index + 1 < self.count else 1):
            read, pixels = self._capture.read()
            failures = 0 if read else failures + 1
            if read:
                stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # rates can vary
                index, seconds = index + 1, stamp if stamp > seconds else seconds + 1 / self.rate
                yield Frame(pixels, index, seconds)


class LiveVideo:
    """Gives the newest frame and drops the rest. Connects again whenever the picture stops."""

    def __init__(self, address: str | int, name: str) -> None:
        self.name, self._address = name, address
        capture = _open(address)
        if not capture.isOpened():
            cure = "that it is plugged in and that no other program is using it"
            if isinstance(address, str):
                cure = "the address, the user name and the password, and that the camera is on"
            raise WiltwatchError(f"{name} cannot be opened. Check {cure}.")
        if str(address).startswith("http") and capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1:
            capture.release()
            raise WiltwatchError(f"{name} gives a recording, not a live stream. Download it first.")
        self.started, self._zero = time.time(), time.monotonic()
        self._newest: deque[Frame] = deque(maxlen=1)
        self._notices: deque[Notice] = deque()
        self._news, self._closed = threading.Event(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=(capture,), daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Frame | Notice]:
        """Yield `waiting` every tenth of a second without a frame, so the caller can stop."""
        while self._reader.is_alive():
            if not self._news.wait(0.1):
                yield "waiting"
            self._news.clear()
            while self._notices:
                yield self._notices.popleft()
            if self._newest:
                yield self._newest.pop()

    def elapsed(self) -> float:
        """Return the seconds since it was opened."""
        return time.monotonic() - self._zero

    def close(self) -> None:
        """Let go of the source, which may take until a read has timed out."""
        self._closed.set()
        self._reader.join(OPEN_SECONDS + READ_SECONDS)

    def _read(self, capture: cv2.VideoCapture) -> None:
        index, connected, wait = 0, True, RETRY_SECONDS[0]
        while not self._closed.is_set():
            read, pixels = capture.read()
            if read != connected:
                connected = read
                self._notices.append("reconnected" if read else "disconnected")
            if read:
                self._newest.append(Frame(pixels, index, self.elapsed()))
                index, wait = index + 1, RETRY_SECONDS[0]
            self._news.set()
            if not read:
                capture.release()
                if not self._closed.wait(wait):
                    capture, wait = _open(self._address), min(2 * wait, RETRY_SECONDS[1])
        capture.release()


def open_video(source: str | Path | int) -> VideoFile | LiveVideo:
    """Open a file, a camera's number or device, or a stream's address.

    An address may hold a password anywhere, so only its host is ever repeated.
    """
    text = str(source).strip()
    if "://" in text:
        return LiveVideo(*_stream(text))
    if not isinstance(source, int) and os.path.isfile(source):  # noqa: PTH113 - Path's can raise
        return VideoFile(Path(source))
    device = os.path.realpath(text) if text.startswith("/dev/") else text
    if camera := re.fullmatch(r"(?:/dev/video)?([0-9]{1,2})", device):
        return LiveVideo(int(camera[1]), f"camera {camera[1]}")
    named = "The source" if re.search(r"[@=?]|..:", text) else text  # a mistyped address
    raise WiltwatchError(
        f"{named} is not a file. Give a video, a camera's number such as 0, or an address such "
        "as rtsp://camera/stream."
    )


def _stream(address: str) -> tuple[str, str]:
    """Return an address as FFmpeg needs it, and a name for it that is safe to show."""
    scheme, _, rest = address.partition("://")
    try:
        parts = urlsplit(address)
        # Otherwise a password with a slash in it would be looked up, and shown, as the host.
        valid = parts.hostname and "@" not in rest.removeprefix(parts.netloc) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or scheme.lower() not in SCHEMES:
        raise WiltwatchError(
            "The stream's address cannot be used. Write it as rtsp://user:password@host:554/path, "
            "with %40 for any other @, and %2F, %3F, %23, %5B and %5D for / ? # [ and ] in the "
            f"password. It may start with {', '.join(SCHEMES)}."
        )
    return f"{parts.scheme}://{rest}", f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _open(address: str | int) -> cv2.VideoCapture:
    # FFmpeg's own messages can quote an address. OpenCV reads this when it first uses FFmpeg.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent; OpenCV 4.11 has it at the top
    if isinstance(address, int):
        return cv2.VideoCapture(address)
    limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * OPEN_SECONDS]
    limits += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * READ_SECONDS]
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, limits if "://" in address else ())


def frame_jpeg(pixels: np.ndarray) -> bytes:
    """Encode a frame, or anything drawn from frames."""
    return to_jpeg(pixels, 88, bgr=True)


def shrink(pixels: np.ndarray, width: int) -> np.ndarray:
    """Halve a frame, which is OpenCV's quickest reduction, while it stays at least so wide."""
    while pixels.shape[1] >= 2 * width and len(pixels) >= 2:
        half = (pixels.shape[1] // 2, pixels.shape[0] // 2)
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_AREA)
    return pixels
