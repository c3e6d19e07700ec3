"""Locate a video's plants along its route, and write a survey if the route is on a map."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wiltwatch.api._steps.new_survey import model_settings, write_survey
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.video.frames import Frame, LiveVideo, VideoFile
from wiltwatch.imagery.video.robot_log import read_log
from wiltwatch.imagery.video.route import Route
from wiltwatch.imagery.video.srt import read_srt
from wiltwatch.inference.card import Model
from wiltwatch.survey.common.folder import staged_survey
from wiltwatch.survey.common.imagery_links import first_settings
from wiltwatch.survey.video.event_log import Event
from wiltwatch.survey.video.mapping import VideoMap
from wiltwatch.survey.video.poses import Aircraft, place_looks, route_crs
from wiltwatch.survey.video.run import stepped
from wiltwatch.survey.video.scale import check_height, frame_resolution, with_height

_AIRBORNE = 5.0
"""A log whose heights reach so many metres is an aircraft's."""


@dataclass
class Located:
    """What a route adds to a watch."""

    plants: list[Event]
    events: list[Event] = field(default_factory=list)
    hectares: float | None = None
    notes: list[str] = field(default_factory=list)


class Locator:
    """Reads a route before the slow work, so that a mistake in it costs nothing."""

    def __init__(
        self,
        path: Path,
        video: VideoFile | LiveVideo,
        aircraft: Aircraft,
        scaled: float | None,
        log_options: tuple[str | None, str | None, str | None],
    ) -> None:
        """`scaled` is the model's resolution, if frames are to be brought to it by their height."""
        self._path, self._aircraft, self._scaled = path, aircraft, scaled
        self._live, (start, crs, encoding) = isinstance(video, LiveVideo), log_options
        began = video.started if start is None and isinstance(video, LiveVideo) else start
        subtitles = self._subtitles = path.suffix.lower() == ".srt"
        self._read = lambda: read_srt(path) if subtitles else read_log(path, began, crs, encoding)
        self._route = route = self._read()
        self._notes = list(route.notes)
        self.on_map = route.has("lon", "lat") or (self._live and "lon" in route.columns)
        high = bool((route.columns.get("height", np.zeros(0)) >= _AIRBORNE).any())
        self.aerial = self.on_map and (subtitles or high or aircraft != Aircraft())
        if subtitles and not self.on_map:
            self._notes.append(f"{path.name} records no position, so there is no map.")
        if isinstance(video, VideoFile):
            length = video.count / video.rate or np.inf
            if route.times[0] > length or (route.times[-1] < 0 and not route.places):
                raise WiltwatchError(
                    f"{path} runs from {route.times[0]:,.0f} to {route.times[-1]:,.0f} s after the "
                    "start of the video, which is outside it. Check --start, and its time zone."
                )
            if scaled and self.aerial and self.on_map:
                self._route, notes = with_height(video.path, route, aircraft)
                self._notes += notes

    def surroundings(self, frame: Frame) -> tuple[float | None, Event]:
        """Return a frame's resolution, and the position of a robot whose log is complete."""
        if not self.aerial:
            return None, {} if self._live else self._route.position(frame.time)
        metres = self._scaled and frame_resolution(frame, self._route, self._aircraft)
        return metres and stepped(metres, self._scaled or 1), {}

    def locate(
        self,
        plants: list[Event],
        gathered: VideoMap | None,
        folder: Path,
        model: Model,
        threshold: float,
        engine: str,
    ) -> Located:
        """Give the plants their places, and write the survey."""
        done, route = Located(plants, notes=self._notes), self._route
        if self._live:  # the robot has been adding to its log
            try:
                route = self._read()
            except WiltwatchError as error:
                done.notes.append(f"The log was used as it stood at the start. {error}")
        if not self.aerial:
            done.plants = [plant | route.position(plant["time"]) for plant in plants]
            unplaced = sum(not route.position(plant["time"]) for plant in plants)
            if unplaced and not self._subtitles:
                done.notes.append(f"{unplaced:,} plants were seen outside the times in the log.")
        if gathered and route.has("lon", "lat") and len(gathered.looks.table()[0]):
            self._survey(done, route, gathered, folder, model, threshold, engine)
        return done

    def _survey(
        self,
        done: Located,
        route: Route,
        gathered: VideoMap,
        folder: Path,
        model: Model,
        threshold: float,
        engine: str,
    ) -> None:
        crs, (times, sizes, _) = route_crs(route), gathered.looks.table()
        if self.aerial:
            placing = place_looks(gathered.looks, route, self._aircraft, crs)
            done.notes += placing.notes
            if self._scaled:
                done.notes += check_height(times, placing, route, self._aircraft)
            mapped, metres = gathered.from_above(placing, engine), np.abs(placing.gain)
            metres /= self._aircraft.focal_pixels(route, times, sizes.max(axis=1))
            lost = np.isnan(placing.gain * placing.camera).mean()
            cure = "That needs a position, a camera facing down, and travel or --heading."
            if lost > 0.02:
                done.notes.append(f"{lost:.0%} of the video has no place on the map. {cure}")
        else:
            mapped, metres = gathered.from_patrol(route, crs, engine), np.array([0.01])
            done.notes.append("Each plant is mapped where the camera was as it passed.")
        if not mapped:
            done.notes.append("No survey was written.")
            return
        found = mapped.findings.detections
        places = reproject(found.centres(), crs, WGS84).round(8).tolist()
        rows = {
            key: {"lon": lon, "lat": lat, "class": name, "score": score}
            for key, (lon, lat), name, score in zip(
                found.ids.tolist(), places, found.classes, found.scores.tolist(), strict=True
            )
        }
        done.events = [
            {"event": "merged", "id": a, "same_as": b} for a, b in mapped.same_as.items()
        ]
        done.plants = [
            p | rows.get(p["id"], {}) for p in done.plants if p["id"] not in mapped.same_as
        ]
        if self.aerial and (unplaced := sum("lon" not in plant for plant in done.plants)):
            done.notes.append(f"{unplaced:,} plants have no place, and are only in plants.csv.")
        settings = first_settings(crs) | {"notes": done.notes}
        resolution = float(np.nanmedian(metres)) / model.card.picture_scale(*sizes[0])
        if self._scaled and self.aerial:
            resolution = self._scaled / model.card.scale
        settings |= model_settings(model, resolution, threshold)
        with staged_survey(folder, overwrite=False) as staged:
            done.hectares = write_survey(staged, folder, mapped.findings, settings).hectares
