"""Work spread over the cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

import cv2

from wiltwatch.core.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

WARNING_FILTERS = threading.Lock()
"""Held around `rasterio.features`, which changes the whole process's warning filters."""


def cores() -> int:
    """Return how many cores this process may use, within affinity and container limits."""
    return cv2.getNumberOfCPUs()


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Yield results in order, from one thread a core that run only a little way ahead."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(cores())
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_threads(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, progress: Progress
) -> list[Result]:
    """Return `work` of each item, in order. An error or an interrupt drops the rest."""
    results = []
    with closing(in_threads(work, items)) as stream:
        for result in stream:
            results.append(result)
            progress(label, len(results), len(items))
    return results
