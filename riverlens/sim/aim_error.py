"""Holds a head's mapping against the truth, by aiming with it."""

import math

import numpy as np

from riverlens.core.boxes import Box
from riverlens.ptz.corrections import Corrections
from riverlens.ptz.mapping import HeadMapping
from riverlens.sim.virtual import VirtualRiver

_ACROSS = -0.42, 0.2, -0.1, 0.42, 0.0, -0.25
"""Shares of the global camera's field of view, in an order that turns the head both ways."""
_HFOV_DEG = 8.0


def aim_error_deg(
    virtual: VirtualRiver, mapping: HeadMapping, ahead_m: float, corrections: Corrections | None = None
) -> float:
    """RMS, over points on the water that far ahead. Those in the gap between a head's end stops are left out."""
    head, wide, errors = virtual.head, virtual.view, []
    last = head.position()
    for share in _ACROSS:
        point = np.array([ahead_m * math.tan(math.radians(share * wide.optics.hfov_deg)), ahead_m, -wide.height_m])
        spot = Box(*2 * wide.optics.project(point).tolist())
        spot = corrections.shifted(mapping, spot, 0.0) if corrections else spot
        position = mapping.position_for(mapping.aim_at(spot.centre, _HFOV_DEG))
        head.move(mapping.order_for(last, position))
        virtual.time, last = virtual.time + mapping.ready_s(last, position) + 1, position
        view = virtual.lens.view(virtual.time)
        pixel = view.optics.project(view.turned(point - head.build.offset_m, wide.heading_deg))
        if abs(position.pan) < 1:
            errors.append(math.dist(pixel, np.divide(virtual.lens.size, 2)) / view.optics.focal_px[0])
    return math.degrees(math.sqrt(np.mean(np.square(errors))))
