"""`wiltwatch bands`."""

import typer

from wiltwatch.cli.bands import scenes, tools

app = typer.Typer(help="Prepare multispectral and satellite imagery.", no_args_is_help=True)
for command in (
    tools.stack,
    tools.index,
    tools.composite,
    scenes.scenes,
    scenes.pansharpen,
):
    app.command()(command)
