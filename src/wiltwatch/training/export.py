"""A trained network written as a model folder, with its ONNX checked against torch."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from onnxscript import ir
from safetensors.torch import save
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import ONNX, WEIGHTS, Card, Model
from wiltwatch.inference.engines.cpu import CpuEngine
from wiltwatch.inference.engines.pytorch import load_network, probabilities
from wiltwatch.inference.tiling import round_up
from wiltwatch.networks.scan_onnx import translation_table

SCORE_TOLERANCE = 2e-3
PIXEL_TOLERANCE = 0.1


class _Exported(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        predictions = self.network(image)
        if isinstance(predictions, Tensor):
            return (probabilities(predictions),)
        return predictions.scores(), predictions.distances


def write_model(folder: Path, card: Card, weights: dict[str, Tensor], example: np.ndarray) -> Model:
    """Write the three files. `example` is a real picture on which the ONNX must agree."""
    model = Model(folder, card)
    card.write(folder)
    (folder / WEIGHTS).write_bytes(save(weights))
    network = _Exported(load_network(model)).eval()
    _write_onnx(network, card, folder / ONNX)
    check_onnx(model, network, example)
    return model


def check_onnx(model: Model, network: nn.Module, example: np.ndarray) -> None:
    """Compare every output, at a size other than the one that was traced."""
    card = model.card
    height, width = (card.chip or round_up(side, card.multiple) for side in (224, 288))
    pixels = np.pad(example, ((0, height), (0, width), (0, 0)), "wrap")[:height, :width].copy()
    with torch.no_grad():
        scores, *distances = network(torch.from_numpy(pixels).permute(2, 0, 1)[None].float())
    engine = CpuEngine(model, workers=1, exact=True)
    got, *reach = engine.raw(pixels) if distances else (engine.scores(pixels[None])[0],)
    if not (
        np.allclose(got, scores[0], rtol=0, atol=SCORE_TOLERANCE)
        and all(
            np.allclose(one, other[0], rtol=SCORE_TOLERANCE, atol=PIXEL_TOLERANCE)
            for one, other in zip(reach, distances, strict=True)
        )
    ):
        raise WiltwatchError(
            "The exported ONNX disagrees with the trained network, so no model was written. "
            "Upgrade torch, onnxscript and openvino, and run the same command again."
        )


def _write_onnx(network: nn.Module, card: Card, path: Path) -> None:
    if card.chip:
        shape, free = (2, len(card.bands), card.chip, card.chip), {0: torch.export.Dim("chips")}
    else:
        shape = (1, len(card.bands), 5 * card.multiple, 7 * card.multiple)
        free = {
            axis: card.multiple * torch.export.Dim(name, min=2, max=512)
            for axis, name in ((2, "rows"), (3, "columns"))
        }
    levels = {log: log.level for log in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for log in levels:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (torch.zeros(shape),),
                input_names=["image"],
                output_names=list(card.kind.outputs),
                dynamic_shapes=(free,),
                custom_translation_table=translation_table(),
                opset_version=18,
                dynamo=True,
                verbose=False,
            )
    finally:
        for log, level in levels.items():
            log.setLevel(level)
    assert program is not None
    # The exporter notes a stack trace, with this computer's paths, on every node.
    program.model.graph.metadata_props.clear()
    for node in ir.traversal.RecursiveGraphIterator(program.model.graph):
        node.metadata_props.clear()
    program.save(path, external_data=False)
