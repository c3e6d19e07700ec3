"""Which device trains, and in what precision."""

from functools import partial

import torch
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError


def choose_device(name: str | None) -> torch.device:
    """Return the named device; by default a CUDA card if there is one, or else the CPU."""
    name = (name or ("cuda" if torch.cuda.is_available() else "cpu")).lower()
    if name not in ["cpu", *_cards()]:
        raise WiltwatchError(f"There is no device {name!r}. Use {' or '.join(['cpu', *_cards()])}.")
    return torch.device(name)


def half_type(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that this device computes faster than float32, if there is one."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def keep_wide_depthwise_in_float(network: nn.Module) -> None:
    """Exempt depthwise kernels above 3x3 from CPU autocast.

    oneDNN has no fast bfloat16 gradient for them: they would take half of `mobile`'s step.
    """
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and max(layer.kernel_size) > 3:
            layer.forward = partial(_float_forward, layer)  # type: ignore[method-assign]


def _float_forward(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, features.float()).to(features.dtype)


def _cards() -> list[str]:
    count = torch.cuda.device_count()
    return ["cuda", *(f"cuda:{i}" for i in range(count))] if count else []
