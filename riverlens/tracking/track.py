"""One hull's box over time, and the sightings of its two ends."""

import bisect
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array, Box, Detection
from riverlens.tracking.box_filter import BOTTOM, SIDES, TOP, BoxFilter, detector_error_px

HISTORY_S = 240.0
OUTLIER_SIGMAS = 3.5

_CONFIRM_HITS, _CONFIRM_S = 3, 0.95
_SIGHTING_GAP_S = 0.39
"""The history keeps a few sightings a second, whatever the frame rate."""
_OPEN_ERROR = 0.05
"""Of the picture's width: the doubt on a side whose real end has not been found."""
_CLEAR_OF_SIDE = 0.025
"""Of the picture's width. The box on a low hull that runs out of the picture often stops this short of the side."""
_ANCHORED_S, _ANCHORED_IOU = 8.0, 0.7
_RECENT_S, _RATE_S, _SHOWS_S = 30.0, 6.0, 1.2
_MOVED_SHARE = 0.008
"""Of the picture's width."""
_MOVED_SIGMAS = 8.0
"""A box that jumps once between two extents of a breakwater reaches 6."""
_ROW_PATIENCE_S, _END_PATIENCE_S, _KNOWN_END_PATIENCE_S = 2.5, 2.0, 8.0
"""An edge that is found elsewhere for this long, with no other ship to blame, is really there."""
_BLOCKED_S, _LEAST_RUN_PX, _BLOCKED_GROWTH = 3.0, 12.0, 0.02
"""Over that time the free end must run that far, and by this share of the box a second: more than nearing explains."""
_RECENT_DETECTION_COUNT = 16
"""8 s at the default analysis rate."""
KNOWN_END_SIGHTINGS = 12
SAME_SPEED = 0.25
"""The share by which the speeds measured on two parts of one hull may differ."""


class Sighting(NamedTuple):
    """One end of a hull, neither cut off nor hidden."""

    time: float
    column: float
    bottom: float
    clear: bool = False
    """No other ship touched it."""


class Trend(NamedTuple):
    rate: float
    scatter: float


def trend(times: Array, values: Array) -> Trend:
    """A straight line through at least three values."""
    offsets, values = times - times.mean(), values - values.mean()
    rate = float(offsets @ values / (offsets @ offsets))
    rest = values - rate * offsets
    return Trend(rate, float(rest @ rest / (len(rest) - 2)) ** 0.5)


def since(sightings: Sequence[Sighting], time: float) -> int:
    """The index of the first at or after that time."""
    return bisect.bisect_left(sightings, (time,))


