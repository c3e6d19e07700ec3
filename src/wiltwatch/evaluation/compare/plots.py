"""A comparison's curves, and its models side by side on the same pictures."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from wiltwatch.core.tables import write_csv
from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.charts import FOUND_COLOUR, TRUE_COLOUR, chart, draw_boxes
from wiltwatch.evaluation.plots import write_masks
from wiltwatch.evaluation.strata import NAMES, Stratum
from wiltwatch.evaluation.trials import Scored, Trial
from wiltwatch.geo.boxes import centres
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.tasks import HEADINGS, KINDS

PICTURES = (
    *(f"{stem}.png" for stem in ("pr", *(kind.metric for kind in KINDS.values()), "loss")),
    *(f"{stem}.jpg" for stem in (*NAMES, "masks")),
)
MOST_SIDE_BY_SIDE = 8
_EXAMPLES, _SHOWN_PIXELS, _CROWNS_ACROSS = 3, 1024, 3
_RECALLS = np.linspace(0, 1, 101)

Trials = Mapping[str, Sequence[Trial]]
Curves = dict[str, list[np.ndarray]]
"""For each row, an (n, 2) line for each run."""


def write_pictures(
    trials: Mapping[str, Sequence[Scored]],
    samples: Sequence[Sample],
    strata: Sequence[Stratum],
    split: str,
    resolution: float | None,
    folder: Path,
) -> None:
    """Draw those of `PICTURES` that suit the kind of model."""
    boxed = {name: [t for t in own if isinstance(t, Trial)] for name, own in trials.items()}
    _write_curves(trials, boxed, split, folder)
    for stratum in strata:
        write_side_by_side(boxed, samples, stratum, folder)
    firsts = {name: own[0] for name, own in list(trials.items())[:MOST_SIDE_BY_SIDE]}
    models = {
        n: (t.model, t.threshold or 0) for n, t in firsts.items() if t.model and t.kind.per_pixel
    }
    if models:
        ranked = sorted(next(iter(firsts.values())).samples, key=lambda s: -len(s.boxes))
        write_masks(
            models, ranked[:: max(1, len(ranked) // _EXAMPLES)], resolution, folder / "masks.jpg"
        )


def _write_curves(
    trials: Mapping[str, Sequence[Scored]], boxed: Trials, split: str, folder: Path
) -> None:
    """Draw precision by recall, and the metric and loss by epoch; write their points as CSV."""
    precision = {name: [_precision(trial) for trial in own] for name, own in boxed.items()}
    charts = [
        ("pr", f"IoU 0.5, {split} split, mean over classes", "Recall", "Precision", precision)
    ]
    metric = next(iter(trials.values()))[0].kind.metric
    for stem, title, label, column in (
        (metric, "Validation during training", HEADINGS[metric], 2),
        ("loss", "Training loss (architectures differ in how they count it)", "Loss", 1),
    ):
        lines = {name: [t.history[:, [0, column]] for t in own] for name, own in trials.items()}
        charts.append((stem, title, "Epoch", label, lines))
    points = []
    for stem, title, across, up, curves in charts:
        if any(len(line) for own in curves.values() for line in own):
            _draw_curves(curves, title, across, up, folder / f"{stem}.png")
        for name, own in curves.items():
            for run, line in enumerate(own, 1):
                points += [(stem, name, run, *point) for point in line.tolist()]
    write_csv(folder / "curves.csv", ("curve", "name", "run", "x", "y"), points)


def _precision(trial: Trial) -> np.ndarray:
    each = [trial.matches.precision_by_recall(label) for label in trial.matches.present()]
    return np.column_stack([_RECALLS, np.mean(each, axis=0)])


def _draw_curves(curves: Curves, title: str, across: str, up: str, path: Path) -> None:
    with chart(path, 7, 4.8 + 0.22 * len(curves)) as figure:
        axes = figure.add_subplot(xlabel=across, ylabel=up, title=title)
        handles = {}
        for place, (name, lines) in enumerate(curves.items()):
            style = ("-", "--", ":", "-.")[place // 10 % 4]
            for line in filter(len, lines):
                marker = "." if across == "Epoch" else ""
                handles[textwrap.fill(name, 70)] = axes.plot(
                    *line.T, color=f"C{place}", linestyle=style, marker=marker, linewidth=1.2
                )[0]
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        figure.legend(list(handles.values()), list(handles), loc="outside lower center")


def write_side_by_side(
    trials: Trials, samples: Sequence[Sample], stratum: Stratum, folder: Path
) -> None:
    """Draw each row's first run on pictures that are chosen by their labels alone."""
    ranked = sorted(filter(stratum.count, samples), key=stratum.count, reverse=True)
    shown = ranked[:: max(1, len(ranked) // _EXAMPLES)][:_EXAMPLES]
    names = list(trials)[:MOST_SIDE_BY_SIDE]
    size = max(2.7 * len(names), 6), 2.7 * len(shown) + 1
    with chart(folder / f"{stratum.name}.jpg", *size) as figure:
        figure.suptitle(
            f"{stratum.name.capitalize()}: {stratum.meaning}\nyellow: true, blue: found"
        )
        panels = figure.subplots(len(shown), len(names), squeeze=False)
        for line, sample in zip(panels, shown, strict=True):
            left, top, right, bottom = _view(sample, stratum)
            scale = min(1, _SHOWN_PIXELS / max(right - left, bottom - top))
            pixels = read_picture(sample.image, scale)
            line[0].set_ylabel(sample.image.name[-28:], fontsize=8)
            for axes, name in zip(line, names, strict=True):
                axes.imshow(pixels, extent=(0, sample.width, sample.height, 0))
                axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
                draw_boxes(axes, sample.boxes, TRUE_COLOUR)
                draw_boxes(axes, _kept_boxes(trials[name], sample), FOUND_COLOUR)
        for axes, name in zip(panels[0], names, strict=True):
            axes.set_title(textwrap.fill(name, 32), fontsize=9)


def _view(sample: Sample, stratum: Stratum) -> list[float]:
    """Return the whole picture for a stand, or the part around one crown for a size."""
    size = np.array([sample.width, sample.height])
    if np.isinf(stratum.sides).all():
        return [0, 0, *size.tolist()]
    box = sample.boxes[stratum.fits(sample.boxes)][0]
    span = np.minimum(_CROWNS_ACROSS * (box[2:] - box[:2]).max(), size)
    corner = np.clip(centres(box) - span / 2, 0, size - span)
    return [*corner.tolist(), *(corner + span).tolist()]


def _kept_boxes(trials: Sequence[Trial], sample: Sample) -> np.ndarray:
    """Return the boxes to draw. With no threshold, take as many as there are true boxes."""
    trial = next(trial for trial in trials if sample in trial.samples)
    found = trial.found[trial.samples.index(sample)]
    if trial.threshold is None:
        return found.boxes[np.argsort(-found.scores)[: len(sample.boxes)]]
    return found.boxes[found.scores >= trial.threshold]
