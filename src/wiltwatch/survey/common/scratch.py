"""Room on disk for a survey that is being made, so that its memory does not grow with it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from wiltwatch.store.records import Picture

Stored = tuple[int, int]
"""Where some bytes start, and how many they are."""
_IN_MEMORY = 16 * 2**20


class Scratch:
    """The survey's staging folder, and a nameless file on the same disk. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._file = SpooledTemporaryFile(_IN_MEMORY, dir=str(folder))  # noqa: SIM115

    def put(self, data: bytes) -> Stored:
        """Keep bytes until `close`."""
        with self._lock:
            return self._file.seek(0, 2), self._file.write(data)

    def get(self, stored: Stored) -> bytes:
        """Return what `put` kept."""
        with self._lock:
            self._file.seek(stored[0])
            return self._file.read(stored[1])

    def close(self) -> None:
        """Free the room."""
        with suppress(OSError):  # a full disk has been reported once already
            self._file.close()


class StoredPictures(Mapping[int, Picture]):
    """The pictures of plants numbered from 1, read from scratch when they are asked for."""

    def __init__(self, scratch: Scratch, rows: np.ndarray) -> None:
        """Each row is a `Stored`, of length 0 for no picture, and then the picture's bounds."""
        self._scratch, self._rows = scratch, rows

    def __getitem__(self, key: int) -> Picture:
        if not (1 <= key <= len(self._rows) and self._rows[key - 1, 1]):
            raise KeyError(key)
        start, length, *bounds = self._rows[key - 1].tolist()
        return Picture(self._scratch.get((int(start), int(length))), tuple(bounds))

    def __iter__(self) -> Iterator[int]:
        return iter((np.flatnonzero(self._rows[:, 1]) + 1).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(self._rows[:, 1]))
