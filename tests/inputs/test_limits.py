"""Each input past a limit of docs/limits.md is refused, under a cap on memory and time."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import time
import zipfile
from base64 import b64encode
from pathlib import Path

import pytest
import xlsxwriter
from inputs.readers import READERS, SHAPES, collection, feature, features
from PIL import Image

from wiltwatch import WiltwatchError
from wiltwatch.imagery.satellite.delivery import Delivery
from wiltwatch.networks.catalogue import create_network

MORE_MEGABYTES, SECONDS = 600, 5
DEEP_JSON = "[" * 200_000 + "]" * 200_000
DEEP_XML = "<a>" * 200_000 + "</a>" * 200_000
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(12))
LAUGHS = f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><a>&e12;</a>'
ALIASES = "a0: &a0 ha\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


def text(content):
    return lambda path: path.write_text(content)


def sized(megabytes):
    return lambda path: os.truncate(path, megabytes * 2**20 + 1)


def zipped(member, content):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, content())

    return write


def far_cell(row, column):
    def write(path):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write(0, 0, "id")
            sheet.write(row, column, "x")

    return write


def repeated_text(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 20_000)


def blank_png(target, side=9000):
    Image.new("1", (side, side)).save(target, "PNG")
    return target


def stencil(path):
    mask = b64encode(blank_png(io.BytesIO()).getvalue()).decode()
    path.write_text(json.dumps({"shapes": [SHAPES[1] | {"shape_type": "mask", "mask": mask}]}))


def crowded_tar(path):
    with tarfile.open(path, "w:gz") as tar:
        for number in range(5001):
            tar.addfile(tarfile.TarInfo(f"{number}.txt"))


def product(path):
    delivery = Delivery(path)
    return delivery.xml(delivery.need(r".*\.xml", "metadata"))


def spaces():
    return b" " * 65 * 2**20


SENTINEL, METADATA = "S2B_MSIL2A_20230625T023551.zip", "MTD_MSIL2A.xml"
CASES = [  # reader, another name for its file, how to write it, and what the refusal says
    ("yolo", None, sized(16), "16 MB"),
    ("classes", None, sized(1), "1 MB"),
    ("data.yaml", None, sized(1), "1 MB"),
    ("data.yaml", None, text(f"names: {DEEP_JSON}"), "not valid YAML"),
    ("data.yaml", None, text(f"{ALIASES}resolution: *a12"), "aliases"),
    ("data.yaml", None, text("names: &a [*a]"), "YAML"),
    ("voc", None, text(LAUGHS), "entity"),
    ("voc", None, text(DEEP_XML), "64 deep"),
    ("coco", None, sized(1024), "1024 MB"),
    ("coco", None, text(DEEP_JSON), "not valid JSON"),
    ("labelme", None, sized(128), "128 MB"),
    ("labelme", None, text(f'{{"flags": {DEEP_JSON}, "shapes": []}}'), "not LabelMe"),
    ("labelme", None, stencil, "mask of shape 1"),
    ("labelme", None, text(json.dumps({"shapes": [{"points": [[1, 1]] * 100_001}]})), "100000"),
    ("mask names", "masks/a.png", blank_png, "67,108,864 pixels"),
    ("predictions", None, text(f'[{{"more": {DEEP_JSON}}}]'), "not COCO"),
    ("card", None, text(json.dumps({"format_version": 2, "classes": ["a"] * 25_001})), "25000"),
    ("card", None, sized(4), "4 MB"),
    ("card", None, text(f'{{"options": {DEEP_JSON}}}'), "not a valid card"),
    ("crew sheet", None, sized(200), "200 MB"),
    ("crew sheet", None, text("id,result\n" + "\n" * 1_100_001), "1,100,000 rows"),
    ("crew sheet", "a.xlsx", zipped("xl/sharedStrings.xml", spaces), "too large unpacked"),
    ("crew sheet", "a.xlsx", far_cell(1_048_575, 16_383), "Cell limit"),
    *((name, None, sized(4), "line of over") for name in ("crew sheet", "pcr", "log by clock")),
    ("crew sheet", "a.xlsx", repeated_text, "repeats long texts"),
    ("pcr", "a.ods", zipped("content.xml", spaces), "too large unpacked"),
    ("log by clock", None, sized(200), "200 MB"),
    ("control sheet", None, sized(5), "5 MB"),
    ("control sheet", None, sized(4), "line of over"),
    ("control sheet", "a.xlsx", zipped("xl/sharedStrings.xml", spaces), "too large unpacked"),
    ("gpx", None, text(LAUGHS), "entity"),
    ("gpx", None, text(DEEP_XML), "64 deep"),
    ("srt", None, sized(500), "500 MB"),
    ("srt", None, text("1" * 20_000_000), "no DJI telemetry"),
    ("xmp", None, text(LAUGHS), "document type"),
    ("xmp", None, text(DEEP_XML), "64 deep"),
    ("geojson", None, sized(1024), "1,024 MB"),
    ("geojson", None, text(DEEP_JSON), "too deep"),
    ("kml", None, text(LAUGHS), "entity"),
    ("kml", None, text(DEEP_XML), "64 deep"),
    ("kml", "a.kmz", zipped("doc.kml", spaces), "too large unpacked"),
    ("kml", "a.kmz", zipped("doc.kml", lambda: LAUGHS), "entity"),
    ("kml", "a.zip", zipped("a.dbf", spaces), "too large unpacked"),
    ("product", SENTINEL, zipped(METADATA, spaces), "64 MB"),
    ("product", SENTINEL, zipped(METADATA, lambda: LAUGHS), "DOCTYPE"),
    ("product", "GF2_PMS1_E1_N1_20200101_L1A1.tar.gz", crowded_tar, "5,000 files"),
]


def try_all(folder):
    """In the child process: print each refusal, and the processor time that it took."""
    import resource

    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + MORE_MEGABYTES * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    for number, (name, other, write, _) in enumerate(CASES):
        (own := folder / str(number)).mkdir()
        path = own / other if name == "product" else READERS[name].place(own)
        write(target := own / other if other else path)
        start, said = time.process_time(), "accepted"
        try:
            read = product if name == "product" else READERS[name].read
            read(target if target.parent == own else path)
        except WiltwatchError as error:
            said = str(error)
        print(json.dumps([said, time.process_time() - start]), flush=True)
        target.unlink()


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("caps memory as Linux does")
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, __file__, tmp_path_factory.mktemp("limits")]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"case {len(done.stdout.splitlines())}: {done.stderr}"
    return list(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{c[0]}: {c[3]}" for c in CASES])
def test_it_is_refused_quickly(refusals, number):
    said, seconds = refusals[number]
    assert CASES[number][3] in said and len(said) < 1000
    assert seconds < SECONDS


@pytest.mark.parametrize("name", ["link.geojson", "list.gpkg", "list.csv", "list.zip"])
def test_a_gis_file_cannot_lead_to_an_address(name, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        address = f"http://127.0.0.1:{own.getsockname()[1]}/a.geojson"
    layer = f'<OGRVRTLayer name="a"><SrcDataSource>{address}</SrcDataSource></OGRVRTLayer>'
    content = f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"
    if name == "link.geojson":
        content = collection(feature(), crs={"type": "link", "properties": {"href": address}})
    (zipped("a.shp", lambda: content) if name == "list.zip" else text(content))(tmp_path / name)
    with pytest.raises(WiltwatchError, match="never opened"):
        features(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "options"),
    [("mobile", {"width": 10**5}), ("mamba", {"states": 10**6}), ("unet", {"depth": 20})],
)
def test_a_cards_options_cannot_build_a_giant(name, options):
    torch = pytest.importorskip("torch")
    with torch.device("meta"), pytest.raises(WiltwatchError, match=r"from [12] to"):  # no memory
        create_network(name, 1, options)


def test_cells_are_counted_from_the_corner(tmp_path, monkeypatch):
    monkeypatch.setattr("wiltwatch.core.tables.MAX_CELLS", 1000)
    far_cell(40, 40)(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text("id,result\n" + ("," * 40 + "\n") * 99)
    for name in ("a.xlsx", "a.csv"):
        with pytest.raises(WiltwatchError, match="1,000 cells"):
            READERS["crew sheet"].read(tmp_path / name)


if __name__ == "__main__":
    try_all(Path(sys.argv[1]))
