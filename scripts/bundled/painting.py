"""A scene that crowns, shadows and clutter are painted into."""

from itertools import pairwise

import cv2
import numpy as np

from bundled.sources import Cutout, Picture, loosened, no_boxes, radius
from wiltwatch.geo.boxes import areas, centres, shared_area
from wiltwatch.training.augment import warp_boxes

LUMA = np.float32([0.299, 0.587, 0.114])
DEAD_COLOURS = np.float32([
    (205, 120, 100), (190, 110, 105), (215, 140, 100), (165, 105, 80), (150, 105, 100),  # red
    (210, 150, 135), (175, 125, 130), (140, 110, 90),
    (205, 165, 105), (200, 170, 130), (195, 150, 85),  # fading
    (165, 155, 160), (170, 155, 150), (150, 140, 160),  # grey
])  # fmt: skip
FOLIAGE_COLOURS = np.float32([
    (110, 140, 70), (140, 145, 80), (140, 138, 90), (100, 135, 105), (150, 165, 80),
    (120, 125, 85), (95, 125, 115),
])  # fmt: skip
SOIL_COLOURS = np.float32([
    (215, 160, 135), (225, 185, 165), (175, 120, 90), (205, 190, 165), (140, 110, 100),
    (205, 135, 95), (175, 170, 170), (120, 115, 120), (190, 170, 120), (230, 215, 205),
    (110, 135, 70), (150, 150, 90),
])  # fmt: skip


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng: np.random.Generator, items):
    return items[rng.integers(len(items))]


def noise(rng: np.random.Generator, height: int, width: int, grain: float) -> np.ndarray:
    """Return smooth noise of about unit spread, with blobs `grain` pixels wide."""
    coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def mixed_colour(rng: np.random.Generator, colours: np.ndarray) -> np.ndarray:
    first, second = pick(rng, colours), pick(rng, colours)
    return first + np.float32(rng.uniform(0, 0.5)) * (second - first)


