"""HTTP and S3 URLs that can be used as paths, and that never print their passwords or tokens."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from wiltwatch.errors import WiltwatchError

_SCHEME = re.compile(r"(https?|s3):[/\\]+", re.I)


class Address(type(Path())):  # type: ignore[misc]
    """As text, it lacks the user name, the password and the query."""

    url: str
    """The whole of it, for GDAL alone."""

    def __str__(self) -> str:
        return _SCHEME.sub(r"\1://", super().__str__(), count=1).replace("\\", "/")

    def __reduce__(self) -> tuple[Any, ...]:
        return as_path, (self.url,)

    def absolute(self) -> Self:
        """Return the URL itself, which means the same from any folder."""
        return self

    def resolve(self, strict: bool = False) -> Self:
        """Return the URL itself, which means the same from any folder."""
        return self


def as_path(given: str | Path) -> Path:
    """Return a path, or an `Address`, also of a URL whose two slashes `Path` has made one."""
    if isinstance(given, Address):
        return given
    if not (start := _SCHEME.match(text := str(given))):
        return Path(given)
    scheme, rest = start[1].lower(), text[start.end() :].replace("\\", "/")
    try:
        parts = urlsplit(f"{scheme}://{rest}")
        named = parts.hostname and parts.port != 0
    except ValueError:  # its text may hold a password
        named = False
    if not named or (scheme == "s3" and (parts.query or "@" in parts.netloc)):
        raise WiltwatchError(
            f"An {scheme} address is malformed. Write https://host/file.tif or "
            "s3://bucket/file.tif, with any / ? # in a password as %2F %3F %23."
        )
    address = Address(f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
    address.url = f"{scheme}://{rest}"
    return address
