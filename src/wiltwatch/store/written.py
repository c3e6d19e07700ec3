"""What wiltwatch last wrote in a survey's folder, so that it can tell when a user has edited it."""

import hashlib
import sqlite3
from pathlib import Path

from isal import isal_zlib

TABLE = "written"
_SEAL_START, _SEAL_END = b"<!-- written by wiltwatch, sha256 ", b" -->\n"


def remember(file: sqlite3.Connection, name: str, contents: bytes) -> None:
    """Store a copy of a file that has just been written."""
    file.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} (name TEXT PRIMARY KEY, copy BLOB NOT NULL)")
    row = (name, isal_zlib.compress(contents, 1))
    file.execute(f"INSERT OR REPLACE INTO {TABLE} VALUES (?, ?)", row)


def recall(file: sqlite3.Connection, name: str) -> bytes | None:
    """Return a file as it was last written, or None if there is no copy of it."""
    if not file.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (TABLE,)).fetchone():
        return None
    row = file.execute(f"SELECT copy FROM {TABLE} WHERE name = ?", (name,)).fetchone()
    return isal_zlib.decompress(row[0]) if row else None


def sealed(page: bytes) -> bytes:
    """Return an HTML page with its own checksum in a last line."""
    return page + _SEAL_START + hashlib.sha256(page).hexdigest().encode() + _SEAL_END


def is_unchanged_report(path: Path) -> bool:
    """Tell whether wiltwatch wrote a report, and nobody has changed it since."""
    contents = path.read_bytes()
    page, seal, _ = contents.rpartition(_SEAL_START)
    if seal:
        return sealed(page) == contents
    # Reports of wiltwatch 0.2.0 and earlier have no checksum.
    whole = contents.startswith(b'<!doctype html><html lang="en"><head><meta charset="utf-8">')
    return whole and " · wiltwatch</title>".encode() in contents and contents.endswith(b"</html>\n")
