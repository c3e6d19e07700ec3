"""Time `watch` beside Ultralytics' tracking, count its mistakes, and weigh it over an hour.

    python benchmarks/watch.py --peer PYTHON --split test [--ffmpeg FFMPEG]
    python benchmarks/watch.py --minutes 60

PYTHON has ultralytics, openvino and lap. The video is a 1080p pan, with sway, turning and shake,
along a strip pasted from the tiles of a split. It is H.264 at 20 Mbit/s if there is an ffmpeg, and
otherwise MPEG-4 Part 2, which is much quicker to decode. Our time is the whole process; the peer's
leaves out its start.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measure import SHARED, run

from wiltwatch.geo.boxes import centres, iou, match
from wiltwatch.imagery.io.resize import resize
from wiltwatch.inference.card import load_model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import detect_picture

HERE, TILE, RATE, SIZE = Path(__file__).parent, 608, 30, (1920, 1080)
PEERS = {  # weights, input, tracker
    "as it comes: 640 px, its default tracker": ("yolov8n-608", (384, 640), "default"),
    "640 px, ByteTrack": ("yolov8n-608", (384, 640), "bytetrack.yaml"),
    "at the scale it was trained for, as ours is": ("yolov8n-320", (576, 1024), "default"),
}


def strip(split, columns):
    """Return a mosaic three tiles tall, and its labelled boxes."""
    paths = sorted((SHARED / "data/discoloured-trees/images" / split).glob("*.jpg"))
    paths = np.random.default_rng(0).permutation(paths)
    pixels, boxes = np.empty((3 * TILE, columns * TILE, 3), np.uint8), []
    for number in range(3 * columns):
        path, (x, y) = paths[number % len(paths)], np.multiply(divmod(number, 3), TILE)
        pixels[y : y + TILE, x : x + TILE] = cv2.imread(str(path))
        label = path.parents[2] / "labels" / split / f"{path.stem}.txt"
        rows = np.array(label.read_text().split(), float).reshape(-1, 5)[:, 1:] * TILE
        middle = rows[:, :2] + (x, y)
        boxes.append(np.hstack([middle - rows[:, 2:] / 2, middle + rows[:, 2:] / 2]))
    return pixels, np.vstack(boxes)


def path_over(width, frames):
    """Return each frame's (2, 3) matrix to the mosaic."""
    time, shake = np.arange(frames) / RATE, np.random.default_rng(1).normal(0, 1.5, (2, frames))
    pace = np.cumsum(1 + 0.6 * np.sin(time * 0.9))
    x = 1100 + (width - 2200) * pace / pace[-1] + shake[0]
    y = 1.5 * TILE + 90 * np.sin(time * 0.7) + shake[1]
    turn = (1 + 0.04 * np.sin(time * 0.5)) * np.exp(1j * np.radians(5 * np.sin(time * 1.1)))
    corner = x + 1j * y - turn * complex(*SIZE) / 2
    rows = [[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]]
    return np.moveaxis(np.array(rows), 2, 0)


def film(path, pixels, matrices, ffmpeg):
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    frames = (cv2.warpAffine(pixels, matrix, SIZE, flags=flags) for matrix in matrices)
    if not ffmpeg:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, SIZE)
        for frame in frames:
            writer.write(frame)
        return writer.release()
    options = f"-v error -y -f rawvideo -pix_fmt yuv420p -s 1920x1080 -r {RATE} -i - -c:v libx264"
    options += " -preset superfast -b:v 20M -g 30"
    with subprocess.Popen([ffmpeg, *options.split(), path], stdin=subprocess.PIPE) as encoder:
        for frame in frames:
            encoder.stdin.write(cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).data)


def still_boxes(pixels):
    """Return what the detector lists on the mosaic itself."""
    model, (height, width) = load_model(), pixels.shape[:2]
    small = resize(pixels, round(width * model.card.scale), round(height * model.card.scale))
    found = detect_picture(open_engine(model, 1), model.card, small[..., ::-1], (width, height))
    return found.boxes[found.scores >= model.card.threshold]


def counted_boxes(folder, matrices):
    """Return the best view of each counted plant, on the mosaic."""
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    boxes = []
    for event in (event for event in events if event["event"] == "finished"):
        box, matrix = np.array(event["box"]), matrices[event["frame"]]
        middle, half = matrix @ (*centres(box), 1), (box[2:] - box[:2]) / 2
        boxes.append([*(middle - half), *(middle + half)])
    return np.array(boxes).reshape(-1, 4)


def passed_over(boxes, matrices):
    """Tell which boxes lie whole in at least a quarter of a second of frames."""
    back = np.array([cv2.invertAffineTransform(matrix) for matrix in matrices])
    corners = np.dstack([boxes.reshape(-1, 2, 2), np.ones((len(boxes), 2))])
    seen = np.einsum("fij,bcj->bfci", back, corners)
    return ((seen >= 0) & (seen <= SIZE)).all(axis=(2, 3)).sum(axis=1) >= RATE / 4


def mistakes(counted, still, labelled, matrices):
    """A double is a count left over, after matching one to one, on a plant that has its count."""
    partners, inside = match(still, counted, 0.3), passed_over(still, matrices)
    spare = np.delete(counted, partners[partners >= 0], axis=0)
    spare = spare[passed_over(spare, matrices)]
    doubled = (iou(spare[:, None], still) >= 0.2) & (partners >= 0)
    cells = []
    for among in (inside & (match(still, labelled, 0.3) >= 0), inside):
        missed, twice = (partners[among] < 0).sum(), doubled[:, among].any(axis=1).sum()
        total = among.sum()
        cells.append(f"{total} | {missed / total:.1%} ({missed}) | {twice / total:.1%} ({twice})")
    return f"{' | '.join(cells)} | {(~doubled.any(axis=1)).sum()}"


