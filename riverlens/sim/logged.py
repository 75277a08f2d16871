"""Traffic from a real AIS log: its transits, shifted in time and laid over each other, under new names and looks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
from scipy.ndimage import gaussian_filter1d

from riverlens.ais.logs import Logs
from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.core.geometry import Pose, bearing_of, unit_vector
from riverlens.core.reports import Particulars, type_label
from riverlens.sim.hulls import PUSHER_M, Hull, Kind, make_hull
from riverlens.sim.radio import LEAD_IN_S
from riverlens.sim.river import Bank, River, Route, Voyage

BANKS = {
    "across": Bank(pitch_deg=-5.0, hfov_deg=70.0, delay_s=0.7),
    "oblique": Bank(Pose(49.09063, 1.49206, 15.0, 10.0), -4.0, 50.0, 1.0, -0.08, 0.7, far_bank_m=1200.0),
}
"""Two places on the Seine at Vernon: 145 m from the fairway, facing it; and looking along it, at 220 to 480 m."""
ZONE = ZoneInfo("Europe/Paris")
"""Of stamps that name none."""
SILENT_SHARE = 0.2

_STEP_S, _SMOOTHING_S = 2.0, 8.0
_AFTER_S = 300.0
_LONGEST_GAP_S = 120.0
"""Where the receiver lost a ship for longer, its true way is not known."""
_LEAST_SPEED_M_S = 1.0
_KEEP_RIGHT_M = 12.0
"""Ships that had the river to themselves took its middle. Here they must meet."""
_CLEAR_ABEAM_M, _CLEAR_AHEAD_M = 6.0, 40.0
_LONGEST_SINGLE_HULL_M, _LONGEST_PUSHER_M, _BARGE_M = 135, 28, 76
_KINDS: dict[str | None, Kind] = {"tanker": "tanker", "passenger": "passenger", "tug": "tug"}


@dataclass(frozen=True)
class Transit:
    """One real ship's way past the camera. Times are seconds from when its antenna was in mid-picture."""

    times_s: Array
    antenna: Array
    reports_s: Array
    particulars_s: Array
    particulars: Particulars


def read_transits(logs: Sequence[Path], zone: tzinfo, bank: Bank) -> list[Transit]:
    fixes, statics = defaultdict[int, list[tuple[float, ...]]](list), defaultdict[int, list[float]](list)
    declared = defaultdict[int, Particulars](Particulars)
    for time, report in Logs(logs, zone):
        if time and report and (fix := report.fix) and fix.latitude and fix.longitude and not fix.coarse:
            fixes[report.mmsi].append((time, *bank.pose.to_plane(fix.latitude, fix.longitude)))
        if time and report and report.particulars:
            statics[report.mmsi].append(time)
            declared[report.mmsi] = declared[report.mmsi].updated(report.particulars)
    transits = [
        transit
        for mmsi, rows in fixes.items()
        for transit in _transits(np.array(rows), np.array(statics[mmsi]), declared[mmsi], bank)
    ]
    if not transits:
        raise RiverlensError(
            f"No ship in {logs[0]} passes the camera at {bank.pose.latitude}, {bank.pose.longitude}. "
            "Give a log with time stamps from that stretch of river."
        )
    return transits


def _transits(fixes: Array, statics: Array, declared: Particulars, bank: Bank) -> Iterator[Transit]:
    times, points = fixes[:, 0], fixes[:, 1:]
    azimuths = bank.pose.direction(points)[0]
    near = (abs(azimuths) < 90) & (np.hypot(*points.T) < bank.far_bank_m)
    for index in np.flatnonzero(near[1:] & (azimuths[1:] * azimuths[:-1] < 0)):
        grid, since = np.arange(-LEAD_IN_S, _AFTER_S, _STEP_S), times - times[index]
        heard = since[(since > grid[0]) & (since < grid[-1])]
        way = np.stack([np.interp(grid, since, axis) for axis in points.T], -1)
        way = gaussian_filter1d(way, _SMOOTHING_S / _STEP_S, axis=0, mode="nearest")
        speeds_m_s = np.hypot(*np.gradient(way, _STEP_S, axis=0).T)[abs(grid) < _AFTER_S / 2]
        if np.diff([grid[0], *heard, grid[-1]]).max() < _LONGEST_GAP_S and speeds_m_s.min() > _LEAST_SPEED_M_S:
            sent = statics - times[index]
            # What was declared on the way here is known when the simulation begins.
            sent = np.unique(sent[(sent > -3600) & (sent < grid[-1])].clip(grid[0]))
            yield Transit(grid, way, heard, sent, declared)


