"""Notices from the scenery that the camera has been turned, without waiting for a ship."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from riverlens.core.boxes import Array, Box, Image

EVERY_S = 2.0
_WIDTH = 320
_LEAST_SHIFT_PX = 1.5
"""At that width: about 0.3° of a 60° lens. A pole sways by less."""
_SAME_SHIFT_PX = 0.3
_LEAST_RESPONSE = 0.1
"""Of the phase correlation. Below it the two pictures have nothing in common: fog, night, or a change of light."""
_LOOKS_TO_BELIEVE = 4
_RENEW_S = 60.0


class Steadiness:
    def __init__(self) -> None:
        self._reference: tuple[float, Array] | None = None
        self._shift, self._looks = (0.0, 0.0), 0
        self.is_disturbed = False
        """The last look was the first to find the picture shifted, or unlike the reference."""
        self._was_correlated = False

    def look(self, time: float, image: Image, ships: Iterable[Box]) -> tuple[float, float] | None:
        """Once after each move: how many pixels the picture has shifted to the right and down."""
        scale = _WIDTH / image.shape[1]
        step = max(int(1 / scale) // 2, 1)
        small = cv2.resize(
            image[::step, ::step, 1], (_WIDTH, round(image.shape[0] * scale)), interpolation=cv2.INTER_AREA
        )
        detail = small.astype(np.float32) - cv2.blur(small, (5, 5))
        for box in ships:
            left, top, right, bottom = (max(round(edge * scale), 0) for edge in box.grown(0.1))
            detail[top:bottom, left:right] = 0
        if self._reference is None:
            self._reference = time, detail
        shift, response = cv2.phaseCorrelate(self._reference[1].copy(), detail.copy())
        # A bump is sudden and then stays. Clouds, water and an untracked hull creep, or go on moving.
        change, self._shift = math.dist(shift, self._shift), (shift[0], shift[1])
        shifted = response > _LEAST_RESPONSE and math.hypot(*shift) > _LEAST_SHIFT_PX
        stays = self._looks > 0 and change < _SAME_SHIFT_PX
        self._looks = shifted * (self._looks + 1 if stays else int(change > _LEAST_SHIFT_PX - _SAME_SHIFT_PX))
        is_correlated = response > _LEAST_RESPONSE
        self.is_disturbed = self._looks == 1 or (self._was_correlated and not is_correlated)
        self._was_correlated = is_correlated
        moved = self._looks >= _LOOKS_TO_BELIEVE
        if moved or time - self._reference[0] > _RENEW_S * (2 if self._looks else 1):
            self._reference, self._shift, self._looks = (time, detail), (0.0, 0.0), 0
        return (shift[0] / scale, shift[1] / scale) if moved else None
