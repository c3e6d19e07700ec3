"""The one error that means a user's mistake.

Write its message for the shell, with options as `--overwrite`. A Python caller reads the same
message with the arguments in their place, as `overwrite=True`.
"""

import os
import sys
from pathlib import PurePath

_in_shell = False


def speak_to_shell() -> None:
    """Make this process's errors name options, as the command line does."""
    global _in_shell
    _in_shell = True


class WiltwatchError(Exception):
    """Input that cannot be used. The message says what was found and how to fix it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self._function, self._files = _callers() if "-" in message else ("", set())

    def __str__(self) -> str:
        if _in_shell:
            return self.args[0]
        from wiltwatch.errors.arguments import name_arguments

        return name_arguments(self.args[0], self._function, self._files)


def _callers() -> tuple[str, set[str]]:
    """Return the public function that is running, and the file names in use that hold a dash.

    The names come from the paths that the calling functions hold. They let a file called
    `old --crs.tif` be told from an option.
    """
    function, files = "", set()
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        module = frame.f_globals.get("__name__", "")
        if module.startswith("wiltwatch.api."):
            function = frame.f_code.co_name
        if module.startswith("wiltwatch."):
            for value in frame.f_locals.values():
                for item in value[:100] if isinstance(value, list | tuple) else [value]:
                    if isinstance(item, os.PathLike):
                        files |= {str(item), *PurePath(item).parts}
    return function, {name for name in files if "-" in name}
