"""Decode the outputs of another tool's detector into boxes, in pixels of its input.

Values that a layout cannot have raise `ValueError`, since they show that it is not that layout.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.decode import MIN_SCORE
from wiltwatch.inference.outside.network import OutsideNetwork

_ROUNDING = 1e-3
_LARGEST_FRACTION = 2
"""Coordinates that all lie below this are fractions of the picture, and not pixels."""


def decode_outputs(
    network: OutsideNetwork, outputs: Sequence[np.ndarray], classes: int, size: tuple[int, int]
) -> Detections:
    """Return the boxes in the first picture of a batch. `size` is its width and height."""
    first = outputs[0].astype(np.float32, copy=False)
    match network.layout:
        case "yolo-columns":  # centre x, centre y, width, height, then a score for each class
            rows = first[0].T
            found = _suppressed(_best_class(rows[:, :4], rows[:, 4 : 4 + classes]), rows, network)
        case "yolo-rows":  # the same, with a score for "any object" before those of the classes
            rows = first[0]
            _check_scores(rows[:, 4])
            scores = rows[:, 4:5] * rows[:, 5 : 5 + classes]
            found = _suppressed(_best_class(rows[:, :4], scores), rows, network)
        case "final-rows":  # xmin, ymin, xmax, ymax, score and class, after suppression
            rows = first[0]
            found = _listed(rows[:, :4], rows[:, 4], rows[:, 5])
            _check_pixels(found.boxes)
        case "final-lists":  # the same as three outputs: boxes, scores and classes
            boxes, scores, labels = (o[0] if first.ndim == 3 else o for o in outputs)
            found = _listed(boxes, scores, labels)
            _check_pixels(found.boxes)
        case "query-rows":  # centre and size as fractions, then the scores, or a score and class
            rows = first[0]
            if rows.shape[1] == 6 and (classes != 2 or (rows[:, 5] % 1 == 0).all()):
                found = _listed(_corners(rows[:, :4]), rows[:, 4], rows[:, 5])
            else:
                found = _best_class(rows[:, :4], rows[:, 4:])
            found = _in_pixels(found, size)
        case "query-sigmoid":  # two outputs: centre and size as fractions, and logits
            logits = outputs[1][0].astype(np.float32)
            found = _in_pixels(_best_class(first[0], (1 + np.tanh(logits / 2)) / 2), size)
        case "query-softmax":  # the same, but the logits compete, and the last is "no object"
            logits = outputs[1][0].astype(np.float32)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
            found = _in_pixels(_best_class(first[0], scores), size)
    if not np.isfinite(found.boxes).all():
        raise ValueError("some of its boxes are not numbers")
    return found[np.argsort(-found.scores, kind="stable")]


def _best_class(centred: np.ndarray, scores: np.ndarray) -> Detections:
    """Give each (centre, size) box its best class, and drop the boxes that score too low."""
    _check_scores(scores)
    best = scores.max(axis=1)
    kept = np.flatnonzero(best >= MIN_SCORE)
    return Detections(_corners(centred[kept]), best[kept].clip(0, 1), scores[kept].argmax(axis=1))


def _listed(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Detections:
    """Take boxes that have one score and class each. Unused rows have the score 0."""
    _check_scores(scores)
    kept = scores >= MIN_SCORE
    boxes, scores, labels = boxes[kept].astype(np.float32), scores[kept], labels[kept]
    if (labels % 1 != 0).any() or (labels < 0).any():
        raise ValueError("its class numbers are not whole numbers")
    if len(boxes) and (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.5:
        raise ValueError("its boxes are not xmin, ymin, xmax and ymax")
    return Detections(boxes, scores.astype(np.float32).clip(0, 1), labels.astype(np.int64))


def _suppressed(found: Detections, rows: np.ndarray, network: OutsideNetwork) -> Detections:
    """Apply non-maximum suppression within each class, as the YOLO tools do."""
    if not len(found):
        return found
    _check_pixels(rows[:, :4])
    rectangles = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles.tolist(), found.scores.tolist(), found.labels.tolist(), 0, network.overlap
    )
    return found[np.array(kept, np.intp)]


def _corners(centred: np.ndarray) -> np.ndarray:
    centres, halves = centred[:, :2], centred[:, 2:] / 2
    return np.hstack([centres - halves, centres + halves])


def _in_pixels(found: Detections, size: tuple[int, int]) -> Detections:
    if (np.abs(found.boxes) > _LARGEST_FRACTION).any():
        raise ValueError("its boxes are not fractions of the picture")
    return found.with_boxes(found.boxes * np.array(size * 2, np.float32))


def _check_scores(scores: np.ndarray) -> None:
    if scores.size and not -_ROUNDING <= scores.min() <= scores.max() <= 1 + _ROUNDING:
        raise ValueError("its scores do not lie between 0 and 1")


def _check_pixels(boxes: np.ndarray) -> None:
    if boxes.size and 0 < boxes.max() < _LARGEST_FRACTION:
        raise ValueError("its boxes are not in pixels")
