"""For each reader of users' text: a good file, what lies beside it, and how it is read."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import shapely
from cameras import pose_tags, xmp
from datasets.makers import ROW, coco, make, texture, voc
from PIL import Image

from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.evaluation.compare.predictions import read_predictions
from wiltwatch.field.crown_file import crown_options
from wiltwatch.field.lab.read import read_tests
from wiltwatch.field.results.parse import understand
from wiltwatch.field.results.read import read_sheet
from wiltwatch.flight.align.control.read import read_marks
from wiltwatch.imagery.photos.tags import read_tags
from wiltwatch.imagery.video.robot_log import read_log
from wiltwatch.imagery.video.srt import read_srt
from wiltwatch.inference.card import BUNDLED, load_model
from wiltwatch.sheets.cells import Unreadable
from wiltwatch.sheets.places import read_places


@dataclass(frozen=True)
class Reader:
    file: str
    text: str
    read: Callable
    beside: dict = field(default_factory=dict)

    def place(self, folder):
        return make(folder, {**self.beside, self.file: self.text}) / self.file


def labels(path):
    data = read_dataset(path.parent)
    return (
        data.classes,
        data.resolution,
        [(s.boxes.tolist(), s.labels.tolist()) for s in data.samples],
    )


def predictions(path):
    found = read_predictions(path, read_dataset(path.parent / "data"))
    return [(own.boxes.tolist(), own.labels.tolist()) for own in found.values()]


def crew(path):
    reports = []
    for row in read_sheet(path, None, results_needed=True).rows:
        try:
            reports.append(understand(row, frozenset()))
        except Unreadable as error:  # `import` gathers these into one message
            reports.append(str(error))
    return reports


def photo(path):
    texture(0).save(path.with_suffix(".jpg"), xmp=path.read_bytes()[:60_000])
    tags = read_tags(path.with_suffix(".jpg"))
    return tags.place, tags.time, [tags.numbers(name) for name in tags.xmp]


def features(path):
    found = read_places(path, "EPSG:4326")
    return list(map(str, found.geometries)), found.texts("name")


def crowns(path):
    return crown_options(path, "EPSG:32650", shapely.box(0, 0, 1e7, 1e7))


def feature(**changes):
    ring = [[114.1, 30.5], [114.2, 30.5], [114.2, 30.6], [114.1, 30.5]]
    shape = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"name": "west"}, "geometry": shape} | changes


def collection(*features, **more):
    return json.dumps({"type": "FeatureCollection", "features": features, **more})


_MASK = np.zeros((40, 80), np.uint8)
_MASK[5:15, 5:15], _MASK[20:30, 40:60] = 1, 2
_COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 200, 9)], np.uint8)
MASKED = {"images/a.png": None, "masks/a.png": Image.fromarray(_MASK)}
COLOURED = MASKED | {"masks/a.png": Image.fromarray(_COLOURS[_MASK])}
PICTURE = {"a.png": None}
YOLO = {"a.png": None, "a.txt": ROW + "1 0.7 0.5 0.2 0.2\n", "classes.txt": "dead\nred tree\n"}
SHAPES = [
    {"label": "dead", "points": [[5, 5], [30.5, 6], [20, 30]], "shape_type": "polygon"},
    {"label": "red", "points": [[50, 20], [55, 25]], "shape_type": "circle", "group_id": 1},
    {"label": "red", "points": [[60, 2], [70, 12]], "shape_type": "rectangle"},
]
CUE = (
    "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n2026-10-02 10:00:0{0}.120\n"
    "[focal_len: 240] [latitude: 30.5{0}] [longitude: 114.1] [rel_alt: 80.1 abs_alt: 95.2]\n"
    "GPS(114.1,30.5{0},12M) G.PRY (-90.0°, 0.0°, 12.5°)\n\n"
)
READERS = {
    "yolo": Reader("a.txt", YOLO["a.txt"] + "0 0.1 0.1 0.4 0.1 0.3 0.4\n", labels, YOLO),
    "classes": Reader("classes.txt", YOLO["classes.txt"], labels, YOLO),
    "data.yaml": Reader(
        "data.yaml",
        "path: .\ntrain: images\nresolution: 0.05\nnames:\n  0: dead\n  1: red tree\n",
        labels,
        {"images/a.png": None, "labels/a.txt": YOLO["a.txt"]},
    ),
    "voc": Reader("a.xml", voc(("dead", (10, 10, 30, 30)), ("red", (1, 2, 9, 8))), labels, PICTURE),
    "coco": Reader(
        "instances_all.json", coco("a.png", attributes={"rotation": 9}), labels, PICTURE
    ),
    "labelme": Reader(
        "a.json",
        json.dumps({"shapes": SHAPES, "imageWidth": 80, "imageHeight": 40}),
        labels,
        PICTURE,
    ),
    "mask names": Reader("classes.txt", "background\ndead\nred tree\n", labels, MASKED),
    "mask numbers": Reader(
        "_classes.csv", "Pixel Value,Class\n0,background\n1,dead\n2,red tree\n", labels, MASKED
    ),
    "mask colours": Reader(
        "labelmap.txt", "background:0,0,0::\ndead:255,0,0::\nred tree:0,200,9::\n", labels, COLOURED
    ),
    "predictions": Reader(
        "found.json",
        '[{"image_id": "a", "category_name": "dead", "bbox": [10, 10, 20.5, 20], "score": 0.9}]',
        predictions,
        {f"data/{name}": content for name, content in YOLO.items()},
    ),
    "crew sheet": Reader(
        "crew.csv",
        "id,longitude,latitude,result,lab,date\n1,114.125277,30.540081,felled,positive,2026-10-22\n"
        "T2,114°7′30.5″E,30.540181,not found,,2026-10-23\n",
        crew,
    ),
    "gpx": Reader(
        "crew.gpx",
        '<?xml version="1.0" encoding="UTF-8"?><gpx><wpt lat="30.5" lon="114.1"><name>T1 felled'
        "</name><time>2026-10-02T01:02:03Z</time></wpt></gpx>",
        crew,
    ),
    "pcr": Reader(
        "pcr.csv",
        "tree,longitude,latitude,Ct\nT1,114.125277,30.540081,24.5\nT2,114.1253,30.5401,>40\n",
        lambda path: read_tests(path, 36, None, None),
    ),
    "crowns": Reader("trees.csv", "id,lon,lat\nA1,114.1252,30.5401\nA2,114.1253,30.5402\n", crowns),
    "log by clock": Reader(
        "log.csv",
        "time,lon,lat,row\n2026-10-22 10:00:00,114.1,30.5,A\n2026-10-22 10:00:01.5,114.2,30.5,B\n",
        lambda path: read_log(path, None, None, None),
    ),
    "log by seconds": Reader(
        "log.csv",
        "seconds,x (mm),y\n0,500.5,3380000\n1.5,900,3380001\n",
        lambda path: read_log(path, None, "EPSG:4547", None),
    ),
    "control sheet": Reader(
        "marks.csv",
        "name,east,north,elevation,crs,photo,column,row\nA,512000.5,3380000,12,4547,a.jpg,10,20\n",
        read_marks,
    ),
    "control list": Reader(
        "gcp_list.txt", "WGS84 UTM 50N\n512000.5 3380000 12 10 20.5 a.jpg A\n", read_marks
    ),
    "srt": Reader("a.srt", CUE.format(1) + CUE.format(2), read_srt),
    "xmp": Reader("a.xmp", xmp(pose_tags(DewarpData="2020-01-01;1,2,3/4")).decode(), photo),
    "geojson": Reader("a.geojson", collection(feature(), feature()), features),
    "kml": Reader(
        "a.kml",
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>west</name><Point>'
        "<coordinates>114.1,30.5</coordinates></Point></Placemark></Document></kml>",
        features,
    ),
    "card": Reader("card.json", (BUNDLED / "larch" / "card.json").read_text("utf-8"), load_model),
}
