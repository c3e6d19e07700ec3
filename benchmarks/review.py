"""Time the review page in Chromium, with 100,000 trees on a mosaic without overviews.

    python benchmarks/review.py MOSAIC.tif

The trees are scattered at random and have no stored pictures, so every crown is read from the
mosaic. Opening counts from starting `wiltwatch review` until the first crown is sharp on the map.
The next crown counts from the key until the frame after the one that painted it sharp.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from playwright.sync_api import sync_playwright

from wiltwatch import open_survey, start_labelling, write_report
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, SURVEY_FILE, Plants

NEXT_CROWN = """() => new Promise((resolve) => {
  const [label, map] = ["tree-id", "map"].map((id) => document.getElementById(id));
  const [before, start] = [label.textContent, performance.now()];
  let shown;
  const watch = new MutationObserver(() => {
    if (label.textContent === before) return;
    shown ??= performance.now() - start;
    if (map.ariaBusy !== "false") return;
    watch.disconnect();
    requestAnimationFrame(() => resolve([shown, performance.now() - start]));
  });
  watch.observe(map, { attributes: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
})"""


def make_survey(mosaic, folder, trees):
    start_labelling(mosaic, folder.with_name("blank"), ["discoloured"])
    with open_survey(folder.with_name("blank")) as blank:
        ground, overview, settings = blank.coverage(), blank.picture(OVERVIEW), blank.settings
    random = np.random.default_rng(0)
    points = random.uniform(ground.bounds[:2], ground.bounds[2:], (10 * trees, 2))
    points = points[shapely.contains_xy(ground, points)][:trees]
    halves = random.uniform(1.5, 3.5, (len(points), 1))
    found = Plants(
        np.arange(1, len(points) + 1),
        shapely.box(*np.hstack([points - halves, points + halves]).round(3).T),
        np.full(len(points), "discoloured", object),
        np.sort(random.uniform(0.5, 1, len(points)).round(4))[::-1],
    )
    folder.mkdir()
    create_survey(folder / SURVEY_FILE, found, ground, {OVERVIEW: overview}, settings)
    return len(points)


def time_page(browser, folder, crowns, pause):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    command = [sys.executable, "-m", "wiltwatch", "review", folder, "--no-browser"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            listening = time.perf_counter() - started
            page.goto(address)
            page.wait_for_selector("#map[aria-busy=false]", timeout=120_000)
            opened = time.perf_counter() - started
            steps = []
            for _ in range(crowns):
                page.wait_for_timeout(1000 * pause)
                steps.append(page.evaluate(NEXT_CROWN))
            page.wait_for_selector("#saved[data-state=saved]")
        finally:
            page.close()
            server.kill()
    median, slow = np.percentile(steps, (50, 95), axis=0).round().tolist()
    return {
        "command_ready_s": round(listening, 2),
        "open_s": round(opened, 2),
        "open_after_address_s": round(opened - listening, 2),
        "next_crown_first_paint_ms": {"median": median[0], "p95": slow[0]},
        "next_crown_sharp_ms": {"median": median[1], "p95": slow[1]},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaic", type=Path)
    parser.add_argument("--trees", type=int, default=100_000)
    parser.add_argument("--crowns", type=int, default=40, help="crowns to accept in each run")
    parser.add_argument("--pause", type=float, default=0.4, help="seconds spent on each crown")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder to keep the survey in, and reuse")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = (args.keep or Path(scratch)) / "survey"
        if not folder.exists():
            print(f"{make_survey(args.mosaic, folder, args.trees):,} trees")
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=not as_root
        )
        for _ in range(args.runs):
            print(json.dumps(time_page(browser, folder, args.crowns, args.pause)))
        started = time.process_time()
        size = write_report(folder).report.stat().st_size
        seconds = time.process_time() - started
        print(
            f"report.html: {size / 1e6:.1f} MB; with trees.csv, {seconds:.1f} s of processor time"
        )


if __name__ == "__main__":
    main()