def speed_and_counts(args):
    pixels, labelled = strip(args.split, args.columns)
    matrices = path_over(pixels.shape[1], args.frames)
    codec = "H.264" if args.ffmpeg else "MPEG-4"
    video = args.work / f"pan-{args.split}-{args.columns}-{args.frames}-{codec}.mp4"
    if not video.exists():
        film(args.work / "filming.mp4", pixels, matrices, args.ffmpeg)
        (args.work / "filming.mp4").replace(video)
    still, out, speeds, counts = still_boxes(pixels), args.work / "watch", {}, {}
    del pixels
    for name, options in (("wiltwatch", []), ("wiltwatch --every-frame", ["--every-frame"])):
        before = sum(os.times()[2:4])
        seconds, _ = run(
            *args.wiltwatch.split(), "watch", video, "-o", out, "--overwrite", *options
        )
        speeds[name] = seconds / args.frames, (sum(os.times()[2:4]) - before) / args.frames
        looks = json.loads((out / "summary.json").read_text())["looks"]
        counted = counted_boxes(out, matrices)
        counts[name] = f"{looks} | {mistakes(counted, still, labelled, matrices)}"
    for name, how in PEERS.items() if args.peer else ():
        speeds[f"Ultralytics, {name}"] = peer(args, video, *how)
    print(f"| {args.frames} frames of 1080p {codec} | Frames/s | Ours is | CPU ms a frame |")
    print("|---" * 4 + "|")
    for name, (wall, cpu) in speeds.items():
        print(
            f"| {name} | {1 / wall:.1f} | {wall / speeds['wiltwatch'][0]:.1f}x | {1e3 * cpu:.1f} |"
        )
    print("\n| | Looks | Labelled trees that the detector finds | Missed | Doubled ", end="")
    print("| All that it finds | Missed | Doubled | Other counts |\n" + "|---" * 9 + "|")
    for name, row in counts.items():
        print(f"| {name} | {row} |")


def peer(args, video, weights, size, tracker):
    copy, out = args.work / f"track-{weights}.pt", args.work / "peer.json"
    model, script = args.work / f"track-{weights}_openvino_model", HERE / "watch_peer.py"
    if not model.exists():
        shutil.copyfile(SHARED / "peers" / f"{weights}.pt", copy)
        run(args.peer, script, "export", copy, *size)
    run(args.peer, script, "track", model, *size, tracker, video, args.peer_frames, out)
    return json.loads(out.read_text())


def endure(split, minutes):
    """Print the megabytes in use while `watch` maps a long flight. Linux only.

    All of it runs but the decoder, on small frames cut from a strip: four a second, each of them a
    look. That is as many looks as a 30 fps video gets, and looks and plants are what could pile up.
    """
    from wiltwatch.api.watch import video as watch
    from wiltwatch.imagery.video.frames import Frame, VideoFile

    pixels, frames = strip(split, 12)[0], round(minutes * 240)
    pixels = np.hstack([pixels, pixels[:, :TILE]])[:TILE]

    class Endless(VideoFile):
        def __init__(self, path):
            self.path, self.name, self.rate, self.count = Path(path), "made up", 4, frames

        def __iter__(self):
            for index in range(frames):
                x = 20 * index % (12 * TILE)  # 8 m/s
                yield Frame(pixels[150:420, x : x + 480].copy(), index, index / 4)

        def close(self):
            pass

    def weigh(label, done, total):
        if done % (frames // 6) == 0:
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
            print(f"| {done / 240:.0f} | {label.split()[1]} | {megabytes:.0f} |", flush=True)

    watch.open_video = Endless
    print("\n| Minutes of video | Counted | MB |\n" + "|---" * 3 + "|")
    with tempfile.TemporaryDirectory() as folder:
        log, seconds = Path(folder) / "log.csv", np.arange(frames // 4 + 1)
        rows = np.column_stack(
            [seconds, 400_000 + 8 * seconds, 3e6 + 0 * seconds, 32 + 0 * seconds]
        )
        np.savetxt(log, rows, "%.0f", ",", header="seconds,x,y,height", comments="")
        options = {"log": log, "crs": "EPSG:32650", "every_frame": True, "progress": weigh}
        summary = watch.watch_video("made up", Path(folder) / "out", **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"| Peak, with the survey of {summary.hectares:.0f} ha | {summary.plants:,} | {peak:.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--wiltwatch", default=str(Path(sys.executable).with_name("wiltwatch")))
    parser.add_argument("--ffmpeg", default=shutil.which("ffmpeg"))
    parser.add_argument("--split", default="val", help="tune on val, report on test")
    parser.add_argument("--columns", type=int, default=35, help="the strip's length in tiles")
    parser.add_argument("--frames", type=int, default=1500)
    parser.add_argument("--peer-frames", type=int, default=160)
    parser.add_argument("--minutes", type=float, help="only weigh the memory, over so long")
    parser.add_argument("--work", type=Path, default=Path("work"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if args.minutes:
        endure(args.split, args.minutes)
    else:
        speed_and_counts(args)


if __name__ == "__main__":
    main()
