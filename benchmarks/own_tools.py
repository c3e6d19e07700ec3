"""Measure other tools' models and detections in wiltwatch, beside those tools.

    python benchmarks/own_tools.py --peer PYTHON [--split test] [--only PART ...] [--sizes 320]

PYTHON has ultralytics, sahi, onnx, openvino and rasterio. The weights are those in ../shared/peers.

    tiles       The share of boxes that agree with Ultralytics' own at IoU 0.9
    mosaic      A survey of 95 megapixels, beside SAHI with the same weights on OpenVINO
    gigapixel   The peak memory of a survey of a gigapixel
    detections  100,000 rows of DeepForest's CSV made into a survey; needs no peer
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from measure import SHARED, accuracy_cells, mosaic, run, survey_boxes, true_boxes
from scipy.ndimage import binary_erosion
from survey import peer

import wiltwatch
from wiltwatch.core.tables import write_csv
from wiltwatch.geo.boxes import match

HERE = Path(__file__).parent
PARTS = ("tiles", "mosaic", "gigapixel", "detections")
TILE, TILE_METRES = 608, 0.1
DETECTIONS = 100_000


def exported(args, size):
    """Return the peer's weights as an ONNX file, exported with the default settings."""
    weights = args.work / f"yolov8n-{size}.pt"
    if not weights.with_suffix(".onnx").exists():
        shutil.copyfile(SHARED / "peers" / weights.name, weights)
        run(args.peer, HERE / "sahi_peer.py", "export", weights, size, "onnx")
    return weights.with_suffix(".onnx")


def survey(args, *options, repeats=1):
    out = args.work / "own-survey"
    command = (sys.executable, "-m", "wiltwatch", "survey", *options, "-o", out, "--overwrite")
    return *run(*command, repeats=repeats), out


def with_model(args, path, size, repeats=1):
    options = ("--model", exported(args, size), "--model-resolution", TILE_METRES * TILE / size)
    return survey(args, path, *options, repeats=repeats)


def tiles(args):
    folder, answers = (
        SHARED / "data/discoloured-trees/images" / args.split,
        args.work / "tiles.json",
    )
    print("| Model | Ultralytics' boxes | Of them found, % | Ours | Of them theirs, % |")
    print("|---" * 5 + "|")
    for size in args.sizes:
        model = wiltwatch.load_model(file := exported(args, size))
        run(
            args.peer,
            HERE / "sahi_peer.py",
            "tiles",
            file.with_suffix(".pt"),
            size,
            folder,
            answers,
        )
        hits = ours = theirs = 0
        for name, boxes in json.loads(answers.read_text()).items():
            found, boxes = model.predict(folder / name).boxes, np.reshape(boxes, (-1, 4))
            hits += np.count_nonzero(match(found, boxes, 0.9) >= 0)
            ours, theirs = ours + len(found), theirs + len(boxes)
        shares = 100 * hits / theirs, 100 * hits / ours
        print(f"| YOLOv8n-{size} | {theirs} | {shares[0]:.1f} | {ours} | {shares[1]:.1f} |")


def against_sahi(args):
    path = mosaic(args.work, args.split, args.peer_side)
    truth = true_boxes(path)
    print(f"| {len(truth)} trees | Seconds | Against ours | MB | P | R | F1 |\n" + "|---" * 7 + "|")
    for size in args.sizes:
        ours, peak, out = with_model(args, path, size, args.repeats)
        rows = {"wiltwatch": (ours, peak, survey_boxes(out))}
        rows["SAHI"] = peer(args, path, f"yolov8n-{size}_openvino_model", size, args.repeats)
        for name, (seconds, peak, boxes) in rows.items():
            print(
                f"| {name}, YOLOv8n-{size} | {seconds:.2f} | {seconds / ours:.2f}x | {peak:.0f} | "
                f"{accuracy_cells(boxes, truth)} |"
            )


def gigapixel(args):
    for size in args.sizes:
        seconds, peak, _ = with_model(args, mosaic(args.work, args.split, 52), size)
        print(f"A gigapixel with YOLOv8n-{size}: {seconds:.0f} s, {peak:.0f} MB")


def detections(args):
    path, table = mosaic(args.work, args.split, args.peer_side), args.work / "deepforest.csv"
    rng = np.random.default_rng(0)
    with rasterio.open(path) as file:
        imaged = file.dataset_mask(out_shape=(file.height // 64, file.width // 64))
    cells = np.argwhere(binary_erosion(imaged))[:, ::-1]
    middles = (rng.choice(cells, DETECTIONS) + rng.random((DETECTIONS, 2))) * 64
    halves = rng.uniform(10, 40, middles.shape)
    boxes = np.hstack([middles - halves, middles + halves]).round()
    shapes, scores = shapely.to_wkt(shapely.box(*boxes.T)), rng.uniform(0.1, 1, DETECTIONS)
    rows = (
        (*box, "Tree", score, path.name, shape)
        for box, score, shape in zip(boxes.tolist(), scores.tolist(), shapes, strict=True)
    )
    header = ("xmin", "ymin", "xmax", "ymax", "label", "score", "image_path", "geometry")
    write_csv(table, header, rows)
    seconds, peak, out = survey(args, path, "--detections", table, repeats=args.repeats)
    with wiltwatch.open_survey(out) as made:
        trees, pictures = len(made.trees()), made.query("SELECT count(*) - 1 FROM pictures")[0][0]
    print(f"{trees:,} detections and {pictures:,} pictures: {seconds:.1f} s, {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--split", default="val", help="tune on val, report on test")
    parser.add_argument("--sizes", type=int, nargs="+", default=[320, 608], choices=[320, 608])
    parser.add_argument("--peer-side", type=int, default=16, help="in 608 px tiles")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("work"), help="keeps the mosaics")
    args = parser.parse_args()
    if not args.peer and set(args.only) != {"detections"}:
        parser.error("these parts need --peer")
    args.work.mkdir(parents=True, exist_ok=True)
    for name, part in zip(PARTS, (tiles, against_sahi, gigapixel, detections), strict=True):
        if name in args.only:
            part(args)
            print()


if __name__ == "__main__":
    main()
