"""The page names controls and never options, in English and in Chinese."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest

import wiltwatch
from wiltwatch.web.app.orders import LABELS, AnyOrder, ResultsOrder, SurveyOrder
from wiltwatch.web.app.refusals import for_page
from wiltwatch.web.words import all_words

SOURCE = Path(wiltwatch.__file__).parent
STATIC = SOURCE / "web/app/static"


def messages(*folders):
    """Yield the text of every refusal in some folders, with 7 for each value."""
    for path in (path for folder in folders for path in (SOURCE / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "WiltwatchError":
                parts = getattr(node.args[0], "values", node.args[:1])
                yield "".join(p.value if type(p) is ast.Constant else "7" for p in parts)


def test_no_refusal_names_an_option_or_a_command():
    folders = ("api", "core", "field", "flight", "geo", "imagery", "sheets", "store", "survey")
    every = list(messages(*folders))
    worded = [for_page(text, controls) for text in every for controls in (LABELS, ())]
    shell = re.compile(r"--[a-z]|wiltwatch (survey|review|import|predict|flight|train|changes)\b")
    assert len(every) > 300
    assert [w[code] for w in worded for code in ("en", "zh") if shell.search(w[code])] == []


@pytest.mark.parametrize(
    ("order", "message", "english", "chinese", "controls"),
    [
        (
            SurveyOrder,
            "a.tif has coordinates but no coordinate system. Name the right one, as in --crs "
            "EPSG:4547.",
            "Name the right one under “Coordinate system”, as in EPSG:4547.",
            "请在“坐标系”中填写",
            ["crs"],
        ),
        (
            ResultsOrder,
            "the positions fit the trees if they are WGS 84. If they are, leave out --gcj02.",
            "untick “Chinese phone maps (GCJ-02)”.",
            "请取消勾选“国内手机地图（GCJ-02）”。",
            ["gcj02"],
        ),
        (
            SurveyOrder,
            "Every class is listed. --target picks the suspect ones: a, b.",
            "Every class is listed.",
            "",
            [],
        ),
    ],
)
def test_a_refusal_names_the_control_that_cures_it(order, message, english, chinese, controls):
    worded = for_page(message, order.__struct_fields__)
    assert worded["en"].endswith(english) and chinese in worded["zh"]
    assert worded["controls"] == controls


def test_a_name_that_looks_like_an_option_stays_as_it_is():
    path = str(Path("/old. Flight/a --crs b.tif"))
    worded = for_page(f"{path} does not exist. Check the path.", LABELS, [path])
    assert worded["en"].startswith(path) and worded["zh"] == f"{path} 不存在。请核对路径。"
    assert worded["controls"] == []


def test_every_field_of_an_order_has_a_control():
    fields = {name for order in get_args(AnyOrder) for name in order.__struct_fields__}
    table = (STATIC / "forms.js").read_text("utf-8").partition("const FIELDS")[2].partition("\n};")
    assert fields - {"survey", "step"} == set(LABELS) == set(re.findall(r"\n  (\w+):", table[0]))


def test_every_phrase_and_refusal_of_the_app_has_its_chinese():
    code = "".join(path.read_text("utf-8") for path in STATIC.glob("*.js"))
    code = re.sub(r"//.*", "", code)
    phrases = set(re.findall(r'"((?:[A-Z][a-z ]|\{\w+\} )[^"\n]*)"', code)) | set(LABELS.values())
    chinese = all_words("app")
    assert len(phrases) > 150 and phrases - chinese.keys() == set()
    for phrase, translated in chinese.items():
        assert set(re.findall(r"\{\w+\}", phrase)) == set(re.findall(r"\{\w+\}", translated))
    refusals = (for_page(text, LABELS)["zh"] for text in messages("web/app", "api/app"))
    english = [text for text in refusals if re.search(r"[a-z]{3} [a-z]", text)]
    assert english == ["Another wiltwatch is using 7. Wait until it has stopped."]  # not on a page
