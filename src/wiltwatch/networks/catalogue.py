"""The architectures by name. Listing them needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.tasks import Task

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
RESNET = "resnet18.a1_in1k"
PLAIN = "plain"
"""In place of a backbone, U-Net's own encoder."""
TORCHVISION = "torchvision/"
_WIDTHS = {"width": 256, "states": 64}
"""The most of each option that multiplies a network's memory."""


@dataclass(frozen=True)
class Architecture:
    """A kind of network."""

    name: str
    task: Task
    parameters: int
    """With one class, RGB and default options."""
    summary: str
    home: str
    """Its module and class."""
    pretrained: str | None = None
    """The ImageNet weights that choosing it asks for: timm's name, or torchvision's."""


_TIMM = "classifiers.TimmClassifier"
_SQUEEZENET = f"{TORCHVISION}squeezenet1_1"
_ROWS: list[tuple] = [
    ("mobile", "detect", 340_293, "Small and fast; the default for boxes", "mobile.Mobile"),
    ("mamba", "detect", 5_893_565, "State-space backbone and neck", "mamba.Mamba"),
    ("yolov5s", "detect", 7_063_542, "YOLOv5s with anchors", "yolov5.YoloV5s"),
    ("yolov5s-hybrid", "detect", 7_063_851, "With hybrid attention", "yolov5.YoloV5sHybrid"),
    ("unet", "segment", 380_994, "The default for masks", "unet.UNet"),
    ("mga-unet", "segment", 387_397, "With attention on the skips", "unet.MgaUNet"),
    (
        "light-classifier",
        "classify",
        2_783_041,
        "The default for chips",
        "classifiers.LightClassifier",
    ),
    ("squeezenet", "classify", 723_009, "SqueezeNet 1.1", "squeezenet.SqueezeNet", _SQUEEZENET),
    (
        "bypass-squeezenet",
        "classify",
        663_185,
        "With shortcuts, pruned",
        "squeezenet.BypassSqueezeNet",
        _SQUEEZENET,
    ),
    ("slim-squeezenet", "classify", 340_193, "With Slim modules", "squeezenet.SlimSqueezeNet"),
    (
        "alexnet",
        "classify",
        57_007_937,
        "From torchvision",
        "classifiers.AlexNet",
        f"{TORCHVISION}alexnet",
    ),
    (
        "googlenet",
        "classify",
        5_600_929,
        "From torchvision",
        "classifiers.GoogLeNet",
        f"{TORCHVISION}googlenet",
    ),
    (
        "resnet18",
        "classify",
        11_177_025,
        "From timm, like any other of its models",
        _TIMM,
        "resnet18",
    ),
    ("vgg16", "classify", 134_264_641, "From timm", _TIMM, "vgg16"),
]
ARCHITECTURES = {row[0]: Architecture(*row) for row in _ROWS}


def find_architecture(name: str) -> Architecture:
    """Look a name up, in any letter case. Any model in timm is a classifier."""
    name = name.lower().replace("resnet-", "resnet")
    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    if is_timm_model(name):
        return Architecture(name, "classify", 0, "From timm", _TIMM, name)
    raise WiltwatchError(
        f"There is no architecture {name!r}. Use {', '.join(ARCHITECTURES)} or a model in timm."
    )


def is_timm_model(name: str) -> bool:
    """Tell whether timm has this model. Hub names do not count, as timm would fetch them."""
    import timm

    return ":" not in name and timm.is_model(name)


def create_network(
    name: str, classes: int, options: dict[str, Any], bands: Sequence[str] = RGB
) -> Any:
    """Build an architecture with random weights. It has `strides` and `multiple`."""
    import inspect

    from wiltwatch.networks.inputs import change_bands

    architecture = find_architecture(name)
    module, _, kind = architecture.home.partition(".")
    build = getattr(import_module(f"wiltwatch.networks.{module}"), kind)
    fixed = {"backbone": architecture.name} if architecture.home == _TIMM else {}
    known = [key for key in list(inspect.signature(build).parameters)[1:] if key not in fixed]
    if unknown := [option for option in options if option not in known]:
        raise WiltwatchError(f"{name} has no option {unknown[0]!r}. It has {', '.join(known)}.")
    try:
        for key in _WIDTHS.keys() & options.keys():
            if options[key] is not None and not 1 <= options[key] <= _WIDTHS[key]:
                raise ValueError(f"{key} must be from 1 to {_WIDTHS[key]}")
        network = build(classes, **fixed, **options)
        change_bands(network, RGB, bands)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise WiltwatchError(f"{name} cannot be built with {options}: {error}") from error
    return network
