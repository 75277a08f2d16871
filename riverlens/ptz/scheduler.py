"""Which picture the local camera takes next.

The head goes to where the ship will be and waits there, which spares the motors and needs no speed control.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from riverlens.core.boxes import Box
from riverlens.core.events import Part
from riverlens.ptz.album import Album, Want
from riverlens.ptz.framing import Framing, fills, is_inside
from riverlens.ptz.head import Position
from riverlens.ptz.subjects import CLEAR, Subject, crowding

_LEAST_IN_VIEW, _LEAST_SECTION_IN_VIEW = 0.7, 0.98
"""Of what is to be taken. That much must be in the global picture, against which the close-up is checked."""

_HORIZON_S, _SOON_S = 30, 8
_CENTRED_AFTER_S, _EXPOSURE_S = 0.6, 1.5
"""From the first good frame."""
_SLACK_S, _AS_CLEAR = 0.8, 0.03
_STAY_MARGIN = 0.02


@dataclass(frozen=True)
class Shot:
    key: str
    part: Part
    position: Position
    ready: float
    """The stamp of the first frame that should be good."""


@dataclass(frozen=True)
class _Job:
    shot: Shot
    worth: float
    now: bool
    """It can begin at once."""
    last_chance: float


def next_shot(
    time: float,
    subjects: Sequence[Subject],
    albums: Mapping[str, Album],
    framing: Framing,
    head: Position | None,
    finding: bool = False,
) -> Shot | None:
    """The one that costs the others least, then the one that is worth most, then the quickest."""
    jobs = [
        job
        for subject, want in _wants(subjects, albums, framing)
        if (job := _job(time, subject, want, subjects, framing, head, finding))
    ]

    def lost(first: _Job) -> list[_Job]:
        shot = first.shot
        return [
            job
            for job in jobs
            if job is not first
            and shot.ready + _EXPOSURE_S + framing.mapping.ready_s(shot.position, job.shot.position) > job.last_chance
        ]

    open_now = [job for job in jobs if job.now and all(other.now or other.worth <= job.worth for other in lost(job))]
    best = max(
        open_now,
        key=lambda job: (
            -sum(other.worth for other in lost(job) if other.worth > job.worth / 4),
            job.worth,
            -job.shot.ready,
        ),
        default=None,
    )
    return best.shot if best else None


def shot_from_here(
    time: float, subjects: Sequence[Subject], albums: Mapping[str, Album], framing: Framing, head: Position
) -> Shot | None:
    """For a head that something else steers: the best that it happens to show."""
    aim, shots = framing.mapping.aim_of(head), []
    for subject, want in _wants(subjects, albums, framing):
        there = framing.in_frame(aim, want.box, subject.velocity[0])
        is_framed = fills(there) or framing.is_at_full_zoom(head)
        if is_inside(there) and is_framed and crowding(want.box, subject, subjects) <= want.most_crowding:
            shots.append((want.worth, Shot(str(subject.key), want.part, head, time)))
    return max(shots, key=lambda item: item[0])[1] if shots and framing.allows(aim) else None


def _wants(
    subjects: Sequence[Subject], albums: Mapping[str, Album], framing: Framing
) -> Iterator[tuple[Subject, Want]]:
    for subject in subjects:
        if subject.key and subject.key in albums:
            yield from ((subject, want) for want in albums[subject.key].wants(subject, framing.widest_px))


def _job(
    time: float,
    subject: Subject,
    want: Want,
    subjects: Sequence[Subject],
    framing: Framing,
    head: Position | None,
    finding: bool,
) -> _Job | None:
    mapping, speed, picture = framing.mapping, subject.velocity[0], Box(0, 0, *framing.size)
    least_in_view = _LEAST_SECTION_IN_VIEW if want.part == "section" else _LEAST_IN_VIEW

    def crowded(seconds: float) -> float:
        box = subject.moved(want.box, seconds + _CENTRED_AFTER_S)
        in_view = box.share_along(picture) >= least_in_view
        return crowding(box, subject, subjects, seconds + _CENTRED_AFTER_S, _SLACK_S) if in_view else math.inf

    def position(seconds: float) -> Position | None:
        box = subject.moved(want.box, seconds + _CENTRED_AFTER_S)
        return framing.position(box, speed, want.part == "whole", finding)

    ready_s, there = mapping.timing.delay_s + mapping.timing.settle_s, None
    if head and _suits(framing, head, subject, want) and not finding:
        ready_s, there = 0.0, head
    else:
        for _ in range(2):  # the lead depends on the travel, and the travel on the lead
            if there := position(ready_s):
                ready_s = mapping.ready_s(head, there)
    ahead = [crowded(ready_s + seconds) for seconds in range(_HORIZON_S)]
    # It waits for a clear moment, or else the clearest; but not long, if the ship has no picture yet.
    clearest = min(ahead[:_SOON_S] if want.first and min(ahead[:_SOON_S]) <= want.most_crowding else ahead)
    most = CLEAR if clearest <= CLEAR else min(clearest + _AS_CLEAR, want.most_crowding)
    chances = [index for index, crowd in enumerate(ahead) if crowd <= most]
    now = chances[:1] == [0] and there is not None and subject.seen
    if chances and (there := there if now else position(ready_s + chances[0])):
        shot = Shot(str(subject.key), want.part, there, time + ready_s)
        return _Job(shot, want.worth, now, shot.ready + chances[-1])
    return None


def _suits(framing: Framing, head: Position, subject: Subject, want: Want) -> bool:
    """Whether the head can stay as it is."""
    aim = framing.mapping.aim_of(head)
    boxes = [
        framing.in_frame(aim, subject.moved(want.box, seconds), subject.velocity[0]) for seconds in (0, _EXPOSURE_S)
    ]
    return all(is_inside(box, _STAY_MARGIN) and fills(box) for box in boxes) and framing.allows(aim)
