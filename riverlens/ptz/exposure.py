"""One shot under way: checks each frame against the global camera's, and keeps the best."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Box, Image, crop
from riverlens.ptz.features import TEXT_MARGIN
from riverlens.ptz.framing import Framing, fills, is_inside
from riverlens.ptz.matching import crispness, locate
from riverlens.ptz.scheduler import Shot
from riverlens.ptz.subjects import BEARABLE, CLEAR, LEAST_PX, Subject, crowding
from riverlens.video.frames import Frame

_LEAST_AGREEMENT = 0.6
_FRAMES_PER_STEP = 2
_FRAME_LIFE_S = 1.0
"""A local frame is checked only against a global one this near it in time."""
_ENOUGH_S, _FOCUS_WAIT_S, _OVERDUE_S = 0.5, 3.5, 3.0
_REACH_SIGMAS, _REACH_OF_FRAME = 3.0, 0.12
_LEAST_IN_VIEW = 0.5
_EDGE = 0.012
"""Of the close-up. A hull that ends nearer its edge may be cut."""
_SOFT, _USUAL = 0.5, 0.92
"""Of the crispness, above 1, that such pictures usually have. Between the two, it may be the ship's own looks."""
_SAME_FOCUS = 0.96
"""Two frames this near in crispness show that the focus has stopped changing."""


class Take(NamedTuple):
    good: bool
    crispness: float
    crowded: float
    frame: Frame
    box: Box
    """In the local picture's pixels."""


class Landing(NamedTuple):
    """Where a part of a ship was at a frame's stamp, and where the mapping says that frame showed it."""

    agreement: float
    box: Box
    speed: float
    found: Box


class _Wanted(NamedTuple):
    """What is being taken, in one frame of the global camera."""

    time: float
    part: Box
    shown: Box
    """As much of it as is in the picture, in whole pixels."""
    image: Image
    velocity: tuple[float, float]
    crowded: float


class Exposure:
    def __init__(self, shot: Shot, usual_crispness: float) -> None:
        self.shot, self._usual = shot, usual_crispness - 1
        self.landing: Landing | None = None
        self.searched = False
        """Whether any frame should have shown the ship."""
        self._best: Take | None = None
        self._crispness: list[float] = []
        self._first, self._last, self._leaving = math.inf, shot.ready - 1e-3, False

    @property
    def best(self) -> Take | None:
        return self._best and self._best._replace(good=self._best.good and self._focused)

    @property
    def _focused(self) -> bool:
        *_, second, best = 0.0, 0.0, *sorted(self._crispness)
        if second >= _SAME_FOCUS * best:
            return best - 1 >= _SOFT * self._usual
        return best - 1 >= _USUAL * self._usual > 0

    def is_over(self, time: float) -> bool:
        if self._leaving or time > self.shot.ready + _FOCUS_WAIT_S + _OVERDUE_S:
            return True
        return self._last >= (self._first + _ENOUGH_S if self._focused else self.shot.ready + _FOCUS_WAIT_S)

    def see(
        self,
        wide: Frame,
        frames: Sequence[Frame],
        part: Box,
        subject: Subject,
        subjects: Sequence[Subject],
        framing: Framing,
    ) -> None:
        """`part` is what is being taken, as of the global frame."""
        fresh = [frame for frame in frames if frame.time > self._last and abs(frame.time - wide.time) < _FRAME_LIFE_S]
        self._last = max([self._last, *(frame.time for frame in fresh)])
        shown, crowded = Box(*np.round(part.clipped(*framing.size)).tolist()), crowding(part, subject, subjects)
        if shown.area < _LEAST_IN_VIEW * part.area or min(shown.width, shown.height) < LEAST_PX:
            self._leaving = bool(fresh)
        elif fresh and subject.seen and crowded <= BEARABLE:
            wanted = _Wanted(wide.time, part, shown, crop(wide.image, shown), subject.velocity, crowded)
            every = max(len(fresh) // _FRAMES_PER_STEP, 1)
            for frame in reversed(fresh[::-every][:_FRAMES_PER_STEP]):
                if frame.decode():
                    self._judge(frame, wanted, framing)

    def _judge(self, frame: Frame, wanted: _Wanted, framing: Framing) -> None:
        mapping, corrections, part, speed = framing.mapping, framing.corrections, wanted.part, wanted.velocity[0]
        aim = mapping.aim_of(self.shot.position)
        box = wanted.shown.shifted(*np.multiply(wanted.velocity, frame.time - wanted.time).tolist())
        expected, frame_px = corrections.shifted(mapping, box, speed), float(np.ptp(mapping.footprint(aim)[:, 0]))
        reach_px = _REACH_SIGMAS * corrections.doubt_px(mapping, box, speed) + _REACH_OF_FRAME * frame_px
        reach_px = min(max(reach_px, (frame_px - part.width) / 2), frame_px, framing.size[0])
        found = locate(wanted.image, expected, reach_px, frame.image, mapping, aim)
        self.searched, self._first = True, min(self._first, frame.time)
        if agrees := found.agreement >= _LEAST_AGREEMENT:
            expected = found.box
            if not self.landing or found.agreement > self.landing.agreement:
                self.landing = Landing(found.agreement, box, speed, expected)
        corners = (np.reshape(part, (2, 2)) - wanted.shown.centre) * expected.width / box.width + expected.centre
        there = mapping.local_box(aim, Box(*corners.ravel().tolist()))
        self._leaving |= there.right > 1 - _EDGE if speed > 0 else there.left < _EDGE
        if agrees and is_inside(there, _EDGE):
            textless = there._replace(top=max(there.top, TEXT_MARGIN), bottom=min(there.bottom, 1 - TEXT_MARGIN))
            pixels, judged = (Box(*np.multiply(box, frame.size * 2).tolist()) for box in (there, textless))
            # Burnt-in text is sharp whatever the focus.
            self._crispness.append(crisp := crispness(crop(frame.image, judged if textless.height > _EDGE else pixels)))
            framed = fills(there) or self.shot.part != "whole" or framing.is_at_full_zoom(self.shot.position)
            take = Take(wanted.crowded <= CLEAR and framed, crisp, wanted.crowded, frame, pixels)
            # A frame that is well framed is worth a little sharpness.
            self._best = max(filter(None, (self._best, take)), key=lambda take: take.crispness / _SAME_FOCUS**take.good)
