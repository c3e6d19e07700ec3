"""Measure `survey PHOTOS`.

python benchmarks/photos.py points               check points on the real flight
python benchmarks/photos.py trees --split test   a simulated flight against its mosaic's survey
python benchmarks/photos.py speed                100 and 1,000 photos of 9 megapixels
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from measure import MOSAIC_CRS, SHARED, mosaic, run, shares_matched, survey_boxes, true_boxes

from wiltwatch import run_survey
from wiltwatch.api._steps.photos import survey_photos
from wiltwatch.flight.align.features import find_features
from wiltwatch.flight.align.refine import refine_flight
from wiltwatch.geo.boxes import centres, match
from wiltwatch.geo.crs import reproject
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.inference.card import load_model
from wiltwatch.inference.decode import suppress
from wiltwatch.survey.photos import run as photo_survey

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import simulated_flight as sim

APART = 8
"""Pixels from the nearest mark that the refinement had, within which a check point is dropped."""


def check_points(flight):
    """Yield two photos' numbers and matching pixels, found at full size and without any pose."""
    sift, marks = cv2.SIFT.create(4000), []
    for photo in flight.photos:
        grey = cv2.imread(str(photo.path), cv2.IMREAD_GRAYSCALE)
        used = np.full_like(grey, 255)
        for x, y in find_features(cv2.imread(str(photo.path))[..., ::-1], photo.camera).pixels:
            cv2.circle(used, (int(x), int(y)), APART, 0, -1)
        found, descriptors = sift.detectAndCompute(grey, used)
        marks.append((np.array([mark.pt for mark in found]) + 0.5, descriptors))
    for a, b in combinations(range(len(marks)), 2):
        if np.linalg.norm(flight.photos[a].pose.position - flight.photos[b].pose.position) > 35:
            continue
        twos = cv2.BFMatcher().knnMatch(marks[a][1], marks[b][1], k=2)
        pairs = np.array(
            [(m.queryIdx, m.trainIdx) for m, n in twos if m.distance < 0.7 * n.distance]
        )
        if len(pairs) >= 15:
            one, other = marks[a][0][pairs[:, 0]], marks[b][0][pairs[:, 1]]
            fits = cv2.findFundamentalMat(one, other, cv2.FM_RANSAC, 2.0, 0.999)[1]
            if fits is not None and (fits := fits.ravel() > 0).sum() >= 15:
                yield a, b, one[fits], other[fits]


def points(args):
    flight = read_flight([SHARED / "data/dji-flight/photos"])
    checks = list(check_points(flight))
    print("| Poses | Pairs of views | Median | 90% within |\n|---|---|---|---|")
    for name, photos in (("Recorded", flight.photos), ("Refined", refine_flight(flight).photos)):
        gaps = np.concatenate(
            [
                np.hypot(*(photos[a].to_ground(one) - photos[b].to_ground(other))[:, :2].T)
                for a, b, one, other in checks
            ]
        )
        median, most = np.percentile(gaps, [50, 90])
        print(f"| {name} | {len(gaps):,} | {median:.2f} m | {most:.2f} m |")


