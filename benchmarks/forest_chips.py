"""Cut diseased, healthy forest and non-forest chips from dead-tree-masks, for `compare`.

    python benchmarks/forest_chips.py work/forest-chips

The splits are the data set's own, which share no county. A diseased chip has at least 2% dead
crowns by the published masks. The others have none, and are model-labelled in forest_chips.txt:
a letter a chip, in this script's order, with - for a mixed one that is left out.
`--sheets` draws them for labelling.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from measure import SHARED
from PIL import Image, ImageDraw

from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import write_picture
from wiltwatch.imagery.io.pictures import read_bands

BANDS, SIDE = ("red", "green", "blue", "nir"), 64
CLASSES = {"f": "healthy forest", "n": "non-forest", "-": None}


def chips():
    """Yield split, name, pixels and whether it is diseased: up to one and three a scene."""
    rng = np.random.default_rng(0)
    for split, samples in read_dataset(SHARED / "data/dead-tree-masks").splits.items():
        for sample in sorted(samples, key=lambda sample: sample.image.name):
            pixels, mask = read_bands(sample.image, BANDS), sample.mask()
            corners = product(*(range(0, n - SIDE + 1, SIDE) for n in mask.shape))
            room = {True: 1, False: 3}
            for y, x in rng.permutation(list(corners)):
                chip, dead = (part[y : y + SIDE, x : x + SIDE] for part in (pixels, mask))
                sick = bool(dead.mean() >= 0.02)
                if room[sick] and (sick or not dead.any()) and chip.max(axis=2).min() > 8:
                    room[sick] -= 1
                    yield split, f"{sample.image.stem}_{y}_{x}", chip, sick


def draw_sheets(folder):
    plain = [chip for _, _, chip, sick in chips() if not sick]
    for first in range(0, len(plain), 100):
        sheet = Image.new("RGB", (1320, 1320))
        for place, chip in enumerate(plain[first : first + 100]):
            corner = (place % 10 * 132, place // 10 * 132)
            sheet.paste(Image.fromarray(chip[..., :3]).resize((128, 128)), corner)
            ImageDraw.Draw(sheet).text(corner, str(first + place), "yellow")
        sheet.save(folder / f"sheet{first // 100}.png")


def cut(folder):
    letters = iter("".join(Path(__file__).with_suffix(".txt").read_text().split()))
    for split, name, chip, sick in chips():
        if kind := "diseased" if sick else CLASSES[next(letters)]:
            (folder / split / kind).mkdir(parents=True, exist_ok=True)
            write_picture(folder / split / kind / name, chip, BANDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sheets", action="store_true")
    args = parser.parse_args()
    args.folder.mkdir(parents=True)
    (draw_sheets if args.sheets else cut)(args.folder)
