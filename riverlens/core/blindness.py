"""From a log's coverage events to the spells of a period, in which no moment counts twice."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from riverlens.core.clock import EARLIEST_SET_CLOCK

DEGRADED_REASONS = ("lost_ais", "untrusted_pose", "unset_clock")
"""Coverage gaps in which ships are still counted, though their names or times may be missing."""


class Notice(NamedTuple):
    """A coverage event."""

    time: float
    live: bool
    reason: str
    started: float
    ended: float | None


class Stretch(NamedTuple):
    started: float
    ended: float
    reason: str
    open: bool = False


def stretches(notices: Sequence[Notice], last_seen: float | None, running: bool, now: float) -> list[Stretch]:
    """`notices` are in the log's order. `last_seen` is when the station last ran, if it ever has."""
    found, unended, dated = list[Stretch](), dict[str, float](), -math.inf
    for notice, horizon in zip(notices, _horizons(notices, now), strict=True):
        time, live, reason, started, ended = notice
        if live and started < EARLIEST_SET_CLOCK:  # all that is known is that it came after the last true time
            started = time if dated < 0 else dated
        if ended is not None:
            found.append(Stretch(started, min(ended, horizon) if live else ended, reason))
        if not live:
            continue
        if ended is None:
            unended[reason] = started
        elif reason == "downtime":  # a run that was killed may have left some unended
            over = [name for name, since in unended.items() if since < started]
            found += (Stretch(unended.pop(name), min(started, horizon), name) for name in over)
        else:
            unended.pop(reason, None)
        dated = max(dated, *(moment for moment in (started, time) if moment <= horizon), -math.inf)
    until = now if running or last_seen is None else min(last_seen, now)
    found += (Stretch(started, until, reason, running) for reason, started in unended.items())
    return [*found, Stretch(until, now, "downtime", True)]


def _horizons(notices: Sequence[Notice], now: float) -> list[float]:
    """For each, the earliest time that a later one was given at: a clock that jumped ahead has been set back."""
    horizons, earliest = [], now
    for notice in reversed(notices):
        horizons.append(earliest)
        if notice.live and notice.time >= EARLIEST_SET_CLOCK:
            earliest = min(earliest, notice.time)
    return horizons[::-1]


def within(spells: Iterable[Stretch], since: float, until: float) -> list[Stretch]:
    """Cut to the period, with those of one reason that overlap made one. Oldest first."""
    joined, latest = list[Stretch](), dict[str, int]()
    for spell in sorted(spells):
        spell = Stretch(
            max(spell.started, since), min(spell.ended, until), spell.reason, spell.open and spell.ended <= until
        )
        if spell.ended <= spell.started:
            continue
        if (place := latest.get(spell.reason)) is None or joined[place].ended < spell.started:
            latest[spell.reason] = len(joined)
            joined.append(spell)
        elif spell.ended >= joined[place].ended:
            joined[place] = spell._replace(started=joined[place].started)
    return joined


def covered_s(spells: Iterable[Stretch]) -> float:
    total, reached = 0.0, -math.inf
    for spell in sorted(spells):
        total += max(spell.ended - max(spell.started, reached), 0)
        reached = max(reached, spell.ended)
    return round(total, 3)
