"""Outlier rejection for the position reports of one MMSI.

A valid checksum does not make a report true, and two transponders can share an MMSI. Reports are therefore grouped
into trajectories that a ship could have sailed. Only the selected trajectory reaches the linker. A report that does not
fit it starts an alternative trajectory, which is selected, with all its reports, once further reports confirm it.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

from riverlens.core.geometry import KNOT_M_S, Pose
from riverlens.core.reports import Fix
from riverlens.tracking.fleet import FASTEST_M_S, UNDER_WAY_M_S

_METRES_PER_DEGREE = 111_195.0
_MAX_SPEED_KN = 60.0
"""No craft on a river is faster, so a higher value is read as not available."""
_POSITION_NOISE_M = 15.0
"""GPS noise between two reports. On the Seine, 99.9% of reports within 30 s are nearer than 13 m to the prediction."""
_TIMESTAMP_ERROR_S = 2.0
"""Reports are stamped on arrival, a varying time after the fix."""
_TURN_FRACTION = 0.2
"""Prediction error as a fraction of the distance sailed, for a turn of 90 degrees between two reports."""
_UNKNOWN_VELOCITY_ERROR_M_S = 1.0
"""Error of a velocity that is derived from positions."""
_DRIFT_M_S2 = 0.004
"""Growth of the prediction error with the squared interval: 130 m in 3 minutes."""
_MAX_DRIFT_IN_VIEW_M = 60.0
"""Limit of that term for a ship with an open passage, so that no single report after a long interval relocates it."""
_VELOCITY_NOISE_M_S = 0.5
_VELOCITY_CHANGE_FRACTION = 0.15
"""A velocity change under the noise plus this fraction of the speed is accepted without a check."""
_MAX_ACCELERATION_M_S2 = 0.5
_MIN_MANOEUVRE_FRACTION = 0.25
_MIN_ABRUPT_MANOEUVRE_FRACTION = 0.75
"""How much of a velocity change the position must show: normally, and above `_MAX_ACCELERATION_M_S2`."""
_MAX_HEADING_CHANGE_DEG = 20.0
"""A larger change is accepted when the next report repeats it."""
_OVERDUE_INTERVAL_COUNT = 3
_MAX_OVERDUE_S = 120.0
"""A trajectory is overdue after that many of its reporting intervals, or after this time."""
_CONFIRMATION_COUNT = 2
_CONFIRMATION_COUNT_IN_VIEW = 3
"""Reports that an alternative needs: normally, and when the selected trajectory has an open passage."""
_NEARER_FRACTION = 0.7
"""Of two live transmitters, the alternative is selected at this fraction of the other's range to the camera."""
_ALTERNATIVE_TIMEOUT_S = 400.0
"""Two reporting intervals of a ship at rest."""
_MAX_ALTERNATIVE_COUNT = 3
_MAX_FIX_COUNT = 64
"""A revision replaces the linker's history with these, so they cover the 4 minutes of a track at 4 s a report."""


def compute_offset_m(origin: Fix | Pose, target: Fix) -> complex:
    """Return the offset from `origin` to `target` as north + east * 1j, so that its phase is a bearing."""
    latitude = origin.latitude or 0.0
    east_deg = ((target.longitude or 0.0) - (origin.longitude or 0.0) + 180) % 360 - 180
    north_deg = (target.latitude or 0.0) - latitude
    return complex(north_deg, east_deg * math.cos(math.radians(latitude))) * _METRES_PER_DEGREE


def compute_velocity_m_s(fix: Fix) -> complex | None:
    """Return the reported velocity on the axes of `compute_offset_m`, or None if `fix` does not state it."""
    if fix.speed_kn is None:
        return None
    speed_m_s = fix.speed_kn * KNOT_M_S
    if fix.course_deg is None:
        return 0j if speed_m_s < UNDER_WAY_M_S else None
    return cmath.rect(speed_m_s, math.radians(fix.course_deg))


class TimedFix(NamedTuple):
    time: float
    fix: Fix


class FilterResult(NamedTuple):
    accepted: tuple[TimedFix, ...] = ()
    replaces_history: bool = False
    """Another trajectory was selected, or an earlier fix was revised, so the fixes accepted before are void."""


