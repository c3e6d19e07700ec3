"""Wording that several messages share."""

from collections.abc import Sequence


def name_some(items: Sequence[object], most: int = 3) -> str:
    """List the first few items and count the rest, as in `a, b, c and 4 more`."""
    names = ", ".join(map(str, items[:most]))
    if len(items) > most:
        return f"{names} and {len(items) - most:,} more"
    return names
