"""The console that a command runs in, which on Windows may be missing or be closed."""

import os
import signal
import sys
import time
from functools import cache
from io import TextIOWrapper

_CTRL_CLOSE_EVENT = 2


def prepare_console() -> None:
    """Make printing safe, and make a command that is told to stop unwind as at Ctrl+C."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # under pythonw
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, TextIOWrapper):
            # Windows gives a file or pipe its old code page, which may have no Chinese.
            utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if utf8 else None, errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    _unwind_on_close()


@cache  # which also keeps the handler alive
def _unwind_on_close() -> object:
    """Turn the closing of a Windows console into Ctrl+C.

    Windows calls the handler on a thread of its own. It ends the process when the handler returns,
    or after 5 seconds, so the handler waits while the main thread unwinds and exits.
    """
    if sys.platform != "win32":
        return None
    import ctypes

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)
    def handle(event: int) -> bool:
        if event == _CTRL_CLOSE_EVENT:
            signal.raise_signal(signal.SIGINT)
            time.sleep(60)
        return False

    ctypes.windll.kernel32.SetConsoleCtrlHandler(handle, True)
    return handle
