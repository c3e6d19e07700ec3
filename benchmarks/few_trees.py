"""What `wiltwatch train` gains from 30 marked trees of a forest that the model has never seen.

    python benchmarks/few_trees.py
    python benchmarks/few_trees.py --source huoditang --resolution 0.2 --model OTHER

Each round draws pictures from the source's train split until they hold 30 trees, and trains with
the default settings. The gap is between the first model and one trained on the whole train split.
Choose settings with `--split val`. AP is matched by centre.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import SHARED
from PIL import Image

import wiltwatch
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_dataset
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.imagery.io.pictures import read_picture

TREES = 30


def as_boxes(samples, folder):
    """Return RGB copies of pictures, with one class and a box around each mask's region."""
    folder.mkdir()
    copies = []
    for sample in samples:
        path = folder / f"{sample.image.stem}.png"
        Image.fromarray(read_picture(sample.image)).save(path, compress_level=1)
        copies.append(Sample(path, sample.width, sample.height, sample.boxes, 0 * sample.labels))
    return copies


def draw(samples, seed):
    """Take pictures at random, as long as they hold no more than `TREES` trees in all."""
    drawn, room = [], TREES
    for place in np.random.default_rng(seed).permutation(len(samples)):
        if 0 < len(samples[place].boxes) <= room:
            drawn.append(samples[place])
            room -= len(samples[place].boxes)
    return drawn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="dead-tree-masks")
    parser.add_argument("--resolution", type=float, default=0.6)
    parser.add_argument("--model", default="discoloured", help="one that has not seen the source")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1500, help="on the whole source; 0 for none")
    args = parser.parse_args()
    source, first = read_dataset(SHARED / "data" / args.source), wiltwatch.load_model(args.model)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        train, scored = (as_boxes(source.splits[s], work / s) for s in ("train", args.split))

        def written(name, **splits):
            write_dataset(Dataset(work, first.card.classes, splits, args.resolution), work / name)
            return work / name

        def score(model):
            return 100 * wiltwatch.evaluate_model(model, labels, match="centre").mean.ap50

        labels, settings = written("scored", val=scored), wiltwatch.TrainSettings(start=first)
        before, after = score(first), []
        print(f"The first model: AP {before:.1f}", flush=True)
        for seed in range(args.rounds):
            few, began = written(f"few-{seed}", train=draw(train, seed)), time.perf_counter()
            model = wiltwatch.train_model(few, work / f"model-{seed}", settings)
            seconds = time.perf_counter() - began
            after.append(score(model))
            print(f"With {TREES} trees: AP {after[-1]:.1f}, in {seconds:.0f} s", flush=True)
        if args.steps:
            scale = first.card.picture_scale(1, 1, args.resolution)
            settings = replace(
                settings, steps=args.steps, scale=scale, rate=0.001, batch=12, crop=176
            )
            best = score(
                wiltwatch.train_model(written("all", train=train), work / "best", settings)
            )
            closed = (np.mean(after) - before) / (best - before)
            print(f"With all its trees: AP {best:.1f}. {TREES} trees close {closed:.0%} of the gap")


if __name__ == "__main__":
    main()
