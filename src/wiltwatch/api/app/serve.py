"""The whole forest job in a browser, for people who use no terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from starlette.types import ASGIApp

from wiltwatch.core.locks import Lock, try_lock
from wiltwatch.errors import WiltwatchError
from wiltwatch.web.app.home import DEFAULT_FOLDER, Home, read_json, write_json
from wiltwatch.web.app.jobs import Jobs
from wiltwatch.web.app.refusals import for_page
from wiltwatch.web.app.reviews import IDLE_SECONDS, Reviews
from wiltwatch.web.app.server import create_app
from wiltwatch.web.serving import serving

_WORKER = (sys.executable, "-P", "-m", "wiltwatch.api.app.worker")
_PATIENCE_SECONDS = 30


@contextmanager
def serve_app(
    folder: str | Path | None = None, *, port: int = 0, stop: threading.Event | None = None
) -> Iterator[str]:
    """Serve the app's start page to this computer only, and yield its URL.

    Jobs stop when the block ends, and go on at the next start. If the app is already running for
    this folder, its URL is yielded and `stop` is set.

    Args:
        folder: Where surveys are kept; by default `wiltwatch-surveys` in the home folder.
        port: By default any free one.
        stop: Is set when the person presses Quit.
    """
    home, stop = Home(Path(folder or Path.home() / DEFAULT_FOLDER)), stop or threading.Event()
    home.create()
    record = home.state / "address.json"
    with ExitStack() as stack:
        if address := _running_app(home, record, stack):
            stop.set()
        else:
            record.unlink(missing_ok=True)
            reviews = stack.enter_context(_reviews())
            jobs = stack.enter_context(closing(Jobs(home, _WORKER)))
            app = create_app(home, jobs, reviews, _teaching_needs, stop)
            address = stack.enter_context(serving(app, port))
            write_json(record, address)
            stack.callback(record.unlink, missing_ok=True)
        yield address


def _running_app(home: Home, record: Path, stack: ExitStack) -> str:
    """Return the address of the app that has this folder, or else take it until `stack` closes."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if stack.enter_context(try_lock(home.state / "app.lock")) is not Lock.BUSY:
            return ""
        stack.close()
        if address := read_json(record, ""):
            return address
        time.sleep(0.1)  # the other one is starting or stopping
    raise WiltwatchError(f"Another wiltwatch is using {home.folder}. Wait until it has stopped.")


def _teaching_needs() -> str:
    """Return what must be added before teaching works: nothing, the `setup` or the `extra`."""
    from wiltwatch.api._steps.checks import in_windows_bundle, missing_extra

    if not missing_extra("train"):
        return ""
    return "setup" if in_windows_bundle() else "extra"


@contextmanager
def _reviews() -> Iterator[Reviews]:
    """Yield the review pages, and close those that nobody is using."""
    reviews, ended = Reviews(_open_review), threading.Event()

    def sweep() -> None:
        while not ended.wait(IDLE_SECONDS / 4):
            reviews.close(idle=IDLE_SECONDS)

    threading.Thread(target=sweep, daemon=True).start()
    try:
        yield reviews
    finally:
        ended.set()
        reviews.close()


@contextmanager
def _open_review(folder: Path) -> Iterator[tuple[ASGIApp, str]]:
    # Imported here, so that the start page does not wait for the GIS libraries.
    from wiltwatch.api._steps.views import check_views, write_views
    from wiltwatch.store.survey import open_survey
    from wiltwatch.web.review import server
    from wiltwatch.web.review.imagery import PageImagery

    with open_survey(folder) as survey, ExitStack() as stack:
        check_views(survey)
        imagery, batch = PageImagery(survey, stack), survey.last_batch()
        if trouble := imagery.trouble:
            imagery.trouble = for_page(trouble, (), [str(folder)])["en"]
        yield server.create_app(survey, imagery), trouble
        if survey.last_batch() != batch:
            write_views(survey, folder)
