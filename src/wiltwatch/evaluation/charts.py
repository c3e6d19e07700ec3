"""What every chart shares."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Rectangle

TRUE_COLOUR, FOUND_COLOUR = "#ffe600", "#00e5ff"
_CHINESE_FONTS = (
    "Microsoft YaHei",
    "PingFang SC",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "SimHei",
)


@contextmanager
def chart(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure, sized in inches, and save it. Names are drawn as they are written."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _CHINESE_FONTS if name in installed)]
    style = {"text.parse_math": False, "font.family": fonts}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(path)


def draw_boxes(axes: Axes, boxes: np.ndarray, colour: str) -> None:
    """Outline boxes over a picture."""
    for left, top, right, bottom in boxes:
        axes.add_artist(
            Rectangle((left, top), right - left, bottom - top, fill=False, color=colour)
        )
