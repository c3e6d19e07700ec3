"""Augmentation of whole batches, on the device that trains.

Random numbers come from the caller's NumPy generator, so a step is the same on every device and
after a resume. Pixels are (batch, bands, height, width) floats from 0 to 255.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wiltwatch.geo.boxes import areas, centres
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.training.settings import Augmentation

MIN_VISIBLE = 0.3
"""A box that is cut to less than this share of its area is dropped."""
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def random_views(rng: np.random.Generator, count: int, strength: Augmentation) -> np.ndarray:
    """Return (count, 2, 2) matrices from offsets in a crop to offsets in its picture."""
    angle = rng.uniform(0, 2 * np.pi, count) * (rng.random(count) < strength.rotate)
    scale = np.exp(
        rng.uniform(-strength.zoom, strength.zoom, (count, 1))
        + rng.uniform(-strength.stretch, strength.stretch, (count, 2))
    )
    if strength.flip:
        angle += rng.integers(4, size=count) * np.pi / 2
        scale[:, 0] *= rng.choice([-1, 1], count)
    return _rotations(angle) * scale[:, None, :]


def warp_pixels(
    pictures: list[Tensor], views: np.ndarray, at: np.ndarray, size: int, mode: str = "bilinear"
) -> Tensor:
    """Cut a square crop around `at` from each (height, width, bands) picture; outside is black."""
    reach = np.abs(views).sum(axis=2) * size / 2 + 1
    sizes = np.array([picture.shape[1::-1] for picture in pictures])
    low = np.clip(at - reach, 0, sizes).astype(int)
    high = np.clip(at + reach + 1, 0, sizes).astype(int)
    extent = (high - low).max(axis=0)
    patches = pictures[0].new_zeros(len(pictures), extent[1], extent[0], pictures[0].shape[2])
    for patch, picture, (x0, y0), (x1, y1) in zip(patches, pictures, low, high, strict=True):
        patch[: y1 - y0, : x1 - x0] = picture[y0:y1, x0:x1]
    device = patches.device
    steps = torch.arange(size, device=device) + (1 - size) / 2
    linear = _tensor(views * 2 / extent[:, None], device)[:, None, None]
    origin = _tensor((at - low) * 2 / extent - 1, device)[:, None, None]
    grid = (origin + linear[..., 0] * steps[:, None]) + linear[..., 1] * steps[:, None, None]
    return functional.grid_sample(
        patches.permute(0, 3, 1, 2).float(), grid, mode, align_corners=False
    )


def flip_squares(rng: np.random.Generator, pixels: Tensor) -> Tensor:
    """Give each square image one of its eight flips and turns."""
    across, down, over = (
        _tensor(c, pixels.device) > 0.5 for c in rng.random((3, len(pixels), 1, 1, 1))
    )
    pixels = torch.where(across, pixels.flip(3), pixels)
    pixels = torch.where(down, pixels.flip(2), pixels)
    return torch.where(over, pixels.transpose(2, 3), pixels)


def shift_squares(rng: np.random.Generator, pixels: Tensor, share: float) -> Tensor:
    """Move each square image by up to a share of its side, mirroring it into the gap."""
    side = pixels.shape[2]
    reach = min(round(share * side), side - 1)
    padded = functional.pad(pixels, [reach] * 4, "reflect")
    corners = rng.integers(2 * reach + 1, size=(len(pixels), 2)).tolist()
    return torch.stack(
        [p[:, y : y + side, x : x + side] for p, (x, y) in zip(padded, corners, strict=True)]
    )


def warp_boxes(boxes: np.ndarray, view: np.ndarray, at: np.ndarray, size: int) -> np.ndarray:
    """Move boxes into a crop. Each is turned as the ellipse inside it, so that it stays tight."""
    inverse = np.linalg.inv(view)
    middle = (centres(boxes) - at) @ inverse.T + size / 2
    half = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (inverse**2).T)
    return np.hstack([middle - half, middle + half])


def clip_boxes(rows: np.ndarray, frame: tuple[int, int, int, int]) -> np.ndarray:
    """Clip rows that start with a box to a frame, and drop those that are mostly outside."""
    clipped = rows.copy()
    clipped[:, :4] = np.clip(rows[:, :4], frame[:2] * 2, frame[2:] * 2)
    return clipped[areas(clipped) > MIN_VISIBLE * areas(rows)]


Piece = tuple[int, tuple[int, int, int, int]]
"""A crop's index in the batch, and the frame that is taken from it."""


