"""`wiltwatch app`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wiltwatch.cli.review import until_stopped

_SECONDS_FOR_BROWSER = 10


def app(
    folder: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where surveys are kept; else `wiltwatch-surveys` at home."),
    ] = None,
    port: Annotated[int, Option(metavar="N", help="The port; 0 takes any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the web browser.")] = True,
) -> None:
    """Do the whole forest job in a web browser.

    \b
    Examples:
      wiltwatch app
      wiltwatch app --folder E:/surveys --no-browser
    """
    import threading
    import webbrowser

    from wiltwatch.api.app.serve import serve_app

    stop = threading.Event()
    with serve_app(folder, port=port, stop=stop) as address, until_stopped():
        print(f"Start page: {address}", flush=True)
        opening = threading.Thread(target=webbrowser.open, args=(address,), daemon=True)
        if browser:  # on a thread, since opening some browsers blocks until they close
            opening.start()
        if stop.is_set():
            print("The app was running already.")
            if browser:
                opening.join(_SECONDS_FOR_BROWSER)
        else:
            print("To stop, press Quit on the page, or Ctrl+C here.", flush=True)
        while not stop.wait(0.5):  # Windows delivers Ctrl+C only between waits
            pass
