"""Find another tool's model on disk, and read its network. Nothing is unpickled."""

from pathlib import Path
from typing import Any

from wiltwatch.core.limits import check_size, check_xml
from wiltwatch.errors import WiltwatchError

MAX_MEGABYTES = 2000
YOLO_METADATA = "metadata.yaml"
DETR_CONFIG, DETR_INPUTS = "config.json", "preprocessor_config.json"
_NETWORKS = (".onnx", ".xml")
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pl", ".pkl")
_EXTERNAL_WEIGHTS = b"\x6a", b"\x0a\x08location\x12"
"""In ONNX, the tag of a tensor's `external_data`, and the start of its entry that names a file."""


def find_network(path: Path) -> Path | None:
    """Return the ONNX or OpenVINO file that a path names, or the only one in a folder."""
    if path.suffix.lower() in _CHECKPOINTS and not path.is_dir():
        raise WiltwatchError(
            f"{path} is a PyTorch checkpoint. Opening one can run any code, so wiltwatch does not. "
            "For Ultralytics' YOLO, export it with the command below, and give the .onnx file. For "
            "DeepForest, give its output as --detections.\n"
            f'  yolo export model="{path}" format=onnx'
        )
    if path.is_dir():
        inside = sorted(
            file
            for file in path.iterdir()
            if file.suffix.lower() == ".onnx" or (file.suffix == ".xml" and _weights(file).exists())
        )
        if len(inside) > 1:
            raise WiltwatchError(f"{path} holds several models. Name one, such as {inside[0]}.")
        return inside[0] if inside else None
    if path.suffix.lower() == ".bin" and path.with_suffix(".xml").is_file():
        return path.with_suffix(".xml")
    if path.suffix.lower() not in _NETWORKS:
        return None
    if not path.is_file():
        raise WiltwatchError(f"{path} does not exist. Check the path.")
    return path


def network_files(file: Path) -> list[Path]:
    """Return the files that hold a network: an ONNX file, or OpenVINO's two."""
    return [file, _weights(file)] if file.suffix.lower() == ".xml" else [file]


def all_files(file: Path) -> list[Path]:
    """Return a network's files, and those beside it that may describe it."""
    beside = (file.with_name(name) for name in (YOLO_METADATA, DETR_CONFIG, DETR_INPUTS))
    return [*network_files(file), *(path for path in beside if path.is_file())]


def read_network(file: Path) -> Any:
    """Return an OpenVINO model. It is read from bytes, so that it cannot name other files."""
    from wiltwatch.inference.engines.runtime import openvino

    parts = network_files(file)
    for part in parts:
        if not part.is_file():
            raise WiltwatchError(f"{file} needs {part.name} beside it. Copy the whole folder.")
        check_size(part, MAX_MEGABYTES, "Export a smaller model.")
    contents = [part.read_bytes() for part in parts]
    if len(parts) > 1:
        with file.open("rb") as text:
            check_xml(file, text)
    elif _has_external_weights(contents[0]):
        raise WiltwatchError(
            f"{file} keeps its weights in another file. Save it as one file: in Python, "
            f"`onnx.save(onnx.load({file.name!r}), 'whole.onnx')`."
        )
    try:
        return openvino.Core().read_model(*contents)
    except Exception as error:  # OpenVINO's front ends raise classes of their own
        raise cannot_run(file, error) from error


def cannot_run(file: Path, error: Exception) -> WiltwatchError:
    """Restate OpenVINO's error, whose last line gives the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or ["no cause"]
    return WiltwatchError(
        f"{file} is not a network that OpenVINO can run ({lines[-1].rstrip('.'):.200}). Copy the "
        "file again, or export the model to ONNX again with the default settings."
    )


def _weights(file: Path) -> Path:
    return file.with_suffix(".bin")


def _has_external_weights(contents: bytes) -> bool:
    tag, entry = _EXTERNAL_WEIGHTS
    at = contents.find(entry)
    return at > 0 and tag in contents[max(0, at - 3) : at - 1]  # its length lies between them
