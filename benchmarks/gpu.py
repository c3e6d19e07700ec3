"""Measure every GPU target, beside Ultralytics in the same run.

    python benchmarks/gpu.py --peer PYTHON

`--device cpu --steps 2 --side 2 --only mamba survey` tries the script where there is no card.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch
from measure import SHARED, mosaic, run
from training import DATA, ask_peer, time_to_accuracy

from wiltwatch import TrainSettings, train_model
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import detect_picture

PICTURE = min((DATA / "images/val").iterdir())
TRAIN_PICTURES, BATCH = 697, 16


def mamba(args, folder):
    """Train at 640 px, then predict with the result, so that there are real boxes to decode."""
    marks = []

    def mark(label, step, steps):
        if label.startswith("Training"):
            if args.device != "cpu" and step % 25 == 0:
                torch.cuda.synchronize()
            marks.append(time.perf_counter())

    settings = TrainSettings(
        architecture="mamba", scale=1, crop=640, batch=BATCH, steps=args.steps, device=args.device
    )
    model = train_model(DATA, folder / "mamba", settings, progress=mark)
    # The quickest stretch of 25 steps has no compiling and no validation in it.
    span = min(25, len(marks) - 1)
    quickest = min(late - early for early, late in zip(marks, marks[span:], strict=False))
    print(f"mamba, training: {span * BATCH / quickest:.1f} images/s", flush=True)
    engine, pixels = open_engine(model, images=1000), read_picture(PICTURE, 640 / 608)
    for count in (20, 200):
        start = time.perf_counter()
        for _ in range(count):
            detect_picture(engine, model.card, pixels, (640, 640))
    print(f"mamba, batch 1, {engine.name}: {count / (time.perf_counter() - start):.1f} images/s")


def yolo(args, folder):
    epoch = ask_peer(args.peer, "epoch", args.device, DATA, 640, 3)
    print(f"YOLOv8n, training: {TRAIN_PICTURES / epoch:.1f} images/s")
    rate = ask_peer(args.peer, "predict", args.device, SHARED / "peers/yolov8n-608.pt", PICTURE)
    print(f"YOLOv8n, batch 1: {rate:.1f} images/s")


def mobile(args, folder):
    time_to_accuracy(args.peer, args.device, 4000)


def survey(args, folder):
    command = (sys.executable, "-m", "wiltwatch", "survey", mosaic(args.work, "test", args.side))
    seconds, _ = run(*command, "-o", folder / "survey", "--overwrite", repeats=3)
    print(f"Survey, whole process: {(608 * args.side) ** 2 / 1e6 / seconds:.0f} megapixels/s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mamba, yolo, mobile, survey)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--steps", type=int, default=1000, help="of mamba's training")
    parser.add_argument("--side", type=int, default=52, help="of the mosaic, in 608 px tiles")
    parser.add_argument("--work", type=Path, default=Path("work"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            parts[name](args, Path(scratch))
