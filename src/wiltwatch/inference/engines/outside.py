"""Run another tool's detector on OpenVINO."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.engines.requests import Requests, cpu_config
from wiltwatch.inference.engines.runtime import openvino
from wiltwatch.inference.outside.files import cannot_run, read_network
from wiltwatch.inference.outside.inputs import fill_inputs, fix_size
from wiltwatch.inference.outside.network import OutsideNetwork
from wiltwatch.inference.outside.outputs import decode_outputs
from wiltwatch.inference.tiling import round_up

_PADDING = (114, 114, 114)
"""The grey with which the YOLO tools pad a picture."""


class OutsideEngine:
    """Takes pictures that are no larger than the network's input, and pads them on all sides."""

    # In bfloat16, a network that gives its boxes in pixels would round them by several pixels.
    name = "OpenVINO float32"

    def __init__(self, file: Path, outside: OutsideNetwork, classes: int, workers: int) -> None:
        self._file, self._outside, self._classes = file, outside, classes
        self._config = cpu_config(workers, "f32")
        self._requests = Requests(self._compile)

    def __call__(self, pixels: np.ndarray) -> Detections:
        outside, (height, width) = self._outside, pixels.shape[:2]
        size = outside.width, outside.height
        if outside.stride:
            size = (
                min(size[0], round_up(width, outside.stride)),
                min(size[1], round_up(height, outside.stride)),
            )
        across, down = size[0] - width, size[1] - height
        left, top = across // 2, down // 2
        if across or down:
            border = top, down - top, left, across - left
            pixels = cv2.copyMakeBorder(pixels, *border, cv2.BORDER_CONSTANT, value=_PADDING)

        def infer(request: Any) -> list[np.ndarray]:
            fill_inputs(request, outside, pixels)
            outputs = request.infer()
            return [outputs[number] for number in outside.outputs]

        try:
            found = decode_outputs(outside, self._requests.run(size, infer), self._classes, size)
            if (found.labels >= self._classes).any():
                raise ValueError(f"it gives class {found.labels.max()}, for which it has no name")
        except RuntimeError as error:
            raise cannot_run(self._file, error) from error
        except ValueError as error:
            raise WiltwatchError(
                f"The output of {self._file} is not recognised: {error}. Export it again with its "
                "tool's default settings, or run it in that tool and use --detections."
            ) from error
        boxes = (found.boxes - np.array([left, top] * 2, np.float32)).clip(0, (width, height) * 2)
        return found.with_boxes(boxes)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]

    def scores(self, batch: np.ndarray) -> np.ndarray:
        raise NotImplementedError("Another tool's model is always a detector.")

    def _compile(self, width: int, height: int) -> Any:
        network = read_network(self._file)
        fix_size(network, width, height)
        return openvino.Core().compile_model(network, "CPU", self._config)
