"""The interface of an inference engine, and the choice of one for this computer."""

import ctypes
import sys
from functools import partial
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from wiltwatch.core.threads import cores
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import WEIGHTS, Model
from wiltwatch.inference.engines.fallback import FallbackEngine, warn_of_gpu

FEWEST_IMAGES_FOR_CUDA = 16
"""A smaller job is over on the CPU before torch has loaded."""


class Engine(Protocol):
    """Runs a network on `Card.inputs`, which are bytes or float32. Any thread may call it."""

    name: str
    """The library and precision, for the record."""

    def __call__(self, pixels: np.ndarray) -> Detections:
        """Run a detector on one (height, width, bands) image."""

    def scores(self, batch: np.ndarray) -> np.ndarray:
        """Return the probabilities for a (count, height, width, bands) batch.

        A classifier gives (count, classes). A segmenter takes one image and gives (1, classes,
        height, width); what they leave of 1 is the background's.
        """


class NoEngine:
    """Stands in for an engine in a job that runs no network."""

    name = ""

    def __call__(self, pixels: np.ndarray) -> Detections:
        raise NotImplementedError

    def scores(self, batch: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def open_engine(model: Model, images: int) -> Engine:
    """Return the fastest engine for a job of so many images, called from one thread a core."""
    if outside := model.card.outside:
        from wiltwatch.inference.engines.outside import OutsideEngine

        return OutsideEngine(model.folder, outside, len(model.card.classes), _workers(images))
    open_cpu = partial(_open_cpu, model, images)
    if images >= FEWEST_IMAGES_FOR_CUDA and (gpu := _open_gpu(model)):
        return FallbackEngine(gpu, open_cpu)
    return open_cpu()


def _open_cpu(model: Model, images: int) -> Engine:
    from wiltwatch.inference.engines.cpu import CpuEngine

    return CpuEngine(model, _workers(images))


def _workers(images: int) -> int:
    return max(1, min(cores(), images))


def _open_gpu(model: Model) -> Engine | None:
    """Return an engine that has run once on a GPU, or nothing if no GPU can run the model."""
    try:
        if (model.folder / WEIGHTS).is_file() and _has_cuda():
            from wiltwatch.inference.engines.pytorch import open_on_cuda

            return open_on_cuda(model)
    except Exception as error:  # noqa: BLE001  (torch, its driver and Triton share no other base)
        warn_of_gpu(error)
        return None
    if find_spec("onnxruntime") and _has_driver():
        from wiltwatch.inference.engines.ort import open_on_gpu

        return open_on_gpu(model)
    return None


def _has_cuda() -> bool:
    """Tell whether torch can use CUDA. The driver is asked first, as torch is slow to import."""
    if not all(find_spec(name) for name in ("torch", "torchvision", "timm", "safetensors")):
        return False
    if not _has_driver():
        return False
    import torch

    return torch.cuda.is_available()


def _has_driver() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)  # not when CUDA_VISIBLE_DEVICES is empty
