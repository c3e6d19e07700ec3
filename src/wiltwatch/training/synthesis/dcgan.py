"""Train a DCGAN on crops of plants, with each one's mask as a further channel."""

import copy

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from wiltwatch.core.progress import Progress, silent
from wiltwatch.imagery.io.resize import resize
from wiltwatch.networks.dcgan import LATENT, discriminator, generator
from wiltwatch.training.synthesis.crops import Crops

BATCH = 64
_NOISE, _SHADE, _AVERAGE = 0.03, 0.05, 0.995


def generate(
    real: Crops,
    count: int,
    steps: int,
    seed: int,
    device: torch.device,
    progress: Progress = silent,
) -> Crops:
    """Learn from `real`, and return `count` new crops of the same size and units."""
    window = real.window
    side = 32 if window <= 32 else 64 if window <= 96 else 128
    low, high = np.percentile(real.pixels[:: len(real) // 500 + 1], [0.1, 99.8], axis=(0, 1, 2))
    middle, half = np.float32((low + high) / 2), np.float32(np.maximum(high - low, 1e-3) / 2)
    stacked = []
    for pixels, mask in zip(real.pixels, real.masks, strict=True):
        # No generator can draw a hard edge, so one would give every real crop away.
        soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.7 * window / side)
        planes = np.dstack([((pixels - middle) / half).clip(-1, 1), 1.8 * soft - 0.9])
        stacked.append(resize(planes, side, side))
    examples = torch.from_numpy(np.stack(stacked)).permute(0, 3, 1, 2).contiguous().to(device)
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        torch.manual_seed(seed)
        network = train_gan(examples, steps, progress)
        with torch.no_grad():  # in training mode: averaged weights have no running statistics
            batches = [network(_noise(device)).cpu() for _ in range(-(-count // BATCH))]
    drawn = torch.cat(batches)[:count].permute(0, 2, 3, 1).numpy()
    drawn = np.stack([resize(np.ascontiguousarray(one), window, window) for one in drawn])
    return Crops(drawn[..., :-1] * half + middle, drawn[..., -1] > 0)


def train_gan(examples: Tensor, steps: int, progress: Progress = silent) -> nn.Module:
    """Return a generator of (n, channels, side, side) like `examples`. No step waits on a GPU.

    Two departures from DCGAN steady it on few crops: the discriminator sees real and generated
    ones alike through `_disturb`, and the generator returned is a running average.
    """
    device, (_, channels, side, _) = examples.device, examples.shape
    maker, judge = (build(channels, side).to(device) for build in (generator, discriminator))
    average = copy.deepcopy(maker).requires_grad_(False)
    weights, averaged = tuple(maker.parameters()), tuple(average.parameters())
    improve_maker, improve_judge = (
        torch.optim.Adam(network.parameters(), 2e-4, (0.5, 0.999), fused=device.type == "cuda")
        for network in (maker, judge)
    )
    for step in range(steps):
        real = _turn(examples[torch.randint(len(examples), (BATCH,), device=device)])
        shift = torch.randint(-side // 8, side // 8 + 1, (2,)).tolist()  # drawn on the host
        real, fake = _disturb(real, shift), _disturb(maker(_noise(device)), shift)
        improve_judge.zero_grad()
        (softplus(-judge(real)) + softplus(judge(fake.detach()))).mean().backward()
        improve_judge.step()
        improve_maker.zero_grad()
        softplus(-judge(fake)).mean().backward(inputs=weights)
        improve_maker.step()
        with torch.no_grad():
            torch._foreach_lerp_(averaged, weights, 1 - min(_AVERAGE, step / (step + 20)))
        progress("Training the DCGAN", step + 1, steps)
    return average


def _noise(device: torch.device) -> Tensor:
    return torch.randn(BATCH, LATENT, 1, 1, device=device)


def _turn(crops: Tensor) -> Tensor:
    """Give each crop one of its eight flips and quarter turns."""
    coins = torch.rand(3, len(crops), 1, 1, 1, device=crops.device) < 0.5
    crops = torch.where(coins[0], crops.flip(2), crops)
    crops = torch.where(coins[1], crops.flip(3), crops)
    return torch.where(coins[2], crops.transpose(2, 3), crops).contiguous()


def _disturb(crops: Tensor, shift: list[int]) -> Tensor:
    """Shift, shade and add noise, so that the discriminator cannot learn crops by heart."""
    shade = torch.randn(len(crops), 1, 1, 1, device=crops.device)
    noisy = crops.add(torch.randn_like(crops), alpha=_NOISE).add(shade, alpha=_SHADE)
    return noisy.roll(shift, (2, 3))
