"""spread.png and spread.csv: where the new trees are, and how far from the earlier ones."""

import io
from pathlib import Path

import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from wiltwatch.field.spread import compass_points, nearest_earlier
from wiltwatch.store.records import OVERVIEW, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.tables import write_csv

_MARKS = {
    "not flown": ("s", "#999999"),
    "gone": ("X", "#0072b2"),
    "unchanged": ("o", "#f0e442"),
    "progressed": ("D", "#cc79a7"),
    "new": ("^", "#d7191c"),
}
_MOST_LINES = 3000


def write_spread(survey: Survey, trees: Trees, folder: Path) -> None:
    """Write the table and the map."""
    rows, sources, centres = *nearest_earlier(survey, trees), trees.centres()
    steps = centres[rows] - centres[sources]
    columns = (trees.ids[rows], trees.ids[sources], np.hypot(*steps.T).round(1))
    write_csv(
        folder / "spread.csv",
        ["id", "nearest_earlier_id", "metres", "direction"],
        zip(*(column.tolist() for column in columns), compass_points(steps), strict=True),
    )
    figure = Figure(figsize=(9, 9), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlabel="metres east", ylabel="metres north")
    origin = np.array(survey.coverage().bounds[:2])
    centres = centres - origin
    if overview := survey.picture(OVERVIEW):
        pixels = Image.open(io.BytesIO(overview.jpeg))
        pixels.thumbnail((1200, 1200))
        extent = (np.reshape(overview.bounds, (2, 2)) - origin).T.ravel()
        pale = pixels.point(lambda value: 90 + value * 165 // 255)
        axes.imshow(pale, extent=tuple(extent))
    for ring in shapely.get_rings(shapely.get_parts(survey.areas().outlines))[:_MOST_LINES]:
        axes.plot(
            *(shapely.get_coordinates(ring) - origin).T, "w", lw=0.8, scalex=False, scaley=False
        )
    if len(rows) <= _MOST_LINES:
        lines = np.stack([centres[sources], centres[rows]], axis=1)
        axes.add_collection(LineCollection(list(lines), colors="#222222", linewidths=0.8))
    size = float(np.clip(120 / np.sqrt(len(trees) + 1), 1, 9))
    for state, (marker, colour) in _MARKS.items():
        own = centres[trees.change == state]
        label = f"{state} ({len(own):,})"
        axes.plot(*own.T, marker, c=colour, ms=size, mec="k", mew=0.5 * (size > 4), label=label)
    own = centres[trees.field == "still standing"]
    label = f"recorded as felled, still standing ({len(own):,})"
    axes.plot(*own.T, "o", ms=size * 2.2, mfc="none", mec="k", mew=size / 6, label=label)
    axes.set_title(
        "Lines join each new tree to the nearest earlier one" * (len(rows) <= _MOST_LINES)
    )
    legend = figure.legend(loc="outside lower center", ncols=3, frameon=False, markerscale=8 / size)
    legend.legend_handles[-1].set(markersize=13, markeredgewidth=1.5)  # type: ignore[union-attr]
    figure.savefig(folder / "spread.png", dpi=130, pil_kwargs={"compress_level": 2})
