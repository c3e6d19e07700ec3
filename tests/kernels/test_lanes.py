import numpy as np
from numba import njit

from wiltwatch.kernels.lanes import LANES, exp2, load, softplus, store


@njit
def apply_both(values, powers, softened):
    for at in range(0, len(values), LANES):
        store(powers, at, exp2(load(values, at)))
    softplus(values, softened, len(values) // LANES)


def both(values):
    values = np.asarray(values, np.float32)
    results = np.empty_like(values), np.empty_like(values)
    apply_both(values, *results)
    return values.astype(float), *results


def test_exp2_and_softplus_are_close_to_numpy():
    values, powers, softened = both(np.linspace(-60, 60, 300 * LANES))
    np.testing.assert_allclose(powers, 2**values, rtol=5e-7)
    np.testing.assert_allclose(softened, np.logaddexp(0, values), rtol=5e-6)


def test_extremes():
    _, powers, softened = both([-1e30, 0, np.nan, 1e6] * (LANES // 4))
    np.testing.assert_allclose(powers[:3], [0, 1, np.nan], rtol=0, atol=1e-37)
    np.testing.assert_allclose(softened[:4], [0, np.log(2), np.nan, 1e6], rtol=1e-6, atol=1e-37)
