"""COCO's results format, in which detectors save what they found."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.coco import MAX_COCO_MEGABYTES
from wiltwatch.datasets.formats.labels import BrokenFile, read_text

GIVE_ANNOTATIONS = "Give the COCO file that the tool was run with as --annotations"
Id = int | str
Place = Annotated[float, Meta(ge=-1e6, le=1e6)]
Length = Annotated[float, Meta(ge=0, le=1e6)]
Entry = dict[str, Any]
Loaded = TypeVar("Loaded")


class CocoResult(msgspec.Struct):
    """One detection. Its box is x, y, width and height, in pixels."""

    bbox: tuple[Place, Place, Length, Length]
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    image_id: Id | None = None
    file_name: str | None = None
    category_id: Id | None = None
    category_name: str | None = None


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(msgspec.Struct):
    id: Id
    name: str


class CocoIndex(msgspec.Struct):
    """The part of a COCO file that gives ids their meaning."""

    images: list[_Image]
    categories: list[_Category]

    def image_names(self) -> dict[str, str]:
        """Return the pictures' file names, by id."""
        return {str(image.id): image.file_name for image in self.images}

    def category_names(self) -> dict[str, str]:
        """Return the classes' names, by id."""
        return {str(category.id): category.name for category in self.categories}


class _Whole(CocoIndex):
    annotations: list[Entry]


def load_results(file: Path, annotations: Path | None) -> tuple[list[Entry], CocoIndex | None]:
    """Return the detections of a list of results or of a whole COCO file, and their index."""
    loaded: list[Entry] | _Whole = _load(file, list[Entry] | _Whole, "results")  # type: ignore[arg-type]
    index = _load(annotations, CocoIndex, "annotations") if annotations else None
    if isinstance(loaded, _Whole):
        index, loaded = loaded, loaded.annotations
    if not loaded:
        raise BrokenFile(file, "holds no detections. Run the tool again with a low threshold.")
    return loaded, index


def as_results(file: Path, entries: list[Entry]) -> list[CocoResult]:
    """Check the types of the keys that COCO defines."""
    try:
        return msgspec.convert(entries, list[CocoResult], strict=False)
    except msgspec.ValidationError as error:
        raise BrokenFile(file, f"is not COCO results JSON ({error}). Export it again.") from error


def name_of(
    file: Path, field: str, key: Id | None, given: str | None, known: dict[str, str] | None
) -> str:
    """Return a picture's or class's name: as given, by the annotations, or else the id itself."""
    if given:
        return given
    if key is None:
        raise BrokenFile(file, f"has a detection with no {field}. Export it again.")
    if known is not None and str(key) not in known:
        raise BrokenFile(
            file, f"has {field} {key}, which the annotations do not list. {GIVE_ANNOTATIONS}."
        )
    return str(key) if known is None else known[str(key)]


def picture_key(name: str) -> str:
    """Return the key by which a picture is matched, since tools write 0012.jpg as the id 12."""
    return name.lstrip("0") if name.isdecimal() else class_key(name)


def _load(file: Path, form: type[Loaded], kind: str) -> Loaded:
    try:
        return msgspec.json.decode(read_text(file, MAX_COCO_MEGABYTES), type=form, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrokenFile(file, f"is not COCO {kind} JSON ({error}). Export it again.") from error
