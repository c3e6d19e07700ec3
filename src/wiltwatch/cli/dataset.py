"""`wiltwatch dataset`."""

import typer

app = typer.Typer(help="Check, split and cut training data.", no_args_is_help=True)
