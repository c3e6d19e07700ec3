"""Train and score several models, and set them side by side."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wiltwatch.api._steps.checks import require_extra
from wiltwatch.api.train import read_for_training
from wiltwatch.core.files import require_new_folder, staged_file, staged_files
from wiltwatch.core.manifest import remember_files, require_unchanged
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.formats.folders import split_named
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.compare.plots import PICTURES, write_pictures
from wiltwatch.evaluation.compare.predictions import read_predictions
from wiltwatch.evaluation.compare.rows import ModelComparison, cautions, compare_trials
from wiltwatch.evaluation.compare.tables import REPORT, TABLES, write_tables
from wiltwatch.evaluation.evaluate import model_trial
from wiltwatch.evaluation.strata import find_strata
from wiltwatch.evaluation.trials import Scored, Trial, make_trial
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import Model, load_model
from wiltwatch.training.experiments.grid import Grid
from wiltwatch.training.folds import make_folds, pooled
from wiltwatch.training.settings import TrainSettings

if TYPE_CHECKING:
    from wiltwatch.training.experiments.runs import ExperimentRun

MARKER = "experiment.json"


@dataclass(frozen=True)
class Predictions:
    """Another tool's detections. Files of one name make one row, as for val and test."""

    name: str
    file: str | Path
    annotations: str | Path | None = None
    """The COCO file whose image and category ids it uses."""


def compare_models(
    dataset: str | Path,
    output: str | Path,
    grid: Grid | None = None,
    settings: TrainSettings | None = None,
    *,
    models: Sequence[Model | str | Path] = (),
    model_resolution: float | None = None,
    predictions: Sequence[Predictions] = (),
    split: str = "val",
    baseline: str | None = None,
    progress: Progress = silent,
) -> ModelComparison:
    """Train what the grid still lacks, score every row, and write the tables to `output/split`.

    Args:
        dataset: Labelled pictures. With no `val` split, a fifth is held out as in training.
        output: A new folder, or that of an earlier comparison, whose runs are used again.
        grid: The settings to vary. With none, nothing is trained and torch is not needed.
        settings: What all runs share. Its resolution also applies to `models`.
        models: Finished models, their folders or bundled models' names, a row each.
        model_resolution: Metres a pixel of the input of the other tools' models in `models`.
        predictions: Other tools' detections.
        split: `val` or `test`. Thresholds are always chosen on `val`.
        baseline: The name of the row to put first; gaps are measured from it.
        progress: Told of each step.
    """
    home, grid, settings = Path(output), grid or Grid(), settings or TrainSettings()
    split = split_named(split) or split
    _check_request(grid, settings, bool(models or predictions), split)
    if not (home / MARKER).is_file():
        require_new_folder(home)
    require_unchanged(home / split, [*TABLES, *PICTURES])
    variants = grid.variants(settings) if grid else {}
    finished = _load_models(models, model_resolution)
    order = _order([*variants, *finished, *dict.fromkeys(p.name for p in predictions)], baseline)
    data = _read(Path(dataset), bool(grid), split, settings.bands, progress)
    data = replace(data, resolution=settings.resolution or data.resolution)
    for name, model in finished.items():
        try:
            if model.card.task != data.task:
                raise WiltwatchError(f"it gives {model.card.kind.labels}, unlike {dataset}.")
            with_classes(data, model.card.classes)
        except WiltwatchError as error:
            raise WiltwatchError(f"{name}: {error}") from error
    if predictions and not data.kind.gives_boxes:
        raise WiltwatchError(f"--predictions are boxes, but {dataset} has {data.kind.labels}.")
    foreign = _foreign_trials(predictions, data, split)
    trials: dict[str, list[Scored]] = {name: [trial] for name, trial in foreign.items()}
    samples = pooled(data) if grid.folds and split == "val" else data.splits[split]
    numbers = group_samples(samples, progress=progress).numbers
    runs = {}
    if grid:
        from wiltwatch.training.experiments.runs import plan_runs

        folds = [data]
        if grid.folds:
            pool = numbers if split == "val" else group_samples(pooled(data)).numbers
            folds = make_folds(data, pool, grid.folds)
        runs = plan_runs(variants, folds, home / "runs", progress)
    for name, model in finished.items():
        trials[name] = [model_trial(model, data, split, None, progress)]

    with staged_file(home / MARKER) as marker:
        marker.write_text('{"format_version": 1}\n')
    trained, failures = _train(runs, split, progress)
    trials |= trained
    trials = {name: trials[name] for name in order if name in trials}
    if not trials:
        raise WiltwatchError(" ".join(failures))
    groups = {sample.image: number for sample, number in zip(samples, numbers, strict=True)}
    strata = find_strata(samples) if data.kind.gives_boxes else []
    rows = compare_trials(trials, groups, strata, data.resolution, progress)
    meanings = {stratum.name: stratum.meaning for stratum in strata}
    notes = failures + cautions(rows, split)
    comparison = ModelComparison(
        split, len(samples), len(set(numbers)), rows, meanings, notes, data.task
    )
    progress("Drawing", 0, 1)
    with staged_files(home / split, last=REPORT) as staged:
        write_pictures(trials, samples, strata, split, data.resolution, staged)
        drawn = [name for name in PICTURES if (staged / name).exists()]
        write_tables(comparison, drawn, staged)
        require_unchanged(home / split, [*TABLES, *PICTURES])  # training may have taken hours
    remember_files(home / split, [*TABLES, *drawn])
    for stale in set(PICTURES) - set(drawn):
        (home / split / stale).unlink(missing_ok=True)
    return comparison


