"""Ultralytics' YOLOv8n, timed. Runs in the peer's environment, and prints one figure last.

python yolo_peer.py epoch DEVICE DATASET SIZE EPOCHS    seconds of the last epoch
python yolo_peer.py predict DEVICE WEIGHTS PICTURE      images a second at 640 px, batch 1
    python yolo_peer.py detect DEVICE WEIGHTS SIZE DATASET OUT.json   val and test, for `compare`
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "true"


def epoch(device, dataset, size, epochs):
    import torch
    from ultralytics import YOLO

    marks, model = [], YOLO("yolov8n.yaml")
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(os.cpu_count()))
    for event in ("on_train_epoch_start", "on_train_epoch_end"):  # so validation is left out
        model.add_callback(event, lambda _: marks.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as folder:
        data = shutil.copytree(dataset, Path(folder) / "data", copy_function=shutil.copyfile)
        model.train(
            data=data / "data.yaml", imgsz=int(size), epochs=int(epochs), batch=16, flipud=0.5,
            device=device, cache=True, close_mosaic=0, plots=False, project=folder,
        )  # fmt: skip
    return marks[-1] - marks[-2]


def predict(device, weights, picture):
    import cv2
    from ultralytics import YOLO

    model, pixels = YOLO(weights), cv2.resize(cv2.imread(picture), (640, 640))
    for count in (20, 200):
        start = time.perf_counter()
        for _ in range(count):
            model.predict(pixels, imgsz=640, device=device, half=device != "cpu", verbose=False)
    return count / (time.perf_counter() - start)


def detect(device, weights, size, dataset, output):
    from ultralytics import YOLO

    model, rows = YOLO(weights), []
    for path in sorted(
        p for split in ("val", "test") for p in Path(dataset).glob(f"images/{split}/*")
    ):
        found = model.predict(path, imgsz=int(size), conf=0.001, device=device, verbose=False)[0]
        rows += [
            {"file_name": path.name, "image_id": path.stem, "category_id": int(label),
             "bbox": [left, top, right - left, bottom - top], "score": score}
            for left, top, right, bottom, score, label in found.boxes.data.tolist()
        ]  # fmt: skip
    Path(output).write_text(json.dumps(rows))
    return len(rows)


if __name__ == "__main__":
    print({"epoch": epoch, "predict": predict, "detect": detect}[sys.argv[1]](*sys.argv[2:]))
