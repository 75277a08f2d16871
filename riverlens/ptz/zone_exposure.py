"""Decides from the head's reported positions which of its frames may show a no-look zone."""

import itertools
import math
from collections import deque
from functools import lru_cache

import cv2
import numpy as np

from riverlens.ptz.framing import Framing
from riverlens.ptz.head import Aim, Position

_TRAVEL_FACTOR = 1.5
"""A move may take this much longer than the mapping's timing says."""
_TIME_MARGIN_S = 0.5
"""For the polling interval, and the error of a frame's timestamp."""
_MAX_SAMPLE_GAP_S = 2.0
"""In a longer gap between two positions, the head may have gone anywhere and returned."""
_AZIMUTH_STEP_DEG = 5.0
"""Between the footprints that outline a move."""
_MAX_SAMPLE_COUNT = 400
"""100 s of positions."""


class ZoneExposure:
    """One thread may add positions while another asks about frames."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._samples = deque[tuple[float, Position]](maxlen=_MAX_SAMPLE_COUNT)
        self._crosses_zone = lru_cache(_MAX_SAMPLE_COUNT)(self._compute_crosses_zone)

    @property
    def lookahead_s(self) -> float:
        """How old a frame must be to be judged. Some heads report a move only when it has ended."""
        return _TRAVEL_FACTOR * self._framing.mapping.timing.travel_s(180.0, 1.0) + _TIME_MARGIN_S

    def add_position(self, timestamp: float, position: Position) -> None:
        self._samples.append((timestamp, position))

    def may_show_zone(self, frame_time: float) -> bool:
        """Return False only if the positions around `frame_time` show the head clear of every zone."""
        samples = self._samples.copy()
        latency_s = self._framing.mapping.timing.delay_s + _TIME_MARGIN_S
        if not samples or samples[0][0] > frame_time - latency_s or samples[-1][0] < frame_time + self.lookahead_s:
            return True
        for (start_time, start), (end_time, end) in itertools.pairwise(samples):
            travel_s = 0.0 if start == end else self._estimate_travel_s(start, end)
            # The head may report its old position until it arrives, or its target as soon as it sets out.
            first_time = min(start_time, end_time - travel_s) - _TIME_MARGIN_S
            last_time = max(end_time, start_time + travel_s) + latency_s
            is_gap = end_time - start_time > _MAX_SAMPLE_GAP_S
            if first_time <= frame_time <= last_time and (is_gap or self._crosses_zone(start, end)):
                return True
        return False

    def _estimate_travel_s(self, start: Position, end: Position) -> float:
        mapping = self._framing.mapping
        turn_deg = max(abs(angle_deg) for angle_deg in mapping.way_deg(start, end))
        return _TRAVEL_FACTOR * mapping.timing.travel_s(turn_deg, end.zoom - start.zoom)

    def _compute_crosses_zone(self, start: Position, end: Position) -> bool:
        """The axes move independently, so test every pan and tilt between the two, at the wider zoom."""
        framing = self._framing
        mapping = framing.mapping
        start_aim = mapping.aim_of(start)
        end_aim = mapping.aim_of(end)
        pan_deg, _ = mapping.way_deg(start, end)
        step_count = math.ceil(abs(pan_deg) / _AZIMUTH_STEP_DEG) + 1
        footprints = [
            framing.get_padded_footprint(Aim(azimuth_deg, elevation_deg, max(start_aim.hfov_deg, end_aim.hfov_deg)))
            for azimuth_deg in (start_aim.azimuth_deg + np.linspace(0, pan_deg, step_count)).tolist()
            for elevation_deg in (start_aim.elevation_deg, end_aim.elevation_deg)
        ]
        points_px = np.clip(np.concatenate(footprints), 0, framing.size).astype(np.float32)
        return not framing.no_look.allows(np.asarray(cv2.convexHull(points_px), float).reshape(-1, 2), framing.size)
