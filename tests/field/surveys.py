"""Surveys made from given positions, with no imagery or model."""

import io

import numpy as np
import pyproj
import shapely
from PIL import Image

from wiltwatch import import_results
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, Event, Picture, Plants
from wiltwatch.store.survey import open_survey

CRS = "EPSG:32650"
ORIGIN = np.array([608_000.0, 3_328_000.0])
ROW = [(50 + 40 * i, 100) for i in range(10)]
"""Trees 1 to 10, 40 m apart."""


def jpeg(colour=(160, 90, 60), side=16):
    Image.new("RGB", (side, side), colour).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def lonlat(*points):
    """Positions in metres from ORIGIN as longitudes and latitudes."""
    return to_crs("EPSG:4326", *points)


def to_crs(crs, *points):
    move = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform
    return np.array([move(*point) for point in (ORIGIN + points).tolist()])


def ground(west, south, east, north):
    return shapely.box(*(ORIGIN + np.array([[west, south], [east, north]])).ravel())


def make_survey(
    folder,
    points=ROW,
    classes="dead",
    scores=0.9,
    flown=(0, 0, 500, 500),
    crs=CRS,
    stages=None,
    unjudged=None,
):
    """Write crowns 4 m wide, numbered from 1. Each picture ends with its tree's first id."""
    points = np.array(points, float).reshape(-1, 2)
    centres, coverage = ORIGIN + points, ground(*flown) if flown else shapely.Polygon()
    if crs != CRS:
        centres = to_crs(crs, *points)
        coverage = shapely.Polygon(to_crs(crs, *(shapely.get_coordinates(coverage) - ORIGIN)))
    ids, frames = np.arange(1, len(points) + 1), np.hstack([centres - 2, centres + 2])
    plants = Plants(
        ids,
        shapely.box(*frames.T),
        np.broadcast_to(np.array(classes, object), len(ids)).copy(),
        np.broadcast_to(scores, len(ids)).astype(float),
    )
    crown = jpeg()
    pictures = {
        key: Picture(crown + b"%d" % key, tuple(frame))
        for key, frame in zip(ids.tolist(), frames.tolist(), strict=True)
    }
    pictures[OVERVIEW] = Picture(jpeg((60, 100, 60), 64), (coverage or unjudged).bounds)
    settings = {
        "crs": pyproj.CRS(crs).to_wkt(),
        "classes": ["dead", "early", "broadleaf"],
        "look_alikes": ["broadleaf"],
        "threshold": 0.5,
        "resolution": 0.1,
        "created": "2027-01-01T00:00:00+00:00",
        "wiltwatch": "0",
        "imagery": [],
        "model": None,
    }
    folder.mkdir(parents=True)
    measures = stages and {"stage": np.array(stages, object)}
    create_survey(
        folder / "survey.gpkg", plants, coverage, pictures, settings, (), measures, unjudged
    )
    return folder


def record(folder, kind, states):
    with open_survey(folder) as survey:
        survey.record([Event(kind, tree, state) for tree, state in states.items()])


def column(folder, name):
    """Return the listed trees' non-empty values by id."""
    with open_survey(folder) as survey:
        trees = survey.trees()
    return {k: v for k, v in zip(trees.ids.tolist(), getattr(trees, name), strict=True) if v}


def to_visit(folder):
    return [tree for tree, status in column(folder, "status").items() if status == "to visit"]


def events(folder):
    with open_survey(folder) as survey:
        return survey.events()


def load(folder, text, name="results.csv", **options):
    """Write a sheet beside a survey, and import it."""
    path = folder.parent / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, options.get("encoding", "utf-8"))
    return import_results(folder, path, **options)
