"""Detections to tracks, an end at a time.

The detector boxes two ships that overlap as one, and a long hull as several. So a track takes its left end from
whichever box has it, and its right end likewise. What no track explains begins a new one.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from riverlens.core.boxes import Array, Box, Detection
from riverlens.tracking.box_filter import BOTTOM, SIDES, detector_error_px
from riverlens.tracking.neighbours import (
    is_explained,
    level_with,
    lies_against,
    may_hide,
    one_hull,
    same_lane,
    touching,
)
from riverlens.tracking.track import OUTLIER_SIGMAS, Sighting, Track

KEEP_SCORE, START_SCORE = 0.15, 0.3
"""A faint detection continues a track but does not begin one."""

_UNCONFIRMED_LIFE_S, _MISSED_LIFE_S, _HIDDEN_LIFE_S = 2.1, 12.0, 120.0
_HIDDEN_SHARE = 0.2
"""A track is hidden, rather than missed, when another's box covers this share of it."""
_EARNING_S = 4.0
"""A track may go unseen for its age, times its age over this. So a stray piece is soon forgotten."""
_LEAST_FIT, _SAME_HULL_IOU, _SAME_PLACE_IOU = 0.15, 0.5, 0.7
"""A box that has stood still is known by the second, and lends its ends only at the third."""
_OWN_BOX_ODDS, _CONFIRMED_ODDS = 2.0, 3.0
"""Of tracks that want one end, these are preferred."""
_SWERVE_SIGMAS, _SWERVE_S, _SAME_WIDTH = 2.1, 2.0, 0.1
_FIRM_END_S = 5.0
"""An end that was seen for less may have been a gap in the hull's paint."""
_STICKS_OUT_BY_HEIGHT, _STICKS_OUT_BY_WIDTH = 0.5, 0.05
"""A box that reaches this far beyond every track has another hull in it."""
_PIERS_KEPT = 6


