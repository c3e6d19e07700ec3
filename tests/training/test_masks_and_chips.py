import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from training.orchards import BANDS, draw_orchard, write_bands, write_chips, write_masks

from wiltwatch import (
    Grid,
    TrainSettings,
    WiltwatchError,
    compare_models,
    evaluate_model,
    predict_images,
    run_survey,
    train_model,
)
from wiltwatch.api.train import read_for_training
from wiltwatch.core.progress import silent
from wiltwatch.datasets.records import UNLABELLED
from wiltwatch.inference.card import load_model
from wiltwatch.networks.catalogue import create_network
from wiltwatch.networks.inputs import change_bands
from wiltwatch.training.batches import TrainingPictures, mask_batch
from wiltwatch.training.classification import label_shuffle
from wiltwatch.training.folds import with_other_train
from wiltwatch.training.plan import make_plan
from wiltwatch.training.segmentation import mask_loss
from wiltwatch.training.settings import Augmentation
from wiltwatch.training.start import first_network

MASKS = TrainSettings(
    architecture="mga-unet", backbone="plain", options={"width": 8, "depth": 2}, steps=150,
    batch=4, crop=64, rate=0.02, resolution=0.1, inputs=("NIR", "Red", "ndvi"), device="cpu",
)  # fmt: skip
CHIPS = TrainSettings(
    architecture="slim-squeezenet", options={"size": 48}, steps=60, batch=12, resolution=0.1,
    device="cpu",
)  # fmt: skip


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    return write_masks(tmp_path_factory.mktemp("masks"))


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    return write_chips(tmp_path_factory.mktemp("chips"))


@pytest.fixture(scope="module")
def segmenter(masks, tmp_path_factory):
    return train_model(masks, tmp_path_factory.mktemp("run") / "model", MASKS)


def plan_for(path, settings):
    return make_plan(settings, read_for_training(path, settings.bands, silent))


def test_a_segmenter_learns_from_infrared_and_surveys(segmenter, masks, tmp_path):
    card = segmenter.card
    assert (card.bands, card.sources) == (("nir", "red", "ndvi"), ("nir", "red"))
    assert card.look_alikes == card.healthy == ["healthy"]
    report = evaluate_model(segmenter.folder, masks, tmp_path / "scores")
    assert report.split == "test" and report.headline > 0.8
    assert report.trees_found == report.trees > 0 == report.false_alarms
    assert {"confusion.png", "mistakes.jpg"} < {p.name for p in (tmp_path / "scores").iterdir()}
    pixels, mask = draw_orchard(99, 192)
    sick = int((mask[16::32, 16::32] == 2).sum())
    path = write_bands(tmp_path / "orchard.tif", pixels[..., ::-1], BANDS[::-1])
    assert run_survey(path, tmp_path / "out", model=segmenter.folder).trees == sick
    boxes = predict_images(path, model=segmenter.folder)
    assert sum(box.xmax - box.xmin > 10 for box in boxes) == sick


def test_pictures_that_a_model_cannot_take_are_refused(segmenter, tmp_path):
    pixels = draw_orchard(1)[0]
    for name, values, names, cure in (
        ("shares", (pixels / 10_000).astype("f4"), BANDS, "units differ"),
        ("unnamed", pixels, None, "--bands"),
        ("visible", pixels[..., :3], ("green", "red", "blue"), "nir"),
    ):
        with pytest.raises(WiltwatchError, match=cure):
            predict_images(
                write_bands(tmp_path / f"{name}.tif", values, names), model=segmenter.folder
            )
    assert predict_images(tmp_path / "unnamed.tif", model=segmenter.folder, bands=BANDS)
    with pytest.raises(WiltwatchError, match="blue"):
        predict_images(tmp_path / "shares.tif")


def test_masks_are_compared(segmenter, masks, tmp_path):
    twin = shutil.copytree(segmenter.folder, tmp_path / "twin")
    table = compare_models(masks, tmp_path / "trial", models=[segmenter.folder, twin])
    assert table.rows[0].mean["iou"] == pytest.approx(segmenter.card.scores["val"]["mean"]["iou"])
    assert table.rows[1].gap.iou == 0
    report = (tmp_path / "trial/val/report.md").read_text()
    assert "mIoU" in report and "masks.jpg" in report and "iou.png" in report


def test_a_classifier_is_trained_by_a_comparison(chips, tmp_path):
    (row,) = compare_models(chips, tmp_path / "trial", Grid(rows=[{"balance": False}]), CHIPS).rows
    assert row.mean["accuracy"] == row.mean["tprf"] == 1 and row.mean["fprf"] == 0
    model = load_model(row.runs[0].model)
    assert (model.card.chip, model.card.healthy) == (32, ["healthy forest"])
    assert model.card.look_alikes == ["field", "healthy forest"]
    found = predict_images(chips / "val", model=model.folder)
    assert len(found) == 21 and all(one.class_name == one.image.parent.name for one in found)
    assert evaluate_model(model.folder, chips, tmp_path / "scores").confusion[0] == [7, 0, 0]


