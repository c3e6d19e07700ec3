"""Training scenes: real crops, and real ground with crowns pasted in or recoloured.

Living crowns and patches of ground are pasted in the same way as dead crowns, so that a seam
tells the network nothing.
"""

import cv2
import numpy as np

from bundled.camera import photograph, photograph_from_far, shade
from bundled.fields import draw_fields
from bundled.painting import (
    DEAD_COLOURS,
    FOLIAGE_COLOURS,
    SOIL_COLOURS,
    Scene,
    log_uniform,
    mixed_colour,
    noise,
    pick,
    recolour,
)
from bundled.sources import Cutout, Picture, Sources
from wiltwatch.geo.boxes import areas, centres

SHARES = {
    "drone": 0.29,
    "mountain": 0.09,
    "aerial": 0.13,
    "plot": 0.13,
    "larch": 0.03,
    "quilt": 0.08,
    "open_stand": 0.13,
    "ground": 0.12,
}
"""The share of the scenes that each method of `SceneMaker` makes."""
SMALLEST, LARGEST = 7, 130
"""Crown widths in pixels: 1.4 to 26 m."""


def shares_with(**changed: float) -> dict[str, float]:
    """Return `SHARES` with some kinds changed or added, and all scaled to a sum of 1."""
    shares = SHARES | changed
    return {name: share / sum(shares.values()) for name, share in shares.items()}


def photograph_scene(rng: np.random.Generator, scene: Scene) -> Picture:
    """Return a scene mirrored or not, as a random camera would show it."""
    pixels, dead, doubtful = scene.pixels.copy(), scene.dead, scene.doubtful
    if rng.random() < 0.5:
        pixels = pixels.transpose(1, 0, 2).copy()
        dead, doubtful = dead[:, [1, 0, 3, 2]], doubtful[:, [1, 0, 3, 2]]
    if scene.kind in ("national", "shaded"):
        span = np.sqrt(areas(dead))
        doubtful = np.vstack([doubtful, dead[(span < 22) & (span >= 16)]])
        if scene.kind == "shaded":
            pixels = shade(rng, photograph_from_far(rng, pixels, 4.5))
        else:
            pixels = photograph_from_far(rng, pixels, 6.5)
        return Picture(pixels, dead[span >= 22], doubtful)
    if scene.kind == "tile":
        return Picture(photograph(rng, pixels, 1, 0.5, stretch=False), dead, doubtful)
    real = scene.kind in ("drone", "mountain")
    # Stretched or coarsened, a crop that is mostly dead would look like any living forest.
    sparse = areas(dead).sum() < 0.15 * scene.side**2
    coarse = rng.random() < (0.12 if sparse and not real else 0.03)
    coarseness = max(scene.coarseness, rng.uniform(1.5, 3.2) if coarse else 1)
    strength = 0.6 if real and rng.random() < 0.7 else 1
    # A speck of a few coarse pixels could be anything, and a model should not list it.
    span = np.sqrt(areas(dead)) / coarseness
    doubtful = np.vstack([doubtful, dead[(span < 6) & (span >= 4.5)]])
    stretch = sparse and rng.random() < (0.7 if coarseness > 2.4 else 0.03)
    pixels = photograph(rng, pixels, coarseness, strength, stretch)
    return Picture(pixels, dead[span >= 6], doubtful)


