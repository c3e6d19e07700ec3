"""Time `mobile` to YOLOv8n's final AP50, beside 150 of Ultralytics' epochs.

    python benchmarks/training.py --peer PYTHON [--device cuda]

`mobile` starts from ImageNet here, since the bundled weights have seen this data set.
"""

import argparse
import csv
import subprocess
import tempfile
import time
from pathlib import Path

from measure import SHARED

from wiltwatch import TrainSettings, train_model
from wiltwatch.networks.catalogue import DEFAULT_BACKBONE

DATA = SHARED / "data/discoloured-trees"
PEER_AP50, PEER_EPOCHS = 0.565, 150
"""YOLOv8n at 608 px, on val."""


def ask_peer(python, *arguments):
    command = [python, Path(__file__).with_name("yolo_peer.py"), *map(str, arguments)]
    output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    return float(output.splitlines()[-1])


def time_to_accuracy(peer, device, steps):
    epoch = ask_peer(peer, "epoch", device, DATA, 608, 1 if device == "cpu" else 3)
    print(f"Ultralytics: {epoch:.1f} s an epoch, {PEER_EPOCHS * epoch:,.0f} s in all", flush=True)
    settings = TrainSettings(backbone=DEFAULT_BACKBONE, resolution=0.1, steps=steps, device=device)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        model = train_model(DATA, Path(folder) / "model", settings)
        seconds = time.perf_counter() - start
        with (model.folder / "history.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if float(row["ap50"]) >= PEER_AP50]
    print(
        f"mobile: val AP50 {model.card.scores['val']['mean']['ap50']:.1%} in {seconds:.0f} s, "
        f"start and export included: {PEER_EPOCHS * epoch / seconds:.0f}x"
    )
    print(f"Passed {PEER_AP50:.1%} at step {rows[0]['step']}" if rows else "Missed the peer's AP50")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, metavar="PYTHON")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=4000)
    args = parser.parse_args()
    time_to_accuracy(args.peer, args.device, args.steps)
