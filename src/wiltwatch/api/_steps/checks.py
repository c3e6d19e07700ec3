"""Checks on arguments that several functions take."""

import math
from importlib.util import find_spec

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.decode import MIN_SCORE

EXTRAS = {
    "train": ("Training", ("torch", "torchvision", "timm", "safetensors", "onnx", "onnxscript")),
    "edge": ("An ONNX build", ("onnx", "onnxruntime")),
    "cluster": ("A survey on a cluster", ("dask", "distributed")),
}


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


def check_scale(model: Model, resolution: float | None) -> None:
    """Refuse a resolution that is no length, or that the model cannot be adapted to."""
    check_resolution(resolution)
    if resolution and not model.card.resolution:
        raise WiltwatchError(
            f"{model.folder} records no ground resolution to adapt the pictures to. Leave out "
            "--resolution, or train with it."
        )


def require_extra(name: str) -> None:
    """Refuse, with the command that installs it, where an extra of `EXTRAS` is missing."""
    if cure := missing_extra(name):
        raise WiltwatchError(f"{EXTRAS[name][0]} needs {cure}")


def missing_extra(name: str) -> str:
    """Return what an extra lacks and the command that installs it; nothing if it is whole."""
    missing = [module for module in EXTRAS[name][1] if find_spec(module) is None]
    if not missing:
        return ""
    from wiltwatch.core.extras import install_command

    return f"{', '.join(missing)}. Install the {name} extra: {install_command(name)}"
