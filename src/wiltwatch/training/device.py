"""Which device trains, and in what precision."""

from functools import partial

import torch
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.engines.fallback import warn_of_gpu
from wiltwatch.training.team import team_size


def choose_device(name: str | None) -> torch.device:
    """Return the named device; by default a CUDA card if one works, or else the CPU."""
    known = ["cpu", *_cards()]
    if name and name.lower() not in known:
        raise WiltwatchError(f"There is no device {name!r}. Use {' or '.join(known)}.")
    device = torch.device(name.lower() if name else "cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cpu" or team_size() > 1:  # a team's processes each take their own card
        return device
    try:
        _try_convolution(device)
    except RuntimeError as error:  # such as a card too old for this build of torch
        if name:
            cause = str(error).strip().partition("\n")[0]
            raise WiltwatchError(f"{name} cannot be used: {cause}. Use --device cpu.") from error
        warn_of_gpu(error)
        return torch.device("cpu")
    return device


def _try_convolution(device: torch.device) -> None:
    ones = torch.ones(1, 1, 3, 3, device=device)
    nn.functional.conv2d(ones, ones).item()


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
