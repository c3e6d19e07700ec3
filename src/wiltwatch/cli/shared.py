"""What the commands have in common: the progress bar and JSON output."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from wiltwatch.progress import Progress, silent

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def print_json(figures: Any) -> None:
    """Print figures for another program to read."""
    print(json.dumps(figures, indent=2, ensure_ascii=False, default=str))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws one bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda label, done, total: bar.update(
            task, description=label, completed=done, total=total
        )
