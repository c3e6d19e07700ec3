import json

import numpy as np
import pytest
import shapely
import xlsxwriter
from datasets.test_cut import places, save
from rasters import CRS, write
from typer.testing import CliRunner

from wiltwatch.api.dataset import cut_dataset
from wiltwatch.cli.dataset.commands import app
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.lab.read import read_tests
from wiltwatch.field.lab.settings import LabResults
from wiltwatch.imagery.io.pictures import read_bands

TREES = [(x, y) for y in (32, 96, 160, 224) for x in (32, 96, 160, 224)]
SAMPLES = [
    *[(0, "negative"), (0, "Positive"), (0, "negative"), (1, "neg"), (1, "negative")],
    *[(2, "negative"), (2, "inconclusive"), (3, ""), (5, "+"), (10, "not detected"), (15, "阳性")],
]
EXPECTED = {0: 1, 1: 2, 5: 1, 10: 2, 15: 1}


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    """Round crowns 3 m across on soil. The first band numbers them from 100."""
    pixels = np.tile(np.array([50, 3000, 3500], np.uint16), (256, 256, 1))
    rows, columns = np.indices((256, 256)) + 0.5
    for number, (x, y) in enumerate(TREES):
        pixels[np.hypot(columns - x, rows - y) < 15] = (100 + number, 500, 6000)
    folder = tmp_path_factory.mktemp("pcr")
    write(folder / "orchard.tif", pixels, names=["green", "red", "nir"])
    outlines = shapely.buffer(shapely.points(places(CRS, TREES)), 1.5)
    ids = [f"T{number:03}" for number in range(16)]
    save(folder / "crowns.gpkg", outlines, CRS, tree_id=ids)
    save(folder / "some.gpkg", outlines[[0, 1, 2, 5, 10, 15]], CRS)
    return folder


def sheet(path, samples=SAMPLES, trees=TREES):
    spots = places("EPSG:4326", trees)
    rows = [f"{spots[tree][0]:.8f},{spots[tree][1]:.8f},{result}" for tree, result in samples]
    path.write_text("\n".join(["Longitude,Latitude,PCR result", *rows]), "utf-8")
    return path


def verdicts(folder):
    """Return the mask's value on each crown and, under -50, on the soil."""
    dataset = read_dataset(folder)
    assert dataset.classes == ["diseased", "healthy"]
    trees = np.concatenate([read_bands(s.image, ["green"]).ravel() for s in dataset.samples])
    masks = np.concatenate([sample.mask().ravel() for sample in dataset.samples])
    counts = {int(n) - 100: np.bincount(masks[trees == n]) for n in np.unique(trees)}
    assert all(count.max() > 0.9 * count.sum() for count in counts.values())
    return {tree: int(count.argmax()) for tree, count in counts.items() if count.argmax() != 255}


@pytest.mark.parametrize("outlines", ["crowns.gpkg", "some.gpkg", None])
def test_any_positive_makes_a_tree_diseased_and_untested_ones_are_unlabelled(
    orchard, tmp_path, outlines
):
    beside = [(x + 12, y + 14) for x, y in TREES]  # the sampler stood at the crown's edge
    results = sheet(tmp_path / "r.csv", trees=beside)
    options = ["--labels", orchard / outlines] if outlines else ["--crown", 3]
    options += [
        "--results",
        results,
        "--tile",
        128,
        "--ratio",
        "1:1",
        "--json",
        "-o",
        tmp_path / "o",
    ]
    result = CliRunner().invoke(app, list(map(str, ["cut", orchard / "orchard.tif", *options])))
    crowns = json.loads(result.output)["crowns"]
    assert (crowns["diseased"], crowns["healthy"], crowns["unplaced"]) == (3, 2, [])
    assert verdicts(tmp_path / "o") == EXPECTED | {-50: 0}


def test_the_command_takes_the_target_that_it_asks_for(orchard, tmp_path):
    (results := tmp_path / "r.csv").write_text("tree,Target,Ct\n1,CLas,39\n1,CTV,22\n")
    words = ["cut", orchard / "orchard.tif", "--labels", orchard / "crowns.gpkg", "--ct", 36]
    words += ["--results", results, "--target", "oak", "-o", tmp_path / "o"]
    with pytest.raises(WiltwatchError, match="has results for CLas, CTV"):
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def cut(orchard, results, output, **options):
    return cut_dataset(
        [orchard / "orchard.tif"], orchard / "crowns.gpkg", output,
        results=LabResults(results, **options), tile=128, ratio=(1, 1),
    )  # fmt: skip


