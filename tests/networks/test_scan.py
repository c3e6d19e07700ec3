import onnx
import pytest
import torch
from kernels.scan_reference import assert_matches_loop, assert_near, plain_scan, random_arguments
from networks.onnx_tools import export, run_onnx

from wiltwatch.networks import scan
from wiltwatch.networks.scan import selective_scan

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@pytest.mark.parametrize(
    "path", ["cpu", *(pytest.param(p, marks=needs_gpu) for p in ("triton", "no triton"))]
)
@pytest.mark.parametrize(("kind", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
def test_the_operator_matches_the_plain_loop(path, kind, tolerance, monkeypatch):
    if path == "no triton":
        monkeypatch.setattr(scan, "find_spec", lambda name: None)
    device = "cpu" if path == "cpu" else "cuda"
    tensors = random_arguments(2, 5, 7, 40, 2, 3)
    tensors[:2] = [t.to(kind).transpose(1, 2) for t in tensors[:2]]
    with torch.autocast(device, torch.bfloat16, enabled=kind != torch.float32):
        result = selective_scan(*(tensor.to(device) for tensor in tensors)).cpu()
    assert result.dtype == kind
    assert_matches_loop(
        tensors, result, lambda d: torch.autograd.grad(result, tensors, d.to(kind)), tolerance
    )


def test_the_operator_is_registered_as_torch_expects():
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    found = torch.library.opcheck(
        selective_scan, random_arguments(1, 2, 3, 4, 1, 2), test_utils=checks
    )
    assert found == dict.fromkeys(checks, "SUCCESS")


def test_standard_onnx_operators_give_the_same_for_any_size():
    class Scan(torch.nn.Module):
        def forward(self, signal, selection, weight, bias, rates, skip):
            return selective_scan(signal, selection, weight, bias, rates, skip)

    free = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    model = export(Scan(), random_arguments(2, 3, 4, 5, 2, 3), [free, free, *[None] * 4])
    onnx.checker.check_model(model, full_check=True)
    assert [opset.domain for opset in model.opset_import] == [""]
    for cells in [(1, 1, 1), (3, 6, 2), (1, 4, 7)]:
        tensors = random_arguments(*cells, 5, 2, 3)
        assert_near(run_onnx(model, *tensors)[0], plain_scan(*tensors))
