"""Where a data set keeps its files: splits by folder, labels by picture, and stale paths."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from wiltwatch.imagery.io.pictures import PICTURE_SUFFIXES
from wiltwatch.tasks import KINDS, Task

PICTURE_FOLDERS = frozenset({"images", "image", "imgs", "img", "img_dir", "jpegimages"})
_LABEL_FOLDERS = frozenset({"labels", "label", "annotations", "annotation", "xml", "xmls", "txt"})
_VOC_MASK_FOLDERS = frozenset({"segmentationclass", "segmentationobject"})
_MASK_WORDS = "masks?|labels?|gt|seg|segmentation|ann|annotations?"
_MASK_FOLDER = re.compile(
    r"(?P<instances>instances|segmentationobject(png)?)"
    rf"|(?P<masks>((train|val|valid|test)[ _-]?)?({_MASK_WORDS}|annot|ann_dir|ground[ _-]?truth)"
    r"|segmentationclass(png)?|标签|掩膜)",
    re.IGNORECASE,
)
_MASK_NAME = re.compile(rf"[ ._-]({_MASK_WORDS})$|^mask[ _-]", re.IGNORECASE)
_PICTURE_NAME = re.compile(r"^(image|img|rgb)[ _-]|[ _-](image|img|rgb|sat)$", re.IGNORECASE)
_SPLIT = re.compile(
    r"(?:obj_|instances_|images_|labels_)?"
    r"(?:(?P<train>train(?:ing)?|训练集?)|(?P<val>val(?:id(?:ation)?)?|验证集?)"
    r"|(?P<test>test(?:ing)?|测试集?))"
    r"[ _-]?(?:\d{4}|data|set|images|labels|annotations|coco)?",
    re.IGNORECASE,
)
_RUN_CHART = re.compile(
    r"((train|val|test)_batch\d+(_labels|_pred|_gt)?|confusion_matrix(_normalized)?|results"
    r"|(Box|Mask)?(F1|P|R|PR)_curve|labels(_correlogram)?)\.(png|jpg)"
)
_RUN_FILES = frozenset({"args.yaml", "opt.yaml", "card.json", "survey.gpkg"})
_RUN_FOLDERS = frozenset({"detect", "segment", "classify", "obb", "pose"})
"""What YOLO's tools and wiltwatch leave in the folder of a run, a model or a survey."""


def absolute(path: Path) -> Path:
    """Return a path without `..`, not following links: labels lie beside a linked picture."""
    return Path(os.path.normpath(path.absolute()))


def split_named(name: str) -> str | None:
    """Return the split that a name such as `valid` or `obj_train_data` stands for."""
    match = _SPLIT.fullmatch(name)
    return match.lastgroup if match else None


def split_of(path: Path, root: Path) -> str | None:
    """Return the split named by the outermost such folder between `root` and a file."""
    return next(filter(None, map(split_named, path.parts[len(root.parts) : -1])), None)


