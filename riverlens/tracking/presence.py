"""One ship's stay in view. It outlasts tracks: AIS, or the ship's last motion, carries it while it is not seen."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.tracking.box_filter import BOTTOM, SIDES, TOP, BoxFilter
from riverlens.tracking.course import Course
from riverlens.tracking.expected import Expected
from riverlens.tracking.linker import Link
from riverlens.tracking.neighbours import same_lane
from riverlens.tracking.track import KNOWN_END_SIGHTINGS, SAME_SPEED, Track

APART_S = 4.0
"""A ship without AIS must move on its own for this long. A stray piece of a hull seldom does."""
SLIVER = 0.025
"""Of the picture's width. That less of an unseen ship is in the picture may be the GPS's error."""
_SETTLED_S = 6.0
"""After being linked this long, a presence belongs to its MMSI and no longer to its track."""
_REFUTED_S = 6.0
"""A track that its AIS ship could not be, for this long, has passed to another hull."""
_OLD_FIX_S = 15.0
"""A ship that is seen to stand may have stopped since such a fix, so its next one is waited for."""
_ISOLATED_S = 20.0
"""A track that has touched no moving one for this long cannot have passed to another hull."""
_OTHER_S = 5.0
"""After moving apart from an AIS ship for this long, it is neither that ship nor a part of it."""
_END_LOST_S = 2.0
_OFFSET_MEMORY_S, _SHRINK_MEMORY_S = 3.0, 30.0
_SHORT_BY = 0.15
"""Of its length: a box that stops this far short of the hull's end is on a part of it."""
_COUPLING = 0.18
"""Of a hull's length. Ships that follow each other keep farther apart."""
_DECLARED_SLACK = 0.1
_WAKE_HEIGHT = 0.45
"""Of its ship's height. What follows a ship and is lower than this is its wake."""


