"""Feed damaged files to the parsers that wiltwatch has of its own, under a cap on memory.

    python scripts/fuzz.py srt --seconds 600

A parser may return a result or raise WiltwatchError. Anything else, and any input that takes
too long, is saved in the --keep folder, and the exit status is 1. Needs Linux or macOS.
"""

import argparse
import logging
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from datasets.test_tools import FILES, OUTLINES, PICTURES  # noqa: E402
from inputs.readers import READERS, Reader, labels  # noqa: E402
from inputs.test_fuzz import mutate  # noqa: E402

from wiltwatch import WiltwatchError  # noqa: E402
from wiltwatch.imagery.photos.flight import read_flight  # noqa: E402
from wiltwatch.imagery.photos.placement import Placement  # noqa: E402
from wiltwatch.imagery.video.srt import read_srt  # noqa: E402

SECONDS_AN_INPUT = 5
"""Of CPU time, so that a busy machine causes no failure."""
MOST_KEPT = 200


def place_photo(path: Path) -> object:
    """Read a packet as a photo's XMP, and go on to place the photo."""
    READERS["xmp"].read(path)
    return read_flight([path.with_suffix(".jpg")], Placement(height=80)).photos[0].footprint


def readers_of(target: str) -> list[Reader]:
    """Return a good file for each parser of a target."""
    if target == "srt":
        real = sorted((ROOT.parent / "shared/data/dji-srt").rglob("*.[sS][rR][tT]"))
        texts = (path.read_text("utf-8", "replace")[:1500] for path in real)
        return [READERS["srt"], *(Reader("a.srt", text, read_srt) for text in texts)]
    if target == "xmp":
        lens = 'CalibratedFocalLength="90" DewarpData="2020-01-01;90,91,1,-2,-0.2,0.1,0,0,0.01"'
        pix4d = (
            "<Camera:Yaw>5</Camera:Yaw><Camera:Pitch>3/2</Camera:Pitch><Camera:Roll>1</Camera:Roll>"
            '<a Camera:PerspectiveFocalLength="95" Camera:PrincipalPoint="1,2" '
            'Camera:PerspectiveDistortion="0.1,0,0,0,0" Latitude="30.5" Longitude="114.1"/>'
        )
        packets = (re.sub('DewarpData="[^"]*"', lens, READERS["xmp"].text), f"<r>{pix4d}</r>")
        return [Reader("a.xmp", packet, place_photo) for packet in packets]
    if target == "sheets":
        return [own for own in READERS.values() if own.file.endswith((".csv", ".gpx", "_list.txt"))]
    texts = [*FILES.items(), *((name, text) for name, text, _ in OUTLINES.values())]
    listed = [Reader(name, text, labels, PICTURES) for name, text in texts]
    return [*(own for own in READERS.values() if own.read is labels), *listed]


def outcome_of(read: Callable[[Path], object], path: Path) -> str:
    """Return the kind of answer that a parser gives: its message, without the parts that vary."""
    signal.setitimer(signal.ITIMER_PROF, SECONDS_AN_INPUT)
    try:
        read(path)
    except WiltwatchError as error:
        return " ".join(re.findall(r"(?<= )[a-z]{3,}(?= )", str(error)))[:120]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "read"


def too_slow(*_: object) -> None:
    raise SystemError(f"one input took over {SECONDS_AN_INPUT} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["srt", "xmp", "sheets", "labels"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--megabytes", type=int, default=3000, help="the cap on address space")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("fuzz-failures"))
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (options.megabytes * 2**20,) * 2)
    signal.signal(signal.SIGPROF, too_slow)
    warnings.simplefilter("ignore")
    logging.disable()
    rng, readers = random.Random(options.seed), readers_of(options.target)
    failures: set[tuple[str, str, int | None]] = set()
    tried, end, started = 0, time.monotonic() + options.seconds, time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        paths = [own.place(Path(scratch, str(number))) for number, own in enumerate(readers)]
        # An input that gets a new kind of answer is changed further, to reach deeper.
        corpora = [{"": own.text} for own in readers]
        while time.monotonic() < end:
            number, tried = rng.randrange(len(readers)), tried + 1
            corpus, path = corpora[number], paths[number]
            start = corpus[""] if rng.random() < 0.4 else rng.choice([*corpus.values()])
            path.write_bytes(data := mutate(start or corpus[""], rng)[:100_000])
            try:
                outcome = outcome_of(readers[number].read, path)
            except Exception as error:  # noqa: BLE001
                frames = traceback.extract_tb(error.__traceback__)
                last = [frames[-1], *(f for f in frames if "src/wiltwatch" in f.filename)][-1]
                if (key := (type(error).__name__, last.filename, last.lineno)) not in failures:
                    failures.add(key)
                    options.keep.mkdir(parents=True, exist_ok=True)
                    kept = options.keep / f"{options.target}-{len(failures)}-{path.name}"
                    kept.write_bytes(data)
                    print(f"{kept}: {error!r:.150} at {last.filename}:{last.lineno}", flush=True)
            else:
                if outcome == "read" or len(corpus) < MOST_KEPT:
                    corpus[outcome or "refused"] = data.decode(errors="replace")
    effort = f"{tried:,} inputs in {time.process_time() - started:.0f} s of CPU"
    print(f"{options.target}: {effort}, {len(failures)} kind(s) of failure")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
