"""Read what other tools record about a model: classes, input size, resolution and licence.

Ultralytics writes Python literals into an ONNX file, and a YAML file beside an OpenVINO model.
Deepness and GeoDeep write JSON values into an ONNX file. Hugging Face writes JSON files beside it.
"""

import ast
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from wiltwatch.core.encodings import read_text
from wiltwatch.core.limits import check_size
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.outside.files import DETR_CONFIG, DETR_INPUTS, YOLO_METADATA
from wiltwatch.inference.outside.network import MAX_CLASSES, Colour

MAX_MEGABYTES = 1

Side = Annotated[int, Meta(ge=16, le=8192)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, lt=1e9)]
Names = dict[Annotated[int, Meta(ge=0, lt=MAX_CLASSES)], str | int] | list[str | int]
Loaded = TypeVar("Loaded")


class _ExportOptions(msgspec.Struct):
    nms: bool | None = None


class Metadata(msgspec.Struct, kw_only=True):
    """The keys that are read, under the names that the tools give them."""

    names: Names | None = None
    license: str = ""
    task: str = ""
    imgsz: tuple[Side, Side] | None = None
    """Height and width."""
    end2end: bool = False
    args: _ExportOptions = msgspec.field(default_factory=_ExportOptions)
    stride: Annotated[int, Meta(ge=1, le=256)] | None = None

    class_names: Names | None = None
    model_type: str = ""
    det_type: str = ""
    resolution: Positive | None = None
    """Centimetres a pixel."""
    tiles_size: Side | None = None
    tile_size: Side | None = None
    det_conf: Share | None = None
    det_iou_thresh: Share | None = None
    standardization_mean: Colour | None = None
    standardization_std: tuple[Positive, Positive, Positive] | None = None

    @property
    def classes(self) -> dict[int, str]:
        """The names of the classes, by number."""
        return numbered(self.class_names or self.names)

    @property
    def size(self) -> tuple[int, int] | None:
        """The width and height that the model was exported for."""
        if side := self.tiles_size or self.tile_size:
            return side, side
        return self.imgsz[::-1] if self.imgsz else None


class DetrConfig(msgspec.Struct):
    """Hugging Face's config.json."""

    model_type: str = ""
    id2label: Names | None = None


class DetrInputs(msgspec.Struct):
    """Hugging Face's preprocessor_config.json."""

    do_normalize: bool = True
    image_mean: Colour | None = None
    image_std: tuple[Positive, Positive, Positive] | None = None
    size: dict[str, Side | None] | Side | None = None

    @property
    def sides(self) -> tuple[int, int] | None:
        """The width and height to run at. A model that takes any shape gets a square."""
        size = self.size if isinstance(self.size, dict) else {"shortest_edge": self.size}
        width, height = (
            size.get(key) or size.get(f"max_{key}") or size.get("shortest_edge")
            for key in ("width", "height")
        )
        return (width, height) if width and height else None


def read_metadata(file: Path, network: Any) -> Metadata:
    """Return the metadata in an ONNX file, or that of an OpenVINO model."""
    values = {key: _value(text) for key, text in _section(network, "framework").items()}
    if isinstance(side := values.get("imgsz"), int):
        values["imgsz"] = side, side
    if labels := _section(network, "model_info").get("labels"):
        values.setdefault("names", labels.split())
    if file.suffix.lower() == ".xml" and file.with_name(YOLO_METADATA).is_file():
        return _read_beside(file.with_name(YOLO_METADATA), Metadata, _parse_yaml)
    try:
        return msgspec.convert(values, Metadata, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        raise WiltwatchError(
            f"{file} has metadata that cannot be used ({error}). Correct it, or export it again."
        ) from error


def read_detr_files(file: Path) -> tuple[DetrConfig | None, DetrInputs | None]:
    """Return the two files that Hugging Face saves beside a model, where they exist."""
    config, inputs = file.with_name(DETR_CONFIG), file.with_name(DETR_INPUTS)
    return (
        _read_beside(config, DetrConfig, json.loads) if config.is_file() else None,
        _read_beside(inputs, DetrInputs, json.loads) if inputs.is_file() else None,
    )


def numbered(names: Names | None) -> dict[int, str]:
    """Return a list or a mapping of class names as a mapping."""
    pairs = names.items() if isinstance(names, dict) else enumerate(names or [])
    return {number: " ".join(str(name).split()) or f"class {number}" for number, name in pairs}


def _section(network: Any, name: str) -> dict[str, str]:
    if not network.has_rt_info([name]):
        return {}
    entries = network.get_rt_info([name]).value
    if not isinstance(entries, dict):
        return {}
    return {key: text for key, text in entries.items() if isinstance(text, str)}


def _value(text: str) -> Any:
    """Read a value of ONNX metadata as JSON, as a Python literal, or else as plain text."""
    if len(text) <= MAX_MEGABYTES * 2**20:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return parse(text)
    return text


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError("it is not YAML") from error


def _read_beside(path: Path, form: type[Loaded], parse: Callable[[str], Any]) -> Loaded:
    check_size(path, MAX_MEGABYTES, "Export the model again.")
    try:
        return msgspec.convert(parse(read_text(path)), form, strict=False, str_keys=True)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise WiltwatchError(
            f"{path} cannot be used ({error}). Correct it, or export the model again."
        ) from error
