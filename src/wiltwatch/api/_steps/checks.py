"""Checks on arguments that several functions take."""

import os
from importlib.util import find_spec

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import check_resolution as check_resolution

EXTRAS = {
    "train": ("Training", ("torch", "torchvision", "timm", "safetensors", "onnx", "onnxscript")),
    "edge": ("An ONNX build", ("onnx", "onnxruntime")),
    "cluster": ("A survey on a cluster", ("dask", "distributed")),
}


def require_extra(name: str) -> None:
    """Refuse, with the command that installs it, where an extra of `EXTRAS` is missing."""
    if cure := missing_extra(name):
        raise WiltwatchError(f"{EXTRAS[name][0]} needs {cure}")


def missing_extra(name: str) -> str:
    """Return what an extra lacks and the command that installs it; nothing if it is whole."""
    missing = [module for module in EXTRAS[name][1] if find_spec(module) is None]
    if not missing:
        return ""
    if in_windows_bundle() and name == "train":
        return "a second download. Run wiltwatch's teaching setup, then start wiltwatch again."
    if in_windows_bundle():
        return f"the {name} extra, which only an install with pip can have."
    return (
        f"{', '.join(missing)}. Install the {name} extra: in the folder of wiltwatch's source, run "
        f'python -m pip install ".[{name}]"'
    )


def in_windows_bundle() -> bool:
    """Return whether this is the Windows installer's or the portable zip's Python, with no pip."""
    return "WILTWATCH_WINDOWS_BUNDLE" in os.environ
