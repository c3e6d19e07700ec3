"""A model's ONNX on an NVIDIA GPU, through ONNX Runtime's TensorRT or CUDA provider."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from wiltwatch.inference.builds.build import Outputs, read_build
from wiltwatch.inference.card import ONNX, Model
from wiltwatch.inference.engines.exported import OnnxEngine

TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
_NAMES = {TENSORRT: "TensorRT", CUDA: "CUDA", CPU: "CPU"}


def load_onnxruntime() -> ModuleType:
    """Import ONNX Runtime so that it sends nothing. Never import it in another way."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, by native code, as it loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' event tracing does not read the variable
    return onnxruntime


class OrtEngine(OnnxEngine):
    """Runs on the first of `providers` that loads; later ones take the operators that it lacks."""

    def __init__(self, model: Model, providers: list[str]) -> None:
        super().__init__(model)
        ort = load_onnxruntime()
        # Without this cuDNN tries every algorithm again for each new size of image.
        options: dict[str, dict[str, Any]] = {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}
        if TENSORRT in providers:
            options[TENSORRT] = {"trt_fp16_enable": True, "trt_int8_enable": self._int8}
            with suppress(OSError, RuntimeError):  # with no cache it only starts more slowly
                cache = _cache_folder() / f"{model.digest()[:32]}-{ort.__version__}"
                cache.mkdir(parents=True, exist_ok=True)
                options[TENSORRT] |= {
                    "trt_engine_cache_enable": True,
                    "trt_engine_cache_path": str(cache),
                }
        # Its own fallback prints to standard output, and may end on the CPU unnoticed.
        self._session = ort.InferenceSession(
            model.file(ONNX).read_bytes(),
            providers=[(name, options.get(name, {})) for name in providers],
            enable_fallback=0,
        )
        self._session.disable_fallback()
        self.provider = self._session.get_providers()[0]
        precision = "float16" if self.provider == TENSORRT else "float32"
        self.name = f"ONNX Runtime {_NAMES[self.provider]} {'int8' if self._int8 else precision}"

    def _infer(self, batch: np.ndarray) -> Outputs:
        image = np.ascontiguousarray(batch.transpose(0, 3, 1, 2), np.float32)
        names = list(self._card.kind.outputs)
        return dict(zip(names, self._session.run(names, {"image": image}), strict=True))


def open_on_gpu(model: Model) -> OrtEngine | None:
    """Return an engine that has run once on the GPU, or nothing if no provider works."""
    card, build = model.card, read_build(model)
    if card.architecture == "mamba" or (build and build.format == "openvino"):
        return None  # as an ONNX loop, a selective scan takes a launch for every cell
    # TensorRT would compile again, for minutes, at every new size of image.
    wanted = [TENSORRT, CUDA] if build else [CUDA]
    listed = [name for name in wanted if name in load_onnxruntime().get_available_providers()]
    side = card.chip or 2 * card.multiple
    for first in range(len(listed)):
        try:
            engine = OrtEngine(model, [*listed[first:], CPU])
            if engine.provider != CPU:  # one that is listed may lack its libraries
                engine.scores(np.zeros((1, side, side, len(card.bands)), np.uint8))
                return engine
            cause = "its libraries did not load"
        except Exception as error:  # noqa: BLE001  (ONNX Runtime's errors share no other base)
            cause = str(error).strip().partition("\n")[0]
        logging.getLogger("wiltwatch").warning("%s is not used: %s", _NAMES[listed[first]], cause)
    return None


def _cache_folder() -> Path:
    """Return the user's cache for compiled engines, which suit only one GPU."""
    root = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(root or Path.home() / ".cache") / "wiltwatch" / "tensorrt"
