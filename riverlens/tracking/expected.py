"""Where in the picture AIS says that ships are."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.fleet import UNDER_WAY_M_S, Fleet

_USUAL_HEIGHT_M = 7.0
_STALE_S = 120.0
"""A ship under way that has not reported for this long could be anywhere."""
_LEAST_PX_PER_M = 0.7
"""Until the station knows how far it sees, it answers for ships down to this scale."""
_SHIPS_TO_KNOW_RANGE, _RANGE_MARGIN = 10, 1.6


@dataclass(frozen=True)
class Expected:
    box: Box
    """It may lie beyond the picture."""
    velocity_px: tuple[float, float]
    antenna_column: float
    antenna: Array

    velocity: Array
    sized: bool
    may_push: bool
    in_range: bool
    age_s: float
    """Of its nearest fix."""

    @property
    def under_way(self) -> bool:
        return bool(self.velocity @ self.velocity > UNDER_WAY_M_S**2)


def _sight_range_m(calibration: Calibration) -> float:
    """Farther off, AIS ships are on other water, or too small to see."""
    if calibration.ships >= _SHIPS_TO_KNOW_RANGE:
        return _RANGE_MARGIN * float(np.hypot(*calibration.places.T).max())
    return float(calibration.camera.optics.focal_px[0]) / _LEAST_PX_PER_M


def expect(time: float, fleet: Fleet, calibration: Calibration, wanted: Collection[int]) -> dict[int, Expected]:
    """By MMSI: the `wanted` ships, and those that at least two reports put under way in the picture."""
    camera, optics = calibration.camera, calibration.camera.optics
    slots, points, reach_m = fleet.reckon(time - camera.delay_s)
    right, ahead = camera.local(points).T
    near = (abs(right) - 2 * reach_m < ahead * np.tan(np.radians(optics.hfov_deg / 2))) & (ahead > 0)
    near &= np.hypot(right, ahead) < (range_m := _sight_range_m(calibration))
    slots = slots[near | np.isin(fleet.mmsis[slots], list(wanted), kind="sort")]
    if not len(slots):
        return {}
    ships = fleet.at(slots, np.full((len(slots), 1), time - camera.delay_s))
    now, soon = camera.waterline(np.stack([ships.antenna, ships.antenna + ships.velocity]), ships.bow, ships.size_m)[
        :, :, 0
    ]
    tops = now[:, 2] - _USUAL_HEIGHT_M * optics.focal_px[1] / camera.local(ships.antenna)[:, 0, 1].clip(_USUAL_HEIGHT_M)
    columns = camera.pixels(ships.antenna)[:, 0, 0]
    under_way = ships.speed_m_s[:, 0] > UNDER_WAY_M_S
    shown = under_way & (now[:, 1] > 0) & (now[:, 0] < optics.width) & (tops < optics.height)
    shown &= [mmsi not in fleet.unconfirmed for mmsi in fleet.mmsis[slots].tolist()]
    # Of the two ends, the one nearer the middle of the picture moves as the picture shows.
    end = abs(now[:, :2] - optics.width / 2).argmin(1)
    return {
        mmsi: Expected(
            Box(float(now[row, 0]), float(tops[row]), *now[row, 1:].tolist()),
            (float((soon - now)[row, end[row]]), float(soon[row, 2] - now[row, 2])),
            float(columns[row]),
            ships.antenna[row, 0],
            ships.velocity[row, 0],
            bool(ships.sized[row]),
            bool(ships.may_push[row]),
            bool(np.hypot(*ships.antenna[row, 0]) < range_m),
            float(ships.age_s[row, 0]),
        )
        for row, mmsi in enumerate(fleet.mmsis[slots].tolist())
        if (shown[row] or mmsi in wanted) and not (under_way[row] and ships.age_s[row, 0] > _STALE_S)
    }
