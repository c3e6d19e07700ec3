"""Work on many pictures at once. Decoders and encoders release the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from wiltwatch.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_threads(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, progress: Progress
) -> list[Result]:
    """Return `work` of each item, in order. An error or an interrupt drops the rest."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        results = []
        for result in pool.map(work, items):
            results.append(result)
            progress(label, len(results), len(items))
        return results
    finally:
        pool.shutdown(cancel_futures=True)