class Tracker:
    def __init__(self, width: int, height: int) -> None:
        self.tracks: list[Track] = []
        """Oldest first."""
        self.absorbed: list[tuple[Track, Track]] = []
        """Each track that turned out to be part of another, with that one. Whoever acts on them empties it."""
        self.moving_boxes: list[Box] = []
        """The last update's detections, but for those that have stood in one place."""
        self._size = width, height
        self._time: float | None = None
        self._begun = 0
        self._piers: tuple[deque[Sighting], ...] = deque(maxlen=_PIERS_KEPT), deque(maxlen=_PIERS_KEPT)
        """For each side of a box: where hulls have been seen to go behind something."""

    def update(self, time: float, detections: Sequence[Detection]) -> None:
        step_s, self._time = 0.0 if self._time is None else time - self._time, time
        for track in self.tracks:
            track.filter.predict(step_s)
        self.tracks = [track for track in self.tracks if track.box.area]
        confirmed = [track for track in self.tracks if track.confirmed]
        for track in self.tracks:
            near = [other.box for other in confirmed if other is not track and touching(track.box, other.box)]
            track.crowded, track.obstructed = bool(near), any(box.bottom > track.box.bottom for box in near)
        boxes = [ship.box for ship in detections]
        owned = self._own_boxes(boxes)
        for track, box in owned.items():
            if _has_swerved(track, box) and not any(
                box.shared_area(other.box) for other in confirmed if other is not track
            ):
                track.filter.expect_manoeuvre(box, max(time - track.last_seen, _SWERVE_S))
        ends = [self._match_ends(side, boxes, owned) for side in (0, 1)]
        for end in ends:
            for track, box in end.items():
                if track not in owned and box not in owned.values():
                    owned[track] = box
        for track in self.tracks:
            self._see(track, time, step_s, owned.get(track), ends)
            matched = [owned.get(track), *(end.get(track) for end in ends)]
            if track.last_seen == time and (found := [ship for ship in detections if ship.box in matched]):
                track.recent_detections.append(max(found, key=lambda ship: ship.score))
        self._absorb_parts()
        still = [box for track, box in owned.items() if track.anchored]
        self.moving_boxes = [box for box in boxes if box not in still]
        self.tracks = [track for track in self.tracks if time - track.last_seen <= _life_s(track, boxes)]
        used = [box for track, box in owned.items() if track.last_seen == time]
        for ship in detections:
            if ship.score >= START_SCORE:
                self._begin(time, ship.box, ship.box in used, [ship.box in end.values() for end in ends])

    def join(self, part: Track, whole: Track) -> None:
        whole.absorb(part)
        self.tracks.remove(part)
        self.absorbed.append((part, whole))

    def _own_boxes(self, boxes: list[Box]) -> dict[Track, Box]:
        fits = np.array([[_fit(track, box) for box in boxes] for track in self.tracks])
        return {self.tracks[row]: boxes[column] for row, column in _best_pairs(fits, _LEAST_FIT)}

    def _match_ends(self, side: int, boxes: list[Box], owned: dict[Track, Box]) -> dict[Track, Box]:
        fits = np.array([[self._end_fit(track, side, box, owned) for box in boxes] for track in self.tracks])
        return {self.tracks[row]: boxes[column] for row, column in _best_pairs(fits, 1e-9)}

    def _end_fit(self, track: Track, side: int, seen: Box, owned: dict[Track, Box]) -> float:
        box, edge, own = track.box, SIDES[side], owned.get(track) is seen
        if (surprise := track.filter.surprise(edge, seen)) > OUTLIER_SIGMAS or seen.cut_sides(self._size[0])[side]:
            return 0.0
        if track.at_side(side, seen) and (track.open[side] or track.at_side(side, box)):
            return 0.0
        if not level_with(box, seen) or (track.open[side] and not own):
            return 0.0
        if (track.anchored and seen.iou(box) < _SAME_PLACE_IOU) or self._hidden(track, side, seen):
            return 0.0
        doubt = track.filter.doubt_px(edge) / detector_error_px(seen, edge)
        preference = (_OWN_BOX_ODDS if own else 1) * (_CONFIRMED_ODDS if track.confirmed else 1)
        return preference * math.exp(-(surprise**2) / 4) / math.hypot(1, doubt)

    def _at_pier(self, side: int, seen: Box) -> bool:
        edge = SIDES[side]
        return any(
            abs(seen[edge] - pier.column) < 2 * detector_error_px(seen, edge)
            and seen.bottom < pier.bottom + seen.height
            for pier in self._piers[side]
        )

    def _hidden(self, track: Track, side: int, seen: Box) -> bool:
        return (self._at_pier(side, seen) and not track.anchored) or any(
            other is not track and may_hide(other, track, seen[SIDES[side]]) for other in self.tracks
        )

    def _see(self, track: Track, time: float, step_s: float, own: Box | None, ends: list[dict[Track, Box]]) -> None:
        left, right = found = [end.get(track) for end in ends]
        shared = any(seen is own for end in ends for other, seen in end.items() if other is not track)
        fits = left or right or (own and self._still_fits(track, time, own))
        if own and fits and not shared:
            parts = [box for box in (own, left, right) if box and same_lane(box, own, track.filter.velocity)]
            track.see_rows(own._replace(top=min(box.top for box in parts)), step_s)
        elif own and fits:
            track.keep_within(own)
        for side, edge in enumerate(SIDES):
            # The box that has its other end shows how far it may reach.
            reach = found[1 - side] or own
            if seen := found[side]:
                track.see_end(side, time, seen)
            elif reach is None or reach in ends[side].values():
                continue
            elif track.at_side(side, reach):
                if track.open[side] or _enters_there(track, side):
                    track.leave_open(side, reach[edge])
            elif track.open[side] and (
                (reach[edge] - track.box[edge]) * (1 if side else -1) > 0 or self._at_pier(side, reach)
            ):
                track.leave_open(side, reach[edge])
            elif own and not (shared or self._hidden(track, side, own) or self._is_anothers(track, side, own)):
                track.see_stray_end(side, time, own)
        if fits:
            track.seen(time)
        for side in (0, 1) if left and right and not track.crowded else ():
            if pier := track.blocked_end(side):
                self._piers[side].append(pier)
        track.in_parts = bool(left and right and left is not right and not track.crowded)

    def _is_anothers(self, track: Track, side: int, seen: Box) -> bool:
        """Whether that side of the box is where another track's is."""
        others = (
            other for other in self.tracks if other is not track and other.confirmed and level_with(other.box, seen)
        )
        return any(
            other.filter.surprise(SIDES[side], seen) < OUTLIER_SIGMAS and not other.open[side] for other in others
        )

    def _still_fits(self, track: Track, time: float, own: Box) -> bool:
        """Whether a box on which neither end was found is its own. If the ends are plain to see, it soon is not."""
        lately = max((end[-1].time for end in track.ends if end), default=track.first_seen) > time - _UNCONFIRMED_LIFE_S
        return lately or all(track.at_side(side, own) or self._hidden(track, side, own) for side in (0, 1))

    def _absorb_parts(self) -> None:
        for older, younger in itertools.combinations([track for track in self.tracks if track.confirmed], 2):
            if older in self.tracks and younger in self.tracks and one_hull(older, younger):
                self.join(younger, older)

    def _begin(self, time: float, seen: Box, owned: bool, taken: list[bool]) -> None:
        """Tracks what the others leave unexplained: a box of its own, or the end of one that sticks out."""
        level = [track for track in self.tracks if level_with(track.box, seen)]
        if not (owned or any(taken)):
            hidden = [
                self._at_pier(side, seen) or any(lies_against(seen[edge], track.box, seen) for track in level)
                for side, edge in enumerate(SIDES)
            ]
            no_end = level and all(hidden[side] or level[0].at_side(side, seen) for side in (0, 1))
            if not (no_end or is_explained(seen, [track for track in level if track.last_seen == time])):
                self._add(time, seen, hidden)
            return
        for side, edge in enumerate(SIDES if level else ()):
            reach = (max if side else min)(track.box[edge] for track in level)
            beyond = seen._replace(left=reach) if side else seen._replace(right=reach)
            sticks_out = beyond.width > _STICKS_OUT_BY_HEIGHT * seen.height + _STICKS_OUT_BY_WIDTH * seen.width
            if sticks_out and not (taken[side] or level[0].at_side(side, seen)):
                self._add(time, beyond, [bool(side), not side])

    def _add(self, time: float, box: Box, hidden: list[bool]) -> None:
        self._begun += 1
        self.tracks.append(Track(self._begun, time, box, self._size, hidden))


