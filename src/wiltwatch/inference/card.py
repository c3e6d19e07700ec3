"""A model folder and its card."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.imagery.spectral.scaling import BandScaling
from wiltwatch.inference.decode import MIN_SCORE
from wiltwatch.inference.outside.files import find_network, network_files
from wiltwatch.inference.outside.network import MAX_CLASSES, OutsideNetwork
from wiltwatch.tasks import BOXES, KINDS, Kind, Task

if TYPE_CHECKING:
    from wiltwatch.inference.inputs import AnyPicture
    from wiltwatch.inference.predictors import Predictor
    from wiltwatch.inference.result import PictureResult

FORMAT_VERSION = 2
CARD, WEIGHTS, ONNX = "card.json", "weights.safetensors", "model.onnx"
HISTORY = "history.csv"
BUNDLED = Path(__file__).parents[1] / "bundled"
DEFAULT_MODEL = "discoloured"
MAX_CARD_BYTES = 4 * 2**20
MAX_SCALE = 4
_EVEN_ODDS = 0.5
_OWN_NETWORKS = (ONNX, "model.xml", "model.bin")

Positive = Annotated[float, Meta(gt=0)]
Pixels = Annotated[int, Meta(ge=1, le=8192)]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a model takes and gives. docs/training.md explains each field."""

    format_version: int = FORMAT_VERSION
    task: Task = BOXES.name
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
    crowns: bool = False
    checks_ground: bool = False
    scores: dict[str, Any] = {}
    training: dict[str, Any] = {}
    credit: str = ""
    notes: str = ""
    outside: OutsideNetwork | msgspec.UnsetType = msgspec.UNSET
    """Set for another tool's model, whose card is worked out from its file."""

    def __post_init__(self) -> None:
        if self.bands != (tuple(self.spectra.ranges) if self.spectra else RGB):
            raise ValueError("its bands do not agree with its spectra")
        if self.task not in KINDS:
            raise ValueError(f"its task is none of {', '.join(KINDS)}")
        if self.kind.per_picture != bool(self.chip) or self.kind.gives_boxes != bool(self.strides):
            raise ValueError("its chip or strides do not suit its task")
        if (self.crowns or self.checks_ground) and (self.spectra or not self.kind.gives_boxes):
            raise ValueError("only a detector in true colour can have crowns or checks_ground")

    @property
    def kind(self) -> Kind:
        """Whether it gives boxes, masks or chip classes."""
        return KINDS[self.task]

    @property
    def drops_nested(self) -> bool:
        """Whether a survey takes a box that lies mostly inside another for the same plant.

        Another tool's windows overlap little, so each may show only a part of a large crown.
        """
        return self.crowns or bool(self.outside)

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
        if self.long_side and self.outside:
            return min(self.outside.fitting_scale(width, height), MAX_SCALE)
        if self.long_side:
            return min(self.long_side / max(width, height), MAX_SCALE)
        return self.scale

    def threshold_or_own(self, threshold: float | None) -> float:
        """Return the threshold that was asked for, or else the model's own."""
        if threshold is None:
            return self.threshold
        if not 0 <= threshold <= 1:
            raise WiltwatchError(
                f"The threshold is {threshold:g}. Give a score from {MIN_SCORE} to 1; this model's "
                f"own is {self.threshold:g}."
            )
        return threshold

    def write(self, folder: Path) -> None:
        """Save as a folder's card."""
        (folder / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True, repr=False)
