"""From the ships in view to what the local camera needs to know of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from riverlens.daemon.passage import Passage
from riverlens.ptz.subjects import Subject
from riverlens.tracking.expected import Expected
from riverlens.tracking.presence import Presence

_LEAST_SIGHTINGS, _MISSED_S = 3, 1.1
_SHORTER, _LONGER = 0.92, 1.2
"""Of the declared length. A box between these is on the hull and no more."""
_SAME_END, _SAME_SPEED = 0.15, 0.3
"""Shares of the declared length and speed. Seen in perspective, the two ends differ in speed by less."""


def subjects(time: float, presences: Iterable[Presence], passages: Mapping[int, Passage]) -> list[Subject]:
    """Also those that are no passage yet, which can get in the way. A wake or a piece of a ship cannot."""
    return [
        _subject(time, presence, passages.get(presence.number))
        for presence in presences
        if presence.box.area and (presence.proven or (presence.leader is None and presence.course.has_moved))
    ]


def _subject(time: float, presence: Presence, passage: Passage | None) -> Subject:
    track, ship, stopped = presence.track, presence.expected, presence.course.stopped
    pictured = stopped and passage and passage.earlier and "no_close_up" not in passage.earlier.flags
    key = None if pictured or not passage else passage.id
    if not track or time - track.last_seen > _MISSED_S:
        left, right = presence.box.cut_sides(presence.size[0])
        return Subject(key, presence.box, presence.velocity, 0.0, (not left, not right), False, False)
    left, right = (not track.open[side] and len(track.ends[side]) >= _LEAST_SIGHTINGS for side in (0, 1))
    motion = ((0.0, 0.0), 0.0) if stopped else (track.filter.velocity, track.filter.growth)
    plain = track.shows(0) and track.shows(1) and not track.crowded
    subject = Subject(key, track.filter.box, *motion, (left, right), True, plain, presence.mmsi is None, stopped)
    return _as_declared(subject, ship, track.crowded) if ship and ship.sized else subject


def _as_declared(subject: Subject, ship: Expected, crowded: bool) -> Subject:
    """The detector often boxes a part of a hull, or two hulls as one. AIS knows the length, if not quite the place."""
    box, declared, known = subject.box, ship.box, subject.ends_known
    if box.width > _LONGER * declared.width:
        return replace(subject, seen=ship.may_push or not crowded, plain=subject.plain and ship.may_push)
    if box.width > _SHORTER * declared.width and all(known):
        return subject
    offsets = [box[2 * side] - declared[2 * side] for side in (0, 1) if known[side]]
    offset = min(offsets, key=abs, default=0.0)
    declared = declared.shifted(offset * (abs(offset) < _SAME_END * declared.width), 0)
    astray = abs(subject.velocity[0] - ship.velocity_px[0]) > _SAME_SPEED * abs(ship.velocity_px[0])
    return replace(
        subject,
        box=box._replace(left=min(box.left, declared.left), right=max(box.right, declared.right)),
        velocity=ship.velocity_px if astray and not subject.stopped else subject.velocity,
        growth=0.0 if astray else subject.growth,
        plain=False,
        ends_known=known if ship.may_push else (True, True),
    )
