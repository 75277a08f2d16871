"""Tells a stream that repeats one picture from a river on which nothing moves."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.video.frames import Frame

_FINE_GRID = (96, 54)
_COARSE_GRID = (32, 18)
_COARSE_TOLERANCE = 2.0
"""Levels of 255. Re-encoding one picture at CRF 40 changes a coarse cell by 1.7, and calm real water by over 6."""
_FINE_TOLERANCE = 12.0
"""Levels of 255: above the coding noise of a fine cell, and below the contrast of a small boat."""
_SHIP_TOLERANCE = 3.0
"""Levels of 255, for fine cells on a moving ship, which may move by under a pixel between frames."""
_CAPTION_MARGIN_ROWS = 9
"""Of the fine grid: the top and bottom sixth, where cameras draw their clock."""
_CAPTION_ROWS = 6
"""Of the fine grid: the height of a line of large text."""
_NOISE_LEVEL = 0.05
"""Levels of 255 by which a coarse cell of a real scene changes between frames."""
_MIN_NOISY_FRACTION = 0.3
"""Of the coarse cells. A calm real river measures 0.4, and a synthetic scene with ships under 0.2."""
_MIN_NOISY_FRAME_COUNT = 5
"""Consecutive frames. A keyframe or a change of exposure changes one."""


class Freeze:
    def __init__(self, may_be_synthetic: bool = False) -> None:
        """A source that `may_be_synthetic`, and so quite still, is checked only once it has shown a sensor's noise."""
        self.since = -math.inf
        """When the picture last changed."""
        self._noisy_count = 0 if may_be_synthetic else _MIN_NOISY_FRAME_COUNT
        self._reference: Array | None = None
        self._previous: Array | None = None

    def reset(self) -> None:
        """Discard the reference image, after a change of the clock or of the image size."""
        self._reference = None

    def repeats(self, frame: Frame, moving_boxes: Iterable[Box] = ()) -> bool:
        """Return whether `frame` equals the image at `since`, apart from an on-screen clock."""
        cells = cv2.resize(frame.image[::2, ::2, 1].astype(np.float32), _FINE_GRID, interpolation=cv2.INTER_AREA)
        if self._has_sensor_noise(cells) and self._reference is not None and frame.time > self.since:
            grid_boxes = (np.multiply(box, _FINE_GRID * 2) / (frame.size * 2) for box in moving_boxes)
            if not _has_changed(cells - self._reference, grid_boxes):
                return True
        self._reference = cells
        self.since = frame.time
        return False

    def _has_sensor_noise(self, cells: Array) -> bool:
        if self._noisy_count < _MIN_NOISY_FRAME_COUNT and self._previous is not None:
            noisy_fraction = np.mean(_coarsen(cells - self._previous) > _NOISE_LEVEL)
            self._noisy_count = self._noisy_count + 1 if noisy_fraction > _MIN_NOISY_FRACTION else 0
        self._previous = cells
        return self._noisy_count >= _MIN_NOISY_FRAME_COUNT


def _coarsen(difference: Array) -> Array:
    return abs(cv2.resize(difference, _COARSE_GRID, interpolation=cv2.INTER_AREA))


def _has_changed(difference: Array, moving_boxes: Iterable[Array]) -> bool:
    """`difference` and `moving_boxes` are on the fine grid. The line of text that changed most is ignored."""
    for left, top, right, bottom in moving_boxes:
        on_ship = difference[max(int(top), 0) : math.ceil(bottom), max(int(left), 0) : math.ceil(right)]
        if abs(on_ship).max(initial=0) > _SHIP_TOLERANCE:
            return True
    for margin in difference[:_CAPTION_MARGIN_ROWS], difference[-_CAPTION_MARGIN_ROWS:]:
        first_row = np.convolve(np.square(margin).sum(1), np.ones(_CAPTION_ROWS), "valid").argmax()
        margin[first_row : first_row + _CAPTION_ROWS] = 0
    return bool(abs(difference).max() > _FINE_TOLERANCE or _coarsen(difference).max() > _COARSE_TOLERANCE)
