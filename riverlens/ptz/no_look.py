"""The parts of the view, such as homes on the far bank, that the local camera must not show."""

from collections.abc import Sequence

import cv2
import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.site import Zone

_MASK_PX = 640, 360
_MARGIN_PX = 3
"""Of the mask, about 0.3° of a 60° lens: for errors of aim."""


def get_no_look_zones(zones: Sequence[Zone]) -> list[Zone]:
    return [zone for zone in zones if zone.kind == "no_look"]


class NoLook:
    def __init__(self, zones: Sequence[Zone]) -> None:
        self._mask = np.zeros(_MASK_PX[::-1], np.uint8)
        for zone in zones:
            if zone.kind == "no_look":
                corners = [np.multiply(zone.points, _MASK_PX).round().astype(np.int32)]
                cv2.polylines(cv2.fillPoly(self._mask, corners, (1,)), corners, True, (1,), 2 * _MARGIN_PX)
        self._any = bool(self._mask.any())

    def __bool__(self) -> bool:
        return self._any

    def allows(self, outline: Array, size: tuple[int, int]) -> bool:
        """`outline` is in pixels of a global picture of that size. A zone that touches its edge goes on beyond it."""
        corners = np.clip(outline / size * _MASK_PX, 0, np.subtract(_MASK_PX, 1)).round().astype(np.int32)
        return not (cv2.fillPoly(np.zeros_like(self._mask), [corners], (1,)) & self._mask).any()
