"""Square plots of ground, which a person searches one at a time for trees that were missed."""

import numpy as np
import shapely

from wiltwatch.store.records import Event
from wiltwatch.store.survey import Survey

PLOT_METRES = 50
_PLOT_PIXELS = (200, 2500)
"""A plot is made larger or smaller where it would be fewer or more pixels across than this."""

Plot = tuple[int, int]
"""How many plots east and north of the CRS's origin its south-west corner lies."""


def plot_side(survey: Survey) -> float:
    """Return the side of this survey's plots, in metres."""
    least, most = (pixels * survey.settings.resolution for pixels in _PLOT_PIXELS)
    return float(f"{min(max(PLOT_METRES, least), most):.2g}")


def squares(plots: np.ndarray, side: float) -> np.ndarray:
    """Return the outlines of (n, 2) plots."""
    return shapely.box(*(np.hstack([plots, plots + 1]) * side).T)


def plots_under(points: np.ndarray, side: float) -> np.ndarray:
    """Return the plot of each of (n, 2) points."""
    return np.floor(points / side).astype(np.int64)


def all_plots(survey: Survey) -> np.ndarray:
    """Return every plot with ground in it that the model judged."""
    return plots_on(survey.coverage(), plot_side(survey))


def plots_on(ground: shapely.Geometry, side: float) -> np.ndarray:
    """Return the plots that hold some of this ground, row by row from the north, back and forth."""
    found = [np.empty((0, 2), np.int64)]
    for part in shapely.get_parts(ground):
        (west, south), (east, north) = plots_under(np.reshape(part.bounds, (2, 2)), side)
        grid = np.mgrid[west : east + 1, south : north + 1].reshape(2, -1).T
        shapely.prepare(part)
        # Shrunk a little, so that a plot which only touches the imagery's edge stays out.
        inner = shapely.box(*(np.hstack([grid + 1e-4, grid + 1 - 1e-4]) * side).T)
        found.append(grid[shapely.intersects(part, inner)])
    plots = np.unique(np.vstack(found), axis=0)
    columns, rows = plots.T
    return plots[np.lexsort((np.where(rows % 2, -columns, columns), -rows))]


def searched_event(survey: Survey, plot: Plot) -> Event:
    """Return the record that every tree to be found in a plot has been marked."""
    outline = squares(np.array([plot]), plot_side(survey))[0]
    return Event("searched", outline=outline, details={"plot": list(plot)})


def searched_plots(survey: Survey) -> set[Plot]:
    """Return the plots that have been searched."""
    return {tuple(event.details["plot"]) for event in survey.in_force("searched")}


def searched_ground(survey: Survey) -> shapely.Geometry:
    """Return the ground that has been searched."""
    return shapely.union_all([event.outline for event in survey.in_force("searched")])
