"""Find diseased plants in drone, satellite and greenhouse imagery.

Each name is imported on first use, so that a job loads only the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wiltwatch.errors import WiltwatchError as WiltwatchError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from wiltwatch.api._steps.new_survey import SurveySummary as SurveySummary
    from wiltwatch.api.app.serve import serve_app as serve_app
    from wiltwatch.api.areas import AreaSummary as AreaSummary
    from wiltwatch.api.areas import count_areas as count_areas
    from wiltwatch.api.bands import BandFiles as BandFiles
    from wiltwatch.api.bands import compute_indices as compute_indices
    from wiltwatch.api.bands import make_composite as make_composite
    from wiltwatch.api.bands import stack_bands as stack_bands
    from wiltwatch.api.changes import SurveyChanges as SurveyChanges
    from wiltwatch.api.changes import compare_surveys as compare_surveys
    from wiltwatch.api.compare import Predictions as Predictions
    from wiltwatch.api.compare import compare_models as compare_models
    from wiltwatch.api.convert import ConvertReport as ConvertReport
    from wiltwatch.api.convert import convert_model as convert_model
    from wiltwatch.api.cut import CutReport as CutReport
    from wiltwatch.api.dataset import SplitReport as SplitReport
    from wiltwatch.api.dataset import check_dataset as check_dataset
    from wiltwatch.api.dataset import cut_dataset as cut_dataset
    from wiltwatch.api.dataset import cut_survey as cut_survey
    from wiltwatch.api.dataset import split_dataset as split_dataset
    from wiltwatch.api.demo import run_demo as run_demo
    from wiltwatch.api.evaluate.model import evaluate_model as evaluate_model
    from wiltwatch.api.evaluate.survey import evaluate_survey as evaluate_survey
    from wiltwatch.api.export import PackSummary as PackSummary
    from wiltwatch.api.export import export_survey as export_survey
    from wiltwatch.api.flight.check import FlightCheck as FlightCheck
    from wiltwatch.api.flight.check import check_flight as check_flight
    from wiltwatch.api.flight.mosaic import FlightMosaic as FlightMosaic
    from wiltwatch.api.flight.mosaic import mosaic_flight as mosaic_flight
    from wiltwatch.api.flight.track import TrackSummary as TrackSummary
    from wiltwatch.api.flight.track import write_track as write_track
    from wiltwatch.api.models import list_models as list_models
    from wiltwatch.api.practice import write_practice as write_practice
    from wiltwatch.api.predict import Prediction as Prediction
    from wiltwatch.api.predict import predict_images as predict_images
    from wiltwatch.api.report import ReportSummary as ReportSummary
    from wiltwatch.api.report import write_report as write_report
    from wiltwatch.api.results import ImportSummary as ImportSummary
    from wiltwatch.api.results import TreeChange as TreeChange
    from wiltwatch.api.results import UnplacedRows as UnplacedRows
    from wiltwatch.api.results import import_results as import_results
    from wiltwatch.api.results import undo_import as undo_import
    from wiltwatch.api.review import relink_imagery as relink_imagery
    from wiltwatch.api.review import serve_review as serve_review
    from wiltwatch.api.review import start_labelling as start_labelling
    from wiltwatch.api.scenes import SceneCover as SceneCover
    from wiltwatch.api.scenes import Sharpened as Sharpened
    from wiltwatch.api.scenes import pansharpen as pansharpen
    from wiltwatch.api.scenes import rank_scenes as rank_scenes
    from wiltwatch.api.separability import SeparabilityReport as SeparabilityReport
    from wiltwatch.api.separability import dataset_separability as dataset_separability
    from wiltwatch.api.survey import run_survey as run_survey
    from wiltwatch.api.synthesize import SynthesisReport as SynthesisReport
    from wiltwatch.api.synthesize import synthesize_dataset as synthesize_dataset
    from wiltwatch.api.train import train_model as train_model
    from wiltwatch.api.watch.video import Aircraft as Aircraft
    from wiltwatch.api.watch.video import watch_video as watch_video
    from wiltwatch.api.watch.watcher import Watcher as Watcher
    from wiltwatch.datasets.quality.check import CheckReport as CheckReport
    from wiltwatch.evaluation.boxes import BoxReport as BoxReport
    from wiltwatch.evaluation.chips import ChipReport as ChipReport
    from wiltwatch.evaluation.compare.rows import ModelComparison as ModelComparison
    from wiltwatch.evaluation.masks import MaskReport as MaskReport
    from wiltwatch.field.area_file import AreaFile as AreaFile
    from wiltwatch.field.crown_file import CrownSettings as CrownSettings
    from wiltwatch.field.detections.settings import DetectionFile as DetectionFile
    from wiltwatch.field.lab.settings import LabResults as LabResults
    from wiltwatch.field.sampling.truth import SurveyScores as SurveyScores
    from wiltwatch.flight.check.rules import FlightRules as FlightRules
    from wiltwatch.inference.card import Card as Card
    from wiltwatch.inference.card import Model as Model
    from wiltwatch.inference.card import load_model as load_model
    from wiltwatch.inference.result import PictureResult as PictureResult
    from wiltwatch.store.counts import TreeCounts as TreeCounts
    from wiltwatch.store.settings import SurveySettings as SurveySettings
    from wiltwatch.store.survey import Survey as Survey
    from wiltwatch.store.survey import open_survey as open_survey
    from wiltwatch.store.tree_layer import TreeLayer as TreeLayer
    from wiltwatch.survey.video.summary import WatchSummary as WatchSummary
    from wiltwatch.training.experiments.grid import Grid as Grid
    from wiltwatch.training.settings import Augmentation as Augmentation
    from wiltwatch.training.settings import TrainSettings as TrainSettings

_HOMES = {
    "Aircraft": "api.watch.video",
    "AreaFile": "field.area_file",
    "AreaSummary": "api.areas",
    "Augmentation": "training.settings",
    "BandFiles": "api.bands",
    "BoxReport": "evaluation.boxes",
    "Card": "inference.card",
    "CheckReport": "datasets.quality.check",
    "ChipReport": "evaluation.chips",
    "ConvertReport": "api.convert",
    "CrownSettings": "field.crown_file",
    "DetectionFile": "field.detections.settings",
    "CutReport": "api.cut",
    "FlightCheck": "api.flight.check",
    "FlightMosaic": "api.flight.mosaic",
    "FlightRules": "flight.check.rules",
    "Grid": "training.experiments.grid",
    "ImportSummary": "api.results",
    "LabResults": "field.lab.settings",
    "MaskReport": "evaluation.masks",
    "Model": "inference.card",
    "ModelComparison": "evaluation.compare.rows",
    "PackSummary": "api.export",
    "PictureResult": "inference.result",
    "Prediction": "api.predict",
    "Predictions": "api.compare",
    "ReportSummary": "api.report",
    "SceneCover": "api.scenes",
    "SeparabilityReport": "api.separability",
    "Sharpened": "api.scenes",
    "SplitReport": "api.dataset",
    "Survey": "store.survey",
    "SurveyChanges": "api.changes",
    "SurveyScores": "field.sampling.truth",
    "SurveySummary": "api._steps.new_survey",
    "SynthesisReport": "api.synthesize",
    "TrackSummary": "api.flight.track",
    "TrainSettings": "training.settings",
    "TreeLayer": "store.tree_layer",
    "TreeChange": "api.results",
    "TreeCounts": "store.counts",
    "SurveySettings": "store.settings",
    "UnplacedRows": "api.results",
    "WatchSummary": "survey.video.summary",
    "Watcher": "api.watch.watcher",
    "check_dataset": "api.dataset",
    "check_flight": "api.flight.check",
    "compare_models": "api.compare",
    "compare_surveys": "api.changes",
    "compute_indices": "api.bands",
    "convert_model": "api.convert",
    "count_areas": "api.areas",
    "cut_dataset": "api.dataset",
    "cut_survey": "api.dataset",
    "dataset_separability": "api.separability",
    "evaluate_model": "api.evaluate.model",
    "evaluate_survey": "api.evaluate.survey",
    "export_survey": "api.export",
    "import_results": "api.results",
    "list_models": "api.models",
    "load_model": "inference.card",
    "make_composite": "api.bands",
    "mosaic_flight": "api.flight.mosaic",
    "open_survey": "store.survey",
    "pansharpen": "api.scenes",
    "predict_images": "api.predict",
    "rank_scenes": "api.scenes",
    "relink_imagery": "api.review",
    "run_demo": "api.demo",
    "run_survey": "api.survey",
    "serve_app": "api.app.serve",
    "serve_review": "api.review",
    "split_dataset": "api.dataset",
    "stack_bands": "api.bands",
    "start_labelling": "api.review",
    "synthesize_dataset": "api.synthesize",
    "train_model": "api.train",
    "undo_import": "api.results",
    "watch_video": "api.watch.video",
    "write_practice": "api.practice",
    "write_report": "api.report",
    "write_track": "api.flight.track",
}
"""The module of each public function, settings class and result type."""
__all__ = ["WiltwatchError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wiltwatch' has no attribute {name!r}")
    return getattr(import_module(f"wiltwatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
