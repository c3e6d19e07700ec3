"""Swaps the selective scans of an OpenVINO model for the compiled kernel."""

from typing import Any

from wiltwatch.inference.engines.runtime import openvino

_RANKS = [4, 4, 4, 3, 4, 2]
"""Of the inputs of the node that `networks.scan_onnx` writes for a scan."""


def accelerate(model: Any, threads: int = 1) -> Any:
    """Change an `openvino.Model` in place and return it. Each scan runs on `threads` threads."""
    scans = [node for node in model.get_ops() if _is_scan(node)]
    if scans:
        for node in scans:
            kernel = SelectiveScan(node.input_values(), threads)
            node.output(0).replace(kernel.output(0))
        model.validate_nodes_and_infer_types()
    return model


class SelectiveScan(openvino.Op):
    """An OpenVINO operation that calls the kernel. Any number of requests may run it at once."""

    def __init__(self, inputs: Any, threads: int) -> None:
        self.threads = threads
        super().__init__(self, inputs)

    def validate_and_infer_types(self) -> None:
        self.set_output_type(0, openvino.Type.f32, self.get_input_partial_shape(0))

    def clone_with_new_inputs(self, inputs: Any) -> "SelectiveScan":
        return SelectiveScan(inputs, self.threads)

    def visit_attributes(self, visitor: Any) -> bool:
        return True

    def has_evaluate(self) -> bool:
        return True

    def evaluate(self, outputs: Any, inputs: Any) -> bool:
        from wiltwatch.kernels.scan.cpu import scan_forward

        signal, selection, *learned = (tensor.data for tensor in inputs)
        outputs[0].shape = inputs[0].shape
        arrays = [signal, selection, *(copies[0] for copies in learned)]
        scan_forward(arrays, self.threads, outputs[0].data)
        return True


def _is_scan(node: Any) -> bool:
    return (
        node.get_type_name() == "TensorIterator"
        and [len(value.get_partial_shape()) for value in node.input_values()] == _RANKS
    )
