"""Every AIS ship near the station, on the water's plane, in arrays so that thousands cost little."""

import math
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.geometry import KNOT_M_S, Pose, unit_vector
from riverlens.core.reports import Fix, Particulars

FORGET_S = 900.0
"""Moored ships report up to 12 minutes apart."""
UNDER_WAY_M_S = 0.4
GPS_ERROR_M = 4.0
LONGEST_PUSHER_M = 32.0
USUAL_SIZE_M = (50.0, 15.0, 4.0, 4.0)
"""From the antenna to bow, stern, port and starboard, for a ship that has not said."""

_FARTHEST_M = 12_000.0
_FIXES_KEPT, _FIX_GAP_S = 64, 4.0
"""Together they cover a track's history. Of fixes that are closer, the later is kept."""
_FIX_NOISE_M, _TURNING_M_S2 = 2.0, 0.02
"""These set how fast a fix's weight falls with its distance in time."""
_RECKONING_ERROR, _SWING_M_S, _UNKNOWN_SPEED_M_S = 0.1, 0.02, 2.0
"""A reckoned position's error: as a share of the run since the fix; at a mooring; and with no speed reported."""
SIGHT_M, FASTEST_M_S = 2500.0, 15.0
"""Bounds on how far off a hull can be recognised, and on how fast it can come."""
_NEVER = -1e9
_TIME, _PLACE, _VELOCITY, _DRIFT = 0, slice(1, 3), slice(3, 5), 5


@dataclass(frozen=True)
class Placed:
    """Ships × times. Vectors are east and north."""

    antenna: Array
    velocity: Array
    bow: Array
    """A unit vector."""
    error_m: Array
    age_s: Array
    """From the nearest fix."""
    size_m: Array
    """Ships × 1 × 4, as USUAL_SIZE_M."""
    length_m: Array
    """For each ship; NaN if it is not declared."""
    sized: Array
    """For each ship: its size and antenna position are declared, and the way that it lies is known."""

    @property
    def may_push(self) -> Array:
        """For each ship: it is short enough to be a pusher, whose barges may not be declared."""
        return self.sized & (self.size_m[:, 0, :2].sum(1) <= LONGEST_PUSHER_M)

    @property
    def speed_m_s(self) -> Array:
        return np.hypot(self.velocity[..., 0], self.velocity[..., 1])


