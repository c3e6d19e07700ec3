"""The base install's engine: a model's ONNX, or a build of it, on OpenVINO."""

import os
from typing import Any

import numpy as np

from wiltwatch.core.threads import cores
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.builds.build import IR, IR_WEIGHTS
from wiltwatch.inference.card import ONNX, Model
from wiltwatch.inference.decode import cell_centres
from wiltwatch.inference.engines.exported import OnnxEngine
from wiltwatch.inference.engines.requests import Requests, cpu_config
from wiltwatch.inference.engines.runtime import openvino
from wiltwatch.inference.scan_ops import accelerate


class CpuEngine(OnnxEngine):
    """Runs on OpenVINO, compiled once for each image size, in bfloat16 if the CPU has it."""

    def __init__(self, model: Model, workers: int, exact: bool = False) -> None:
        """`exact` asks for float32 on every CPU."""
        super().__init__(model)
        names = (IR, IR_WEIGHTS) if self._build and self._build.format == "openvino" else (ONNX,)
        self._paths, self._core = [model.file(name) for name in names], openvino.Core()
        self._threads = max(1, cores() // workers)
        self._network: Any = None
        # OpenVINO prefers bfloat16 even where oneDNN has been told to keep to older instructions.
        preferred = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT")
        fast = preferred == openvino.Type.bf16 and not (exact or "ONEDNN_MAX_CPU_ISA" in os.environ)
        self.name = f"OpenVINO {'int8' if self._int8 else 'bfloat16' if fast else 'float32'}"
        self._config = cpu_config(workers, "bf16" if fast else "f32")
        self._requests = Requests(self._compile)

    def _infer(self, batch: np.ndarray) -> Any:
        shape = (*batch.shape[:3], batch.dtype)
        return self._requests.run(shape, lambda request: request.infer([batch], share_inputs=True))

    def _compile(self, count: int, height: int, width: int, dtype: np.dtype) -> Any:
        card, classes = self._card, len(self._card.classes)
        if card.kind.gives_boxes:
            shape = [count, len(cell_centres(height, width, card.strides)), classes]
        else:
            shape = [count, classes, height, width] if card.kind.per_pixel else [count, classes]
        try:
            # From bytes, so that the file cannot name other files as its weights.
            files = (path.read_bytes() for path in self._paths)
            self._network = self._network or self._core.read_model(*files)
            network = self._network.clone()
            network.reshape([count, len(card.bands), height, width])
            if list(network.output("scores").shape) != shape:
                raise RuntimeError("its outputs do not fit the card's classes and strides")
            steps = openvino.preprocess.PrePostProcessor(accelerate(network, threads=self._threads))
            steps.input().tensor().set_element_type(openvino.Type(dtype))
            steps.input().tensor().set_layout(openvino.Layout("NHWC"))
            steps.input().model().set_layout(openvino.Layout("NCHW"))
            return self._core.compile_model(steps.build(), "CPU", self._config)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise WiltwatchError(
                f"{self._paths[0]} cannot be run: {cause}. Copy the whole model folder again."
            ) from error