def test_two_processes_train_one_model(chips, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    options = "--arch slim-squeezenet --option size=48 --steps 60 --batch 12 --device cpu --json"
    command = [sys.executable, "-m", *launch.split(), "-m", "wiltwatch", "train", chips]
    done = subprocess.run(
        [*command, "-o", tmp_path / "model", *options.split()], capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    assert json.loads(done.stdout)["val"]["mean"]["accuracy"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_detector_takes_bands_and_indices(tmp_path):
    for seed in range(8):
        pixels, mask = draw_orchard(seed)
        path = write_bands(tmp_path / ("val" if seed < 2 else "train") / f"{seed}.tif", pixels)
        rows = [
            (0, (x * 32 + 16) / 96, (y * 32 + 16) / 96, 0.25, 0.25)
            for y, x in np.argwhere(mask[16::32, 16::32] == 2)
        ]
        np.savetxt(path.with_suffix(".txt"), rows, "%g")
    (tmp_path / "data.yaml").write_text("train: train\nval: val\nnames: [sick]\n")
    settings = TrainSettings(steps=80, batch=8, scale=1, inputs=(*BANDS, "NDRE"), device="cpu")
    model = train_model(tmp_path / "data.yaml", tmp_path / "model", settings)
    assert model.card.bands == (*BANDS, "ndre") and model.card.scores["val"]["mean"]["ap50"] > 0.5


def test_masks_follow_their_pixels(masks):
    data = read_for_training(masks, (), silent)
    card = make_plan(replace(MASKS, inputs=("ndvi",), scale=0.75), data).card
    pictures = TrainingPictures.inputs(data.splits["train"], card, torch.device("cpu"))
    strength = Augmentation(rotate=1, mosaic=1, cast=0, noise=0, blur=0, sharpen=0)
    rng = np.random.default_rng(0)
    images, labels = mask_batch(
        rng, pictures, TrainingPictures.masks(pictures), [0, 1, 2, 3], 64, strength
    )
    assert ((images[:, 0] > 60) == (labels > 0)).float().mean() > 0.95
    assert 0.1 < (labels > 0).float().mean() < 0.5


def test_unlabelled_ground_teaches_nothing():
    torch.manual_seed(0)
    logits, masks = torch.randn(2, 3, 8, 8, requires_grad=True), torch.randint(3, (2, 8, 8))
    masks[:, 4:] = UNLABELLED
    loss = mask_loss(logits, masks)
    loss.backward()
    assert not logits.grad[:, :, 4:].any() and logits.grad[:, :, :4].all()
    assert loss.item() == pytest.approx(mask_loss(logits[:, :, :4], masks[:, :4]).item())


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_label_shuffling_evens_the_classes_and_uses_every_chip(labels):
    labels = np.array(labels)
    order = label_shuffle(np.random.default_rng(0), labels)
    assert set(np.unique(labels[order], return_counts=True)[1]) == {np.bincount(labels).max()}
    uses = np.bincount(order, minlength=len(labels))
    assert all(np.ptp(uses[labels == label]) <= 1 for label in labels) and uses.min() >= 1


def test_new_bands_leave_a_network_s_answers_as_they_were():
    network = create_network("unet", 1, {"backbone": "plain", "width": 4}).eval()
    images = 255 * torch.rand(1, 4, 32, 32)
    before = network(images[:, :3])
    change_bands(network, ("red", "green", "blue"), ("nir", "blue", "red", "green"))
    torch.testing.assert_close(network(images[:, [3, 2, 0, 1]]), before)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("squeezenet", lambda: torchvision.models.squeezenet1_1()),
        ("googlenet", lambda: torchvision.models.googlenet(init_weights=False)),
        ("resnet10t", lambda: timm.create_model("resnet10t")),
    ],
)
def test_local_weights_give_the_reference_s_features(name, reference, chips, tmp_path):
    other = reference().eval()
    save_file(other.state_dict(), tmp_path / "w.safetensors")
    settings = TrainSettings(architecture=name, weights=tmp_path / "w.safetensors")
    network = first_network(plan_for(chips, replace(settings, inputs=("nir", "red", "green"))))
    other.fc = torch.nn.Identity()
    images = torch.randn(1, 3, 64, 64)
    expected = other.features(images) if name == "squeezenet" else other(images)
    torch.testing.assert_close(network.eval().features(images[:, [2, 0, 1]]), expected)


def test_missing_weights_are_never_a_random_start(chips, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", refuse)
    with pytest.raises(WiltwatchError, match=r"squeezenet1_1.*--weights FILE"):
        first_network(plan_for(chips, TrainSettings(architecture="squeezenet")))
    torch.save({"a": torch.ones(1)}, tmp_path / "w.pth")
    save_file({"a": torch.ones(1)}, tmp_path / "w.safetensors")
    for name, cure in (("w.pth", "not a safetensors"), ("w.safetensors", "no weights that fit")):
        with pytest.raises(WiltwatchError, match=cure):
            first_network(plan_for(chips, TrainSettings("squeezenet", weights=tmp_path / name)))


@pytest.mark.parametrize("kind", ["masks", "chips"])
def test_default_runs_download_nothing(kind, request):
    plan = plan_for(request.getfixturevalue(kind), TrainSettings())
    assert plan.pretrained_backbone is None and plan.card.bands == (
        "red",
        "green",
        "rededge",
        "nir",
    )
    assert first_network(plan).eval()(torch.zeros(1, 4, 64, 64)).shape[1] == 3


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        ({"architecture": "mobile"}, "learns from boxes"),
        ({"inputs": ("blue",)}, "blue"),
        ({"inputs": ("ndvy",)}, "ndvi"),
        ({"targets": ("oak",)}, "healthy, diseased"),
    ],
)
def test_settings_that_do_not_suit_the_data_are_refused(masks, changes, cure):
    with pytest.raises(WiltwatchError, match=cure):
        plan_for(masks, TrainSettings(**changes))


def test_another_train_split_may_hold_nothing_held_out(masks, tmp_path):
    other = shutil.copytree(masks, tmp_path / "other")
    data, settings = read_for_training(masks, (), silent), TrainSettings(data=other)
    assert with_other_train(data, settings).splits["train"][0].image.is_relative_to(other)
    shutil.copytree(other / "val", other / "train", dirs_exist_ok=True)
    with pytest.raises(WiltwatchError, match="row6"):
        with_other_train(data, settings)
