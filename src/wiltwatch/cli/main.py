"""The `wiltwatch` command. Commands import their work late, so that `--help` is quick."""

import gc
import sys
from typing import Annotated

import typer

from wiltwatch import __version__
from wiltwatch.cli import (
    areas,
    bands,
    changes,
    compare,
    convert,
    demo,
    evaluate,
    export,
    flight,
    models,
    predict,
    report,
    results,
    review,
    survey,
    train,
    watch,
)
from wiltwatch.cli.app import app as start_page
from wiltwatch.cli.console import prepare_console
from wiltwatch.cli.dataset import commands as dataset
from wiltwatch.errors import WiltwatchError, speak_to_shell

app = typer.Typer(
    help="Find diseased plants in imagery, and tell a field crew where to go.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    start_page,
    demo.demo,
    survey.survey,
    review.review,
    report.report,
    areas.areas,
    export.export,
    results.import_,
    changes.changes,
    watch.watch,
    predict.predict,
    train.train,
    evaluate.evaluate,
    compare.compare,
    convert.convert,
    models.models,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(dataset.app, name="dataset")
app.add_typer(bands.app, name="bands")
app.add_typer(flight.app, name="flight")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"wiltwatch {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command line; a user's mistake exits with status 2 and one plain message."""
    prepare_console()
    speak_to_shell()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    try:
        app(prog_name="wiltwatch")
    except (WiltwatchError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or exiting would search every loaded library for cycles
