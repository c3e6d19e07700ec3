"""The training pictures of `discoloured`, all at the network's 0.2 m a pixel."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.geo.boxes import areas, shared_area
from wiltwatch.imagery.io.pictures import read_picture

PIXEL = 0.2
"""Metres."""
LABELS = Path(__file__).with_name("labels.json")
"""Model-labelled boxes on pictures whose sources mark no dead trees."""
VAL_TOWNS = ("claremont",)
TEST_TOWNS = ("riverside", "santa_monica")
LEAFLESS_SITES = ("SJER",)
"""Flown before the oaks had leaves, so living crowns there look dead."""
OPEN_LAND = ("AnnualCrop", "PermanentCrop", "Highway", "Industrial", "Residential", "Pasture")


SLACK = 1.12
"""The boxes of `discoloured-trees` are loose, so tight boxes are widened to agree with them."""


def loosened(boxes: np.ndarray) -> np.ndarray:
    margin = (boxes[..., 2:] - boxes[..., :2]) * (SLACK - 1) / 2
    return boxes + np.concatenate([-margin, margin], axis=-1)


def no_boxes() -> np.ndarray:
    return np.empty((0, 4))


@dataclass
class Picture:
    """RGB pixels, with boxes as xmin, ymin, xmax, ymax."""

    pixels: np.ndarray
    dead: np.ndarray = field(default_factory=no_boxes)
    doubtful: np.ndarray = field(default_factory=no_boxes)
    """Boxes in which the loss ignores what the network finds."""
    living: np.ndarray = field(default_factory=no_boxes)
    """Green crowns, which a scene may recolour."""
    site: str = ""
    alarms: np.ndarray = field(default_factory=no_boxes)
    """Where the last stage's model saw a tree that is not there."""


@dataclass
class Cutout:
    """One crown in the middle of a small picture."""

    pixels: np.ndarray
    alpha: np.ndarray
    """From 0 to 1: where the crown itself is."""
    share: float
    """The crown's width as a share of the picture's."""
    site: str = ""
    slack: float = SLACK
    """How many times as wide as the crown its box is."""


class Sources:
    """Every training picture and cut-out crown. No val or test split is among them."""

    def __init__(self, data: Path) -> None:
        stored = json.loads(LABELS.read_text())
        labels, doubtful = stored["pictures"], set(stored["doubtful_crowns"])
        self.discoloured = _labelled(data / "discoloured-trees", 0.5)
        self.huoditang = _labelled(data / "huoditang", 1)
        for picture in self.huoditang:
            picture.dead = loosened(picture.dead)
        self.larch = _larch(data / "larch-damage")
        self.plots = _plots(data / "neon-plots", labels)
        ground = data / "other-ground"
        self.scrub = _unlabelled(sorted((ground / "scrub").iterdir()), 0.8, labels)
        self.village = _unlabelled(sorted((ground / "village").iterdir()), 1, labels)
        towns = sorted((ground / "town").iterdir())
        towns = [path for path in towns if not path.name.startswith(VAL_TOWNS + TEST_TOWNS)]
        self.town = _unlabelled(towns, 3, labels)
        chips = [sorted((data / "eurosat-rgb/train" / kind).iterdir()) for kind in OPEN_LAND]
        self.land = [read_picture(path) for paths in chips for path in paths]

        self.neon_dead = _neon_crowns(data / "neon-crowns/dead", doubtful)
        alive = _neon_crowns(data / "neon-crowns/alive", doubtful)
        self.neon_alive = [crown for crown in alive if crown.site not in LEAFLESS_SITES]
        self.neon_green = [crown for crown in self.neon_alive if greenness(crown) > 0.02]
        self.sites: dict[str, tuple[list[Cutout], list[Cutout]]] = defaultdict(lambda: ([], []))
        for crown in self.neon_alive:
            self.sites[crown.site][0].append(crown)
        for crown in self.neon_dead:
            self.sites[crown.site][1].append(crown)
        self.drone_dead = [
            crown
            for picture in self.discoloured + self.huoditang
            for crown in _cut_out(picture, picture.dead, 0.9)
        ]
        self.conifers = [
            c for picture in self.larch for c in _cut_out(picture, picture.living, 0.8)
        ]
        self.false_alarms: list[Cutout] = []

    def mine_false_alarms(self, detect: Callable[[np.ndarray], np.ndarray]) -> None:
        """Note the boxes that `detect` gives where no dead tree is, so that scenes show them."""
        self.false_alarms = []
        for picture in self.plots + self.scrub + self.village + self.town:
            boxes = detect(picture.pixels)
            marked = np.vstack([picture.dead, picture.doubtful])
            picture.alarms = boxes[~(shared_area(boxes[:, None], marked) > 0).any(axis=1)]
        for picture in self.plots + self.scrub + self.village:
            self.false_alarms += _cut_out(picture, picture.alarms, 1)


