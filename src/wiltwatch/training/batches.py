"""Training batches: augmented crops of pictures that are kept on the device."""

from collections.abc import Callable
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.records import Sample
from wiltwatch.geo.boxes import centres
from wiltwatch.imagery.io.resize import scaled_size
from wiltwatch.inference.card import Card
from wiltwatch.inference.pictures import read_inputs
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


class TrainingPictures:
    """Samples at the network's scale. As many as fit stay decoded on the device."""

    def __init__(
        self,
        samples: list[Sample],
        read: Callable[[Sample], np.ndarray],
        card: Card,
        device: torch.device,
    ) -> None:
        self.samples, self.card, self.device = samples, card, device
        self._read = lambda sample: torch.from_numpy(read(sample)).to(device)
        cuda = device.type == "cuda"
        room = torch.cuda.mem_get_info(device)[0] // 2 if cuda else HOST_CACHE_BYTES
        self._kept: list[Tensor] = []
        for picture in in_threads(self._read, samples):
            if (room := room - picture.nbytes) < 0:
                break
            self._kept.append(picture)

    @classmethod
    def inputs(cls, samples: list[Sample], card: Card, device: torch.device) -> Self:
        """Load the samples as a model with this card takes them."""

        def read(sample: Sample) -> np.ndarray:
            scale = card.picture_scale(sample.width, sample.height)
            return read_inputs(card, sample.image, scale, sample.bands)

        return cls(samples, read, card, device)

    @classmethod
    def masks(cls, pictures: "TrainingPictures") -> Self:
        """Load the masks of these pictures, each as one band."""

        def read(sample: Sample) -> np.ndarray:
            scale = pictures.card.picture_scale(sample.width, sample.height)
            size = scaled_size(sample.width, sample.height, scale)
            return cv2.resize(sample.mask(), size, interpolation=cv2.INTER_NEAREST_EXACT)[..., None]

        return cls(pictures.samples, read, pictures.card, pictures.device)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Tensor:
        """Return (height, width, bands)."""
        return self._kept[index] if index < len(self._kept) else self._read(self.samples[index])


def site_chances(samples: list[Sample]) -> np.ndarray:
    """Return each picture's chance of being drawn. A site's grows as the root of its size."""
    groups = np.array(group_samples(samples).numbers)
    weights = np.bincount(groups)[groups] ** -0.5
    return weights / weights.sum()


class _Crops(NamedTuple):
    images: Tensor
    views: np.ndarray
    places: np.ndarray
    boxes: list[np.ndarray]
    """Of each whole picture, at the network's scale."""
    mosaics: list[list[augment.Piece]]


def box_batch(
    rng: np.random.Generator,
    pictures: TrainingPictures,
    indices: list[int],
    size: int,
    strength: Augmentation,
) -> BoxBatch:
    """Cut one augmented crop, `size` pixels square, from each of the chosen pictures."""
    crops = _crops(rng, pictures, indices, size, strength)
    rows = [
        np.column_stack([augment.warp_boxes(boxes, view, at, size), pictures.samples[i].labels])
        for i, boxes, view, at in zip(indices, crops.boxes, crops.views, crops.places, strict=True)
    ]
    kept = [
        np.vstack([augment.clip_boxes(rows[i], frame) for i, frame in parts])
        for parts in crops.mosaics
    ]
    padded = np.zeros((len(kept), max(1, *map(len, kept)), 5), np.float32)
    for slots, found in zip(padded, kept, strict=True):
        slots[: len(found)] = found
    targets = torch.from_numpy(padded).to(pictures.device, non_blocking=True)
    return BoxBatch(crops.images, targets[..., :4], targets[..., 4].long())


def mask_batch(
    rng: np.random.Generator,
    pictures: TrainingPictures,
    masks: TrainingPictures,
    indices: list[int],
    size: int,
    strength: Augmentation,
) -> tuple[Tensor, Tensor]:
    """Return crops as `box_batch` does, and their (batch, size, size) masks."""
    crops = _crops(rng, pictures, indices, size, strength)
    chosen = [masks[index] for index in indices]
    warped = augment.warp_pixels(chosen, crops.views, crops.places, size, "nearest")
    return crops.images, augment.paste_mosaics(warped, crops.mosaics)[:, 0].byte()


def chip_batch(
    rng: np.random.Generator, pictures: TrainingPictures, indices: list[int], strength: Augmentation
) -> Tensor:
    """Return whole chips, flipped, recoloured and shifted a little.

    They are not zoomed, turned freely or mixed, which could cut off what gives a chip its class.
    """
    chips = torch.stack([pictures[index] for index in indices]).permute(0, 3, 1, 2).float()
    images = augment.flip_squares(rng, chips) if strength.flip else chips
    images = augment.shift_squares(rng, images, strength.zoom / 2)
    images = _jitter(rng, images, pictures.card, strength)
    return images.contiguous(memory_format=torch.channels_last)


def _crops(
    rng: np.random.Generator,
    pictures: TrainingPictures,
    indices: list[int],
    size: int,
    strength: Augmentation,
) -> _Crops:
    chosen = [pictures[index] for index in indices]
    views = augment.random_views(rng, len(indices), strength)
    places, boxes = [], []
    for index, picture, view in zip(indices, chosen, views, strict=True):
        sample, extent = pictures.samples[index], np.array(picture.shape[1::-1])
        boxes.append(sample.boxes * np.tile(extent / (sample.width, sample.height), 2))
        places.append(_place_crop(rng, boxes[-1], extent, np.linalg.norm(view, axis=1) * size / 2))
    at = np.array(places)
    images = _jitter(rng, augment.warp_pixels(chosen, views, at, size), pictures.card, strength)
    plan = augment.random_mosaics(rng, len(indices), size, strength.mosaic)
    images = augment.paste_mosaics(images, plan).contiguous(memory_format=torch.channels_last)
    return _Crops(images, views, at, boxes, plan)


def _jitter(rng: np.random.Generator, images: Tensor, card: Card, strength: Augmentation) -> Tensor:
    lit = [name if name in (card.sources or card.bands) else None for name in card.bands]
    return augment.jitter_detail(rng, augment.jitter_colour(rng, images, strength, lit), strength)


def _place_crop(
    rng: np.random.Generator, boxes: np.ndarray, extent: np.ndarray, half: np.ndarray
) -> np.ndarray:
    """Choose a crop's centre so that it lies mostly inside the picture."""
    inset = np.minimum(0.85 * half, extent / 2)
    if len(boxes) and rng.random() < NEAR_A_BOX:
        near = centres(boxes[rng.integers(len(boxes))]) + rng.uniform(-0.7, 0.7, 2) * half
        return np.clip(near, inset, extent - inset)
    return rng.uniform(inset, extent - inset)