class Track:
    def __init__(self, number: int, time: float, box: Box, size: tuple[int, int], hidden: Sequence[bool]) -> None:
        """`hidden` says which sides of the box lie against another ship."""
        self.number, self.size = number, size
        self.first_seen = self.last_seen = time
        self.hits = 1
        self.crowded = False
        """Another ship's box overlaps this one."""
        self.obstructed = False
        """That ship is the nearer one."""
        self.in_parts = False
        """Its two ends were last found on different boxes."""
        self.linked = False
        self.stern_confirmed = False
        """AIS has shown its stern to be the ship's, so what follows it is another ship."""
        self.recent_detections = deque[Detection](maxlen=_RECENT_DETECTION_COUNT)
        self.filter = BoxFilter(box, size[0])
        self.ends: tuple[list[Sighting], list[Sighting]] = [], []
        self.open = [False, False]
        """For each side: the hull's real end has not been found."""
        self._strays: tuple[list[Sighting], list[Sighting]] = [], []
        self._row_doubted_s = 0.0
        self._lately = deque([(time, box)])
        self._moving = time, False
        for side, edge in enumerate(SIDES):
            if hidden[side] or self.at_side(side, box):
                self.leave_open(side, box[edge])
            else:
                self.ends[side].append(Sighting(time, box[edge], box.bottom))

    @property
    def box(self) -> Box:
        """Where it is now, seen or not."""
        return self.filter.box.clipped(*self.size)

    @property
    def confirmed(self) -> bool:
        return self.hits >= _CONFIRM_HITS and self.last_seen - self.first_seen >= _CONFIRM_S

    @property
    def whole(self) -> bool:
        """Both ends have lately been seen, with nothing in the way."""
        lately = all(len(end) >= _CONFIRM_HITS and self.shows(side) for side, end in enumerate(self.ends))
        return lately and not (self.obstructed or self.at_side(0, self.box) or self.at_side(1, self.box))

    @property
    def anchored(self) -> bool:
        """It has stood in one place for a while, so a box that differs much is a passing ship's."""
        (first, then), (last, now) = self._lately[0], self._lately[-1]
        return last - first >= _ANCHORED_S and then.iou(now) > _ANCHORED_IOU and not self.moving()

    def shows(self, side: int) -> bool:
        """Whether that end was found when the track was last seen, or just before."""
        return bool(self.ends[side]) and self.ends[side][-1].time > self.last_seen - _SHOWS_S

    def is_followed_by(self, other: Box) -> bool:
        box = self.box
        astern = box.left - other.left if self.filter.velocity[0] > 0 else other.right - box.right
        return self.stern_confirmed and astern > min(other.width, box.width) / 2

    def at_side(self, side: int, box: Box) -> bool:
        """Whether the hull may run on, out of the picture, at that side of the box."""
        return (self.size[0] - box.right if side else box.left) < _CLEAR_OF_SIDE * self.size[0]

    def moving(self) -> bool:
        """Whether its ends have lately travelled, steadily, by more than a box wobbles."""
        if self._moving[0] != self.last_seen:
            travelled = []
            for end in self.ends:
                if len(recent := np.array(end[since(end, self.last_seen - _RECENT_S) :])) > _CONFIRM_HITS:
                    line = trend(recent[:, 0], recent[:, 1])
                    distance = abs(line.rate) * (recent[-1, 0] - recent[0, 0])
                    travelled.append((distance > _MOVED_SHARE * self.size[0], distance > _MOVED_SIGMAS * line.scatter))
            self._moving = self.last_seen, any(map(all, travelled)) and all(far for far, _ in travelled)
        return self._moving[1]

    def end_rate(self, side: int, span_s: float = _RATE_S) -> float | None:
        """Pixels a second, over the last seconds in which that end was seen."""
        end = self.ends[side]
        recent = np.array(end[since(end, end[-1].time - span_s) :] if end else [])
        return trend(recent[:, 0], recent[:, 1]).rate if len(recent) > _CONFIRM_HITS else None

    def see_end(self, side: int, time: float, seen: Box) -> None:
        if self.open[side]:
            self.filter.place(SIDES[side], seen[SIDES[side]], 1.5 * detector_error_px(seen, SIDES[side]))
        else:
            self.filter.measure(SIDES[side], seen)
        self.open[side], end = False, self.ends[side]
        self._strays[side].clear()
        if not end or time - end[-1].time >= _SIGHTING_GAP_S:
            end.append(Sighting(time, seen[SIDES[side]], self.filter.box.bottom, not self.crowded))
            del end[: since(end, time - HISTORY_S)]

    def blocked_end(self, side: int) -> Sighting | None:
        """If that end stands still while the other runs on, it is the edge of a pier or the like, and is undone."""
        end, other = self.ends[side], self.ends[1 - side]
        if not (end and other and end[-1].time == other[-1].time == self.last_seen):
            return None
        first = since(end, self.last_seen - _BLOCKED_S)
        still, running = self.end_rate(side, _BLOCKED_S), self.end_rate(1 - side, _BLOCKED_S)
        if still is None or running is None or self.last_seen - end[first].time < 0.7 * _BLOCKED_S:
            return None
        fast = abs(running) > max(_BLOCKED_GROWTH * self.box.width, _LEAST_RUN_PX / _BLOCKED_S)
        if not fast or np.ptp([item.column for item in end[first:]]) > 0.4 * abs(running) * _BLOCKED_S:
            return None
        if abs(still) > SAME_SPEED * abs(running):
            return None
        pier, edge = end[-1], SIDES[side]
        del end[first:]
        leading = (running > 0) == bool(side)
        if leading and not end:
            return None
        self.filter.set_speed(running)
        self.filter.place(SIDES[1 - side], other[-1].column, detector_error_px(self.box, edge))
        if end and (leading or abs(end[-1].column - pier.column) > abs(running)):
            column = end[-1].column + running * (pier.time - end[-1].time)
            self.filter.place(edge, column, 2 * detector_error_px(self.box, edge))
        else:
            self.leave_open(side, pier.column)
        return pier

    def see_stray_end(self, side: int, time: float, seen: Box) -> None:
        """Its own box ends elsewhere than expected. A stray end that stands still is the edge of a pier in front."""
        edge, strays = SIDES[side], self._strays[side]
        strays.append(Sighting(time, seen[edge], seen.bottom))
        shorter = (seen[edge] < self.filter.box[edge]) == bool(side)
        known = shorter and len(self.ends[side]) >= KNOWN_END_SIGHTINGS
        patience_s = _KNOWN_END_PATIENCE_S if known else _END_PATIENCE_S
        if time - strays[0].time < patience_s or len(strays) < _CONFIRM_HITS:
            return
        line, across = trend(*np.array(strays).T[:2]), self.filter.velocity[0]
        other, difference = self.ends[1 - side], abs(line.rate - across)
        in_step = difference < 2 * SAME_SPEED * abs(across) + 2 * line.scatter / patience_s
        # With nothing else to go by, the ship has changed speed or is turning. It does not reverse at once.
        unsupported = not other or other[-1].time < strays[0].time
        turning = unsupported and abs(line.rate) > SAME_SPEED * abs(across) and line.rate * across > -(across**2) / 2
        if in_step or (turning and (len(self.ends[side]) < KNOWN_END_SIGHTINGS or not self.crowded)):
            self.filter.place(edge, seen[edge], 2 * detector_error_px(seen, edge))
            self.filter.doubt_speed(0.0 if in_step else difference)
            self.ends[side][:] = strays[-1:]
            self.open[side] = False
            strays.clear()
        else:
            del strays[0]

    def leave_open(self, side: int, column: float) -> None:
        """All that is known is that the hull reaches at least so far."""
        self.filter.place(SIDES[side], column, _OPEN_ERROR * self.size[0])
        self.open[side] = True
        self.ends[side].clear()

    def see_rows(self, seen: Box, step_s: float) -> None:
        """From a box that is its own, not shared with another ship."""
        # A wheelhouse that comes into view makes the top jump.
        if self.filter.surprise(TOP, seen) > OUTLIER_SIGMAS:
            self.filter.place(TOP, seen.top, 2 * detector_error_px(seen, TOP))
        else:
            self.filter.measure(TOP, seen)
        if self.filter.surprise(BOTTOM, seen) <= OUTLIER_SIGMAS:
            self.filter.measure(BOTTOM, seen)
            self._row_doubted_s = 0.0
        elif (doubted_s := self._row_doubted_s + step_s) < _ROW_PATIENCE_S:
            self._row_doubted_s = doubted_s
        else:
            self.filter.place(BOTTOM, seen.bottom, 2 * detector_error_px(seen, BOTTOM))

    def keep_within(self, shared: Box) -> None:
        """A box on several ships shows only that each reaches no higher and no lower."""
        for edge, outward in (TOP, -1), (BOTTOM, 1):
            if (self.filter.box[edge] - shared[edge]) * outward > 0:
                self.filter.measure(edge, shared)

    def seen(self, time: float) -> None:
        self.last_seen, self.hits = time, self.hits + 1
        self._lately.append((time, self.box))
        while self._lately[0][0] < time - _RECENT_S:
            self._lately.popleft()

    def absorb(self, part: "Track") -> None:
        """Takes over each end of the other that lies beyond its own, or all of it if this one has been lost."""
        if self.last_seen < part.first_seen:
            self.filter, self.ends, self.open = part.filter, part.ends, part.open
        mine, theirs = self.filter.box, part.filter.box
        for side, edge in enumerate(SIDES):
            if (theirs[edge] - mine[edge]) * (1 if side else -1) > 2 * detector_error_px(mine, edge):
                self.filter.place(edge, theirs[edge], part.filter.doubt_px(edge))
                self.ends[side][:], self.open[side] = part.ends[side], part.open[side]
        if theirs.area > mine.area:
            for edge in TOP, BOTTOM:
                self.filter.place(edge, theirs[edge], part.filter.doubt_px(edge))
        self.last_seen = max(self.last_seen, part.last_seen)
