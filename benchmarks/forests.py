"""One model at one threshold, scored on every source of imagery.

    python benchmarks/forests.py
    python benchmarks/forests.py --model my-model --split val

Choose settings with `--split val`, and run the default, `test`, only to report. A hit has its
centre in a true box, one to one. Every picture is scored, also where a survey would not judge it.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from measure import SHARED

import wiltwatch
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.geo.boxes import centres, match_centres
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.io.resize import resize
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers

DATA = SHARED / "data"
FORESTS = {
    "discoloured-trees": (0.1, "other sites of it"),
    "huoditang": (0.2, "earlier frames of it"),
    "open-stands": (0.1, "no"),
    "dead-tree-masks": (0.6, "no"),
}
"""Each source's metres a pixel, and whether the bundled model was trained on it."""
TOWNS = {"val": ("claremont",), "test": ("riverside", "santa_monica")}
"""The towns that `scripts/train_bundled.py` leaves out."""
FIELDS = "geotiff-forms/pix4d_alpha_nodata.tif"
AUTUMN = (9, 10)
"""The places, in order of name, of the autumn photos that the ground model did not train on."""
CROWN_PIXELS = (32, 45)


def own_split(dataset, split):
    return split if split in dataset.splits else "val"


def score_forest(model, name, metres, split):
    dataset = read_dataset(DATA / name)
    split = own_split(dataset, split)
    classes = dict.fromkeys(dataset.classes, model.card.classes[0])
    options = {"split": split, "resolution": metres, "classes": classes}
    by_centre = wiltwatch.evaluate_model(model, DATA / name, match="centre", **options)
    row = {
        "Trees": by_centre.mean.boxes,
        "AP": percent(by_centre.mean.ap50),
        "Recall": percent(by_centre.mean.recall),
        "False alarms a hectare": f"{by_centre.false_alarms_per_hectare:.1f}",
        "AP50": percent(wiltwatch.evaluate_model(model, DATA / name, **options).mean.ap50),
    }
    paths = [sample.image for sample in dataset.splits[split]]
    return row | {"Not judged": score_ground(model, paths, metres)["Not judged"]}


def score_ground(model, paths, metres):
    """Count the boxes on pictures that show no dead tree, and the share that is not judged."""
    boxes, hectares, unjudged = 0, 0, 0
    for path in paths:
        found = model.predict(read_picture(path), resolution=metres)
        area = np.prod(found.picture.size) * metres**2 / 10_000
        boxes, hectares = boxes + len(found), hectares + area
        unjudged += area * found.unjudged_share()
    return {
        "False alarms a hectare": f"{boxes / hectares:.2f} on {hectares:.0f} ha",
        "Not judged": f"{unjudged / hectares:.0%}",
    }


class Pasting:
    """Real crowns of `discoloured-trees`, pasted into its real canopy."""

    def __init__(self, model, split):
        samples = read_dataset(DATA / "discoloured-trees").splits[split]
        self.model, self.rng, self.crowns = model, np.random.default_rng(0), []
        self.canopies = [sample for sample in samples if len(sample.boxes) == 1]
        for sample in samples:
            sides = sample.boxes[:, 2:] - sample.boxes[:, :2]
            usual = ((sides >= CROWN_PIXELS[0]) & (sides <= CROWN_PIXELS[1])).all(axis=1)
            for x, y in centres(sample.boxes[usual]).astype(int) - 24:
                if min(x, y) >= 0 and max(x, y) <= sample.width - 48:
                    self.crowns.append(read_picture(sample.image)[y : y + 48, x : x + 48])

    def found(self, side, width, gap, pictures):
        """Paste squares of `side` by `side` crowns, and describe how many of them are found."""
        rng, size, hits = self.rng, round(width * 48 / 38), 0
        offsets = (np.arange(size) + 0.5) * 48 / size - 24
        alpha = ((22 - np.hypot(offsets[:, None], offsets)) / 4).clip(0, 1)[..., None]
        for _ in range(pictures):
            pixels = read_picture(rng.choice(self.canopies).image).astype(float)
            corners = np.mgrid[:side, :side].reshape(2, -1).T * (width + gap) + 120
            corners += rng.integers(-3, 4, corners.shape)
            for x, y in corners:
                crown = resize(self.crowns[rng.integers(len(self.crowns))], size, size)
                under = pixels[y : y + size, x : x + size]
                under += alpha * (crown - under)
            true = np.hstack([corners + (size - width) / 2, corners + (size + width) / 2])
            boxes = self.model.predict(pixels.astype(np.uint8)).boxes
            hits += int((match_centres(boxes, true) >= 0).sum())
        return f"{hits} of {pictures * side**2} ({hits / pictures / side**2:.0%})"


def score_stages(split):
    """Count the stages that the true boxes of `huoditang` get, by their label."""
    dataset, counts = read_dataset(DATA / "huoditang"), {}
    for sample in dataset.splits[split]:
        stages = stage_names(stage_numbers(read_picture(sample.image), sample.boxes))
        for label, stage in zip(sample.labels, stages, strict=True):
            counts.setdefault(dataset.classes[label], Counter())[stage] += 1
    return counts


def percent(share):
    return f"{100 * share:.1f}"


def print_table(rows):
    columns = list(rows[0])
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(str(row.get(column, '')) for column in columns)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="discoloured")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    args = parser.parse_args()
    model = wiltwatch.load_model(args.model)
    rows = [
        {"Source": name, "Trained on": seen, **score_forest(model, name, metres, args.split)}
        for name, (metres, seen) in FORESTS.items()
    ]
    ground = DATA / "other-ground"
    towns = [
        path for path in (ground / "town").iterdir() if path.name.startswith(TOWNS[args.split])
    ]
    rows.append({"Source": "towns", "Trained on": "other towns", **score_ground(model, towns, 0.6)})
    with tempfile.TemporaryDirectory() as scratch:
        survey = wiltwatch.run_survey(DATA / FIELDS, Path(scratch, "survey"), model=model)
    alarms = f"{survey.trees / survey.hectares:.2f} on {survey.hectares:.0f} ha"
    rows.append({"Source": "rice fields", "Trained on": "no", "False alarms a hectare": alarms})
    autumn = [sorted((ground / "autumn").iterdir())[place] for place in AUTUMN]
    unjudged = score_ground(model, autumn, 0.2)["Not judged"]
    rows.append({"Source": "autumn", "Trained on": "other photos of it", "Not judged": unjudged})
    print(f"{Path(args.model).name}, threshold {model.card.threshold:g}, {args.split} splits\n")
    print_table(rows)
    pasting = Pasting(model, args.split)
    for side in (2, 4, 8):
        found = pasting.found(side, 38, 0, 288 // side**2)
        print(f"Touching crowns in groups of {side**2}: {found}")
    for width in (15, 25, 38, 120, 250):
        found = pasting.found(3, width, 100, 8) if width < 100 else pasting.found(1, width, 0, 40)
        print(f"Single crowns {width / 10:g} m wide: {found}")
    for split in dict.fromkeys(("train", args.split)):
        print(f"Stages of huoditang's {split} labels: {json.dumps(score_stages(split))}")


if __name__ == "__main__":
    main()
