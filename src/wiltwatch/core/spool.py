"""Bytes put aside on disk, so that a job's memory does not grow with its size."""

import threading
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

Span = tuple[int, int]
"""Where some bytes start, and how many they are."""
_IN_MEMORY = 16 * 2**20


class Spool:
    """An append-only temporary file in `folder`. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._file = SpooledTemporaryFile(_IN_MEMORY, dir=str(folder))  # noqa: SIM115

    def put(self, data: bytes) -> Span:
        """Keep bytes until `close`, and return where they are."""
        with self._lock:
            return self._file.seek(0, 2), self._file.write(data)

    def get(self, span: Span) -> bytes:
        """Return the bytes that `put` kept."""
        with self._lock:
            self._file.seek(span[0])
            return self._file.read(span[1])

    def close(self) -> None:
        """Delete the file."""
        with suppress(OSError):  # a full disk has been reported once already
            self._file.close()
