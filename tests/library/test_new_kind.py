"""docs/code.md's recipe for a kind of model, followed without a change to the source."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import yaml
from PIL import Image
from rasters import write
from toy_models import LEAF, SICK

from wiltwatch import TrainSettings, evaluate_model, run_survey, train_model
from wiltwatch.evaluation.chips import ChipScorer
from wiltwatch.inference.predictors import ChipPredictor
from wiltwatch.networks.catalogue import ARCHITECTURES
from wiltwatch.survey.mosaic.chips import plan_chips
from wiltwatch.tasks import CHIPS, KINDS
from wiltwatch.training.classification import ClassificationTask


class GradeTask(ClassificationTask):
    usual_batch = 4

    @staticmethod
    def usual_steps(epoch, from_model, pretrained):
        return 2


class GradePredictor(ChipPredictor):
    def answer(self, engine, inputs, size):
        return super().answer(engine, inputs, size).cumsum()


@dataclass
class GradeReport:
    threshold: float


class GradeScorer(ChipScorer):
    def report(self, split, threshold, pictures):
        return GradeReport(0.125)


def plan_grades(mosaic, model, threshold):
    return plan_chips(mosaic, model, 0)


def test_a_new_kind_is_trained_scored_and_run_by_its_own_parts(tmp_path, monkeypatch):
    parts = {"trainer": "GradeTask", "predictor": "GradePredictor", "scorer": "GradeScorer"}
    parts = {
        key: f"{__name__}:{name}" for key, name in (parts | {"planner": "plan_grades"}).items()
    }
    kind = replace(CHIPS, name="grade", architecture="grader", **parts)
    network = replace(ARCHITECTURES["slim-squeezenet"], name="grader", task="grade")
    monkeypatch.setitem(KINDS, "grade", kind)
    monkeypatch.setitem(ARCHITECTURES, "grader", network)
    monkeypatch.setattr("wiltwatch.training.plan.FEWEST_VAL_LABELS", 2)
    noise, data = np.random.default_rng(0), tmp_path / "data"
    for split in ("train", "val"):
        for name, colour in (("mild", LEAF), ("severe", SICK)):
            (data / split / name).mkdir(parents=True)
            chip = np.array(colour, np.uint8) + noise.integers(0, 16, (32, 32, 3), np.uint8)
            Image.fromarray(chip).save(data / split / name / f"{split}-{name}.png")
    (data / "data.yaml").write_text(yaml.dump({"task": "grade", "train": "train", "val": "val"}))

    settings = TrainSettings(options={"size": 48}, resolution=0.1, device="cpu")
    model = train_model(data, tmp_path / "model", settings)
    assert (model.card.task, model.card.threshold) == ("grade", 0.125)
    assert (model.card.training["steps"], model.card.training["batch"]) == (2, 4)
    assert evaluate_model(model, data) == GradeReport(0.125)
    assert model.predict(chip).probabilities[-1] == pytest.approx(1, abs=0.01)
    assert run_survey(write(tmp_path / "a.tif", chip), tmp_path / "out", model=model).trees == 1
