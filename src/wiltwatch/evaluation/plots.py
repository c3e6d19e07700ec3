"""Curves, the confusion matrix and pictures of the worst mistakes."""

from pathlib import Path

import numpy as np

from wiltwatch.boxes import centres
from wiltwatch.evaluation.charts import FOUND_COLOUR, TRUE_COLOUR, chart, draw_boxes
from wiltwatch.evaluation.evaluate import Evaluation
from wiltwatch.evaluation.metrics import THRESHOLDS, Mistake, f_score
from wiltwatch.imagery.pictures import read_picture

_ROWS, _COLUMNS = 4, 6


def write_plots(evaluation: Evaluation, folder: Path) -> None:
    """Draw all five pictures."""
    _curves(evaluation, folder)
    _confusion(evaluation, folder / "confusion.png")
    _mistakes(evaluation.misses, "Misses, the least noticed first", folder / "misses.jpg")
    _mistakes(evaluation.alarms, "False alarms, the surest first", folder / "false-alarms.jpg")


def _curves(evaluation: Evaluation, folder: Path) -> None:
    matches, report = evaluation.matches, evaluation.report
    labels = matches.present()
    with chart(folder / "pr-curve.png", 6, 5) as figure:
        axes = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        lines = [
            axes.plot(np.linspace(0, 1, 101), matches.precision_by_recall(c))[0] for c in labels
        ]
        axes.legend(lines, [f"{name}, AP50 {s.ap50:.1%}" for name, s in report.classes.items()])
        axes.set_title(f"Precision and recall at IoU 0.5, {report.split} split")
        axes.grid(alpha=0.3)
    with chart(folder / "f1-curve.png", 6, 5) as figure:
        axes = figure.add_subplot(
            xlabel="Score threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02)
        )
        lines = [axes.plot(THRESHOLDS, f_score(*matches.rates(c, THRESHOLDS)))[0] for c in labels]
        lines.append(axes.axvline(report.threshold, color="grey", linestyle="--"))
        axes.legend(lines, [*report.classes, f"threshold {report.threshold:g}"])
        axes.set_title(f"F1 at IoU 0.5, {report.split} split")
        axes.grid(alpha=0.3)


def _confusion(evaluation: Evaluation, path: Path) -> None:
    counts, names = np.array(evaluation.report.confusion), [*evaluation.classes, "background"]
    side = min(4 + 0.4 * len(names), 24)
    with chart(path, side, side) as figure:
        axes = figure.add_subplot(xlabel="Found", ylabel="True", title="Boxes matched at IoU 0.5")
        axes.imshow(counts, cmap="Blues")
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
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
