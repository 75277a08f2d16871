"""Gives each track at most one AIS ship, and each AIS ship at most one track."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.core.geometry import bearing_of, wrap_deg
from riverlens.tracking.assignment import joint_chances
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.evidence import HEADING_ERRORS_DEG, heading_prior, weigh
from riverlens.tracking.fleet import UNDER_WAY_M_S, Fleet
from riverlens.tracking.link_confidence import calibrate_probability
from riverlens.tracking.track import Track
from riverlens.tracking.trails import Trails

SURE = 0.95
"""The calibrated confidence from which a link is certain enough to label data."""
_MIN_LINK_PROBABILITY = 0.95
"""The model probability at which a link is made."""
HOLD_S = 3.0
"""A track that is unseen for longer keeps its link as it was."""
_LIKELY, _LET_GO = 0.7, 0.2
_HIDDEN_ODDS = 0.02
"""A ship that is hidden behind another must not lightly lend it its name."""
_MOST_SHIPS = 12
"""For each track, only this many are weighed: those nearest its bearing and range."""
_RIVAL_CHANCE = 0.02


@dataclass(frozen=True)
class Link:
    mmsi: int | None = None
    confidence: float = 0.0
    """Calibrated."""
    rivals: frozenset[int] = frozenset()
    """With no MMSI: the AIS ships that could be this hull."""
    likeliest: int | None = None
    """With no MMSI: a ship that it probably is, though not surely."""
    alongside: frozenset[int] = frozenset()
    """With no MMSI: those that it lies by and moves as, though they may be linked to other tracks."""


class Linker:
    def __init__(self, fleet: Fleet, in_lock: Callable[[Box], bool]) -> None:
        self.links: dict[Track, Link] = {}
        """A track that is too young to judge has none."""
        self.chances: dict[tuple[Track, int], float] = {}
        """In the last update: the model probability of each pair that was weighed, before calibration."""
        self._fleet, self._in_lock = fleet, in_lock

    def update(self, time: float, tracks: Sequence[Track], calibration: Calibration) -> None:
        self.links = before = {track: self.links[track] for track in tracks if track in self.links}
        self.chances = {}
        if not (judged := [track for track in tracks if time - track.last_seen <= HOLD_S]):
            return
        rows, slots = self._candidates(time, np.array([track.box for track in judged]), calibration)
        mmsis, chances = self._fleet.mmsis[slots].tolist(), []
        possible = same_motion = np.zeros(0)
        if mmsis:
            trails = Trails.of(judged, [not self._in_lock(track.box) for track in judged])
            evidence = weigh(trails, rows, slots, self._fleet, calibration)
            hidden = {link.mmsi for track, link in before.items() if track.crowded and track not in judged}
            odds = evidence.odds * [[_HIDDEN_ODDS if mmsi in hidden else 1.0] for mmsi in mmsis]
            chances = joint_chances(rows, slots, odds, heading_prior(calibration)).tolist()
            possible, same_motion = evidence.possible, evidence.same_motion
        pairs = list(zip([judged[row] for row in rows], mmsis, strict=True))
        self.chances = dict(zip(pairs, chances, strict=True))

        ambiguous = self._find_ambiguous_pairs(time, rows, slots, possible, calibration)
        chosen = {
            track: mmsi
            for (track, mmsi), chance, is_ambiguous in zip(pairs, chances, ambiguous, strict=True)
            if chance >= _MIN_LINK_PROBABILITY and not is_ambiguous
        }
        for track in judged:
            held = before.get(track, Link()).mmsi
            if (
                held
                and track not in chosen
                and held not in chosen.values()
                and self.chances.get((track, held), 0) > _LET_GO
            ):
                chosen[track] = held
        taken, rivals = set(chosen.values()), {track: set[int]() for track in judged}
        likeliest = {track: mmsi for (track, mmsi), chance in self.chances.items() if chance > _LIKELY}
        alongside = {track: set[int]() for track in judged}
        for (track, mmsi), could_be, alike in zip(pairs, possible, same_motion, strict=True):
            if could_be and alike:
                alongside[track].add(mmsi)
            if (could_be and mmsi not in taken) or self.chances[track, mmsi] > _RIVAL_CHANCE:
                rivals[track].add(mmsi)
        for track in judged:
            mmsi = chosen.get(track)
            self.links[track] = (
                Link(mmsi, calibrate_probability(self.chances[track, mmsi]))
                if mmsi
                else Link(None, 0.0, frozenset(rivals[track]), likeliest.get(track), frozenset(alongside[track]))
            )

    def _find_ambiguous_pairs(
        self, time: float, rows: Array, slots: Array, possible: Array, calibration: Calibration
    ) -> Array:
        """Return, for each pair, whether its ship is stationary and another stationary ship could be its track too.

        Only position distinguishes stationary ships, and the heading and lens of an untrusted pose can be off by more
        than the spacing of berths. All are False under a trusted pose. `possible` is `Evidence.possible`.
        """
        if calibration.trusted or not len(slots):
            return np.zeros(len(slots), bool)
        ships = self._fleet.at(slots, np.full((len(slots), 1), time - calibration.camera.delay_s))
        is_stationary = ships.speed_m_s[:, 0] <= UNDER_WAY_M_S
        is_candidate = is_stationary & possible
        other_candidate_counts = np.bincount(rows, is_candidate)[rows] - is_candidate
        return is_stationary & (other_candidate_counts > 0)

    def _candidates(self, time: float, boxes: Array, calibration: Calibration) -> tuple[Array, Array]:
        """The pairs that are worth weighing, as rows of `boxes` and of the fleet."""
        camera = calibration.camera
        slots, points, reach_m = self._fleet.reckon(time - camera.delay_s)
        local = camera.local(points)
        range_m, azimuths = np.hypot(*local.T).clip(1.0), bearing_of(local)
        reach_deg = np.degrees(np.arcsin((reach_m / range_m).clip(0, 1))) + 180 * (reach_m > range_m)
        near = np.flatnonzero(abs(azimuths) - reach_deg < camera.optics.hfov_deg / 2 + HEADING_ERRORS_DEG.max())
        sides, elevations = camera.optics.direction(boxes[:, [[0, 3], [2, 3]]])
        off_deg = abs(wrap_deg(azimuths[near] - sides.mean(1, keepdims=True))) - np.diff(sides) / 2 - reach_deg[near]
        dip_miss_deg = np.degrees(np.arctan2(camera.pose.height_m, range_m[near])) + elevations.mean(1, keepdims=True)
        distance = np.hypot(
            off_deg.clip(0) / (2 + calibration.bearing_error_deg), dip_miss_deg / (1 + calibration.dip_error_deg)
        )
        distance[off_deg > HEADING_ERRORS_DEG.max()] = math.inf
        nearest = np.argsort(distance, 1)[:, :_MOST_SHIPS]
        rows, columns = np.nonzero(np.isfinite(np.take_along_axis(distance, nearest, 1)))
        return rows, slots[near[nearest[rows, columns]]]
