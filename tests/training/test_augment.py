import cv2
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from wiltwatch.datasets.records import Sample
from wiltwatch.inference.card import Card
from wiltwatch.training import augment
from wiltwatch.training.batches import TrainingPictures, box_batch
from wiltwatch.training.settings import Augmentation

seeds = st.integers(0, 10**6)
NONE = Augmentation(**dict.fromkeys(vars(Augmentation()), 0))


def test_boxes_follow_their_pixels(tmp_path):
    pixels = np.zeros((150, 220, 3), np.uint8)
    cv2.ellipse(pixels, (120, 70), (22, 12), 0, 0, 360, (255, 255, 255), -1)
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    sample = Sample(tmp_path / "a.png", 220, 150, np.float32([[98, 58, 143, 83]]), np.int64([0]))
    card = Card(
        architecture="mobile", classes=["a"], scale=0.75, box_pixels=(1, 2, 3), strides=(8,),
        multiple=16,
    )  # fmt: skip
    pictures, checked = TrainingPictures.inputs([sample], card, torch.device("cpu")), 0
    for seed in range(10):
        strength = Augmentation(**vars(NONE) | {"zoom": 0.3, "rotate": 1, "flip": True})
        batch = box_batch(np.random.default_rng(seed), pictures, [0] * 4, 128, strength)
        for image, (box,) in zip(batch.images, batch.boxes.numpy(), strict=True):
            if box.min() > 0 and box.max() < 128:
                x, y, width, height = cv2.boundingRect((image[0] > 127).byte().numpy())
                np.testing.assert_allclose(box, [x, y, x + width, y + height], atol=1.5)
                checked += 1
    assert checked > 25


@given(seeds)
def test_a_mosaic_keeps_every_pixel_once(seed):
    pixels = torch.arange(9.0).view(9, 1, 1, 1).expand(9, 1, 16, 16)
    plan = augment.random_mosaics(np.random.default_rng(seed), 9, 16, 1)
    pasted = augment.paste_mosaics(pixels, plan)
    assert torch.equal(pasted.sort(dim=0).values, pixels)
    assert [len(image.unique()) for image in pasted] == [4] * 8 + [1]


def test_a_mostly_hidden_box_is_dropped():
    rows = np.array([[-8, 0, 2, 10, 0], [-4, 0, 6, 10, 1], [-30, -30, -20, -20, 2]], float)
    assert augment.clip_boxes(rows, (0, 0, 50, 50)).tolist() == [[0, 0, 6, 10, 1]]


@given(seeds)
def test_no_strength_changes_nothing_and_hue_leaves_grey(seed):
    rng = np.random.default_rng(seed)
    pixels = torch.from_numpy(rng.uniform(0, 255, (2, 3, 8, 8)).astype(np.float32))
    same = augment.jitter_detail(rng, augment.jitter_colour(rng, pixels, NONE), NONE)
    torch.testing.assert_close(same, pixels, atol=1e-3, rtol=0)
    grey, hue = torch.full((2, 3, 4, 4), 90.0), Augmentation(**vars(NONE) | {"hue": 90})
    torch.testing.assert_close(augment.jitter_colour(rng, grey, hue), grey, atol=0.1, rtol=0)
    assert not torch.allclose(augment.jitter_colour(rng, pixels, hue), pixels)
