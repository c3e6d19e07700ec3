"""Chips a second beside ResNet-18 at 224 px on PyTorch, and the SqueezeNets' training speed.

    python benchmarks/chips.py [--model landcover]

Both sides read the val files of eurosat-rgb, after a short pass to warm up.
"""

import argparse
import time

import numpy as np
import timm
import torch
from measure import SHARED
from torch.nn import functional

from wiltwatch.imagery.io.pictures import find_pictures, read_picture
from wiltwatch.inference.card import load_model
from wiltwatch.inference.pictures import classify_files
from wiltwatch.networks.catalogue import create_network
from wiltwatch.training.device import half_type

BATCH = 32
HALF = half_type(torch.device("cpu"))


def rate(work, paths):
    work(paths[: 2 * BATCH])
    start = time.perf_counter()
    work(paths)
    return len(paths) / (time.perf_counter() - start)


def resnet(half):
    """Untrained weights take as long as trained ones."""
    network = timm.create_model("resnet18", num_classes=10).eval()
    network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def classify(paths):
        for first in range(0, len(paths), BATCH):
            chips = np.stack([read_picture(path) for path in paths[first : first + BATCH]])
            images = torch.from_numpy(chips).permute(0, 3, 1, 2) / 255
            with torch.autocast("cpu", half, enabled=half is not None):
                network(functional.interpolate(images, 224, mode="bilinear")).softmax(dim=1)

    return classify


def training_step(name):
    """Return the median seconds of a step on 64 chips at 227 px."""
    network = create_network(name, 10, {}).to(memory_format=torch.channels_last)
    optimizer, seconds = torch.optim.Adam(network.parameters(), fused=True), []
    images = (255 * torch.rand(64, 3, 227, 227)).contiguous(memory_format=torch.channels_last)
    for _ in range(8):
        start = time.perf_counter()
        with torch.autocast("cpu", HALF, enabled=HALF is not None):
            logits = network(images)
        optimizer.zero_grad()
        functional.cross_entropy(logits, torch.arange(64) % 10).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return np.median(seconds[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="landcover")
    model = load_model(parser.parse_args().model)
    files = find_pictures(SHARED / "data/eurosat-rgb/val") * 4
    ours = rate(lambda paths: classify_files(model, paths), files)
    print(f"wiltwatch, compiling included: {ours:.0f} chips/s")
    for half in dict.fromkeys((None, HALF)):
        peer = rate(resnet(half), files[:500])
        print(
            f"ResNet-18, PyTorch, {half or torch.float32}: {peer:.0f} chips/s, {ours / peer:.1f}x"
        )
    steps = {kind: training_step(f"{kind}squeezenet") for kind in ("", "bypass-", "slim-")}
    for kind, seconds in steps.items():
        print(f"{kind}squeezenet: {seconds:.2f} s a step, {1 - seconds / steps['']:.0%} less time")
