"""Export a module and run it on ONNX Runtime."""

import os

import torch

from wiltwatch.networks.scan_onnx import translation_table

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Outputs(torch.nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, image):
        predictions = self.detector(image)
        return predictions.scores(), predictions.distances


def export(module, examples, shapes):
    """Return the ONNX model, with the given dynamic shapes."""
    return torch.onnx.export(
        module.eval(),
        tuple(examples),
        dynamo=True,
        opset_version=18,
        dynamic_shapes=shapes,
        custom_translation_table=translation_table(),
        verbose=False,
    ).model_proto


def any_size(multiple=1):
    sides = (torch.export.Dim(name, min=1, max=512) for name in ("rows", "columns"))
    return {axis: multiple * side if multiple > 1 else side for axis, side in enumerate(sides, 2)}


def run_onnx(model, *tensors):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {i.name: t.detach().numpy() for i, t in zip(session.get_inputs(), tensors, strict=True)}
    return [torch.from_numpy(output) for output in session.run(None, feed)]


def settle(network, images):
    """Give batch normalisation these images' statistics, so that signals do not fade in eval."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(images)
    return network.eval()
