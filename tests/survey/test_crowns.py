import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiltwatch.inference.card import Card
from wiltwatch.inference.masks import label_pixels
from wiltwatch.survey.mosaic.masks.crowns import (
    Vegetation,
    each_crown,
    find_crowns,
    greenness,
    vegetation_level,
)


def discs(circles, side=200):
    mask = np.zeros((side, side), np.uint8)
    for x, y, radius in circles:
        cv2.circle(mask, (x, y), radius, 1, -1)
    return mask > 0


@given(st.lists(st.integers(15, 22), min_size=2, max_size=4), st.floats(0, 1.5))
def test_a_row_of_touching_crowns_is_split_between_their_middles(radii, angle):
    along = np.cumsum([0, *(0.85 * np.add(radii[1:], radii[:-1]))])
    middles = np.rint(30 + along[:, None] * [np.cos(angle), np.sin(angle)]).astype(int)
    mask = discs(np.column_stack([middles, radii]).tolist())
    labels = find_crowns(mask, 36)
    assert sorted(labels[middles[:, 1], middles[:, 0]]) == list(range(1, len(radii) + 1))
    assert labels.max() == len(radii)
    assert ((labels > 0) == mask).all()


@given(st.integers(8, 45), st.floats(1, 2), st.integers(0, 179))
def test_one_crown_of_any_size_stays_whole(radius, stretch, angle):
    mask = np.zeros((200, 200), np.uint8)
    cv2.ellipse(mask, (100, 100), (int(radius * stretch), radius), angle, 0, 360, 1, -1)
    mask[98:101, 98:101] = 0  # a shadow
    mask[2:4, 2:4] = 1  # a weed
    assert find_crowns(mask > 0, 30).max() == 1


def test_vegetation_is_told_from_ground_only_where_the_two_differ():
    noise = np.random.default_rng(0).normal(0, 0.05, 4000)
    assert vegetation_level(noise + np.repeat([0.1, 0.7], [3000, 1000])) == pytest.approx(0.4, 0.05)
    assert vegetation_level(3 * noise + 0.5) is None
    assert greenness(np.array([[30, 10]], np.uint8), ["nir", "red"]) == pytest.approx([0.5])
    assert greenness(np.ones((1, 1)), ["pan"]) is None


def test_a_shadow_is_no_plant_though_it_is_as_green():
    leaf, soil, shadow = (500, 50), (400, 300), (120, 15)
    pixels = np.repeat([leaf, soil, shadow], [30, 50, 20], axis=0)
    vegetation = Vegetation.fit(pixels, ["nir", "red"])
    assert vegetation.mask(np.array([[leaf, soil, shadow]])).tolist() == [[True, False, False]]


@given(st.integers(0, 1000), st.floats(0.1, 0.9))
def test_pixels_take_the_likeliest_class_on_their_side_of_the_threshold(seed, threshold):
    card = Card(
        task="segment", architecture="", classes=list("abcd"), look_alikes=["a", "c"], scale=1,
        box_pixels=(1, 1, 1), multiple=1,
    )  # fmt: skip
    chances = np.random.default_rng(seed).dirichlet(np.ones(5), 50)
    expected = [
        max([2, 4] if row[2] + row[4] >= threshold else [0, 1, 3], key=row.__getitem__)
        for row in chances
    ]
    assert label_pixels(chances.T[1:, None], card, threshold)[0].tolist() == expected


@pytest.mark.parametrize("share", [0, 0.05, 0.4, 0.7, 1])
def test_unsplit_crowns_are_opencvs_blobs(share):
    canopy = np.random.default_rng(0).random((61, 47)) < share
    _, blobs, stats, _ = cv2.connectedComponentsWithStats(canopy.astype(np.uint8))
    expected = [(x, y, h, w, area) for x, y, w, h, area in stats[1:].tolist() if area >= 2]
    found = each_crown(np.asfortranarray(canopy), np.inf, 2)
    assert [(x, y, *own.shape, own.sum()) for x, y, own in found] == expected
    taken = blobs == 1
    assert len(list(each_crown(canopy, np.inf, 1, taken))) == max(len(stats) - 2, 0)
