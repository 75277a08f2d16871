"""Ships that have no track: whether one is there all the same, is still waited for, or has come back."""

from riverlens.tracking.fleet import FORGET_S
from riverlens.tracking.linker import HOLD_S
from riverlens.tracking.presence import APART_S, SLIVER, Presence
from riverlens.tracking.scene import Scene

_LOST_S, _LOST_AT_REST_S, _LOST_IN_LOCK_S = 180.0, 600.0, 3600.0
"""How long a ship that AIS does not place is waited for. At rest, only time in which the camera can see counts."""
_LONGEST_NIGHT_S = 24 * 3600.0
_OUT_OF_SIGHT_S = 30.0
"""How long AIS carries a ship that has sailed out of range or off the watched water."""
_RECKONING_ERROR, _SPEED_FACTOR = 0.4, 2.0
"""A lost ship may have strayed by that share of its way, and changed its speed across the picture by this factor."""
_SAME_BERTH_IOU = 0.5
_COVERED = 0.5
"""An AIS ship is taken as seen when moving boxes cover this share of where it should be."""


def is_presumed(presence: Presence, scene: Scene) -> bool:
    """An AIS ship that comes into view behind another, or boxed with it, is there though it has no track."""
    ship, box, width = presence.expected, presence.box, presence.size[0]
    if not (scene.trusted and ship and ship.under_way) or presence.mistakable:
        return False
    level = (seen for seen in scene.tracker.moving_boxes if seen.top < box.bottom < seen.bottom + seen.height / 2)
    covered = sum(box.share_inside(seen.grown(0.05)._replace(top=0)) for seen in level)
    # With no size, only the antenna is known to be a part of it.
    return covered > _COVERED and box.width > SLIVER * width and (ship.sized or 0 < ship.antenna_column < width)


def is_there(presence: Presence, scene: Scene) -> bool:
    box, ship, unseen_s = presence.box, presence.expected, scene.time - presence.last_seen
    if presence.track and (box.area or not unseen_s):
        return True
    if ship and ship.under_way:
        if not (ship.in_range and scene.water.holds(box)) and unseen_s > _OUT_OF_SIGHT_S:
            return False
        # One that is about to enter would only begin again.
        inward = (ship.box.centre[0] < presence.size[0] / 2) == (ship.velocity_px[0] > 0)
        return bool(box.area or ship.box.clipped(*presence.size).area or (inward and unseen_s < _LOST_S))
    if ship and box.area and ship.box.gap_to(box) < box.width:
        return True
    if not (presence.proven and box.area):
        return False
    if scene.water.in_lock(box):
        return presence.unseen_s < _LOST_IN_LOCK_S
    if presence.course.stopped:
        return presence.missed_s < _LOST_AT_REST_S and presence.unseen_s < _LONGEST_NIGHT_S
    return unseen_s < _LOST_S


def is_back(lost: Presence, new: Presence, scene: Scene) -> bool:
    """Whether a new box is a ship that was lost and that AIS cannot pick out."""
    assert new.track
    unseen_s = scene.time - lost.last_seen
    if new.proven or lost.last_seen > new.track.first_seen + HOLD_S or unseen_s <= HOLD_S:
        return False
    if scene.water.in_lock(lost.box):
        # Of ships abreast, it shows which is which only by leaving.
        return not lost.expected and new.apart_s >= APART_S / 2 and scene.water.in_lock(new.box)
    if lost.course.stopped:
        # Another ship may have taken the berth, so a name comes back only if AIS still has its ship there.
        may_be = lost.mmsi is None or lost.expected or unseen_s < FORGET_S
        return bool(may_be) and new.box.iou(lost.box) > _SAME_BERTH_IOU
    if lost.expected or not new.track.moving():
        return False
    (before, _), (after, _) = lost.velocity, new.velocity
    slack = lost.box.height + _RECKONING_ERROR * abs(before) * unseen_s - min(new.box.width, lost.box.width) / 2
    alike = 1 / _SPEED_FACTOR < after / (before or 1e-9) < _SPEED_FACTOR
    return alike and abs(new.box.bottom - lost.box.bottom) < lost.box.height and new.box.gap_to(lost.box) < slack
