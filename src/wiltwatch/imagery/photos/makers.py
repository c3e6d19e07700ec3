"""What each maker of drones and cameras writes in a photo's XMP tags. docs/cameras.md lists it."""

import re
from dataclasses import dataclass

from wiltwatch.imagery.photos.tags import Tags
from wiltwatch.imagery.spectral.names import RGB, known_band


@dataclass(frozen=True)
class Dialect:
    """One family of tags. Angles are in degrees, and yaw runs clockwise from true north."""

    makers: str
    yaw: str
    pitch: str
    roll: str
    level_is_down: bool = False
    """Whether a pitch of 0 looks straight down. Otherwise it looks at the horizon."""
    aircraft_yaw: str = ""
    height: str = ""
    """Metres above take-off."""


DIALECTS = (
    Dialect(
        "DJI, and newer Autel",
        yaw="GimbalYawDegree",
        pitch="GimbalPitchDegree",
        roll="GimbalRollDegree",
        aircraft_yaw="FlightYawDegree",
        height="RelativeAltitude",
    ),
    Dialect(
        "Parrot",
        yaw="CameraYawDegree",
        pitch="CameraPitchDegree",
        roll="CameraRollDegree",
        aircraft_yaw="DroneYawDegree",
    ),
    Dialect(
        "Skydio",
        yaw="CameraOrientationNED/Yaw",
        pitch="CameraOrientationNED/Pitch",
        roll="CameraOrientationNED/Roll",
        aircraft_yaw="VehicleOrientationNED/Yaw",
    ),
    Dialect(
        "Pix4D's standard: senseFly, Sentera, older Autel, and Parrot too",
        yaw="Camera:Yaw",
        pitch="Camera:Pitch",
        roll="Camera:Roll",
        level_is_down=True,
        height="AboveGroundAltitude",
    ),
)
"""A photo may have the tags of several. The first that it has is used."""

_THERMAL_SOURCE = re.compile(r"infrared|thermal|^ir\b", re.I)
_THERMAL_NAME = re.compile(r"DJI_.*_(T|R|THRM)|IRX_\d+", re.I)
THERMAL_SIZES = frozenset({(320, 256), (336, 256), (640, 512), (1280, 1024)})
"""The pixels of thermal sensors. No colour camera for surveys has these shapes."""
_FALSE_COLOUR_NAME = re.compile(r"DJI_.*_F", re.I)
_SCREEN_NAME = re.compile(r"DJI_.*_(S|SCRN)", re.I)
_COPY_MARK = re.compile(r"( ?\(\d+\)| - (Copy|副本)| copy)+$", re.I)
_BACKWARDS = -60


@dataclass(frozen=True)
class Attitude:
    """Which way a camera looked, by its tags. What they do not record is None."""

    yaw: float | None
    pitch: float | None
    roll: float | None
    level_is_down: bool
    aircraft_yaw: float | None

    @property
    def is_blank(self) -> bool:
        """Whether all three angles are exactly 0, as from a camera that does not fill them in."""
        return self.yaw == self.pitch == self.roll == 0


def read_attitude(tags: Tags) -> Attitude:
    """Return the camera's angles from the first dialect that gives a yaw or a pitch."""
    aircraft_yaw = tags.number(
        *(dialect.aircraft_yaw for dialect in DIALECTS if dialect.aircraft_yaw)
    )
    for dialect in DIALECTS:
        yaw, pitch, roll = map(tags.number, (dialect.yaw, dialect.pitch, dialect.roll))
        if yaw is not None or pitch is not None:
            # Some programs put a gimbal's -90 in Pix4D's tag. No survey camera looks backwards.
            level_is_down = dialect.level_is_down and (pitch or 0) > _BACKWARDS
            if roll and tags.text("Make").lower() == "sensefly":  # as OpenDroneMap has found
                roll = -roll
            return Attitude(yaw, pitch, roll, level_is_down, aircraft_yaw)
    return Attitude(None, None, None, False, aircraft_yaw)


def read_height(tags: Tags) -> float | None:
    """Return the metres above take-off, if the camera records them."""
    return tags.number(*(dialect.height for dialect in DIALECTS if dialect.height))


def why_not_true_colour(tags: Tags) -> str:
    """Say what a picture is if it is not a colour photo, or return empty text."""
    bands = {known_band(name) for name in tags.text("BandName").split(",")} - {""}
    name = _COPY_MARK.sub("", tags.path.stem)
    if (
        _THERMAL_SOURCE.search(tags.text("ImageSource", "CameraSource"))
        or _THERMAL_NAME.fullmatch(name)
        or tags.text("Make").upper().startswith("FLIR")
        or "thermal" in bands
    ):
        return "thermal"
    if _FALSE_COLOUR_NAME.fullmatch(name) or (bands and bands != {*RGB}):
        return "false colour or one band"
    return "a screenshot" if _SCREEN_NAME.fullmatch(name) else ""
