"""Which ships are in view: keeps one presence for each, however its tracks break, double or change hands."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from riverlens.core.boxes import Box
from riverlens.core.events import Outcome
from riverlens.core.site import Line
from riverlens.tracking.absence import is_back, is_presumed, is_there
from riverlens.tracking.course import Course
from riverlens.tracking.hull_parts import JOIN_AFTER_S, are_parts_of_one_hull
from riverlens.tracking.link_confidence import MAX_CONFIDENCE
from riverlens.tracking.linker import HOLD_S, Link
from riverlens.tracking.neighbours import touching
from riverlens.tracking.presence import APART_S, Presence
from riverlens.tracking.scene import Scene
from riverlens.tracking.track import Track

_WATCHED_S = 6.0
"""A ship without AIS is watched this long before it is a passage, unless it crosses a line."""
_LONGEST_STEP_S = 5.0
"""A gap in the video is no time watched."""
_CROWDED_WORTH = 0.4
"""Time that it spends overlapping another ship counts for this much."""
_PART_S = 1.5
"""A track that moves this long as an AIS ship, within its declared hull, is a part of it."""
_COUPLED_S = 12.0
"""Two hulls in line that have moved as one for this long, and for most of their time, are one."""


@dataclass
class Changes:
    ended: list[tuple[Presence, Outcome | None]] = field(default_factory=list)
    unseen: list[tuple[Presence, Course, Outcome | None]] = field(default_factory=list)
    """AIS ships that crossed the view, or made a trip in it, with nothing seen of them."""
    merged: list[tuple[Presence, Presence]] = field(default_factory=list)
    """A presence that was a second record, with the one that goes on."""
    trips: list[tuple[Presence, Course]] = field(default_factory=list)
    """A ferry that has set off again, with the trip that it finished."""


class Roster:
    def __init__(self, size: tuple[int, int], lines: Sequence[Line]) -> None:
        self.presences: list[Presence] = []
        """Oldest first."""
        self.contradictions = 0
        """AIS ships in a row that went unseen while an unnamed ship went the same way."""
        self._size, self._lines = size, lines
        self._time: float | None = None
        self._begun = 0
        self._same_hull_s: dict[tuple[Presence, Presence], float] = {}
        self._changes = Changes()

    def add(self, time: float, box: Box, mmsi: int | None = None) -> Presence:
        self._begun += 1
        presence = Presence(self._begun, Course(time, box, self._size, self._lines), box, self._size, time, mmsi=mmsi)
        self.presences.append(presence)
        return presence

    def set_lines(self, lines: Sequence[Line]) -> None:
        if lines != self._lines:
            self._lines = lines
            for presence in self.presences:
                presence.course.set_lines(lines)

    def follow_camera_move(self, transform: Callable[[Box], Box], moved_at: float) -> None:
        """Apply `transform` to the ships not seen since the camera moved, so that they are found again."""
        for presence in self.presences:
            if presence.last_seen >= moved_at or (presence.expected and presence.expected.under_way):
                continue
            presence.box = transform(presence.box)
            presence.course.shift_boxes(transform)
            if box_filter := presence.track.filter if presence.track else presence.reckoning:
                for edge, value in enumerate(transform(box_filter.box)):
                    box_filter.place(edge, value, box_filter.doubt_px(edge))

    def update(self, scene: Scene) -> Changes:
        time, self._changes = scene.time, Changes()
        step_s, self._time = min(max(time - (self._time or time), 1e-3), _LONGEST_STEP_S), time
        self._follow_tracks(scene)
        for track, link in scene.links.items():
            if time - track.last_seen <= HOLD_S:
                self._follow_link(track, link, scene)
        named = {presence.mmsi for presence in self.presences}
        for mmsi, ship in scene.expected.items():
            if (
                mmsi not in named
                and ship.under_way
                and ship.in_range
                and (box := ship.box.clipped(*self._size)).area
                and scene.water.holds(box)
            ):
                self.add(time, box, mmsi).confidence = MAX_CONFIDENCE  # AIS alone says that it is there
        for presence in self.presences:
            presence.set_expected(scene.expected.get(presence.mmsi or 0))
            presence.unseen_s += step_s
            presence.missed_s += step_s * (not scene.blind)
            own_link = scene.links.get(presence.track) if presence.track else None
            presence.advance(time, step_s, own_link, presence.course.stopped or scene.water.in_lock(presence.box))
        seen = [presence for presence in self.presences if presence.last_seen == time and presence.track]
        for presence in seen:
            presence.isolated_s = 0.0 if _touches_moving_track(presence, scene) else presence.isolated_s + step_s
            if presence.mmsi is None and presence.track and presence in self.presences:
                self._judge(presence, presence.track, seen, step_s, scene)
        self._join_hull_parts(seen, step_s, scene)
        for presence in list(self.presences):
            if not presence.proven and is_presumed(presence, scene):
                presence.proven, presence.presumed, presence.last_seen = True, True, time
            self._end_trip(presence, scene)
            if not is_there(presence, scene):
                self._end(presence, presence.course.outcome(), scene.trusted)
        return self._changes

    def _on(self, track: Track) -> Presence | None:
        return next((presence for presence in self.presences if presence.track is track), None)

    def _follow_tracks(self, scene: Scene) -> None:
        for part, whole in scene.tracker.absorbed:
            younger, older = self._on(part), self._on(whole)
            if younger and older and not (younger.settled and older.settled):
                self._merge(younger, older).attach(whole)
        scene.tracker.absorbed.clear()
        for presence in self.presences:
            if presence.track and presence.track not in scene.tracker.tracks:
                presence.detach(track_ended=True)
        for track in scene.tracker.tracks:
            if track.confirmed and track.last_seen == scene.time and not self._on(track):
                self._new_on(track)

    def _new_on(self, track: Track) -> Presence:
        presence = self.add(max(track.first_seen, track.last_seen - HOLD_S), track.box)
        presence.attach(track)
        return presence

    def _follow_link(self, track: Track, link: Link, scene: Scene) -> None:
        """A settled presence goes wherever its MMSI goes. Any other stays with its track, and is renamed."""
        if (presence := self._on(track)) is None or presence.mmsi == link.mmsi or track not in scene.tracker.tracks:
            return
        owner = next((other for other in self.presences if link.mmsi and other.mmsi == link.mmsi), None)
        seen = scene.tracker.moving_boxes
        ship = scene.expected.get(link.mmsi or 0)
        for other in self.presences if link.mmsi else ():
            if other.mmsi or not other.proven or other is presence or other.track not in scene.tracker.tracks:
                continue
            if other.is_pushed_by(link.mmsi, ship) and presence.is_coupled_to(other):
                scene.tracker.join(track, other.track)
                return
            if scene.time - track.first_seen < APART_S and presence.goes_with(other, seen):
                return  # the tracker may yet find it to be a part of that one
        if presence.settled and not (link.mmsi or presence.strays()):
            return
        # A box that never moved was a passage only on the word of AIS, and may be a quay.
        is_quay = presence.mmsi and not (link.mmsi or presence.apart_s or track.moving())
        if presence.settled or is_quay or (owner and presence.is_other_than(link.mmsi)):
            presence.detach(track_ended=False)
            presence = self._new_on(track)
        if owner and owner.track and scene.time - owner.last_seen <= HOLD_S and not presence.goes_with(owner, seen):
            owner.one_hull = False
            if not owner.settled:
                owner.name(None)
                owner = None
        presence.name(link.mmsi)
        if owner:
            presence = self._merge(presence, owner)
            presence.attach(track)
        presence.proven |= link.mmsi is not None

    def _merge(self, first: Presence, second: Presence) -> Presence:
        """Two presences are one ship. Returns the one that goes on."""

        def rank(item: Presence) -> tuple[object, ...]:
            """The older passage; else the one that has crossed a line, or that was seen."""
            return (
                (0, item.course.started) if item.proven else (1, not item.course.crossings, not item.track, item.number)
            )

        kept, double = sorted((first, second), key=rank)
        if kept.mmsi is None and double.mmsi:
            kept.name(double.mmsi)
        if double.mmsi == kept.mmsi and double.linked_s > kept.linked_s:
            kept.linked_s, kept.confidence = double.linked_s, double.confidence
        if double.track is None and not kept.course.crossings:
            kept.course.crossings = list(double.course.crossings)
        self.presences.remove(double)
        self._changes.merged.append((double, kept))
        return kept

    def _judge(self, presence: Presence, track: Track, seen: list[Presence], step_s: float, scene: Scene) -> None:
        """Whether an unnamed box that is seen now is a ship that was lost, a part of another, or a ship of its own."""
        ships = [other for other in self.presences if other.proven and other is not presence and other.box.area]
        if lost := next((other for other in ships if is_back(other, presence, scene)), None):
            if lost.track in scene.tracker.tracks:
                scene.tracker.tracks.remove(lost.track)
            self._merge(presence, lost).attach(track)
            return
        ships = [other for other in ships if (other.track or other.expected) and not presence.is_other_than(other.mmsi)]
        if presence.proven:
            leaders = [other for other in ships if other.mmsi or other.number < presence.number]
        else:
            leaders = ships + [
                item for item in seen if item.course.has_moved and not item.proven and item.leads(presence)
            ]
        presence.leader = next((item for item in leaders if presence.goes_with(item, scene.tracker.moving_boxes)), None)
        if track.moving() and presence.leader:
            self._follow(presence, presence.leader, step_s, scene)
        elif track.moving() and any(map(track.shows, (0, 1))):
            presence.apart_s += step_s * (_CROWDED_WORTH if track.crowded else 1)
            for other in ships:
                presence.others_s[other.mmsi] += step_s * bool(other.mmsi)
        crossed_or_watched = bool(presence.course.crossings) or presence.course.watched_s >= _WATCHED_S
        if not presence.proven and crossed_or_watched and presence.apart_s >= max(APART_S, presence.following_s / 2):
            presence.proven = scene.vessel_filter.is_vessel(track)
        for other in self.presences if presence.proven else ():
            other.mistakable |= other.mmsi in (presence.rivals or ())

    def _follow(self, part: Presence, leader: Presence, step_s: float, scene: Scene) -> None:
        if part.proven and scene.water.in_lock(part.box):
            return
        part.following_s += step_s
        coupled_s = part.coupled_s[leader.number] = part.coupled_s[leader.number] + step_s
        if part.proven and coupled_s > max(_COUPLED_S, 2 * part.apart_s):
            self._changes.merged.append((replace(part), leader))
            part.proven, part.apart_s = False, 0.0
        sticks_out = part.box.share_along(leader.box) < 0.5
        coupled = sticks_out and not part.is_wake_of(leader)
        is_part = coupled_s > (_PART_S if part.lies_within(leader) else _COUPLED_S if coupled else math.inf)
        if is_part and not part.proven and part.track and leader.track and leader.track in scene.tracker.tracks:
            scene.tracker.join(part.track, leader.track)
        if coupled and not part.proven:
            leader.in_parts_s += step_s
            leader.box = leader.box._replace(
                left=min(leader.box.left, part.box.left), right=max(leader.box.right, part.box.right)
            )

    def _join_hull_parts(self, seen: Sequence[Presence], step_s: float, scene: Scene) -> None:
        """Join the tracks of two parts of one hull. Their presences are merged in the next update."""
        pairs = (pair for pair in itertools.combinations(seen, 2) if are_parts_of_one_hull(*pair, scene))
        self._same_hull_s = {pair: self._same_hull_s.get(pair, 0.0) + step_s for pair in pairs}
        tracks = scene.tracker.tracks
        for (older, younger), duration_s in self._same_hull_s.items():
            if duration_s >= JOIN_AFTER_S and older.track in tracks and younger.track in tracks:
                scene.tracker.join(younger.track, older.track)

    def _end_trip(self, presence: Presence, scene: Scene) -> None:
        may_be_ferry = (presence.proven or presence.mmsi) and not scene.water.in_lock(presence.box)
        if may_be_ferry and (trip := presence.course.finished_trip()):
            if presence.proven:
                self._changes.trips.append((presence, trip))
            elif not presence.mistakable:
                self._changes.unseen.append((presence, trip, "arrived"))
            presence.mistakable = False
            if presence.last_seen < presence.course.started and presence.expected:  # night has fallen
                presence.proven = False

    def interrupt(self, goes_on: Callable[[Presence], bool], trusted: bool) -> Changes:
        """Ends each presence but those that can go on without a picture."""
        self._changes = Changes()
        # Those that were never seen go first, while the passages that may be theirs are still there.
        for presence in sorted(self.presences, key=lambda item: item.proven):
            if not goes_on(presence):
                if presence.proven and presence.unseen_s <= HOLD_S:
                    presence.course.confirm_pending_crossings(presence.velocity)
                self._end(presence, "interrupted", trusted)
        return self._changes

    def is_unseen_passage(self, presence: Presence, trusted: bool) -> bool:
        """Return whether an interruption now would log `presence` from AIS alone."""
        has_crossed_unseen = bool(presence.course.crossings) and not (presence.proven or presence.mistakable)
        return has_crossed_unseen and (trusted or not self._is_contradicted(presence))

    def _is_contradicted(self, presence: Presence) -> bool:
        """Return whether an unnamed passage goes the same way as the unseen AIS ship `presence`."""
        unnamed = (other for other in self.presences if other.proven and not other.mmsi)
        return any(other.course.direction == presence.course.direction for other in unnamed)

    def _end(self, presence: Presence, outcome: Outcome | None, trusted: bool) -> None:
        self.presences.remove(presence)
        course = presence.course
        if presence.proven:
            self._changes.ended.append((presence, outcome))
            self.contradictions *= presence.linked_s == 0
        elif presence.mmsi and not presence.mistakable and (course.crossings or outcome == "transit"):
            contradicted = self._is_contradicted(presence)
            self.contradictions += contradicted
            if trusted or not contradicted:
                self._changes.unseen.append((presence, course, outcome))


def _touches_moving_track(presence: Presence, scene: Scene) -> bool:
    others = (track for track in scene.tracker.tracks if track is not presence.track)
    return any(touching(presence.box, track.box) and track.moving() for track in others)