def random_mosaics(
    rng: np.random.Generator, count: int, size: int, chance: float
) -> list[list[Piece]]:
    """Plan each image of a batch as one whole crop, or as corners of four crops."""
    plan: list[list[Piece]] = [[(i, (0, 0, size, size))] for i in range(count)]
    for first in range(0, count - 3, 4):
        if rng.random() < chance:
            x, y = rng.integers(size // 4, 3 * size // 4, 2).tolist()
            frames = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
            for i in range(4):
                plan[first + i] = [(first + (i + k) % 4, frame) for k, frame in enumerate(frames)]
    return plan


def paste_mosaics(pixels: Tensor, plan: list[list[Piece]]) -> Tensor:
    """Assemble images or masks as `random_mosaics` planned."""
    pasted = torch.empty_like(pixels)
    for target, pieces in enumerate(plan):
        for source, (x0, y0, x1, y1) in pieces:
            pasted[target, :, y0:y1, x0:x1] = pixels[source, :, y0:y1, x0:x1]
    return pasted


def jitter_colour(
    rng: np.random.Generator,
    pixels: Tensor,
    strength: Augmentation,
    bands: Sequence[str | None] = RGB,
) -> Tensor:
    """Change hue, saturation, value, contrast and cast, as one colour matrix an image.

    Hue and saturation need red, green and blue. An index, which is None in `bands`, does not follow
    the light and gets only a cast.
    """
    count, lit = len(pixels), np.array([name is not None for name in bands])[:, None]

    def factor(spread: float, *shape: int) -> np.ndarray:
        return np.exp(rng.uniform(-spread, spread, (count, *shape)))

    chroma, mix = np.tile(np.eye(3), (count, 1, 1)), np.tile(np.eye(len(bands)), (count, 1, 1))
    turn = _rotations(np.radians(rng.uniform(-strength.hue, strength.hue, count)))
    chroma[:, 1:, 1:] = turn * factor(strength.saturation, 1, 1)
    if set(RGB) <= set(bands):
        at = np.array([bands.index(name) for name in RGB])
        mix[:, at[:, None], at] = np.linalg.inv(_TO_YIQ) @ chroma @ _TO_YIQ
    mix *= factor(strength.value, 1, 1) ** lit * factor(strength.cast, len(bands), 1)
    contrast = factor(strength.contrast, 1, 1) ** lit
    grey = (1 - contrast) * (lit.T @ mix) / max(1, lit.sum())
    flat = pixels.flatten(2)
    lift = _tensor(grey, pixels.device) @ flat.mean(dim=2, keepdim=True)
    return torch.baddbmm(lift, _tensor(mix * contrast, pixels.device), flat).view(pixels.shape)


def jitter_detail(rng: np.random.Generator, pixels: Tensor, strength: Augmentation) -> Tensor:
    """Blur or sharpen each image at random, and add noise."""
    count, bands, height, width = pixels.shape
    soft = np.outer([1, 2, 1], [1, 2, 1]) / 16
    same = np.pad([[1.0]], 1)
    amount = rng.uniform(-strength.blur, strength.sharpen, (count, 1, 1, 1))
    kernels = _tensor(np.repeat(same + amount * (same - soft), bands, axis=0), pixels.device)
    planes = pixels.reshape(1, count * bands, height, width)
    pixels = functional.conv2d(planes, kernels, padding=1, groups=count * bands).view_as(pixels)
    level = rng.uniform(-strength.noise, strength.noise, (count, 1, 1, 1)).clip(min=0)
    generator = torch.Generator(pixels.device).manual_seed(int(rng.integers(2**62)))
    grain = torch.randn(bands, height, width, generator=generator, device=pixels.device)
    return pixels.addcmul_(_tensor(level, pixels.device), grain).clamp_(0, 255)


def _rotations(angle: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array.astype(np.float32)).to(device, non_blocking=True)
