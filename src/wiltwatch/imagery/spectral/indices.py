"""Spectral indices by name: the papers' own, and the rest from spyndex."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, cached_property
from types import CodeType

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import NOT_LIGHT

_SYMBOLS = {
    **{"A": "coastal", "B": "blue", "G": "green", "G1": "green1", "Y": "yellow", "R": "red"},
    **{"RE1": "rededge", "RE2": "rededge2", "RE3": "rededge3", "N": "nir", "N2": "nir2"},
    **{"WV": "watervapour", "S1": "swir1", "S2": "swir2", "T": "thermal"},
    **{"T1": "thermal1", "T2": "thermal2", "HH": "hh", "HV": "hv", "VH": "vh", "VV": "vv"},
}
"""spyndex's symbols for bands."""
_PAPERS = {
    "ndvi": "(N - R) / (N + R)",
    "gndvi": "(N - G) / (N + G)",
    "savi": "(1 + L) * (N - R) / (N + R + L)",
    "nir-r": "N - R",
    "g/r": "G / R",
    "nir/r": "N / R",
    "ndre": "(N - RE1) / (N + RE1)",
    "rgri": "R / G",
}
_SOIL = 0.5
"""Huete's L for SAVI and its kin. spyndex's default of 1 is EVI's."""
_KERNEL = re.compile(r"\bk([A-Z])([A-Z])\b")


@dataclass(frozen=True)
class Index:
    """A formula over bands of reflectance."""

    name: str
    formula: str
    """From this module or spyndex, never from a user."""
    constants: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def _code(self) -> CodeType:
        return compile(self.formula, self.name, "eval")

    @property
    def bands(self) -> list[str]:
        """The bands that it needs."""
        return [_SYMBOLS[symbol] for symbol in self._code.co_names if symbol in _SYMBOLS]

    @property
    def symbols(self) -> list[str]:
        """The constants in its formula."""
        return [name for name in self._code.co_names if name not in _SYMBOLS and name != "exp"]

    @cached_property
    def degree(self) -> int | None:
        """0 if the units of reflectance cancel out, 1 if it is in those units, else nothing."""
        values = np.random.default_rng(0).uniform(0.05, 0.9, (len(self.bands), 64))
        shares, counts = (
            self.compute(
                {
                    b: v * (1 if b in NOT_LIGHT else by)
                    for b, v in zip(self.bands, values, strict=True)
                }
            )
            for by in (1, 1000)
        )
        alike = (d for d in (0, 1) if np.allclose(shares * 1000**d, counts, 1e-6, equal_nan=True))
        return next(alike, None)

    def compute(self, planes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Work it out from float planes by band name. A division by zero gives no finite value."""
        known = {symbol: planes[band] for symbol, band in _SYMBOLS.items() if band in self.bands}
        with np.errstate(all="ignore"):
            return eval(
                self._code, {"__builtins__": {}, "exp": np.exp}, {**self.constants, **known}
            )


def find_index(name: str, constants: Mapping[str, float] | None = None) -> Index:
    """Look an index up in any letter case. `constants` replace the formula's usual ones."""
    key, given = name.strip().lower(), constants or {}
    if key in _PAPERS:
        return Index(key, _PAPERS[key], {"L": _SOIL, **given})
    formulas, usual = _catalogue()
    spellings = [other for other in formulas if other.lower() == key]
    if not spellings:
        near = get_close_matches(key, [*_PAPERS, *map(str.lower, formulas)]) or list(_PAPERS)
        raise WiltwatchError(f"There is no band or index {name!r}. Try {', '.join(near)}.")
    if len(spellings) > 1 and name.strip() not in spellings:
        raise WiltwatchError(f"{' and '.join(spellings)} are different indices. Spell one of them.")
    key = key if len(spellings) == 1 else name.strip()
    formula = formulas[spellings[0] if len(spellings) == 1 else key]
    formula = _KERNEL.sub(lambda pair: _gaussian(pair[1], pair[2], "sigma" in given), formula)
    index = Index(key, formula, {**usual, **({} if "evi" in key else {"L": _SOIL}), **given})
    if unset := [symbol for symbol in index.symbols if symbol not in index.constants]:
        raise WiltwatchError(
            f"{name} is {formula}, which needs a value for {', '.join(unset)}. `bands index` "
            f"takes each as in --constant {unset[0]}=VALUE."
        )
    return index


def find_indices(names: Sequence[str], constants: Mapping[str, object]) -> list[Index]:
    """Look several up, with constants from a user, each of which must be a number and be used."""
    numbers = {}
    for symbol, value in constants.items():
        with suppress(ValueError):
            numbers[symbol] = float(str(value))
        if not math.isfinite(numbers.get(symbol, math.nan)):
            raise WiltwatchError(f"The constant {symbol} is {value!r}. Give a number.")
    indices = [find_index(name, numbers) for name in names]
    used = list(dict.fromkeys(symbol for index in indices for symbol in index.symbols))
    if unused := [symbol for symbol in numbers if symbol not in used]:
        raise WiltwatchError(
            f"No formula here has the constant {unused[0]}; they have {', '.join(used) or 'none'}. "
            "Check its spelling and letter case."
        )
    return indices


def _gaussian(one: str, other: str, fixed: bool) -> str:
    """Return the formula of a Gaussian kernel of two bands.

    Unless it is fixed, the kernel's width is the pair's mean, which makes kNDVI tanh(NDVI²).
    """
    sigma = "sigma" if fixed else f"(0.5 * ({one} + {other}))"
    return "1" if one == other else f"exp(-0.5 * (({one} - {other}) / {sigma}) ** 2)"


@cache
def _catalogue() -> tuple[dict[str, str], dict[str, float]]:
    import spyndex  # only now, since it takes longer than a small job

    usual = {name: one.default for name, one in spyndex.constants.items()}
    return (
        {name: index.formula for name, index in spyndex.indices.items()},
        {name: value for name, value in usual.items() if value is not None},
    )
