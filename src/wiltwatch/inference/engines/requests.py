"""Share compiled OpenVINO networks among threads."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from wiltwatch.core.threads import cores

_SHAPES_KEPT = 16

Result = TypeVar("Result")


def cpu_config(workers: int, precision: str) -> dict[str, Any]:
    """Return the settings for a network that so many threads will call at once."""
    return {
        "INFERENCE_PRECISION_HINT": precision,
        "NUM_STREAMS": workers,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,
    }


class Requests:
    """Compiles a network once for each shape of input, and lends each thread a request of it."""

    def __init__(self, compile_for: Callable[..., Any]) -> None:
        self._compiled: Callable[[Any], tuple[Any, list[Any]]] = lru_cache(_SHAPES_KEPT)(
            lambda shape: (compile_for(*shape), [])
        )
        self._lock = threading.Lock()
        self._warm = False

    def run(self, shape: tuple[Hashable, ...], infer: Callable[[Any], Result]) -> Result:
        """Call `infer` with an idle request of the network that is compiled for `shape`."""
        with self._lock:
            compiled, idle = self._compiled(shape)
            request = idle.pop() if idle else compiled.create_infer_request()
            # OpenVINO's bindings can deadlock if two threads pass them their first arrays at once.
            result = None if self._warm else infer(request)
            self._warm = True
        if result is None:
            result = infer(request)
        idle.append(request)
        return result
