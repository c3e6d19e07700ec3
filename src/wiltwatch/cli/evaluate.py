"""`wiltwatch evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.shared import (
    BandNames,
    JsonFlag,
    ModelResolution,
    PictureResolution,
    Threshold,
    names,
    print_json,
    print_table,
    progress_bar,
)
from wiltwatch.errors import WiltwatchError
from wiltwatch.tasks import HEADINGS


def evaluate(
    model: Annotated[
        str, Argument(help="A model's folder, name or ONNX file, or a survey's folder.")
    ],
    dataset: Annotated[
        Path, Argument(help="Labelled pictures; for a survey, a GIS file of the true trees.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="A new folder for curves and mistakes."),
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="train, val or test; by default the last there is.")
    ] = None,
    threshold: Threshold = None,
    resolution: PictureResolution = None,
    model_resolution: ModelResolution = None,
    bands: BandNames = None,
    classes: Annotated[
        list[str] | None,
        Option(
            "--class",
            metavar="OLD,OLD=NEW",
            help="Score classes as one, or with no NEW leave them out. Repeat for more.",
        ),
    ] = None,
    match: Annotated[
        str | None,
        Option(metavar="RULE", help="iou (the default for a model) or centre (for a survey)."),
    ] = None,
    plots: Annotated[
        Path | None,
        Option(metavar="FILE", help="For a survey: the ground on which every true tree is known."),
    ] = None,
    within: Annotated[
        float | None,
        Option(metavar="METRES", help="For a survey: the reach of a true point; else 3."),
    ] = None,
    class_field: Annotated[
        str | None, Option(metavar="FIELD", help="The field with the true trees' class, or none.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer of true trees, if there are several.")
    ] = None,
    crs: Annotated[
        str | None,
        Option("--crs", metavar="CRS", help="For true trees with none, as in EPSG:4547."),
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of the true trees' file, as in gbk.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Score a model on labelled pictures, or a survey against known trees.

    \b
    Example:
      wiltwatch evaluate my-model my-tiles -o scores
      wiltwatch evaluate discoloured my-tiles --class dead,sick=discoloured --match centre
      wiltwatch evaluate my-survey true-trees.gpkg --plots plots.gpkg
    """
    both = _given(classes=_renames(classes), match=match)
    of_models = _given(
        output=output, split=split, threshold=threshold, resolution=resolution, bands=names(bands)
    )
    of_models |= _given(model_resolution=model_resolution)
    of_surveys = _given(
        plots=plots, within=within, class_field=class_field, layer=layer, crs=crs, encoding=encoding
    )
    if Path(model, "survey.gpkg").is_file() or Path(model).suffix.lower() == ".gpkg":
        _refuse(of_models, "a model, not a survey")
        _evaluate_survey(model, dataset, both | of_surveys, json)
    else:
        _refuse(of_surveys, "a survey, not a model")
        _evaluate_model(model, dataset, both | of_models, json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def _refuse(options: dict[str, Any], use: str) -> None:
    for name in options:
        raise WiltwatchError(f"--{name.replace('_', '-')} is for {use}. Leave it out.")


def _renames(texts: list[str] | None) -> dict[str, str]:
    renames: dict[str, str] = {}
    for text in texts or []:
        old, equals, new = text.replace("＝", "=").partition("=")
        if not (equals and old.strip()):
            raise WiltwatchError(f"--class is {text!r}. Write it as in dead,sick=discoloured.")
        renames |= dict.fromkeys(names(old), new)
    return renames


def _evaluate_model(model: str, dataset: Path, options: dict[str, Any], json: bool) -> None:
    from wiltwatch.api.evaluate.model import evaluate_model

    with progress_bar() as progress:
        report = evaluate_model(model, dataset, **options, progress=progress)
    if json:
        print_json(asdict(report))
        return
    print_scores(asdict(report))
    output = options.get("output")
    print(f"Curves and mistakes: {output}" if output else "Add -o DIR for curves and mistakes.")


def _evaluate_survey(survey: str, truth: Path, options: dict[str, Any], json: bool) -> None:
    from wiltwatch.api.evaluate.survey import evaluate_survey

    scores = evaluate_survey(survey, truth, **options)
    if json:
        print_json(asdict(scores))
        return
    rule = "by centre" if scores.match == "centre" else "at IoU 0.5"
    print(f"{scores.true:,} true trees on {scores.hectares:,.1f} ha, matched {rule}")
    print(f"Recall: {scores.recall:.1%} ({scores.found:,} found)")
    if scores.precision is not None:
        print(f"Precision: {scores.precision:.1%} ({scores.listed:,} listed)")
    print(f"False alarms a hectare: {scores.false_alarms_per_hectare:.2f}")
    print(f"The model's AP: {scores.ap:.1%}")
    if scores.not_judged:
        print(f"{scores.not_judged:,} more true trees are on ground that the model did not judge.")
    if scores.outside:
        print(f"{scores.outside:,} more true trees are outside the scored ground.")
    if "plots" not in options:
        print(f"If {truth.name} is complete only on some plots, give their outlines with --plots.")


def print_scores(report: dict[str, Any]) -> None:
    """Print a report, as a card holds it, in per cent."""
    print(f"{report['pictures']} {report['split']} pictures, threshold {report['threshold']:g}")
    if "false_alarms_per_hectare" not in report:
        _print_counted(report)
        return
    rows = list(report["classes"].items())
    shares = {key: HEADINGS[key] for key in ("precision", "recall", "f1", "ap50", "ap50_95")}
    if report["match"] == "centre":
        del shares["ap50_95"]
        shares["ap50"] = "AP by centre"
    print_table(
        ("Class", "Boxes", *shares.values()),
        (
            (name, scores["boxes"], *(f"{100 * scores[key]:.1f}" for key in shares))
            for name, scores in (rows if len(rows) == 1 else [*rows, ("mean", report["mean"])])
        ),
    )
    if report["false_alarms_per_hectare"] is not None:
        print(f"False alarms a hectare: {report['false_alarms_per_hectare']:.1f}")
    else:
        print("For false alarms a hectare, give the pictures' pixel size with --resolution.")


def _print_counted(report: dict[str, Any]) -> None:
    def percent(value: float | None) -> str:
        return "n/a" if value is None else f"{100 * value:.1f}"

    masks = "trees" in report
    keys = ("precision", "recall", "iou") if masks else ("precision", "recall")
    print_table(
        ("Class", "Pixels" if masks else "Chips", *(HEADINGS[key] for key in keys)),
        (
            (name, scores["count"], *(percent(scores[key]) for key in keys))
            for name, scores in report["classes"].items()
        ),
    )
    print(", ".join(f"{HEADINGS[key]} {percent(v)}" for key, v in report["mean"].items()))
    if masks:
        found, alarms = report["trees_found"], report["false_alarms"]
        print(f"{found:,} of {report['trees']:,} diseased trees found, {alarms:,} false alarms")
    elif report["mean"]["oa"] is None:
        print("For OA, TPR, FPR, TPRF and FPRF, train with --target CLASS and --healthy CLASS.")
