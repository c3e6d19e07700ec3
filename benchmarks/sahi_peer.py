"""The peer: YOLOv8n through SAHI, as a forester would script it. Runs in the peer's environment.

python sahi_peer.py export WEIGHTS.pt SIZE [FORMAT]
python sahi_peer.py tiles WEIGHTS.pt SIZE FOLDER BOXES.json
python sahi_peer.py survey MODEL SIZE MOSAIC.tif BOXES.json
"""

import json
import os
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "true"
sys.modules["openvino_telemetry"] = None  # OpenVINO then uses a stub that sends nothing

SLICE = 608


def export(weights, size, form="openvino"):
    from ultralytics import YOLO

    YOLO(weights).export(format=form, imgsz=int(size))


def tiles(weights, size, folder, output):
    from ultralytics import YOLO

    results = YOLO(weights).predict(folder, imgsz=int(size), stream=True, verbose=False)
    boxes = {Path(result.path).name: result.boxes.xyxy.tolist() for result in results}
    Path(output).write_text(json.dumps(boxes))


def survey(model, size, mosaic, output):
    import numpy as np
    import rasterio
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    with rasterio.open(mosaic, num_threads="all_cpus") as file:
        pixels = np.ascontiguousarray(file.read((1, 2, 3)).transpose(1, 2, 0))
    detector = AutoDetectionModel.from_pretrained(
        "ultralytics",
        model_path=model,
        image_size=int(size),
        device="cpu",
        confidence_threshold=0.25,
    )
    result = get_sliced_prediction(
        pixels, detector, SLICE, SLICE, perform_standard_pred=False, verbose=0
    )
    rows = [[*p.bbox.to_xyxy(), p.score.value] for p in result.object_prediction_list]
    Path(output).write_text(json.dumps(np.array(rows, float).tolist()))


if __name__ == "__main__":
    {"export": export, "survey": survey, "tiles": tiles}[sys.argv[1]](*sys.argv[2:])