def greenness(crown: Cutout) -> float:
    """Return how far green exceeds red in the middle of a crown, as a share of their mean."""
    height, width = crown.pixels.shape[:2]
    middle = crown.pixels[height // 3 : -height // 3, width // 3 : -width // 3]
    return _green_over_red(middle)


def _green_over_red(pixels: np.ndarray) -> float:
    red, green, _ = pixels.reshape(-1, 3).mean(axis=0)
    return float(2 * (green - red) / (green + red + 1))


def _labelled(folder: Path, scale: float) -> list[Picture]:
    return [
        Picture(read_picture(s.image, scale), s.boxes * scale, site=s.image.stem.split("_")[0])
        for s in read_dataset(folder).splits["train"]
    ]


def _larch(folder: Path) -> list[Picture]:
    """Larches are sorted by their colour, since a lightly damaged one can be green or tan."""
    scale, pictures = 0.4, []
    for sample in read_dataset(folder).splits["train"]:
        if len(sample.boxes) < 25:  # these have dead spruces that are not marked
            continue
        pixels, boxes = read_picture(sample.image, scale), sample.boxes * scale
        whole = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 4
        boxes, labels = boxes[whole], sample.labels[whole]
        inset = (boxes[:, 2:] - boxes[:, :2]) / 4
        middles = np.hstack([boxes[:, :2] + inset, boxes[:, 2:] - inset + 1]).astype(int)
        green = np.array([_green_over_red(pixels[y0:y1, x0:x1]) for x0, y0, x1, y1 in middles])
        dead = (green < -0.03) & (labels >= 2)
        living = green > 0.045
        pictures.append(Picture(pixels, boxes[dead], boxes[~dead & ~living], boxes[living]))
    return pictures


def _plots(folder: Path, labels: dict) -> list[Picture]:
    paths = sorted(folder.glob("*/*.jpg"))
    pictures = _unlabelled(paths, 0.5, labels)
    for path, picture in zip(paths, pictures, strict=True):
        picture.site = path.parent.name
        boxes = _voc_boxes(path.with_suffix(".xml")) * 0.5
        if picture.site in LEAFLESS_SITES:
            picture.doubtful = np.vstack([picture.doubtful, boxes])
        else:
            marked = np.vstack([picture.dead, picture.doubtful])
            picture.living = boxes[~(shared_area(boxes[:, None], marked) > 0).any(axis=1)]
    return pictures


def _voc_boxes(path: Path) -> np.ndarray:
    """Read a plot's crowns. Some have no class name, so `read_dataset` would refuse them."""
    if not path.exists():
        return no_boxes()
    boxes = ElementTree.parse(path).iter("bndbox")
    corners = [[box.findtext(name) for name in ("xmin", "ymin", "xmax", "ymax")] for box in boxes]
    return np.array(corners, float).reshape(-1, 4)


def _unlabelled(paths: list[Path], scale: float, labels: dict) -> list[Picture]:
    pictures = []
    for path in paths:
        marks = labels.get(path.name, {})
        dead, doubtful = (
            np.reshape(marks.get(kind, []), (-1, 4)) * scale for kind in ("dead", "doubtful")
        )
        pictures.append(Picture(read_picture(path, scale), dead, doubtful))
    return pictures


def _neon_crowns(folder: Path, doubtful: set[str]) -> list[Cutout]:
    crowns = []
    for path in sorted(folder.glob("*/*.jpg")):
        pixels = read_picture(path, 0.5)
        if path.stem not in doubtful and max(pixels.shape[:2]) < 1.5 * min(pixels.shape[:2]):
            crowns.append(Cutout(pixels, _crown_alpha(pixels, 0.68), 0.68, path.parent.name))
    return crowns


def _cut_out(picture: Picture, boxes: np.ndarray, fill: float) -> list[Cutout]:
    """Cut out the whole, round crowns that stand clear of others. `fill` is their box's share."""
    crowns, (height, width) = [], picture.pixels.shape[:2]
    crowding = shared_area(boxes[:, None], boxes).sum(axis=1) / areas(boxes) - 1
    for box in boxes[crowding < 0.15]:
        size = box[2:] - box[:2]
        x0, y0, x1, y1 = (box + np.hstack([-size, size]) * 0.15).round().astype(int)
        if size.min() < 13 or size.max() > 1.4 * size.min():
            continue
        if x0 >= 0 and y0 >= 0 and x1 <= width and y1 <= height:
            pixels = picture.pixels[y0:y1, x0:x1]
            crowns.append(Cutout(pixels, _crown_alpha(pixels, fill / 1.3), 1 / 1.3, slack=1))
    return crowns


def radius(height: int, width: int) -> np.ndarray:
    """Return each pixel's distance from the middle, which is 1 at the middle of each side."""
    y = (np.arange(height, dtype=np.float32) + 0.5) * 2 / height - 1
    x = (np.arange(width, dtype=np.float32) + 0.5) * 2 / width - 1
    return np.hypot(y[:, None], x)


def _crown_alpha(pixels: np.ndarray, share: float) -> np.ndarray:
    """Separate the middle's colours from the rim's with a linear discriminant."""
    distance = radius(*pixels.shape[:2]) / share
    colours = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.6)
    middle, rim = colours[distance < 0.6], colours[distance > 1.15]
    spread = np.cov(middle.T) + np.cov(rim.T) + 20 * np.eye(3)
    likeness = colours @ np.linalg.solve(spread, middle.mean(axis=0) - rim.mean(axis=0))
    inner, outer = likeness[distance < 0.6].mean(), likeness[distance > 1.15].mean()
    likeness = ((likeness - outer) / (inner - outer + 1e-6) - 0.4).clip(-0.6, 0.6)
    alpha = (0.5 + 2 * likeness + 3.5 * (0.92 - distance)).clip(0, 1)
    return (alpha * ((1 - distance * share) * 8).clip(0, 1)).astype(np.float32)
