"""Homographies that describe a turn or zoom of the global camera. Points are in fractions of the picture."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from riverlens.core.boxes import Array, Box
from riverlens.tracking.camera import Camera

_PROBE_POINTS = np.array([(x, y) for x in (0.1, 0.5, 0.9) for y in (0.25, 0.5, 0.75)])
_MIN_DEPTH = 0.05
"""A point that would lie behind the camera is put far outside the picture instead."""
_INITIAL_FOCAL_LENGTH = 0.9
"""In widths of the picture: a 58° lens. The fit refines it, so no pose is needed."""
_FEATURE_ERROR = 0.001
"""Of the picture's width: the standard deviation of a matched feature's position."""


def transform_points(homography: Array, points: ArrayLike) -> Array:
    """Apply a 3×3 `homography` to `points` of shape (N, 2)."""
    projected = np.asarray(points, float) @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / np.maximum(projected[:, 2:], _MIN_DEPTH)


def transform_box(homography: Array, size: tuple[int, int], box: Box) -> Box:
    """Apply `homography` to the corners of `box`, which is in pixels of a picture of that `size`."""
    return Box(*(transform_points(homography, np.reshape(box, (2, 2)) / size) * size).ravel().tolist())


def measure_distances(first: Array, second: Array, aspect_ratio: float) -> Array:
    """Return the distances between corresponding points of shape (N, 2), in widths of the picture."""
    return np.hypot(*((first - second) / (1, aspect_ratio)).T)


def measure_displacement(homography: Array, aspect_ratio: float) -> float:
    """Return how far `homography` moves any part of the picture, in widths of the picture."""
    return float(measure_distances(transform_points(homography, _PROBE_POINTS), _PROBE_POINTS, aspect_ratio).max())


def fit_camera_move(before: Array, after: Array, aspect_ratio: float) -> Array:
    """Return the rotation and zoom that take the points `before` to `after`, both of shape (N, 2).

    A free homography would be undetermined, since the features lie along the far bank.
    """

    def build_intrinsics(log_focal: float) -> Array:
        focal_length = _INITIAL_FOCAL_LENGTH * math.exp(log_focal)
        return np.array([[focal_length, 0, 0.5], [0, focal_length * aspect_ratio, 0.5], [0, 0, 1]])

    def build_homography(parameters: Array) -> Array:
        log_focal, log_zoom = parameters[3:]
        rotation = Rotation.from_rotvec(parameters[:3]).as_matrix()
        return build_intrinsics(log_focal + log_zoom) @ rotation @ np.linalg.inv(build_intrinsics(log_focal))

    def compute_residuals(parameters: Array) -> Array:
        errors = (transform_points(build_homography(parameters), before) - after) / (1, aspect_ratio)
        return np.append(errors / _FEATURE_ERROR, parameters[3])

    right, down = np.median(after - before, axis=0) / (1, aspect_ratio) / _INITIAL_FOCAL_LENGTH
    fit = least_squares(compute_residuals, [-down, right, 0, 0, 0], loss="soft_l1", x_scale=[1, 1, 1, 100, 1])
    return build_homography(fit.x)


def compute_move_between(before: Camera, after: Camera) -> Array:
    """Return the homography from the picture of the camera `before` to that of `after`."""
    azimuths_deg, elevations_deg = before.optics.direction(_PROBE_POINTS * (before.optics.width, before.optics.height))
    pixels = after.optics.pixel(azimuths_deg + before.pose.heading_deg - after.pose.heading_deg, elevations_deg)
    return cv2.findHomography(_PROBE_POINTS, pixels / (after.optics.width, after.optics.height))[0]
