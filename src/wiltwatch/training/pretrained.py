"""A backbone's ImageNet weights, downloaded or from a local file."""

import hashlib
import os
from pathlib import Path

import timm
import torch
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from wiltwatch.errors import WiltwatchError
from wiltwatch.networks.catalogue import TORCHVISION


def pretrained_weights(name: str, local: Path | None) -> dict[str, Tensor]:
    """Return a timm or torchvision network's tensors. Nothing is fetched if `local` is given."""
    official = None
    if name.startswith(TORCHVISION):
        official = torchvision.models.get_model_weights(name.removeprefix(TORCHVISION))["DEFAULT"]
    if local is not None:
        return _read(local, official and official.url)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        if official:
            return official.get_state_dict(progress=False, check_hash=True, weights_only=True)
        return timm.create_model(name, pretrained=True).state_dict()
    except (OSError, RuntimeError, ValueError) as error:
        config = None if official else timm.get_pretrained_cfg(name)
        place = official.url if official else f"model.safetensors of {config and config.hf_hub_id}"
        mirror = "" if official else " from Hugging Face (or set HF_ENDPOINT to a mirror)"
        raise WiltwatchError(
            f"The pretrained weights of {name} could not be had ({error}). On another computer, "
            f"download {place}{mirror} and give it with --weights FILE; or add --scratch."
        ) from error


def _read(path: Path, url: str | None) -> dict[str, Tensor]:
    """Read a weights file. A pickle is read only if it has torchvision's published digest."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if url and digest.startswith(Path(url).stem.rpartition("-")[2]):
        return torch.load(path, "cpu", weights_only=True)
    try:
        return load_file(path)
    except SafetensorError as error:
        raise WiltwatchError(
            f"{path} is not a safetensors file{f', nor an exact copy of {url}' if url else ''}. "
            "Other files can run code when opened; download the weights again."
        ) from error