def overlaid(transits: Sequence[Transit], bank: Bank, seed: int, start: float, ships: int, gap_s: float) -> River:
    """Ships come at random, `gap_s` apart on average, and wait only as long as they must to avoid a collision."""
    random, voyages, due_s = Random(f"overlay {seed}"), list[Voyage](), 0.0
    order = [transit for _ in range(ships // len(transits) + 1) for transit in random.sample(transits, len(transits))]
    for number, transit in enumerate(order[:ships]):
        voyage = _voyage(transit, bank, make_hull(seed % 500 * 1000 + number), number, random)
        voyage = replace(voyage, abeam_s=max(due_s, 10 - voyage.in_sight_s[0]))
        while any(_collide(voyage, other) for other in voyages[-30:]):
            voyage = replace(voyage, abeam_s=voyage.abeam_s + 5)
        voyages.append(voyage)
        due_s = (due_s if number else voyage.abeam_s) + random.expovariate(1 / gap_s)
    return River(seed, start, tuple(voyages), bank)


def _voyage(transit: Transit, bank: Bank, looks: Hull, number: int, random: Random) -> Voyage:
    hull = _hull(transit.particulars, looks, random)
    velocity = np.gradient(transit.antenna, _STEP_S, axis=0)
    headings = np.unwrap(bearing_of(gaussian_filter1d(velocity, _SMOOTHING_S / _STEP_S, axis=0)), period=360)
    ahead = unit_vector(headings)
    centre = (
        transit.antenna + (hull.length_m / 2 - hull.to_stern_m) * ahead + _KEEP_RIGHT_M * unit_vector(headings + 90)
    )
    ends = bank.pose.direction(centre[:, None] + ahead[:, None] * [[-hull.length_m / 2], [hull.length_m / 2]])[0]
    reach_deg = bank.hfov_deg / 2 + 5
    in_sight = (ends.min(1) < reach_deg) & (ends.max(1) > -reach_deg) & (abs(ends).min(1) < 90)
    azimuths = bank.pose.direction(centre)[0]
    middle = int(abs(azimuths).argmin())
    times = transit.times_s - (abeam_s := transit.times_s[middle])
    route = Route(
        waypoints=tuple(map(tuple, np.column_stack([times, centre, headings, 0 * times]).round(2).tolist())),
        in_sight_s=(float(times[in_sight][0]), float(times[in_sight][-1])),
        reports_s=tuple((transit.reports_s - abeam_s).tolist()),
        particulars_s=tuple((transit.particulars_s - abeam_s).tolist()),
        particulars=replace(
            transit.particulars, name=hull.name, eni=transit.particulars.eni and f"0{hull.mmsi % 10**7}"
        ),
    )
    speed_m_s = math.copysign(math.hypot(*velocity[middle]), azimuths[middle + 1] - azimuths[middle - 1])
    role = "stranger" if random.random() < SILENT_SHARE else "ais"
    return Voyage(hull, number, role, 0.0, math.hypot(*centre[middle]), speed_m_s, route)  # type: ignore[arg-type]


def _hull(ship: Particulars, looks: Hull, random: Random) -> Hull:
    """Of the declared size, if there is one. A short cargo ship is a pusher that does not declare its barges."""
    label, length_m = type_label(ship.ship_type), round(ship.length_m or random.uniform(40, 110))
    to_stern_m = max(round(ship.to_stern if ship.to_stern is not None else 0.12 * length_m), 1)
    kind, barges = _KINDS.get(label, "tug" if length_m <= _LONGEST_PUSHER_M else "cargo"), 0
    if length_m > _LONGEST_SINGLE_HULL_M:
        barges = 2
    elif length_m <= _LONGEST_PUSHER_M and label in ("cargo", None):
        barges = random.randint(1, 2)
        length_m = PUSHER_M + barges * _BARGE_M
    beam_m = int(np.clip(ship.beam_m or 9, 5, 12))
    return replace(looks, kind=kind, length_m=length_m, beam_m=beam_m, to_stern_m=to_stern_m, barges=barges)


def _collide(first: Voyage, second: Voyage) -> bool:
    assert first.route and second.route
    starts, ends = zip(first.in_sight_s, second.in_sight_s, strict=True)
    times_s = np.arange(max(starts), min(ends), _STEP_S)
    one, other = first.route.at(times_s - first.abeam_s), second.route.at(times_s - second.abeam_s)
    apart = other[:, :2] - one[:, :2]
    ahead_m, abeam_m = (abs((apart * unit_vector(one[:, 2] + turn)).sum(1)) for turn in (0, 90))
    return bool(
        (
            (ahead_m < (first.hull.length_m + second.hull.length_m) / 2 + _CLEAR_AHEAD_M)
            & (abeam_m < (first.hull.beam_m + second.hull.beam_m) / 2 + _CLEAR_ABEAM_M)
        ).any()
    )
