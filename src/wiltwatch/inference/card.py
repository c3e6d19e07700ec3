"""A model folder and its card."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.imagery.spectral.scaling import BandScaling
from wiltwatch.tasks import Task

FORMAT_VERSION = 2
CARD, WEIGHTS, ONNX = "card.json", "weights.safetensors", "model.onnx"
HISTORY = "history.csv"
BUNDLED = Path(__file__).parents[1] / "bundled"
DEFAULT_MODEL = "discoloured"
MAX_CARD_BYTES = 4 * 2**20
MAX_SCALE = 4
MAX_CLASSES = 25_000

Positive = Annotated[float, Meta(gt=0)]
Pixels = Annotated[int, Meta(ge=1, le=8192)]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a model takes and gives. docs/training.md explains each field."""

    format_version: int = FORMAT_VERSION
    task: Task = "detect"
    architecture: str
    options: dict[str, Any] = {}
    classes: Annotated[list[str], Meta(min_length=1, max_length=MAX_CLASSES)]
    look_alikes: list[str] = []
    healthy: list[str] = []
    bands: tuple[str, ...] = RGB
    spectra: BandScaling | None = None
    value_range: tuple[Literal[0], Literal[255]] = (0, 255)
    resolution: Positive | None = None
    scale: Annotated[float, Meta(gt=0, le=MAX_SCALE)]
    long_side: Pixels | None = None
    chip: Pixels | None = None
    box_pixels: tuple[Positive, Positive, Positive]
    strides: tuple[Pixels, ...] = ()
    multiple: Pixels
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.25
    scores: dict[str, Any] = {}
    training: dict[str, Any] = {}
    credit: str = ""
    notes: str = ""

    def __post_init__(self) -> None:
        if self.bands != (tuple(self.spectra.ranges) if self.spectra else RGB):
            raise ValueError("its bands do not agree with its spectra")
        if (self.task == "classify") != bool(self.chip) or (self.task == "detect") != bool(
            self.strides
        ):
            raise ValueError("its chip or strides do not suit its task")

    @property
    def sources(self) -> tuple[str, ...] | None:
        """The bands to read at their full depth; nothing for a model of 8-bit RGB pictures."""
        return tuple(self.spectra.sources) if self.spectra else None

    @property
    def targets(self) -> list[int]:
        """The numbers of the classes that a survey lists."""
        return [i for i, name in enumerate(self.classes) if name not in self.look_alikes]

    def inputs(self, pixels: np.ndarray) -> np.ndarray:
        """Turn (height, width, sources) pixels, or 8-bit RGB, into what the network takes."""
        return self.spectra.derive(pixels) if self.spectra else pixels

    def picture_scale(self, width: int, height: int, resolution: float | None = None) -> float:
        """Return the factor from a picture, of known ground resolution or not, to the network."""
        if resolution and self.resolution:
            return self.scale * resolution / self.resolution
        if self.long_side:
            return min(self.long_side / max(width, height), MAX_SCALE)
        return self.scale

    def write(self, folder: Path) -> None:
        """Save as a folder's card."""
        (folder / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class Model:
    """A model folder."""

    folder: Path
    card: Card

    def file(self, name: str) -> Path:
        """Return one of the folder's files, which must exist."""
        if not (self.folder / name).is_file():
            raise WiltwatchError(f"{self.folder} has no {name}. Copy the whole model folder.")
        return self.folder / name

    def digest(self) -> str:
        """Return the SHA-256 of the network, which identifies it in a survey."""
        return hashlib.sha256(self.file(ONNX).read_bytes()).hexdigest()


def bundled_names() -> list[str]:
    """Return the names of the models that come with the package."""
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def load_model(model: str | Path | None = None) -> Model:
    """Open a model folder, or a bundled model by name; by default the bundled detector."""
    folder = Path(model) if model else BUNDLED / DEFAULT_MODEL
    if folder.name in (CARD, WEIGHTS, ONNX):
        folder = folder.parent
    if not (folder / CARD).is_file() and str(model).lower() in bundled_names():
        folder = BUNDLED / str(model).lower()
    path = folder / CARD
    if not path.is_file():
        raise WiltwatchError(
            f"{folder} is not a model: give a folder that `wiltwatch train` wrote, which holds "
            f"{CARD}, or a bundled model ({', '.join(bundled_names())})."
        )
    try:
        if path.stat().st_size > MAX_CARD_BYTES:
            raise ValueError(f"it is over {MAX_CARD_BYTES >> 20} MB")
        text = path.read_text("utf-8-sig")
        version = msgspec.json.decode(text, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise WiltwatchError(f"{path} has format {version}, from a newer wiltwatch. Upgrade.")
        return Model(folder, msgspec.json.decode(text, type=Card))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise WiltwatchError(
            f"{path} is not a valid card: {error}. Correct it, or copy the model again."
        ) from error
