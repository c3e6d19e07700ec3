"""The selective scan as a plain loop in float64, and random arguments for it."""

import torch
from torch.nn import functional


def random_arguments(batch, height, width, channels, rank, states, seed=0):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=generator)

    multiples = torch.arange(1.0, states + 1)[:, None]
    tensors = [
        normal(batch, height, width, channels),
        normal(batch, height, width, 4 * (rank + 2 * states)),
        normal(4, rank, channels),
        2 * normal(4, channels) - 2,
        -normal(4, states, channels).exp() * multiples,
        normal(channels),
    ]
    return [tensor.requires_grad_() for tensor in tensors]


def plain_scan(*tensors):
    signal, selection, weight, bias, rates, skip = (tensor.double() for tensor in tensors)
    _, height, width, _ = signal.shape
    rank, states = weight.shape[1], rates.shape[1]
    by_rows = [(y, x) for y in range(height) for x in range(width)]
    by_columns = [(y, x) for x in range(width) for y in range(height)]
    results = {(y, x): skip * signal[:, y, x] for y, x in by_rows}
    for k, route in enumerate([by_rows, by_columns, by_rows[::-1], by_columns[::-1]]):
        state = 0
        for y, x in route:
            low, write, read = selection[:, y, x].chunk(4, 1)[k].split([rank, states, states], 1)
            step = functional.softplus(low @ weight[k] + bias[k])[:, None]
            gain = write[..., None] * step * signal[:, y, x, None]
            state = (step * rates[k]).exp() * state + gain
            results[y, x] = results[y, x] + (read[..., None] * state).sum(1)
    return torch.stack([results[cell] for cell in by_rows], 1).view(signal.shape)


def assert_near(found, expected, tolerance=2e-5):
    """Compare within a share of the largest expected value."""
    margin = tolerance * max(float(expected.detach().abs().max()), 1e-3)
    torch.testing.assert_close(found.double(), expected.double(), rtol=0, atol=margin)


def assert_matches_loop(tensors, result, gradients_for, tolerance=2e-5):
    """Check a scan's result, and the gradients that `gradients_for(d_out)` gives."""
    expected = plain_scan(*tensors)
    assert_near(result, expected, tolerance)
    d_out = torch.randn(expected.shape, generator=torch.Generator().manual_seed(1))
    wanted = torch.autograd.grad(expected, tensors, d_out.double())
    for found, gradient in zip(gradients_for(d_out), wanted, strict=True):
        assert_near(found, gradient, tolerance)
