"""What a run over any kind of imagery hands to the survey file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from wiltwatch.store.records import Picture, Plants


@dataclass(frozen=True, eq=False)
class Findings:
    """Geometry is in the survey's CRS."""

    detections: Plants
    coverage: shapely.Geometry
    pictures: Mapping[int, Picture]
    engine: str
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    """Further columns, of numbers or text, with a row for each detection."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Further settings to store; its `notes` follow the others."""
    unjudged: shapely.Geometry | None = None
    """Ground that was imaged, but that the model cannot judge. It is not part of `coverage`."""
