"""Time the selective scan against mambapy, and all of `mamba` against YOLOv8n.

    python benchmarks/scan.py --peer PYTHON

PYTHON is an interpreter that has `mambapy` and `ultralytics`. Each measurement runs in a process
of its own. Networks have random weights and are timed without pre- or post-processing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

SIDE, CHANNELS, RANK, STATES = 80, 128, 4, 16
IMAGE = (1, 3, 640, 640)


def torch_for(args):
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    torch.set_default_device(args.device)
    return torch


def waiting(torch, args, call):
    """Wrap a call so that it returns only when the card is done."""
    return call if args.device == "cpu" else lambda: (call(), torch.cuda.synchronize())


def scan_call(torch, args, scan, tensors, backward):
    def both():
        result = scan(*tensors)
        torch.autograd.grad(result, tensors, result.detach())

    for tensor in tensors:
        tensor.requires_grad_(backward)
    return waiting(torch, args, both if backward else partial(scan, *tensors))


def our_scan(args, backward):
    """Also projects the steps, takes their softplus, and orders and sums the four directions."""
    from wiltwatch.networks.scan import selective_scan

    torch = torch_for(args)
    tensors = [
        torch.randn(1, SIDE, SIDE, CHANNELS),
        torch.randn(1, SIDE, SIDE, 4 * (RANK + 2 * STATES)),
        torch.randn(4, RANK, CHANNELS) / 2,
        torch.randn(4, CHANNELS) - 4,
        -STATES * torch.rand(4, STATES, CHANNELS),
        torch.ones(CHANNELS),
    ]
    return scan_call(torch, args, selective_scan, tensors, backward)


def mambapy_scan(args, backward):
    from mambapy.mamba import MambaBlock

    torch = torch_for(args)
    tensors = [
        torch.randn(4, SIDE * SIDE, CHANNELS),
        torch.rand(4, SIDE * SIDE, CHANNELS) / 10,
        -STATES * torch.rand(CHANNELS, STATES),
        torch.randn(4, SIDE * SIDE, STATES),
        torch.randn(4, SIDE * SIDE, STATES),
        torch.ones(CHANNELS),
    ]
    return scan_call(torch, args, partial(MambaBlock.selective_scan, None), tensors, backward)


def network_call(torch, args, network):
    network = (
        network.eval().requires_grad_(False).to(args.device, memory_format=torch.channels_last)
    )
    image = torch.rand(IMAGE).contiguous(memory_format=torch.channels_last)
    return waiting(torch, args, torch.inference_mode()(partial(network, image)))


def yolo(args):
    from ultralytics import YOLO

    network = YOLO("yolov8n.yaml").model.fuse(verbose=False)
    return network_call(torch_for(args), args, network)


def mamba_on_torch(args):
    from wiltwatch.networks.mamba import Mamba

    return network_call(torch_for(args), args, Mamba(2, states=args.states))


def mamba_on_openvino(args, precision):
    import numpy as np

    from wiltwatch.inference.scan_ops import accelerate, openvino

    core = openvino.Core()
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return None
    model = core.read_model(args.onnx)
    model.reshape(list(IMAGE))
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": args.threads,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(accelerate(model, args.threads), "CPU", settings)
    image = 255 * np.random.default_rng(0).random(IMAGE, np.float32)
    return partial(compiled.create_infer_request().infer, image, share_inputs=True)


def export_mamba(path, states):
    import torch

    from wiltwatch.networks.mamba import Mamba
    from wiltwatch.networks.scan_onnx import translation_table

    class Outputs(Mamba):
        def forward(self, image):
            predictions = super().forward(image)
            return predictions.scores(), predictions.distances

    sides = {axis: 32 * torch.export.Dim(f"side{axis}", min=2, max=512) for axis in (2, 3)}
    torch.onnx.export(
        Outputs(2, states=states).eval(),
        (torch.zeros(1, 3, 160, 224),),
        path,
        dynamic_shapes=(sides,),
        custom_translation_table=translation_table(),
        opset_version=18,
        verbose=False,
    )


# Each peer, and what is compared with it.
CONTESTS = [
    {
        "mambapy scan, forward": partial(mambapy_scan, backward=False),
        "wiltwatch scan, forward": partial(our_scan, backward=False),
    },
    {
        "mambapy scan, with backward": partial(mambapy_scan, backward=True),
        "wiltwatch scan, with backward": partial(our_scan, backward=True),
    },
    {
        "YOLOv8n, PyTorch float32": yolo,
        "mamba, OpenVINO bfloat16": partial(mamba_on_openvino, precision="bf16"),
        "mamba, OpenVINO float32": partial(mamba_on_openvino, precision="f32"),
        "mamba, PyTorch float32": mamba_on_torch,
    },
]


def median_milliseconds(call, clock):
    """Time at least three calls and at most two seconds more, after one to warm up."""
    call()
    times = []
    while len(times) < 3 or sum(times) < 2:
        start = clock()
        call()
        times.append(clock() - start)
    return 1000 * statistics.median(times)


def compare(args, folder):
    onnx = str(Path(folder) / "mamba.onnx")
    export_mamba(onnx, args.states)
    variables = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": folder}
    print(
        f"| {args.device}, {args.threads} threads, {args.clock} time | ms | Speed |\n|---|---|---|"
    )
    for contest in CONTESTS:
        peer = None
        for name in contest:
            if "OpenVINO" in name and args.device != "cpu":
                continue
            python = sys.executable if peer else args.peer
            command = [python, __file__, *sys.argv[1:], "--only", name, "--onnx", onnx]
            output = subprocess.check_output(command, env=variables, text=True)
            if taken := json.loads(output.splitlines()[-1]):
                peer = peer or taken
                print(f"| {name} | {taken:.1f} | {peer / taken:.2f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--states", type=int, default=1, help="of the whole network's scans")
    parser.add_argument(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine"
    )
    parser.add_argument("--only", help=argparse.SUPPRESS)
    parser.add_argument("--onnx", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        call = next(contest[args.only] for contest in CONTESTS if args.only in contest)(args)
        clock = time.perf_counter if args.clock == "wall" else time.process_time
        print(json.dumps(call and median_milliseconds(call, clock)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(args, folder)


if __name__ == "__main__":
    main()
