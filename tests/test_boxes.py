import numpy as np
import torch
import torchvision.ops
from hypothesis import given
from hypothesis import strategies as st

from wiltwatch.geo.boxes import Detections, iou, match, touching_pairs
from wiltwatch.inference.decode import SAME_PLANT_IOU, cell_centres, decode, merge, suppress

seeds = st.integers(0, 10**6)


def random_boxes(seed, count, spread=100):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(-spread, spread, (count, 2))
    return np.hstack([corner, corner + rng.uniform(1, 60, (count, 2))])


@given(seeds, st.integers(0, 80))
def test_iou_and_touching_pairs_agree_with_torchvision(seed, count):
    boxes = random_boxes(seed, count)
    expected = torchvision.ops.box_iou(torch.tensor(boxes), torch.tensor(boxes)).numpy()
    np.testing.assert_allclose(iou(boxes[:, None], boxes[None]), expected, atol=1e-9)
    pairs = sorted(zip(*touching_pairs(boxes), strict=True))
    assert pairs == [tuple(pair) for pair in np.argwhere(np.triu(expected, 1))]


def test_boxes_with_the_same_left_edge_pair_once():
    boxes = np.array([[0, 0, 10, 10], [0, 9, 10, 19], [0, 11, 10, 21], [0, 0, 10, 10]])
    assert sorted(zip(*touching_pairs(boxes), strict=True)) == [(0, 1), (0, 3), (1, 2), (1, 3)]


@given(seeds, st.integers(0, 150))
def test_suppression_is_torchvisions(seed, count):
    boxes, scores = random_boxes(seed, count, 30), np.random.default_rng(seed).random(count)
    kept, owner = suppress(Detections(boxes, scores, np.zeros(count, int)))
    expected = torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores), SAME_PLANT_IOU)
    assert kept.tolist() == expected.tolist()
    assert (iou(boxes, boxes[kept][owner]) > SAME_PLANT_IOU).all()


def test_merging_averages_one_plant_and_keeps_its_neighbour():
    boxes = np.array([[0, 0, 10, 10], [2, 0, 12, 10], [9, 0, 19, 10]], float)
    merged = merge(Detections(boxes, np.array([0.6, 0.2, 0.5]), np.array([1, 0, 0])))
    np.testing.assert_allclose(merged.boxes, [[0.5, 0, 10.5, 10], [9, 0, 19, 10]])
    assert (merged.scores.tolist(), merged.labels.tolist()) == ([0.4, 0.25], [1, 0])


def test_decoding_places_a_cell():
    scores, distances = np.zeros((6, 2), np.float32), np.tile(np.float32([1, 2, 3, 4]), (6, 1))
    scores[5, 1] = 0.9  # the third cell of the second row
    found = decode(scores, distances, cell_centres(16, 24, (8,)))
    np.testing.assert_allclose(found.boxes, [[19, 10, 23, 16]])
    assert found.labels.tolist() == [1]


def test_matching_gives_each_box_away_once():
    true = np.array([[0, 0, 10, 10], [3, 0, 13, 10]], float)
    found = np.array([[2, 0, 12, 10], [3, 0, 13, 10], [0, 0, 10, 10], [50, 50, 60, 60]], float)
    assert match(found, true, 0.5).tolist() == [1, 0, -1, -1]
