import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wiltwatch import evaluate_model
from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.metrics import MAX_BOXES, Matches, confusions
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import load_model


def sample(boxes, labels):
    return Sample(Path("a.jpg"), 200, 200, np.float32(boxes).reshape(-1, 4), np.int64(labels))


def coco_precision(found, samples, classes):
    def rows(parts):
        return [
            {"image_id": i, "category_id": int(label), "bbox": [*box[:2], *(box[2:] - box[:2])]}
            for i, part in enumerate(parts)
            for box, label in zip(part.boxes.astype(float), part.labels, strict=True)
        ]

    truth = COCO()
    truth.dataset = {
        "images": [{"id": i} for i in range(len(samples))],
        "categories": [{"id": c} for c in range(classes)],
        "annotations": [
            r | {"id": i, "iscrowd": 0, "area": 1} for i, r in enumerate(rows(samples), 1)
        ],
    }
    truth.createIndex()
    scores = np.concatenate([part.scores for part in found])
    guesses = [row | {"score": score} for row, score in zip(rows(found), scores, strict=True)]
    scorer = COCOeval(truth, truth.loadRes(guesses), "bbox")
    scorer.params.maxDets = [MAX_BOXES]
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][..., 0, 0]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([3, 30, 800]))
def test_average_precision_is_cocos(seed, guesses):
    rng, samples, found = np.random.default_rng(seed), [], []
    for count in (12, 0, *rng.integers(1, 12, 3)):
        corner = rng.uniform(0, 100, (count + 2, 2))
        boxes, labels = np.hstack([corner, corner + 40]), rng.integers(2, size=count + 2)
        samples.append(sample(boxes[:count], labels[:count]))
        near = rng.integers(count + 2, size=guesses)
        jittered = boxes[near] + rng.normal(0, 3, (guesses, 4))
        found.append(Detections(jittered, rng.random(guesses).round(3), labels[near]))
    matches, expected = Matches.of(found, samples, 3), coco_precision(found, samples, 3)
    assert matches.present() == [0, 1]
    for label in (0, 1):
        scores = matches.class_scores(label, 0.5)
        assert scores.ap50 == pytest.approx(expected[0, :, label].mean())
        assert scores.ap50_95 == pytest.approx(expected[:, :, label].mean())


def test_a_worked_example():
    truth = [sample([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], [0, 0, 1])]
    boxes = np.array([[0, 0, 10, 10], [40, 0, 50, 10], [90, 0, 99, 9], [20, 0, 30, 10]], float)
    found = [Detections(boxes, np.array([0.9, 0.8, 0.5, 0.1]), np.zeros(4, int))]
    scores = Matches.of(found, truth, 2).class_scores(0, 0.5)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((1 / 3, 1 / 2, 0.4))
    counts, misses, alarms = confusions(found, truth, 2, 0.5)
    assert counts.tolist() == [[1, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert ([m.score for m in misses], [a.box[0] for a in alarms]) == ([0.1], [90])


def test_the_threshold_prefers_a_false_alarm_to_a_miss():
    boxes = np.array([[20 * i, 0, 20 * i + 10, 10] for i in range(5)], float)
    # Going under 0.4 finds one more of two trees for three false alarms: worse F1, better F1.5.
    found = [Detections(boxes, np.array([0.9, 0.4, 0.4, 0.4, 0.4]), np.zeros(5, int))]
    assert Matches.of(found, [sample(boxes[:2], [0, 0])], 1).best_threshold() < 0.4


def test_a_perfect_model_gets_a_threshold_midway():
    boxes = np.array([[0, 0, 10, 10]], float)
    found = [Detections(boxes, np.array([0.8]), np.zeros(1, int))]
    assert Matches.of(found, [sample(boxes, [0])], 1).best_threshold() == pytest.approx(
        0.4, abs=0.03
    )


def test_the_bundled_card_tells_the_truth(shared_data, tmp_path):
    data, out = shared_data / "discoloured-trees", tmp_path / "scores"
    report, claimed = (
        evaluate_model("discoloured", data, out, split="val"),
        load_model().card.scores,
    )
    for name in ("ap50", "recall"):
        assert getattr(report.mean, name) == pytest.approx(claimed["val"]["mean"][name], abs=0.012)
    assert json.loads((out / "scores.json").read_text())["mean"]["ap50"] == report.mean.ap50
    pictures = [path for path in out.iterdir() if path.suffix != ".json"]
    assert len(pictures) == 5
    assert all(np.asarray(Image.open(path)).std() > 10 for path in pictures)
