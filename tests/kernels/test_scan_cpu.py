import os
import platform
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernels.scan_reference import assert_matches_loop, random_arguments

from wiltwatch.kernels.scan.cpu import scan_backward, scan_forward


def arrays_of(tensors):
    return [tensor.detach().numpy() for tensor in tensors]


def check(shape, threads=1, seed=0):
    tensors = random_arguments(*shape, seed=seed)
    arrays = arrays_of(tensors)
    assert_matches_loop(
        tensors,
        torch.from_numpy(scan_forward(arrays, threads)),
        lambda d_out: map(torch.from_numpy, scan_backward(arrays, d_out.numpy(), threads)),
    )


@given(
    shape=st.tuples(
        st.integers(1, 2),
        st.integers(1, 6),
        st.integers(1, 8),
        st.sampled_from([1, 32, 33, 64]),
        st.integers(1, 3),
        st.sampled_from([1, 3, 16]),
    ),
    threads=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_results_and_gradients_match_the_plain_loop(shape, threads, seed):
    check(shape, threads, seed)


def test_a_long_slow_decay_follows_the_geometric_series():
    length, step, rate = 20_000, 0.01, -0.1
    selection = np.zeros((1, 1, length, 12))
    selection[..., 1:3] = 1  # only the first direction writes and reads
    bias, rates = np.full((4, 1), np.log(np.expm1(step))), np.full((4, 1, 1), rate)
    arrays = np.ones((1, 1, length, 1)), selection, np.zeros((4, 1, 1)), bias, rates, np.zeros(1)
    expected = step * np.expm1(step * rate * np.arange(1, length + 1)) / np.expm1(step * rate)
    np.testing.assert_allclose(scan_forward(arrays).ravel(), expected, rtol=2e-4)


def test_the_states_are_never_all_held():
    arrays = arrays_of(random_arguments(1, 64, 64, 128, 1, 16))
    scan_backward(arrays, scan_forward(arrays))  # compiles
    tracemalloc.start()
    scan_backward(arrays, scan_forward(arrays))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays[0].nbytes * 16 * 4 / 8


def test_the_thread_keeps_its_subnormal_numbers():
    check((1, 2, 2, 4, 1, 1))
    assert (np.float32(1e-38) / np.float32(100)).view(np.int32) > 0


@pytest.mark.parametrize("which", range(6))
def test_shapes_that_do_not_fit_are_refused(which):
    arrays = arrays_of(random_arguments(1, 2, 2, 4, 1, 2))
    arrays[which] = arrays[which][..., 1:]
    with pytest.raises(ValueError, match="do not make a selective scan"):
        scan_forward(arrays)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
def test_code_for_avx2_gives_the_same(tmp_path):
    variables = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    program = "from kernels.test_scan_cpu import check; check((1, 5, 7, 40, 2, 3))"
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[1],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.rglob("*.nbc")), "the compiled code is cached"
