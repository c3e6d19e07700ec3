"""Turn the bytes of a user's file into text."""

from pathlib import Path

from wiltwatch.errors import WiltwatchError

_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
"""What Excel and Notepad save in Chinese and in western languages. GB 18030 includes GBK."""


def encoding_of(data: bytes) -> str:
    """Return the name of the encoding that some bytes are in. Bytes that are no text get UTF-8."""
    import chardet

    detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_USUAL)
    return detected["encoding"] or "utf-8"


def read_text(path: Path, encoding: str | None = None, option: str | None = None) -> str:
    """Return the text of a file. `decode_text` describes the other arguments."""
    return decode_text(path.read_bytes(), path, encoding, option)


def decode_text(
    data: bytes, source: Path | str, encoding: str | None = None, option: str | None = None
) -> str:
    """Return bytes as text, without a byte-order mark. Line ends are left as they are.

    Args:
        data: The whole contents of a file.
        source: The file's name, for the error message.
        encoding: The encoding to use. By default it is detected.
        option: The command's option that names an encoding, if it has one.
    """
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        cure = f", or name its encoding, as in {option} gbk" if option else ""
        raise WiltwatchError(
            f"{source} cannot be read as {encoding} text. Save it as UTF-8{cure}."
        ) from error
