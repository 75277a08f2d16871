"""The ships in the global picture, as the local camera needs to know them: where each will be, and what hides it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from riverlens.core.boxes import Box

CLEAR, BEARABLE = 0.015, 0.22
"""Of `crowding`. The second is for a ship that will not be clear soon."""
LEAST_PX = 6
"""Of what is to be taken, each way. Less cannot be found again in a close-up."""
_BEHIND = 0.45
_SAME_ROW = 0.04
"""Of a box's height. Of two waterlines this close, either may be the nearer."""
_DECK_CLEAR = 0.12
"""Of a box's height. A box that reaches no higher up another than this covers only water."""
_MOST_GROWTH = 0.03


@dataclass(frozen=True)
class Subject:
    key: str | None
    """Its passage. With none, it is only something that can get in the way."""
    box: Box
    """It may reach beyond the picture."""
    velocity: tuple[float, float]
    """Pixels a second."""
    growth: float = 0.0
    """The share by which it widens each second."""
    ends_known: tuple[bool, bool] = (True, True)
    """Left and right. Otherwise the hull goes on, out of the picture or behind something."""
    seen: bool = True
    plain: bool = True
    """Both its ends are in sight, where AIS has them if it has any."""
    unnamed: bool = False
    stopped: bool = False

    @property
    def bow(self) -> int:
        """The side that leads: 0 is left."""
        return int(self.velocity[0] > 0)

    def moved(self, part: Box, seconds: float) -> Box:
        """Where a part of it will be."""
        growth = min(max(self.growth, -_MOST_GROWTH), _MOST_GROWTH) or 1e-9
        span_s, (across, down), (middle, waterline) = (
            math.expm1(growth * seconds) / growth,
            self.velocity,
            self.box.foot,
        )
        left, right = (column + (across + growth * (column - middle)) * span_s for column in part[::2])
        top, bottom = (row + (down + growth * (row - waterline)) * span_s for row in part[1::2])
        return Box(left, top, right, bottom)

    def in_the_way(self, seconds: float) -> Box:
        """An end that is not known to be one stays where it is, if that makes the hull longer."""
        box, (left, right) = self.moved(self.box, seconds), self.ends_known
        return box._replace(
            left=box.left if left else min(box.left, self.box.left),
            right=box.right if right else max(box.right, self.box.right),
        )


def crowding(
    part: Box, subject: Subject, others: Iterable[Subject], seconds: float = 0.0, slack_s: float = 0.0
) -> float:
    """The share of the part's box that other ships' boxes take up; those behind it count less.

    `part` is where it will be in `seconds`. Ships may get there up to `slack_s` sooner or later.
    """
    total = 0.0
    for other in others:
        if other is not subject:
            box, slack = other.in_the_way(seconds), slack_s * abs(other.velocity[0] - subject.velocity[0])
            nearer = box.bottom > part.bottom - _SAME_ROW * part.height
            box = Box(box.left - slack, box.top + _DECK_CLEAR * part.height * nearer, box.right + slack, box.bottom)
            total += part.share_inside(box) * (1 if nearer else _BEHIND)
    return total
