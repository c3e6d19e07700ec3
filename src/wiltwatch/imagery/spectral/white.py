"""Which value is white. Files do not record it, and three jobs need three different answers.

A picture for an RGB model needs the white that a camera would have given it. A model of further
bands needs only a unit, which its card then keeps. An index needs true reflectance, or nothing.
"""

import numpy as np

_PICTURE_SCALES = (1, 255, 1023, 4095, 10_000, 16_383, 32_767, 65_535)
_RARER_SCALES = (100, 511, 2047, 8191)
"""Reflectance fills these as well, so they are tried only on values known to be a picture's."""
_LINEAR_WHITES = (0.25, 1, 25, 255, 2500, 10_000, 16_384, 65_535)
"""A quarter of each usual unit of reflectance, which exposes leaves as a camera does, and the
usual full scales of linear pictures. They lie far apart, so that similar ground gets the same."""
_UNITS = (1, 255, 10_000, 65_535)
_HIGHEST_REFLECTANCE = 2.0


def picture_white(top: float, rarer: bool = False) -> float:
    """Return the smallest full scale that holds a value: a usual one, or also a `rarer` one."""
    scales = _PICTURE_SCALES + (_RARER_SCALES if rarer else ())
    return float(min((scale for scale in scales if top <= 1.02 * scale), default=top))


def stretched_white(values: np.ndarray) -> float | None:
    """Return what 255 became, if the values are bytes that were multiplied by one factor."""
    levels = np.unique(values).astype(float)
    if not 32 <= len(levels) <= 256:
        return None
    steps = np.diff(levels)
    single = steps[steps < 1.5 * steps.min()]
    white = 255 * float(single.mean())
    return white if len(single) > 0.8 * len(steps) and levels[-1] <= 1.005 * white else None


def linear_white(brightest_leaf: float) -> float:
    """Return the white for linear values, such as reflectance, at which few leaves clip."""
    return next((w for w in _LINEAR_WHITES if brightest_leaf <= 1.5 * w), brightest_leaf)


def training_white(values: np.ndarray) -> float:
    """Return the value that a model's indices take for a reflectance of 1."""
    if values.dtype == np.uint8:
        return 255.0
    top = float(np.percentile(values, 99.9))
    return float(next((unit for unit in _UNITS if top <= 1.5 * unit), top))


def is_reflectance(values: np.ndarray) -> bool:
    """Tell whether values run from 0 to 1, rather than being counts."""
    return not values.size or bool(np.percentile(values, 90) <= _HIGHEST_REFLECTANCE)
