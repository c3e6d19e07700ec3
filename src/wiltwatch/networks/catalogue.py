"""The architectures by name. Listing them needs no torch."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.networks.detector import Detector

DEFAULT_ARCHITECTURE = "mobile"
DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


@dataclass(frozen=True)
class Architecture:
    """A kind of network."""

    name: str
    task: str
    parameters: int
    """With one class and default options."""
    summary: str
    home: str
    """Its module and class."""


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("mobile", "detect", 340_293, "Small and fast; the default", "mobile.Mobile"),
        Architecture("mamba", "detect", 5_893_565, "State-space backbone and neck", "mamba.Mamba"),
        Architecture("yolov5s", "detect", 7_063_542, "YOLOv5s with anchors", "yolov5.YoloV5s"),
        Architecture(
            "yolov5s-hybrid", "detect", 7_063_851, "With hybrid attention", "yolov5.YoloV5sHybrid"
        ),
    )
}


def find_architecture(name: str) -> Architecture:
    """Look a name up, in any letter case."""
    if name.lower() not in ARCHITECTURES:
        raise WiltwatchError(f"There is no architecture {name!r}. Use {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name.lower()]


def create_network(name: str, classes: int, options: dict[str, Any]) -> "Detector":
    """Build an architecture with random weights."""
    import inspect

    module, _, kind = find_architecture(name).home.partition(".")
    build = getattr(import_module(f"wiltwatch.networks.{module}"), kind)
    known = list(inspect.signature(build).parameters)[1:]
    if unknown := [option for option in options if option not in known]:
        raise WiltwatchError(f"{name} has no option {unknown[0]!r}. It has {', '.join(known)}.")
    try:
        return build(classes, **options)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise WiltwatchError(f"{name} cannot be built with {options}: {error}") from error
