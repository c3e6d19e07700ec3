"""Checks on arguments that several functions take."""

import math
from importlib.util import find_spec

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Card
from wiltwatch.inference.decode import MIN_SCORE


def threshold_for(card: Card, threshold: float | None) -> float:
    """Return the threshold asked for, or else the model's own."""
    if threshold is None:
        return card.threshold
    if not 0 <= threshold <= 1:
        raise WiltwatchError(
            f"The threshold is {threshold:g}. Give a score from {MIN_SCORE} to 1; this model's "
            f"own is {card.threshold:g}."
        )
    return threshold


def check_resolution(resolution: float | None) -> None:
    """Refuse a ground resolution that is given but is no length."""
    if resolution is not None and not 0 < resolution < math.inf:
        raise WiltwatchError(f"The resolution is {resolution:g}. Give metres a pixel, such as 0.1.")


def require_training() -> None:
    """Refuse, with the cure, where only the base install is present."""
    needed = ("torch", "torchvision", "timm", "safetensors", "onnx", "onnxscript")
    if missing := [name for name in needed if find_spec(name) is None]:
        raise WiltwatchError(
            f"Training needs {', '.join(missing)}. In the folder that wiltwatch was installed "
            'from, run: python -m pip install ".[train]"'
        )
