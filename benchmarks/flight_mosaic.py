"""Measure the real flight's mosaic against its reference, and time checks and mosaics.

    python benchmarks/flight_mosaic.py [--flights 60x4000 250x800 1000x800]

Each simulated flight is a number of photos and their width in pixels, at 75% and 60% overlap.
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import rasterio
from measure import SHARED, run
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cameras import lawnmower, texture, view, write_photo

from wiltwatch.api.flight.mosaic import mosaic_flight
from wiltwatch.core.threads import in_threads

PATCH, REACH = 64, 40
CALL = "import sys; from wiltwatch.api.{0} import {1} as f; f(*sys.argv[1:], overwrite=True)"


def against_reference(work):
    """Find every whole patch of the reference in the mosaic, up to 6 m from where it belongs."""
    folder = SHARED / "data/dji-flight"
    made = mosaic_flight(folder / "photos", work / "real.tif", overwrite=True)
    with rasterio.open(folder / "reference_from_pointcloud.tif") as truth:
        grid = {name: getattr(truth, name) for name in ("crs", "transform", "width", "height")}
        theirs, known, metres = truth.read(1), truth.read(4) > 0, truth.res[0]
    with (
        rasterio.open(made.path) as file,
        WarpedVRT(file, resampling=Resampling.average, **grid) as warped,
    ):
        ours = np.pad(warped.read(1), REACH)
    found = []
    for y in range(0, len(theirs) - PATCH, PATCH // 2):
        for x in range(0, theirs.shape[1] - PATCH, PATCH // 2):
            if known[y : y + PATCH, x : x + PATCH].all():
                around = ours[y : y + PATCH + 2 * REACH, x : x + PATCH + 2 * REACH]
                patch = theirs[y : y + PATCH, x : x + PATCH]
                _, score, _, at = cv2.minMaxLoc(
                    cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
                )
                found.append((metres * np.hypot(*np.subtract(at, REACH)), score))
    offsets, scores = np.array(found).T
    print(
        f"\n{len(found)} patches, correlating by {scores.min():.2f} or more: off by a median of "
        f"{np.median(offsets):.2f} m, 90% within {np.quantile(offsets, 0.9):.2f} m, "
        f"at most {offsets.max():.2f} m"
    )


def simulate(folder, count, width):
    """Photograph level ground from 100 m, with errors of 1 m and 2° in the recorded poses."""
    each, size = round((2 * count) ** 0.5), (width, width * 3 // 4)
    poses, random = lawnmower(-(-count // each), each, 18.75, 40)[:count], np.random.default_rng(0)
    east, north = poses[-1]["east"] + 60, 18.75 * each + 60
    ground = (200 * texture(int((east + 60) * 4), int((north + 60) * 4))).astype(np.uint8)
    grain, errors = random.integers(0, 16, size[::-1], np.uint8), random.normal(size=(count, 3))
    folder.mkdir(parents=True)

    def shoot(i):
        pixels = cv2.add(view(ground, (-60, north), 0.25, size, **poses[i]), grain)
        recorded = np.add(list(poses[i].values()), errors[i] * (1, 1, 2)).tolist()
        write_photo(folder / f"{i:04}.jpg", pixels, **dict(zip(poses[i], recorded, strict=True)))

    list(in_threads(shoot, range(count)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", nargs="*", default=["60x4000", "250x800", "1000x800"])
    parser.add_argument("--work", type=Path, default=Path("work/flight_mosaic"))
    parser.add_argument("--simulate", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.simulate:
        return simulate(args.work / args.simulate, *map(int, args.simulate.split("x")))
    itself = (sys.executable, __file__, "--work", args.work)
    print("| Photos x width | Check, s | MB | Mosaic, s | MB |\n" + "|---" * 5 + "|")
    for flight in args.flights:
        if not (folder := args.work / flight).exists():
            run(*itself, "--simulate", flight)  # apart, since a child inherits our peak memory
        check = CALL.format("flight.check", "check_flight"), folder, args.work / "map.png"
        mosaic = CALL.format("flight.mosaic", "mosaic_flight"), folder, args.work / "mosaic.tif"
        cells = ("{:.1f} | {:.0f}".format(*run(sys.executable, "-c", *c)) for c in (check, mosaic))
        print(f"| {flight} | {' | '.join(cells)} |", flush=True)
    against_reference(args.work)


if __name__ == "__main__":
    main()
