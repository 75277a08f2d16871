"""The part of the picture where ships can be."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from riverlens.core.boxes import Box, Detection
from riverlens.core.geometry import Optics
from riverlens.core.site import Point, Zone

_HORIZON_SLACK = 0.08
"""Of the picture's height: the far water may lie this far above a rough pose's horizon."""
_HEADROOM = 0.12
"""Of the picture's height: ships stand above the water that they float on."""
_SHORE_SLACK = 0.008
_PITCH_SLACK = 0.05
_SMALL_BOAT_M, _LEAST_BOAT_PX = 4.0, 16
_MIN_HORIZON_WATER_FRACTION = 0.15
"""Of the picture's height, below the horizon. No camera is mounted to show less of the river that it watches."""
_MIN_POLYGON_AREA = 0.001
"""Of the picture's area: too little to hold a ship."""


def find_water_error(polygon: Sequence[Point] | None, optics: Optics | None) -> str | None:
    """Return a message if `polygon`, or without one the horizon of `optics`, leaves no water in the picture."""
    if polygon is not None:
        if cv2.contourArea(cv2.convexHull(np.array(polygon, np.float32))) < _MIN_POLYGON_AREA:
            return "global_camera.water encloses no water in the picture; draw it again"
    elif optics and min(optics.horizon_rows()) > (1 - _MIN_HORIZON_WATER_FRACTION) * optics.height:
        return (
            f"global_camera.pitch_deg = {optics.pitch_deg:.3g} leaves no water in the picture; "
            "a camera that looks down has a negative pitch"
        )
    return None


class Water:
    def __init__(
        self,
        polygon: Sequence[Point] | None,
        width: int,
        height: int,
        optics: Optics | None,
        zones: Sequence[Zone] = (),
    ) -> None:
        locks = (zone.points for zone in zones if zone.kind == "lock")
        self._locks = [np.multiply(points, (width, height)).astype(np.float32) for points in locks]
        if polygon is None:
            left, right = (row / height - _HORIZON_SLACK for row in optics.horizon_rows()) if optics else (0.0, 0.0)
            polygon = [(0, left), (1, right), (1, 1), (0, 1)]
        self.outline = (np.clip(polygon, 0, 1) * (width, height)).astype(np.float32)
        self._slack = _SHORE_SLACK * height
        rows = np.concatenate([self.outline, *self._locks])[:, 1]
        top, bottom = max(int(rows.min() - _HEADROOM * height), 0), min(math.ceil(rows.max() + 2 * self._slack), height)
        # The whole width, so that a box that touches the strip's side is known to be cut off.
        self.rows = slice(top, bottom)

    def far_rows(self, optics: Optics, height_m: float, search_width: int) -> int:
        """How many of `rows` hold water so far off that a small boat would be missed at that width."""
        focal_px = optics.focal_px[0]
        range_m = _SMALL_BOAT_M * focal_px * search_width / optics.width / _LEAST_BOAT_PX
        last_row = max(optics.horizon_rows()) + focal_px * height_m / range_m + _PITCH_SLACK * optics.height
        return max(round(last_row) - self.rows.start, round(_HEADROOM * optics.height))

    def afloat(self, found_in_rows: Sequence[Detection]) -> list[Detection]:
        """The detections whose waterline is on the water, in the whole picture's pixels."""
        moved = (Detection(ship.box.shifted(0, self.rows.start), ship.score) for ship in found_in_rows)
        return [ship for ship in moved if self.holds(ship.box)]

    def holds(self, box: Box) -> bool:
        return self.in_lock(box) or cv2.pointPolygonTest(self.outline, box.foot, True) >= -self._slack

    def in_lock(self, box: Box) -> bool:
        return any(cv2.pointPolygonTest(lock, box.foot, True) >= -self._slack for lock in self._locks)
