"""The names of bands, and which band of a file has which name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

import numpy as np

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

RGB = ("red", "green", "blue")
ALPHA = "alpha"
VIEW: Final = ("any three bands, for people to look at",)
"""In place of wanted bands: 8-bit colours from any imagery, false where there is no blue."""
_SPELLINGS = {
    "coastal": ("coastalblue", "coastalaerosol", "aerosol"),
    "blue": ("b", "blu"),
    "green": ("g", "gre"),
    "green1": (),
    "yellow": (),
    "red": ("r",),
    "rededge": ("re", "reg", "re1", "rededge1"),
    "rededge2": ("re2",),
    "rededge3": ("re3",),
    "nir": ("n", "nearinfrared", "nearir", "nir1", "infrared", "ir"),
    "nir2": ("nir08", "narrownir"),
    "watervapour": ("watervapor", "nir09"),
    "swir1": ("swir16",),
    "swir2": ("swir22",),
    "thermal": ("lwir", "tir"),
    "thermal1": ("lwir11",),
    "thermal2": ("lwir12",),
    "pan": ("panchro", "panchromatic"),
    ALPHA: ("a",),
}
_KNOWN = {other: name for name, others in _SPELLINGS.items() for other in (name, *others)}
DERIVED = frozenset(
    {
        "dsm",
        "gsddsm",
        "dtm",
        "dem",
        "ndvi",
        "gndvi",
        "ndre",
        "lci",
        "savi",
        "osavi",
        "nir-r",
        "nir/r",
        "g/r",
    }
)
"""Heights and indices, which mapping programs write beside their mosaics."""
NOT_LIGHT = frozenset({"thermal", "thermal1", "thermal2", "hh", "hv", "vh", "vv"})
"""Bands that formulas take in their own units, not as reflectance."""
_VIEWS = (RGB, ("nir", "red", "green"))


def known_band(text: str) -> str:
    """Return the band that text such as `Red`, `red_band` or `Red (650 nm)` means, or nothing."""
    word = re.sub(r"^\W*(band|b)[ _]?\d+|band|\d{3,}(\.\d+)?|nm\b|[^a-z0-9]", "", text.lower())
    return _KNOWN.get(word) or _KNOWN.get(word.strip("0123456789"), "")


def band_name(text: str) -> str:
    """Return a band's usual name, or else the text itself in lower case, as for `dsm`."""
    return known_band(text) or text.strip().lower()


def band_in_name(stem: str) -> tuple[str, str]:
    """Return the last band that a file's name holds, as `result_NIR` does, and the rest of it."""
    words = re.split(r"[\W_]+", stem.lower())
    for end in range(len(words), 0, -1):
        for start in range(max(end - 2, 0), end):
            word = "".join(words[start:end])
            if word in DERIVED:  # as in `red_hill_dsm`
                return "", " ".join(words)
            # A lone letter counts only at the end: `plot_b_dsm` is not blue.
            if _KNOWN.get(word, ALPHA) != ALPHA and (len(word) > 1 or end == len(words)):
                return _KNOWN[word], " ".join(words[:start] + words[end:])
    return "", " ".join(words)


def name_bands(path: Path, file: "DatasetReader", given: Sequence[str] | None) -> list[str]:
    """Name every band: by the user's word, else its description, its file's name or colour tag.

    A band that nothing names gets empty text.
    """
    if given:
        return _given_names(path, file, [band_name(name) for name in given])
    tagged = [known_band(colour.name) for colour in file.colorinterp]
    texts = [text or "" for text in file.descriptions]
    if any(known_band(text) not in ("", ALPHA) for text in texts):
        # Writers tag four 8-bit bands as RGBA unasked, so descriptions overrule tags.
        if not texts[-1] and _is_cut_out(file, file.count):
            tagged[-1] = ALPHA
        return [
            ALPHA if tag == ALPHA and not text else band_name(text)
            for tag, text in zip(tagged, texts, strict=True)
        ]
    names = [known_band(text) or tag for text, tag in zip(texts, tagged, strict=True)]
    if names[1:] in ([], [ALPHA]) or (names[1:] == [""] and _is_cut_out(file, 2)):
        own = "" if texts[0].lower() in DERIVED else band_in_name(path.stem)[0]
        return [own or names[0] or _own_name(texts[0]), ALPHA][: file.count]
    if not any(names) and len({*map(_own_name, texts)} - {""}) == file.count:
        return [_own_name(text) for text in texts]
    # Three unnamed bands, with or without a cut-out, are what every GIS shows as RGB.
    if names[:3] == [""] * 3 and (
        names[3:] in ([], [ALPHA]) or (names[3:] == [""] and _is_cut_out(file, 4))
    ):
        return [*RGB, ALPHA][: file.count]
    return names


def find_bands(path: Path, names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the place, from 0, of each wanted band among a file's."""
    if missing := [name for name in wanted if names.count(name) != 1]:
        raise WiltwatchError(
            f"{path} needs one band each of {', '.join(wanted)}, but its bands are: "
            f"{', '.join(name or 'unnamed' for name in names)}. Use imagery with {missing[0]}, or "
            "name the bands in order, as in --bands blue,green,red,nir."
        )
    return [names.index(name) for name in wanted]


def view_bands(names: Sequence[str]) -> list[int]:
    """Return three places to show people: true colour, else colour infrared, else the first."""
    for view in _VIEWS:
        if set(view) <= set(names):
            return [names.index(name) for name in view]
    places = [place for place, name in enumerate(names) if name != ALPHA] or [0]
    return places[:3] if len(places) >= 3 else places[:1] * 3


def _given_names(path: Path, file: "DatasetReader", names: list[str]) -> list[str]:
    """A cut-out that comes last may go unnamed, and is refused any other name."""
    cut_out = file.count > 1 and names[-1] != ALPHA and _is_cut_out(file, file.count)
    if len(names) == file.count - 1 and cut_out:
        return [*names, ALPHA]
    if len(names) != file.count:
        raise WiltwatchError(
            f"--bands names {len(names)} bands but {path} has {file.count}. Name them all."
        )
    if cut_out and known_band(names[-1]):
        raise WiltwatchError(
            f"--bands calls the last band of {path} {names[-1]}, but it is only ever off or fully "
            f"on: it is transparency. Call it alpha, and use imagery that has {names[-1]}."
        )
    return names


def _own_name(text: str) -> str:
    """Return a description such as `ndvi` or `VV`, but not one such as `Band 1`."""
    own = re.fullmatch(r"(?!band|layer|channel|gr[ae]y)[a-z][a-z/-]+[a-z\d]*", text.lower())
    return own[0] if own else ""


def _is_cut_out(file: "DatasetReader", band: int) -> bool:
    """Tell whether a band is only ever off or fully on, along rows spread over the file."""
    full = seen = 0
    for eighths in (4, 2, 6, 1, 3, 5, 7, 0, 8):
        row = (file.height - 1) * eighths // 8
        try:
            values = file.read(band, window=((row, row + 1), (0, file.width)))
        except OSError:  # a damaged block, which whatever reads the pixels will report
            continue
        full += np.isin(values, (1, 255, 65280, 65535)).sum()
        seen += int(np.count_nonzero(values))
        if seen > 1000 and full < seen / 2:  # a real band, and each row costs a row of tiles
            return False
    return bool(full > 0.95 * seen)
