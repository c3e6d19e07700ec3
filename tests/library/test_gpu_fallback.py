"""A GPU that cannot run the model. Stand-ins fail as real cards do, so no GPU is needed."""

import numpy as np
import pytest
import torch
from toy_models import SICK, SOIL, toy_model
from training.orchards import write_chips

from wiltwatch import TrainSettings, WiltwatchError, load_model, train_model
from wiltwatch.inference import engine
from wiltwatch.inference.engines import pytorch
from wiltwatch.training import device, run


def too_old(*_):
    raise RuntimeError("CUDA error: no kernel image is available\nMore advice")


def test_a_card_that_cannot_load_the_model_is_passed_over(monkeypatch, caplog):
    monkeypatch.setattr(engine, "_has_cuda", lambda: True)
    monkeypatch.setattr(pytorch, "TorchEngine", too_old)
    assert engine.open_engine(load_model(), 100).name.startswith("OpenVINO")
    assert "no kernel image" in caplog.text and "More advice" not in caplog.text


def test_a_card_whose_answers_are_nan_fails_its_check():
    network = torch.nn.Conv2d(3, 2, 1)
    checked = pytorch.TorchEngine(network, torch.device("cpu"), None)
    checked.check(np.ones((1, 4, 4, 3), np.uint8))
    network.bias.data[:] = torch.nan
    with pytest.raises(RuntimeError, match="not numbers"):
        checked.check(np.ones((1, 4, 4, 3), np.uint8))


def test_a_card_that_fails_in_the_middle_hands_that_window_to_the_cpu(
    tmp_path, monkeypatch, caplog
):
    class Full:
        name, scores = "GPU", too_old

    monkeypatch.setattr(engine, "_open_gpu", lambda model: Full())
    model = load_model(toy_model(tmp_path / "model", "segment", {"sick": SICK}, [SOIL]))
    opened = engine.open_engine(model, 100)
    assert opened.name == "GPU"
    for _ in range(2):
        assert opened.scores(np.full((1, 16, 16, 3), SICK, np.uint8)).min() > 0.99
    assert opened.name.startswith("OpenVINO") and len(caplog.records) == 1


def test_training_passes_over_a_broken_card_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(device, "_try_convolution", too_old)
    assert device.choose_device(None).type == "cpu"
    with pytest.raises(WiltwatchError, match=r"no kernel image.*--device cpu"):
        device.choose_device("cuda")


def test_training_that_runs_out_of_gpu_memory_goes_on_with_the_cpu(tmp_path, monkeypatch):
    tried = []

    def train_on(device, *_):
        tried.append(device.type)
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        toy_model(tmp_path / "model", "segment", {"sick": SICK})

    monkeypatch.setattr(run, "choose_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(run, "_train_on", train_on)
    settings = TrainSettings(architecture="slim-squeezenet")
    train_model(write_chips(tmp_path / "chips"), tmp_path / "model", settings)
    assert tried == ["cuda", "cpu"]
