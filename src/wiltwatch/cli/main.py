"""The `wiltwatch` command. Commands import their work late, so that `--help` is quick."""

import sys

import typer

from wiltwatch.cli import dataset
from wiltwatch.errors import WiltwatchError

app = typer.Typer(
    help="Find diseased plants in imagery, and tell a field crew where to go.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(dataset.app, name="dataset")


def main() -> None:
    """Run the command line; a user's mistake exits with status 2 and one plain message."""
    try:
        app(prog_name="wiltwatch")
    except (WiltwatchError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
