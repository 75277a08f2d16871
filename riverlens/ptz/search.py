"""Finds the river: any position at which the local camera shows the global camera's scenery."""

from collections.abc import Iterator, Sequence

import numpy as np

from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.ptz.bundle import Look
from riverlens.ptz.features import TEXT_MARGIN, Features, features, match
from riverlens.ptz.head import Position, scale_to_range
from riverlens.ptz.looking import Looker, Steps

_LEVELS = 0.69, 0.31, 0.87, 0.13, 0.6, 0.79, 0.5, 0.97, 0.03
"""Shares of the tilt range, likeliest first: level on heads that reach 40° and 15° up, either way, then the rest."""
_PANS = np.linspace(-0.875, 0.875, 8)
_GLANCES, _MOST_GLANCES, _GLANCE_EVERY_S = 2, 12, 0.65
"""The sweep does not wait for the picture to settle, or even to catch up."""
_LAG_DEG = 25.0
_BEHIND = 1, 0, 2
"""So a hit was at one of the last positions: this many back, likeliest first."""
_AT_EDGE, _HALF_STEPS = 0.28, (0.06, 0.04)
"""Of the picture, from its middle; and of the pan and tilt ranges."""
_SEARCH_WIDTH, _LOOK_WIDTH = 800, 1280


def look_at(looker: Looker, position: Position, scenery: Features, width: int = _LOOK_WIDTH) -> Steps[Look | None]:
    yield from looker.look(position)
    return look_now(looker, scenery, width)


def look_now(looker: Looker, scenery: Features, width: int = _LOOK_WIDTH) -> Look | None:
    seen = features(looker.sight.local.image, width, TEXT_MARGIN)
    assert looker.position
    return Look(looker.position, looker.came, found, seen.size) if (found := match(seen, scenery)) else None


def find_river(looker: Looker, scenery: Features, likely: Sequence[Position], may_sweep: bool) -> Steps[Look | None]:
    """Tries the `likely` positions, then sweeps all round."""
    for position in likely:
        if look := (yield from look_at(looker, position._replace(zoom=0.0), scenery)):
            return (yield from _centred(looker, look, scenery))
    tried: list[Position] = []
    refusal = None
    for position in _sweep(looker) if may_sweep else ():
        try:
            hit = yield from _glance(looker, position, scenery)
        except LoginRefusedError:
            raise
        except RiverlensError as error:  # a head may refuse a tilt that it claims to have
            refusal = error
            continue
        tried.append(position)
        for back in _BEHIND if hit else ():
            if back < len(tried) and (look := (yield from look_at(looker, tried[-1 - back], scenery))):
                return (yield from _centred(looker, look, scenery))
    if refusal and len(tried) < len(_PANS) * len(_LEVELS) / 3:
        raise refusal
    return None


def _centred(looker: Looker, look: Look, scenery: Features) -> Steps[Look]:
    """Brings scenery that is at the picture's edge farther in, by trying both ways."""
    for axis, (low, high) in enumerate([looker.limits.pan_range, looker.limits.tilt_range]):
        start = look
        for step in (_HALF_STEPS[axis], -_HALF_STEPS[axis]) if _off_centre(start, axis) > _AT_EDGE else ():
            value = min(max(start.position[axis] + step * (high - low), low), high)
            other = yield from look_at(looker, start.position._replace(**{Position._fields[axis]: value}), scenery)
            if other and _off_centre(other, axis) < _off_centre(start, axis):
                look = other
                break
    return look if look.position == looker.position else (yield from look_at(looker, look.position, scenery)) or look


def _off_centre(look: Look, axis: int) -> float:
    return abs(float(np.median(look.match.first[:, axis])) / look.size[axis] - 0.5)


def _sweep(looker: Looker) -> Iterator[Position]:
    pan_range, (low, high) = looker.limits.pan_range, looker.limits.tilt_range
    for level in _LEVELS:
        way = -1 if looker.position and looker.position.pan > scale_to_range(0, pan_range) else 1
        for count, pan in enumerate(_PANS[::way].tolist()):
            yield Position(scale_to_range(pan, pan_range), tilt := low + level * (high - low), 0.0)
            if count and tilt < 0 and looker.sight.reported and looker.sight.reported.tilt == 0:
                looker.stop_tilt_at_zero()
                yield from _sweep(looker)
                return


def _glance(looker: Looker, position: Position, scenery: Features) -> Steps[bool]:
    before = looker.position
    if before is None or before.zoom:
        return bool((yield from look_at(looker, position, scenery, _SEARCH_WIDTH)))
    yield from looker.command(position)
    for count in range(1, _MOST_GLANCES):
        yield from looker.wait(_GLANCE_EVERY_S)
        if look_now(looker, scenery, _SEARCH_WIDTH):
            return True
        if count >= _GLANCES * (1 if before.tilt == position.tilt else 2) and not looker.is_on_its_way(_LAG_DEG):
            break
    return False
