"""Ultralytics' YOLOv8n, timed. Runs in the peer's environment, and prints one figure last.

    python yolo_peer.py epoch DEVICE DATASET SIZE EPOCHS    seconds of the last epoch
    python yolo_peer.py predict DEVICE WEIGHTS PICTURE      images a second at 640 px, batch 1
"""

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


if __name__ == "__main__":
    print({"epoch": epoch, "predict": predict}[sys.argv[1]](*sys.argv[2:]))
