"""What the `plot` methods of results share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# No green or brown, so that each stands out against a forest.
_COLOURS = ("#00e5ff", "#ffe600", "#ff40d0", "#ffffff", "#7c6bff", "#ff7a00")


def class_colour(number: int) -> str:
    """Return the colour in which a class is drawn."""
    return _COLOURS[number % len(_COLOURS)]


def new_axes() -> "Axes":
    """Return the axes of a new pyplot figure, which a notebook shows by itself."""
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, 8), layout="constrained")[1]
