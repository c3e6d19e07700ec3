"""What a model finds in one picture, and how that is drawn."""

from collections import Counter
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wiltwatch.core.drawing import class_colour, new_axes
from wiltwatch.inference.inputs import InputPicture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOTEBOOK_SIDE = 1000
_MASK_OPACITY = 100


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
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    class_names: list[str]
    picture: InputPicture
    resolution: float | None = None
    probabilities: np.ndarray | None = None
    mask: np.ndarray | None = None

    @property
    def classes(self) -> np.ndarray:
        """The name of each box's class."""
        return np.array(self.class_names, object)[self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in Counter(self.classes).items())
        return f"<PictureResult: {counts or 'nothing found'}>"

    def draw(self) -> Image.Image:
        """Return the picture with the boxes, their scores and any mask drawn on it."""
        image = Image.fromarray(self.picture.colours()).copy()
        if self.mask is not None:
            for label in np.unique(self.labels).tolist():
                opacity = (self.mask == label + 1) * np.uint8(_MASK_OPACITY)
                image.paste(class_colour(label), mask=Image.fromarray(opacity))
        pen, thickness = ImageDraw.Draw(image), max(1, round(max(image.size) / 400))
        height = 8 + 2 * thickness
        font = ImageFont.load_default(height)
        for box, score, label in zip(self.boxes.tolist(), self.scores, self.labels, strict=True):
            colour, name, text = class_colour(label), self.class_names[label], f"{score:.2f}"
            if len(self.class_names) > 1:  # the font has only Latin letters
                text = f"{name if name.isascii() else f'class {label + 1}'} {text}"
            pen.rectangle(box, outline=colour, width=thickness)
            left = max(0, min(box[0], image.width - font.getlength(text)))
            corner = left, max(0, box[1] - height - thickness - 1)
            pen.text(corner, text, colour, font, stroke_width=1, stroke_fill="black")
        return image

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Show `draw` on these Matplotlib axes or on new ones, in the coordinates of `boxes`."""
        ax, image = ax or new_axes(), self.draw()
        ax.imshow(np.asarray(image), extent=(0, image.width, image.height, 0))
        return ax

    def _repr_png_(self) -> bytes:
        image, file = self.draw(), BytesIO()
        image.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        image.save(file, "PNG", compress_level=1)
        return file.getvalue()
