"""Build the XML of GDAL's virtual rasters."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from wiltwatch.imagery.io.cog.writer import RasterGrid


def gdal_type(dtype: str) -> str:
    """Return the name that GDAL reads for a NumPy type."""
    return "Byte" if dtype == "uint8" else dtype


def new_dataset(grid: RasterGrid) -> Element:
    """Return the root of a virtual raster that has no bands yet."""
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        add(root, "SRS", grid.crs.to_wkt())
    if grid.transform:
        add(root, "GeoTransform", ",".join(map(str, grid.transform.to_gdal())))
    return root


def add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    """Add one child, and return it."""
    element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = None if text is None else str(text)
    return element


def add_all(parent: Element, children: Mapping[str, Any]) -> None:
    """Add a child for each item. A dictionary becomes a child with children of its own."""
    for tag, value in children.items():
        if isinstance(value, dict):
            add_all(add(parent, tag), value)
        else:
            add(parent, tag, value)


def add_metadata(parent: Any, items: Mapping[str, object], **attributes: str) -> None:
    """Add the items that are not None as GDAL's metadata."""
    metadata = add(parent, "Metadata", **attributes)
    for key, value in items.items():
        if value is not None:
            add(metadata, "MDI", value, key=key)


def add_source(
    band: Element,
    kind: str,
    source: str,
    number: int,
    size: Sequence[int],
    onto: Sequence[float],
) -> Element:
    """Draw a whole band of this (width, height) onto a (left, top, width, height) of `band`."""
    element = add(band, kind)
    add(element, "SourceFilename", source, shared=0)  # or two threads could share one open file
    add(element, "SourceBand", number)
    add(element, "SrcRect", xOff=0, yOff=0, xSize=size[0], ySize=size[1])
    add(element, "DstRect", xOff=onto[0], yOff=onto[1], xSize=onto[2], ySize=onto[3])
    return element
