import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from rasters import write
from safetensors.torch import load_file

from wiltwatch import TrainSettings, WiltwatchError, evaluate_model, run_survey, train_model
from wiltwatch.api.train import read_for_training
from wiltwatch.core.progress import silent
from wiltwatch.geo.boxes import match
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.card import load_model
from wiltwatch.inference.engines.cpu import CpuEngine
from wiltwatch.inference.engines.pytorch import TorchEngine, load_network
from wiltwatch.networks.catalogue import ARCHITECTURES, create_network
from wiltwatch.training.export import check_onnx
from wiltwatch.training.loop import rate_at
from wiltwatch.training.plan import make_plan
from wiltwatch.training.start import first_network

QUICK = TrainSettings(steps=150, batch=8, crop=96, resolution=0.1, scale=0.5, device="cpu")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Drawn forests whose sick crowns are red or, in every other picture, turned blue."""
    root = tmp_path_factory.mktemp("tiles")
    (root / "data.yaml").write_text("train: train\nval: val\nnames: [red, 蓝色]\n", "utf-8")
    for seed in range(10):
        pixels, boxes = draw_forest(288, 3, seed)
        if seed % 2:
            sick = pixels[..., 0] > pixels[..., 1]
            pixels[sick] = pixels[sick][:, ::-1]
        path = root / ("val" if seed < 2 else "train") / f"{seed}.png"
        path.parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), pixels[..., ::-1])
        rows = np.hstack([boxes[:, :2] + boxes[:, 2:], 2 * (boxes[:, 2:] - boxes[:, :2])]) / 576
        np.savetxt(path.with_suffix(".txt"), np.insert(rows, 0, seed % 2, axis=1), "%g")
    return root


@pytest.fixture(scope="module")
def dataset(tiles):
    return read_for_training(tiles, (), silent)


@pytest.fixture(scope="module")
def trained(tiles, tmp_path_factory):
    return train_model(tiles, tmp_path_factory.mktemp("run") / "模型", QUICK)


def test_fine_tuning_learns_new_classes_and_surveys(trained, tiles, tmp_path):
    report = evaluate_model(trained.folder, tiles)
    assert all(report.classes[name].ap50 > 0.6 for name in ("red", "蓝色"))
    assert load_model(trained.folder).card.scores["val"]["mean"]["ap50"] == report.mean.ap50
    forest = write(tmp_path / "a.tif", draw_forest(600, 8, seed=99)[0])
    summary = run_survey(forest, tmp_path / "out", model=trained.folder)
    assert 6 <= summary.trees <= 9 and summary.by_class["red"] >= 4  # six are red, and two grey
    assert list(trained.folder.parent.iterdir()) == [trained.folder]
    assert b"site-packages" not in (trained.folder / "model.onnx").read_bytes()


def test_a_stopped_run_resumes_to_the_same_weights(trained, tiles, tmp_path):
    def stop(label, step, steps):
        if step == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(tiles, tmp_path / "model", QUICK, progress=stop)
    assert not (tmp_path / "model").exists()
    with pytest.raises(WiltwatchError, match="other settings"):
        train_model(tiles, tmp_path / "model", replace(QUICK, seed=1))
    seen = []
    resumed = train_model(tiles, tmp_path / "model", QUICK, progress=lambda *at: seen.append(at))
    assert min(step for label, step, _ in seen if label.startswith("Training")) > 25
    weights = [load_file(model.file("weights.safetensors")) for model in (resumed, trained)]
    torch.testing.assert_close(*weights)


def test_fine_tuning_keeps_its_start_unless_it_beats_it(trained, tiles, tmp_path, monkeypatch):
    scores = iter([0.9, 0.4])
    validate = "wiltwatch.training.detection.DetectionTask.validate"
    monkeypatch.setattr(validate, lambda *_: {"ap50": next(scores)})
    settings = replace(QUICK, start=trained.folder, steps=25, scale=None, resolution=0.07)
    model = train_model(tiles, tmp_path / "m", settings)
    assert model.card.training["gentle"]
    assert (model.card.training["best_step"], model.card.scale) == (0, pytest.approx(0.35))
    torch.testing.assert_close(
        *(load_file(m.file("weights.safetensors")) for m in (model, trained))
    )


def test_a_teacher_guides_and_patience_stops(trained, tiles, tmp_path, monkeypatch):
    scores = iter([0.5, 0.4, 0.3])
    validate = "wiltwatch.training.detection.DetectionTask.validate"
    monkeypatch.setattr(validate, lambda *_: {"ap50": next(scores)})
    settings = replace(QUICK, steps=500, batch=2, patience=2, optimizer="SGD", schedule="step")
    model = train_model(tiles, tmp_path / "m", replace(settings, teacher=trained.folder))
    assert (model.card.training["steps_run"], model.card.training["best_step"]) == (75, 25)
    with (model.folder / "history.csv").open() as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "choice",
    [
        {"architecture": "mamba"},
        {"recipe": "tomato-yolov5s"},
        {"attention": "ca", "options": {"large": True}},
    ],
    ids=["mamba", "hybrid recipe", "large mobile"],
)
def test_every_kind_of_network_trains_and_surveys(tiles, tmp_path, choice):
    model = train_model(tiles, tmp_path / "m", replace(QUICK, steps=2, batch=2, **choice))
    forest = write(tmp_path / "a.tif", draw_forest(320, 1)[0])
    assert run_survey(forest, tmp_path / "out", model=model.folder).hectares == pytest.approx(
        0.1024
    )
    assert model.card.training["steps_run"] == 2


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_catalogue_counts_parameters_rightly(name):
    parameters = create_network(name, 1, {}).parameters()
    assert sum(tensor.numel() for tensor in parameters) == ARCHITECTURES[name].parameters


def test_an_onnx_that_disagrees_is_refused():
    def other_network(image):
        guesses = load_network(load_model())(image)
        return guesses.scores(), guesses.distances + 1

    with pytest.raises(WiltwatchError, match="disagrees"):
        check_onnx(load_model(), other_network, draw_forest(288, 3)[0])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_torch_engine_gives_the_base_installs_boxes(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    half, model = torch.float16 if device == "cuda" else None, load_model()
    engine = TorchEngine(load_network(model), torch.device(device), half, graphs=bool(half))
    for seed in (1, 2):
        pixels = draw_forest(640, 9, seed)[0][::2, ::2].copy()
        got, expected = engine(pixels), CpuEngine(model, 1, exact=True)(pixels)
        got, expected = got[got.scores > 0.2], expected[expected.scores > 0.2]
        assert len(got) >= 9
        assert sorted(match(got.boxes, expected.boxes, 0.97)) == list(range(len(expected)))


def test_classes_carry_over_by_name(trained, dataset):
    renamed = replace(dataset, classes=["new", "蓝色", "RED"])
    network = first_network(make_plan(replace(QUICK, start=trained.folder), renamed))
    name = "heads.0.classify.weight"
    old, new = load_network(trained).state_dict()[name], network.state_dict()[name]
    assert torch.equal(new[1:], old.flip(0))
    assert not torch.allclose(new[0], old.mean(dim=0))


def test_defaults_download_nothing_and_a_failed_download_says_so(dataset, monkeypatch):
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise OSError("no network")
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    name, bundled = "backbone.model.conv_stem.weight", load_network(load_model()).state_dict()
    first = first_network(make_plan(TrainSettings(), dataset))
    assert torch.equal(first.state_dict()[name], bundled[name])
    with pytest.raises(WiltwatchError, match="--scratch"):
        first_network(make_plan(TrainSettings(backbone="resnet18"), dataset))


def test_a_pretrained_backbone_is_loaded(dataset, monkeypatch):
    donor, create = timm.create_model("resnet18"), timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, pretrained=False, **o: donor if pretrained else create(name, **o),
    )
    network = first_network(make_plan(TrainSettings(backbone="resnet18"), dataset))
    assert torch.equal(network.backbone.model.layer3[1].conv2.weight, donor.layer3[1].conv2.weight)


def test_the_plan_suits_the_data(dataset):
    card = make_plan(TrainSettings(resolution=0.1, look_alikes=("RED",)), dataset).card
    assert (card.scale, card.long_side, card.look_alikes) == (0.25, None, ["red"])
    photos = [
        replace(s, width=288 * k, height=288 * k, boxes=s.boxes * k)
        for k, s in enumerate(dataset.splits["train"], 4)
    ]
    card = make_plan(TrainSettings(), replace(dataset, splits={"train": photos})).card
    assert card.picture_scale(4000, 3000) * 4000 == card.picture_scale(300, 400) * 400 == 288
    plan = make_plan(TrainSettings(recipe="Pine-YOLOv5s", batch=4, attention="se"), dataset)
    assert plan.card.options == {"attention": "se"}
    assert (plan.schedule.optimizer, plan.schedule.steps) == ("sgd", 300 * 8 // 4)


def test_rates_follow_their_schedules(dataset):
    cosine = make_plan(TrainSettings(steps=1000, rate=0.1), dataset).schedule
    assert [rate_at(s, cosine) for s in (0, 500, 1000)] == pytest.approx([0.0025, 0.0505, 0.001])
    steps = replace(cosine, schedule="step")
    assert [rate_at(s, steps) for s in (199, 200, 300)] == pytest.approx([0.1, 0.01, 0.001])


def test_without_a_val_split_one_is_held_out_but_never_from_test(tiles, tmp_path):
    shutil.copytree(tiles / "train", tmp_path / "train")
    shutil.copytree(tiles / "val", tmp_path / "test")
    (tmp_path / "data.yaml").write_text("train: train\ntest: test\nnames: [a, b]\n")
    splits = read_for_training(tmp_path, (), silent).splits
    assert {s.image.parent.name for s in splits["val"] + splits["train"]} == {"train"}
    assert (len(splits["val"]) + len(splits["train"]), len(splits["test"])) == (8, 2)


@pytest.mark.parametrize(
    ("choice", "cure"),
    [
        ({"architecture": "yolo"}, "Use mobile"),
        ({"attention": "magic"}, "cbam"),
        ({"options": {"depth": 3}}, "no option"),
        ({"backbone": "hf-hub:a/b"}, "timm has no model"),
        ({"start": "discoloured", "architecture": "mamba"}, "Leave out"),
        ({"start": "discoloured", "backbone": "resnet18"}, "do not fit"),
        ({"teacher": "discoloured"}, "same data"),
        ({"look_alikes": ("oak",)}, "must be some"),
        ({"rate": -1}, "rate is -1"),
        ({"device": "tpu"}, "no device"),
    ],
)
def test_wrong_settings_fail_before_training(tiles, tmp_path, choice, cure):
    with pytest.raises(WiltwatchError, match=cure):
        train_model(tiles, tmp_path / "m", replace(QUICK, **choice))
    assert not list(tmp_path.iterdir())
