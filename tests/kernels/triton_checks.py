"""Run as a program, since Triton reads TRITON_INTERPRET once, when it is imported."""

import sys

import torch
import triton
from scan_reference import assert_matches_loop, random_arguments
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from wiltwatch.kernels.scan import gpu
from wiltwatch.networks import scan_cuda

SIZES = {"cells", "chunks", "width", "channels", "rank", "states"}
HALVES = {"values", "signal", "selection", "d_out"}


def interpret():
    """Several chunks with a ragged end; then several images, blocks and a padded state."""
    scan_cuda.chunk_length = lambda cells: 4
    for shape in [(1, 2, 5, 3, 2, 1), (2, 3, 1, 33, 1, 3)]:
        tensors = random_arguments(*shape)
        plain = [tensor.detach() for tensor in tensors]
        result = scan_cuda.forward(plain)
        assert_matches_loop(tensors, result, lambda d, plain=plain: scan_cuda.backward(plain, d))
        print("matched")


def build():
    """Compile for an H100. A launch makes a constant of any size that is 1, so do that too."""
    for name in ["summarise", "carry", "forward", "backward"]:
        kernel = getattr(gpu, name)
        for options in [
            {"GRADIENT": False, "PADDED": 1, "states": 1, "chunks": 1, "cells": 1, "width": 1},
            {"GRADIENT": True, "PADDED": 16},
        ]:
            options |= {"CHUNK": 64, "BLOCK": scan_cuda.BLOCK}
            constants = {key: options[key] for key in kernel.arg_names if key in options}
            kinds = dict.fromkeys(HALVES, "*bf16") | dict.fromkeys(SIZES, "i32")
            kinds |= dict.fromkeys(constants, "constexpr")
            signature = {key: kinds.get(key, "*fp32") for key in kernel.arg_names}
            source = ASTSource(kernel, signature, constants)
            built = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 1})
            assert built.asm["cubin"]
            print("built")


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"interpret": interpret, "build": build}[sys.argv[1]]()
