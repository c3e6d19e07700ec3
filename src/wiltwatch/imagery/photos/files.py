"""Choose which of the files that a user names are the flight's photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.core.progress import Progress
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import find_pictures
from wiltwatch.imagery.photos.captures.read import group_tags, raw_band
from wiltwatch.imagery.photos.copies import find_copies
from wiltwatch.imagery.photos.makers import THERMAL_SIZES, why_not_true_colour
from wiltwatch.imagery.photos.tags import Tags, read_tags

_COPY = "a copy of another photo"


@dataclass(frozen=True)
class LeftOut:
    """A file that is not used, and why, as in `no position`."""

    path: Path
    reason: str


def describe_left_out(left_out: Sequence[LeftOut]) -> list[str]:
    """Return a sentence for each reason, which counts its files and names the first."""
    names = defaultdict(list)
    for item in left_out:
        names[item.reason].append(item.path.name)
    return [f"Left out, {why}: {name_some(own, 8)}." for why, own in names.items()]


def choose_photos(
    paths: Sequence[Path], multispectral: bool | None, progress: Progress
) -> tuple[list[list[Tags]], list[Path], list[LeftOut]]:
    """Return the tags of each photo or capture, the files of the other kind, and those left out."""
    if missing := [path for path in paths if not path.exists()]:
        raise WiltwatchError(f"{missing[0]} does not exist. Give a folder of photos.")
    found = (file for path in paths for file in (find_pictures(path) if path.is_dir() else [path]))
    files = list({file.resolve(): file for file in found}.values())
    plain, bands, left_out = list[Tags](), list[Tags](), list[LeftOut]()
    for done, file in enumerate(files, 1):
        progress("Reading photos", done, len(files))
        try:
            tags = read_tags(file)
        except WiltwatchError:
            left_out.append(LeftOut(file, "unreadable"))
            continue
        if raw_band(tags):
            bands.append(tags)
        elif reason := why_not_true_colour(tags):
            left_out.append(LeftOut(file, reason))
        else:
            plain.append(tags)
    if multispectral and not bands:
        raise WiltwatchError(f"{paths[0]} holds no raw band files. Give the camera's own TIFFs.")
    if multispectral or (multispectral is None and bands and not any(t.place for t in plain)):
        captures = [_without_copies(capture, left_out) for capture in group_tags(bands)]
        return captures, [tags.path for tags in plain], left_out
    if colour := [tags for tags in plain if not _has_thermal_size(tags)]:
        left_out += [LeftOut(tags.path, "thermal") for tags in plain if _has_thermal_size(tags)]
        plain = colour
    copies = find_copies(plain)
    left_out += [LeftOut(path, _COPY) for path in sorted(copies)]
    photos = [[tags] for tags in plain if tags.path not in copies]
    return photos, [tags.path for tags in bands], left_out


def _has_thermal_size(tags: Tags) -> bool:
    return (tags.width, tags.height) in THERMAL_SIZES


def _without_copies(capture: list[Tags], left_out: list[LeftOut]) -> list[Tags]:
    kept: dict[str, Tags] = {}
    for tags in capture:
        if kept.setdefault(raw_band(tags), tags) is not tags:
            left_out.append(LeftOut(tags.path, _COPY))
    return list(kept.values())