class Trajectory:
    """Reports that are consistent with one transmitter."""

    def __init__(self, time: float, fix: Fix, derived_velocity: complex | None) -> None:
        self.fixes = deque([TimedFix(time, fix)], maxlen=_MAX_FIX_COUNT)
        self._derived_velocity = derived_velocity
        self._unconfirmed_fix: Fix | None = None
        """The latest report as it was sent, if its velocity was replaced."""
        self._reported_heading_deg = fix.heading_deg

    @property
    def latest(self) -> TimedFix:
        return self.fixes[-1]

    @property
    def is_confirmed(self) -> bool:
        return len(self.fixes) >= _CONFIRMATION_COUNT

    @property
    def velocity_m_s(self) -> complex | None:
        reported = compute_velocity_m_s(self.latest.fix)
        return self._derived_velocity if reported is None else reported

    def is_overdue(self, time: float) -> bool:
        interval_s = self.latest.time - self.fixes[-2].time if self.is_confirmed else 0.0
        return time - self.latest.time >= min(_OVERDUE_INTERVAL_COUNT * interval_s, _MAX_OVERDUE_S)

    def is_repeated_by(self, time: float, fix: Fix) -> bool:
        """Return whether `fix` restates a position that the ship has since left: a late copy, or a frozen GPS."""
        speed_m_s = (fix.speed_kn or 0.0) * KNOT_M_S
        return speed_m_s > UNDER_WAY_M_S and any(
            earlier[:4] == fix[:4] and speed_m_s * (time - earlier_time) > _POSITION_NOISE_M
            for earlier_time, earlier in self.fixes
        )

    def compute_residual_m(self, time: float, fix: Fix) -> float:
        """Return the distance from `fix` to the nearest position that a known velocity predicts."""
        interval_s = time - self.latest.time
        offset_m = compute_offset_m(self.latest.fix, fix)
        previous = compute_velocity_m_s(self.latest.fix)
        current = compute_velocity_m_s(fix)
        velocities = [previous, current, self._derived_velocity]
        if previous is not None and current is not None:
            fraction = _compute_manoeuvre_fraction(offset_m, interval_s, previous, current)
            velocities.append(previous + fraction * (current - previous))
        return min(
            (abs(offset_m - velocity * interval_s) for velocity in velocities if velocity is not None),
            default=max(abs(offset_m) - FASTEST_M_S * abs(interval_s), 0.0),
        )

    def compute_tolerance_m(self, time: float, max_drift_m: float = math.inf) -> float:
        """Return the largest residual that a true report can have at `time`."""
        interval_s = abs(time - self.latest.time)
        speed_m_s = abs(self.velocity_m_s or 0)
        tolerance_m = _POSITION_NOISE_M + speed_m_s * (_TIMESTAMP_ERROR_S + _TURN_FRACTION * interval_s)
        if compute_velocity_m_s(self.latest.fix) is None:
            tolerance_m += _UNKNOWN_VELOCITY_ERROR_M_S * interval_s
        return tolerance_m + min(_DRIFT_M_S2 * interval_s**2, max_drift_m)

    def append_fix(self, time: float, fix: Fix) -> bool:
        """Append `fix`. An implausible velocity or heading keeps its previous value, for one report only.

        Returns whether the previous fix was revised, because `fix` confirms the velocity that it reported.
        """
        previous_time, previous = self.latest
        interval_s = time - previous_time
        unconfirmed = self._unconfirmed_fix
        self._unconfirmed_fix = None
        is_revised = False
        if unconfirmed:
            reported_error_m = _compute_prediction_error_m(unconfirmed, fix, interval_s)
            is_revised = reported_error_m < _compute_prediction_error_m(previous, fix, interval_s)
            if is_revised:
                self.fixes[-1] = TimedFix(previous_time, _replace_velocity(previous, unconfirmed))
        elif _is_velocity_outlier(previous, fix, interval_s):
            self._unconfirmed_fix = fix
            fix = _replace_velocity(fix, previous)
        heading_deg = fix.heading_deg
        if not any(
            _is_same_heading(heading_deg, known) for known in (previous.heading_deg, self._reported_heading_deg)
        ):
            fix = fix._replace(heading_deg=previous.heading_deg)
        self._reported_heading_deg = heading_deg
        self._derived_velocity = _derive_velocity_m_s(self.latest, time, fix)
        self.fixes.append(TimedFix(time, fix))
        return is_revised


def _replace_velocity(fix: Fix, source: Fix) -> Fix:
    return fix._replace(speed_kn=source.speed_kn, course_deg=source.course_deg)


def _compute_prediction_error_m(previous: Fix, fix: Fix, interval_s: float) -> float:
    """Return the distance from `fix` to where the velocity of `previous` leads in `interval_s`."""
    return abs(compute_offset_m(previous, fix) - (compute_velocity_m_s(previous) or 0) * interval_s)


def _derive_velocity_m_s(previous: TimedFix, time: float, fix: Fix) -> complex | None:
    """Return the mean velocity from `previous` to `fix`, or None if no ship can have had it."""
    offset_m = compute_offset_m(previous.fix, fix)
    interval_s = time - previous.time
    return offset_m / interval_s if abs(offset_m) < _MAX_SPEED_KN * KNOT_M_S * interval_s else None


def _compute_manoeuvre_fraction(offset_m: complex, interval_s: float, previous: complex, current: complex) -> float:
    """Return how much of the change from velocity `previous` to `current` the displacement shows, from 0 to 1."""
    change_m = (current - previous) * interval_s
    return min(max(((offset_m - previous * interval_s) / change_m).real, 0.0), 1.0) if change_m else 0.0


