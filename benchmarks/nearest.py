"""The usual baseline: each box takes the MMSI of the nearest AIS position, projected into the picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from riverlens.core.boxes import Box
from riverlens.core.geometry import KNOT_M_S, unit_vector
from riverlens.core.reports import Heard
from riverlens.sim.labels import Label
from riverlens.tracking.camera import Camera

STALE_S = 120.0
MARGIN = 0.05
"""Of the picture's width: how far outside a box a point may lie."""


def nearest_point(
    camera: Camera, start: float, boxes: Mapping[int, Sequence[Box]], heard: Iterable[Heard]
) -> Iterator[Label]:
    """`boxes` are by second. Positions are reckoned from the last fix, and paired one to one."""
    fixes = [(time, report) for time, report, *_ in heard if report and report.fix and report.fix.latitude][::-1]
    latest = {}
    for second in sorted(boxes):
        now = start + second - camera.delay_s
        while fixes and fixes[-1][0] <= start + second:
            time, (_, mmsi, fix, _) = fixes.pop()
            velocity = unit_vector(fix.course_deg or 0.0) * (fix.speed_kn or 0.0) * KNOT_M_S
            latest[mmsi] = time, camera.pose.to_plane(fix.latitude, fix.longitude), velocity
        ships = {
            mmsi: at + velocity * (now - time) for mmsi, (time, at, velocity) in latest.items() if now - time < STALE_S
        }
        if not (ships and boxes[second]):
            continue
        pixels, sides = camera.pixels(np.array(list(ships.values()))), np.array(boxes[second])[:, None]
        outside = np.linalg.norm(pixels - pixels.clip(sides[..., :2], sides[..., 2:]), axis=-1)
        near = outside < MARGIN * camera.optics.width
        distance = np.linalg.norm(pixels - np.array([box.foot for box in boxes[second]])[:, None], axis=-1)
        for row, column in zip(*linear_sum_assignment(np.where(near, distance, 1e9)), strict=True):
            if near[row, column]:
                yield Label(second, list(ships)[column], boxes[second][row])
