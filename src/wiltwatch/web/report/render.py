"""Write report.html: one file that needs no network, and no script to be read."""

import os
import re
from base64 import b64encode
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from wiltwatch import __version__
from wiltwatch.sheets.vocabulary import crs_in_chinese
from wiltwatch.store.survey import Survey
from wiltwatch.web.report.contents import Report
from wiltwatch.web.words import all_words, id_prefix, translate, worded


def render_report(survey: Survey, name: str) -> str:
    """Return the report of a survey whose folder is called `name`."""
    page = _templates(survey.settings.unit).get_template("report.html")
    return page.render(report=Report(survey), name=name)


@cache
def _templates(unit: str) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"say": partial(_say, unit), "both": _both, "patches": unit == "patch"}
    templates.globals["prefix"] = id_prefix(unit)
    templates.filters |= {
        "term": _term,
        "worded": partial(worded, unit),
        "translate": translate,
        "number": _number,
        "jpeg": lambda jpeg: Markup(f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"),
        "crs_name": _crs_name,
    }
    return templates


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Return a cache beside Python's own, since compiling takes a sixth of a small survey's time.

    Jinja caches what a filter makes of a literal, so templates pass literals to `say` alone.
    """
    folder = Path(__file__).with_name("__pycache__")
    if not os.access(folder, os.W_OK):
        return None
    return jinja2.FileSystemBytecodeCache(str(folder), f"{__version__}-%s.jinja")


def _say(unit: str, phrase: str, /, **values: object) -> Markup:
    """Return one of the report's own phrases in both languages, with its values filled in."""
    english, words = worded(unit, phrase), all_words("report")
    chinese = words.get(english) or worded(unit, words[phrase])
    return _both(*(escape(text).format(**values) for text in (english, chinese)))


def _both(english: str, chinese: str) -> Markup:
    """Return two texts, of which the style sheet shows one."""
    if english == chinese:
        return escape(english)
    return Markup('<span lang="en">{}</span><span lang="zh">{}</span>').format(english, chinese)


def _term(word: str) -> Markup:
    """Return a state or a class's name in both languages, if it has a translation."""
    return _both(word, all_words("report").get(word, word))


def _crs_name(wkt: str) -> Markup:
    name = next(iter(re.findall('"(.*?)"', wkt)), wkt)
    return _both(name, crs_in_chinese(name))


def _number(value: float | None, form: str = ",.0f") -> str:
    """Format a figure. One that is not known is a dash, never a zero."""
    return "–" if value is None else format(value, form)
