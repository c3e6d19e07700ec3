"""`wiltwatch review`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from wiltwatch.cli.shared import SurveyFolder, names, progress_bar

_STOP_SIGNALS = ("SIGHUP", "SIGTERM", "SIGBREAK")


def review(
    folder: SurveyFolder,
    imagery: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Where the imagery is now: a file or folder. May be repeated."),
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="NAMES", help="Start a new DIR, to label --imagery with these classes."),
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="NAMES", help="With --classes: each band's name, in order.")
    ] = None,
    crs: Annotated[
        str | None, Option("--crs", metavar="CRS", help="With --classes: for imagery with none.")
    ] = None,
    port: Annotated[int, Option(metavar="N", help="The port; 0 takes any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the web browser.")] = True,
) -> None:
    """Check, correct and add trees in a local web page.

    \b
    Examples:
      wiltwatch review out
      wiltwatch review out --imagery E:/flights/forest.tif
      wiltwatch review labels --imagery forest.tif --classes red,grey
      wiltwatch review labels --imagery leaves/ --classes spot,rot
    """
    import threading
    import webbrowser

    from wiltwatch.api.review import relink_imagery, serve_review, start_labelling
    from wiltwatch.survey.display.board import record_in

    if classes is not None:
        labels, order = names(classes), names(bands) or None
        with progress_bar() as progress:
            start_labelling(imagery or [], folder, labels, bands=order, crs=crs, progress=progress)
    elif imagery:
        relink_imagery(folder, imagery)
    with serve_review(folder, port=port) as address, until_stopped():
        print(f"Review page: {address}")
        print("Each decision is saved at once. Press Ctrl+C to stop.", flush=True)
        if browser:  # on a thread, since opening some browsers blocks until they close
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        while True:
            time.sleep(60)
    files = "trees.csv and report.html" if record_in(folder) == folder else "labels.csv"
    with suppress(OSError):  # the terminal may have been closed
        print(f"Updated {files} in {folder}.", flush=True)


@contextmanager
def until_stopped() -> Iterator[None]:
    """End the block quietly on Ctrl+C, or when the terminal closes or the system shuts down."""
    kinds = [getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)]
    kinds = [kind for kind in kinds if signal.getsignal(kind) != signal.SIG_IGN]  # as under nohup

    def stop(*_: object) -> None:
        for kind in kinds:  # a closing terminal signals twice, and the files are yet to be written
            signal.signal(kind, lambda *_: None)
        raise KeyboardInterrupt

    for kind in kinds:
        signal.signal(kind, stop)
    with suppress(KeyboardInterrupt):
        yield