class Listing:
    """The files below some folders, found in one pass."""

    def __init__(self, *roots: Path) -> None:
        self.pictures: list[Path] = []
        self.masks: dict[Path, list[Path]] = {}
        self.instances: dict[Path, list[Path]] = {}
        """Each picture's masks of classes and of single plants, after `set_masks_aside`."""
        self.spare_masks: list[Path] = []
        self.run_outputs: list[Path] = []
        """The folders and charts that a training run wrote, which are not part of the data."""
        self._apart: list[Path] = []
        self._kinds: dict[Path, str | None] = {}
        self._others: dict[str, list[Path]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        seen: set[Path] = set()
        tops = set(roots)
        for root in sorted(tops):
            if tops.isdisjoint(root.parents):
                self._walk(root, seen)

    def set_masks_aside(self, task: Task | None) -> None:
        """Move mask images out of `pictures`, unless the data set has boxes or another task."""
        masks, instances, plain = [], [], []
        for picture in self.pictures + self._apart:
            kind = self._kinds[picture.parent]
            if kind == "instances":
                instances.append(picture)
            elif kind or _MASK_NAME.search(picture.stem):
                masks.append(picture)
            else:
                plain.append(picture)
        if (task and not KINDS[task].per_pixel) or not masks or (not task and self.has_box_files()):
            return
        if pairs := _pair_masks(plain, masks):
            self.pictures, self.masks = plain, pairs
            self.instances = _pair_masks(plain, instances)
            self.spare_masks = sorted(set(masks).difference(*pairs.values()))

    def has_box_files(self) -> bool:
        """Tell whether any picture has a text or XML file of its name."""
        files = self.files(".txt", ".xml")
        return bool(files and pair_labels(self.pictures, files))

    def _walk(self, folder: Path, above: set[Path], kind: str | None = None) -> None:
        if (real := folder.resolve()) in above:  # a link back to a folder that holds it
            return
        self._kinds[folder] = kind
        apart = kind and any(part.lower() in _VOC_MASK_FOLDERS for part in folder.parts)
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        names = {entry.name for entry in entries}
        charts = {name for name in names if _RUN_CHART.fullmatch(name)}
        if len(charts) < 2:  # one alone may be a user's picture
            charts.clear()
        of_run = bool(charts) or not names.isdisjoint(_RUN_FILES)
        of_run = of_run or (folder.name == "runs" and not names.isdisjoint(_RUN_FOLDERS))
        if above and of_run and not (names & PICTURE_FOLDERS or _has_labels(names)):
            self.run_outputs.append(folder)
            return
        self.run_outputs += sorted(folder / name for name in charts)
        for entry in entries:
            if (
                entry.name in charts
                or entry.name.startswith(".")
                or entry.name.lower() == "__macosx"
            ):
                continue
            path = folder / entry.name
            if entry.is_dir():
                match = _MASK_FOLDER.fullmatch(entry.name)
                self._walk(path, above | {real}, match.lastgroup if match else kind)
            elif (suffix := path.suffix.lower()) in PICTURE_SUFFIXES:
                (self._apart if apart else self.pictures).append(path)
            else:
                self._others[suffix].append(path)

    def files(self, *suffixes: str) -> list[Path]:
        """Return the files other than pictures that have one of these lower-case suffixes."""
        return [path for suffix in suffixes for path in self._others[suffix]]

    def pictures_called(self, written: str) -> list[Path]:
        """Return the pictures whose paths end most like a written one, which may lack a suffix."""
        if not self._by_ending:
            for picture in self.pictures:
                folders = _parts(str(picture.parent).casefold())
                for start in range(len(folders) + 1):
                    for name in (picture.name, picture.stem):
                        self._by_ending[(*folders[start:], name.casefold())].append(picture)
        parts = _parts(written.casefold())
        endings = (self._by_ending.get(parts[start:]) for start in range(len(parts)))
        return next(filter(None, endings), [])


def locate(written: str, bases: Sequence[Path]) -> Path | None:
    """Find a path that may have been written on another computer, or from another folder.

    Leading folders are dropped until what is left exists under one of `bases`.
    """
    literal, parts = written.replace("\\", "/"), _parts(written)
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    if len(parts) > 1 and split_named(parts[-2]):
        endings.pop()  # a missing `valid/images` is not `images`, which may hold every split
    # Roboflow's `../train/images` means the folder beside data.yaml, not its neighbour's.
    tries = [*endings[:1], literal] if literal.startswith("..") else [literal]
    for ending in dict.fromkeys(tries + endings):
        for base in bases:
            if os.path.exists(base / ending):  # noqa: PTH110 (Path.exists raises on long names)
                return absolute(base / ending)
    return None


def pair_labels(pictures: Sequence[Path], labels: Iterable[Path]) -> dict[Path, list[Path]]:
    """Return the label files that each picture could have, normally one or none.

    Paths match if they are the same but for folders such as `images` and `labels`. Failing
    that, a label file goes to the only picture of its name.
    """
    by_place: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    by_stem: dict[str, list[Path]] = defaultdict(list)
    places: dict[Path, tuple[str, ...]] = {}

    def place(path: Path) -> tuple[str, ...]:
        if (folder := path.parent) not in places:
            names = (split_named(part) or part.casefold() for part in folder.parts)
            places[folder] = tuple(n for n in names if n not in PICTURE_FOLDERS | _LABEL_FOLDERS)
        return (*places[folder], path.stem.casefold())

    for picture in pictures:
        by_place[place(picture)].append(picture)
        by_stem[picture.stem.casefold()].append(picture)
    placed: dict[Path, list[Path]] = defaultdict(list)
    named: dict[Path, list[Path]] = defaultdict(list)
    for label in labels:
        if owners := by_place.get(place(label)):
            for picture in [p for p in owners if p.stem == label.stem] or owners:
                placed[picture].append(label)
        elif len(owners := by_stem.get(label.stem.casefold(), [])) == 1:
            named[owners[0]].append(label)
    # Where a folder's labels are in place, a file from elsewhere is a backup or a prediction.
    settled = {picture.parent for picture in placed}
    return placed | {p: files for p, files in named.items() if p.parent not in settled}


def _pair_masks(pictures: list[Path], masks: list[Path]) -> dict[Path, list[Path]]:
    """Pair by what is left of each path without words such as `masks` and `_mask`."""

    @cache
    def folder(path: Path) -> Path:
        splits = (split_named(re.sub("(?i)[ _-]?(masks?|annot)$", "", p)) or p for p in path.parts)
        return Path(*(part for part in splits if not _MASK_FOLDER.fullmatch(part)))

    def bare(paths: list[Path]) -> dict[Path, Path]:
        """Key the files by their names without `image` or `mask`, numbered to keep them apart."""
        stems = (_PICTURE_NAME.sub("", _MASK_NAME.sub("", path.stem)) for path in paths)
        return {
            folder(path.parent) / f"{stem}.{number}": path
            for number, (path, stem) in enumerate(zip(paths, stems, strict=True))
        }

    owners, files = bare(pictures), bare(masks)
    pairs = pair_labels(list(owners), files)
    return {owners[owner]: [files[file] for file in found] for owner, found in pairs.items()}


def _has_labels(names: set[str]) -> bool:
    """Tell whether any picture among a folder's file names has a label file beside it."""
    paths = [Path(name) for name in names if not _RUN_CHART.fullmatch(name)]
    pictures = {path.stem for path in paths if path.suffix.lower() in PICTURE_SUFFIXES}
    return any(path.stem in pictures for path in paths if path.suffix in (".txt", ".xml", ".json"))


def _parts(written: str) -> tuple[str, ...]:
    parts = [part for part in re.split(r"[\\/]", written) if part not in ("", ".", "..")]
    return tuple(parts[-32:])  # no real path is deeper, and callers try every ending
