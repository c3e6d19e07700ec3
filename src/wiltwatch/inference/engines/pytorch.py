"""A network run by torch, with decoding and suppression on its device."""

import threading
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
import torchvision.ops
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import WEIGHTS, Model
from wiltwatch.inference.decode import MIN_SCORE, SAME_PLANT_IOU, cell_centres
from wiltwatch.networks.catalogue import create_network

_SHAPES_KEPT = 4
_WARM_UP_RUNS = 3


def load_network(model: Model) -> Any:
    """Build a model's network with its weights, ready for inference."""
    card, path = model.card, model.file(WEIGHTS)
    network = create_network(card.architecture, len(card.classes), card.options, card.bands)
    try:
        network.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise WiltwatchError(
            f"{path} is damaged or does not fit its card. Copy the whole model folder again."
        ) from error
    return network.eval()


class TorchEngine:
    """Runs one call at a time. With `graphs`, each size of input is captured as a CUDA graph."""

    def __init__(
        self,
        network: Any,
        device: torch.device,
        half: torch.dtype | None,
        graphs: bool = False,
    ) -> None:
        self.name = f"PyTorch {device.type} {str(half or torch.float32).removeprefix('torch.')}"
        self._network = network.to(device).to(memory_format=torch.channels_last)
        self._device, self._half, self._graphs = device, half, graphs
        self._captured = lru_cache(_SHAPES_KEPT)(self._capture)
        self._cells = lru_cache(_SHAPES_KEPT)(
            lambda size: torch.from_numpy(cell_centres(*size, network.strides)).to(device)
        )
        self._lock = threading.Lock()

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray) -> Detections:
        with self._lock:
            rows = _plants(self._run(pixels[None]), self._cells(pixels.shape[:2])).cpu().numpy()
        return Detections(rows[:, :4].astype(np.float64), rows[:, 4], rows[:, 5].astype(np.int64))

    @torch.no_grad()
    def scores(self, batch: np.ndarray) -> np.ndarray:
        with self._lock:
            return self._run(batch).cpu().numpy()

    @torch.no_grad()
    def check(self, batch: np.ndarray) -> None:
        """Run once, and raise unless the answers are finite. In float16 some cards give NaN."""
        if not self._forward(torch.from_numpy(batch).to(self._device)).isfinite().all():
            raise RuntimeError("its answers are not numbers")

    def _run(self, batch: np.ndarray) -> Tensor:
        images = torch.from_numpy(batch)
        if not self._graphs:
            return self._forward(images.to(self._device))
        graph, slot, outputs = self._captured(images.shape, images.dtype)
        slot.copy_(images)
        graph.replay()
        return outputs

    def _forward(self, images: Tensor) -> Tensor:
        """Return probabilities, or for a detector each cell's distances, best score and class."""
        with torch.autocast(self._device.type, self._half, bool(self._half), cache_enabled=False):
            predictions = self._network(images.permute(0, 3, 1, 2).float())
        if isinstance(predictions, Tensor):
            return probabilities(predictions).contiguous()
        return torch.column_stack([predictions.distances[0], *predictions.scores()[0].max(dim=1)])

    def _capture(
        self, shape: torch.Size, dtype: torch.dtype
    ) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        with torch.cuda.device(self._device):
            slot = torch.zeros(shape, dtype=dtype, device=self._device)
            # Kernels must be chosen and compiled beforehand, on a side stream.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_RUNS):
                    self._forward(slot)
            torch.cuda.current_stream().wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                outputs = self._forward(slot)
        return graph, slot, outputs


def open_on_cuda(model: Model) -> TorchEngine:
    """Return an engine that has run once on the CUDA card."""
    card = model.card
    # Without Triton the selective scan visits the CPU, which a graph cannot capture.
    graphs = card.architecture != "mamba" or find_spec("triton") is not None
    engine = TorchEngine(load_network(model), torch.device("cuda"), torch.float16, graphs)
    side = card.chip or 2 * card.multiple
    engine.check(np.full((1, side, side, len(card.bands)), 128, np.uint8))
    return engine


def probabilities(logits: Tensor) -> Tensor:
    """Turn a classifier's or a segmenter's logits into what `Engine.scores` gives."""
    if logits.ndim == 2:
        return logits.softmax(dim=1)
    if logits.shape[1] == 2:  # the same as a softmax, which is slow across so few channels
        return (logits[:, 1:] - logits[:, :1]).sigmoid()
    return logits.softmax(dim=1)[:, 1:]


def _plants(predictions: Tensor, cells: Tensor) -> Tensor:
    """Do what `decode.decode` does without leaving the device; return box, score and class."""
    rows = torch.cat(
        [cells - predictions[:, :2], cells + predictions[:, 2:4], predictions[:, 4:]], dim=1
    )
    rows = rows[rows[:, 4] >= MIN_SCORE]
    if not len(rows):
        return rows
    boxes, scores = rows[:, :4], rows[:, 4]
    kept = torchvision.ops.nms(boxes, scores, SAME_PLANT_IOU)
    owner = (torchvision.ops.box_iou(boxes, boxes[kept]) > SAME_PLANT_IOU).byte().argmax(dim=1)
    owner[kept] = torch.arange(len(kept), device=owner.device)
    weighted = torch.column_stack([boxes * scores[:, None], scores])
    sums = weighted.new_zeros(len(kept), 5).index_add_(0, owner, weighted)
    others = scores.index_fill(0, kept, 0)
    second = scores.new_zeros(len(kept)).scatter_reduce_(0, owner, others, "amax")
    boxes, scores = sums[:, :4] / sums[:, 4:], (scores[kept] + second) / 2
    plants = torch.column_stack([boxes, scores, rows[kept, 5]])
    return plants[torchvision.ops.nms(boxes, scores, SAME_PLANT_IOU)]
