"""The peer: YOLOv8n through SAHI, as a forester would script it. Runs in the peer's environment.

python sahi_peer.py export WEIGHTS.pt SIZE
python sahi_peer.py survey MODEL SIZE MOSAIC.tif BOXES.json
"""

import json
import os
import sys

os.environ["YOLO_OFFLINE"] = "true"
sys.modules["openvino_telemetry"] = None  # OpenVINO then uses a stub that sends nothing

SLICE = 608


def export(weights, size):
    from ultralytics import YOLO

    YOLO(weights).export(format="openvino", imgsz=int(size))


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
    with open(output, "w") as file:  # noqa: PTH123
        json.dump(np.array(rows, float).tolist(), file)


if __name__ == "__main__":
    {"export": export, "survey": survey}[sys.argv[1]](*sys.argv[2:])
