"""The review pages of the app's surveys, each open only while it is in use."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.types import ASGIApp

from wiltwatch.errors import WiltwatchError

IDLE_SECONDS = 60
OpenReview = Callable[[Path], AbstractContextManager[tuple[ASGIApp, str]]]
"""Opens a survey's review page, and says what is wrong with its imagery."""


@dataclass
class OpenPage:
    """One review page, with the files that it holds."""

    app: ASGIApp
    trouble: str
    files: ExitStack
    requests: int = 0
    used: float = 0.0


class Reviews:
    """Closing a page frees its files and rewrites trees.csv. Its next request opens it again."""

    def __init__(self, open_review: OpenReview) -> None:
        self._open_review, self._lock = open_review, threading.Lock()
        self._pages: dict[Path, OpenPage] = {}

    @contextmanager
    def using(self, folder: Path) -> Iterator[OpenPage]:
        """Yield a survey's page, which stays open until the block ends."""
        with self._lock:
            if folder not in self._pages:
                self._pages[folder] = self._open(folder)
            page = self._pages[folder]
            page.requests += 1
        try:
            yield page
        finally:
            with self._lock:
                page.requests, page.used = page.requests - 1, time.monotonic()

    def _open(self, folder: Path) -> OpenPage:
        """Open and close a page on one thread of its own, since GDAL's settings belong to one."""
        with ExitStack() as files:
            thread, opened = files.enter_context(ThreadPoolExecutor(1)), ExitStack()
            files.callback(lambda: thread.submit(opened.close).result())
            app, trouble = thread.submit(opened.enter_context, self._open_review(folder)).result()
            return OpenPage(app, trouble, files.pop_all())

    def close(self, only: Path | None = None, idle: float = 0) -> None:
        """Close one page or all, unless they were used in the last `idle` seconds."""
        with self._lock:
            for folder, page in list(self._pages.items()):
                unused = not page.requests and time.monotonic() - page.used >= idle
                if unused and only in (None, folder):
                    try:
                        self._pages.pop(folder).files.close()
                    except (WiltwatchError, OSError) as error:  # the decisions are stored already
                        logging.getLogger("wiltwatch").warning("%s", error)
