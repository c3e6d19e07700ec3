"""The four-direction selective scan, as one torch operator with its gradient."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor


@torch.library.custom_op("wiltwatch::selective_scan", mutates_args=())
def selective_scan(
    signal: Tensor,
    selection: Tensor,
    step_weight: Tensor,
    step_bias: Tensor,
    rates: Tensor,
    skip: Tensor,
) -> Tensor:
    """Sum four scans of a map, by rows, by columns and each of those backward, and a skip term.

    Along a route, from a state of 0, each cell does this in float32 (Gu and Dao 2023)::

        step = softplus(low @ step_weight + step_bias)
        state = exp(step * rates) * state + outer(write, step * signal)
        result = read @ state

    Args:
        signal: (batch, rows, columns, channels); the result has its shape and type.
        selection: (batch, rows, columns, 4 * (rank + 2 * states)): for each direction in turn,
            `low`, `write` and `read`, which the paper calls delta, B and C.
        step_weight: (4, rank, channels).
        step_bias: (4, channels).
        rates: (4, states, channels), negative: the paper's A.
        skip: (channels,): the share of the signal that is added to the result, the paper's D.
    """
    tensors = [signal, selection, step_weight, step_bias, rates, skip]
    if _has_triton(signal):
        from wiltwatch.networks import scan_cuda

        return scan_cuda.forward(tensors)
    from wiltwatch.kernels.scan.cpu import scan_forward

    result = scan_forward([_array(tensor) for tensor in tensors], torch.get_num_threads())
    return torch.from_numpy(result).to(signal)


@torch.library.custom_op("wiltwatch::selective_scan_backward", mutates_args=())
def _scan_backward(tensors: list[Tensor], d_out: Tensor) -> list[Tensor]:
    if _has_triton(d_out):
        from wiltwatch.networks import scan_cuda

        return scan_cuda.backward(tensors, d_out)
    from wiltwatch.kernels.scan.cpu import scan_backward

    arrays = [_array(tensor) for tensor in tensors]
    gradients = scan_backward(arrays, _array(d_out), torch.get_num_threads())
    return [torch.from_numpy(g).to(tensor) for g, tensor in zip(gradients, tensors, strict=True)]


def _has_triton(tensor: Tensor) -> bool:
    """Tell whether Triton is installed. Without it, a GPU's tensors are scanned on the CPU."""
    return tensor.is_cuda and find_spec("triton") is not None


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().float().numpy()


def _keep_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
    return tuple(_scan_backward(list(ctx.saved_tensors), d_out))


selective_scan.register_autograd(_gradients, setup_context=_keep_inputs)
selective_scan.register_fake(lambda signal, *others: signal.new_empty(signal.shape))
_scan_backward.register_fake(lambda tensors, d_out: [t.new_empty(t.shape) for t in tensors])
