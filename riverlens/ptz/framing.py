"""Where to point, and how far to zoom in, for a part of a ship."""

import math
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.head import Aim, Position
from riverlens.ptz.mapping import HeadMapping, magnification, magnified
from riverlens.ptz.no_look import NoLook
from riverlens.ptz.subjects import LEAST_PX

GOOD_FILL = 0.6, 0.95
"""Of the close-up's width."""
_FILL, _LEAST_FILL, _MOST_HEIGHT = 0.76, 0.7, 0.92
_FINDING_FILL = 0.35
"""After a miss, so that the ship is found and the aim corrected."""
_IN_FRAME_S = 1.0
"""The head waits, still, while the ship crosses the frame, which must take this long."""
_MOST_FRAMES_S = 0.21
"""Frame widths a second: at 1/250 s, 1.6 of 1920 pixels."""
_AIM_SIGMAS = 2.0
_EDGE = 0.045
"""Of the frame's height, between a ship and the edge, when the frame must dodge a no-look zone."""


@dataclass(frozen=True)
class Framing:
    mapping: HeadMapping
    corrections: Corrections
    no_look: NoLook

    @property
    def size(self) -> tuple[int, int]:
        return self.mapping.wide.width, self.mapping.wide.height

    @property
    def widest_px(self) -> float:
        """How much of the global picture the local camera takes in at zoom 0."""
        return 2 * math.tan(math.radians(self.mapping.lens.hfov_deg / 2)) * float(self.mapping.wide.focal_px[0])

    def in_frame(self, aim: Aim, box: Box, speed: float) -> Box:
        """In fractions of the local picture. `speed` is the box's, in pixels a second."""
        return self.mapping.local_box(aim, self.corrections.shifted(self.mapping, box, speed))

    def position(self, box: Box, speed: float, whole: bool, finding: bool = False) -> Position | None:
        """None if the head cannot, or may not, look there."""
        if min(box.width, box.height) < LEAST_PX:
            return None
        mapping, shifted = self.mapping, self.corrections.shifted(self.mapping, box, speed)
        azimuths, elevations = mapping.wide.direction(np.reshape(shifted, (2, 2)))
        middle = mapping.wide.pixel(azimuths.mean(), elevations.mean())
        wide = mapping.aim_at((middle[0], middle[1]), mapping.lens.hfov_deg)
        there = mapping.local_box(wide, shifted)
        slack = _IN_FRAME_S * abs(speed) + 2 * _AIM_SIGMAS * self.corrections.doubt_px(mapping, box, speed)
        fill = min(_FILL, box.width / (box.width + slack), _MOST_FRAMES_S * box.width / max(abs(speed), 1e-6))
        fill = _FINDING_FILL if finding else max(fill, _LEAST_FILL * whole)
        hfov_deg = magnified(wide.hfov_deg, max(min(fill / there.width, _MOST_HEIGHT / there.height), 1.0))
        hfov_deg = max(hfov_deg, mapping.hfov_deg(1.0))
        aim = mapping.aim_at((middle[0], middle[1]), hfov_deg)
        spare_deg = (0.5 - _EDGE - there.height * magnification(wide.hfov_deg, hfov_deg) / 2) * hfov_deg / self._aspect
        for lift in (0, -1, 1) if self.no_look else (0,):
            position = mapping.position_for(aim._replace(elevation_deg=aim.elevation_deg + lift * spare_deg))
            reached = mapping.aim_of(position)
            if is_inside(mapping.local_box(reached, shifted), (1 - GOOD_FILL[1]) / 2) and self.allows(reached):
                return position
        return None

    def is_at_full_zoom(self, position: Position) -> bool:
        """Whether the ship cannot be made larger in the frame, as is always so with a fixed lens."""
        return position.zoom >= 1 or not self.mapping.has_zoom

    def allows(self, aim: Aim) -> bool:
        """With room for the mapping's error on every side."""
        if not self.no_look:
            return True
        footprint = self.get_padded_footprint(aim)
        # A head that has been knocked looks elsewhere than its mapping says, by what the corrections have learned.
        offset_px = self.corrections.means[:, 0] * self.size[0]
        return self.no_look.allows(footprint, self.size) and self.no_look.allows(footprint - offset_px, self.size)

    def get_padded_footprint(self, aim: Aim) -> Array:
        """Return the local frame's outline in global pixels, shape (6, 2), widened by the mapping's error."""
        return self.mapping.footprint(aim._replace(hfov_deg=aim.hfov_deg + 2 * self.mapping.error_deg * self._aspect))

    @property
    def _aspect(self) -> float:
        return self.mapping.lens.width / self.mapping.lens.height


def is_inside(box: Box, margin: float = 0.0) -> bool:
    """Of a box in fractions of the local picture."""
    return min(box.left, box.top) >= margin and max(box.right, box.bottom) <= 1 - margin


def fills(box: Box) -> bool:
    """Of a box in fractions of the local picture. A ship seen end-on fills the height instead."""
    return box.width <= GOOD_FILL[1] and (box.width >= GOOD_FILL[0] + 0.02 or box.height >= GOOD_FILL[0])
