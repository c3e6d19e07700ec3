"""The ground resolution at which a model sees a mosaic."""

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Card
from wiltwatch.tasks import Kind

USUAL_CROWN = 4.0
"""Its width in metres."""


def zoom(card: Card) -> float:
    """Return how far a window is enlarged for the network, so that the mosaic need not be."""
    return _zoom(card.kind, card.scale)


def training_resolution(kind: Kind, scale: float, working: float) -> float:
    """Return the metres a pixel of a model's training pictures, from a survey's `resolution`."""
    return working * scale / _zoom(kind, scale)


def _zoom(kind: Kind, scale: float) -> float:
    if kind.gives_boxes or scale <= 1:
        return 1
    return scale if kind.per_picture else int(scale)


def guess_resolution(card: Card, imagery: float) -> tuple[float, str]:
    """Judge the resolution of a model's training pictures from its crown sizes, and say how.

    They were most likely cut from imagery like this, unless that makes its crowns implausible.
    """
    if card.outside:  # its crown sizes are not known either
        raise WiltwatchError(card.outside.ask_for_resolution())
    if card.kind.plausible_metres is None:
        return imagery, (
            "The model records no ground resolution. Its chips were taken to have this imagery's "
            f"pixels of {imagery:.3g} m. If that is wrong, give --model-resolution."
        )
    pixels = card.box_pixels[1]
    low, high = card.kind.plausible_metres
    alike = low <= pixels * imagery <= high
    resolution = imagery if alike else USUAL_CROWN / pixels
    return resolution, (
        f"The model records no ground resolution. Its training pictures were taken to be "
        f"{resolution:.3g} m a pixel, which makes its crowns {pixels * resolution:.1f} m wide. "
        "If that is wrong, give --model-resolution."
    )
