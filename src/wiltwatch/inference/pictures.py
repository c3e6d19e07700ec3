"""A model run over picture files."""

from collections.abc import Sequence
from pathlib import Path

from wiltwatch.boxes import Detections
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.pictures import picture_size, read_picture
from wiltwatch.inference.card import MAX_SCALE, Model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.progress import Progress, silent
from wiltwatch.threads import map_threads


def detect_files(
    model: Model, paths: Sequence[Path], resolution: float | None, progress: Progress = silent
) -> list[Detections]:
    """Return every candidate in each picture. `resolution` is theirs, in metres, where known."""
    card = model.card
    engine = open_engine(model, len(paths))

    def detect(path: Path) -> Detections:
        size = picture_size(path)
        scale = card.picture_scale(*size, resolution)
        if scale > MAX_SCALE:
            raise WiltwatchError(
                f"Pixels of {resolution:g} m are too coarse for a model trained at "
                f"{card.resolution:g} m. Give the resolution in metres, or use finer pictures."
            )
        return detect_picture(engine, card, read_picture(path, scale), size)

    return map_threads(detect, paths, "Detecting", progress)