class Model:
    """A model, as `load_model` and `train_model` return it.

    Attributes:
        folder: Where its files are. For another tool's model, its ONNX or XML file.
        card: Its classes, bands, resolution, threshold and scores.
    """

    folder: Path
    card: Card

    def predict(
        self,
        image: "AnyPicture",
        *,
        resolution: float | None = None,
        threshold: float | None = None,
        bands: Sequence[str] | None = None,
    ) -> "PictureResult":
        """Find plants in one picture. The network is loaded once, at the first call.

        Args:
            image: An array of (height, width, bands) or (bands, height, width) in RGB order, a PIL
                image, a path or an open rasterio data set.
            resolution: The picture's metres a pixel. By default its georeference or its camera's
                tags give that, or else it is taken to be that of the training pictures.
            threshold: The least score to report; by default the model's own.
            bands: A name for each band of the picture. An array has the model's by default.
        """
        return self.predictor.predict(image, threshold, resolution, bands)

    @cached_property
    def predictor(self) -> "Predictor":
        """What runs it on plain pictures."""
        return self.card.kind.load("predictor")(self)

    def with_resolution(self, metres: float | None) -> Self:
        """Return the same model with this pixel size of its training pictures, if one is given."""
        check_resolution(metres)
        if metres is None:
            return self
        return replace(self, card=msgspec.structs.replace(self.card, resolution=metres))

    def with_targets(self, targets: Sequence[str]) -> Self:
        """Return the same model with only these classes listed in its surveys."""
        card = self.card
        spellings = {name.casefold(): name for name in card.classes}
        if unknown := [name for name in targets if name.strip().casefold() not in spellings]:
            raise WiltwatchError(
                f"The model has no class {unknown[0]!r}. It has {', '.join(card.classes)}."
            )
        wanted = {spellings[name.strip().casefold()] for name in targets}
        others = [name for name in card.classes if name not in wanted]
        threshold = card.threshold
        if card.kind.per_picture and set(others) != set(card.look_alikes):
            threshold = _EVEN_ODDS  # its own was chosen for the classes that the card lists
        healthy = [name for name in card.healthy if name not in wanted]
        changes = {"look_alikes": others, "healthy": healthy, "threshold": threshold}
        return replace(self, card=msgspec.structs.replace(card, **changes))

    def on_all_ground(self) -> Self:
        """Return the same model, made to search also the ground that it would not judge."""
        return replace(self, card=msgspec.structs.replace(self.card, checks_ground=False))

    def check_scale(self, resolution: float | None) -> None:
        """Refuse a resolution that is no length, or that the model cannot be adapted to."""
        check_resolution(resolution)
        if resolution and not self.card.resolution:
            if self.card.outside:
                raise WiltwatchError(self.card.outside.ask_for_resolution())
            raise WiltwatchError(
                f"{self.folder} records no ground resolution to adapt the pictures to. Leave out "
                "--resolution, or train with it."
            )

    def __repr__(self) -> str:
        return f"<Model {self.folder.name}: {self.card.kind.labels} of {self.card.classes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.card)  # a loaded engine cannot be sent to a worker

    def require_own(self) -> None:
        """Refuse another tool's model, for a job that needs its weights."""
        if self.card.outside:
            raise WiltwatchError(
                f"{self.folder} is another tool's model, which wiltwatch can run, but cannot train "
                "or convert. Do that in the tool that made it."
            )

    def file(self, name: str) -> Path:
        """Return one of the folder's files, which must exist."""
        if not (self.folder / name).is_file():
            raise WiltwatchError(f"{self.folder} has no {name}. Copy the whole model folder.")
        return self.folder / name

    def digest(self) -> str:
        """Return the SHA-256 of the network, which identifies it in a survey."""
        return hashlib.sha256(b"".join(map(Path.read_bytes, self.network_files()))).hexdigest()

    def network_files(self) -> list[Path]:
        """Return its ONNX file, or the two files of another tool's OpenVINO model."""
        return network_files(self.folder) if self.card.outside else [self.file(ONNX)]


def check_resolution(resolution: float | None) -> None:
    """Refuse a ground resolution that is given but is no length."""
    if resolution is not None and not 0 < resolution < math.inf:
        raise WiltwatchError(f"The resolution is {resolution:g}. Give metres a pixel, such as 0.1.")


def bundled_names() -> list[str]:
    """Return the names of the models that come with the package."""
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def load_model(
    model: Model | str | Path | None = None, *, model_resolution: float | None = None
) -> Model:
    """Open a model; by default the bundled detector.

    Args:
        model: A model's folder, a bundled model's name, or another tool's detector as an ONNX file
            or an OpenVINO folder.
        model_resolution: Metres a pixel of the training pictures, or of the input of another
            tool's network, in place of what the model records.
    """
    return _open_model(model).with_resolution(model_resolution)


def _open_model(model: Model | str | Path | None) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike | None):
        raise WiltwatchError(f"Give a model's folder or name, not {type(model).__name__}.")
    folder = Path(model) if model else BUNDLED / DEFAULT_MODEL
    in_own_folder = folder.name in _OWN_NETWORKS and (folder.parent / CARD).is_file()
    if folder.name in (CARD, WEIGHTS) or in_own_folder:
        folder = folder.parent
    if not (folder / CARD).is_file() and str(model).lower() in bundled_names():
        folder = BUNDLED / str(model).lower()
    path = folder / CARD
    if not path.is_file():
        if not (folder / WEIGHTS).exists() and (file := find_network(folder)):
            from wiltwatch.inference.outside.read import describe_model

            return Model(file, Card(**describe_model(file)))
        raise WiltwatchError(
            f"{folder} is not a model: give a folder that `wiltwatch train` wrote, which holds "
            f"{CARD}, an ONNX file, or a bundled model ({', '.join(bundled_names())})."
        )
    try:
        if path.stat().st_size > MAX_CARD_BYTES:
            raise ValueError(f"it is over {MAX_CARD_BYTES >> 20} MB")
        text = path.read_text("utf-8-sig")
        version = msgspec.json.decode(text, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise WiltwatchError(f"{path} has format {version}, from a newer wiltwatch. Upgrade.")
        if (card := msgspec.json.decode(text, type=Card)).outside:
            raise ValueError("it describes another tool's file, which needs no card")
        return Model(folder, card)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise WiltwatchError(
            f"{path} is not a valid card: {error}. Correct it, or copy the model again."
        ) from error
