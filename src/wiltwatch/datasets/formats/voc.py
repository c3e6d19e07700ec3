"""Pascal VOC's XML, as LabelImg, Roboflow and CVAT write it."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from wiltwatch.core.limits import MAX_DEPTH
from wiltwatch.datasets.formats.labels import (
    Box,
    BrokenFile,
    LabelProblems,
    around_turned,
    number,
    read_text,
)


def read_voc(file: Path, findings: LabelProblems) -> tuple[list[Box], tuple[float, float] | None]:
    """Return a file's boxes in pixels, and the picture's (width, height) if it gives one."""
    root = _parse(file)
    if root.tag != "annotation":
        raise BrokenFile(file, f"starts with <{root.tag}>, not <annotation>. Export Pascal VOC.")
    boxes = []
    for element in root.iter("object"):
        line = int(element.attrib["line"])
        try:
            boxes.append(_box(element, line))
        except ValueError as error:
            findings.problem(file, f"{error}. Correct or remove this <object>.", line)
    try:
        return boxes, (number(root.findtext("size/width")), number(root.findtext("size/height")))
    except ValueError:
        return boxes, None


def holds_voc_labels(file: Path) -> bool:
    """Tell a label file with boxes from other XML."""
    try:
        return _parse(file).find("object") is not None
    except BrokenFile:
        return False


def _box(element: Element, line: int) -> Box:
    def text(path: str) -> str:
        if not (value := element.findtext(path, "").strip()):
            raise ValueError(f"<{path}> is missing or empty")
        return value

    left, top, right, bottom = (
        number(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    degrees = number(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    return Box(text("name"), around_turned((left, top, right, bottom), degrees), line)


def _parse(file: Path) -> Element:
    """Parse with expat itself, since ElementTree forgets line numbers and expands entities."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    opened: list[Element] = []

    def start(tag: str, _: dict[str, str]) -> None:
        if len(opened) == MAX_DEPTH:
            raise BrokenFile(file, f"nests more than {MAX_DEPTH} deep. Export it again.")
        opened.append(builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)}))

    def refuse(*_: object) -> None:
        raise BrokenFile(file, "declares an XML entity. Remove it.", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(opened.pop().tag)
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(read_text(file), True)
    except expat.ExpatError as error:
        message = f"is not valid XML ({expat.ErrorString(error.code)}). Save it again."
        raise BrokenFile(file, message, error.lineno) from error
    return builder.close()
