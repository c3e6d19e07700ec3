"""Pascal VOC's XML, as LabelImg, Roboflow and CVAT write it."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from wiltwatch.datasets.formats.labels import (
    LINE,
    Box,
    BrokenFile,
    LabelProblems,
    around_turned,
    number,
    read_xml,
)


def read_voc(file: Path, findings: LabelProblems) -> tuple[list[Box], tuple[float, float] | None]:
    """Return a file's boxes in pixels, and the picture's (width, height) if it gives one."""
    root = read_xml(file)
    if root.tag != "annotation":
        raise BrokenFile(file, f"starts with <{root.tag}>, not <annotation>. Export Pascal VOC.")
    boxes = []
    for element in root.iter("object"):
        line = int(element.attrib[LINE])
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
        return read_xml(file).find("object") is not None
    except BrokenFile:
        return False


def _box(element: Element, line: int) -> Box:
    def text(path: str) -> str:
        if not (value := element.findtext(path, "").strip()):
            raise ValueError(f"<{path}> is missing or empty")
        return value

    if element.find("robndbox") is not None:  # roLabelImg's turned box
        x, y, w, h, angle = (number(text(f"robndbox/{t}")) for t in ("cx", "cy", "w", "h", "angle"))
        upright = (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
        return Box(text("name"), around_turned(upright, math.degrees(angle % math.tau)), line)
    left, top, right, bottom = (
        number(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    degrees = number(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    return Box(text("name"), around_turned((left, top, right, bottom), degrees), line)