@dataclass(eq=False)
class Presence:
    number: int
    course: Course
    box: Box
    size: tuple[int, int]
    last_seen: float
    track: Track | None = None
    velocity: tuple[float, float] = (0.0, 0.0)
    """Pixels a second."""
    proven: bool = False
    """It is surely a ship, and a passage. A box that has not travelled may be a quay, a buoy or burnt-in text."""
    presumed: bool = False
    """It became a passage on the word of AIS, before it had a track."""
    was_seen: bool = False
    """Since the station started."""
    records: int = 0
    """How many passages it has been."""
    mmsi: int | None = None
    confidence: float = 0.0
    expected: Expected | None = None
    rivals: frozenset[int] | None = None
    """The AIS ships that could be this hull; None until it has been judged."""
    alongside: frozenset[int] = frozenset()
    likeliest: int | None = None
    """The last AIS ship that it probably was."""
    others_s: defaultdict[int | None, float] = field(default_factory=lambda: defaultdict(float))
    """By MMSI: how long it has been seen to move apart from that ship."""
    one_hull: bool = True
    """As far as is known, all its pictures show one ship."""
    mistakable: bool = False
    """An unnamed passage may be this AIS ship."""
    leader: "Presence | None" = field(default=None, repr=False)
    """The ship that it moves with now."""
    apart_s: float = 0.0
    following_s: float = 0.0
    """How long it has been seen to move on its own, and as one with another ship."""
    coupled_s: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    """The latter, by that ship's presence's number."""
    in_parts_s: float = 0.0
    unseen_s: float = 0.0
    missed_s: float = 0.0
    """How long it has not been seen while the station ran, and of that, while the camera could see."""
    linked_s: float = 0.0
    isolated_s: float = 0.0
    """How long its track has been seen since it last touched another that moves."""
    reckoning: BoxFilter | None = None
    """Its lost track's, which goes on."""
    _refuted_s: float = 0.0
    _is_fix_outdated: bool = False
    """The ship was seen to leave the path that its last AIS fix predicts."""
    _offsets: Array = field(default_factory=lambda: np.full(4, np.nan))
    """From where AIS puts each edge to where it was seen."""

    @property
    def settled(self) -> bool:
        return self.mmsi is not None and (self.linked_s >= _SETTLED_S or self.track is None or self.presumed)

    @property
    def placed(self) -> bool:
        """Whether `box` is more than a guess."""
        if self.unseen_s == 0:
            return bool(self.box.area)
        carried = self.unseen_s < _END_LOST_S or self.expected or (self.track and self.track.crowded)
        sliver = any(self.box.cut_sides(self.size[0])) and self.box.width < SLIVER * self.size[0]
        return bool(self.box.area and carried and not sliver)

    def name(self, mmsi: int | None) -> None:
        if mmsi != self.mmsi:
            self.one_hull &= self.mmsi is None
            self.mmsi, self.linked_s, self.confidence, self.expected = mmsi, 0.0, 0.0, None
            self.forget_offsets()

    def set_expected(self, ship: Expected | None) -> None:
        """Set `expected` to `ship`, or to None while the camera contradicts a fix that is too old to be believed."""
        self.expected = ship
        if ship is None or ship.age_s <= _OLD_FIX_S:
            self._is_fix_outdated = False
        elif self.settled and self.isolated_s > _ISOLATED_S and self._has_left_ais_path():
            self._is_fix_outdated = True
        if self._is_fix_outdated:
            self.expected = None

    def forget_offsets(self) -> None:
        self._offsets[:] = np.nan

    def rebase_offsets(self, ship: Expected) -> None:
        """Keep the box that AIS gives unchanged, now that a new calibration projects the ship as `ship`."""
        if self.expected:
            self._offsets += np.subtract(self.expected.box, ship.box)
            self.expected = ship

    def attach(self, track: Track) -> None:
        self.track, self.reckoning = track, None

    def detach(self, track_ended: bool) -> None:
        self.reckoning = self.track.filter if self.track and track_ended else None
        self.track, self._refuted_s = None, 0.0
        if not track_ended:
            self.one_hull = False
            self.isolated_s = 0.0
            self.forget_offsets()

    def strays(self) -> bool:
        """Whether its track has left the way of its AIS ship."""
        is_fix_old = self.expected is not None and self.expected.age_s > _OLD_FIX_S
        return self._has_left_ais_path() and not (is_fix_old and self.isolated_s > _ISOLATED_S)

    def _has_left_ais_path(self) -> bool:
        if not (self.track and self.expected):
            return False
        if self.expected.age_s > _OLD_FIX_S and not self.track.moving():
            return False
        return self._refuted_s > _REFUTED_S or not self._by_ais(self.expected).shared_area(self.track.box)

    def advance(self, time: float, step_s: float, link: Link | None, at_rest: bool) -> None:
        """Brings its box up to date. `at_rest`: it stays where it is while unseen."""
        track, ship = self.track, self.expected
        if track and track.last_seen == time:
            self.last_seen, self.box, self.velocity = time, track.box, track.filter.velocity
            self.was_seen, self.unseen_s, self.missed_s = True, 0.0, 0.0
            self.in_parts_s += step_s * track.in_parts
            self.rivals, self.alongside = (link.rivals, link.alongside) if link else (None, frozenset())
            track.linked = bool(link and link.mmsi)
            self.likeliest = (link and link.likeliest) or self.likeliest
            refuted = link and ship and self.mmsi != link.mmsi and self.mmsi not in link.alongside and track.moving()
            self._refuted_s = self._refuted_s + step_s if refuted else 0.0
            if link and link.mmsi and link.mmsi == self.mmsi:
                self.linked_s += step_s
                self.confidence += (link.confidence - self.confidence) * step_s / self.linked_s
                if ship:
                    self._learn_offsets(track, ship, step_s)
                    self.box = self._completed(track, ship)
                    track.stern_confirmed = _is_stern(track, ship)
            moving = track.moving() or bool(ship and ship.under_way)
        elif ship and (ship.under_way or not at_rest):
            self.box, self.velocity, moving = self._by_ais(ship), ship.velocity_px, ship.under_way
        elif at_rest:
            moving = False
        else:
            if self.reckoning:
                self.reckoning.predict(step_s)
            if lost := track.filter if track else self.reckoning:
                self.box = lost.box.clipped(*self.size)
            return  # a guess crosses no line
        if self.box.area:
            self.course.update(time, self.box, self.velocity, moving)

    def moves_as(self, other: "Presence") -> bool:
        first, second = self.velocity[0], other.velocity[0]
        doubt = self.track.filter.speed_doubt if self.track else 0.0
        return (
            other.mmsi in self.alongside or abs(first - second) < SAME_SPEED * max(abs(first), abs(second)) + 2 * doubt
        )

    def goes_with(self, ship: "Presence", seen: Sequence[Box]) -> bool:
        """Whether this could be a part of that ship, its barge, its wake or its reflection. `seen` are detections."""
        mine, hull = self.box, ship.box
        gap, longer = mine.gap_to(hull), max(mine.width, hull.width)
        if (
            mine.top > hull.bottom + hull.height / 2
            or mine.bottom < hull.top - hull.height / 2
            or not self.moves_as(ship)
        ):
            return False
        if self.is_wake_of(ship):
            return gap < hull.width
        if mine.share_along(hull.grown(0.1)) > 0.8 or self.lies_within(ship):
            return True
        in_line = same_lane(mine, hull, ship.velocity) or (ship.mmsi in self.alongside and gap > -mine.width / 2)
        as_one = gap < longer / 2 and any(
            box.shared_area(mine) and min(mine.share_along(box), hull.share_along(box)) > 0.8 for box in seen
        )
        coupled = as_one or self.is_coupled_to(ship)
        return in_line and coupled and ship.track is not None and not ship.track.is_followed_by(mine)

    def is_coupled_to(self, ship: "Presence") -> bool:
        mine, hull = self.box, ship.box
        near = mine.gap_to(hull) < max(mine.height, hull.height, _COUPLING * max(mine.width, hull.width))
        return near and self.velocity[0] * ship.velocity[0] > 0

    def lies_within(self, ship: "Presence") -> bool:
        """Within the hull that the other declares, whatever has been seen of that."""
        if not (ship.expected and ship.expected.sized and ship.mmsi in self.alongside):
            return False
        return self.box.share_along(ship.expected.box.grown(_DECLARED_SLACK)) > 0.9

    def leads(self, other: "Presence") -> bool:
        """Of two new boxes that move as one, whether this is the ship: not the reflection, and else the first."""
        if other.box.top > self.box.centre[1] and other.box.centre[1] > self.box.bottom:
            return True
        return self.number < other.number and self.box.centre[1] < other.box.bottom and not self.is_wake_of(other)

    def is_pushed_by(self, mmsi: int | None, ship: Expected | None) -> bool:
        """Whether it came into view as that pusher's barges would."""
        return bool(ship and ship.may_push and self.likeliest == mmsi)

    def is_other_than(self, mmsi: int | None) -> bool:
        return self.proven and self.others_s.get(mmsi, 0.0) > _OTHER_S

    def is_wake_of(self, ship: "Presence") -> bool:
        astern = (self.box.centre[0] - ship.box.centre[0]) * ship.velocity[0] < 0
        return astern and self.box.height < _WAKE_HEIGHT * ship.box.height

    def _learn_offsets(self, track: Track, ship: Expected, step_s: float) -> None:
        left, right = (track.filter.box[edge] - ship.box[edge] - self._offsets[edge] for edge in SIDES)
        if track.shows(0) and track.shows(1) and left * right > 0:  # the whole hull is elsewhere than AIS has it
            self._offsets[::2] += min(left, right, key=abs)
        for edge in TOP, BOTTOM, *(edge for side, edge in enumerate(SIDES) if track.shows(side)):
            offset, before = track.filter.box[edge] - ship.box[edge], self._offsets[edge]
            if np.isnan(before) and ship.sized and edge in SIDES and offset * (1 - edge) > ship.box.width / 2:
                continue  # the inner end of a part
            if np.isnan(before):
                before = self._offsets[(edge + 2) % 4] if ship.sized and edge in SIDES else offset
            # The detector often boxes only a part, so a hull is slow to shrink.
            shrinks = edge in SIDES and (before - offset) * (edge - 1) > _SHORT_BY * ship.box.width
            gain = min(step_s / (_SHRINK_MEMORY_S if shrinks else _OFFSET_MEMORY_S), 1.0)
            self._offsets[edge] = offset if np.isnan(before) else before + gain * (offset - before)

    def _by_ais(self, ship: Expected) -> Box:
        left, top, right, bottom = self._offsets.tolist()
        # An end that was never seen lies a hull's length from the other.
        offsets = right if math.isnan(left) else left, top, left if math.isnan(right) else right, bottom
        edges = (edge if math.isnan(offset) else edge + offset for edge, offset in zip(ship.box, offsets, strict=True))
        return Box(*edges).clipped(*self.size)

    def _completed(self, track: Track, ship: Expected) -> Box:
        """The track's box, with any end that is hidden or falls short put where AIS has it."""
        box, by_ais = list(track.box), self._by_ais(ship)
        for end, edge in zip(track.ends, SIDES, strict=True):
            learned, beyond = not np.isnan(self._offsets[edge]), (by_ais[edge] - box[edge]) * (edge - 1)
            lost = learned and bool(end) and track.last_seen - end[-1].time > _END_LOST_S
            if lost or ((learned or ship.sized) and beyond > _SHORT_BY * ship.box.width * bool(end)):
                box[edge] = by_ais[edge]
        if track.obstructed:
            box[TOP] = max(min(box[TOP], ship.box.top), 0.0)
        return Box(*box) if Box(*box).area else track.box


def _is_stern(track: Track, ship: Expected) -> bool:
    """Whether the track's hind end is the ship's: where it is declared, or long seen with the antenna ahead of it."""
    astern, box = int(ship.velocity_px[0] < 0), track.filter.box
    if not track.shows(astern):
        return False
    if ship.sized:
        return abs(box[SIDES[astern]] - ship.box[SIDES[astern]]) < _SHORT_BY * ship.box.width
    return len(track.ends[astern]) >= KNOWN_END_SIGHTINGS and box.left < ship.antenna_column < box.right