def recolour(rng: np.random.Generator, pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Give lit pixels a new colour. Their texture stays, and so does the colour of shadows."""
    luma = (pixels @ LUMA)[..., None]
    mean = pixels.reshape(-1, 3)[::3].mean(axis=0)
    own = pixels - luma * (mean / (mean @ LUMA + 1))
    new = luma * (colour / (colour @ LUMA)) + own * np.float32(rng.uniform(0.2, 0.7))
    lit = ((luma / (mean @ LUMA + 1) - 0.45) * 2.5).clip(0.25, 1)
    return pixels + lit * (new * np.float32(rng.uniform(0.85, 1.25)) - pixels)


class Scene:
    """Square float pixels, and the boxes of what they hold."""

    def __init__(self, rng: np.random.Generator, pixels: np.ndarray) -> None:
        self.rng, self.pixels, self.side = rng, pixels.astype(np.float32), len(pixels)
        self.dead, self.doubtful, self.living = no_boxes(), no_boxes(), no_boxes()
        angle = rng.uniform(0, 2 * np.pi)
        self.sun = np.array([np.cos(angle), np.sin(angle)])
        self.shade = np.float32(rng.uniform(0.3, 0.65)) * np.float32([0.9, 1, 1.25])
        self.shadow_length = rng.uniform(0.3, 1.3)
        self.kind = ""
        """The method of `SceneMaker` that made it."""
        self.coarseness = 1.0
        """How many times as wide its real pixels are."""

    @classmethod
    def cut(
        cls, rng: np.random.Generator, picture: Picture, side: int, zoom: float, near: float = 0
    ) -> "Scene":
        """Cut a turned and zoomed crop, which by a chance of `near` holds a crown or an alarm."""
        extent = np.array(picture.pixels.shape[1::-1])
        angle = rng.integers(4) * np.pi / 2
        if rng.random() < 0.3 and extent.min() * zoom > 1.3 * side:
            angle = rng.uniform(0, 2 * np.pi)
        cos, sin = np.cos(angle), np.sin(angle)
        scale = np.exp(rng.uniform(-0.08, 0.08, 2)) * (rng.choice([-1, 1]), 1) / zoom
        view = np.array([[cos, -sin], [sin, cos]]) * scale
        half = np.abs(view).sum(axis=1) * side / 2
        inset = np.minimum(0.92 * half, extent / 2)
        at = rng.uniform(inset, extent - inset + 1e-6)
        marks = np.vstack([picture.dead, picture.alarms])
        if len(marks) and rng.random() < near:
            at = centres(pick(rng, marks)) + rng.uniform(-0.7, 0.7, 2) * half
            at = np.clip(at, inset, extent - inset)
        matrix = np.column_stack([view, at - 0.5 - view @ np.full(2, (side - 1) / 2)])
        flags = pick(rng, (cv2.INTER_LINEAR, cv2.INTER_CUBIC)) | cv2.WARP_INVERSE_MAP
        scene = cls(rng, cv2.warpAffine(picture.pixels, matrix, (side, side), flags=flags))
        scene.dead, scene.doubtful, scene.living = (
            warp_boxes(boxes, view, at, side)
            for boxes in (picture.dead, picture.doubtful, picture.living)
        )
        return scene

    def blend(self, colours: np.ndarray, alpha: np.ndarray, x: int, y: int) -> None:
        """Lay colours over the pixels, with their corner at a column and row."""
        if overlap := self._overlap(alpha, x, y):
            under, part = overlap
            under += alpha[part][..., None] * (colours[part] - under)

    def darken(self, alpha: np.ndarray, x: int, y: int) -> None:
        if overlap := self._overlap(alpha, x, y):
            under, part = overlap
            under *= 1 + alpha[part][..., None] * (self.shade - 1)

    def _overlap(self, alpha: np.ndarray, x: int, y: int) -> tuple[np.ndarray, tuple] | None:
        x0, y0 = max(x, 0), max(y, 0)
        x1, y1 = min(x + alpha.shape[1], self.side), min(y + alpha.shape[0], self.side)
        if x1 <= x0 or y1 <= y0:
            return None
        return self.pixels[y0:y1, x0:x1], np.s_[y0 - y : y1 - y, x0 - x : x1 - x]

    def is_free(self, at: np.ndarray, width: float, overlap: float = 0.2) -> bool:
        """Whether a crown here would leave every dead crown in view."""
        if not len(self.dead):
            return True
        box = np.hstack([at - width / 2, at + width / 2])
        least = np.minimum(areas(self.dead), width**2)
        return bool((shared_area(box, self.dead) < overlap * least).all())

    def paste(
        self,
        crown: Cutout,
        at: np.ndarray,
        width: float,
        dead: bool,
        colour: np.ndarray | None = None,
        margin: bool = False,
        shadow: bool = False,
        match: bool = True,
    ) -> None:
        """Paste a crown `width` pixels wide: alone, or with the `margin` that it was cut with."""
        rng = self.rng
        size = np.maximum(width / crown.share * np.exp(rng.uniform(-0.1, 0.1, 2)), 5).astype(int)
        both = np.dstack([crown.pixels.astype(np.float32), crown.alpha])
        both = np.rot90(both, rng.integers(4))[:: pick(rng, (1, -1))]
        shrinking = size[0] < both.shape[1]
        both = cv2.resize(
            np.ascontiguousarray(both), size, None, 0, 0,
            cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC,
        )  # fmt: skip
        colours, alpha = np.ascontiguousarray(both[..., :3]), both[..., 3].clip(0, 1)
        if colour is not None:
            colours += alpha[..., None] * (recolour(rng, colours, colour) - colours)
        if match:
            colours = self._matched(colours)
        x, y = (at - size / 2).astype(int)
        if shadow:
            for reach in (0.5, 1):
                dx, dy = (self.sun * width * self.shadow_length * reach * 0.8).astype(int)
                self.darken(alpha * (1.2 - 0.5 * reach), x + dx, y + dy)
        if margin:
            alpha = np.maximum(alpha, ((1.05 - radius(*alpha.shape)) * 5).clip(0, 1))
        self.blend(colours, alpha, x, y)
        if dead:
            middle, half = np.array([x, y]) + size / 2, size * crown.share * crown.slack / 2
            self.dead = np.vstack([self.dead, np.hstack([middle - half, middle + half])])

    def _matched(self, colours: np.ndarray) -> np.ndarray:
        """Move a cut-out's haze and exposure part of the way to the scene's."""
        own, other = colours[::2, ::2].reshape(-1, 3), self.pixels[4::12, 4::12].reshape(-1, 3)
        own_luma, other_luma = own @ LUMA, other @ LUMA
        dark = np.clip(other[other_luma.argmin()] - own[own_luma.argmin()], -50, 50)
        if other_luma.min() < 1:
            dark = np.zeros(3, np.float32)
        lift = dark * np.float32(self.rng.uniform(0, 0.7))
        gain = ((other_luma.mean() + 10) / (own_luma.mean() + 10)) ** self.rng.uniform(0, 0.7)
        return (colours + lift * (1 - colours / 255)) * np.float32(np.clip(gain, 0.6, 1.4))

    def kill(self, box: np.ndarray, colour: np.ndarray) -> None:
        """Recolour the living crown in a box, where it stands."""
        grown = box + np.tile(box[2:] - box[:2], 2) * (-0.08, -0.08, 0.08, 0.08)
        x0, y0, x1, y1 = grown.round().astype(int)
        alpha = ((1.05 - radius(y1 - y0, x1 - x0)) * 5).clip(0, 1)
        if overlap := self._overlap(alpha, x0, y0):
            under, part = overlap
            foliage = ((under[..., 1] - under[..., 0]) / 8 + 1).clip(0, 1) * alpha[part]
            under += foliage[..., None] * (recolour(self.rng, under, colour) - under)
            self.dead = np.vstack([self.dead, loosened(box)])

    def add_gap(self, ground: np.ndarray) -> None:
        """Show other ground through a ragged gap in the canopy, partly in shadow."""
        rng, size = self.rng, int(log_uniform(self.rng, 10, 80))
        at = rng.uniform(0, self.side, 2)
        if not self.is_free(at, size, 0.01):
            return
        height = max(6, int(size * rng.uniform(0.4, 1)))
        size, height = (size, height) if rng.random() < 0.5 else (height, size)
        distance = radius(height, size)
        edge = 0.72 - distance + 0.22 * noise(rng, height, size, max(3, size / 4))
        alpha = (edge * size / 3).clip(0, 1) * ((1 - distance) * 8).clip(0, 1)
        x, y = (at - (size / 2, height / 2)).astype(int)
        row, column = rng.integers(len(ground) - max(size, height) + 1, size=2)
        self.blend(ground[row : row + height, column : column + size], alpha, x, y)
        if rng.random() < 0.7:
            shift = (self.sun * rng.uniform(0.1, 0.35) * size).astype(int)
            self.darken(alpha * (1 - np.roll(alpha, shift, (0, 1))), x, y)

    def add_log(self) -> None:
        """Draw a fallen trunk, sometimes with stubs of branches."""
        rng = self.rng
        start, angle = rng.uniform(0, self.side, 2), rng.uniform(0, 2 * np.pi)
        along = np.array([np.cos(angle), np.sin(angle)]) * log_uniform(rng, 20, 120)
        colour = (pick(rng, SOIL_COLOURS[:10]) * 0.4 + rng.uniform(70, 160)).tolist()
        width = int(rng.integers(1, 4))
        ink = np.zeros((self.side, self.side), np.uint8)
        points = start + np.linspace(0, 1, 4)[:, None] * along + rng.normal(0, 0.6, (4, 2))
        for first, second in pairwise(points.astype(int).tolist()):
            cv2.line(ink, first, second, 255, width, cv2.LINE_AA)
        for _ in range(rng.integers(8) * (rng.random() < 0.3)):
            root = start + rng.random() * along
            tip = root + rng.normal(0, 5, 2)
            cv2.line(ink, root.astype(int).tolist(), tip.astype(int).tolist(), 150, 1, cv2.LINE_AA)
        x, y, across, down = cv2.boundingRect(ink)
        if across:
            alpha = ink[y : y + down, x : x + across].astype(np.float32) / 255
            self.darken(alpha, x + round(2 * self.sun[0]), y + round(2 * self.sun[1]))
            grain = 1 + 0.1 * noise(rng, down, across, 3)[..., None]
            self.blend(grain * np.float32(colour), alpha, x, y)

    def add_stones(self) -> None:
        """Draw a heap of rocks or rubble, each stone with its shadow."""
        rng = self.rng
        at, spread = rng.uniform(0, self.side, 2), log_uniform(rng, 3, 30)
        colour, size = mixed_colour(rng, SOIL_COLOURS[:10]), log_uniform(rng, 1, 6)
        dark = (colour * self.shade * 0.7).tolist()
        for _ in range(int(np.clip(2 * (spread / size) ** 2, 1, 60))):
            corners = at + rng.normal(0, spread / 2, 2) + rng.normal(0, size, (6, 2))
            stone = cv2.convexHull(corners.astype(np.int32))
            shadow = stone + (self.sun * (1 + size / 2)).round().astype(np.int32)
            cv2.fillConvexPoly(self.pixels, shadow, dark)
            cv2.fillConvexPoly(self.pixels, stone, (colour * rng.uniform(0.75, 1.2)).tolist())

    def add_block(self) -> None:
        """Draw a vehicle or a small roof: a rectangle of a few flat panels, with its shadow."""
        rng = self.rng
        vehicle = rng.random() < 0.6
        length = log_uniform(rng, 16, 60)
        width = rng.uniform(7, 13) if vehicle else length * rng.uniform(0.5, 1)
        at, angle = rng.uniform(0, self.side, 2), rng.uniform(0, 2 * np.pi)
        if not self.is_free(at, length * 1.2, 0.01):
            return
        size = int(1.5 * length) + 4
        y, x = np.mgrid[:size, :size].astype(np.float32) - size / 2
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        alpha = np.minimum(length / 2 - np.abs(along), width / 2 - np.abs(across)).clip(0, 1)
        colour = pick(rng, (mixed_colour(rng, DEAD_COLOURS), rng.uniform(30, 255, 3)))
        if vehicle:
            panels = rng.choice([0.35, 0.8, 1, 1, 1.15], 7)
            light = panels[((along / length + 0.5) * 7).clip(0, 6).astype(int)]
        else:
            ribs = np.sin(along * rng.uniform(0.8, 2.5)) * rng.uniform(0, 0.1)
            light = 1 + np.sign(across) * rng.uniform(0, 0.2) + ribs
        light = light + noise(rng, size, size, log_uniform(rng, 1.5, 6)) * rng.uniform(0.01, 0.1)
        left, top = (at - size / 2).astype(int)
        dx, dy = (self.sun * rng.uniform(2, 8)).astype(int)
        self.darken(alpha, left + dx, top + dy)
        self.blend(light[..., None] * colour, alpha, left, top)