class SceneMaker:
    """Draws scenes from the sources."""

    def __init__(self, sources: Sources, shares: dict[str, float] = SHARES) -> None:
        self.sources, self.shares = sources, shares
        _, site, counts = np.unique(
            [picture.site for picture in sources.discoloured],
            return_inverse=True,
            return_counts=True,
        )
        self._drone_chances = counts[site] ** -0.5 / (counts[site] ** -0.5).sum()
        self._sites = [site for site, (alive, _) in sources.sites.items() if len(alive) >= 8]
        self._in_leaf = [picture for picture in sources.plots if picture.site != "SJER"]
        self._savanna = [picture for picture in sources.plots if picture.site == "SJER"]

    def compose(self, rng: np.random.Generator, side: int) -> Scene:
        """Return a scene of a random kind, before the camera changes it."""
        kind = rng.choice(list(self.shares), p=list(self.shares.values()))
        scene = getattr(self, kind)(rng, side)
        scene.kind = kind
        return scene

    def aerial(self, rng: np.random.Generator, side: int) -> Scene:
        """Forest of large crowns, in the coarse pixels of a national aerial survey."""
        sources, kind = self.sources, rng.random()
        pictures = sources.huoditang if kind < 0.45 else sources.discoloured
        if kind > 0.85:
            pictures = self._in_leaf
        # Shrunk, the large frames of `huoditang` look like a young stand of small conifers.
        least = 0.38 if pictures is sources.huoditang else 0.65
        zoom = log_uniform(rng, least, 3.4 * least)
        scene = Scene.cut(rng, pick(rng, pictures), side, zoom, near=0.3)
        if rng.random() < 0.4:
            self._add_distractors(scene)
        self._add_wide_crowns(scene, drone=0.3, widths=(20, 70))
        scene.coarseness = pick(rng, (2.5, 3, 3, rng.uniform(2.5, 3.6)))
        return scene

    def national(self, rng: np.random.Generator, side: int) -> Scene:
        """Any forest with a few dead crowns, for `photograph_from_far`."""
        sources, kind = self.sources, rng.random()
        if kind < 0.3:
            scene = self._living_quilt(rng, side, sources.sites[pick(rng, self._sites)][0])[0]
        elif kind < 0.45:
            scene = Scene.cut(rng, pick(rng, self._in_leaf), side, log_uniform(rng, 1, 1.7))
        elif kind < 0.52:
            scene = Scene.cut(rng, pick(rng, sources.town), side, 1, near=0.5)
        else:
            picture = pick(rng, pick(rng, (sources.huoditang, sources.discoloured)))
            scene = Scene.cut(rng, picture, side, log_uniform(rng, 0.7, 2.4), near=0.25)
        if rng.random() < 0.35:
            self._add_distractors(scene)
        self._add_wide_crowns(scene, drone=0.4, widths=(22, 80))
        return scene

    def shaded(self, rng: np.random.Generator, side: int) -> Scene:
        """The same, for a purple shade that can pass for a group of grey crowns."""
        return self.national(rng, side)

    def snags(self, rng: np.random.Generator, side: int) -> Scene:
        """Small dead crowns and a few large red ones, in a real or drawn open stand."""
        kind = rng.random()
        if kind < 0.4:
            picture = pick(rng, self.sources.plots)
            scene = Scene.cut(rng, picture, side, side / 200 * log_uniform(rng, 0.95, 1.3))
        elif kind < 0.55:
            scene = Scene.cut(rng, pick(rng, self.sources.larch), side, log_uniform(rng, 0.75, 1.2))
        else:
            scene = self.open_stand(rng, side)
            if rng.random() < 0.4 and not len(scene.dead):  # on grass
                grass = recolour(rng, scene.pixels, mixed_colour(rng, FOLIAGE_COLOURS))
                scene.pixels = grass * np.float32(rng.uniform(0.5, 0.9))
        for _ in range(rng.integers(4)):
            scene.add_log()
        scene.shadow_length *= 2
        for _ in range(rng.integers(2, 9)):
            crown, colour, width = pick(rng, self.sources.neon_dead), None, log_uniform(rng, 7, 20)
            if rng.random() < 0.25:
                crown = pick(rng, pick(rng, (self.sources.neon_green, self.sources.neon_dead)))
                colour, width = mixed_colour(rng, DEAD_COLOURS[:8]), log_uniform(rng, 16, 45)
            at = rng.uniform(0, side, 2)
            if scene.is_free(at, width):
                scene.paste(crown, at, width, True, colour, False, rng.random() < 0.7)
        for _ in range(rng.integers(6)):
            at, width = rng.uniform(0, side, 2), log_uniform(rng, 7, 20)
            if scene.is_free(at, width * 1.4, 0.1):
                scene.paste(pick(rng, self.sources.neon_green), at, width, False, shadow=True)
        return scene

    def gaps(self, rng: np.random.Generator, side: int) -> Scene:
        """Canopy from an aircraft, with sunlit soil between its crowns."""
        sources = self.sources
        if rng.random() < 0.5:
            scene = self._living_quilt(rng, side, sources.sites[pick(rng, self._sites)][0])[0]
        else:
            scene = Scene.cut(
                rng, pick(rng, self._in_leaf), side, side / 200 * log_uniform(rng, 1, 1.5)
            )
        soil = self._soil(rng, 96)
        for _ in range(rng.integers(5, 16)):
            scene.add_gap(soil)
        for _ in range(rng.integers(3)):
            scene.add_log()
        self._add_crowns(scene, drone=0.25, shadow=rng.random() < 0.6, most=3)
        return scene

    def fields(self, rng: np.random.Generator, side: int) -> Scene:
        """Small fields between banks of grass, which can pass for very wide crowns."""
        scene = Scene(rng, draw_fields(rng, self._soil(rng, side)))
        if rng.random() < 0.3:  # at the edge of a forest
            forest = Scene.cut(rng, pick(rng, self.sources.huoditang), side, 1)
            wooded = (noise(rng, side, side, 120) + 0.15 * noise(rng, side, side, 12)) * 8
            if not len(forest.dead):
                scene.blend(forest.pixels, wooded.clip(0, 1), 0, 0)
        for _ in range(rng.integers(3) * (rng.random() < 0.4)):
            scene.add_block()
        if rng.random() < 0.2:
            self._add_crowns(scene, drone=0.2, shadow=True, most=2)
        scene.coarseness = pick(rng, (1, 1, rng.uniform(1.2, 2.3)))
        return scene

    def tile(self, rng: np.random.Generator, side: int) -> Scene:
        """A real tile of `discoloured-trees` with nothing added, which the base model teaches."""
        pictures = self.sources.discoloured
        picture = pictures[rng.choice(len(pictures), p=self._drone_chances)]
        return Scene.cut(rng, picture, side, log_uniform(rng, 0.78, 1.28), near=0.6)

    def drone(self, rng: np.random.Generator, side: int) -> Scene:
        """A real tile of `discoloured-trees`, which may get an outbreak and gaps."""
        pictures = self.sources.discoloured
        picture = pictures[rng.choice(len(pictures), p=self._drone_chances)]
        zoom = log_uniform(rng, 1.4, 3.2) if rng.random() < 0.1 else log_uniform(rng, 0.72, 1.35)
        scene = Scene.cut(rng, picture, side, zoom, near=0.75)
        if rng.random() < 0.3:
            self._add_distractors(scene)
        if rng.random() < 0.3:
            self._add_crowns(scene, drone=0.7)
        return scene

    def mountain(self, rng: np.random.Generator, side: int) -> Scene:
        """A real frame of `huoditang`."""
        picture = pick(rng, self.sources.huoditang)
        scene = Scene.cut(rng, picture, side, log_uniform(rng, 0.7, 1.6), near=0.7)
        if rng.random() < 0.2:
            self._add_distractors(scene)
            self._add_crowns(scene, drone=0.5)
        return scene

    def plot(self, rng: np.random.Generator, side: int) -> Scene:
        """A real plot from an aircraft, with some of its crowns killed and others pasted in."""
        picture = pick(rng, self.sources.plots)
        zoom = side / 200 * log_uniform(rng, 0.95, 1.5)
        scene = Scene.cut(rng, picture, side, zoom, near=0.5)
        if rng.random() < 0.5:
            self._kill_some(scene)
        for _ in range(rng.integers(4) * (rng.random() < 0.3)):
            scene.add_log()
        if rng.random() < 0.75:
            self._add_crowns(scene, drone=0.15)
        return scene

    def larch(self, rng: np.random.Generator, side: int) -> Scene:
        """A real stand of touching conifers, some of them tan and some killed."""
        picture = pick(rng, self.sources.larch)
        scene = Scene.cut(rng, picture, side, side / 256 * log_uniform(rng, 0.95, 1.6))
        if rng.random() < 0.8:
            scene.living = np.vstack([scene.living, scene.doubtful])
            self._kill_some(scene)
        return scene

    def quilt(self, rng: np.random.Generator, side: int) -> Scene:
        """Crowns of one site side by side, so that dead and living keep their true colours."""
        alive, dead = self.sources.sites[pick(rng, self._sites)]
        scene, zoom = self._living_quilt(rng, side, alive)
        for _ in range(rng.integers(2, 12)):
            is_dead, colour = rng.random() < 0.6, None
            crown = pick(rng, dead if is_dead and dead else alive)
            if is_dead and (not dead or rng.random() < 0.25):
                crown, colour = pick(rng, alive), mixed_colour(rng, DEAD_COLOURS[:11])
            at, width = rng.uniform(0, side, 2), _width(crown) * zoom * log_uniform(rng, 0.6, 1.2)
            if scene.is_free(at, width * 1.3):
                scene.paste(crown, at, width, is_dead, colour, margin=True, match=False)
        return scene

    def _living_quilt(
        self, rng: np.random.Generator, side: int, alive: list[Cutout]
    ) -> tuple[Scene, float]:
        """Return a scene that living crowns fill, and the factor by which they were resized."""
        scene = Scene(rng, cv2.resize(pick(rng, alive).pixels, (side, side)))
        zoom, step = log_uniform(rng, 0.75, 1.4), side / 6
        for x, y in rng.permutation(np.mgrid[:7, :7].reshape(2, -1).T):
            crown = pick(rng, alive)
            at = (np.array([x, y]) + rng.uniform(-0.25, 0.25, 2)) * step
            width = max(_width(crown) * zoom, 0.85 * step)
            scene.paste(crown, at, width, False, margin=True, match=False)
        return scene, zoom

    def open_stand(self, rng: np.random.Generator, side: int) -> Scene:
        """Crowns and their shadows on bare ground, among logs and stones."""
        scene = Scene(rng, self._soil(rng, side))
        for _ in range(rng.integers(3) * (rng.random() < 0.5)):
            scene.add_stones()
        for _ in range(rng.integers(7) * (rng.random() < 0.6)):
            scene.add_log()
        alive, _ = self.sources.sites[pick(rng, self._sites)]
        foliage = mixed_colour(rng, FOLIAGE_COLOURS) if rng.random() < 0.6 else None
        usual, margin = log_uniform(rng, 16, 45), rng.random() < 0.3
        for _ in range(int(log_uniform(rng, 0.1, 1.1) * (side / usual) ** 2) % 48):
            crown = pick(rng, alive)
            colour = None if foliage is None else foliage * rng.uniform(0.96, 1.04, 3)
            if foliage is not None and rng.random() < 0.3:
                crown = pick(rng, self.sources.conifers)
            width = usual * log_uniform(rng, 0.5, 1.7)
            scene.paste(crown, rng.uniform(0, side, 2), width, False, colour, margin, shadow=True)
        if rng.random() < 0.9:
            self._add_crowns(scene, drone=0.2, shadow=True)
        return scene

    def ground(self, rng: np.random.Generator, side: int) -> Scene:
        """Roofs, roads, fields and building sites, sometimes with a few trees."""
        sources, kind = self.sources, rng.random()
        if kind < 0.3:
            scene = Scene.cut(rng, pick(rng, sources.scrub), side, log_uniform(rng, 0.6, 1.8), 0.5)
            scene.pixels *= np.float32(rng.uniform(1, 2.6))
        elif kind < 0.55:
            scene = Scene.cut(
                rng, pick(rng, sources.village), side, log_uniform(rng, 0.6, 1.8), 0.6
            )
        elif kind < 0.85:
            zoom = log_uniform(rng, 0.35, 1.2)
            scene = Scene.cut(rng, pick(rng, sources.town), side, zoom, near=0.7)
            scene.coarseness = 2.5 * zoom
        else:
            scene = Scene(rng, self._soil(rng, side))
            for _ in range(rng.integers(1, 6)):
                scene.add_stones()
        for _ in range(rng.integers(4) * (rng.random() < 0.4)):
            scene.add_block()
        if rng.random() < 0.25:
            self._add_crowns(scene, drone=0.2, shadow=True, most=3)
        return scene

    def _soil(self, rng: np.random.Generator, side: int) -> np.ndarray:
        """Return the texture of real open ground, in the colours of other soils."""
        sources, kind = self.sources, rng.random()
        if kind < 0.45:
            picture = pick(rng, sources.scrub)
            pixels = Scene.cut(rng, picture, side, log_uniform(rng, 0.6, 1.5)).pixels
        elif kind < 0.75:
            scene = Scene.cut(rng, pick(rng, self._savanna), side, side / 185)
            pixels = scene.pixels
            for x0, y0, x1, y1 in np.vstack([scene.doubtful, scene.dead]).clip(0).astype(int):
                pixels[y0:y1, x0:x1] = np.median(pixels[::8, ::8], axis=(0, 1))
        else:
            chips = [pick(rng, sources.land) for _ in range(4)]
            sheet = np.vstack([np.hstack(chips[:2]), np.hstack(chips[2:])])
            pixels = cv2.resize(sheet, (side, side)).astype(np.float32)
        colour = mixed_colour(rng, SOIL_COLOURS) * np.float32(rng.uniform(0.65, 1.05))
        light = (pixels / (pixels.mean(axis=(0, 1)) + 1)).clip(0.2, 2) ** np.float32(0.7)
        for grain in (1.5, 4, 14):
            light += noise(rng, side, side, grain)[..., None] * np.float32(rng.uniform(0.01, 0.08))
        other = mixed_colour(rng, SOIL_COLOURS) * np.float32(rng.uniform(0.65, 1.05))
        patches = noise(rng, side, side, log_uniform(rng, 10, 60)) + 0.3 * noise(rng, side, side, 4)
        patches = ((patches - rng.uniform(0, 2)) * 2).clip(0, 1)[..., None].astype(np.float32)
        return light * (colour + patches * (other - colour))

    def _add_distractors(self, scene: Scene) -> None:
        rng = scene.rng
        if rng.random() < 0.25:
            ground = Scene.cut(rng, pick(rng, self.sources.town), 96, 1, near=0.7).pixels
        else:
            ground = self._soil(rng, 96)
        for _ in range(rng.integers(1, 5)):
            scene.add_gap(ground)
        if rng.random() < 0.3:
            scene.add_block()

    def _kill_some(self, scene: Scene) -> None:
        """Recolour living crowns: scattered ones, or all those around one point."""
        rng, boxes = scene.rng, scene.living
        chosen = rng.random(len(boxes)) < log_uniform(rng, 0.05, 0.4)
        if rng.random() < 0.5:
            distance = np.linalg.norm(centres(boxes) - rng.uniform(0, scene.side, 2), axis=1)
            chosen = (distance < rng.uniform(30, 150)) & (rng.random(len(boxes)) < 0.95)
        usual = mixed_colour(rng, DEAD_COLOURS)
        for box in boxes[chosen]:
            own = mixed_colour(rng, DEAD_COLOURS)
            scene.kill(box, usual + np.float32(rng.uniform(0, 0.7)) * (own - usual))

    def _add_crowns(self, scene: Scene, drone: float, shadow: bool = False, most: int = 7) -> None:
        """Paste dead crowns, alone or as a group, and living ones. `drone` is a source's share."""
        rng, side = scene.rng, scene.side
        for _ in range(rng.integers(most)):
            mistaken = self.sources.false_alarms and rng.random() < 0.15
            crown = pick(rng, self.sources.false_alarms if mistaken else self.sources.neon_alive)
            at, width = rng.uniform(0, side, 2), _width(crown) * log_uniform(rng, 0.6, 1.4)
            if scene.is_free(at, width * 1.4, 0.1):
                scene.paste(crown, at, width, False, None, rng.random() < 0.4, shadow)
        if most > 3 and rng.random() < 0.2:
            self._add_group(scene, drone, shadow)
            return
        for _ in range(rng.integers(1, most + 1)):
            crown, colour = self._dead_crown(rng, drone)
            width = _width(crown) * log_uniform(rng, 0.5, 1.4)
            if rng.random() < 0.12 and _width(crown) > 28:
                width = rng.uniform(45, min(LARGEST, 3 * _width(crown)))
            at, width = rng.uniform(0, side, 2), max(width, SMALLEST)
            if scene.is_free(at, width):
                scene.paste(crown, at, width, True, colour, rng.random() < 0.35, shadow)

    def _add_wide_crowns(self, scene: Scene, drone: float, widths: tuple[int, int]) -> None:
        """Paste up to two dead crowns that are wide enough to show in coarse pixels."""
        rng = scene.rng
        for _ in range(rng.integers(3)):
            crown, colour = self._dead_crown(rng, drone)
            at, width = rng.uniform(0, scene.side, 2), log_uniform(rng, *widths)
            if scene.is_free(at, width):
                scene.paste(crown, at, width, True, colour)

    def _add_group(self, scene: Scene, drone: float, shadow: bool) -> None:
        """Paste up to 64 touching crowns."""
        rng = scene.rng
        usual, count = log_uniform(rng, 13, 38), int(log_uniform(rng, 3, 64))
        drone = pick(rng, (drone, drone, 0, 1))
        spacing, jitter = usual * rng.uniform(0.75, 1.1), rng.uniform(0.02, 0.22)
        grid = np.mgrid[-4:5, -4:5].reshape(2, -1).T.astype(float)
        grid[:, 0] += grid[:, 1] % 2 * pick(rng, (0, 0.5))
        grid += rng.uniform(-jitter, jitter, grid.shape)
        grid = grid[np.argsort(np.linalg.norm(grid * rng.uniform(0.6, 1, 2), axis=1))[:count]]
        angle = rng.uniform(0, np.pi) * (rng.random() < 0.7)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        places = rng.uniform(0.2, 0.8, 2) * scene.side + grid @ turn * spacing
        places = places[(np.abs(places - scene.side / 2) < scene.side / 2 + 5).all(axis=1)]
        shadow = shadow or rng.random() < 0.4
        for at in places[np.argsort(places @ -scene.sun)]:
            crown, colour = self._dead_crown(rng, drone)
            width = usual * log_uniform(rng, 0.8, 1.25)
            if scene.is_free(at, width, 0.4):
                scene.paste(crown, at, width, True, colour, False, shadow)

    def _dead_crown(
        self, rng: np.random.Generator, drone: float
    ) -> tuple[Cutout, np.ndarray | None]:
        """Choose a crown, and the colour to give it unless it keeps its own."""
        sources = self.sources
        if rng.random() < drone:
            return pick(rng, sources.drone_dead), None
        kind = rng.random()
        if kind < 0.55:
            return pick(rng, sources.neon_dead), None
        if kind < 0.7:
            return pick(rng, sources.neon_dead), mixed_colour(rng, DEAD_COLOURS)
        if kind < 0.85:
            return pick(rng, sources.conifers), mixed_colour(rng, DEAD_COLOURS)
        return pick(rng, sources.neon_green), mixed_colour(rng, DEAD_COLOURS[:11])


def _width(crown: Cutout) -> float:
    return crown.share * sum(crown.alpha.shape) / 2
