"""A ship's way through the picture: the lines it crosses, its direction and how it ends."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from riverlens.core.boxes import Box
from riverlens.core.clock import iso, parse_time
from riverlens.core.events import Crossing, Direction, Outcome
from riverlens.core.site import Line

_CLEAR_SHARE = 0.01
"""Of the picture's width: how far past a line a ship must get to have crossed it, so that wobble counts nothing."""
_BOX_JITTER = 0.1
"""Of a box's height: how far its foot moves between detections of a stationary ship."""
_LINE_OVERHANG = 0.03
_STOPPED_S = 30.0
_MOORED_S = 120.0
_MIN_LAP_S = 60.0
"""No ship goes round the end of a line and crosses it the same way again in less time."""
_NEAR_SIDE = 0.1
_DEPTH_WEIGHT = 4.0
"""A pixel up the picture is about this much farther, on the water, than one across it."""
_LEAST_TRIP, _AT_BERTH = 0.08, 0.015
"""Of the picture's width."""
_LEAST_CALL_S = 15.0
"""A ferry stays this long at the end of a trip."""


class GateState(NamedTuple):
    """A ship's progress across one line. Positions are in the line's lengths, from its top end."""

    side: float
    """1 for right, -1 for left, and 0 until the ship has been clear of the line."""
    time: float
    along: float
    across: float
    met_time: float
    met_along: float
    """When and where the ship was last on the line."""


class _Gate:
    """One line, as one ship meets it."""

    def __init__(self, line: Line, width: int, height: int) -> None:
        self.line, self._clear = line, _CLEAR_SHARE * width
        # Top to bottom, so that left and right are the picture's. A level line's "right" is below it.
        start, end = sorted(((x * width, y * height) for x, y in line.points), key=lambda point: (point[1], -point[0]))
        self._start, self._along = complex(*start), complex(*end) - complex(*start)
        self._side = 0.0
        self._last: tuple[float, complex] | None = None
        self._met: tuple[float, float] = (0.0, -1.0)

    def get_state(self) -> GateState:
        assert self._last
        time, position = self._last
        return GateState(self._side, time, position.real, position.imag, *self._met)

    def restore_state(self, state: GateState) -> None:
        self._side = state.side
        self._last = (state.time, complex(state.along, state.across))
        self._met = (state.met_time, state.met_along)

    def step(self, time: float, point: tuple[float, float], velocity: complex, wobble: float) -> Crossing | None:
        place = ((complex(*point) - self._start) / self._along).conjugate()  # share along, and lengths to the right
        if self._last and (self._last[1].imag < 0) != (place.imag < 0):
            then, before = self._last
            share = before.imag / (before.imag - place.imag)
            self._met = then + share * (time - then), (before + share * (place - before)).real
        self._last = time, place
        return self.confirm_crossing(velocity, self._clear + wobble)

    def confirm_crossing(self, velocity: complex, margin_px: float) -> Crossing | None:
        """Return the crossing, once, if the last position is at least `margin_px` past the line."""
        assert self._last
        _, position = self._last
        side = math.copysign(1, position.imag)
        if side == self._side or abs(position.imag * self._along) < margin_px:
            return None
        if self._side and side * (velocity / self._along).imag >= 0:
            return None  # its box was corrected, and the ship did not go that way
        came_from, self._side = self._side, side
        if not came_from or abs(self._met[1] - 0.5) > 0.5 + _LINE_OVERHANG:
            return None
        return Crossing(
            line=self.line.name,
            time=iso(self._met[0]),
            direction=self.line.left_to_right if side > 0 else self.line.right_to_left,
        )


