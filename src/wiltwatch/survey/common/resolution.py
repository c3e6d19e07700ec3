"""The ground resolution at which a model sees a mosaic."""

from wiltwatch.inference.card import Card

USUAL_CROWN = 4.0
PLAUSIBLE_CROWNS = (2.5, 6.5)
"""Widths in metres."""
PLAUSIBLE_REGIONS = (0.5, 25.0)
"""A region of a mask may be one branch, or several crowns."""


def zoom(card: Card) -> float:
    """Return how far a window is enlarged for the network, so that the mosaic need not be."""
    if card.task == "detect" or card.scale <= 1:
        return 1
    return card.scale if card.task == "classify" else int(card.scale)


def guess_resolution(card: Card, imagery: float) -> tuple[float, str]:
    """Judge the resolution of a model's training pictures from its crown sizes, and say how.

    They were most likely cut from imagery like this, unless that makes its crowns implausible.
    """
    if card.task == "classify":
        return imagery, (
            "The model records no ground resolution. Its chips were taken to have this imagery's "
            f"pixels of {imagery:.3g} m. If that is wrong, give --model-resolution."
        )
    pixels = card.box_pixels[1]
    low, high = PLAUSIBLE_CROWNS if card.task == "detect" else PLAUSIBLE_REGIONS
    alike = low <= pixels * imagery <= high
    resolution = imagery if alike else USUAL_CROWN / pixels
    return resolution, (
        f"The model records no ground resolution. Its training pictures were taken to be "
        f"{resolution:.3g} m a pixel, which makes its crowns {pixels * resolution:.1f} m wide. "
        "If that is wrong, give --model-resolution."
    )
