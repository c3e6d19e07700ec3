"""A picture of a flight's footprints, strips and gaps."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as Outline

from wiltwatch.evaluation.charts import chart
from wiltwatch.flight.check.rules import Inspection
from wiltwatch.imagery.photos.flight import Flight

_GOOD, _BAD, _GAP = "#1f6fb2", "#d55e00", "#ffd92f"


def draw_flight(
    path: Path,
    flight: Flight,
    found: Inspection,
    faulty: Collection[Path],
    boundary: shapely.Geometry | None,
) -> None:
    """Draw north up, in metres from the first photo."""
    origin = flight.photos[0].pose.position[:2]
    points = np.array([photo.pose.position[:2] for photo in flight.photos]) - origin
    bad = np.array([photo.path in faulty for photo in flight.photos])
    with chart(path, 9, 9) as figure:
        axes = figure.add_subplot(aspect="equal", xlabel="metres east", ylabel="metres north")
        outlines = [shapely.get_coordinates(shape) - origin for shape in found.footprints]
        axes.add_collection(
            PolyCollection(
                outlines, facecolors=(_GOOD, 0.05), edgecolors=(_GOOD, 0.3), linewidths=0.4
            )
        )

        def patch(shape: Any, **style: Any) -> None:
            rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
            parts = (Outline(shapely.get_coordinates(r) - origin, closed=True) for r in rings)
            axes.add_patch(PathPatch(Outline.make_compound_path(*parts), **style))

        if len(found.gaps):
            patch(found.gaps, facecolor=_GAP, edgecolor="black", linewidth=0.5)
        if boundary is not None:
            patch(boundary, fill=False, linestyle="--")
        for number, strip in enumerate(found.strips, 1):
            colour = _BAD if bad[strip.rows].any() else _GOOD
            axes.plot(*points[strip.rows].T, color=colour, linewidth=1.5)
            axes.annotate(
                str(number), points[strip.rows[0]], tuple(-12 * strip.along), color=colour,
                textcoords="offset points", ha="center", va="center", weight="bold",
            )  # fmt: skip
        axes.plot(*points[~bad].T, ".", color=_GOOD, markersize=5)
        axes.plot(*points[bad].T, "x", color=_BAD)
        axes.autoscale()
        keys = [
            Line2D([], [], color=_GOOD, marker=".", label="good strip"),
            Line2D([], [], color=_BAD, label="fly again"),
            Line2D([], [], color=_BAD, marker="x", linestyle="", label="breaks a rule"),
            Patch(facecolor=_GAP, label="gap"),
        ]
        if boundary:
            keys.append(Line2D([], [], color="black", linestyle="--", label="boundary"))
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
