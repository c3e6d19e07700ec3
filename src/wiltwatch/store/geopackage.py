"""GeoPackage geometry through plain SQLite, so that events and trees change in one transaction."""

import sqlite3
import struct
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import shapely

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_LITTLE_ENDIAN, _XY_ENVELOPE, _EMPTY = 0b1, 0b10, 0b10000


def connect(path: Path) -> sqlite3.Connection:
    """Open an existing file, with the functions that its spatial indexes' triggers call."""
    if not path.is_file():  # SQLite would make an empty one
        raise FileNotFoundError(path)
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    connection.create_function("ST_IsEmpty", 1, _is_empty, deterministic=True)
    for index, name in enumerate(("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")):
        connection.create_function(name, 1, partial(_envelope, index), deterministic=True)
    return connection


def from_blobs(blobs: Iterable[bytes | None]) -> np.ndarray:
    """Return shapely geometries."""
    wkb = [blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]
    return shapely.from_wkb(np.array(wkb, object))


def to_blobs(geometries: np.ndarray, srs_id: int) -> list[bytes]:
    """Return GeoPackage blobs of geometries that are not empty."""
    header = struct.pack("<2sBBi", b"GP", 0, _LITTLE_ENDIAN | _XY_ENVELOPE, srs_id)
    edges = np.ascontiguousarray(shapely.bounds(geometries)[:, [0, 2, 1, 3]], "<f8")
    envelopes = edges.view("V32").ravel().tolist()
    return [
        header + envelope + wkb
        for envelope, wkb in zip(envelopes, shapely.to_wkb(geometries), strict=True)
    ]


def _is_empty(blob: bytes | None) -> bool | None:
    return None if blob is None else bool(blob[3] & _EMPTY)


def _envelope(index: int, blob: bytes) -> float:
    if not blob[3] >> 1 & 7:
        return float(from_blobs([blob])[0].bounds[(0, 2, 1, 3)[index]])
    return struct.unpack_from("<d" if blob[3] & _LITTLE_ENDIAN else ">d", blob, 8 + 8 * index)[0]
