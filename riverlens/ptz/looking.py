"""Turns the head and looks, as steps that do no I/O: they yield what to do, and are sent what is then seen."""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Image
from riverlens.core.geometry import wrap_deg
from riverlens.ptz.head import Limits, Position, Timing
from riverlens.ptz.stillness import Course, Glimpse, course, is_still
from riverlens.video.frames import Frame

_TIMED_EVERY_S, _STILL_FOR_S = 0.08, 0.4
_PATIENCE_S = 2.0
"""A picture that is still not still by then is taken as it is: a ship may fill it."""
_USUAL_TILT_DEG = 130.0
_ARRIVED_DEG = 2.0
_SETTLED_ENOUGH = 0.6
"""Of the settling time. Measuring needs the shake gone, but not the best focus."""


class Sight(NamedTuple):
    time: float
    local: Frame
    wide: Frame
    reported: Position | None


type Steps[Result] = Generator[Position | float, Sight, Result]
"""A position is to be commanded, and a time to be waited for. A command that fails is thrown in."""


class Looker:
    def __init__(self, sight: Sight, limits: Limits) -> None:
        self.sight, self.limits, self.timing = sight, limits, Timing(delay_s=2.0)
        self.position = sight.reported
        self.came = 0.0, 0.0
        """Whether pan, and tilt, last rose (1) or fell (-1)."""

    def wait(self, seconds: float) -> Steps[Sight]:
        self.sight = yield self.sight.time + seconds
        return self.sight

    def command(self, position: Position) -> Steps[float]:
        """Returns when it was sent."""
        sent = (yield from self.wait(0)).time
        self.sight, start = (yield position), self.position or position
        pan, tilt = np.sign([float(wrap_deg(180 * (position.pan - start.pan))), position.tilt - start.tilt]).tolist()
        self.position, self.came = position, (pan or self.came[0], tilt or self.came[1])
        return sent

    def is_on_its_way(self, beyond_deg: float = _ARRIVED_DEG) -> bool:
        """By its own word. A tilt that is out of its range would never be reached."""
        reported, wanted = self.sight.reported, self.position
        return bool(reported and wanted and abs(wrap_deg(180 * (reported.pan - wanted.pan))) > beyond_deg)

    def stop_tilt_at_zero(self) -> None:
        """A head that uses only 0..1 for tilt does not always say so, and takes anything less as 0."""
        self.limits = replace(self.limits, tilt_range=(0.0, self.limits.tilt_range[1]))
        self.position = self.position and self.position._replace(tilt=0.0)

    def look(self, position: Position, timed: bool = False) -> Steps[tuple[Image, Course | None]]:
        """The picture once the head is there; and if `timed`, how it got there."""
        start, timing = self.position or Position(-position.pan, -position.tilt, 1.0), self.timing
        glimpses = [self._glimpse()] if timed else []
        sent, pan_deg = (yield from self.command(position)), 180 * (position.pan - start.pan)
        turn_deg = max(abs(float(wrap_deg(pan_deg))), _USUAL_TILT_DEG / 2 * abs(position.tilt - start.tilt))
        due = self.sight.time + timing.delay_s + timing.travel_s(turn_deg, position.zoom - start.zoom)
        due += timing.settle_s * (1 if timed else _SETTLED_ENOUGH)
        latest = due + _PATIENCE_S + abs(pan_deg) / timing.turn_deg_s  # it may have end stops
        if not timed:
            yield from self.wait(due - _STILL_FOR_S - self.sight.time)
        while True:
            glimpses.append(last := self._glimpse())
            earlier = [item for item in glimpses if item.time <= last.time - 0.75 * _STILL_FOR_S]
            time = self.sight.time + 1e-3
            if time > latest or (time > due and earlier and is_still(earlier[-1], last) and not self.is_on_its_way()):
                return self.sight.local.image, course(sent, glimpses) if timed else None
            yield from self.wait(_TIMED_EVERY_S if timed else _STILL_FOR_S)

    def _glimpse(self) -> Glimpse:
        return Glimpse.of(self.sight.local.time, self.sight.local.image)
