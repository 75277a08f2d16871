"""Who has the head. A person, a schedule or a park action may take it at any time."""

import math
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.ptz.head import Position
from riverlens.ptz.mapping import HeadMapping

YIELD_S = 45.0
"""From the last move that was not ours."""
_MOVED = np.array([0.5, 0.5, 0.02])
"""Degrees of pan and tilt, and zoom. A head's reports wobble by less."""
_REACTION_S = 2.0
"""For this long after a command, a head may still be on its way somewhere else."""
_AT_REST_S, _SAME_IDLE_S, _RESTS_KEPT = 0.9, 6.0, 4


class _Rest(NamedTuple):
    position: Position
    idle_s: float
    """From our last shot until the head left for there; not a number if there was none."""


class Custody:
    def __init__(self) -> None:
        self.position: Position | None = None
        """Where the head is, or is going."""
        self._nearest = np.full(3, np.inf)
        self._commanded = self._taken = self._until = -math.inf
        self._due = self._idle_s = math.nan
        self._rests: list[_Rest] = []
        self._resting = True

    def is_ours(self, time: float) -> bool:
        return not self._taken <= time < self._until

    def commanded(self, time: float, position: Position, due: float) -> None:
        self.position, self._commanded, self._due, self._nearest = position, time, due, np.full(3, np.inf)

    def give_up(self, time: float) -> None:
        """For a head that reports no position, when its pictures suggest that it is not where it was sent."""
        self.position, self._taken, self._until = None, time, time + YIELD_S

    def forget(self) -> None:
        self.position, self._due, self._nearest = None, math.nan, np.full(3, np.inf)

    def hear(self, time: float, reported: Position, mapping: HeadMapping) -> None:
        """A head that we steer only ever gets nearer to where it was sent, however late it says so."""
        if 0 <= time - self._commanded < _REACTION_S:
            return
        self.position = self.position or reported
        away = _apart(reported, self.position, mapping)
        if (away > self._nearest + _MOVED).any():
            if self._resting:
                self._idle_s, self._due = time - self._due, math.nan
            self.position, self._nearest, self._resting = reported, np.zeros(3), False
            self._taken, self._until = time, time + YIELD_S
            return
        self._nearest = np.minimum(self._nearest, away)
        if not self._resting and abs(time - self._taken) >= _AT_REST_S:
            # A park action goes to the same place after the same wait, and nobody is watching.
            if any(
                (_apart(reported, rest.position, mapping) < _MOVED).all()
                and not abs(rest.idle_s - self._idle_s) > _SAME_IDLE_S
                for rest in self._rests
            ):
                self._until = time
            self._rests, self._resting = [*self._rests[1 - _RESTS_KEPT :], _Rest(reported, self._idle_s)], True


def _apart(first: Position, second: Position, mapping: HeadMapping) -> Array:
    return abs(np.array([*mapping.way_deg(first, second), second.zoom - first.zoom]))
