"""A survey drawn as a map with Matplotlib."""

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from PIL import Image

from wiltwatch.core.drawing import class_colour, new_axes
from wiltwatch.store.records import Picture

if TYPE_CHECKING:
    from wiltwatch.store.tree_layer import TreeLayer


def plot_survey(
    trees: "TreeLayer", coverage: shapely.Geometry, overview: Picture | None, ax: Axes | None
) -> Axes:
    """Draw the trees over the overview picture and the edge of the searched ground."""
    ax = ax or new_axes()
    if overview:
        west, south, east, north = overview.bounds
        ax.imshow(np.array(Image.open(BytesIO(overview.jpeg))), extent=(west, east, south, north))
    ax.add_collection(_rings(coverage, "grey"))
    for number, name in enumerate(sorted(set(trees.classes))):
        own, colour = trees[trees.classes == name], class_colour(number)
        ax.add_collection(_rings(own.outlines, colour))
        # In a large survey an outline is smaller than a pixel, so each tree also gets a dot.
        label = f"{name} ({len(own):,})".replace("$", r"\$")
        east_north = own.centres()
        ax.scatter(east_north[:, 0], east_north[:, 1], s=6, color=colour, label=label)
    if len(trees):
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, facecolor="darkgrey")
    ax.autoscale_view()
    ax.set(aspect="equal", xlabel="East (m)", ylabel="North (m)")
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(nbins=5)
    return ax


def _rings(polygons: shapely.Geometry | np.ndarray, colour: str) -> LineCollection:
    rings = shapely.get_rings(shapely.get_parts(polygons))
    return LineCollection(list(map(shapely.get_coordinates, rings)), colors=colour, linewidths=1)
