"""Between pixels, directions, the water's plane and the globe.

A direction is an azimuth, clockwise from the camera's own heading, and an elevation above level.
The plane has metres east and north of the camera.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Geod

from riverlens.core.boxes import Array

KNOT_M_S = 1852 / 3600
_WGS84 = Geod(ellps="WGS84")


def wrap_deg(angle_deg: ArrayLike) -> Array:
    """The same angle in -180..180."""
    return (np.asarray(angle_deg) + 180.0) % 360.0 - 180.0


def unit_vector(bearing_deg: ArrayLike) -> Array:
    """East and north of one metre along a bearing: shape (..., 2)."""
    bearing = np.radians(bearing_deg)
    return np.stack([np.sin(bearing), np.cos(bearing)], -1)


def bearing_of(east_north: Array) -> Array:
    """Degrees clockwise from north, -180..180, of points of shape (..., 2)."""
    return np.degrees(np.arctan2(east_north[..., 0], east_north[..., 1]))


@dataclass(frozen=True)
class Optics:
    """A camera's lens and its tilt: all that is needed to turn pixels into directions."""

    width: int
    height: int
    hfov_deg: float
    pitch_deg: float
    roll_deg: float = 0.0
    vfov_deg: float | None = None
    principal_point: tuple[float, float] = (0.5, 0.5)
    distortion: float = 0.0
    """Of the division model, which for a mild lens is close to OpenCV's k1. Negative is barrel."""

    @cached_property
    def focal_px(self) -> Array:
        """Across and down, at the middle of the picture."""
        half_angles = np.radians([self.hfov_deg, self.vfov_deg or self.hfov_deg]) / 2
        sizes = np.array([self.width, self.height if self.vfov_deg else self.width])
        return sizes / 2 / np.tan(half_angles) / self._bend(np.tan(half_angles) ** 2)

    @cached_property
    def _centre_px(self) -> Array:
        return np.multiply(self.principal_point, (self.width, self.height))

    @cached_property
    def _rotation(self) -> Array:
        """From (right, ahead, up) to the lens's (right, down, forward)."""
        pitch, roll = math.radians(self.pitch_deg), math.radians(self.roll_deg)
        tilted = np.array([[1, 0, 0], [0, math.sin(pitch), -math.cos(pitch)], [0, math.cos(pitch), math.sin(pitch)]])
        rolled = np.array([[math.cos(roll), math.sin(roll), 0], [-math.sin(roll), math.cos(roll), 0], [0, 0, 1]])
        return rolled @ tilted

    def _bend(self, squared: Array) -> Array:
        """The factor by which the lens scales a radius, in focal lengths, whose square this is."""
        return 2 / (1 + np.sqrt(np.maximum(1 - 4 * self.distortion * squared, 0)))

    def rays(self, pixels: ArrayLike) -> Array:
        """(right, ahead, up), shape (..., 3), of pixels of shape (..., 2)."""
        bent = (np.asarray(pixels, float) - self._centre_px) / self.focal_px
        return (
            bent @ self._rotation[:2] + (1 + self.distortion * np.square(bent).sum(-1))[..., None] * self._rotation[2]
        )

    def project(self, rays: Array) -> Array:
        """The reverse of `rays`. What is behind the camera lands far outside the picture."""
        right, down, forward = self._rotation @ rays.reshape(-1, 3).T
        depth = np.maximum(forward, 1e-3 * (abs(right) + abs(down) + abs(forward)))
        scale = self._bend((right * right + down * down) / (depth * depth)) / depth
        (focal_x, focal_y), (centre_x, centre_y) = self.focal_px, self._centre_px
        pixels = np.stack([right * scale * focal_x + centre_x, down * scale * focal_y + centre_y], -1)
        return pixels.reshape(*rays.shape[:-1], 2)

    def direction(self, pixels: ArrayLike) -> tuple[Array, Array]:
        """Azimuth and elevation in degrees of pixels of shape (..., 2)."""
        rays = self.rays(pixels)
        return bearing_of(rays), np.degrees(np.arctan2(rays[..., 2], np.hypot(rays[..., 0], rays[..., 1])))

    def pixel(self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Array:
        """Shape (..., 2)."""
        azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
        return self.project(np.stack([np.sin(azimuth), np.cos(azimuth), np.tan(elevation)], -1))

    def horizon_rows(self) -> tuple[float, float]:
        """Where the horizon meets the picture's left and right sides."""
        sides = self.direction([(0, self._centre_px[1]), (self.width, self._centre_px[1])])[0]
        left, right = self.pixel(sides, 0.0)[:, 1].tolist()
        return left, right


@dataclass(frozen=True)
class Pose:
    """Where a camera stands and which way it faces."""

    latitude: float
    longitude: float
    height_m: float
    heading_deg: float

    def to_plane(self, latitude: float, longitude: float) -> Array:
        bearing_deg, _, range_m = _WGS84.inv(self.longitude, self.latitude, longitude, latitude)
        return unit_vector(bearing_deg) * range_m

    def to_globe(self, east_north: Array) -> tuple[float, float]:
        """Latitude and longitude."""
        bearing_deg, range_m = float(bearing_of(east_north)), math.hypot(*east_north)
        longitude, latitude, _ = _WGS84.fwd(self.longitude, self.latitude, bearing_deg, range_m)
        return latitude, longitude

    def direction(self, east_north: Array) -> tuple[Array, Array]:
        """Azimuth and elevation in degrees of points on the water, of shape (..., 2)."""
        range_m = np.hypot(east_north[..., 0], east_north[..., 1])
        return wrap_deg(bearing_of(east_north) - self.heading_deg), -np.degrees(np.arctan2(self.height_m, range_m))