def _best_pairs(fits: Array, least: float) -> list[tuple[int, int]]:
    if not fits.size:
        return []
    fits = np.where(fits >= least, fits, 0.0)
    return [pair for pair in zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits[pair]]


def _life_s(track: Track, seen: Sequence[Box]) -> float:
    if not track.confirmed:
        return _UNCONFIRMED_LIFE_S
    hidden = track.crowded and track.moving() and any(track.box.share_inside(box) > _HIDDEN_SHARE for box in seen)
    earned_s = _UNCONFIRMED_LIFE_S + (track.last_seen - track.first_seen) ** 2 / _EARNING_S
    return min(_HIDDEN_LIFE_S if hidden else _MISSED_LIFE_S, earned_s)


def _enters_there(track: Track, side: int) -> bool:
    """Whether a box that reaches that side of the picture shows more of this hull, rather than another ship."""
    end = track.ends[side]
    astern = (track.filter.velocity[0] > 0) != bool(side)
    return astern and not track.crowded and (not end or end[-1].time - end[0].time < _FIRM_END_S)


def _has_swerved(track: Track, seen: Box) -> bool:
    """Its own box is of the right size, but elsewhere."""
    box = track.filter.box
    off = [track.filter.surprise(edge, seen) > _SWERVE_SIGMAS for edge in (*SIDES, BOTTOM)]
    inside = not any(track.at_side(side, item) for side in (0, 1) for item in (seen, box))
    return inside and (all(off[:2]) or off[2]) and abs(seen.width - box.width) < _SAME_WIDTH * box.width


def _fit(track: Track, seen: Box) -> float:
    """Overlap along the water, discounted by a different waterline or height: 0..1."""
    expected = track.box
    slack = 2 * min(2 * min(map(track.filter.doubt_px, SIDES)), 0.05 * track.size[0])
    shared = min(expected.right, seen.right) - max(expected.left, seen.left) + slack
    if shared <= 0 or (track.anchored and seen.iou(expected) < _SAME_HULL_IOU):
        return 0.0
    # A half-hidden ship's box lies inside its track's.
    overlap = max(shared / (expected.width + seen.width + 2 * slack - shared), 0.4 * shared / (seen.width + slack))
    heights = sorted((expected.height, seen.height))
    waterline = (seen.bottom - expected.bottom) / (2 + 0.15 * heights[1] + track.filter.doubt_px(BOTTOM))
    return overlap * (heights[0] / heights[1]) ** 0.3 / (1 + waterline**2) ** 1.5
