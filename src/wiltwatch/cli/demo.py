"""`wiltwatch demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wiltwatch.cli.shared import JsonFlag, progress_bar
from wiltwatch.cli.survey import print_summary


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A new folder to write.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Draw a small synthetic forest and survey it.

    \b
    Example:
      wiltwatch demo
    """
    from wiltwatch.api.demo import SICK_TREES, run_demo

    with progress_bar() as progress:
        summary = run_demo(output, progress=progress)
    if not json:
        print(
            f"Drew {summary.folder / 'forest.tif'} with {SICK_TREES} sick trees, and surveyed it."
        )
    print_summary(summary, json)