def trees(args):
    """Fly 100 m above take-off on a slant, with overlaps of about 75% and 60%."""
    path, model = mosaic(args.work, args.split, args.side), load_model()
    photos, folder = (
        args.work / f"{path.stem}-{kind}{args.seed}" for kind in ("flight", "surveys")
    )
    if not photos.exists():
        world, span = sim.World.of(path, sim.rolling), 60.8 * args.side
        world.pixels = np.pad(world.pixels, ((0, 1500), (0, 1500), (0, 0)))
        middle = np.array([world.west + span / 2, world.north - span / 2])
        shots = sim.strips(
            middle, int(span / 25) + 3, int(span / 52) + 2, (25, 52), 100, 25, args.seed
        )
        shots = [shot for shot in shots if np.hypot(*(shot.place[:2] - middle)) < span / 2 + 35]
        sim.fly(photos, world, sim.Lens(1600, 1200), shots, sim.recorded(shots, args.seed))
    run_survey(path, folder / "mosaic", overwrite=True)
    merges, merge = [], photo_survey.merge_views

    def noted(flight, found):
        merges.append((flight, merge(flight, found)))
        return merges[-1][1]

    with mock.patch.object(photo_survey, "merge_views", noted):
        survey_photos([photos], folder / "photos", model=model, overwrite=True)
    usual, flown, true = (
        *map(survey_boxes, (folder / "mosaic", folder / "photos")),
        true_boxes(path),
    )
    (flight, merged), partners = merges[0], match(flown, usual, 0.3)
    gaps = np.hypot(*(centres(flown) - centres(usual[partners]))[partners >= 0].T)
    own, theirs = shares_matched(flown, usual, 0.3)
    print(
        f"{len(flight.photos)} photos, {flight.matched.sum()} matched. At IoU 0.3, {theirs:.1%} of "
        f"the mosaic's {len(usual)} trees and {own:.1%} of the photos' {len(flown)} are matched, "
        f"{np.median(gaps):.2f} m apart (median).\n"
    )
    print(
        f"| Against {len(true)} labels | Listed | False alarms | Recall | At the mosaic's recall |"
    )
    print("|---|---|---|---|---|")
    wanted = (match(usual, true, 0.3) >= 0).sum()
    print(f"| Mosaic | {len(usual)} | {len(usual) - wanted} | {wanted / len(true):.1%} | |")
    for name, scores in (("Best view", merged.top_scores), ("Agreement", merged.found.scores)):
        found = replace(merged.found, scores=scores)
        found = found[suppress(found)[0]]
        half = (found.boxes[:, 2:] - found.boxes[:, :2]) / 2
        middles = reproject(centres(found.boxes), flight.crs, MOSAIC_CRS)
        hits = match(np.hstack([middles - half, middles + half]), true, 0.3) >= 0
        listed = hits[found.scores >= model.card.threshold]
        level = (~hits[: np.searchsorted(hits.cumsum(), wanted)]).sum()
        recall = listed.sum() / len(true)
        print(f"| {name} | {len(listed)} | {(~listed).sum()} | {recall:.1%} | {level} |")


def repeating_flight(work, folder, count):
    """The ground repeats every 240 m, so that 48 pictures serve any number of photos."""
    world, lens = sim.World.of(mosaic(work, "val", 8)), sim.Lens(3464, 2598)
    world.pixels = np.ascontiguousarray(world.pixels[1232:3632, 1232:3632])
    steps, corner, pictures = np.array([60, 20]), np.array([world.west, world.north]), {}
    cells = [divmod(n, round((3 * count) ** 0.5)) for n in range(count)]
    shots = [
        sim.Shot(np.append(corner + steps * cell, 100), np.array([cell[0] % 2 * 180.0, -90, 0]))
        for cell in cells
    ]
    for n, record in enumerate(sim.recorded(shots)):
        if (key := (cells[n][0] % 4, cells[n][1] % 12)) not in pictures:
            pictures[key] = sim.render(world, lens, shots[n], grain=14)
        sim.save(folder / f"DJI_{n:04}.JPG", pictures[key], record, world.crs)


def speed(args):
    args.work.mkdir(exist_ok=True)
    print("| Photos | Matched | Seconds | Photos a second | Peak MB |\n|---|---|---|---|---|")
    for count in args.photos:
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            photos, output = Path(scratch) / "photos", Path(scratch) / "survey"
            with ProcessPoolExecutor(1) as pool:  # a child's peak starts from its parent's
                pool.submit(repeating_flight, args.work, photos, count).result()
            seconds, peak = run(sys.executable, "-m", "wiltwatch", "survey", photos, "-o", output)
            matched = (output / "photos.csv").read_text("utf-8-sig").count(",matched,")
        print(f"| {count:,} | {matched:,} | {seconds:.1f} | {count / seconds:.1f} | {peak:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("points", "trees", "speed"))
    parser.add_argument("--split", default="val")
    parser.add_argument("--side", type=int, default=11, help="in 608 px tiles")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--work", type=Path, default=Path("work"))
    args = parser.parse_args()
    globals()[args.what](args)


if __name__ == "__main__":
    main()
