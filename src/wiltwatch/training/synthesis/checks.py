"""Whether generated plants are varied, new and like the real ones, in figures and on a sheet."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wiltwatch.evaluation.charts import TRUE_COLOUR, chart
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.spectral.names import view_bands
from wiltwatch.training.synthesis.crops import Crops, Stock, turned

LEAST_USABLE, LEAST_VARIETY, LEAST_COVERAGE, MOST_COPIES = 0.5, 0.5, 0.4, 0.1
_COPY = 0.5
"""A copy is nearer to a real plant than this share of the usual gap between real ones."""
_COMPARED, _NEIGHBOURS, _SIDE, _SHOWN = 1000, 5, 32, 12


@dataclass(frozen=True)
class GanChecks:
    """Figures that compare generated plants with the real ones."""

    usable: float
    """The share whose mask is one patch, of a size that real plants have."""
    variety: float
    """The usual gap between one and the next most like it, over that among real plants."""
    coverage: float
    """The share of real plants with a generated one as near as their five nearest real ones."""
    copies: float
    """The share that repeat a training crop, flipped and turned or not."""

    def __str__(self) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in vars(self).items())

    @property
    def fault(self) -> str:
        """The reason why the generator must not be used, if there is one."""
        if self.usable < LEAST_USABLE:
            return f"has not learnt: {self.usable:.0%} of its masks are shaped like a plant"
        if self.copies > MOST_COPIES:
            return f"copies the training crops: {self.copies:.0%} of its plants are copies"
        if self.variety < LEAST_VARIETY:
            return f"has collapsed: its plants have {self.variety:.0%} of the real ones' variety"
        if self.coverage < LEAST_COVERAGE:
            return f"has collapsed or not learnt: it covers {self.coverage:.0%} of the real plants"
        return ""


def check_crops(real: Crops, made: Crops) -> tuple[GanChecks, Crops]:
    """Return the figures, and the generated crops that are usable and no copies."""
    whole = _whole_plants(real, made)
    usable = len(whole) / len(made)
    if len(whole) <= _NEIGHBOURS:
        return GanChecks(usable, 0, 0, 0), whole
    known, new = _prints(real, real), _prints(whole, real)
    count = min(len(known), len(new), _COMPARED)  # gaps shrink as sets grow, so match them
    some = known[np.linspace(0, len(known) - 1, count).astype(int)]
    among, across = _gaps(some, some), _gaps(some, new[:count])
    between = _gaps(new[:count], new[:count])
    np.fill_diagonal(between, np.inf)
    among[among < 0.05] = np.inf  # itself, or the same plant in an overlapping tile
    among = np.minimum(np.sort(among, axis=1), 2)
    usual = np.median(among[:, 0])
    copies = _nearest(new, known)[0] < _COPY * usual
    checks = GanChecks(
        usable,
        float(np.median(between.min(axis=1)) / usual),
        float((across.min(axis=1) <= among[:, min(_NEIGHBOURS, count) - 1]).mean()),
        float(copies.mean()),
    )
    return checks, whole[~copies]


def draw_samples(path: Path, stock: Stock, made: Crops | None, title: str) -> None:
    """Draw real crops, generated ones, and under each of those the real one most like it."""
    real = stock.crops
    rows = {"Real": real[np.linspace(0, len(real) - 1, min(_SHOWN, len(real))).astype(int)]}
    if made is not None:
        _, nearest, turns = _nearest(_prints(made[:_SHOWN], real), _prints(real, real))
        pixels, masks = (
            np.stack([turned(one, turn) for one, turn in zip(part[nearest], turns, strict=True)])
            for part in (real.pixels, real.masks)
        )
        rows |= {"Generated": made[:_SHOWN], "Nearest real": Crops(pixels, masks)}
    view = view_bands(stock.bands)
    low, high = np.percentile(rows["Real"].pixels[..., view], [0.5, 99.5], axis=(0, 1, 2))
    with chart(path, 1.1 * _SHOWN, 1.15 * len(rows) + 0.4) as figure:
        figure.suptitle(title, fontsize=10)
        grid = figure.add_gridspec(len(rows), _SHOWN)
        for row, (name, crops) in enumerate(rows.items()):
            for column, mask in enumerate(crops.masks):
                axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
                shown = (crops.pixels[column][..., view] - low) / np.maximum(high - low, 1e-6)
                axes.imshow(shown.clip(0, 1))
                if 0 < mask.mean() < 1:
                    axes.contour(mask, [0.5], colors=TRUE_COLOUR, linewidths=0.6)
                axes.set_ylabel("" if column else name)


def _whole_plants(real: Crops, made: Crops) -> Crops:
    """Remove specks from each mask, and drop broken, cut-off or wrongly sized plants."""
    areas = real.masks.sum(axis=(1, 2))
    masks = np.zeros_like(made.masks)
    for mask, drawn in zip(masks, made.masks, strict=True):
        count, patches, stats, _ = cv2.connectedComponentsWithStats(drawn.astype(np.uint8))
        if count > 1:
            largest = patches == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            area = largest[1:-1, 1:-1].sum()
            fits = area == largest.sum() and 0.8 * areas.min() <= area <= 1.2 * areas.max()
            mask[:] = largest & (fits and area >= 0.8 * drawn.sum())
    return Crops(made.pixels, masks)[np.flatnonzero(masks.any(axis=(1, 2)))]


def _prints(crops: Crops, real: Crops) -> np.ndarray:
    """Return each plant's features: its shape, and its difference from the usual plant.

    Each has length 1, so that small plants are no more alike than large ones.
    """
    some = real[:: len(real) // 200 + 1]
    inside = some.pixels[some.masks]
    mean, spread = inside.mean(axis=0), (inside.std(axis=0) + 1e-3) * inside.shape[1] ** 0.5
    planes = (
        np.dstack([(pixels - mean) / spread, mask]).astype(np.float32) * mask[..., None]
        for pixels, mask in zip(crops.pixels, crops.masks, strict=True)
    )
    prints = np.stack([resize(plane, _SIDE, _SIDE) for plane in planes])
    return prints / (np.sqrt((prints**2).sum(axis=(1, 2, 3), keepdims=True)) + 1e-9)


def _likeness(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Return (8, these, those) correlations, each of `those` flipped and turned in every way."""
    flat = those.reshape(len(those), -1)
    undone = (0, 3, 2, 1, 4, 5, 6, 7)  # turning these back is cheaper than turning those
    return np.stack([turned(these, t, (1, 2)).reshape(len(these), -1) @ flat.T for t in undone])


def _gap(likeness: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * likeness, 0))


def _gaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return _gap(_likeness(these, those).max(axis=0))


def _nearest(these: np.ndarray, those: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each crop's distance to its nearest other, and that one's index and rotation."""
    found = []
    for start in range(0, len(these), 256):
        likeness = _likeness(these[start : start + 256], those).transpose(1, 2, 0)
        likeness = likeness.reshape(len(likeness), -1)
        found.append((_gap(likeness.max(axis=1)), *np.divmod(likeness.argmax(axis=1), 8)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
