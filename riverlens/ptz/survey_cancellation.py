"""Stops a survey before its next move when the no-look zones that it was planned with have changed."""

from collections.abc import Callable, Sequence

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Zone
from riverlens.ptz.head import Position
from riverlens.ptz.looking import Steps
from riverlens.ptz.no_look import get_no_look_zones


class ZonesChangedError(RiverlensError):
    def __init__(self) -> None:
        super().__init__("The no-look zones changed while the local camera was being calibrated. Calibrate it again.")


def cancel_on_zone_change[Result](
    steps: Steps[Result], planned_zones: Sequence[Zone], get_zones: Callable[[], Sequence[Zone]]
) -> Steps[Result]:
    """Pass `steps` through, and raise `ZonesChangedError` in place of a move once `get_zones` gives other zones."""
    try:
        order = next(steps)
        while not isinstance(order, Position) or get_no_look_zones(get_zones()) == get_no_look_zones(planned_zones):
            try:
                sight = yield order
            except RiverlensError as error:
                order = steps.throw(error)
            else:
                order = steps.send(sight)
    except StopIteration as end:
        return end.value
    raise ZonesChangedError
