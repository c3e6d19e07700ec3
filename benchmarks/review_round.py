"""What one round of review, `dataset cut` and `train --from` gains on a site new to the model.

    python benchmarks/review_round.py ../shared/data/discoloured-trees

For each site of the `val` split, the first half of its tiles is pasted into a mosaic and surveyed.
The public labels stand in for the reviewer, who judges every listed tree, fixes its box, draws the
missed ones and marks each plot as searched. The model is scored before and after on the other half.

A site's tiles are 608 pixels wide on a grid of 486, so neighbours overlap. Only the top left 486
pixels of each are used, and no ground is in two tiles. Pixels are taken to be 0.1 m.
"""

import argparse
import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import Image

import wiltwatch
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_dataset
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.field.sampling.plots import all_plots
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.web.review.decisions import Add, Judge, Search, decide

STRIDE, METRES = 486, 0.1
PLACE = Affine(METRES, 0, 608_000, 0, -METRES, 3_328_000)
SAME_TREE = 0.3
FIGURES = ("ap50", "precision", "recall", "f1")


def own_ground(sample, folder):
    """Return the part of a tile that no other tile's part shares."""
    boxes = sample.boxes.clip(0, STRIDE)
    whole, shown = (np.prod(b[:, 2:] - b[:, :2], axis=1) for b in (sample.boxes, boxes))
    path, kept = folder / f"{sample.image.stem}.png", shown > 0.2 * whole
    Image.fromarray(read_picture(sample.image)[:STRIDE, :STRIDE]).save(path, compress_level=1)
    return Sample(path, STRIDE, STRIDE, boxes[kept], sample.labels[kept])


def paste(samples, path):
    """Write a mosaic, and return its true trees' outlines."""
    across, trees = math.ceil(math.sqrt(len(samples))), []
    pixels = np.zeros((math.ceil(len(samples) / across) * STRIDE, across * STRIDE, 3), np.uint8)
    for index, sample in enumerate(samples):
        y, x = (STRIDE * at for at in divmod(index, across))
        pixels[y : y + STRIDE, x : x + STRIDE] = read_picture(sample.image)
        for left, top, right, bottom in sample.boxes.tolist():
            trees.append(
                shapely.box(*PLACE @ (x + left, y + bottom), *PLACE @ (x + right, y + top))
            )
    shape = pixels.shape[1::-1]
    with rasterio.open(path, "w", "GTiff", *shape, 3, "EPSG:32650", PLACE, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    return trees


def review(folder, truth, queue_only):
    """Make the decisions that the page would send. Returns how many of each."""
    made, left = {"accepted": 0, "rejected": 0, "drawn": 0}, list(truth)
    with wiltwatch.open_survey(folder) as survey, survey.transaction():
        listed = survey.trees()
        for tree, outline in zip(listed.ids.tolist(), listed.outlines, strict=True):
            overlaps = [(outline & true).area / (outline | true).area for true in left]
            real = max(overlaps, default=0) >= SAME_TREE
            state = "accepted" if real else "rejected"
            box = left.pop(int(np.argmax(overlaps))).bounds if real else None
            decide(survey, Judge(tree, state, box=box))
            made[state] += 1
        if not queue_only:
            for true in filter(survey.coverage().intersects, left):
                decide(survey, Add(true.bounds, survey.settings["classes"][0]))
                made["drawn"] += 1
            for column, row in all_plots(survey).tolist():
                decide(survey, Search((column, row)))
    return made


def one_round(samples, classes, work, args):
    (work / "tiles").mkdir(parents=True)
    tiles = [own_ground(sample, work / "tiles") for sample in samples]
    seen, unseen = tiles[: len(tiles) // 2], tiles[len(tiles) // 2 :]
    if args.swap:
        seen, unseen = unseen, seen
    write_dataset(Dataset(work, classes, {"val": unseen}, METRES), work / "unseen")
    truth = paste(seen, work / "site.tif")
    wiltwatch.run_survey(work / "site.tif", work / "survey", model=args.model)
    made = review(work / "survey", truth, args.queue_only)
    wiltwatch.cut_survey(work / "survey", work / "cut", ratio=(4, 1), seed=args.seed)
    settings = wiltwatch.TrainSettings(start=args.model, steps=args.steps, seed=args.seed)
    wiltwatch.train_model(work / "cut", work / "model", replace(settings, rate=args.rate))
    before, after = (
        wiltwatch.evaluate_model(model, work / "unseen").mean
        for model in (args.model, work / "model")
    )
    scores = {name: [round(getattr(s, name), 3) for s in (before, after)] for name in FIGURES}
    return {"tiles": [len(seen), len(unseen)], **made, "scored_trees": before.boxes, **scores}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--sites", nargs="+", default=["m39", "m26", "m06", "m13"])
    parser.add_argument("--model", default="discoloured")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--rate", type=float, help="by default that of `train --from`")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--swap", action="store_true", help="review the second half instead")
    parser.add_argument("--queue-only", action="store_true", help="draw nothing, search no plot")
    args = parser.parse_args()
    data, results = read_dataset(args.dataset), []
    with tempfile.TemporaryDirectory() as scratch:
        for site in args.sites:
            samples = [s for s in data.splits["val"] if s.image.name.startswith(f"{site}_")]
            if not samples:
                parser.error(f"the val split has no site {site}")
            samples.sort(key=lambda sample: sample.image.name)
            results.append(one_round(samples, ["discoloured"], Path(scratch) / site, args))
            print(json.dumps({"site": site, **results[-1]}), flush=True)
    for name in FIGURES:
        before, after = np.mean([result[name] for result in results], axis=0)
        print(f"{name}, mean over sites: {before:.3f} before, {after:.3f} after")


if __name__ == "__main__":
    main()
