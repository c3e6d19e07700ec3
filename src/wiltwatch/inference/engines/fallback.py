"""A GPU engine that hands its work to the CPU if it fails, as when its memory runs out."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from wiltwatch.geo.boxes import Detections

if TYPE_CHECKING:
    from wiltwatch.inference.engine import Engine

Answer = TypeVar("Answer")


def warn_of_gpu(error: BaseException) -> None:
    """Tell the user why the GPU is not used."""
    cause = str(error).strip().partition("\n")[0]
    logging.getLogger("wiltwatch").warning("The GPU failed, so the CPU is used: %s", cause)


class FallbackEngine:
    """After the GPU's first failure, that call and all later ones run on the CPU."""

    def __init__(self, gpu: "Engine", open_cpu: Callable[[], "Engine"]) -> None:
        self.name, self._gpu, self._open_cpu = gpu.name, gpu, open_cpu
        self._cpu: Engine | None = None
        self._lock = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> Detections:
        return self._run(lambda engine: engine(pixels))

    def scores(self, batch: np.ndarray) -> np.ndarray:
        return self._run(lambda engine: engine.scores(batch))

    def _run(self, work: Callable[["Engine"], Answer]) -> Answer:
        if self._cpu is None:
            try:
                return work(self._gpu)
            except Exception as error:  # noqa: BLE001  (the runtimes' errors share no other base)
                with self._lock:
                    if self._cpu is None:
                        warn_of_gpu(error)
                        self._cpu = self._open_cpu()
                        self.name = self._cpu.name
        return work(self._cpu)
