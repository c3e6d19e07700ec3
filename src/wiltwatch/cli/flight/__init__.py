"""`wiltwatch flight`."""

import typer

from wiltwatch.cli.flight import check, mosaic, track

app = typer.Typer(help="Check, stitch and trace raw flights.", no_args_is_help=True)
for command in (check.check, mosaic.mosaic, track.track):
    app.command()(command)
