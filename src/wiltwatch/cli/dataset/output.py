"""What the `dataset` commands have in common: options and tables."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import print_json
from wiltwatch.errors import WiltwatchError
from wiltwatch.tasks import KINDS, Task

if TYPE_CHECKING:
    from wiltwatch.api.dataset import CutReport, SplitReport
    from wiltwatch.datasets.quality.statistics import SplitCounts

Source = Annotated[Path, Argument(help="A data set's folder, data.yaml, or its one label file.")]
Ratio = Annotated[str, Option(metavar="A:B[:C]", help="Parts for train:val:test, or train:val.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same split.")]


def ratio_parts(ratio: str) -> list[float]:
    """Read 8:1:1."""
    try:
        return [float(part) for part in re.split("[:：/]", ratio)]
    except ValueError as error:
        raise WiltwatchError(f"--ratio is {ratio!r}. Write it as 8:1:1 or 8:2.") from error


def print_written(report: "SplitReport | CutReport", detail: str, json: bool) -> None:
    """Say what a new data set holds."""
    if json:
        print_json(asdict(report))
        return
    print_counts(report.splits, report.task)
    for warning in report.warnings:
        print(f"Warning: {warning}")
    print(f"Wrote {report.folder} ({detail}).")


def print_counts(splits: "dict[str, SplitCounts]", task: Task) -> None:
    """Print the pictures and labels of each split."""
    kind, counts = KINDS[task], list(splits.values())
    rows: list[list[object]] = [["pictures", *(count.pictures for count in counts)]]
    if not kind.per_picture:
        rows.append([f"  without a {kind.unit}", *(count.background for count in counts)])
        rows.append([kind.units, *(sum(count.boxes.values()) for count in counts)])
    for name in counts[0].boxes if counts else ():
        rows.append([f"  {name}", *(count.boxes[name] for count in counts)])
    print_columns(["", *splits], rows if counts else [])


def print_columns(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    """Print names and then right-aligned figures, or nothing if there are no rows."""
    from rich.cells import cell_len  # Chinese characters are two columns wide

    if not rows:
        return
    width = max(cell_len(str(row[0])) for row in (header, *rows))
    for name, *values in (header, *rows):
        print(f"{name}{' ' * (width - cell_len(str(name)))}", *(f"{v:>9}" for v in values))
    print()
