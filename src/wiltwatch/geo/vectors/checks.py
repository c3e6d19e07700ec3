"""Check a GIS file before GDAL opens it."""

import json
import re
import zipfile
from pathlib import Path, PurePath
from typing import IO, Any

from wiltwatch.core.limits import ZIP_DAMAGE, check_archive
from wiltwatch.core.xml import check_xml
from wiltwatch.errors import WiltwatchError

_POINTER = re.compile(
    rb"<OGR\w+DataSource|WFS_Capabilities|<[\w:]{0,40}FeatureCollection|<GDALTileIndex"
    rb"|gdal_streamed_alg",
    re.IGNORECASE,
)
_HEAD = 2**14
_DEPTHS = {
    "point": 1, "multipoint": 2, "linestring": 2, "multilinestring": 3, "polygon": 3,
    "multipolygon": 4,
}  # fmt: skip
"""How many lists lie around a number in each type of geometry."""
_NUMBERS = frozenset({int, float})
_FAR = 1e15


def check_content(path: Path) -> None:
    """Refuse a file, or an archive of them, that would be read in part or from elsewhere."""
    if path.is_dir():
        return
    if path.suffix.lower() not in (".zip", ".kmz"):
        with path.open("rb") as file:
            return _check_file(path, file)
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(path, archive)
            for member in archive.infolist():
                with archive.open(member) as part:
                    _check_file(Path(f"{path}/{member.filename}"), part)
    except ZIP_DAMAGE as error:
        raise WiltwatchError(f"{path} cannot be read ({error}). Export it again.") from error


def _check_file(path: Path, file: IO[bytes]) -> None:
    head = file.read(_HEAD).partition(b"\0")[0]
    if _POINTER.search(head):
        raise _elsewhere(path)
    file.seek(0)
    first = head.lstrip(b"\xef\xbb\xbf \t\r\n\x1e")[:1]
    if first == b"<":
        check_xml(path, file)
    elif path.suffix.lower() in (".json", ".geojson") or (first == b"{" and b'"type"' in head):
        _check_geojson(path, file.read().decode("utf-8-sig", "replace"))


def _elsewhere(path: PurePath) -> WiltwatchError:
    return WiltwatchError(
        f"{path} may point to other files or addresses, which are never opened. Export the layer "
        "as a GeoPackage."
    )


def _check_geojson(path: Path, text: str) -> None:
    def brief(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Keep only what is checked, so that the coordinates are never all in memory."""
        found = {key.lower(): value for key, value in pairs if key != "properties"}
        if _kind(found.get("crs")).startswith(("link", "url")):
            raise _elsewhere(path)
        if "coordinates" in found and (depth := _DEPTHS.get(_kind(found))):
            found["coordinates"] = found["coordinates"] == [] or _nests(found["coordinates"], depth)
        return found

    try:
        whole = json.loads(text, object_pairs_hook=brief, strict=False)
        if _kind(whole) == "featurecollection" and isinstance(whole.get("features"), list):
            for number, feature in enumerate(whole["features"], 1):
                _check_feature(path, number, feature)
        elif _kind(whole) == "feature":
            _check_feature(path, 1, whole)
    except RecursionError as error:
        raise WiltwatchError(f"{path} nests too deep to be GeoJSON. Export it again.") from error
    except ValueError as error:
        raise WiltwatchError(f"{path} cannot be read ({error}). Export it again.") from error


def _check_feature(path: Path, number: int, feature: Any) -> None:
    if not isinstance(feature, dict) or feature.get("type") != "Feature":
        raise WiltwatchError(f'{path}: feature {number} needs "type": "Feature". Correct it.')
    if feature.get("geometry", False) is not None and not _is_whole(feature.get("geometry")):
        raise WiltwatchError(
            f"{path}: feature {number} has no geometry that can be read. It needs a type such as "
            "Polygon, and coordinates as numbers in that type's brackets. Correct or remove it."
        )


def _kind(value: object) -> str:
    kind = value.get("type") if isinstance(value, dict) else None
    return kind.lower() if isinstance(kind, str) else ""


def _is_whole(geometry: Any) -> bool:
    if _kind(geometry) == "geometrycollection":
        parts = geometry.get("geometries")
        return isinstance(parts, list) and all(map(_is_whole, parts))
    return _kind(geometry) in _DEPTHS and geometry.get("coordinates") is True


def _nests(value: object, depth: int) -> bool:
    if not isinstance(value, list):
        return False
    if depth == 1:
        numeric = len(value) > 1 and _NUMBERS.issuperset(map(type, value))
        return numeric and abs(value[0]) < _FAR and abs(value[1]) < _FAR  # which NaN is not
    return all(_nests(part, depth - 1) for part in value)
