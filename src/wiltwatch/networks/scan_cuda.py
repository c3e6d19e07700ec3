"""The selective scan on a GPU: torch works out the step sizes and Triton runs the recurrence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn import functional

from wiltwatch.kernels.routes import DIRECTIONS, check_shapes
from wiltwatch.kernels.scan import gpu

BLOCK = 32
"""Channels a program takes: one for each thread of its single warp."""


def forward(tensors: Sequence[Tensor]) -> Tensor:
    """Return the scan of `selective_scan`'s six arguments."""
    with _in_float32(tensors[0]):
        scan = _Scan(tensors)
        out = torch.empty_like(scan.steps)
        scan.launch(gpu.forward, scan.signal, scan.edges(scan.signal), out)
        return out.sum(dim=3).addcmul_(scan.signal, tensors[5]).to(scan.signal.dtype)


def backward(tensors: Sequence[Tensor], d_out: Tensor) -> list[Tensor]:
    """Return the gradient of each argument, given that of the result."""
    with _in_float32(d_out):
        scan, d_out = _Scan(tensors), d_out.contiguous()
        edges, d_edges = scan.edges(scan.signal), scan.edges(d_out, gradient=True)
        d_signal, d_steps = torch.empty_like(scan.steps), torch.empty_like(scan.steps)
        d_terms = edges.new_empty(*d_steps.shape[:4], scan.blocks, 2 * scan.states)
        d_rates = torch.empty_like(edges)
        outputs = d_signal, d_steps, d_terms, d_rates
        scan.launch(gpu.backward, scan.signal, edges, d_edges, d_out, *outputs)
        d_raw = d_steps.mul_(scan.steps.neg_().expm1_()).neg_()  # the softplus's slope
        d_low = torch.einsum("bhwkd,krd->bhwkr", d_raw, scan.weight)
        gradients = [
            d_signal.sum(dim=3).addcmul_(d_out, tensors[5]),
            torch.cat([d_low, d_terms.sum(dim=4)], dim=4).flatten(3),
            torch.einsum("bhwkr,bhwkd->krd", scan.low, d_raw),
            d_raw.sum(dim=(0, 1, 2)),
            d_rates.sum(dim=(0, 2)),
            (d_out.float() * scan.signal).sum(dim=(0, 1, 2)),
        ]
        return [g.to(t.dtype).contiguous() for g, t in zip(gradients, tensors, strict=True)]


def chunk_length(cells: int) -> int:
    """Return a chunk length that balances the two serial passes, in and over the chunks."""
    return 16 if cells <= 1024 else 32 if cells <= 4096 else 64


class _Scan:
    """One call's arguments, laid out for the kernels."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        check_shapes([tensor.shape for tensor in tensors])
        self.signal, self.selection = (tensor.contiguous() for tensor in tensors[:2])
        self.weight, bias, self.rates = (tensor.float().contiguous() for tensor in tensors[2:5])
        self.batch, height, width, self.channels = self.signal.shape
        rank, self.states = self.weight.shape[1], self.rates.shape[1]
        self.low = self.selection.unflatten(3, (DIRECTIONS, -1))[..., :rank].float()
        raw = torch.einsum("bhwkr,krd->bhwkd", self.low, self.weight).add_(bias)
        self.steps = functional.softplus(raw).contiguous()
        self.sizes = height * width, width, self.channels, rank, self.states
        self.chunk = chunk_length(height * width)
        self.chunks = triton.cdiv(height * width, self.chunk)
        self.blocks = triton.cdiv(self.channels, BLOCK)
        self.tile = {"PADDED": triton.next_power_of_2(self.states), "BLOCK": BLOCK, "num_warps": 1}

    def launch(self, kernel: Any, values: Tensor, *arrays: Tensor, **constants: bool) -> None:
        """Run a kernel on every chunk of every route."""
        given = values, self.steps, self.selection, self.rates
        grid = self.batch * DIRECTIONS * self.chunks, self.blocks
        kernel[grid](*given, *arrays, *self.sizes, CHUNK=self.chunk, **self.tile, **constants)

    def edges(self, values: Tensor, gradient: bool = False) -> Tensor:
        """Return the state that enters each chunk, or the gradient of the one that leaves it."""
        shape = self.batch, DIRECTIONS, self.chunks
        added, edges = (self.steps.new_empty(*shape, self.states, self.channels) for _ in range(2))
        spans = self.steps.new_empty(*shape, self.channels)
        self.launch(gpu.summarise, values, added, spans, GRADIENT=gradient)
        sizes = self.chunks, self.channels, self.states
        gpu.carry[self.batch * DIRECTIONS, self.blocks](
            added, spans, self.rates, edges, *sizes, GRADIENT=gradient, **self.tile
        )
        return edges


@contextmanager
def _in_float32(tensor: Tensor) -> Iterator[None]:
    """Turn autocast off, and make the tensor's card the one that Triton launches on."""
    with torch.autocast(tensor.device.type, enabled=False), torch.cuda.device_of(tensor):
        yield
