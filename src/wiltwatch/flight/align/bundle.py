"""Bundle adjustment: the poses, lenses and points that best explain the sightings.

Levenberg-Marquardt, with the points eliminated so that each step solves a sparse system of six
numbers a photo and six a lens. The recorded poses are priors, which hold the block on the map.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from wiltwatch.core.progress import Progress
from wiltwatch.flight.align.features import matching_scale
from wiltwatch.flight.align.ties import Sightings, rows_by
from wiltwatch.imagery.photos.camera import Camera, Pose
from wiltwatch.imagery.photos.flight import Photo

_PLACE = (1.5, 1.5, 0.7)
"""Metres by which a recorded position may differ from its neighbours'."""
_ANGLES, _GUESSED_ANGLES = np.radians([1.5, 1.5, 10]), np.radians([8, 8, 20])
_LENS = (0.02, 0.002, 0.002, 0.002, 0.05, 0.03)
"""How far off a lens may be: focal length, aspect, centre (in focal lengths), k1 and k2."""
_SIGHTING = 0.7
"""In pixels of the matched picture, as all misses are."""
_CONTROL = (0.03, 0.03, 0.1)
_LOST = 1e3
_STEPS = 25


@dataclass(frozen=True, eq=False)
class _State:
    places: np.ndarray
    rotations: np.ndarray
    lenses: np.ndarray
    points: np.ndarray

    def moved(self, step: np.ndarray, point_step: np.ndarray) -> "_State":
        poses, lenses = np.split(step.reshape(-1, 6), [len(self.places)])
        rotations = Rotation.from_rotvec(poses[:, 3:]).as_matrix() @ self.rotations
        points = self.points + point_step.reshape(-1, 3)
        return _State(self.places + poses[:, :3], rotations, self.lenses + lenses, points)


def adjust(
    recorded: Sequence[Photo],
    seen: Sightings,
    points: np.ndarray,
    known: np.ndarray,
    progress: Progress,
) -> tuple[list[Photo], np.ndarray]:
    """Return better photos, and by how many pixels each sighting then misses its point.

    `points` are first guesses. `known` has the surveyed coordinates of each, or else NaN.
    """
    problem = _Problem(recorded, seen, known)
    lenses = np.zeros((len(problem.cameras), 6))
    state, damping = _State(problem.places, problem.rotations, lenses, points), 1e-6
    misses = problem.misses(state)
    for done in range(1, _STEPS + 1):
        # What counts as a false match narrows as the rest come to agree.
        scale = max(1.0, 3 * float(np.median(np.hypot(*misses.T))))
        trial = state.moved(*problem.step(state, misses, scale, damping))
        trial_misses = problem.misses(trial)
        gain = 1 - problem.cost(trial, trial_misses, scale) / problem.cost(state, misses, scale)
        if gain > 0:
            state, misses, damping = trial, trial_misses, max(damping / 10, 1e-9)
        else:
            damping *= 30
        progress("Adjusting", done, _STEPS)
        if abs(gain) < 1e-3:
            break
    progress("Adjusting", _STEPS, _STEPS)
    cameras = [_changed(*both) for both in zip(problem.cameras, state.lenses, strict=True)]
    poses = map(Pose, state.places, state.rotations)
    photos = [
        replace(photo, camera=cameras[lens], pose=pose)
        for photo, lens, pose in zip(recorded, problem.lens_of, poses, strict=True)
    ]
    return photos, np.hypot(*misses.T)


