"""The figures of a comparison, a row for each kind of model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.evaluation.compare.intervals import FEWEST_GROUPS, interval, resampled
from wiltwatch.evaluation.strata import Stratum
from wiltwatch.evaluation.trials import Figures, Scored, Trial, measure_speed
from wiltwatch.tasks import BOXES, KINDS, Kind, Task

COSTS = ("parameters", "megabytes", "training_seconds", "epochs_to_converge")


@dataclass(frozen=True)
class Gap:
    """The difference between a row's metric and the first row's, with its 95% interval."""

    low: float | None
    high: float | None
    verdict: str
    """`better`, `worse`, `within noise` or `too few groups`."""

    @property
    def ahead(self) -> float:
        """The difference itself, whichever the metric is."""
        return next(getattr(self, metric) for metric in _GAPS if hasattr(self, metric))


@dataclass(frozen=True)
class BoxGap(Gap):
    ap50: float


@dataclass(frozen=True)
class MaskGap(Gap):
    iou: float


@dataclass(frozen=True)
class ChipGap(Gap):
    accuracy: float


_GAPS = {"ap50": BoxGap, "iou": MaskGap, "accuracy": ChipGap}


@dataclass(frozen=True)
class RunScores:
    """The scores of one seed and fold."""

    model: str | None
    seed: int | None
    fold: int | None
    threshold: float | None
    figures: Figures


@dataclass(frozen=True)
class ComparisonRow:
    """One row of the table: a model, or one combination of settings."""

    name: str
    start: str
    mean: Figures
    """By the names in the kind's `figures`, from 0 to 1, and in `COSTS`."""
    spread: Figures
    """The standard deviation over the runs."""
    fps: float | None
    engine: str | None
    gap: Gap | None
    strata: dict[str, Figures]
    runs: list[RunScores]


@dataclass(frozen=True)
class ModelComparison:
    """What `compare_models` returns: the table's rows, and notes on reading them."""

    split: str
    pictures: int
    groups: int
    rows: list[ComparisonRow]
    strata: dict[str, str]
    """What each of the rows' strata holds."""
    notes: list[str]
    task: Task = BOXES.name

    @property
    def kind(self) -> Kind:
        """The kind of the compared models."""
        return KINDS[self.task]


def compare_trials(
    trials: Mapping[str, Sequence[Scored]],
    groups: Mapping[Path, int],
    strata: Sequence[Stratum],
    resolution: float | None,
    progress: Progress,
) -> list[ComparisonRow]:
    """Score each row, time its first model, and compare it with the first row."""
    rows: list[ComparisonRow] = []
    count, draws = len(set(groups.values())), []
    for place, (name, own) in enumerate(trials.items()):
        progress("Timing and resampling", place, len(trials))
        shares, metric = own[0].kind.figures, own[0].kind.metric
        boxed = [trial for trial in own if isinstance(trial, Trial)]
        runs = [_run_scores(trial) for trial in own]
        mean, spread = _summary([run.figures for run in runs], (*shares, *COSTS))
        if count >= FEWEST_GROUPS and len(trials) > 1:
            draws.append(resampled(own, groups, place))
        gap = None
        if rows:
            ahead = (mean[metric] or 0) - (rows[0].mean[metric] or 0)
            gap = _GAPS[metric](*_verdict(draws[-1] - draws[0] if draws else None, count), ahead)
        first = own[0]
        speed = first.model and measure_speed(first.model, first.samples, resolution)
        parts = {
            stratum.name: _summary(
                [part.shares() for part in map(stratum.narrow, boxed) if part], shares[:-1]
            )[0]
            for stratum in strata
        }
        fps, engine = speed or (None, None)
        rows.append(ComparisonRow(name, first.start(), mean, spread, fps, engine, gap, parts, runs))
    return rows


def cautions(rows: Sequence[ComparisonRow], split: str) -> list[str]:
    """Return what could mislead a reader of this table."""
    notes = []
    if warm := [f"{r.name} ({r.start})" for r in rows if r.start not in ("random", "unknown")]:
        notes.append(
            f"Not trained from random weights alone: {'; '.join(warm)}. Earlier training helps "
            "them, may have included these very pictures, and is not in the training time. Add "
            "--scratch to compare architectures alone."
        )
    if len(rows) > 1 and any(len({run.seed for run in row.runs}) == 1 for row in rows):
        notes.append("Where a row has one seed, the interval leaves out the luck of its training.")
    if split == "val":
        notes.append("Weights and thresholds are chosen on these pictures, which flatters scores.")
    if blind := [row.name for row in rows if row.mean.get("f1", 0) is None]:
        notes.append(
            f"No threshold, and so no P, R or F1, for {', '.join(blind)}: add predictions for the "
            "val pictures under the same name."
        )
    return notes


def _verdict(gaps: np.ndarray | None, groups: int) -> tuple[float | None, float | None, str]:
    if gaps is None:
        return None, None, "too few groups"
    low, high = interval(gaps, groups)
    return low, high, "better" if low > 0 else "worse" if high < 0 else "within noise"


def _run_scores(trial: Scored) -> RunScores:
    model, training = trial.model, trial.training
    size = sum(file.stat().st_size for file in model.network_files()) / 1e6 if model else None
    costs = (training.get("parameters"), size, training.get("seconds"), trial.epochs_to_converge())
    figures = trial.shares() | dict(zip(COSTS, costs, strict=True))
    folder = str(model.folder) if model else None
    return RunScores(folder, training.get("seed"), trial.fold, trial.threshold, figures)


def _summary(runs: Sequence[Figures], keys: Iterable[str]) -> tuple[Figures, Figures]:
    known = {key: [v for run in runs if (v := run[key]) is not None] for key in keys}
    return (
        {key: float(np.mean(v)) if v else None for key, v in known.items()},
        {key: float(np.std(v, ddof=1)) if len(v) > 1 else None for key, v in known.items()},
    )
