"""Check, correct and add trees in a local web page."""

import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from wiltwatch.api._steps.views import write_report_file, write_views
from wiltwatch.core.files import as_paths
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import ClassList
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.store.records import SURVEY_FILE
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.imagery_links import attach, imagery_names, open_imagery, relink
from wiltwatch.survey.mosaic.blank import create_blank_survey
from wiltwatch.web.review.server import create_app
from wiltwatch.web.review.tiles import Tiles

Paths = str | Path | Sequence[str | Path]


@contextmanager
def serve_review(folder: str | Path, *, port: int = 0) -> Iterator[str]:
    """Serve a survey's review page to this computer only, and yield its address.

    Each decision is stored in survey.gpkg at once. trees.csv and report.html are rewritten when
    the block ends.

    Args:
        folder: A survey's folder. Without its imagery, the page shows the stored pictures.
        port: By default any free one.
    """
    with ExitStack() as stack:
        survey = stack.enter_context(open_survey(folder))
        listener = stack.enter_context(_listen(port))
        port, token = listener.getsockname()[1], secrets.token_urlsafe(18)
        tiles: Tiles | str = ""  # a survey of photos or video has no mosaic to miss
        try:
            if imagery_names(survey):
                files = stack.enter_context(closing(Files()))
                tiles = Tiles(stack.enter_context(open_imagery(survey)), files)
        except WiltwatchError as error:
            tiles = str(error)
        stack.callback(write_views, survey, survey.path.parent)
        report = partial(write_report_file, survey, survey.path.parent)
        stack.enter_context(_running(create_app(survey, tiles, report, port, token), listener))
        yield f"http://127.0.0.1:{port}/{token}/"


def relink_imagery(folder: str | Path, imagery: Paths) -> None:
    """Record in a survey where its imagery has moved to.

    Args:
        folder: A survey's folder.
        imagery: The rasters that it was made from, or folders that hold them. A survey of
            photos or video takes any mosaic of its ground, such as that of `flight mosaic`.
    """
    with open_survey(folder) as survey:
        (relink if imagery_names(survey) else attach)(survey, as_paths(imagery))


def start_labelling(
    imagery: Paths,
    output: str | Path,
    classes: Sequence[str],
    *,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    progress: Progress = silent,
) -> None:
    """Make a survey with no trees, so that a mosaic can be labelled without a model.

    Args:
        imagery: Georeferenced rasters or folders of them.
        output: A folder that holds no survey.
        classes: The names to label with; the page can add more.
        bands: A name for each band of the rasters, where they name none or name them wrongly.
        crs: The coordinate system of rasters that have none.
        progress: Told of each window.
    """
    folder, names = Path(output), ClassList()
    names.extend(filter(str.strip, [classes] if isinstance(classes, str) else classes))
    if not names.names:
        raise WiltwatchError("Name at least one class, as in --classes red,grey.")
    if (folder / SURVEY_FILE).exists():
        raise WiltwatchError(
            f"{folder} already holds a survey. Leave out --classes to go on with it, or choose "
            "another folder."
        )
    create_blank_survey(as_paths(imagery), folder, names.names, bands, crs, progress)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise WiltwatchError(f"Port {port} cannot be used ({error}). Leave out --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    return listener


@contextmanager
def _running(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve on a thread. The socket already listens, so early requests wait and none is lost."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
