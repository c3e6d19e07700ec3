import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torchvision import ops

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.decode import cell_centres
from wiltwatch.networks.heads import COCO_ANCHORS, STRIDES, AnchorHead, BinnedHead
from wiltwatch.training.anchors import fit_anchors
from wiltwatch.training.batches import BoxBatch
from wiltwatch.training.losses.anchor import anchor_loss
from wiltwatch.training.losses.anchor_free import corners
from wiltwatch.training.losses.binned import binned_loss, distribution_focal_loss
from wiltwatch.training.losses.iou import box_measure

HEIGHT, WIDTH = 64, 96
REFERENCES = {"ciou": ops.complete_box_iou_loss, "giou": ops.generalized_box_iou_loss}
HEADS = [
    pytest.param(partial(AnchorHead, anchors=COCO_ANCHORS), anchor_loss, id="anchors"),
    pytest.param(partial(BinnedHead, hidden=8), binned_loss, id="bins"),
]


def random_boxes(*shape):
    centre = torch.rand(*shape, 2) * torch.tensor([WIDTH, HEIGHT])
    half = 2 + 30 * torch.rand(*shape, 2)
    return torch.cat([centre - half, centre + half], dim=-1)


def scene(head, boxes, labels):
    """Return random maps for a head, its cells, and a batch."""
    maps = [torch.randn(len(boxes), 16, HEIGHT // s, WIDTH // s) for s in STRIDES]
    cells = torch.from_numpy(cell_centres(HEIGHT, WIDTH, getattr(head, "strides", STRIDES)))
    return maps, cells, BoxBatch(torch.zeros(len(boxes), 3, HEIGHT, WIDTH), boxes, labels)


@pytest.mark.parametrize("name", REFERENCES)
@given(seed=st.integers(0, 999))
def test_box_measures_and_their_gradients_match_torchvision(name, seed):
    torch.manual_seed(seed)
    a, b = random_boxes(20).requires_grad_(), random_boxes(20)
    ours, theirs = 1 - box_measure(name.upper())(a, b), REFERENCES[name](a, b)
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours.sum(), a), torch.autograd.grad(theirs.sum(), a))


def test_an_unknown_box_loss_lists_the_others():
    with pytest.raises(WiltwatchError, match="ciou, giou"):
        box_measure("diou")


@given(st.floats(-3, 20))
def test_the_bin_loss_is_cross_entropy_against_a_split_target(value):
    bins = torch.arange(16.0).sin()
    target = (1 - (torch.arange(16.0) - min(max(value, 0), 14.99)).abs()).relu()
    found = distribution_focal_loss(bins, torch.tensor(value))
    assert_close(found, functional.cross_entropy(bins, target))


def plain_anchor_loss(predictions, cells, batch, name):
    bce = functional.binary_cross_entropy_with_logits
    boxes, classes = corners(predictions.distances, cells), predictions.logits.shape[2]
    loss, first = 0, 0
    for level, (stride, weight) in enumerate(zip(STRIDES, (4, 1, 0.4), strict=True)):
        rows, columns = HEIGHT // stride, WIDTH // stride
        terms, present = [], torch.zeros(len(boxes), 3 * rows * columns)
        for image, slot, k in np.ndindex(*batch.labels.shape, 3):
            truth = batch.boxes[image, slot]
            ratio = (truth[2:] - truth[:2]) / torch.tensor(COCO_ANCHORS[3 * level + k])
            if max(*ratio, *(1 / ratio)) >= 4:
                continue
            x, y = ((truth[:2] + truth[2:]) / 2 / stride).tolist()
            for u, v in [(x, y), (x + round(x % 1) * 2 - 1, y), (x, y + round(y % 1) * 2 - 1)]:
                if 0 <= u < columns and 0 <= v < rows:
                    cell = (k * rows + int(v)) * columns + int(u)
                    misfit = REFERENCES[name](boxes[image, first + cell], truth)
                    present[image, cell] = max(present[image, cell], 1 - misfit.item())
                    wanted = torch.eye(classes)[batch.labels[image, slot]]
                    wrong = bce(predictions.logits[image, first + cell], wanted) * (classes > 1)
                    terms.append(0.05 * misfit + 0.5 * classes / 80 * wrong)
        objectness = predictions.objectness[:, first : first + present.shape[1]]
        loss += sum(terms) / max(len(terms), 1)
        loss += weight * HEIGHT * WIDTH / 640**2 * bce(objectness, present)
        first += present.shape[1]
    return loss * len(boxes)


