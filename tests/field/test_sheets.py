"""A sheet is read only where its meaning is certain, and however people save it."""

import openpyxl
import pytest
from field.surveys import ORIGIN, ROW, column, events, ground, load, lonlat, make_survey

from wiltwatch import UnplacedRows, WiltwatchError, import_results
from wiltwatch.field.crown_file import CrownSettings, crown_options
from wiltwatch.field.lab.read import read_tests
from wiltwatch.flight.align.control.read import read_marks
from wiltwatch.imagery.video.robot_log import read_log
from wiltwatch.sheets.places import read_places


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "survey")


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    """A survey for imports that must be refused."""
    folder = make_survey(tmp_path_factory.mktemp("refused") / "survey")
    yield folder
    assert events(folder) == []


def test_a_result_with_anything_added_is_refused(unchanged):
    cells = [
        *("felled: no", "felled (not yet)", "felled pending", "positive (?)", "felled, next week"),
        *("felled; pending", "felled - no", "sample removed", "sampled/felled", "felled ✗"),
        *("伐除(计划)", "已伐除,否", "拟伐除", "not 伐除", "no tree felled", "found, not found"),
        *("present", "未发现", "+", "yes", "positive or negative", "felled 2027-09-01?"),
        *("-felled", "felled -", "felled..."),
    ]
    with pytest.raises(UnplacedRows) as caught:
        load(unchanged, "id,result\n" + "".join(f'1,"{cell}"\n' for cell in cells))
    assert [place for place, _ in caught.value.problems] == [
        f"row {number}" for number in range(2, len(cells) + 2)
    ]
    assert "Write only found, not found" in caught.value.problems[0][1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,felled (planned)\n7,2027-09-01", "felled \\(planned\\)"),
        ("id,result (expected)\n7,felled", "result \\(expected\\)"),
        ("编号,伐除（计划）\n7,是", "is not certain"),
        ("id,action\n7,cut", "no row of headings"),
        ("id,sample\n7,1", "no row of headings"),
        ("id,planned,\n,felled,date\n7,yes,2027-09-01", "no row of headings"),
        (",planned,\nid,felled,date\n7,yes,2027-09-01", "no row of headings"),
        ("id,felled,\n,planned,done\n7,yes,", "row 2"),
        ("id,felled\n7,2027-09-01 planned", "row 2"),
        ("id,result\n7,felled, not yet", "under no heading"),
        ("ID,Tree,Result\n1,T7,felled", "may be '1' or 'T7'"),
        ("ID,Name,Result\n1,T7,felled", "may be '1' or 'T7'"),
        ("ID,Baum,Result\n1,T7,felled", "may be '1' or 'T7'"),
        ("ID,Baum,Result\n1,T-7,felled", "may be '1' or 'T-7'"),
        ("编号,标号,结果\n1,7号,伐除", "may be '1' or '7号'"),
        ("id,result\n-7,felled", "not a tree's id"),
        ("id,result,felled\n7,felled,no", "both felled and not felled"),
        ("id,result,done\n7,felled,no", "under `done`"),
        ("编号,结果,是否完成\n7,伐除,否", "under `done`"),
        ("id,felled\n7,2999-09-01", "may be a plan"),
        ("id,result,date\n7,felled,next week", "is not a date"),
        ("id,result,date\n7,felled,planned 2026-09-01", "is not a date"),
        ("id,lab,date\n7,negative,2226-09-01", "over a year from now"),
        ("id,lab\n7,not found", "Write only positive or negative"),
        ("id,lab\n7,yes", "Write only positive or negative"),
        ("id,target,lab\n7,COX,positive", "gene of the plant"),
        ("经度,纬度,结果\n北纬30°04′,东经118°07′,伐除", "swapped"),
    ],
)
def test_a_doubtful_heading_or_row_is_refused(unchanged, text, cause):
    with pytest.raises(WiltwatchError, match=cause):
        load(unchanged, text)


