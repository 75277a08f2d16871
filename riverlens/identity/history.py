"""Whether a known vessel could be the ship in view, going by its length and by where it last went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from riverlens.core.clock import parse_time
from riverlens.core.events import Direction, PassageEvent
from riverlens.core.measurement import Measurement, combine_measurements

PASSAGES_RECALLED = 5
_EXCLUSION_SIGMAS = 3.0
"""Two lengths must differ by this many standard deviations to be of different hulls."""
NAMING_SIGMAS = 2.0
"""A vessel whose length differs by more stays a candidate, but does not name the ship."""
_LENGTH_RATIO = 1.25
_LENGTH_SLACK_M = 4.0
"""They must also differ by this ratio and slack: a box can miss a low bow, which no stated error covers."""
_ROUND_TRIP_S = 1800.0
"""To pass the same way twice, a ship must come back unrecognised and turn round again."""


@dataclass(frozen=True)
class History:
    length_m: Measurement | None = None
    left: float | None = None
    """When it last left the view, if it passed right through."""
    direction: Direction | None = None

    @classmethod
    def of(cls, passages: Sequence[PassageEvent]) -> "History":
        """From the vessel's ended passages, newest first."""
        lengths_m = [event.measured_length for event in passages if "convoy" not in event.flags]
        length_m = combine_measurements(list(filter(None, lengths_m)))
        if passages and passages[0].outcome == "transit":
            return cls(length_m, parse_time(passages[0].end_time), passages[0].motion.direction)
        return cls(length_m)

    def fits(self, length_m: Measurement | None, sigmas: float = _EXCLUSION_SIGMAS) -> bool:
        """Return False only if `length_m` differs from the vessel's by more than `sigmas` times both errors."""
        if not (length_m and self.length_m):
            return True
        shorter_m, longer_m = sorted((length_m.value, self.length_m.value))
        relative_error = math.hypot(length_m.relative_error, self.length_m.relative_error)
        is_within_error = math.log(longer_m / shorter_m) <= sigmas * relative_error
        return is_within_error or longer_m <= _LENGTH_RATIO * shorter_m + _LENGTH_SLACK_M

    def could_arrive(self, started: float, direction: Direction | None) -> bool:
        same_way = direction is not None and direction == self.direction
        return self.left is None or not same_way or abs(started - self.left) > _ROUND_TRIP_S
