"""The pictures that the page asks for: map tiles, crowns, and whole photos."""

import math
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.store.records import EARLIER_OVERVIEW, OVERVIEW, Picture
from wiltwatch.store.survey import Survey
from wiltwatch.survey.common.imagery_links import imagery_names
from wiltwatch.survey.display import sources
from wiltwatch.survey.display.board import Board
from wiltwatch.survey.display.ground import MAX_LEVEL, Bounds, Ground, MosaicGround
from wiltwatch.web.review.boxes import box_limits, grow_crown

if TYPE_CHECKING:
    from wiltwatch.survey.display.photos import PhotoGround

TILE = 512
_CACHED_TILES = 1000


class PageImagery:
    """Whatever imagery a survey still has. It stays open until `stack` closes."""

    def __init__(self, survey: Survey, stack: ExitStack) -> None:
        settings = survey.settings
        self._survey, self.trouble = survey, ""
        self.ground: Ground | None = None
        self._photos: PhotoGround | None = None
        try:
            if imagery_names(survey) or settings.cameras or settings.pictures:
                self.ground = stack.enter_context(sources.open_ground(survey))
            elif not survey.picture(OVERVIEW):
                command = f'wiltwatch review "{survey.path.parent}" --imagery FILE'
                self.trouble = f"This survey has no imagery. Add it with: {command}"
        except WiltwatchError as error:
            self.trouble = str(error)
        if settings.cameras:
            with suppress(WiltwatchError):  # a mosaic may have been attached, and the photos moved
                own = self.ground and not isinstance(self.ground, MosaicGround)
                self._photos = cast(
                    "PhotoGround", self.ground if own else sources.open_photos(survey)
                )
        self._earlier = stack.enter_context(sources.open_earlier_ground(survey))
        self._shift = settings.changes.shift_m if settings.changes else (0.0, 0.0)
        self.tile = lru_cache(_CACHED_TILES)(self._tile)

    @property
    def photos(self) -> "PhotoGround":
        """The flight's raw photos."""
        if self._photos is None:
            raise WiltwatchError("This survey has no photos to show.")
        return self._photos

    def facts(self) -> dict[str, Any]:
        """Return what the page must know to ask for pictures."""

        def tiles(ground: Ground | None) -> dict[str, Any] | None:
            return {"size": TILE, "pixel": ground.resolution, "top": MAX_LEVEL} if ground else None

        photos = self._photos.photos if self._photos else []
        pictures = {}
        if isinstance(board := self.ground, Board):
            rows = zip(board.plots.tolist(), board.paths, board.bounds.tolist(), strict=True)
            pictures = {f"{x},{y}": {"name": path.name, "box": box} for (x, y), path, box in rows}
        return {
            "tiles": tiles(self.ground),
            "earlierTiles": tiles(self._earlier),
            "photos": [
                {"name": p.path.name, "box": (0, -p.camera.height, p.camera.width, 0)}
                for p in photos
            ],
            "pictures": pictures,
        }

    def overview(self, earlier: bool) -> Picture | None:
        """Return the stored picture of the whole survey, or of the earlier flight."""
        return self._survey.picture(EARLIER_OVERVIEW if earlier else OVERVIEW)

    def crown(self, tree: int, earlier: bool = False) -> Picture | None:
        """Return a tree's stored picture, or else one from the imagery."""
        if not (found := self._box_and_height(tree)):
            return None
        (box, height), stored = found, self._survey.picture(-tree if earlier else tree)
        if earlier and self._earlier:
            picture = self._earlier.crown(np.subtract(box, self._shift * 2).tolist())
            return Picture(picture.jpeg, tuple(np.add(picture.bounds, self._shift * 2).tolist()))
        # A comparison gives a tree that the new flight lacks its old picture.
        is_old = self._survey.settings.changes and stored == self._survey.picture(-tree)
        if earlier or not self.ground or (sources.shows(stored, box) and not is_old):
            return stored
        return self.ground.crown(box, height)

    def keep_crown(self, tree: int) -> None:
        """Store a picture of a tree with a new box, so that the folder can be handed on alone."""
        if self.ground and (found := self._box_and_height(tree)):
            with suppress(WiltwatchError):  # the decision itself is safe already
                self._survey.add_pictures([(tree, self.ground.crown(*found))])

    def views(self, tree: int) -> list[int]:
        """Return the numbers of the photos that show a tree."""
        found = self._photos and self._box_and_height(tree)
        return self.photos.views(*found) if found else []

    def view(self, tree: int, photo: int) -> Picture | None:
        """Return a tree as one photo shows it."""
        found = self._box_and_height(tree)
        return found and self.photos.view(self._known(photo), *found)

    def photo(self, number: int) -> Picture:
        """Return a whole photo. The page counts its pixels right and up from its top left."""
        photo = self.photos.photos[self._known(number)]
        bounds = (0, -photo.camera.height, photo.camera.width, 0)
        return Picture(to_jpeg(self.photos.pixels(photo)), bounds)

    def boxes_in_photo(self, number: int) -> dict[int, Bounds]:
        """Return where each candidate and drawn tree lies in a photo."""
        survey = self._survey
        trees = survey.candidates(survey.ids_near(self.photos.reach(self._known(number))))
        heights = sources.crown_heights(survey, trees.ids).tolist()
        rows = zip(trees.ids.tolist(), shapely.bounds(trees.outlines), heights, strict=True)
        boxes = {tree: self.photos.to_photo(number, box, height) for tree, box, height in rows}
        return {tree: _flipped(box) for tree, box in boxes.items() if box}

    def to_map(self, number: int, box: Bounds) -> tuple[Bounds, float]:
        """Return the ground box and the height of a crown that was marked in a photo."""
        return self.photos.to_map(self._known(number), _flipped(box))

    def propose_in_photo(self, number: int, x: float, y: float) -> Bounds:
        """Return the box of the crown at a point of a photo."""
        photo = self.photos.photos[self._known(number)]
        if not (0 <= x < photo.camera.width and 0 <= -y < photo.camera.height):
            raise WiltwatchError("There is no imagery there.")
        pixels = self.photos.pixels(photo)
        scale = pixels.shape[1] / photo.camera.width
        usual = box_limits(self._survey).usual / photo.resolution * scale
        x, y, reach = x * scale, -y * scale, math.ceil(2.5 * usual)
        left, top = max(int(x) - reach, 0), max(int(y) - reach, 0)
        part = np.ascontiguousarray(pixels[top : int(y) + reach, left : int(x) + reach])
        box = np.add(grow_crown(part, x - left, y - top, usual), (left, top) * 2) / scale
        return _flipped(box.tolist())

    def _tile(self, level: int, column: int, row: int, earlier: bool) -> Picture | None:
        if not (ground := self._earlier if earlier else self.ground):
            return None
        size = math.ldexp(ground.resolution, level)
        east, north = (round(metres / size) for metres in self._shift) if earlier else (0, 0)
        pixels, _ = ground.square(level, column * TILE - east, row * TILE + north, TILE)
        side = TILE * size
        return Picture(
            to_jpeg(pixels), (column * side, -(row + 1) * side, (column + 1) * side, -row * side)
        )

    def _box_and_height(self, tree: int) -> tuple[Bounds, float] | None:
        trees = self._survey.candidates([tree])
        if not len(trees):
            return None
        return trees.outlines[0].bounds, float(sources.crown_heights(self._survey, trees.ids)[0])

    def _known(self, photo: int) -> int:
        if not 0 <= photo < len(self.photos.photos):
            raise WiltwatchError(f"There is no photo {photo}.")
        return photo


def _flipped(box: Any) -> Bounds:
    """Turn a box in a photo from y downwards to y upwards, or back."""
    return box[0], -box[3], box[2], -box[1]