def _check_request(grid: Grid, settings: TrainSettings, others: bool, split: str) -> None:
    if split not in ("val", "test"):
        raise WiltwatchError(f"Models cannot be compared on {split!r}. Use val or test.")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise WiltwatchError("compare runs in one process. Start it without torchrun.")
    if grid:
        require_extra("train")
    elif not others:
        raise WiltwatchError("Say what to compare, with --arch, --row, --model or --predictions.")
    elif settings != TrainSettings(resolution=settings.resolution, bands=settings.bands):
        raise WiltwatchError("There are training settings, but nothing to train. Add --arch.")
    if grid.folds and others and split == "val":
        raise WiltwatchError(
            "Folds are scored on pictures that finished models were trained on. Add --split test, "
            "or leave out --folds."
        )


def _load_models(
    models: Sequence[Model | str | Path], resolution: float | None
) -> dict[str, Model]:
    """Name each model by its folder, or by the path as given where folders share a name."""
    loaded = {str(getattr(model, "folder", model)): load_model(model) for model in models}
    outside = {path: model for path, model in loaded.items() if model.card.outside}
    if resolution is not None and not outside:
        raise WiltwatchError("--model-resolution is for another tool's model. Leave it out.")
    loaded |= {path: model.with_resolution(resolution) for path, model in outside.items()}
    names = [model.folder.resolve().name for model in loaded.values()]
    return {
        name if names.count(name) == 1 else path: model
        for name, (path, model) in zip(names, loaded.items(), strict=True)
    }


def _order(names: list[str], baseline: str | None) -> list[str]:
    if twice := [name for name in names if names.count(name) > 1]:
        raise WiltwatchError(f'Two rows are called "{twice[0]}". Rename one folder or file\'s row.')
    if baseline is not None and baseline not in names:
        raise WiltwatchError(f'No row is called "{baseline}". Use one of: {"; ".join(names)}.')
    return sorted(names, key=lambda name: name != baseline)


def _read(
    path: Path, training: bool, split: str, bands: Sequence[str], progress: Progress
) -> Dataset:
    data = None if training else read_dataset(path, bands=bands or None, progress=progress)
    if data is None or "val" not in data.splits:
        data = read_for_training(path, bands, progress)
    for name in ("val", split):
        if not any(len(sample.boxes) for sample in data.splits.get(name, [])):
            raise WiltwatchError(
                f"{path} has no {name} split with labels. Run `wiltwatch dataset split` on it."
            )
    return data


def _foreign_trials(files: Sequence[Predictions], data: Dataset, split: str) -> dict[str, Trial]:
    rows: dict[str, dict[Path, Detections]] = {}
    for one in files:
        index = Path(one.annotations) if one.annotations else None
        found, row = read_predictions(Path(one.file), data, index), rows.setdefault(one.name, {})
        if again := sorted(found.keys() & row.keys()):
            raise WiltwatchError(
                f'{one.file} and an earlier file called "{one.name}" both cover {again[0].name}. '
                "Give them different names."
            )
        row |= found
    for name, found in rows.items():
        if not any(sample.image in found for sample in data.splits[split]):
            named = ", ".join(str(one.file) for one in files if one.name == name)
            raise WiltwatchError(
                f"{named} has no detection in any {split} picture. Run the tool on that split, or "
                "change --split."
            )
    return {name: make_trial(found, data, split) for name, found in rows.items()}


def _train(
    runs: Mapping[str, Sequence["ExperimentRun"]], split: str, progress: Progress
) -> tuple[dict[str, list[Scored]], list[str]]:
    """Train and score each row. A row that fails is noted, and does not stop the others."""
    trials, failures = {}, []
    every = [run for own in runs.values() for run in own]
    for name, own in runs.items():
        try:
            done = []
            for run in own:
                told = _labelled(progress, f"Run {every.index(run) + 1} of {len(every)}")
                done.append(model_trial(run.model(told), run.dataset, split, run.fold, told))
            trials[name] = done
        except WiltwatchError as error:
            failures.append(f'The row "{name}" failed and is left out: {error}')
    return trials, failures


def _labelled(progress: Progress, prefix: str) -> Progress:
    return lambda label, done, total: progress(f"{prefix}: {label}", done, total)
