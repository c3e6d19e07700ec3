"""The base class of the engines that run an exported network."""

from abc import ABC, abstractmethod

import numpy as np

from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.builds.build import Outputs, read_build
from wiltwatch.inference.card import Model
from wiltwatch.inference.decode import cell_centres, decode


class OnnxEngine(ABC):
    """Pads or tiles images for a build of a fixed size, and decodes boxes."""

    name: str

    def __init__(self, model: Model) -> None:
        self._card, self._build = model.card, read_build(model)

    def __call__(self, pixels: np.ndarray) -> Detections:
        scores, distances = self.raw(pixels)
        return decode(scores, distances, cell_centres(*pixels.shape[:2], self._card.strides))

    def scores(self, batch: np.ndarray) -> np.ndarray:
        return self._outputs(batch)["scores"]

    def raw(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return every cell's scores and distances."""
        outputs = self._outputs(pixels[None])
        return outputs["scores"][0], outputs["distances"][0]

    @property
    def _int8(self) -> bool:
        return self._build is not None and self._build.format == "onnx-int8"

    def _outputs(self, batch: np.ndarray) -> Outputs:
        if self._build is None:
            return self._infer(batch)
        return self._build.run(self._infer, self._card, batch)

    @abstractmethod
    def _infer(self, batch: np.ndarray) -> Outputs:
        """Run the network on (count, height, width, bands) of a size that it takes."""
