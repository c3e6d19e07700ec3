"""The names of bands, and which band of a file has which name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

RGB = ("red", "green", "blue")
ALPHA = "alpha"
VIEW: Final = ("any three bands, for people to look at",)
"""In place of wanted bands: 8-bit colours from any imagery, false where there is no blue."""
_SPELLINGS = {
    "coastal": ("coastalblue", "coastalaerosol", "aerosol"),
    "blue": ("b", "blu", "蓝"),
    "green": ("g", "gre", "绿"),
    "green1": (),
    "yellow": (),
    "red": ("r", "红"),
    "rededge": ("re", "reg", "re1", "rededge1", "红边"),
    "rededge2": ("re2",),
    "rededge3": ("re3",),
    "nir": ("n", "nearinfrared", "nearir", "nir1", "infrared", "ir", "近红外"),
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
SENTINEL_BANDS = {
    **{"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge"},
    **{"B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir2", "B09": "watervapour"},
    **{"B10": "", "B11": "swir1", "B12": "swir2"},
}
"""Sentinel-2's, in the order of its metadata's band_id. B10 sees cirrus, not the ground."""
_NUMBERED = re.compile(r"(?:\w*_)?(?:B|[Bb]and[ _]?|b(?=\d))(8[Aa]|\d{1,2})")
_FILLER = re.compile(
    r"^\W*(band|b)[ _]?(8a|\d+)|band|channel|^vis|波段|[光色]|\d{3,}(\.\d+)?|nm\b"
    r"|[^a-z0-9\u4e00-\u9fff]"
)
_WAVELENGTH = re.compile(
    r"(?P<nano>\d{3,4}(\.\d+)?) ?(nm|nanomet|$)|(?P<micro>0\.\d+) ?([uµμ]m|micro)", re.I
)
_NANOMETRES = {
    "blue": (450, 510), "green": (535, 580), "red": (625, 690), "rededge": (700, 745),
    "nir": (770, 900),
}  # fmt: skip
_VIEWS = (RGB, ("nir", "red", "green"))


def known_band(text: str) -> str:
    """Return the band that text such as `Red`, `red_band` or `Red (650 nm)` means, or nothing."""
    word = _FILLER.sub("", text.lower())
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
    if not any(map(known_band, texts)):
        texts = _by_wavelength(texts) or _by_sentinel_number(texts) or texts
    if any(known_band(text) not in ("", ALPHA) for text in texts):
        # Writers tag four 8-bit bands as RGBA unasked, so descriptions overrule tags.
        if not texts[-1] and _is_cut_out(file, file.count):
            tagged[-1] = ALPHA
        return [
            ALPHA if tag == ALPHA and not text else band_name(text)
            for tag, text in zip(tagged, texts, strict=True)
        ]
    if _numbers_deny_rgb(texts) or _words_deny_rgb(texts):
        return [
            text.lower() or (tag if tag == ALPHA else "")
            for text, tag in zip(texts, tagged, strict=True)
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
        if numbered := [name.upper() for name in names if _NUMBERED.fullmatch(name.upper())]:
            raise WiltwatchError(
                f"{path} calls its bands {', '.join(numbered)}, and such numbers mean different "
                "colours on different satellites. Name all the bands in order with --bands. On "
                "Sentinel-2 and Landsat 8 or 9, B2, B3 and B4 are --bands blue,green,red."
            )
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


def _by_wavelength(texts: list[str]) -> list[str] | None:
    """Name the bands that are described as in `665 nm`, unless two would share a name."""
    names = list(texts)
    for place, text in enumerate(texts):
        if found := _WAVELENGTH.search(text):
            length = float(found["nano"] or 1000 * float(found["micro"]))
            fits = (name for name, (low, high) in _NANOMETRES.items() if low <= length <= high)
            names[place] = next(fits, text)
    return names if names != texts and len(set(names)) == len(set(texts)) else None


def _by_sentinel_number(texts: list[str]) -> list[str] | None:
    """Name numbered bands if only Sentinel-2 writes them so: as B04, or with a B8A or a B12."""
    numbers = [found[1].upper() if (found := _NUMBERED.fullmatch(t)) else "" for t in texts]
    padded = any(re.fullmatch(r"B0\d", text) for text in texts)
    if not (padded or "8A" in numbers or "B12" in texts):
        return None
    codes = [f"B{number:0>2}" for number in numbers]
    if any(
        number and code not in SENTINEL_BANDS for number, code in zip(numbers, codes, strict=True)
    ):
        return None
    return [SENTINEL_BANDS.get(code) or text for code, text in zip(codes, texts, strict=True)]


def _numbers_deny_rgb(texts: list[str]) -> bool:
    """Tell whether a sensor's band numbers, as in B2, B3, B4, are not in the order of a picture.

    Which colour a number means differs between sensors. `Band 1` or `b1` only counts the bands.
    """
    found = [match for text in texts if (match := _NUMBERED.fullmatch(text))]
    if len(found) < 3:
        return False
    numbers = [match[1].lstrip("0") for match in found]
    counted = numbers == [str(place) for place in range(1, len(numbers) + 1)]
    if counted and not re.search(r"B\d", found[0][0]):
        return False
    return numbers not in (["4", "3", "2"], ["3", "2", "1"])


def _words_deny_rgb(texts: list[str]) -> bool:
    """Tell whether the first three bands are described by different words, not just counted."""
    if texts[0].endswith(" as red"):  # a composite, which is a picture
        return False
    return len({re.sub(r"[\W\d_]", "", text.lower()) for text in texts[:3]} - {""}) == 3


def _given_names(path: Path, file: "DatasetReader", names: list[str]) -> list[str]:
    """Check the user's names. A last band of transparency may go unnamed, but not misnamed."""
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
        full += sum((values == on).sum() for on in (1, 255, 65280, 65535))
        seen += int((values != 0).sum())
        if seen > 1000 and full < seen / 2:  # a real band, and each row costs a row of tiles
            return False
    return bool(full > 0.95 * seen)
