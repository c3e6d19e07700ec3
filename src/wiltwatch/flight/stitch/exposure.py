"""Even out the light and the sharpness of a flight's photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from wiltwatch.flight.quality import sharpness
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.photos.flight import Photo

_THUMBNAIL, _SAMPLES = 24, 12
_PULL = 1.0
"""How hard each gain is held to 1, so that small errors do not add up along a strip."""
_STRAY = 0.15
_WHITE = 280
SOFT = 0.8
"""The share of the flight's usual sharpness below which a photo is sharpened."""


@dataclass(frozen=True, eq=False)
class Glance:
    """What is kept of a first look at a photo."""

    thumbnail: np.ndarray
    """In proportion to the light: see `brightened`."""
    sharpness: float
    size: tuple[int, int]
    """The width and height that sharpness was measured at."""

    @classmethod
    def of(cls, picture: np.ndarray) -> "Glance":
        """Take small RGB pixels, or one band of reflectance."""
        thumbnail = np.atleast_3d(resize(picture, _THUMBNAIL, _THUMBNAIL)).astype(np.float32)
        if picture.ndim == 3:
            grey, thumbnail = (
                cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY),
                thumbnail / (_WHITE - thumbnail),
            )
        else:
            grey = np.sqrt(np.nan_to_num(picture, nan=float(np.nanmean(picture))))
        return cls(thumbnail, sharpness(grey), (grey.shape[1], grey.shape[0]))


@dataclass(frozen=True, eq=False)
class Light:
    """The logarithm of how much too bright each photo is, by channel."""

    photos: np.ndarray
    views: np.ndarray
    """What all photos share: brighter away from the sun, and darker towards the corners."""
    width: float
    """The usual long side of a photo in metres, which views are measured in."""

    def gain(self, number: int, photo: Photo, points: np.ndarray) -> np.ndarray:
        """Return the (n, channels) factors for one photo at (n, 3) ground points."""
        excess = self.photos[number] + _view(photo, points, self.width) @ self.views
        return np.exp(-excess.clip(-2, 2)).astype(np.float32)


def brightened(pixels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Scale reflectance, or the light behind 8-bit colours, which level off as a camera's do."""
    if pixels.dtype != np.uint8:
        return pixels * gain[..., None]
    values = pixels.astype(np.float32)
    lit = values * gain
    return cv2.divide(lit, lit - values + _WHITE, scale=_WHITE, dtype=cv2.CV_8U)


def _view(photo: Photo, points: np.ndarray, width: float) -> np.ndarray:
    # Not by each photo's own height, whose changes over crowns would be taken for light.
    slopes = (points[:, :2] - photo.pose.position[:2]) / (width / 2)
    return np.column_stack([slopes, (slopes**2).sum(axis=1)])


def fit_light(photos: Sequence[Photo], glances: Sequence[Glance]) -> Light:
    """Find the gains under which photos best agree about the ground that they share."""
    width = float(np.median([p.resolution * max(p.camera.width, p.camera.height) for p in photos]))
    samples = [_sample(*pair, width) for pair in zip(photos, glances, strict=True)]
    owners = np.repeat(np.arange(len(photos)), [len(cells) for cells, _, _ in samples])
    cells, views, levels = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    spots = np.unique(cells, return_inverse=True)[1]
    own = sparse.coo_array(
        (np.ones(len(owners)), (np.arange(len(owners)), owners)), (len(owners), len(photos))
    )
    terms = sparse.hstack([own, sparse.coo_array(views)]).tocsr()
    fitted = np.column_stack([_solve(terms, spots, level) for level in levels.T])
    gains = fitted[: len(photos)]
    return Light(gains - np.median(gains, axis=0), fitted[len(photos) :], width)


def _sample(
    photo: Photo, glance: Glance, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes of a grid on the ground that a photo shows, with their views and levels."""
    step = width / _SAMPLES
    middle = photo.pose.position[:2] // step
    cells = middle + np.mgrid[-_SAMPLES:_SAMPLES, -_SAMPLES:_SAMPLES].reshape(2, -1).T
    points = np.column_stack([cells * step, photo.terrain.height_at(cells * step)])
    shares = photo.to_pixels(points) / (photo.camera.width, photo.camera.height)
    seen = (np.abs(shares - 0.5) < 0.48).all(axis=1)
    at = np.nan_to_num(shares * _THUMBNAIL - 0.5).astype(np.float32)[None]
    levels = cv2.remap(
        glance.thumbnail, at[..., 0], at[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    levels = levels.reshape(len(points), -1)
    seen &= (levels > 0).all(axis=1)
    return (
        cells[seen] @ (1, 1j),
        _view(photo, points[seen], width),
        np.log(levels[seen], dtype=float),
    )


def _solve(terms: sparse.csr_array, spots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Fit terms to the differences between views of each spot, discounting those that stray."""
    weights, fitted = np.ones(len(levels)), np.zeros(terms.shape[1])

    def differences(values: np.ndarray) -> np.ndarray:
        means = np.bincount(spots, weights**2 * values) / np.bincount(spots, weights**2)
        return values - means[spots]

    model = LinearOperator(
        terms.shape,
        lambda x: weights * differences(terms @ x),
        lambda y: terms.T @ (weights**2 * differences(y / weights)),
        dtype=float,
    )
    for _ in range(3 if len(levels) else 0):
        fitted = lsqr(model, weights * differences(levels), _PULL, 1e-4, 1e-4, iter_lim=300)[0]
        weights[:] = (1 + (differences(levels - terms @ fitted) / _STRAY) ** 2) ** -0.5
    return fitted


def sharpened(picture: np.ndarray, glance: Glance, usual: float) -> np.ndarray:
    """Return RGB pixels unsharp-masked towards the flight's usual sharpness, if they are soft."""
    if glance.sharpness >= SOFT * usual or picture.shape[1] < glance.size[0]:
        return picture
    grey = cv2.cvtColor(resize(picture, *glance.size), cv2.COLOR_RGB2GRAY)
    amounts = (0.5, 1.0, 1.5)  # more than that makes halos
    amount = next(
        (a for a in amounts if sharpness(_unsharp(grey, 1, a)) >= 0.9 * usual), amounts[-1]
    )
    return _unsharp(picture, picture.shape[1] / glance.size[0], amount)


def _unsharp(picture: np.ndarray, radius: float, amount: float) -> np.ndarray:
    return cv2.addWeighted(
        picture, 1 + amount, cv2.GaussianBlur(picture, (0, 0), radius), -amount, 0
    )
