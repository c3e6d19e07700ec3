"""Time the app's start page, and a survey through the app beside the same one from the shell.

    python benchmarks/app.py [--side 16] [--repeats 3] [--work DIR]

Chromium is already running, as a person's browser is, and shows the progress during each survey.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measure import mosaic, run
from playwright.sync_api import sync_playwright

COMMAND = [sys.executable, "-m", "wiltwatch"]


def through_app(browser, home, imagery):
    """Return the seconds until the start page shows, and from Start until the result shows."""
    page, began = browser.new_page(), time.perf_counter()
    page.set_default_timeout(600_000)
    command = [*COMMAND, "app", "--no-browser", "--folder", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            page.goto(app.stdout.readline().split()[-1])
            page.wait_for_selector("#new")
            shown = time.perf_counter() - began
            page.click("#new")
            page.click("button[name=imagery]")
            page.wait_for_selector("#places button")
            page.fill("#path", str(imagery))
            page.press("#path", "Enter")
            page.click("#choose")
            time.sleep(1)  # nobody fills in the form faster
            page.evaluate(_WATCH)
            page.click("text=Start the survey")
            return shown, page.evaluate("window.seconds")
        finally:
            app.terminate()
            page.close()


# Timed in the page, since Playwright's own waiting polls only twice a second.
_WATCH = """() => {
  window.seconds = new Promise((resolve, reject) => addEventListener("submit", () => {
    const began = performance.now();
    new MutationObserver(() => {
      if (document.querySelector("[data-state=refused]")) reject(document.body.innerText);
      if (document.querySelector("[data-state=done]")) resolve((performance.now() - began) / 1000);
    }).observe(document.body, { subtree: true, childList: true, attributes: true });
  }));
}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=16, help="tiles of 608 px along each side")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "wiltwatch-app")
    args = parser.parse_args()
    imagery, times = mosaic(args.work.resolve(), "val", args.side), []
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        run(*COMMAND, "demo", "-o", f"{scratch}/warm")
        for turn in range(args.repeats):
            shell = run(*COMMAND, "survey", imagery, "-o", f"{scratch}/shell{turn}")[0]
            times.append((shell, *through_app(browser, f"{scratch}/app{turn}", imagery)))
    shell, shown, app = map(median, zip(*times, strict=True))
    print(f"Start page: {shown:.2f} s after the command")
    print(f"Survey of {(608 * args.side) ** 2 / 1e6:.0f} megapixels:")
    print(f"  shell {shell:.2f} s, app {app:.2f} s, which is {app / shell - 1:+.1%}")


if __name__ == "__main__":
    main()
