"""`wiltwatch compare`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.shared import (
    JsonFlag,
    ModelResolution,
    pairs,
    print_json,
    print_table,
    progress_bar,
)
from wiltwatch.cli.train import takes_settings
from wiltwatch.errors import WiltwatchError
from wiltwatch.training.experiments.grid import Grid
from wiltwatch.training.settings import TrainSettings

Names = list[str] | None


@takes_settings
def compare(
    dataset: Annotated[Path, Argument(help="Pictures with boxes, masks or classes.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="A new folder, or an earlier one.")
    ],
    settings: TrainSettings,
    arch: Annotated[Names, Option(help="Architectures to try.")] = None,
    attention: Annotated[Names, Option(help="Attention modules to try.")] = None,
    option: Annotated[
        Names, Option(metavar="NAME=VALUE", help="Values to try for an architecture's option.")
    ] = None,
    recipe: Annotated[Names, Option(help="Papers' settings to try.")] = None,
    optimizer: Annotated[Names, Option(help="Optimizers to try.")] = None,
    batch: Annotated[Names, Option(metavar="COUNT", help="Batch sizes to try.")] = None,
    rate: Annotated[Names, Option(metavar="NUMBER", help="Learning rates to try.")] = None,
    row: Annotated[
        Names, Option(metavar="NAME=VALUE,...", help="One row, as in arch=yolov5s,attention=ca.")
    ] = None,
    seed: Annotated[Names, Option(metavar="NUMBER", help="Seeds to repeat each row with.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate over train and val.")] = None,
    model: Annotated[
        Names, Option("--model", metavar="MODEL", help="A finished model to add as a row.")
    ] = None,
    model_resolution: ModelResolution = None,
    predictions: Annotated[
        Names, Option(metavar="NAME=FILE", help="Another tool's COCO results, as a row.")
    ] = None,
    annotations: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The COCO file with their ids: one for all, or one each."),
    ] = None,
    split: Annotated[str, Option(metavar="NAME", help="Score on val or test.")] = "val",
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The row to measure gaps from; else the first.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Train and score a grid of models, with tables, curves and intervals.

    Give several values to try with commas, or by repeating the option. Repeat the command to
    resume it, to widen the grid or to measure speed again; finished runs are kept.

    \b
    Examples:
      wiltwatch compare my-tiles -o trial --arch yolov5s --attention none,ca --seed 0,1,2
      wiltwatch compare my-tiles -o trial --model my-model --predictions yolo=results.json
    """
    from wiltwatch.api.compare import Predictions, compare_models
    from wiltwatch.evaluation.compare.tables import REPORT, cost_table, score_table

    grid = Grid(
        rows=[_row(text) for text in row or ()],
        recipes=_values(recipe),
        architectures=_values(arch),
        attentions=_values(attention),
        options=_options(option),
        optimizers=_values(optimizer),
        batches=_values(batch, int),
        rates=_values(rate, float),
        seeds=_values(seed, int),
        folds=folds,
    )
    others = [Predictions(*parts) for parts in _files(predictions or [], annotations or [])]
    with progress_bar() as progress:
        comparison = compare_models(
            dataset, output, grid, settings, models=model or (), predictions=others, split=split,
            baseline=baseline, model_resolution=model_resolution, progress=progress,
        )  # fmt: skip
    if json:
        print_json(asdict(comparison))
        return
    print(f"{comparison.pictures} {comparison.split} pictures in {comparison.groups} groups")
    for table in (score_table, cost_table):
        print_table(*table(comparison))
        print()
    print(*comparison.notes, f"Report: {output / comparison.split / REPORT}", sep="\n")


def _values(texts: Names, kind: type = str) -> list[Any]:
    try:
        return [kind(part.strip()) for text in texts or () for part in text.split(",")]
    except ValueError as error:
        example = "8,16" if kind is int else "0.01,0.001"
        raise WiltwatchError(
            f"{' '.join(texts or ())} must be numbers, as in {example}."
        ) from error


def _options(texts: Names) -> dict[str, list[Any]]:
    options: dict[str, list[Any]] = defaultdict(list)
    for text in texts or ():
        for name, values in pairs(
            [text.replace("=", "=[", 1) + ("]" if "=" in text else "")]
        ).items():
            options[name] += values
    return dict(options)


def _row(text: str) -> dict[str, Any]:
    row = pairs(text.split(","))
    for name, value in row.items():
        if isinstance(value, str) and name not in ("from", "start", "teacher", "weights", "data"):
            with suppress(ValueError):  # YAML takes 1e-3 for text
                row[name] = float(value)
    return row


def _files(texts: list[str], annotations: Sequence[Path]) -> list[tuple[str, str, Path | None]]:
    if len(annotations) not in (0, len(texts), min(1, len(texts))):
        raise WiltwatchError("Give one --annotations file for all --predictions, or one for each.")
    files = []
    for place, text in enumerate(texts):
        name, _, file = text.partition("=")
        if not (name.strip() and file):
            raise WiltwatchError(f"--predictions {text} must be NAME=FILE, as in yolo=boxes.json.")
        files.append((name, file, annotations[place % len(annotations)] if annotations else None))
    return files
