"""How boxes and tracks lie to each other: one hiding another, or parts of one hull."""

import math
from collections.abc import Sequence

import numpy as np

from riverlens.core.boxes import Box
from riverlens.tracking.box_filter import SIDES
from riverlens.tracking.track import KNOWN_END_SIGHTINGS, SAME_SPEED, Track

_SAME_LANE, _LEAST_LANE_PX = 0.08, 2.0
"""Waterlines within this share of a hull's height, plus these pixels, are in one lane."""
_STEEPEST_LANE = 0.1
_TOUCH_REACH, _TOUCH_SHARE = 0.5, 0.03
"""The detector mixes up ships that are within that share of a height of each other, over this share of a box."""
_EDGE_BLUR = 0.2
"""Of a ship's height: how far from its box the visible part of a ship behind it may end."""
_LEAST_STANDING = 0.25
"""A track with a smaller share of another's sightings is more likely a piece of it than a ship in front."""
_BOX_SLACK, _WITHIN = 0.05, 0.8
"""A box lies within others if, grown by the first share, they hold the second share of it."""
_DECK_LOAD = 0.5
"""Of a hull's box: how far above it containers may stand that it leaves out."""
_YOUNG_S = 15.0
"""Only a track this young can turn out to be a part of another. Ships that overtake are both older."""
_PERSPECTIVE, _MOST_PERSPECTIVE = 0.6, 0.3
"""The share by which speeds on one hull may differ from one side of the picture to the other, and at most."""
_SEAM, _COUPLING = 0.6, 0.06
"""Of a hull's height, and of its length: the widest gap between the boxes on its parts."""


def level_with(first: Box, second: Box) -> bool:
    """They overlap, over half the height of the lower one."""
    rows = min(first.bottom, second.bottom) - max(first.top, second.top)
    return rows > min(first.height, second.height) / 2 and first.gap_to(second) < 0


def same_lane(first: Box, second: Box, velocity: tuple[float, float]) -> bool:
    """Seen at an angle, a lane slopes across the picture as the ships in it move."""
    slope = min(max(velocity[1] / (velocity[0] or math.inf), -_STEEPEST_LANE), _STEEPEST_LANE)
    lower, along = first.bottom - second.bottom, slope * (first.centre[0] - second.centre[0])
    return min(abs(lower), abs(lower - along)) < _SAME_LANE * max(first.height, second.height) + _LEAST_LANE_PX


def touching(first: Box, second: Box) -> bool:
    reach = _TOUCH_REACH * first.height
    widened = first._replace(left=first.left - reach, right=first.right + reach)
    return widened.shared_area(second) > _TOUCH_SHARE * first.area


def lies_against(column: float, other: Box, hull: Box) -> bool:
    """Whether the hull may go behind the other, which is nearer, at that column."""
    blur = _EDGE_BLUR * other.height
    return other.bottom > hull.bottom + 1 and other.left - blur < column < other.right + blur


def may_hide(other: Track, track: Track, column: float) -> bool:
    """Whether a box that ends at that column shows only where the other ship begins."""
    box, front = track.box, other.box
    high_enough = front.top < box.bottom - _EDGE_BLUR * box.height
    is_ship = other.confirmed and other.hits > _LEAST_STANDING * track.hits
    return is_ship and high_enough and lies_against(column, front, box) and not other.anchored


def is_explained(seen: Box, tracks: Sequence[Track]) -> bool:
    """Containers or a wheelhouse that are boxed alone, or several ships boxed as one. A nearer boat lies lower."""
    hulls = [track.box for track in tracks if not track.anchored]
    if not any(_no_nearer(seen, hull) for hull in hulls):
        return False
    columns = np.linspace(seen.left, seen.right, 20)[:, None]
    spans = np.array([hull.grown(_BOX_SLACK) for hull in hulls])
    return bool(((columns > spans[:, 0]) & (columns < spans[:, 2])).any(1).mean() > _WITHIN)


def one_hull(older: Track, younger: Track) -> bool:
    """Whether they lie end to end, or one within the other, and move as one."""
    if younger.last_seen - younger.first_seen > _YOUNG_S or younger.last_seen < older.last_seen:
        return False
    piece, hull = sorted((older.box, younger.box), key=lambda box: box.area)
    on_deck = piece.share_inside(hull.grown(_BOX_SLACK)._replace(top=hull.top - _DECK_LOAD * hull.height)) > _WITHIN
    abuts = piece.gap_to(hull) < max(_SEAM * hull.height, _COUPLING * hull.width)
    if not ((abuts and same_lane(piece, hull, older.filter.velocity)) or (on_deck and _no_nearer(piece, hull))):
        return False
    if older.anchored:
        return younger.anchored and on_deck
    facing = int(younger.box.centre[0] > older.box.centre[0])
    ends_there = len(older.ends[facing]) >= KNOWN_END_SIGHTINGS and not on_deck
    if older.is_followed_by(younger.box) or (younger.linked and (older.linked or ends_there)):
        return False
    doubt = max(older.filter.speed_doubt, younger.filter.speed_doubt)
    mine, theirs = (None, None) if on_deck else (older.end_rate(facing), younger.end_rate(1 - facing))
    ends_agree = mine is None or theirs is None or _same_speed(mine, theirs, doubt, 0.0)
    speeds = older.filter.velocity[0], younger.filter.velocity[0]
    strict = younger.linked or (ends_there and theirs is None)
    return ends_agree and _same_speed(*speeds, doubt, 0.0 if strict else _perspective(older, younger))


def _no_nearer(seen: Box, hull: Box) -> bool:
    return seen.bottom < hull.bottom + _SAME_LANE * hull.height


def _perspective(older: Track, younger: Track) -> float:
    """Seen at an angle, the far end of a long hull moves more slowly across the picture than the near one."""
    astern = int(older.filter.velocity[0] < 0)
    measured_at = older.box[SIDES[1 - astern]] if older.open[astern] else older.box.centre[0]
    return min(_PERSPECTIVE * abs(younger.box.centre[0] - measured_at) / older.size[0], _MOST_PERSPECTIVE)


def _same_speed(first: float, second: float, doubt: float, extra_share: float) -> bool:
    speed = max(abs(first), abs(second))
    tolerance = min(SAME_SPEED * speed, SAME_SPEED / 2 * speed + 2 * doubt) + extra_share * speed
    return doubt < SAME_SPEED * speed and abs(first - second) < tolerance
