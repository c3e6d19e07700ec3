"""The ground resolution at which a model sees a mosaic."""

from wiltwatch.inference.card import Card

USUAL_CROWN = 4.0
PLAUSIBLE_CROWNS = (2.5, 6.5)
"""Widths in metres."""


def guess_resolution(card: Card, imagery: float) -> tuple[float, str]:
    """Judge the resolution of a model's training pictures from its crown sizes, and say how.

    They were most likely cut from imagery like this, unless that makes its crowns implausible.
    """
    pixels = card.box_pixels[1]
    alike = PLAUSIBLE_CROWNS[0] <= pixels * imagery <= PLAUSIBLE_CROWNS[1]
    resolution = imagery if alike else USUAL_CROWN / pixels
    return resolution, (
        f"The model records no ground resolution. Its training pictures were taken to be "
        f"{resolution:.3g} m a pixel, which makes its crowns {pixels * resolution:.1f} m wide. "
        "If that is wrong, give --resolution."
    )
