"""Whether a transmitting ship that has no usable position in view could be an unlinked hull.

The linker rules ships out by dead reckoning from their accepted positions. This module covers the ships for which that
is not enough: their positions are overdue, not available or rejected, or belong to a second transmitter.
"""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from riverlens.core.geometry import KNOT_M_S, Pose
from riverlens.core.reports import LONGEST_INLAND_HULL_M, Particulars
from riverlens.tracking.fleet import LONGEST_PUSHER_M
from riverlens.tracking.position_filter import PositionFilter, Trajectory, compute_offset_m

SLOW_M_S = 3 * KNOT_M_S
"""Below this speed a transponder may report only every 3 minutes."""
SLOW_OVERDUE_S = 400.0
"""Two such intervals, with a margin."""
_OVERDUE_S = 45.0
"""Above `SLOW_M_S`, a transponder reports at least every 30 s."""
_MIN_UNUSABLE_S = 15.0
"""For this long after an accepted position, dead reckoning covers a report that is unusable."""
_ALTERNATIVE_TIMEOUT_S = 200.0
"""One reporting interval of a slow ship, with a margin."""
_HULL_MARGIN_M = 250.0
"""Distance from an antenna to the far end of a convoy."""
_RANGE_ERROR_FRACTION = 0.3
"""Error of a hull's range, which comes from its waterline."""
_MAX_SPEED_FACTOR = 1.5
_MIN_SPEED_FACTOR = 0.5
"""Bounds on a ship's mean speed since its last report, as multiples of the reported speed."""
_MIN_SPEED_BOUND_M_S = 5.0
"""The mean speed that a slow or resting ship may have reached."""
_MIN_APPROACH_COSINE = -0.5
"""A ship that heads over 120 degrees away from the hull is leaving, whatever the bends."""
_MAX_LENGTH_RATIO = 2.0
"""Measured and declared lengths that differ by more than this factor belong to different hulls."""


class Doubt(IntEnum):
    NONE = 0
    REPORT_EXPECTED = 1
    """A ship is unlikely to be the hull, and its next report will settle that."""
    POSSIBLE = 2
    """A ship could be the hull."""


@dataclass
class AisShipState:
    static_data: Particulars
    last_message_time: float
    positions: PositionFilter = field(default_factory=PositionFilter)
    last_unusable_time: float = -math.inf
    """Of the last position report that was not available, coarse, repeated or rejected."""


@dataclass(frozen=True)
class UnlinkedHull:
    pose: Pose
    """The camera's."""
    offset_m: complex
    """From the camera, on the axes of `compute_offset_m`."""
    speed_m_s: float
    started: float
    """When it came into view."""

    def compute_offset_from_m(self, trajectory: Trajectory) -> complex:
        return self.offset_m - compute_offset_m(self.pose, trajectory.latest.fix)

    def is_reachable_from(self, trajectory: Trajectory, time: float) -> bool:
        max_speed_m_s = max(_MAX_SPEED_FACTOR * abs(trajectory.velocity_m_s or 0), _MIN_SPEED_BOUND_M_S)
        margin_m = _HULL_MARGIN_M + _RANGE_ERROR_FRACTION * abs(self.offset_m)
        return abs(self.compute_offset_from_m(trajectory)) < margin_m + max_speed_m_s * (time - trajectory.latest.time)


def is_length_compatible(static_data: Particulars, measured_m: float | None) -> bool:
    """Return False only if `static_data` declares a single hull whose length is far from `measured_m`.

    A moored ship with a failed GPS can send static data for days, which must not excuse every small craft.
    """
    declared_m = static_data.length_m
    if not (declared_m and measured_m and LONGEST_PUSHER_M < declared_m <= LONGEST_INLAND_HULL_M):
        return True
    return 1 / _MAX_LENGTH_RATIO < measured_m / declared_m < _MAX_LENGTH_RATIO


def assess_ship(ship: AisShipState, has_passage: bool, hull: UnlinkedHull, time: float) -> Doubt:
    """Return whether `ship` could be `hull`. `has_passage` says that its MMSI is linked to another hull."""
    selected = ship.positions.selected
    for alternative in ship.positions.alternatives:
        is_refuted = selected and not alternative.is_confirmed and selected.latest.time > alternative.latest.time
        is_recent = time - alternative.latest.time < _ALTERNATIVE_TIMEOUT_S
        if is_recent and not is_refuted and hull.is_reachable_from(alternative, time):
            return Doubt.POSSIBLE
    if selected is None or has_passage:
        return Doubt.NONE
    if selected.latest.time < hull.started and hull.is_reachable_from(selected, time):
        return _assess_last_position(ship, selected, hull, time)
    is_first_report = not selected.is_confirmed and time - selected.latest.time < _OVERDUE_S
    return Doubt.REPORT_EXPECTED if is_first_report else Doubt.NONE


def _assess_last_position(ship: AisShipState, selected: Trajectory, hull: UnlinkedHull, time: float) -> Doubt:
    """Assess a ship within reach of `hull` whose last accepted position is from before the hull came into view."""
    fix_time = selected.latest.time
    age_s = time - fix_time
    velocity_m_s = selected.velocity_m_s or 0j
    speed_m_s = abs(velocity_m_s)
    if ship.last_unusable_time - fix_time > _MIN_UNUSABLE_S:
        return Doubt.POSSIBLE
    if speed_m_s < SLOW_M_S:
        # At the speed of a faster hull, this ship should have reported by now.
        return Doubt.POSSIBLE if hull.speed_m_s < SLOW_M_S or age_s > SLOW_OVERDUE_S else Doubt.REPORT_EXPECTED
    if age_s < _OVERDUE_S:
        return Doubt.NONE
    offset_m = hull.compute_offset_from_m(selected)
    is_approaching = (offset_m / velocity_m_s).real * speed_m_s > _MIN_APPROACH_COSINE * abs(offset_m)
    has_passed = _MIN_SPEED_FACTOR * speed_m_s * age_s > abs(offset_m) + _HULL_MARGIN_M
    sends_only_static_data = ship.last_message_time - fix_time > _OVERDUE_S
    return Doubt.POSSIBLE if sends_only_static_data or (is_approaching and not has_passed) else Doubt.NONE
