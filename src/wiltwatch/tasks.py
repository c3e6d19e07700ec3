"""The kinds of model: boxes, masks and chips. All that differs between them is listed here.

Other code asks a `Kind` for a fact or for one of its parts, and never compares a task's name.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

Task = str
"""The name of a kind, as cards and data.yaml files store it."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of model. Its parts are given by name, so that a job imports only those it uses."""

    name: Task
    labels: str
    """What it learns from and gives, as messages say it."""
    unit: str
    units: str
    """The word for one label, and for several."""
    per_pixel: bool = False
    """Whether every pixel has a class."""
    per_picture: bool = False
    """Whether a whole picture has one class."""
    tile: int
    """The default side of a picture that `dataset cut` writes, in pixels."""
    cut_option: str = ""
    """The option of `dataset cut` that writes its labels."""
    architecture: str
    """The default network."""
    outputs: tuple[str, ...] = ("scores",)
    """The names of its ONNX file's outputs."""
    figures: tuple[str, ...]
    """The figures that it is scored by, each from 0 to 1."""
    metric: str
    """The figure by which models are compared."""
    also_scored_on: tuple[Task, ...] = ()
    """Other kinds whose labels can score it."""
    plausible_metres: tuple[float, float] | None = None
    """The least and greatest usual width of a label, if that says anything of the resolution."""
    predictor: str
    """Its `inference.predictors.Predictor`."""
    scorer: str
    """Its `evaluation.scorer.Scorer`."""
    trainer: str
    """Its `training.task.Task`."""
    planner: str
    """The function that returns its `survey.mosaic.windows.WindowPlan`."""

    @property
    def gives_boxes(self) -> bool:
        """Whether a label is a box around one plant."""
        return not (self.per_pixel or self.per_picture)

    def load(self, part: Literal["predictor", "scorer", "trainer", "planner"]) -> Any:
        """Import and return one of its parts."""
        module, _, name = getattr(self, part).partition(":")
        return getattr(import_module(module), name)


BOXES = Kind(
    name="detect",
    labels="boxes",
    unit="box",
    units="boxes",
    tile=640,
    architecture="mobile",
    outputs=("scores", "distances"),
    figures=("precision", "recall", "f1", "ap50", "ap50_95"),
    metric="ap50",
    also_scored_on=("segment",),
    plausible_metres=(2.5, 6.5),
    predictor="wiltwatch.inference.predictors:BoxPredictor",
    scorer="wiltwatch.evaluation.boxes:BoxScorer",
    trainer="wiltwatch.training.detection:DetectionTask",
    planner="wiltwatch.survey.mosaic.boxes:plan_boxes",
)
MASKS = Kind(
    name="segment",
    labels="masks",
    unit="region",
    units="regions",
    per_pixel=True,
    tile=512,
    cut_option="--masks",
    architecture="unet",
    figures=("iou", "miou", "mpa", "precision", "recall", "tree_precision", "tree_recall"),
    metric="iou",
    plausible_metres=(0.5, 25.0),  # a region may be one branch, or several crowns
    predictor="wiltwatch.inference.predictors:MaskPredictor",
    scorer="wiltwatch.evaluation.masks:MaskScorer",
    trainer="wiltwatch.training.segmentation:SegmentationTask",
    planner="wiltwatch.survey.mosaic.masks.plan:plan_masks",
)
CHIPS = Kind(
    name="classify",
    labels="chip classes",
    unit="chip",
    units="chips",
    per_picture=True,
    tile=200,
    cut_option="--chips",
    architecture="light-classifier",
    figures=("accuracy", "oa", "tpr", "fpr", "tprf", "fprf"),
    metric="accuracy",
    predictor="wiltwatch.inference.predictors:ChipPredictor",
    scorer="wiltwatch.evaluation.chips:ChipScorer",
    trainer="wiltwatch.training.classification:ClassificationTask",
    planner="wiltwatch.survey.mosaic.chips:plan_chips",
)
KINDS = {kind.name: kind for kind in (BOXES, MASKS, CHIPS)}
HEADINGS = {
    "precision": "P",
    "recall": "R",
    "f1": "F1",
    "ap50": "AP50",
    "ap50_95": "AP50:95",
    "iou": "IoU",
    "miou": "mIoU",
    "mpa": "mPA",
    "tree_precision": "Tree P",
    "tree_recall": "Tree R",
    "accuracy": "Accuracy",
    **{name: name.upper() for name in ("oa", "tpr", "fpr", "tprf", "fprf")},
}
"""The heading of each figure in a table."""
