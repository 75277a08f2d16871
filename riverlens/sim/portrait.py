"""One ship alone, framed as a close-up would frame it."""

import math

from riverlens.core.boxes import Box, Image
from riverlens.core.geometry import Optics, bearing_of
from riverlens.sim.render import Placed, Scenery, View, true_box

_ROOM = 1.3
"""The picture's width, in the ship's lengths."""
_MIDDLE_HEIGHT_M, _TALLEST_M = 4.0, 26.0


def portrait(ship: Placed, scenery: Scenery, height_m: float, width_px: int) -> tuple[Image, Box]:
    """From a camera `height_m` above the water. Returns the picture and the ship's true box in it."""
    range_m, across_m = math.hypot(*ship.centre), _ROOM * ship.hull.length_m
    height_px = round(width_px * min((_TALLEST_M + 0.1 * across_m) / across_m, 1))
    hfov_deg = 2 * math.degrees(math.atan(across_m / 2 / range_m))
    optics = Optics(width_px, height_px, hfov_deg, -math.degrees((height_m - _MIDDLE_HEIGHT_M) / range_m))
    view = View(optics, float(bearing_of(ship.centre)), height_m)
    return scenery.picture(view, [ship]), true_box(ship, view) or Box(0, 0, width_px, height_px)