class Course:
    def __init__(self, time: float, box: Box, size: tuple[int, int], lines: Sequence[Line]) -> None:
        self.crossings: list[Crossing] = []
        self._size = size
        self.direction: Direction | None = None
        self._width = size[0]
        self._gates = [_Gate(line, *size) for line in lines]
        self._time, self._last = time, box
        self._outward: Direction | None = None
        self._begin(time, box)
        self._cross(0j)

    def _begin(self, time: float, box: Box) -> None:
        self.started = self.last_moved = time
        self._first = self._stopped_at = box
        self._first_moved: float | None = None
        self._reach = 0.0
        self._origin, self._from_within = box, not self._near_side(box, 3 * _CLEAR_SHARE)
        self._farthest, self._berth = box, (time, time)
        """The farthest that it has got from `_origin`, and from when to when it was there."""

    @property
    def watched_s(self) -> float:
        return self._time - self.started

    @property
    def has_moved(self) -> bool:
        return self._first_moved is not None

    @property
    def stopped(self) -> bool:
        return self._time - self.last_moved > _STOPPED_S

    @property
    def moored(self) -> bool:
        return self._time - self.last_moved > _MOORED_S

    def update(self, time: float, box: Box, velocity: tuple[float, float], moving: bool) -> None:
        """`velocity` is in pixels a second."""
        self._time, self._last = time, box
        across, down = velocity
        self._cross(complex(across, down))
        self._reach = max(self._reach, math.dist(box.foot, self._first.foot))
        if moving or not box.shared_area(self._stopped_at):
            self._first_moved = self._first_moved or time
            self.last_moved, self._stopped_at = time, box
        if moving and abs(across) > abs(down):
            self.direction = "left_to_right" if across > 0 else "right_to_left"
        elif moving:
            self.direction = "toward" if down > 0 else "away"

    def confirm_pending_crossings(self, velocity: tuple[float, float]) -> None:
        """Count each line that a ship under way has passed but not yet cleared. `velocity` is in pixels a second.

        Call it when the course is interrupted: the next course starts past the line, and cannot count it.
        """
        if self.last_moved == self._time:
            margin_px = _BOX_JITTER * self._last.height
            self._add_crossings(gate.confirm_crossing(complex(*velocity), margin_px) for gate in self._gates)

    def resume(self, time: float, last_moved: float, direction: Direction | None, crossings: Sequence[Any]) -> None:
        """Takes up the course of a ship that has lain still since before a restart."""
        self._time, self.last_moved, self.direction = time, last_moved, direction
        self.crossings = [Crossing(**fields) for fields in crossings]
        if last_moved > self.started:  # it sailed in
            self._first_moved, self._from_within = self.started, False

    def set_lines(self, lines: Sequence[Line]) -> None:
        """Replace the lines after a move of the camera. The ship stays on its side of each."""
        old_gates = {gate.line.name: gate for gate in self._gates}
        self._gates = [_Gate(line, *self._size) for line in lines]
        for gate in self._gates:
            old_gate = old_gates.get(gate.line.name)
            if old_gate and old_gate.line.left_to_right == gate.line.left_to_right:
                gate.restore_state(old_gate.get_state())
            else:
                gate.step(self._time, self._last.foot, 0j, 0.0)

    def shift_boxes(self, transform: Callable[[Box], Box]) -> None:
        """Apply a move of the camera to the remembered boxes, so that it is not taken for the ship's own."""
        self._last = transform(self._last)
        self._first = transform(self._first)
        self._stopped_at = transform(self._stopped_at)
        self._origin = transform(self._origin)
        self._farthest = transform(self._farthest)

    def get_gate_states(self) -> dict[str, GateState]:
        """Return the ship's progress across each line, by the line's name."""
        return {gate.line.name: gate.get_state() for gate in self._gates}

    def restore_gates(self, states: Mapping[str, GateState]) -> None:
        """Continue from an earlier course of this ship, so that a line that it has passed since is counted."""
        crossed_names = {crossing.line for crossing in self.crossings}
        for gate in self._gates:
            state = states.get(gate.line.name)
            if state and state.side and gate.line.name not in crossed_names:
                gate.restore_state(state)

    def finished_trip(self) -> "Course | None":
        """Once a ferry is well on its way back: the trip that it made. This course goes on as the next one.

        A ship that came from outside the picture, called and goes back has made no trip within it.
        """
        out, now = (self._apart(box, self._origin) for box in (self._farthest, self._last))
        (arrived, left), off_berth = self._berth, self._apart(self._last, self._farthest)
        if off_berth < (_AT_BERTH if self.last_moved == self._time else _LEAST_TRIP):  # AIS overshoots a stop
            self._berth = arrived, self._time
        elif now > out:
            self._farthest, self._berth = self._last, (self._time, self._time)
            self._outward = self.direction
        elif out > _LEAST_TRIP and out - now > min(out / 2, 1.5 * _LEAST_TRIP) and not self.stopped:
            if self._from_within and left - arrived >= _LEAST_CALL_S:
                trip = copy.copy(self)
                trip.crossings = [item for item in self.crossings if parse_time(item.time) < left]
                trip.direction, self.crossings = self._outward, self.crossings[len(trip.crossings) :]
                self._begin(left, self._farthest)
                self._first_moved, self.last_moved, self._from_within = left, self._time, True
                return trip
            self._origin, self._from_within, self._farthest = self._farthest, True, self._last
        return None

    def outcome(self) -> Outcome | None:
        """For a ship that is gone. None if it was merely lost."""
        if self._first_moved is None:
            return None
        if self.stopped:
            return "arrived"
        if self._first_moved - self.started > _STOPPED_S:
            return "departed"
        net, near = math.dist(self._first.foot, self._last.foot), _NEAR_SIDE * self._width
        if net < 0.4 * self._reach and self._reach > near:
            return "turned_back"
        entered, left = self._near_side(self._first), self._near_side(self._last)
        return "transit" if net > 0.25 * self._width or (left and not entered and net > near / 2) else None

    def _near_side(self, box: Box, share: float = _NEAR_SIDE) -> bool:
        return min(box.left, self._width - box.right) < share * self._width

    def _apart(self, first: Box, second: Box) -> float:
        across, down = (one - other for one, other in zip(first.foot, second.foot, strict=True))
        return math.hypot(across, _DEPTH_WEIGHT * down) / self._width

    def _cross(self, velocity: complex) -> None:
        box = self._last
        self._add_crossings(gate.step(self._time, box.foot, velocity, _BOX_JITTER * box.height) for gate in self._gates)

    def _add_crossings(self, candidates: Iterable[Crossing | None]) -> None:
        self.crossings += [crossing for crossing in candidates if crossing and not self._is_repeat(crossing)]

    def _is_repeat(self, crossing: Crossing) -> bool:
        """Return whether the line was just crossed the same way, as by another part of this hull."""
        previous = next((item for item in reversed(self.crossings) if item.line == crossing.line), None)
        if previous is None or previous.direction != crossing.direction:
            return False
        return parse_time(crossing.time) - parse_time(previous.time) < _MIN_LAP_S