def test_a_workbook_of_ct_values_joins_by_id(orchard, tmp_path):
    rows = [["HLB qPCR, block 4"], [], ["Tree", "Ct 1", "Ct 2"], [0, 38.2, 24.1], ["NTC", "", 20]]
    rows += [[1, "Undetermined", 39], [3, "N/A"], [5, 36], [10, ">40", 0], ["t15", "22,5"]]
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
        page = book.add_worksheet()
        for number, row in enumerate(rows):
            page.write_row(number, 0, row)
    cut(orchard, tmp_path / "r.xlsx", tmp_path / "o", ct=36)
    assert verdicts(tmp_path / "o") == EXPECTED | {-50: 0}


def test_a_positive_between_two_crowns_keeps_both_from_being_healthy(orchard, tmp_path):
    results = sheet(tmp_path / "r.csv", [*SAMPLES, (16, "positive")], [*TREES, (128, 32)])
    report = cut(orchard, results, tmp_path / "o")
    assert report.crowns.unplaced == ["row 13"]
    assert verdicts(tmp_path / "o") == {0: 1, 5: 1, 10: 2, 15: 1, -50: 0}


SHEETS = {
    "Portuguese": "Árvore;Longitude;Latitude;Resultado\n"
    "1;-48,5;-21,25;Positivo\n2;-48,6;-21,25;Não detectado",
    "Spanish": "Huerto 4\n\nLongitud\tLatitud\tResultado PCR\n"
    "48.5 W\t21°15'S\tPOSITIVO\n-48.6\t-21.25\tNegativo",
    "Chinese": "树号,经度,纬度,检测结果\n"
    "1,-48.5,-21.25,弱阳性\n,,,\n2,-48.6,-21.25,阴性\n阳性对照,,,阳性",
    "signs": "lon,lat,HLB\n-48.5,-21.25,+\n-48.6,-21.25,-",
    "ones": "lon,lat,status,pcr\n-48.5,-21.25,sampled,1\n-48.6,-21.25,sampled,0",
    "words before Ct": "lon,lat,Ct,Result\n-48.5,-21.25,22,CLas+\n-48.6,-21.25,39,CLas-",
}  # fmt: skip


@pytest.mark.parametrize("text", SHEETS.values(), ids=SHEETS)
def test_sheets(tmp_path, text):
    (tmp_path / "r.csv").write_text(text, "utf-8-sig")
    tests = read_tests(tmp_path / "r.csv", None, None, "utf-8-sig")
    assert [(test.position, *test.results) for test in tests] == [
        ((-48.5, -21.25), "positive"),
        ((-48.6, -21.25), "negative"),
    ]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("tree,Ct\n1,22", {}, "cut-off"),
        ("tree,result\n1,22.5", {}, "row 2: '22.5' is a result only as a Ct"),
        ("tree,result\n1,not positive", {}, "row 2: 'not positive' is not a result"),
        ("tree,result\n1,positive\n2,-", {}, "row 3: '-' may mean"),
        ("tree,Ct (CLas),Ct (COX)\n1,22,18", {"ct": 36}, "--result-column"),
        ("tree,result\n1,negative\n99,positive", {}, "row 3: this positive sample"),
        ("x,y,result\n512003,3379997,positive", {}, "--grid"),
        ("x,y,result\n3379997,512003,positive", {"grid": CRS}, "not swapped"),
        ("lon,lat,result\n30.5,114.1,positive", {}, "swapped"),
        ("name,colour\na,b", {}, "no results under a row of headings"),
    ],
)
def test_mistakes(orchard, tmp_path, text, options, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(WiltwatchError, match=cause):
        cut(orchard, tmp_path / "r.csv", tmp_path / "o", **options)
    assert not (tmp_path / "o").exists()


def test_the_named_column_is_read(tmp_path):
    (tmp_path / "r.csv").write_text("tree,Ct (COX),Ct (CLas)\n1,18,39")
    assert read_tests(tmp_path / "r.csv", 36, "ct (clas)", "utf-8")[0].results == {"negative"}


def test_a_control_plot_is_not_a_laboratory_control(tmp_path):
    (tmp_path / "r.csv").write_text("plot,tree,result\ncontrol,7,positive\n,Positive control,pos")
    assert [test.tree for test in read_tests(tmp_path / "r.csv", None, None, "utf-8")] == ["7"]
