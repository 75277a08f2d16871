"""Fits a camera to fixed points whose places are known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.tracking.camera import Camera
from riverlens.tracking.fitting import Fit, fit

_OWN_ERRORS_M = np.array([1.5, 1.5, 0.3])
"""East, north and up, of a point that is read from an aerial photo."""
_CLICK_ERROR = 0.0015
"""Of the picture's width."""


class Landmark(NamedTuple):
    x: float
    y: float
    latitude: float
    longitude: float
    height_m: float
    """Above the water."""


def fit_landmarks(given: Camera, landmarks: Sequence[Landmark]) -> tuple[Fit, Array]:
    """Also their places on the plane."""
    table = np.array(landmarks)
    places = np.array([given.pose.to_plane(item.latitude, item.longitude) for item in landmarks])

    def misses(camera: Camera, own: Array) -> Array:
        own = own * _OWN_ERRORS_M
        shown = camera.pixels(places + own[:, :2], table[:, 4] + own[:, 2])
        return (shown - table[:, :2]) / (_CLICK_ERROR * given.optics.width)

    return fit(given, misses, len(landmarks), len(_OWN_ERRORS_M)), places
