"""`wiltwatch evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.shared import (
    JsonFlag,
    PictureResolution,
    Threshold,
    print_json,
    print_table,
    progress_bar,
)


def evaluate(
    model: Annotated[str, Argument(help="A model's folder, or a bundled model's name.")],
    dataset: Annotated[Path, Argument(help="Labelled pictures.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="A new folder for curves and mistakes."),
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="train, val or test; by default the last there is.")
    ] = None,
    threshold: Threshold = None,
    resolution: PictureResolution = None,
    json: JsonFlag = False,
) -> None:
    """Score a model: precision, recall, F1 and AP for each class.

    \b
    Example:
      wiltwatch evaluate my-model my-tiles -o scores
    """
    from wiltwatch.api.evaluate import evaluate_model

    with progress_bar() as progress:
        report = evaluate_model(
            model,
            dataset,
            output,
            split=split,
            threshold=threshold,
            resolution=resolution,
            progress=progress,
        )
    if json:
        print_json(asdict(report))
        return
    print_scores(asdict(report))
    print(f"Curves and mistakes: {output}" if output else "Add -o DIR for curves and mistakes.")


def print_scores(report: dict[str, Any]) -> None:
    """Print a report, as a card holds it, in per cent."""
    print(f"{report['pictures']} {report['split']} pictures, threshold {report['threshold']:g}")
    rows = list(report["classes"].items())
    shares = ("precision", "recall", "f1", "ap50", "ap50_95")
    print_table(
        ("Class", "Boxes", "P", "R", "F1", "AP50", "AP50:95"),
        (
            (name, scores["boxes"], *(f"{100 * scores[key]:.1f}" for key in shares))
            for name, scores in (rows if len(rows) == 1 else [*rows, ("mean", report["mean"])])
        ),
    )
    if report["false_alarms_per_hectare"] is not None:
        print(f"False alarms a hectare: {report['false_alarms_per_hectare']:.1f}")
