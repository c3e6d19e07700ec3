"""Users' text in the XML files of a crew pack."""

import html
import re
from functools import cache, lru_cache

import jinja2

from wiltwatch.sheets.vocabulary import both

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@lru_cache(4096)
def xml_text(text: str) -> str:
    """Escape text, and leave out the characters that XML cannot hold."""
    return html.escape(_NOT_IN_XML.sub("", text))


def render(template: str, **values: object) -> bytes:
    """Fill a template, with every value escaped."""
    return _templates().get_template(template).render(values).encode()


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wiltwatch.field.pack"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["both"] = both
    return templates
