"""Training batches of boxes: augmented crops of pictures that are kept on the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wiltwatch.boxes import centres
from wiltwatch.datasets.records import Sample
from wiltwatch.imagery.pictures import read_picture
from wiltwatch.threads import in_threads
from wiltwatch.training import augment
from wiltwatch.training.settings import Augmentation

HOST_CACHE_BYTES = 2 * 2**30
NEAR_A_BOX = 0.5
"""Share of the crops that are placed over a box; the rest fall anywhere."""


class BoxBatch(NamedTuple):
    """Images, with (batch, most, 4) boxes and (batch, most) labels; padding boxes are empty."""

    images: Tensor
    boxes: Tensor
    labels: Tensor
    class_weights: Tensor | None = None
    """How much more a box of each class counts in the loss."""


class Pictures:
    """Samples at the network's scale. As many as fit stay decoded on the device."""

    def __init__(self, samples: list[Sample], scales: list[float], device: torch.device) -> None:
        self.samples, self.scales, self.device = samples, scales, device
        room = (
            torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else HOST_CACHE_BYTES
        )
        sizes = [3 * s.width * s.height * k * k for s, k in zip(samples, scales, strict=True)]
        self._kept = list(in_threads(self._read, range(np.searchsorted(np.cumsum(sizes), room))))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Tensor:
        """Return (height, width, 3) bytes."""
        return self._kept[index] if index < len(self._kept) else self._read(index)

    def _read(self, index: int) -> Tensor:
        pixels = read_picture(self.samples[index].image, self.scales[index])
        return torch.from_numpy(pixels).to(self.device)


def box_batch(
    rng: np.random.Generator,
    pictures: Pictures,
    indices: list[int],
    size: int,
    strength: Augmentation,
) -> BoxBatch:
    """Cut one augmented crop, `size` pixels square, from each of the chosen pictures."""
    chosen = [pictures[index] for index in indices]
    views = augment.random_views(rng, len(indices), strength)
    places, rows = [], []
    for index, picture, view in zip(indices, chosen, views, strict=True):
        sample, extent = pictures.samples[index], np.array(picture.shape[1::-1])
        boxes = sample.boxes * np.tile(extent / (sample.width, sample.height), 2)
        at = _place_crop(rng, boxes, extent, np.linalg.norm(view, axis=1) * size / 2)
        places.append(at)
        rows.append(np.column_stack([augment.warp_boxes(boxes, view, at, size), sample.labels]))
    images = augment.warp_pixels(chosen, views, np.array(places), size)
    images = augment.jitter_detail(rng, augment.jitter_colour(rng, images, strength), strength)
    plan = augment.random_mosaics(rng, len(indices), size, strength.mosaic)
    images = augment.paste_mosaics(images, plan).contiguous(memory_format=torch.channels_last)
    kept = [np.vstack([augment.clip_boxes(rows[i], frame) for i, frame in parts]) for parts in plan]
    padded = np.zeros((len(kept), max(1, *map(len, kept)), 5), np.float32)
    for slots, found in zip(padded, kept, strict=True):
        slots[: len(found)] = found
    targets = torch.from_numpy(padded).to(pictures.device, non_blocking=True)
    return BoxBatch(images, targets[..., :4], targets[..., 4].long())


def _place_crop(
    rng: np.random.Generator, boxes: np.ndarray, extent: np.ndarray, half: np.ndarray
) -> np.ndarray:
    """Choose a crop's centre so that it lies mostly inside the picture."""
    inset = np.minimum(0.85 * half, extent / 2)
    if len(boxes) and rng.random() < NEAR_A_BOX:
        near = centres(boxes[rng.integers(len(boxes))]) + rng.uniform(-0.7, 0.7, 2) * half
        return np.clip(near, inset, extent - inset)
    return rng.uniform(inset, extent - inset)
