import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from networks.onnx_tools import Outputs, any_size, export, run_onnx, settle
from torch.testing import assert_close

from wiltwatch.inference import scan_ops
from wiltwatch.inference.engines.runtime import openvino
from wiltwatch.networks.mamba import Mamba

SHAPE = [1, 3, 96, 64]


@pytest.fixture(scope="module")
def mamba():
    """The ONNX model, an image of another size than it was exported with, and torch's answer."""
    torch.manual_seed(0)
    network = Mamba(2)
    for name, parameter in network.named_parameters():
        if name.endswith("step_bias"):  # so that the states, not the skip term, carry the signal
            torch.nn.init.normal_(parameter)
        elif name.endswith("skip"):
            torch.nn.init.normal_(parameter, std=0.01)
    network = Outputs(settle(network, 255 * torch.rand(4, 3, 96, 96))).eval()
    image = 255 * torch.rand(SHAPE)
    with torch.no_grad():
        return export(network, [torch.rand(1, 3, 64, 128)], [any_size(32)]), image, network(image)


def assert_same(found, expected):
    assert_close(torch.as_tensor(found[0]), expected[0], rtol=5e-3, atol=0)
    assert_close(torch.as_tensor(found[1]), expected[1], rtol=0, atol=0.1)


def accelerated(model, threads=1):
    core = openvino.Core()
    network = core.read_model(model.SerializeToString())
    network.reshape(SHAPE)
    network = scan_ops.accelerate(network, threads)
    left = sum(node.get_type_name() == "TensorIterator" for node in network.get_ops())
    settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 2, "ENABLE_CPU_PINNING": False}
    return core.compile_model(network, "CPU", settings), left


def test_mamba_is_standard_onnx(mamba):
    model, image, expected = mamba
    assert [opset.domain for opset in model.opset_import] == [""]
    assert_same(run_onnx(model, image), expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_kernel_gives_the_same_from_several_threads(mamba, threads):
    model, image, expected = mamba
    compiled, left = accelerated(model, threads)
    assert left == 0
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(
            lambda _: compiled.create_infer_request().infer(image.numpy()), "abcdef"
        ):
            assert_same(found, expected)


def test_only_a_scan_loads_numba_and_nothing_loads_torch(mamba, tmp_path):
    (tmp_path / "model.onnx").write_bytes(mamba[0].SerializeToString())
    program = """
import sys, numpy
from wiltwatch.inference.scan_ops import accelerate, openvino
def run(model):
    model.reshape([1, 3, 32, 32])
    openvino.Core().compile_model(accelerate(model), "CPU")(numpy.ones((1, 3, 32, 32), "f"))
    print([name for name in ("numba", "torch", "onnx") if name in sys.modules])
image = openvino.opset13.parameter([1, 3, -1, -1])
run(openvino.Model([openvino.opset13.relu(image)], [image]))
run(openvino.Core().read_model("model.onnx"))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()) == (0, ["[]", "['numba']"]), done.stderr
