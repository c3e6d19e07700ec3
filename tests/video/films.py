"""Made-up videos of red discs on rough ground, and a detector that finds the discs."""

import json

import cv2
import numpy as np
import pyproj

from wiltwatch.geo.boxes import Detections

SIZE, METRES = (480, 270), 0.1
ORIGIN = np.array([690_000.0, 5_300_000.0])  # far from the zone's middle, so grid north is not true
_TO_DEGREES = pyproj.Transformer.from_crs("EPSG:32632", "EPSG:4326", always_xy=True)


class Discs:
    """Stands in for the network, and can overlook some."""

    name = "discs"

    def __init__(self, overlook=0.0):
        self.overlook, self.shapes, self._rng = overlook, set(), np.random.default_rng(0)

    def __call__(self, pixels):
        self.shapes.add(pixels.shape[:2])
        red = pixels[..., 0].astype(int) - pixels[..., 1] > 70
        rows = cv2.connectedComponentsWithStats(red.astype(np.uint8))[2][1:]
        rows = rows[(rows[:, 4] > 8) & (self._rng.random(len(rows)) >= self.overlook)]
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]).astype(float)
        return Detections(boxes, np.full(len(rows), 0.6), np.zeros(len(rows), np.int64))


def ground(width, height, spots=(), seed=0, radius=11):
    """Return BGR pixels with a disc at each (x, y)."""
    rng = np.random.default_rng(seed)
    layers = [rng.uniform(0, 80, (height // n, width // n)).astype(np.float32) for n in (5, 24)]
    grey = sum(cv2.resize(layer, (width, height)) for layer in layers)
    pixels = np.dstack([grey, grey + 40, grey]).astype(np.uint8)
    for spot in spots:
        cv2.circle(pixels, np.round(spot).astype(int).tolist(), radius, (40, 50, 220), -1)
    return pixels


def scatter(left, top, right, bottom, spacing=90, seed=0):
    grid = np.mgrid[left:right:spacing, top:bottom:spacing].reshape(2, -1).T
    return grid + np.random.default_rng(seed).integers(-15, 16, grid.shape)


def view(pixels, x, y, degrees=0.0):
    """Return the frame centred on a pixel."""
    matrix = cv2.getRotationMatrix2D((float(x), float(y)), degrees, 1)
    matrix[:, 2] += (SIZE[0] / 2 - x, SIZE[1] / 2 - y)
    return cv2.warpAffine(pixels, matrix, SIZE)


def from_the_air(pixels, east, north, height, heading=0.0, pitch=-90.0):
    """Return what a 24 mm lens sees of ground whose top left corner is at (0, 0) metres."""
    heading, pitch = np.radians([heading, pitch])
    ahead = np.array([np.sin(heading), np.cos(heading), 0]) * np.cos(pitch) + (0, 0, np.sin(pitch))
    right = np.array([np.cos(heading), -np.sin(heading), 0])
    lens = np.array([[320, 0, 239.5], [0, 320, 134.5], [0, 0, 1]])
    offsets = np.array([[METRES, 0, -east], [0, -METRES, -north], [0, 0, -height]])
    matrix = lens @ np.array([right, np.cross(ahead, right), ahead]) @ offsets
    return cv2.warpPerspective(pixels, matrix, SIZE)


def degrees(east, north):
    return _TO_DEGREES.transform(ORIGIN[0] + east, ORIGIN[1] + north)


def timecode(seconds):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", ",")


def write_video(path, frames, rate=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, SIZE)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def events(folder, kind=None):
    lines = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    return [event for event in lines if kind in (None, event["event"])]