class Fleet:
    def __init__(self, pose: Pose) -> None:
        self.slots: dict[int, int] = {}
        """Each ship's row in the arrays, by MMSI."""
        self.mmsis = np.zeros(0, int)
        self.unconfirmed: set[int] = set()
        """The MMSIs whose position rests on a single report."""
        self._lengths_m = np.zeros(0)
        self._pose, self._free = pose, list[int]()
        self._fixes, self._latest = np.zeros((0, _FIXES_KEPT, 6)), np.zeros((0, 6))
        self._newest, self._headings_deg, self._sizes_m = np.zeros(0, int), np.zeros(0), np.zeros((0, 4))

    def move_origin(self, pose: Pose) -> None:
        """The camera's place has been corrected. The ships keep theirs on the globe."""
        offset, self._pose = pose.to_plane(self._pose.latitude, self._pose.longitude), pose
        self._fixes[..., _PLACE] += offset
        self._latest[..., _PLACE] += offset

    def add(self, mmsi: int, time: float, fix: Fix, ship: Particulars) -> None:
        point = self._pose.to_plane(fix.latitude or 0.0, fix.longitude or 0.0)
        if math.hypot(*point) > _FARTHEST_M:
            return
        if (slot := self.slots.get(mmsi)) is None:
            slot = self._claim(mmsi)
            self.describe(mmsi, ship)
            self.unconfirmed.add(mmsi)
        else:
            self.unconfirmed.discard(mmsi)
        speed_m_s, before = (fix.speed_kn or 0.0) * KNOT_M_S, self._latest[slot]
        if fix.speed_kn is not None and (fix.course_deg is not None or speed_m_s < UNDER_WAY_M_S):
            velocity = unit_vector(fix.course_deg or 0.0) * speed_m_s * (speed_m_s > UNDER_WAY_M_S / 2)
            drift_m_s = _SWING_M_S + _RECKONING_ERROR * speed_m_s
        elif time - before[_TIME] < 1:
            return
        else:
            velocity, drift_m_s = (point - before[_PLACE]) / (time - before[_TIME]), _UNKNOWN_SPEED_M_S
        if time - self._fixes[slot, self._newest[slot] - 1, _TIME] >= 2 * _FIX_GAP_S or time < before[_TIME]:
            self._newest[slot] = (self._newest[slot] + 1) % _FIXES_KEPT
        self._fixes[slot, self._newest[slot]] = self._latest[slot] = time, *point, *velocity, drift_m_s
        self._headings_deg[slot] = math.nan if fix.heading_deg is None else fix.heading_deg

    def describe(self, mmsi: int, ship: Particulars) -> None:
        if (slot := self.slots.get(mmsi)) is None:
            return
        length_m, beam_m, along_m, across_m = ship.get_hull_geometry()
        half_beam_m = beam_m / 2 if beam_m else USUAL_SIZE_M[2]
        self._sizes_m[slot] = (*along_m, *(across_m or (half_beam_m, half_beam_m))) if along_m else math.nan
        self._lengths_m[slot] = length_m or math.nan

    def forget(self, mmsi: int) -> None:
        if (slot := self.slots.pop(mmsi, None)) is not None:
            self._free.append(slot)
            self.unconfirmed.discard(mmsi)
            self._latest[slot, _TIME] = _NEVER

    def reckon(self, time: float) -> tuple[Array, Array, Array]:
        """The rows in use, and for each its rough position and how far from that its hull may reach."""
        slots = np.flatnonzero(abs(time - self._latest[:, _TIME]) < FORGET_S)
        latest, sizes_m = self._latest.take(slots, 0), self._sizes_m.take(slots, 0)
        age_s = time - latest[:, _TIME]
        declared_m = np.where(np.isnan(sizes_m[:, 0]), self._lengths_m[slots], np.maximum(sizes_m[:, 0], sizes_m[:, 1]))
        hull_m = np.fmax(declared_m, 2 * sum(USUAL_SIZE_M[:2]))
        reach_m = hull_m + 3 * (GPS_ERROR_M + latest[:, _DRIFT] * abs(age_s))
        return slots, latest[:, _PLACE] + latest[:, _VELOCITY] * age_s[:, None], reach_m

    def out_of_reach(self, time: float) -> set[int]:
        """The ships that could not have come from their last fix into any camera's sight by then."""
        since_s, range_m = time - self._latest[:, _TIME], np.hypot(*self._latest[:, _PLACE].T)
        return set(self.mmsis[range_m > SIGHT_M + FASTEST_M_S * abs(since_s)].tolist())

    def at(self, slots: Array, times: Array) -> Placed:
        """`times` is ships × times. Each fix is reckoned to that time, and the nearer ones count for more."""
        fixes = self._fixes[slots]
        ages_s = times[:, :, None] - fixes[:, None, :, _TIME]
        weights = 1 / np.square(_FIX_NOISE_M**2 + np.square(_TURNING_M_S2 * ages_s * ages_s))
        weights /= weights.sum(2, keepdims=True)
        mean = weights @ fixes
        antenna, velocity = mean[..., _PLACE] + (weights * ages_s) @ fixes[..., _VELOCITY], mean[..., _VELOCITY]
        age_s, speed_m_s = abs(ages_s).min(2), np.hypot(velocity[..., :1], velocity[..., 1:])
        # Most river ships send no heading, and those that do are often wrong; under way, the course is better.
        under_way, headings_deg = speed_m_s > UNDER_WAY_M_S, self._headings_deg[slots, None]
        bow = np.where(under_way, velocity / speed_m_s.clip(1e-9), unit_vector(np.nan_to_num(headings_deg)))
        lies_known = under_way[:, -1] | ~np.isnan(headings_deg)
        sizes_m = self._sizes_m[slots]
        lengths_m = self._lengths_m[slots]
        declared = ~np.isnan(sizes_m[:, :1])
        sizes_m = np.where(lies_known, np.where(declared, sizes_m, USUAL_SIZE_M), USUAL_SIZE_M[2])
        error_m = GPS_ERROR_M + mean[..., _DRIFT] * age_s
        return Placed(
            antenna, velocity, bow, error_m, age_s, sizes_m[:, None], lengths_m, (declared & lies_known)[:, 0]
        )

    def _claim(self, mmsi: int) -> int:
        if not self._free:
            self._free = list(range(len(self.mmsis), 2 * len(self.mmsis) + 16))
            self.mmsis, self._fixes, self._latest, self._newest, self._headings_deg, self._sizes_m = (
                np.concatenate([column, np.zeros((len(self._free), *column.shape[1:]), column.dtype)])
                for column in (self.mmsis, self._fixes, self._latest, self._newest, self._headings_deg, self._sizes_m)
            )
            self._lengths_m = np.append(self._lengths_m, np.zeros(len(self._free)))
            self._latest[self._free, _TIME] = _NEVER
        slot = self.slots[mmsi] = self._free.pop()
        self.mmsis[slot], self._fixes[slot] = mmsi, 0.0
        self._fixes[slot, :, _TIME] = _NEVER
        return slot
