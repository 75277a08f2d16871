"""What has been taken of one ship, and what is still lacking."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from riverlens.core.boxes import Box
from riverlens.core.events import Part
from riverlens.ptz.subjects import BEARABLE, CLEAR, Subject

_FIRST_WORTH = 10.0
_BETTER_WORTH, _END_WORTH, _OTHER_SIDE_WORTH = 5.0, 2.0, 1.5
"""After a poor picture; a bow or a stern; the hull from another side."""
_UNNAMED_WORTH, _STOPPED_WORTH = 1.8, 0.6
"""Factors. Only its looks can name a silent ship, and a moored one can wait."""
_MOST_WHOLES, _MOST_POOR, _MOST_SECTIONS = 2, 2, 12
_CLEARER = 0.6
_MOST_FAILURES, _MOST_FAILURES_STOPPED = 6, 3
_TRY_AGAIN_S = 3600.0
"""A ship that moored by night may be there by day."""
_GROWN, _MOST_REGROWN = 1.12, 3
_OTHER_SIDE = 0.2
"""Of the picture's width. Until a ship has gone this far, another picture of it would be the same."""
_END_SHARE, _END_HEIGHTS, _LEAST_LENGTH_HEIGHTS = 0.35, 2.0, 3.5
"""An end is that share of the hull, and at least so many heights long. A stubbier box has no end worth a picture."""
_TOO_LONG, _SECTION, _OVERLAP = 0.68, 0.42, 0.12
"""Of the picture's width. A hull is taken in sections once this much has come in and its stern has not."""
_MOST_OF_FRAME = 0.88
"""Of the local camera's widest picture."""


class Want(NamedTuple):
    part: Part
    box: Box
    worth: float
    first: bool
    """Nothing like it has been taken."""
    most_crowding: float


class Album:
    def __init__(self, size: tuple[int, int]) -> None:
        self.failures = Counter[Part]()
        self._width = size[0]
        self._good, self._poor = Counter[Part](), Counter[Part]()
        self._whole_column, self._waited_s, self._regrown = 0.0, 0.0, 0
        self._whole_px: float | None = None
        """How wide the hull of the last whole picture should be by now."""
        self._taken_to: float | None = None
        """The column that has reached the hind edge of the last section, less the overlap."""
        self._sections_done, self._most_crowding = False, BEARABLE

    def follow(self, subject: Subject, step_s: float) -> None:
        self._waited_s += step_s
        if self._waited_s > _TRY_AGAIN_S and not self._good["whole"]:
            self._waited_s = 0.0
            self.failures.clear()
        if self._taken_to is not None:
            self._taken_to = subject.moved(subject.box._replace(left=self._taken_to), step_s).left
        if self._whole_px:
            self._whole_px *= math.exp(subject.growth * step_s)
            if subject.seen and subject.box.width > _GROWN * self._whole_px and self._regrown < _MOST_REGROWN:
                # What was taken for the whole was a part: the rest was hidden, or was another barge.
                self._poor["whole"], self._good["whole"], self._whole_px = 0, 0, None
                self._regrown, self._most_crowding = self._regrown + 1, BEARABLE

    def wants(self, subject: Subject, widest_px: float) -> Iterator[Want]:
        """`widest_px` is how much of the global picture the local camera takes in at zoom 0."""
        box, good, ended = subject.box, self._good, all(subject.ends_known)
        worths: dict[Part, float] = {}
        if not good["whole"]:
            worths["whole"] = ended * (_BETTER_WORTH if self._poor["whole"] or self._sections_done else _FIRST_WORTH)
            long = box.width > min(_MOST_OF_FRAME * widest_px, math.inf if ended else _TOO_LONG * self._width)
            if (long or self._taken_to is not None) and not self._sections_done and not subject.stopped:
                worths["section"] = _FIRST_WORTH * (good["section"] + self._poor["section"] < _MOST_SECTIONS)
        elif ended and subject.plain and not subject.stopped:
            if box.width > _LEAST_LENGTH_HEIGHTS * box.height and not good["section"]:
                worths = {"bow": _END_WORTH * (not good["bow"]), "stern": 0.9 * _END_WORTH * (not good["stern"])}
            gone = abs(box.centre[0] - self._whole_column) > _OTHER_SIDE * self._width
            worths["whole"] = _OTHER_SIDE_WORTH * (gone and good["whole"] < _MOST_WHOLES)
        factor = (_UNNAMED_WORTH if subject.unnamed else 1) * (_STOPPED_WORTH if subject.stopped else 1)
        for part, worth in worths.items():
            most = 1 if good["whole"] else _MOST_FAILURES_STOPPED if subject.stopped else _MOST_FAILURES
            if worth and self.failures[part] < most:
                most_crowding = BEARABLE if part == "section" else self._most_crowding
                yield Want(part, self.box_of(part, subject), worth * factor, worth == _FIRST_WORTH, most_crowding)

    def box_of(self, part: Part, subject: Subject) -> Box:
        """Now, in the global picture. A section may not have come into it yet."""
        box, way = subject.box, 1 if subject.bow else -1
        stern, bow = box[::2][::way]
        if part == "whole":
            return box
        if part == "section":
            front = bow if self._taken_to is None else self._taken_to
            back = front - way * _SECTION * self._width
            if subject.ends_known[1 - subject.bow] and (back - stern) * way < _OVERLAP * self._width:
                front, back = way * max(way * front, way * stern + _SECTION * self._width / 2), stern
        else:
            length = way * max(_END_SHARE * box.width, _END_HEIGHTS * box.height)
            front, back = (bow, bow - length) if part == "bow" else (stern + length, stern)
        return box._replace(left=min(front, back), right=max(front, back))

    def offer(self, part: Part, subject: Subject, good: bool, crowded: float) -> bool:
        """Whether to keep this picture. A poor one is kept only if it is the best so far, and is taken again."""
        if part == "section":
            box, way = self.box_of(part, subject), 1 if subject.bow else -1
            back = box[::2][1 - subject.bow]
            self._sections_done = subject.ends_known[1 - subject.bow] and back == subject.box[::2][1 - subject.bow]
            self._taken_to = back + way * _OVERLAP * self._width
        elif not good:
            self.failures[part] += 1
            clearer = CLEAR < crowded <= self._most_crowding and self._poor[part] < _MOST_POOR
            if part != "whole" or self._good[part] or (self._poor[part] and not clearer):
                return False
            self._most_crowding = max(crowded * _CLEARER, CLEAR)
        elif part == "whole":
            self._whole_column, self._whole_px = subject.box.centre[0], subject.box.width
            self._most_crowding = CLEAR
            self.failures.clear()
        (self._good if good else self._poor)[part] += 1
        return True
