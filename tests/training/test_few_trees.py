"""Training with a few labels: what it keeps of the first model, and what it does not claim."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from wiltwatch import TrainSettings, evaluate_model, load_model, train_model
from wiltwatch.api.train import read_for_training
from wiltwatch.core.progress import silent
from wiltwatch.geo.boxes import centres
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.training.plan import make_plan

SETTINGS = TrainSettings(resolution=0.1, device="cpu")


def blue_crowns(pixels):
    """Make the sick crowns a colour that the bundled model has never listed."""
    sick = pixels[..., 0] > pixels[..., 1]
    pixels[sick] = pixels[sick][:, 1:2] * (0.3, 1.1, 1.2)
    return pixels


def write_tiles(root, counts, change=blue_crowns, name="snag"):
    """Write so many pictures of three trees for each split."""
    for number, (split, count) in enumerate(counts.items()):
        (root / split).mkdir(parents=True)
        for seed in range(100 * number, 100 * number + count):
            pixels, boxes = draw_forest(320, 3, seed)
            Image.fromarray(change(pixels)).save(root / split / f"{seed}.png")
            rows = np.hstack([centres(boxes), boxes[:, 2:] - boxes[:, :2]]) / 320
            np.savetxt(root / split / f"{seed}.txt", np.insert(rows, 0, 0, axis=1), "%g")
    lines = [*(f"{split}: {split}" for split in counts), f"names: [{name}]"]
    (root / "data.yaml").write_text("\n".join(lines))
    return root


def plan_for(tiles, settings=SETTINGS):
    return make_plan(settings, read_for_training(tiles, (), silent, needs_val=False))


def test_a_few_trees_teach_a_new_look_and_a_tiny_val_decides_nothing(tmp_path, caplog):
    tiles, first = write_tiles(tmp_path / "tiles", {"train": 4, "val": 1, "test": 3}), load_model()
    model = train_model(tiles, tmp_path / "model", replace(SETTINGS, steps=60, batch=6))
    assert "at least 20 boxes, and this run had 3" in caplog.text
    card = model.card
    assert (card.scores, card.threshold) == ({}, first.card.threshold)
    assert card.crowns and card.checks_ground and card.training["best_step"] == 60
    before = evaluate_model(first, tiles, classes={"snag": "discoloured"}, match="centre")
    assert evaluate_model(model, tiles, match="centre").mean.recall > before.mean.recall + 0.3
    old, new = (load_file(m.file("weights.safetensors")) for m in (first, model))
    for name in (name for name in old if "running" in name):
        torch.testing.assert_close(new[name], old[name])


def test_too_few_labels_are_all_trained_on(tmp_path):
    data = read_for_training(write_tiles(tmp_path, {"train": 5}), (), silent, needs_val=False)
    assert (len(data.splits["train"]), data.splits["val"]) == (5, [])


@pytest.mark.parametrize(("pictures", "validates"), [(6, False), (7, True)])
def test_val_is_scored_from_twenty_labels(tmp_path, pictures, validates):
    assert plan_for(write_tiles(tmp_path, {"train": 1, "val": pictures})).validates == validates


def test_coarse_pictures_are_enlarged_to_the_first_model(tmp_path):
    tiles = write_tiles(tmp_path, {"train": 1})
    assert plan_for(tiles, replace(SETTINGS, resolution=0.6)).card.scale == pytest.approx(3)


def test_the_ground_check_does_not_refuse_what_the_model_was_taught(tmp_path):
    tiles = write_tiles(tmp_path, {"train": 2}, lambda pixels: pixels[..., [1, 1, 1]])
    assert not plan_for(tiles).card.checks_ground


def test_close_ups_of_another_class_are_not_taken_for_crowns(tmp_path):
    plan = plan_for(write_tiles(tmp_path, {"train": 1}, name="tomato"), TrainSettings())
    assert not plan.card.crowns and plan.schedule.share == 1
