"""The global camera as the station believes it to be, and where it shows a hull."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.geometry import Optics, Pose, unit_vector
from riverlens.core.site import GlobalCamera

_ALONG = np.linspace(0, 1, 6)
"""Points on each side of a hull, from the stern to where the bow begins."""
_BOW_SHARE = 0.3
"""The bow is as long as the beam, up to this share of the hull."""
_WIDEST_DEG = 82.0
"""What lies farther round is drawn at this azimuth."""


class Change(NamedTuple):
    """What is added to a camera's values. For the focal length and the height, it is the log of a factor."""

    heading_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    focal: float = 0.0
    distortion: float = 0.0
    height: float = 0.0
    delay_s: float = 0.0
    east_m: float = 0.0
    north_m: float = 0.0


@dataclass(frozen=True)
class Camera:
    optics: Optics
    pose: Pose
    """Its latitude and longitude are the plane's origin."""
    delay_s: float = 0.0
    """A frame shows ships where AIS put them this long before its stamp."""
    place_m: tuple[float, float] = (0.0, 0.0)
    """On the plane."""

    @classmethod
    def of(cls, given: GlobalCamera, size: tuple[int, int]) -> "Camera | None":
        """None if the site file lacks a part of the pose."""
        optics = given.optics(*size)
        return cls(optics, given.pose, given.delay_s) if optics and given.pose else None

    def changed(self, change: Change) -> "Camera":
        optics, pose = self.optics, self.pose

        def zoomed(angle_deg: float) -> float:
            return 2 * math.degrees(math.atan(math.tan(math.radians(angle_deg / 2)) / math.exp(change.focal)))

        return Camera(
            replace(
                optics,
                pitch_deg=optics.pitch_deg + change.pitch_deg,
                roll_deg=optics.roll_deg + change.roll_deg,
                hfov_deg=zoomed(optics.hfov_deg),
                vfov_deg=optics.vfov_deg and zoomed(optics.vfov_deg),
                distortion=optics.distortion + change.distortion,
            ),
            replace(
                pose,
                heading_deg=pose.heading_deg + change.heading_deg,
                height_m=pose.height_m * math.exp(change.height),
            ),
            self.delay_s + change.delay_s,
            (self.place_m[0] + change.east_m, self.place_m[1] + change.north_m),
        )

    def keys(self) -> dict[str, float]:
        """As [global_camera] would state it."""
        optics, (latitude, longitude) = self.optics, self.pose.to_globe(np.array(self.place_m))
        return {
            "latitude": round(latitude, 6),
            "longitude": round(longitude, 6),
            "height_m": round(self.pose.height_m, 2),
            "heading_deg": round(self.pose.heading_deg % 360, 2),
            "pitch_deg": round(optics.pitch_deg, 2),
            "hfov_deg": round(optics.hfov_deg, 2),
            **({"vfov_deg": round(optics.vfov_deg, 2)} if optics.vfov_deg else {}),
            "roll_deg": round(optics.roll_deg, 2),
            "distortion": round(optics.distortion, 3),
            "delay_s": round(self.delay_s, 1),
        }

    @cached_property
    def axes(self) -> Array:
        """2×2, from east and north to right and ahead."""
        return unit_vector([self.pose.heading_deg + 90, self.pose.heading_deg]).T

    def local(self, points: Array) -> Array:
        """Right and ahead of points on the plane, shape (..., 2)."""
        return (points - self.place_m) @ self.axes

    def pixels(self, points: Array, level_m: float | Array = 0.0) -> Array:
        """Of points on the plane, shape (..., 2), that far above the water."""
        local = self.local(points)
        rays = np.empty((*local.shape[:-1], 3))
        rays[..., 0], rays[..., 2] = local[..., 0], level_m - self.pose.height_m
        rays[..., 1] = np.maximum(local[..., 1], 1 + abs(local[..., 0]) / math.tan(math.radians(_WIDEST_DEG)))
        return self.optics.project(rays)

    def on_water(self, pixels: Array) -> Array:
        """The reverse of `pixels`, for those below the horizon."""
        rays = self.optics.rays(pixels)
        return (rays[..., :2] * self.pose.height_m / -rays[..., 2:]) @ self.axes.T + self.place_m

    def waterline(self, antenna: Array, bow: Array, size_m: Array, level_m: float | Array = 0.0) -> Array:
        """The left, right and bottom of a hull's box, shape (..., 3). The bottom is of its part in the picture."""
        to_bow, to_stern, to_port, to_starboard = (size_m[..., side, None] for side in range(4))
        length_m = to_bow + to_stern
        along = _ALONG * (length_m - np.minimum(to_port + to_starboard, _BOW_SHARE * length_m)) - to_stern
        # Up the port side, round the stem and down the starboard side.
        ahead = np.concatenate([along, to_bow, along[..., ::-1]], -1)
        abeam = np.concatenate([0 * along - to_port, (to_starboard - to_port) / 2, 0 * along + to_starboard], -1)
        east, north = bow[..., :1], bow[..., 1:]
        points = [antenna[..., :1] + ahead * east + abeam * north, antenna[..., 1:] + ahead * north - abeam * east]
        pixels = self.pixels(np.stack(points, -1), level_m)
        columns, rows = pixels[..., 0], pixels[..., 1]
        # A point that is out of the picture counts for less the farther out it is, so the bottom moves smoothly.
        beyond = abs(columns - columns.clip(0, self.optics.width))
        slope = np.ptp(rows, axis=-1, keepdims=True) / (np.ptp(columns, axis=-1, keepdims=True) + 1)
        bottom = (rows - (beyond - beyond.min(-1, keepdims=True)) * slope).max(-1)
        return np.stack([columns.min(-1), columns.max(-1), bottom], -1)