class _Problem:
    def __init__(self, photos: Sequence[Photo], seen: Sightings, known: np.ndarray) -> None:
        numbers = {camera: i for i, camera in enumerate(dict.fromkeys(p.camera for p in photos))}
        self.cameras, self.lens_of = list(numbers), np.array([numbers[p.camera] for p in photos])
        self.places = np.array([photo.pose.position for photo in photos])
        self.rotations = np.array([photo.pose.rotation for photo in photos])
        self.seen, self.known = seen, known
        self.groups = rows_by(self.lens_of[seen.photos], len(self.cameras))
        self.scales = np.array([matching_scale(p.camera) for p in photos])[seen.photos, None]
        poses = [(*_PLACE, *(_ANGLES if p.has_angles else _GUESSED_ANGLES)) for p in photos]
        self.sigmas = np.array([*poses, *[_LENS] * len(self.cameras)])
        self.surveyed = np.isfinite(known[seen.points, 0])

    def misses(self, state: _State) -> np.ndarray:
        pixels = self._project(self._in_camera(state), state.lenses)
        return np.nan_to_num(pixels - self.seen.pixels * self.scales, nan=_LOST)

    def cost(self, state: _State, misses: np.ndarray, scale: float) -> float:
        """Return the total cost: Cauchy's loss for matches and tags, squares for control marks."""
        squares = (misses**2).sum(axis=1)
        matches = np.where(self.surveyed, squares, scale**2 * np.log1p(squares / scale**2))
        records = 9 * np.log1p((self._departures(state) / self.sigmas) ** 2 / 9)
        control = np.nansum(((state.points - self.known) / _CONTROL) ** 2)
        return float(matches.sum() / _SIGHTING**2 + records.sum() + control + 1)

    def step(
        self, state: _State, misses: np.ndarray, scale: float, damping: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the changes to the poses and lenses, and to the points."""
        trust = np.where(self.surveyed, 1, 1 / (1 + (misses**2).sum(axis=1) / scale**2))
        roots = np.sqrt(trust * (misses[:, 0] != _LOST))[:, None] / _SIGHTING
        by_camera, by_point = self._slopes(state, roots[..., None])
        residual, departures = (misses * roots).ravel(), self._departures(state).ravel()
        held = 1 / (self.sigmas.ravel() ** 2 + departures**2 / 9)
        fixed = np.isfinite(self.known) / np.square(_CONTROL)
        across = by_camera.T
        cameras, mixed = across @ by_camera, across @ by_point
        pull = across @ residual + held * departures
        point_pull = by_point.T @ residual
        point_pull += (fixed * np.nan_to_num(state.points - self.known)).ravel()

        blocks = (by_point.T @ by_point).data  # one for each point, on the diagonal
        np.einsum("nii->ni", blocks)[:] += fixed + 1e-3 + damping * np.einsum("nii->ni", blocks)
        order = np.arange(len(blocks) + 1)
        inverse = sparse.bsr_matrix((np.linalg.inv(blocks), order[:-1], order))
        carried = mixed @ inverse
        system = (cameras - carried @ mixed.T).tocsc()
        system += sparse.diags(held + damping * cameras.diagonal())
        factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        step = factors.solve(carried @ point_pull - pull)
        return step, -(inverse @ point_pull + carried.T @ step)

    def _slopes(
        self, state: _State, weights: np.ndarray
    ) -> tuple[sparse.bsr_matrix, sparse.bsr_matrix]:
        """Return the Jacobians of the residuals: by the poses and lenses, and by the points."""
        seen, rays, tiny = self.seen, self._in_camera(state), 1e-6
        pixels = self._project(rays, state.lenses)[..., None]
        moved = np.dstack([self._project(rays + tiny * axis, state.lenses) for axis in np.eye(3)])
        bent = np.dstack([self._project(rays, state.lenses + tiny * axis) for axis in np.eye(6)])
        by_ray, by_lens = (np.nan_to_num(to - pixels) * (weights / tiny) for to in (moved, bent))
        by_point = by_ray @ state.rotations[seen.photos].transpose(0, 2, 1)
        reach = state.points[seen.points] - state.places[seen.photos]
        by_pose = np.dstack([-by_point, np.cross(by_point, reach[:, None])])
        columns = np.column_stack([seen.photos, len(self.places) + self.lens_of[seen.photos]])
        blocks, rows = np.stack([by_pose, by_lens], 1).reshape(-1, 2, 6), np.arange(len(rays) + 1)
        height = seen.pixels.size
        return (
            sparse.bsr_matrix((blocks, columns.ravel(), 2 * rows), (height, self.sigmas.size)),
            sparse.bsr_matrix((by_point, seen.points, rows), (height, state.points.size)),
        )

    def _in_camera(self, state: _State) -> np.ndarray:
        reach = state.points[self.seen.points] - state.places[self.seen.photos]
        return np.einsum("ni,nij->nj", reach, state.rotations[self.seen.photos])

    def _project(self, rays: np.ndarray, lenses: np.ndarray) -> np.ndarray:
        pixels = np.empty((len(rays), 2))
        for camera, change, rows in zip(self.cameras, lenses, self.groups, strict=True):
            pixels[rows] = _changed(camera, change).project(rays[rows])
        return pixels * self.scales

    def _departures(self, state: _State) -> np.ndarray:
        turns = Rotation.from_matrix(state.rotations @ self.rotations.transpose(0, 2, 1))
        return np.vstack([np.hstack([state.places - self.places, turns.as_rotvec()]), state.lenses])


def _changed(camera: Camera, change: np.ndarray) -> Camera:
    focal, aspect, x, y, k1, k2 = change.tolist()
    return replace(
        camera,
        fx=camera.fx * (1 + focal),
        fy=camera.fy * (1 + focal + aspect),
        cx=camera.cx + camera.fx * x,
        cy=camera.cy + camera.fy * y,
        distortion=(camera.distortion[0] + k1, camera.distortion[1] + k2, *camera.distortion[2:]),
    )
