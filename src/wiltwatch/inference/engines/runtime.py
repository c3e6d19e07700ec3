"""OpenVINO, loaded so that it sends nothing.

Importing `openvino` also imports its model converter, which posts a usage event. The runtime
carries on without a converter that cannot be imported.
"""

import sys

_CONVERTER = "openvino.tools.ovc"
_hidden = _CONVERTER not in sys.modules
if _hidden:
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
try:
    import openvino
finally:
    if _hidden:
        del sys.modules[_CONVERTER]

__all__ = ["openvino"]
