"""A lock between processes that dies with its holder.

It is SQLite's, which works alike on every system and which a survey has loaded anyway.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path


class Lock(Enum):
    """How asking for a lock went."""

    HELD = auto()
    BUSY = auto()
    UNSUPPORTED = auto()
    """As on some network disks."""


@contextmanager
def try_lock(path: Path) -> Iterator[Lock]:
    """Ask without waiting. The empty file `path` exists only while the lock is held."""
    path.touch()
    state = Lock.BUSY
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as file:
            state = _take(file, path)
            try:
                yield state
            finally:
                if state is not Lock.BUSY:
                    with suppress(OSError):  # while it is held, so that nobody locks it meanwhile
                        path.unlink()
                        state = Lock.BUSY
    finally:
        if state is not Lock.BUSY:
            with suppress(OSError):  # Windows removes only a file that nobody has open
                path.unlink()


def _take(file: sqlite3.Connection, path: Path) -> Lock:
    try:
        opened = path.stat().st_ino
        file.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        return Lock.HELD if path.stat().st_ino == opened else Lock.BUSY
    except FileNotFoundError:  # its holder has just let go
        return Lock.BUSY
    except sqlite3.DatabaseError as error:
        return Lock.BUSY if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else Lock.UNSUPPORTED