def test_a_laboratorys_words_are_about_the_pathogen(folder):
    load(folder, "编号,检测结果\n1,发现\n2,未发现\n3,present\n4,absent\n")
    assert column(folder, "lab") == {1: "positive", 2: "negative", 3: "positive", 4: "negative"}
    load(folder, "编号,核查结果\n5,发现\n6,未发现\n")
    assert column(folder, "field") == {5: "found", 6: "not found"}


def test_one_result_for_all_spares_rows_that_say_otherwise(folder):
    load(folder, "id,felled\n1,no\n2,\n3,pending\n", result="felled")
    assert column(folder, "field") == {2: "felled"}


def test_a_doubtful_column_beside_a_certain_one_is_named(folder):
    summary = load(folder, "id,result,felled (planned)\n1,found,2027-09-01\n")
    assert column(folder, "field") == {1: "found"}
    assert "'felled (planned)'" in summary.notes[0]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_encodings_need_no_option(folder, encoding):
    (path := folder.parent / "r.txt").write_text("编号\t结果\t备注\r\n1\t伐除\t坡陡\r\n", encoding)
    import_results(folder, path)
    assert (column(folder, "field"), events(folder)[0].details["note"]) == ({1: "felled"}, "坡陡")


def test_a_named_encoding_overrules(folder):
    load(folder, "id,result,note\n1,felled,крутой склон\n", encoding="cp1251")
    assert events(folder)[0].details["note"] == "крутой склон"


