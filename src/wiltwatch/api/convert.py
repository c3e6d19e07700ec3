"""Build a model for edge devices, and check each build against it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import msgspec

from wiltwatch.api._steps.checks import check_resolution, missing_extra
from wiltwatch.api.evaluate.model import evaluate_model
from wiltwatch.core.files import staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.builds.pictures import BuildPictures
from wiltwatch.evaluation.builds.runs import BuildRun, agreement, run_model, same_outputs
from wiltwatch.inference.builds.build import IR, IR_WEIGHTS, Build, Format, read_build
from wiltwatch.inference.builds.write import write_build
from wiltwatch.inference.card import ONNX, Card, Model, load_model
from wiltwatch.inference.tiling import round_up

FORMATS: tuple[Format, ...] = get_args(Format)
SIDES = (64, 4096)
REPORT = "report.json"


@dataclass(frozen=True)
class BuildFigures:
    """The measurements of one build, or of the original model."""

    name: str
    engine: str
    megabytes: float
    per_second: float
    """Images of the build's size, on all cores, from inputs to boxes or scores."""
    accuracy: float | None
    """The report's metric on the val split, if there is one."""
    agreement: float | None = None
    """The share of verdicts that are the original's, if there are any."""
    verdicts: int = 0
    """Plants, pixels or chips compared."""
    refused: str = ""
    """Why it was not written."""


@dataclass(frozen=True)
class ConvertReport:
    """What `convert_model` wrote: in `folder`, a model folder named after each build kept."""

    folder: Path
    width: int
    height: int
    metric: str | None
    original: BuildFigures
    builds: list[BuildFigures]
    notes: list[str]


def convert_model(
    model: Model | str | Path,
    output: str | Path,
    *,
    formats: Sequence[str] | None = None,
    size: int | tuple[int, int] | None = None,
    dataset: str | Path | None = None,
    pictures: str | Path | None = None,
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    min_agreement: float = 0.9,
    max_loss: float = 0.02,
    progress: Progress = silent,
) -> ConvertReport:
    """Write builds of a fixed input size. One that disagrees with the model is left out.

    Args:
        model: A model, its folder, or a bundled model's name.
        output: A new or empty folder.
        formats: Of `onnx`, `onnx-int8` and `openvino`; by default all that can be made.
        size: The side, or (width, height), in the network's pixels; by default the pictures'.
        dataset: Its train split calibrates int8, and its val split checks and scores the builds.
        pictures: A folder of unlabelled pictures to calibrate on instead.
        resolution: The pictures' metres a pixel; by default the data set's, or else the model's.
        bands: A name for each band of the pictures, if their own names are missing or wrong.
        min_agreement: The least share of its verdicts that a build must share with the model.
        max_loss: The most that a build's AP50, IoU or accuracy may lie below the model's.
        progress: Told of each step.

    Raises:
        WiltwatchError: Also if every build is refused.
    """
    source, output = load_model(model), Path(output)
    card = source.card
    source.require_own()
    if read_build(source):
        raise WiltwatchError(f"{source.folder} is a build. Give the model that it was made from.")
    check_resolution(resolution)
    if not (0 <= min_agreement <= 1 and 0 <= max_loss <= 1):
        raise WiltwatchError("--min-agreement and --max-loss are shares. Give each from 0 to 1.")
    wanted, notes = _formats(formats, calibrated=bool(dataset or pictures))
    with staged_folder(output) as staged:
        places = (Path(place) if place else None for place in (dataset, pictures))
        given = BuildPictures.find(card, next(places), next(places), resolution, bands, progress)
        width, height = _size(card, size, given)
        images = given.for_checks(width, height)
        timed = Build("onnx", width, height).pad(card, images[0][:height, :width])
        metric = None

        def measure(name: str, subject: Model) -> tuple[BuildFigures, BuildRun]:
            nonlocal metric
            run, accuracy = run_model(subject, images, timed), None
            if dataset and given.has_val:
                scores = evaluate_model(
                    subject.folder, dataset, split="val", resolution=resolution, bands=bands
                )
                accuracy, metric = scores.headline, scores.metric
            files = (IR, IR_WEIGHTS) if name == "openvino" else (ONNX,)
            megabytes = sum(subject.file(file).stat().st_size for file in files) / 1e6
            return BuildFigures(name, run.engine, megabytes, run.per_second, accuracy), run

        progress("Running the original", 0, len(wanted) + 1)
        original, expected = measure("original", source)
        builds = []
        for done, name in enumerate(wanted, start=1):
            progress(f"Building and checking {name}", done, len(wanted) + 1)
            examples = given.for_calibration(width, height)
            built = write_build(source, Build(name, width, height), staged / name, examples)
            figures, run = measure(name, built)
            share, verdicts = agreement(card, expected, run)
            loss = (original.accuracy or 0) - (figures.accuracy or 0)
            refused = ""
            if name != "onnx-int8" and not same_outputs(source, built, timed):
                refused = "its outputs are not the original's"
            elif name == "onnx-int8" and share is None:
                refused = "the pictures show no plant to check it on"
            elif share is not None and share < min_agreement:
                refused = f"it shares {share:.1%} of the verdicts, under {min_agreement:.1%}"
            elif loss > max_loss:
                refused = f"it loses {loss:.3f} of {metric}, over {max_loss:g}"
            if refused:
                shutil.rmtree(built.folder)
            builds.append(replace(figures, agreement=share, verdicts=verdicts, refused=refused))
        if all(build.refused for build in builds):
            reasons = "; ".join(f"{build.name}: {build.refused}" for build in builds)
            raise WiltwatchError(
                f"No build of {source.folder} was written ({reasons}). Try another --format, a "
                "--size nearer the pictures', or more pictures."
            )
        if not given.checks:
            notes.append("Agreement is on a drawn forest. Add --data or --pictures for your own.")
        elif not given.has_val:
            notes.append("For accuracy, give --data a data set with a val split.")
        report = ConvertReport(output, width, height, metric, original, builds, notes)
        text = msgspec.json.encode(report, enc_hook=lambda path: path.name)
        (staged / REPORT).write_bytes(msgspec.json.format(text) + b"\n")
    return report


