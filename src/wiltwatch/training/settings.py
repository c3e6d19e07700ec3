"""What a user can set for a training run. Importing this needs no torch."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.inference.card import Model

FEWEST_VAL_LABELS = 20
"""With fewer, val is too small to score: one label would move a figure by over five points."""
CHOICES = {
    "optimizer": ("adamw", "adam", "sgd"),
    "schedule": ("cosine", "step", "halving", "constant"),
    "box_loss": ("ciou", "giou"),
}
_RANGES = {
    "resolution": (1e-5, 1e4),
    "scale": (0.01, 4),
    "crop": (64, 2048),
    "batch": (2, 4096),
    "epochs": (1, 10**6),
    "steps": (1, 10**8),
    "rate": (1e-8, 1),
    "momentum": (0.01, 0.9999),
    "weight_decay": (0, 1),
    "patience": (0, 10**6),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Augmentation:
    """The strength of each augmentation; 0 turns it off. Chances are from 0 to 1."""

    zoom: float = 0.25
    """Scale varies by up to e to this power, either way."""
    stretch: float = 0.1
    rotate: float = 0.2
    """Chance of turning by any angle."""
    flip: bool = True
    """Mirror and turn by right angles."""
    mosaic: float = 0.15
    hue: float = 5.0
    """Degrees."""
    saturation: float = 0.4
    value: float = 0.3
    contrast: float = 0.3
    cast: float = 0.07
    """Gain of each colour band, as between two flights."""
    blur: float = 0.4
    sharpen: float = 1.2
    noise: float = 3.0
    """Largest standard deviation, in grey levels."""

    def __post_init__(self) -> None:
        for name in (column.name for column in fields(self)):
            value = getattr(self, name)
            most = math.inf if name in ("hue", "noise") else 2
            if not isinstance(value, int | float) or not 0 <= value <= most:
                raise WiltwatchError(f"Augmentation {name} is {value!r}. Give 0 to {most}.")


@dataclass(frozen=True)
class TrainSettings:
    """Training settings. One left as None comes from the recipe, the starting model or the data."""

    architecture: str | None = None
    attention: str | None = None
    backbone: str | None = None
    """A timm network, whose pretrained weights are downloaded; or `plain` for a U-Net's own."""
    options: dict[str, Any] = field(default_factory=dict)
    """Further arguments of the architecture."""
    recipe: str | None = None
    start: "Model | str | Path | None" = None
    """A model to fine-tune. The default networks start from a bundled one unless told otherwise."""
    scratch: bool = False
    """Start from random weights."""
    teacher: "Model | str | Path | None" = None
    """A larger model of the same architecture, classes and scale, to learn from as well."""
    look_alikes: tuple[str, ...] = ()
    """Classes that are learnt, but left out of surveys' trees and counts."""
    resolution: float | None = None
    """Metres a pixel of the data set's pictures."""
    scale: float | None = None
    """Pictures are resized by this before the network sees them."""
    crop: int | None = None
    batch: int | None = None
    epochs: int | None = None
    steps: int | None = None
    """The length of the run in batches, in place of `epochs`."""
    optimizer: str | None = None
    rate: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    schedule: str | None = None
    box_loss: str | None = None
    patience: int = 10
    """Stop after this many validations without a gain; 0 never stops early."""
    seed: int = 0
    augmentation: Augmentation = Augmentation()
    device: str | None = None
    mixed_precision: bool = True
    credit: str = ""
    """The source and terms of the training data, for the card."""
    notes: str = ""
    bands: tuple[str, ...] = ()
    """A name for each band of the pictures, if their own names are missing or wrong."""
    inputs: tuple[str, ...] = ()
    """The bands and indices that the network takes; by default every band."""
    weights: str | Path | None = None
    """A local copy of the pretrained backbone, in place of a download."""
    targets: tuple[str, ...] = ()
    """The diseased classes. All others are then look-alikes."""
    healthy: tuple[str, ...] = ()
    """The classes of healthy trees or forest, which are look-alikes too."""
    balance: bool = True
    """Draw the classes of chips equally often, by label shuffling."""
    data: str | Path | None = None
    """Another data set whose train split to use, such as one with synthesized tiles."""

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise WiltwatchError(f"{name} is {value:g}. Give {least:g} to {most:g}.")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None and value.lower() not in choices:
                raise WiltwatchError(f"There is no {name} {value!r}. Use {', '.join(choices)}.")
        if self.epochs and self.steps:
            raise WiltwatchError("Give the length of the run in epochs or in steps, not both.")
        if self.scratch + bool(self.start) + bool(self.weights) > 1:
            raise WiltwatchError("Give either --from, --weights or --scratch, not both.")
