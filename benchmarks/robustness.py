"""Score the bundled model on val tiles with another cast, exposure or sharpness.

python benchmarks/robustness.py
"""

from functools import partial

import cv2
import numpy as np
from measure import SHARED

from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.io.resize import resize
from wiltwatch.inference.card import load_model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import detect_picture

CHANGES = {
    "None": lambda pixels: pixels,
    "Warm: red +12%, blue -12%": lambda pixels: pixels * (1.12, 1, 0.88),
    "Cool: red -12%, blue +12%": lambda pixels: pixels * (0.88, 1, 1.12),
    "Dark: x0.6": lambda pixels: pixels * 0.6,
    "Bright: x1.3": lambda pixels: pixels * 1.3,
    "Haze: 30% white": lambda pixels: pixels * 0.7 + 76,
    "Blur: sigma 0.15 m": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.5),
    "0.3 m pixels": lambda pixels: resize(pixels, 203, 203),
    "0.4 m pixels": lambda pixels: resize(pixels, 152, 152),
}


def main():
    card, samples = load_model().card, read_dataset(SHARED / "data/discoloured-trees").splits["val"]
    engine, tiles = (
        open_engine(load_model(), len(samples)),
        [read_picture(s.image) for s in samples],
    )

    def detect(change, tile):
        pixels, side = change(tile).clip(0, 255).astype(np.uint8), round(608 * card.scale)
        return detect_picture(engine, card, resize(pixels, side, side), (608, 608))

    print("| Change | AP50 | P | R |\n|---|---|---|---|")
    for name, change in CHANGES.items():
        found = list(in_threads(partial(detect, change), tiles))
        s = Matches.of(found, samples, 1).mean_scores(card.threshold)
        print(f"| {name} | {100 * s.ap50:.1f} | {100 * s.precision:.1f} | {100 * s.recall:.1f} |")


if __name__ == "__main__":
    main()
