"""Curves, the confusion matrix and pictures of the worst mistakes."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.charts import FOUND_COLOUR, TRUE_COLOUR, chart, draw_boxes
from wiltwatch.evaluation.metrics import THRESHOLDS, Mistake, f_score
from wiltwatch.geo.boxes import centres
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.inference.card import Model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.masks import suspicion
from wiltwatch.inference.pictures import read_inputs
from wiltwatch.inference.tiling import segment_picture

if TYPE_CHECKING:
    from wiltwatch.evaluation.boxes import Evaluation

_ROWS, _COLUMNS = 4, 6
_MASK_PANELS = 6
_RULES = {"iou": "at IoU 0.5", "centre": "by centre"}


def write_plots(evaluation: "Evaluation", folder: Path) -> None:
    """Draw a detector's curves, confusion matrix, misses and false alarms."""
    _curves(evaluation, folder)
    names = [*evaluation.classes, "background"]
    title = f"Boxes matched {_RULES[evaluation.report.match]}"
    write_confusion(evaluation.report.confusion, names, title, folder / "confusion.png")
    _mistakes(evaluation.misses, "Misses, the least noticed first", folder / "misses.jpg")
    _mistakes(evaluation.alarms, "False alarms, the surest first", folder / "false-alarms.jpg")


def _curves(evaluation: "Evaluation", folder: Path) -> None:
    matches, report = evaluation.matches, evaluation.report
    labels, rule = matches.present(), _RULES[report.match]
    with chart(folder / "pr-curve.png", 6, 5) as figure:
        axes = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        lines = [
            axes.plot(np.linspace(0, 1, 101), matches.precision_by_recall(c))[0] for c in labels
        ]
        axes.legend(lines, [f"{name}, AP {s.ap50:.1%}" for name, s in report.classes.items()])
        axes.set_title(f"Precision and recall {rule}, {report.split} split")
        axes.grid(alpha=0.3)
    with chart(folder / "f1-curve.png", 6, 5) as figure:
        axes = figure.add_subplot(
            xlabel="Score threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02)
        )
        lines = [axes.plot(THRESHOLDS, f_score(*matches.rates(c, THRESHOLDS)))[0] for c in labels]
        lines.append(axes.axvline(report.threshold, color="grey", linestyle="--"))
        axes.legend(lines, [*report.classes, f"threshold {report.threshold:g}"])
        axes.set_title(f"F1 {rule}, {report.split} split")
        axes.grid(alpha=0.3)


def write_confusion(rows: list[list[int]], names: list[str], title: str, path: Path) -> None:
    """Draw a confusion matrix. Each row is shaded by its own total."""
    counts = np.array(rows)
    shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4 + 0.4 * len(names), 24)
    with chart(path, side, side) as figure:
        axes = figure.add_subplot(xlabel="Found", ylabel="True", title=title)
        axes.imshow(shades, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shades[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)


def _mistakes(mistakes: list[Mistake], title: str, path: Path) -> None:
    shown = mistakes[: _ROWS * _COLUMNS]
    rows = max(1, -(-len(shown) // _COLUMNS))
    with chart(path, 2 * _COLUMNS, 2.15 * rows + 0.4) as figure:
        figure.suptitle(f"{title}: {len(shown)} of {len(mistakes)} (yellow: true, blue: found)")
        for place, mistake in enumerate(shown, 1):
            axes = figure.add_subplot(rows, _COLUMNS, place, xticks=[], yticks=[])
            middle, reach = centres(mistake.box), 1.5 * (mistake.box[2:] - mistake.box[:2]).max()
            left, top = np.maximum(middle - reach, 0).astype(int)
            right, bottom = (middle + reach + 1).astype(int)
            part = read_picture(mistake.sample.image)[top:bottom, left:right].copy()
            axes.imshow(part, extent=(left, left + part.shape[1], top + part.shape[0], top))
            draw_boxes(axes, mistake.sample.boxes, TRUE_COLOUR)
            draw_boxes(axes, mistake.found.boxes, FOUND_COLOUR)
            axes.set_title(f"{mistake.sample.image.name[-22:]}  {mistake.score:.2f}", fontsize=8)


def write_wrong_chips(
    samples: Sequence[Sample], pairs: np.ndarray, classes: list[str], path: Path
) -> None:
    """Draw chips that got another class, spread over the kinds of mistake."""
    true, found = np.divmod(pairs, len(classes))
    wrong = sorted(np.flatnonzero(true != found).tolist(), key=lambda i: pairs[i])
    shown = wrong[:: max(1, -(-len(wrong) // (_ROWS * _COLUMNS)))]
    rows = max(1, -(-len(shown) // _COLUMNS))
    with chart(path, 2 * _COLUMNS, 2.4 * rows + 0.4) as figure:
        figure.suptitle(f"Wrong classes: {len(shown)} of {len(wrong)}")
        for place, index in enumerate(shown, 1):
            axes = figure.add_subplot(rows, _COLUMNS, place, xticks=[], yticks=[])
            axes.imshow(read_picture(samples[index].image))
            words = f"{classes[true[index]][:24]}\ncalled {classes[found[index]][:20]}"
            axes.set_title(words, fontsize=8)


def write_masks(
    models: Mapping[str, tuple[Model, float]],
    samples: Sequence[Sample],
    resolution: float | None,
    path: Path,
) -> None:
    """Outline true and found diseased ground on the first pictures; a column for each model."""
    shown = samples[: _MASK_PANELS if len(models) == 1 else 3]
    columns = len(models) if len(models) > 1 else min(3, len(shown))
    rows = -(-len(shown) * len(models) // columns)
    with chart(path, 4 * columns, 4.1 * rows + 0.4) as figure:
        figure.suptitle("yellow: true, blue: found")
        for column, (name, (model, threshold)) in enumerate(models.items()):
            card, engine = model.card, open_engine(model, 1)
            for row, sample in enumerate(shown):
                size = sample.width, sample.height
                scale = card.picture_scale(*size, resolution)
                pixels = read_inputs(card, sample.image, scale, sample.bands)
                found = suspicion(segment_picture(engine, card, pixels, size), card) >= threshold
                true = np.isin(sample.mask(), np.add(card.targets, 1))
                place = row * len(models) + column + 1
                axes = figure.add_subplot(rows, columns, place, xticks=[], yticks=[])
                axes.imshow(read_picture(sample.image))
                for mask, colour in ((true, TRUE_COLOUR), (found, FOUND_COLOUR)):
                    if mask.any() and not mask.all():
                        axes.contour(mask, [0.5], colors=colour, linewidths=0.7)
                axes.set_title(
                    f"{textwrap.fill(name, 60)}\n{sample.image.name[-40:]}".strip(), fontsize=8
                )