def _formats(asked: Sequence[str] | None, calibrated: bool) -> tuple[list[Format], list[str]]:
    """Return the builds to make, and why any other was left out. One asked for must be possible."""
    names = [name.lower() for name in ([asked] if isinstance(asked, str) else asked or FORMATS)]
    if unknown := [name for name in names if name not in FORMATS]:
        raise WiltwatchError(f"There is no format {unknown[0]!r}. Use {', '.join(FORMATS)}.")
    blocked = {}
    if not calibrated:
        blocked["onnx-int8"] = "pictures to calibrate on. Add --data DATASET or --pictures FOLDER."
    if cure := missing_extra("edge"):
        blocked["onnx"] = blocked["onnx-int8"] = cure
    notes = [f"{name} needs {blocked[name]}" for name in names if name in blocked]
    if asked and notes:
        raise WiltwatchError(notes[0])
    return [name for name in FORMATS if name in names and name not in blocked], notes


def _size(card: Card, size: int | tuple[int, int] | None, given: BuildPictures) -> tuple[int, int]:
    sides = (size, size) if isinstance(size, int) else size
    if card.chip:
        if sides not in (None, (card.chip, card.chip)):
            raise WiltwatchError(f"This model takes chips of {card.chip} px. Leave out --size.")
        return card.chip, card.chip
    if sides and not all(SIDES[0] <= side <= SIDES[1] for side in sides):
        raise WiltwatchError(f"--size is {sides[0]}x{sides[1]}. Give {SIDES[0]} to {SIDES[1]} px.")
    width, height = (max(side, SIDES[0]) for side in sides or given.usual_size())
    return round_up(width, card.multiple), round_up(height, card.multiple)
