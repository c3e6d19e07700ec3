"""The finished pieces of a survey, kept on disk as plain data so that a stopped run can go on."""

import hashlib
import os
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import shapely

from wiltwatch import __version__
from wiltwatch.core.files import stamp
from wiltwatch.inference.card import Model
from wiltwatch.inference.outside.files import all_files

JOURNAL = ".unfinished-survey"
FORMAT = 1
_HEAD = struct.Struct("<16sII")
"""Before each record: its key, its length, and a checksum of its key and bytes."""
_ARRAY, _SHAPE = 1, 2
_MODEL_SUFFIXES = (".json", ".onnx", ".safetensors", ".xml", ".bin")


class ResumeLog:
    """An append-only log of finished work. It is trusted up to its first broken record.

    Any thread may use it, but only one process: the caller holds the folder's lock.
    """

    def __init__(self, file: IO[bytes], job: bytes) -> None:
        self._file, self._lock = file, threading.Lock()
        self._places: dict[bytes, tuple[int, int]] = {}
        size, end = os.fstat(file.fileno()).st_size, len(job)
        file.seek(0)
        same = file.read(end) == job
        self.had_work = size > end
        """Whether an earlier run left anything, of this job or another."""
        self.reused = 0
        """How many pieces of work were taken from an earlier run."""
        while same and len(head := file.read(_HEAD.size)) == _HEAD.size:
            key, length, checksum = _HEAD.unpack(head)
            start = end + _HEAD.size
            if length > size - start or zlib.crc32(file.read(length), zlib.crc32(key)) != checksum:
                break
            self._places[key], end = (start, length), start + length
        file.truncate(end if same else 0)
        if not same:
            file.write(job)

    def __contains__(self, key: bytes) -> bool:
        return key in self._places

    def __len__(self) -> int:
        return len(self._places)

    def put(self, key: bytes, data: bytes) -> None:
        """Append what `encode` gave, and flush it so that a killed process loses nothing."""
        head = _HEAD.pack(key, len(data), zlib.crc32(data, zlib.crc32(key)))
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(head + data)
            self._file.flush()
            self._places[key] = (start + len(head), len(data))

    def get(self, key: bytes) -> Any:
        """Return a record, decoded."""
        with self._lock:
            start, length = self._places[key]
            self._file.seek(start)
            data = self._file.read(length)
        return decode(data)

    def remember(self, key: bytes, work: Callable[[], Any]) -> Any:
        """Return what `work` gave in an earlier run, or else gives now. None is not kept."""
        if key in self:
            with self._lock:
                self.reused += 1
            return self.get(key)
        if (result := work()) is not None:
            self.put(key, encode(result))
        return result

    def forget(self) -> None:
        """Mark the log for removal, since running again would not help."""
        self._places.clear()


@contextmanager
def open_journal(path: Path, job: bytes) -> Iterator[ResumeLog]:
    """Go on with the journal of `job`, or begin it. One that stays empty is removed."""
    file, journal = path.open("a+b"), None
    try:
        yield (journal := ResumeLog(file, job))
    finally:
        with suppress(OSError):  # a full disk has been reported once already
            file.close()
        if journal is not None and not len(journal):
            path.unlink(missing_ok=True)


def key_of(*facts: object) -> bytes:
    """Return 16 bytes that stand for plain values."""
    return hashlib.blake2b(repr(facts).encode(), digest_size=16).digest()


def job_key(model: Model, *facts: object) -> bytes:
    """Return what changes with this program, the model's files, or further facts."""
    files = [(path.name, stamp(path)) for path in model_files(model)]
    return key_of(FORMAT, __version__, files, model.card, *facts)


def model_files(model: Model) -> list[Path]:
    """Return the files that an engine may read."""
    if model.card.outside:
        return all_files(model.folder)
    return sorted(path for path in model.folder.iterdir() if path.suffix in _MODEL_SUFFIXES)


def encode(value: Any) -> bytes:
    """Return MessagePack of numbers, text, bytes, sequences, numeric arrays and shapes."""
    return msgspec.msgpack.encode(value, enc_hook=_pack)


def decode(data: bytes) -> Any:
    """Undo `encode`; sequences come back as lists. It can make no other objects."""
    return msgspec.msgpack.decode(data, ext_hook=_unpack)


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return msgspec.msgpack.Ext(_ARRAY, encode((value.dtype.str, value.shape, value.tobytes())))
    return msgspec.msgpack.Ext(_SHAPE, shapely.to_wkb(value))


def _unpack(code: int, data: memoryview) -> Any:
    if code == _SHAPE:
        return shapely.from_wkb(bytes(data))
    dtype, shape, values = msgspec.msgpack.decode(data)
    return np.frombuffer(bytearray(values), dtype).reshape(shape)
