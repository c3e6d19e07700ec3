"""What a model finds in one picture, and how that is drawn."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wiltwatch.core.drawing import class_colour, new_axes
from wiltwatch.geo.boxes import centres
from wiltwatch.inference.card import Card
from wiltwatch.inference.crowns.ground import (
    unjudged_regions,
)
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers
from wiltwatch.inference.inputs import InputPicture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

READABLE_SIDE = 300
"""A smaller picture, such as a chip, is enlarged to make room for its labels."""
_NOTEBOOK_SIDE = 1000
_MASK_OPACITY = 100


class NetworkInput(NamedTuple):
    """A picture at the scale of the network that a card describes."""

    card: Card
    pixels: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class PictureResult:
    """What `Model.predict` finds. A notebook shows it as the picture with its boxes.

    A mask model gives a box around each diseased patch, and a chip model one around the picture.

    Attributes:
        boxes: (n, 4) xmin, ymin, xmax and ymax, in pixels from the top left corner.
        scores: (n,) scores from 0 to 1.
        labels: (n,) indices into `class_names`. `classes` gives the names themselves.
        class_names: All the model's classes.
        picture: The picture that was given.
        resolution: The metres a pixel that were given or read from the picture's tags, if any.
        probabilities: A chip model's (classes,), or a mask model's (classes, height, width).
        mask: A mask model's (height, width) bytes: 0 for background, 1 for the first class.
        seen: What the network was shown, which `stages` and `unjudged_share` are computed from.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    class_names: list[str]
    picture: InputPicture
    resolution: float | None = None
    probabilities: np.ndarray | None = None
    mask: np.ndarray | None = None
    seen: NetworkInput | None = None

    @property
    def stages(self) -> np.ndarray:
        """Each crown's stage: fading, red or grey. Empty text if the model tells no stages."""
        if not (self.seen and self.seen.card.crowns):
            return np.full(len(self), "", object)
        scale = np.divide(self.seen.pixels.shape[1::-1], self.picture.size)
        return stage_names(stage_numbers(self.seen.pixels, self.boxes * np.tile(scale, 2)))

    def unjudged_share(self) -> float:
        """Return how much of the picture the model cannot judge, such as autumn forest."""
        return float(self._unjudged.mean())

    def on_judged_ground(self) -> Self:
        """Return the same result without the boxes on ground that the model cannot judge."""
        cells = self._unjudged
        places = centres(self.boxes) / self.picture.size * cells.shape[::-1]
        columns, rows = np.minimum(places.astype(int), np.array(cells.shape[::-1]) - 1).T
        kept = ~cells[rows, columns]
        boxes, scores, labels = self.boxes[kept], self.scores[kept], self.labels[kept]
        return replace(self, boxes=boxes, scores=scores, labels=labels)

    @cached_property
    def _unjudged(self) -> np.ndarray:
        return unjudged_regions(*self.seen) if self.seen else np.zeros((1, 1), bool)

    @property
    def classes(self) -> np.ndarray:
        """The name of each box's class."""
        return np.array(self.class_names, object)[self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in Counter(self.classes).items())
        return f"<PictureResult: {counts or 'nothing found'}>"

    def draw(self, least_side: int = 0) -> Image.Image:
        """Return the picture with its boxes, scores and mask, enlarged if under `least_side` px."""
        image = Image.fromarray(self.picture.colours()).copy()
        if self.mask is not None:
            for label in np.unique(self.labels).tolist():
                opacity = (self.mask == label + 1) * np.uint8(_MASK_OPACITY)
                image.paste(class_colour(label), mask=Image.fromarray(opacity))
        zoom = max(1, math.ceil(least_side / max(image.size)))
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
        pen, thickness = ImageDraw.Draw(image), max(1, round(max(image.size) / 400))
        height = 8 + 2 * thickness
        font = ImageFont.load_default(height)
        rows = zip((self.boxes * zoom).tolist(), self.scores, self.labels, strict=True)
        for box, score, label in reversed(list(rows)):  # a detector's best box ends on top
            colour, name, text = class_colour(label), self.class_names[label], f"{score:.2f}"
            if len(self.class_names) > 1:  # the font has only Latin letters
                text = f"{name if name.isascii() else f'class {label + 1}'} {text}"
            width = font.getlength(text) + 2
            left, top = max(0, min(box[0], image.width - width)), max(0, box[1] - height - 2)
            pen.rectangle(box, outline=colour, width=thickness)
            pen.rectangle((left, top, left + width, top + height + 2), fill=colour)
            pen.text((left + 1, top), text, "black", font)
        return image

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Show `draw` on these Matplotlib axes or on new ones, in the coordinates of `boxes`."""
        ax, (width, height) = ax or new_axes(), self.picture.size
        ax.imshow(np.asarray(self.draw(READABLE_SIDE)), extent=(0, width, height, 0))
        return ax

    def _repr_png_(self) -> bytes:
        image, file = self.draw(READABLE_SIDE), BytesIO()
        image.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        image.save(file, "PNG", compress_level=1)
        return file.getvalue()
