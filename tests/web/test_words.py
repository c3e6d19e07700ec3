"""Whatever the pages can say has its Chinese."""

import ast
import json
import re
from pathlib import Path

import pytest

from wiltwatch import load_model, web
from wiltwatch.imagery.io.folders import describe_choice
from wiltwatch.imagery.photos.files import LeftOut, describe_left_out
from wiltwatch.imagery.satellite.rpc import LEVEL_GROUND
from wiltwatch.web.words import review_words, translate

WEB = Path(web.__file__).parent


def english_in(text):
    chinese, unknown = translate(text)
    return unknown or re.findall(r"(?<![-.\w])[a-z]{3,}", chinese, re.ASCII)


def test_every_phrase_of_the_review_page_has_its_chinese():
    scripts = [p for p in (WEB / "review/static").rglob("*.js") if "vendor" not in p.parts]
    code = "".join(path.read_text("utf-8") for path in scripts)
    phrases = re.findall(r'(?:say\(|tell\((?="[A-Z])|text=)"([^"]+)"', code)
    chinese = review_words("tree")["zh"]
    assert len(phrases) > 50 and [phrase for phrase in phrases if phrase not in chinese] == []
    for phrase, translated in json.loads((WEB / "review/zh.json").read_bytes()).items():
        assert set(re.findall(r"\{\w+\}", phrase)) == set(re.findall(r"\{\w+\}", translated))


def test_every_refusal_of_the_review_server_has_its_chinese():
    refusals = []
    for path in (WEB / "review").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "WiltwatchError":
                parts = getattr(node.args[0], "values", node.args[:1])
                refusals.append("".join(p.value if type(p) is ast.Constant else "7" for p in parts))
    assert len(refusals) > 15 and [text for text in refusals if english_in(text)] == []


@pytest.mark.parametrize("name", ["discoloured", "larch", "landcover"])
def test_a_bundled_models_limits_have_their_chinese(name):
    assert translate(load_model(name).card.notes)[1] == ""


def test_notes_on_the_imagery_have_their_chinese(tmp_path):
    (tmp_path / "林/旧").mkdir(parents=True)
    for name in ("1.tif", "旧/2.tif"):
        (tmp_path / "林" / name).touch()
    reasons = ("thermal", "a copy of another photo", "looking at the horizon", "no focal length")
    notes = [
        *describe_choice([tmp_path / "林"], [tmp_path / "林/1.tif"]),
        *describe_left_out([LeftOut(Path("1.jpg"), reason) for reason in reasons]),
        f"1.tif {LEVEL_GROUND}.",
    ]
    assert [note for note in notes if english_in(note)] == []
