"""Plants' pictures kept on disk while a survey is made, so that its memory does not grow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wiltwatch.core.spool import Spool
from wiltwatch.store.records import Picture


def picture_rows(
    scratch: Spool, jpegs: bytes, lengths: np.ndarray, bounds: Sequence[Any]
) -> np.ndarray:
    """Put joined JPEGs aside, and return their rows for `StoredPictures`."""
    starts = scratch.put(jpegs)[0] + lengths.cumsum(dtype=np.int64) - lengths
    return np.column_stack([starts, lengths, *bounds])


class StoredPictures(Mapping[int, Picture]):
    """The pictures of plants numbered from 1, read from scratch when they are asked for."""

    def __init__(self, scratch: Spool, rows: np.ndarray) -> None:
        """Each row is a `Span`, of length 0 for no picture, and then the picture's bounds."""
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
