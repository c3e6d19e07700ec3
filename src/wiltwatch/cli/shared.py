"""What the commands have in common: options, the progress bar and ways to print."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
NewFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder to write.")
]
NewGeoTiff = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="The GeoTIFF to write.")
]
SurveyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A survey's folder.")]
ModelArgument = Annotated[str, typer.Argument(help="A model's folder, or a bundled model's name.")]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A model's folder, a bundled model's name, or an ONNX file.",
    ),
]
ModelResolution = Annotated[
    float | None,
    typer.Option(
        metavar="METRES",
        help="The pixel size of the model's training pictures, or of an ONNX file's input; not of "
        "your imagery. Give it only if the model records none or a wrong one.",
    ),
]
Threshold = Annotated[
    float | None, typer.Option(metavar="SCORE", help="The least score to list; else the model's.")
]
PictureResolution = Annotated[
    float | None, typer.Option(metavar="METRES", help="The ground size of the pictures' pixels.")
]
AllGround = Annotated[
    bool,
    typer.Option(
        "--all-ground", help="Also search ground that the model cannot judge, as autumn forest."
    ),
]
BandNames = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Name every band, as in blue,green,red,nir.")
]
SceneTerrain = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Heights in metres, for a scene with RPCs.")
]


def names(text: str | None) -> tuple[str, ...]:
    """Split an option's value at its commas, which may be Chinese ones."""
    return tuple(map(str.strip, re.split("[,，]", text))) if text else ()


def print_notes(notes: list[str]) -> None:
    """Print what the user should know but need not act on."""
    for note in notes:
        print(f"Note: {note}")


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Cells are text, never Rich's markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def pairs(texts: Sequence[str] | None) -> dict[str, Any]:
    """Read NAME=VALUE options; a value is a number, true, false, a list, or else text."""
    import yaml

    try:
        return {
            name: yaml.safe_load(value) for name, value in (t.split("=", 1) for t in texts or [])
        }
    except (ValueError, yaml.YAMLError) as error:
        raise WiltwatchError(f"{' '.join(texts or [])} must each be NAME=VALUE.") from error