def angle(degrees):
    minutes, seconds = divmod(round(degrees * 3600, 2), 60)
    return int(minutes // 60), int(minutes % 60), round(seconds, 2)


def test_a_form_with_merged_headings_and_angles_in_three_columns(folder, tmp_path):
    book = openpyxl.Workbook()
    sheet, (lon, lat) = book.active, lonlat(ROW[2])[0]
    sheet.append(["松材线虫病疫木核查表"])
    sheet.append(["序号", "经度", None, None, "纬度", None, None, "核查", None, "检测结果"])
    sheet.append([None, "度", "分", "秒", "度", "分", "秒", "日期", "结果", None])
    sheet.append([1, *angle(lon), *angle(lat), "2027年3月4日", "已取样", "阳性"])
    for cells in ("A1:J1", "A2:A3", "B2:D2", "E2:G2", "H2:I2", "J2:J3"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "form.xlsx")
    import_results(folder, tmp_path / "form.xlsx")
    assert (column(folder, "field"), column(folder, "lab")) == ({3: "sampled"}, {3: "positive"})
    assert events(folder)[0].details["date"] == "2027-03-04"


@pytest.mark.parametrize(
    "text",
    [
        "id,Result,\n,Field,Lab\n1,felled,positive\n",
        "id,result,lab\n编号,核查结果,检测\n1,felled,positive\n",
        "编号,除治情况,,检测,\n,已伐除,已取样,阳性,阴性\n1,√,,√,\n",
    ],
)
def test_headers_of_two_rows(folder, text):
    load(folder, text)
    assert (column(folder, "field"), column(folder, "lab")) == ({1: "felled"}, {1: "positive"})


READERS = {
    "control": ("photo,column,row,crs", "a.jpg,10,20,4548", lambda path: read_marks(path)[0].place),
    "lab": ("树号,检测结果", "1,阳性", lambda path: read_tests(path, None, None, None)[0].position),
    "log": (
        "时间,备注",
        "0,起点",
        lambda path: [c[0] for c in read_log(path, None, None, None).columns.values()],
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_every_reader_takes_the_same_positions(tmp_path, reader, encoding):
    names, cells, read = READERS[reader]
    path, blanks = tmp_path / "a.csv", "," * (names.count(",") + 1)
    lonlat_row = "东经118°07′16.67″,北纬30°04′41.5″"
    path.write_text(f"{names},坐标,\n{blanks}经度,纬度\n{cells},{lonlat_row}\n", encoding)
    assert read(path) == pytest.approx([118.1212972, 30.0781944], abs=1e-7)
    path.write_text(f"{names},横坐标,纵坐标\n{cells},608000.5,3328000.5\n", encoding)
    assert read(path) == pytest.approx([608000.5, 3328000.5])


def test_crowns_are_read_like_any_sheet(tmp_path):
    (lon, lat), path = map(angle, lonlat(ROW[0])[0]), tmp_path / "a.csv"
    position = "东经{}°{}′{}″,北纬{}°{}′{}″".format(*lon, *lat)
    path.write_text(f"树号,位置,,冠幅\n,经度,纬度,\n甲1,{position},3.5\n", "gbk")
    given = crown_options(CrownSettings(path, "冠幅"), "EPSG:32650", ground(0, 0, 500, 500)).given
    assert given.shapes[0].coords[0] == pytest.approx(ORIGIN + ROW[0], abs=0.3)
    assert (given.names.tolist(), given.widths.tolist()) == (["甲1"], [3.5])


def test_every_reader_of_positions_takes_an_encoding(tmp_path):
    text = "name,lon,lat,photo,column,row\nсосна,{},{},a.jpg,1,2\n".format(*lonlat(ROW[0])[0])
    (path := tmp_path / "a.csv").write_text(text, "cp1251")
    assert read_marks(path, "cp1251")[0].name == "сосна"
    crowns = CrownSettings(path, encoding="cp1251")
    assert crown_options(crowns, "EPSG:32650", ground(0, 0, 500, 500)).given.names[0] == "сосна"


def test_control_points_in_full_width_digits_or_without_a_column(tmp_path):
    text = "name,x,y,crs,photo,column,row\nA,５１２０００．５,3380000,4547,a.jpg,1,2\n"
    (path := tmp_path / "a.csv").write_text(text, "utf-8")
    assert read_marks(path)[0].place == (512000.5, 3380000)
    path.write_text(text.replace(",row", ""), "utf-8")
    with pytest.raises(WiltwatchError, match="lacks a heading"):
        read_marks(path)


def test_labels_are_read_like_any_sheet(tmp_path):
    text = "样地7\n类别,位置,\n,经度,纬度\n枯死,东经118°07′16.67″,北纬30°04′41.5″\n"
    (path := tmp_path / "a.csv").write_text(text, "gbk")
    found = read_places(path, "EPSG:4326")
    assert found.geometries[0].coords[0] == pytest.approx((118.1212972, 30.0781944), abs=1e-7)
    assert found.texts("类别") == ["枯死"]
    path.write_text("横坐标,纵坐标\n500000,0\n", "utf-16")
    path.with_suffix(".prj").write_text("EPSG:32650")
    assert read_places(path, "EPSG:4326").geometries[0].coords[0] == pytest.approx((117, 0))


@pytest.mark.parametrize("heading", ["Target", "Target Name", "Kanal"])
def test_a_row_for_each_pcr_target(tmp_path, heading):
    (path := tmp_path / "a.csv").write_text(
        f"tree,{heading},Ct\n1,CLas,24\n1,COX,18\n2,CLas,Undetermined\n2,COX,19\n"
    )
    found = [(test.tree, *test.results) for test in read_tests(path, 36, None, None)]
    assert found == [("1", "positive"), ("2", "negative")]


def test_several_pathogens_need_a_name(tmp_path):
    (path := tmp_path / "a.csv").write_text("tree,Target,Ct\n1,CLas,39\n1,CTV,22\n1,COX,18\n")
    with pytest.raises(WiltwatchError, match=r"CLas, CTV, COX.*--target"):
        read_tests(path, 36, None, None)
    assert [test.results for test in read_tests(path, 36, None, None, "clas")] == [{"negative"}]


@pytest.mark.parametrize(
    "text", ["tree,result\n1,positive (?)", "tree,Ct (COX)\n1,18", "ID,Tree,result\n1,7,positive"]
)
def test_doubtful_training_labels_are_refused(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(WiltwatchError):
        read_tests(path, 36, None, None)