def _is_velocity_outlier(previous_fix: Fix, fix: Fix, interval_s: float) -> bool:
    """Return whether the velocity changes abruptly while the position continues as before."""
    previous = compute_velocity_m_s(previous_fix)
    current = compute_velocity_m_s(fix)
    if previous is None or current is None:
        return False
    change_m_s = abs(current - previous)
    if change_m_s < _VELOCITY_NOISE_M_S + _VELOCITY_CHANGE_FRACTION * abs(previous):
        return False
    offset_m = compute_offset_m(previous_fix, fix)
    is_abrupt = change_m_s > _MAX_ACCELERATION_M_S2 * interval_s
    min_fraction = _MIN_ABRUPT_MANOEUVRE_FRACTION if is_abrupt else _MIN_MANOEUVRE_FRACTION
    return _compute_manoeuvre_fraction(offset_m, interval_s, previous, current) < min_fraction


def _is_same_heading(first_deg: float | None, second_deg: float | None) -> bool:
    if first_deg is None or second_deg is None:
        return first_deg == second_deg
    return abs((first_deg - second_deg + 180) % 360 - 180) <= _MAX_HEADING_CHANGE_DEG


class PositionFilter:
    """The trajectories of one MMSI."""

    def __init__(self) -> None:
        self.selected: Trajectory | None = None
        self.alternatives: list[Trajectory] = []

    def filter_fix(self, time: float, fix: Fix, pose: Pose, has_passage: bool) -> FilterResult:
        """Return the fixes that become usable with `fix`, which must have a position.

        `pose` is the camera's. `has_passage` says that the MMSI has an open passage, which corroborates the selected
        trajectory.
        """
        if (fix.speed_kn or 0.0) > _MAX_SPEED_KN:
            fix = fix._replace(speed_kn=None)
        self.alternatives = [item for item in self.alternatives if time - item.latest.time < _ALTERNATIVE_TIMEOUT_S]
        if any(item.is_repeated_by(time, fix) for item in (self.selected, *self.alternatives) if item):
            return FilterResult()
        trajectory = self._find_trajectory(time, fix, has_passage)
        if trajectory:
            is_revised = trajectory.append_fix(time, fix)
            if is_revised and trajectory is self.selected:
                return FilterResult(tuple(trajectory.fixes), replaces_history=True)
        else:
            # The derived velocity lets a ship whose reported velocity is always wrong confirm a trajectory.
            previous = self.alternatives[-1].latest if self.alternatives else None
            trajectory = Trajectory(time, fix, _derive_velocity_m_s(previous, time, fix) if previous else None)
            self.alternatives.sort(key=lambda item: (item.is_confirmed, item.latest.time))
            self.alternatives = [*self.alternatives[1 - _MAX_ALTERNATIVE_COUNT :], trajectory]
        if trajectory is self.selected:
            return FilterResult((trajectory.latest,))
        if not self._should_select(trajectory, pose, has_passage):
            return FilterResult()
        self.alternatives.remove(trajectory)
        if self.selected:
            self.alternatives.append(self.selected)
        self.selected = trajectory
        return FilterResult(tuple(trajectory.fixes), replaces_history=True)

    def _find_trajectory(self, time: float, fix: Fix, has_passage: bool) -> Trajectory | None:
        tolerances_m = {item: item.compute_tolerance_m(time) for item in self.alternatives}
        if self.selected:
            max_drift_m = _MAX_DRIFT_IN_VIEW_M if has_passage else math.inf
            tolerances_m = {self.selected: self.selected.compute_tolerance_m(time, max_drift_m)} | tolerances_m
        residuals_m = {item: item.compute_residual_m(time, fix) for item in tolerances_m}
        if self.selected and residuals_m[self.selected] <= _POSITION_NOISE_M:
            return self.selected
        matches = (item for item, residual_m in residuals_m.items() if residual_m <= tolerances_m[item])
        return min(matches, key=residuals_m.__getitem__, default=None)

    def _should_select(self, alternative: Trajectory, pose: Pose, has_passage: bool) -> bool:
        selected = self.selected
        if selected is None:
            # Nothing contradicts a first report, unless a passage already says where the ship is.
            return alternative.is_confirmed or not has_passage
        time, fix = alternative.latest
        unopposed_count = sum(item.time > selected.latest.time for item in alternative.fixes)
        if has_passage:
            is_reachable = selected.compute_residual_m(time, fix) <= selected.compute_tolerance_m(time)
            return is_reachable and unopposed_count >= _CONFIRMATION_COUNT_IN_VIEW
        selected_range_m = abs(compute_offset_m(pose, selected.latest.fix))
        if abs(compute_offset_m(pose, fix)) < _NEARER_FRACTION * selected_range_m:
            return alternative.is_confirmed
        return unopposed_count >= _CONFIRMATION_COUNT and selected.is_overdue(time)

    def has_second_transmitter(self) -> bool:
        """Return whether reports that do not fit the selected trajectory have lately confirmed another."""
        return any(item.is_confirmed for item in self.alternatives)
