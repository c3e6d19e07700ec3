"""Parse XML from a user's file, without entities or deep nesting."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from wiltwatch.errors import WiltwatchError

MAX_DEPTH = 64
_BLOCK_BYTES = 16 * 2**20  # large, because expat starts a cut tag again with each block
_DECLARED = re.compile(rb"\s*<\?xml[^>]{0,80}encoding\s*=\s*[\"']([\w.-]{1,30})")


class XmlError(ValueError):
    """XML that is broken or unsafe. The message completes a sentence that starts with the file."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def guarded_parser(
    start: Callable[[str, dict[str, str]], object] = lambda tag, attributes: None,
    end: Callable[[str], object] = lambda tag: None,
) -> expat.XMLParserType:
    """Return a parser that raises `XmlError` at an entity, or when elements nest too deep."""
    parser, depth = expat.ParserCreate(), 0

    def enter(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_DEPTH:
            raise XmlError(f"nests more than {MAX_DEPTH} deep", parser.CurrentLineNumber)
        start(tag, attributes)

    def leave(tag: str) -> None:
        nonlocal depth
        depth -= 1
        end(tag)

    def refuse(*_: object) -> None:
        raise XmlError("declares an XML entity in its DOCTYPE", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.EntityDeclHandler = refuse
    return parser


def parse_xml(data: bytes | str, line_attribute: str | None = None) -> Element:
    """Return the root element, or raise `XmlError`. Tags lose their namespace prefixes.

    Each element's line number is stored under `line_attribute`, if that is given.
    """
    builder = TreeBuilder()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if line_attribute:
            attributes[line_attribute] = str(parser.CurrentLineNumber)
        builder.start(tag.rpartition(":")[2], attributes)

    parser = guarded_parser(start, lambda tag: builder.end(tag.rpartition(":")[2]))
    parser.CharacterDataHandler = builder.data
    text = (
        data
        if isinstance(data, str)
        else data.decode(declared_encoding(data) or "utf-8-sig", "replace")
    )
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise XmlError(f"is not valid XML ({reason})", error.lineno) from error
    return builder.close()


def check_xml(path: Path, file: IO[bytes]) -> None:
    """Refuse entities and deep nesting in a file that another library will parse."""
    block, parser = file.read(_BLOCK_BYTES), guarded_parser()
    decoder = codecs.getincrementaldecoder(declared_encoding(block) or "utf-8-sig")("replace")
    try:
        with suppress(expat.ExpatError, UnicodeError):  # the real reader names other faults
            while block:
                parser.Parse(decoder.decode(block))
                block = file.read(_BLOCK_BYTES)
    except XmlError as error:
        raise WiltwatchError(f"{path} {error}. Export it again.") from error


def declared_encoding(data: bytes) -> str | None:
    """Return the encoding that XML declares, if any. Expat itself cannot read GBK and its like."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if declared := _DECLARED.match(data):
        with suppress(LookupError, UnicodeError):
            if b"<a>".decode(name := declared[1].decode(), "replace") == "<a>":
                return name
    return None
