"""A flight's pixels, as the matching, the model and the pictures need them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np

from wiltwatch.core.files import stamp
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.features import Keypoints, find_features, matching_scale
from wiltwatch.imagery.io.band_pictures import to_colours
from wiltwatch.imagery.io.jpeg import from_jpeg, to_jpeg
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.photos.captures.read import read_capture, read_main_band
from wiltwatch.imagery.photos.flight import Flight, Photo
from wiltwatch.imagery.spectral.names import RGB, find_bands, view_bands
from wiltwatch.imagery.spectral.scaling import imaged_values
from wiltwatch.inference.card import Card
from wiltwatch.survey.common.resume import ResumeLog, encode, key_of

COPY_SIDE = 1000
"""Pixels along the copy that pictures are drawn from."""
_COPY_QUALITY = 95


class Copies:
    """A small copy of each photo in the journal, so that the photo itself is decoded only once.

    Detection must wait for the matching, which alone can tell how far below the crowns are.
    """

    def __init__(self, flight: Flight, card: Card, resolution: float, journal: ResumeLog) -> None:
        _check_bands(flight.photos, card)
        self._card, self._resolution, self._journal = card, resolution, journal
        self._versions = {
            photo.path: [(str(p.absolute()), stamp(p)) for p in photo.band_files or [photo.path]]
            for photo in flight.photos
        }
        self._scales: dict[Path, float] = {}

    def remember(
        self, photo: Photo, step: tuple, work: Callable[[], Sequence[np.ndarray] | None]
    ) -> Sequence[np.ndarray] | None:
        """Return the arrays that a step on a photo gave, in an earlier run or now."""

        def with_copy() -> tuple | None:
            arrays = work()
            return None if arrays is None else (arrays, self._scales.get(photo.path, 0))

        key = key_of(step, self._versions[photo.path], self._scales.get(photo.path, 0))
        if (kept := self._journal.remember(key, with_copy)) is None:
            return None
        arrays, self._scales[photo.path] = kept
        return arrays

    def features(self, photo: Photo) -> Keypoints:
        """Return the marks to match, which are none if the file is damaged."""
        scale = _copy_scale(photo, 1.1 * photo.resolution / self._resolution)

        def find() -> Sequence[np.ndarray] | None:
            picture = self._look(photo, scale)
            return None if picture is None else astuple(find_features(picture, photo.camera))

        if arrays := self.remember(photo, ("features", scale), find):
            return Keypoints(*arrays)
        return find_features(np.zeros((1, 1), np.uint8), photo.camera)

    def _look(self, photo: Photo, scale: float) -> np.ndarray | None:
        with suppress(WiltwatchError):
            if photo.band_files:  # the other bands can wait
                return read_main_band(photo.band_files, matching_scale(photo.camera))
            return self._keep(photo, read_picture(photo.path, scale), scale)
        return None

    def bands(self, photo: Photo, scale: float) -> np.ndarray | None:
        """Return the bands that the model takes, or nothing if the file is damaged."""
        card = self._card
        if not card.sources and self._scales.get(photo.path, 0) >= min(scale, 1):
            pixels = self.colours(photo)
        else:
            read_at = _copy_scale(photo, scale)
            try:
                pixels, colours = _read(photo, card, read_at)
            except WiltwatchError:
                return None
            self._keep(photo, colours, read_at)
        return resize(pixels, *scaled_size(photo.camera.width, photo.camera.height, scale))

    def colours(self, photo: Photo) -> np.ndarray:
        """Return the copy."""
        return from_jpeg(self._journal.get(self._key(photo, self._scales[photo.path])))

    def _key(self, photo: Photo, scale: float) -> bytes:
        return key_of("copy", self._versions[photo.path], float(scale))

    def _keep(self, photo: Photo, colours: np.ndarray, scale: float) -> np.ndarray:
        jpeg = to_jpeg(colours, _COPY_QUALITY, full_colour=True)
        self._journal.put(self._key(photo, scale), encode(jpeg))
        self._scales[photo.path] = float(scale)
        return colours


def _copy_scale(photo: Photo, needed: float) -> float:
    sharp = COPY_SIDE / max(photo.camera.width, photo.camera.height)
    quick = min(sharp, 0.249) if sharp < 0.35 else sharp  # under a quarter, JPEG decodes sooner
    return min(1, max(needed, quick))


def _read(photo: Photo, card: Card, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the bands that the model takes, and colours to show people."""
    if not photo.band_files:
        colours = read_picture(photo.path, scale)
        if card.sources:
            return colours[..., find_bands(photo.path, RGB, card.sources)], colours
        return colours, colours
    capture = read_capture(photo.band_files, scale)
    values = np.nan_to_num(capture.pixels)
    pixels = values[..., find_bands(photo.path, capture.bands, card.sources or RGB)]
    colours = to_colours(values[..., view_bands(capture.bands)])
    return np.ascontiguousarray(pixels if card.sources else to_colours(pixels)), colours


def _check_bands(photos: list[Photo], card: Card) -> None:
    """Refuse at once a camera whose bands or units the model cannot take."""
    most = max(len(photo.band_files) for photo in photos)
    if most or card.spectra:
        whole = [photo for photo in photos if len(photo.band_files) == most]
        some = [_read(photo, card, 0.2)[0] for photo in whole[:: len(whole) // 3 + 1]]
        if card.spectra:
            card.spectra.check(np.vstack([imaged_values(own) for own in some]), whole[0].path)
