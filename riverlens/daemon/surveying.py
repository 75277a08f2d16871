"""Carries out a survey's steps on a head and two cameras."""

from collections.abc import Callable

from riverlens.core.errors import RiverlensError
from riverlens.ptz.head import Position
from riverlens.ptz.looking import Sight, Steps


def carry_out[Result](
    steps: Steps[Result], move: Callable[[Position], None], sight_at: Callable[[float], Sight]
) -> Result:
    """`sight_at` waits until that time, if it is yet to come."""
    try:
        order = next(steps)
        while True:
            try:
                if isinstance(order, Position):
                    move(order)
            except RiverlensError as error:
                order = steps.throw(error)
            else:
                order = steps.send(sight_at(0.0 if isinstance(order, Position) else order))
    except StopIteration as end:
        return end.value
