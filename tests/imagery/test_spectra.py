from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiltwatch import WiltwatchError
from wiltwatch.imagery.spectral.scaling import BandScaling

COUNTS = np.random.default_rng(0).integers((300, 2000), (1500, 6000), (500, 2)).astype(np.uint16)
SPECTRA = BandScaling.fit(COUNTS, ("red", "nir"), ("nir", "savi"))


def test_inputs_keep_their_depth_and_empty_ground_is_zero():
    inputs = SPECTRA.derive(np.uint16([[[1000, 4000], [1000, 4001], [0, 0]]]))[0]
    (_, top), (low, high) = SPECTRA.ranges.values()
    assert SPECTRA.white == 10_000
    assert inputs[0] == pytest.approx([255 * 4000 / top, 255 * (0.45 - low) / (high - low)], 1e-4)
    assert inputs[1, 0] > inputs[0, 0] and not inputs[2].any()


@given(st.lists(st.tuples(st.integers(0, 65535), st.integers(0, 65535)), min_size=1, max_size=9))
def test_inputs_are_finite_and_in_range(values):
    inputs = BandScaling.fit(COUNTS, ("red", "nir"), ("nir/r", "ndvi")).derive(np.uint16([values]))
    assert inputs.shape == (1, len(values), 2) and ((inputs >= 0) & (inputs <= 255)).all()


@pytest.mark.parametrize("gain", [1e-4, 255 / 10_000, 6.5])
def test_other_units_are_refused_but_other_light_is_not(gain):
    for light in (0.5, 1.8, (1, 0.05)):
        SPECTRA.check(COUNTS * light, Path("dull.tif"))
    with pytest.raises(WiltwatchError, match=r"other\.tif.*units differ"):
        SPECTRA.check(COUNTS * gain, Path("other.tif"))
