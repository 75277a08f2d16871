"""Turns the AIS positions from before a recording's first frame into reports that can be sent live.

A replay gives the station those positions with their original times. A live station dates a report by its arrival, so
`sim --recording` must send where each ship is at the time of sending.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from riverlens.core.geometry import KNOT_M_S, Pose, unit_vector
from riverlens.core.reports import Fix, Heard, Report
from riverlens.tracking.fleet import UNDER_WAY_M_S

_REPEAT_INTERVAL_S = 5.0
"""A station that starts after the simulator receives each ship within this time."""
_MAX_EXTRAPOLATION_S = 120.0
"""A moving ship that has not reported for longer may have turned or left the receiver's range."""


def replace_lead_in_positions(messages: Sequence[Heard], start: float, end: float) -> list[Heard]:
    """Return `messages` in order of time, with the positions from before `start` replaced by extrapolated ones.

    A ship's last position before `start` is repeated from `start` until its next position, or until `end`.
    """
    result = list[Heard]()
    last_positions: dict[int, tuple[float, Fix]] = {}
    next_position_times: dict[int, float] = {}
    for message in messages:
        report = message.report
        if not (report and report.fix and report.fix.latitude is not None):
            result.append(message)
        elif message.time >= start:
            next_position_times.setdefault(report.mmsi, message.time)
            result.append(message)
        else:
            last_positions[report.mmsi] = message.time, report.fix
            if report.particulars:
                result.append(message._replace(report=report._replace(fix=None)))
    for mmsi, (fix_time, fix) in last_positions.items():
        send_times = np.arange(start, next_position_times.get(mmsi, end), _REPEAT_INTERVAL_S).tolist()
        result += _extrapolate_reports(mmsi, fix, fix_time, send_times)
    return sorted(result, key=lambda message: message.time)


def _extrapolate_reports(mmsi: int, fix: Fix, fix_time: float, send_times: Sequence[float]) -> Iterator[Heard]:
    origin = Pose(fix.latitude or 0.0, fix.longitude or 0.0, height_m=0.0, heading_deg=0.0)
    speed_m_s = (fix.speed_kn or 0.0) * KNOT_M_S
    is_moving = speed_m_s > UNDER_WAY_M_S
    for send_time in send_times:
        age_s = send_time - fix_time
        if is_moving and (age_s > _MAX_EXTRAPOLATION_S or fix.course_deg is None):
            return
        distance_m = speed_m_s * age_s if is_moving else 0.0
        latitude, longitude = origin.to_globe(unit_vector(fix.course_deg or 0.0) * distance_m)
        yield Heard(send_time, Report(send_time, mmsi, fix._replace(latitude=latitude, longitude=longitude)))
