"""The options that help to place a flight's photos."""

from dataclasses import dataclass

from wiltwatch.core.sources import Source
from wiltwatch.errors import WiltwatchError

MIN_HEIGHT = 1.0


@dataclass(frozen=True)
class Placement:
    """What the user knows about a flight, beyond what its photos record."""

    terrain: Source | None = None
    """A raster of the ground's elevation. It needs `takeoff`."""
    takeoff: float | tuple[float, float] | None = None
    """The take-off point's elevation in `terrain`, or its (lon, lat)."""
    height: float | None = None
    """The usual flying height above take-off, in place of the recorded one."""
    aircraft_yaw: bool = False
    """Whether to trust the aircraft's yaw over the gimbal's."""

    def check(self) -> None:
        """Refuse options that cannot place photos."""
        if (self.terrain is None) != (self.takeoff is None):
            raise WiltwatchError(
                "Heights in photos are measured from take-off, so --terrain and --takeoff go "
                "together. Give the terrain model, and the take-off point as LON,LAT or as its "
                "elevation."
            )
        if self.height is not None and not MIN_HEIGHT <= self.height < 1e4:
            raise WiltwatchError(f"--height is {self.height}. Give the flying height in metres.")
