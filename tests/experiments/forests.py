"""Small labelled forests, and detections to go with them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.trials import Trial
from wiltwatch.geo.boxes import Detections
from wiltwatch.imagery.synthetic.forest import draw_forest

SIDE = 272


def write_forests(root: Path) -> Path:
    """Write a YOLO data set with six train, six val and two test pictures."""
    for seed, split in enumerate(["train"] * 6 + ["val"] * 6 + ["test"] * 2):
        pixels, boxes = draw_forest(SIDE, 1 + seed % 4, seed)
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / "images" / split / f"plot{seed}.jpg")
        rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / SIDE
        text = "".join(f"0 {x} {y} {w} {h}\n" for x, y, w, h in rows)
        (root / "labels" / split / f"plot{seed}.txt").write_text(text)
    (root / "data.yaml").write_text(
        "train: images/train\nval: images/val\ntest: images/test\nnames: [discoloured]\n"
    )
    return root


def xywh(box):
    return [float(n) for n in (*box[:2], *(box[2:] - box[:2]))]


def write_results(path: Path, samples, shift=0.0, score=0.9) -> Path:
    """Write the true boxes, moved by `shift` pixels, as another tool's results."""
    results = [
        {"image_id": s.image.stem, "category_id": 1, "bbox": xywh(box + shift), "score": score}
        for s in samples
        for box in s.boxes
    ]
    path.write_text(json.dumps(results))
    return path


def random_trial(seed: int, pictures: int = 12, noise: float = 4, guess_seed: int = 0) -> Trial:
    """Crowded boxes of two classes, each guessed twice with some error."""
    truth, guess = np.random.default_rng(seed), np.random.default_rng([seed, guess_seed, 1])
    samples, found = [], []
    for number in range(pictures):
        count = truth.integers(0 if number else 3, 9)
        corners = truth.uniform(0, 60, (count, 2))
        boxes = np.hstack([corners, corners + truth.uniform(25, 60, (count, 2))]).astype("f4")
        labels = truth.integers(2, size=count)
        samples.append(Sample(Path(f"{number}.jpg"), 128, 128, boxes, labels))
        moved = np.tile(boxes, (2, 1)) + np.tile(guess.normal(0, noise, (2 * count, 2)), 2)
        moved += guess.uniform(-3, 3, moved.shape)
        scores = guess.random(2 * count).astype("f4")
        found.append(Detections(moved.astype("f4"), scores, np.tile(labels, 2)))
    return Trial(samples, found, 2, 0.5)
