"""HTML for the report. Anything that is not already markup is escaped.

Jinja takes longer to import than a survey can spare for its whole report.
"""

from base64 import b64encode
from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

from wiltwatch.web.words import all_words

_VOID = frozenset({"img", "input", "meta"})


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Return an element. In an attribute's name `_` stands for `-`, and is dropped at the end."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
    )
    end = "" if name in _VOID else f"</{name}>"
    return Markup(f"<{name}{pairs}>{''.join(map(escape, children))}{end}")


def say(phrase: str, /, **values: object) -> Markup:
    """Return a phrase in both languages, of which the style sheet shows one."""
    english, chinese = phrase, all_words("report").get(phrase, phrase)
    if values:
        english, chinese = (escape(text).format(**values) for text in (english, chinese))
    if english == chinese:
        return escape(english)
    return tag("span", english, lang="en") + tag("span", chinese, lang="zh")


def section(name: str, title: str, *children: object) -> Markup:
    """Return a titled part of the report."""
    return tag("section", tag("h2", say(title)), *children, id=name)


def note(phrase: str, /, **values: object) -> Markup:
    """Return a paragraph of small print."""
    return tag("p", say(phrase, **values), class_="note")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """Return a table whose first column names each row."""
    head = tag("thead", tag("tr", *(tag("th", say(name)) for name in header))) if header else ""
    body = (tag("tr", tag("th", name), *(tag("td", cell) for cell in rest)) for name, *rest in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")


def figures(*items: tuple[object, object]) -> Markup:
    """Return a row of large figures, each with its caption."""
    cards = (tag("div", tag("b", figure), tag("p", caption)) for figure, caption in items)
    return tag("div", *cards, class_="figures")


def number(value: float | None, form: str = ",.0f") -> str:
    """Format a figure; one that is not known is a dash, never a zero."""
    return "–" if value is None else format(value, form)


def jpeg_address(jpeg: bytes) -> Markup:
    """Return a picture as an address that needs no other file."""
    return Markup(f"data:image/jpeg;base64,{b64encode(jpeg).decode()}")