@pytest.mark.parametrize(("classes", "name"), [(1, "ciou"), (3, "ciou"), (3, "giou")])
def test_the_anchor_loss_matches_a_plain_loop(classes, name):
    torch.manual_seed(classes)
    head, boxes = AnchorHead((16,) * 3, classes, COCO_ANCHORS), random_boxes(2, 5)
    boxes[1, 3:] = 0
    maps, cells, batch = scene(head, boxes, torch.randint(classes, (2, 5)))
    predictions = head(maps)
    expected = plain_anchor_loss(predictions, cells, batch, name)
    assert_close(anchor_loss(predictions, cells, batch, name), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("build", "loss"), HEADS)
def test_a_head_learns_a_box_in_half_precision(build, loss):
    torch.manual_seed(0)
    head, truth = build((16,) * 3, 2), torch.tensor([[[50.0, 10, 80, 52], [0, 0, 0, 0]]])
    maps, cells, batch = scene(head, truth, torch.tensor([[1, 0]]))
    maps = [nn.Parameter(level) for level in maps]
    optimizer = torch.optim.Adam([*maps, *head.parameters()], 0.05)
    for step in range(100):
        optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 100)
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            predictions = head(maps)
            value = loss(predictions, cells, batch)
        value.backward()
        optimizer.step()
    best, label = divmod(int(predictions.scores().argmax()), 2)
    assert label == 1
    assert ops.box_iou(corners(predictions.distances, cells)[:, best], truth[:, 0]) > 0.85


@pytest.mark.parametrize(("build", "loss"), HEADS)
def test_images_without_boxes_give_finite_gradients(build, loss):
    head = build((16,) * 3, 2)
    maps, cells, batch = scene(head, torch.zeros(2, 1, 4), torch.zeros(2, 1, dtype=torch.long))
    value = loss(head(maps), cells, batch)
    value.backward()
    assert value > 0
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


@pytest.mark.parametrize(("build", "loss"), HEADS)
def test_no_value_is_read_back_from_the_device(build, loss):
    """Tensors on the meta device have no values, so anything that would wait for one fails."""
    head = build((16,) * 3, 2).to("meta")
    maps, cells, batch = scene(head, random_boxes(2, 3), torch.zeros(2, 3, dtype=torch.long))
    predictions = head([level.to("meta") for level in maps])
    assert (
        loss(predictions, cells.to("meta"), BoxBatch(*(t.to("meta") for t in batch[:3]))).shape
        == ()
    )


def test_anchors_find_the_sizes_that_are_there():
    sizes = np.array([[10, 20], [60, 25], [100, 120]])
    np.testing.assert_allclose(fit_anchors(sizes[::-1].repeat(5, 0), 3, zoom=0), sizes, rtol=0.01)


def test_one_box_gives_nine_different_anchors_around_it():
    anchors = np.array(fit_anchors(np.array([[30, 40], [0, 5], [math.nan, 1]])))
    assert (np.diff(anchors.prod(axis=1)) > 0).all()
    np.testing.assert_allclose(anchors, [[30, 40]] * 9, rtol=0.45)


def test_anchors_need_boxes():
    with pytest.raises(WiltwatchError, match="no boxes"):
        fit_anchors(np.zeros((0, 2)))
