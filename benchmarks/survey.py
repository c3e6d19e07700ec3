"""Time whole surveys beside SAHI with YOLOv8n, and beside only decoding the file.

    python benchmarks/survey.py --peer PYTHON [--split test] [--wiltwatch COMMAND]

PYTHON has ultralytics, sahi, openvino and rasterio. Without --peer, only the gigapixel part runs.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import rasterio
from measure import SHARED, accuracy_cells, mosaic, run, survey_boxes, true_boxes

from wiltwatch.geo.affine import apply

HERE = Path(__file__).parent
PEERS = {
    "SAHI, YOLOv8n-320, OpenVINO": ("yolov8n-320_openvino_model", 320, 3),
    "SAHI, YOLOv8n-608, PyTorch": ("yolov8n-608.pt", 608, 1),
}


def survey(args, path, repeats):
    out = args.work / "survey"
    return *run(args.wiltwatch, "survey", path, "-o", out, "--overwrite", repeats=repeats), out


def peer(args, path, model, size, repeats):
    weights, out = args.work / f"yolov8n-{size}.pt", args.work / "peer.json"
    shutil.copyfile(SHARED / "peers" / weights.name, weights)
    if not (args.work / model).exists():
        run(args.peer, HERE / "sahi_peer.py", "export", weights, size)
    command = (args.peer, HERE / "sahi_peer.py", "survey", args.work / model, size, path, out)
    seconds, peak = run(*command, repeats=repeats if args.peer_side <= 16 else 1)
    rows = np.array(json.loads(out.read_text()))
    rows = rows[np.argsort(-rows[:, 4])]
    with rasterio.open(path) as file:
        corners = apply(file.transform, rows[:, :4].reshape(-1, 2)).reshape(-1, 4)
    return seconds, peak, corners[:, [0, 3, 2, 1]]


def against_peers(args):
    path = mosaic(args.work, args.split, args.peer_side)
    truth = true_boxes(path)
    small = args.peer_side <= 16  # the slower peer would take minutes on more
    ours, peak, out = survey(args, path, 7 if small else 3)
    rows = {"wiltwatch": (ours, peak, survey_boxes(out))}
    rows |= {name: peer(args, path, *how) for name, how in list(PEERS.items())[: 1 + small]}
    size = f"{(608 * args.peer_side) ** 2 / 1e6:,.0f} megapixels"
    print(f"| {size}, {len(truth)} trees | Seconds | Against ours | MB | P | R | F1 |")
    print("|---" * 7 + "|")
    for name, (seconds, peak, boxes) in rows.items():
        print(
            f"| {name} | {seconds:.2f} | {seconds / ours:.1f}x | {peak:.0f} | "
            f"{accuracy_cells(boxes, truth)} |"
        )


def against_decoding(args):
    print("\n| Mosaic | Survey, s | Decoding, s | Ratio | MB | Megapixels/s |\n" + "|---" * 6 + "|")
    for side in args.sides:
        for strips in (False, True):
            path, megapixels = mosaic(args.work, args.split, side, strips), (608 * side) ** 2 / 1e6
            floor, _ = run(sys.executable, HERE / "decode_only.py", path, repeats=args.repeats)
            seconds, peak, _ = survey(args, path, args.repeats)
            print(
                f"| {megapixels:,.0f} megapixels, {'striped' if strips else 'tiled'} "
                f"| {seconds:.2f} | {floor:.2f} | {seconds / floor:.2f} | {peak:.0f} "
                f"| {megapixels / seconds:.0f} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--wiltwatch", default=Path(sys.executable).with_name("wiltwatch"))
    parser.add_argument("--split", default="val", help="tune on val, report on test")
    parser.add_argument("--sides", type=int, nargs="*", default=[16, 52], help="in 608 px tiles")
    parser.add_argument("--peer-side", type=int, default=16, help="in 608 px tiles")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("work"), help="keeps 5 GB of mosaics")
    args = parser.parse_args()
    if args.peer:
        against_peers(args)
    against_decoding(args)


if __name__ == "__main__":
    main()
