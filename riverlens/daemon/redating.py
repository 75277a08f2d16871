"""Gives their true times to passages that were logged before the clock was set."""

from riverlens.core.clock import EARLIEST_SET_CLOCK, iso, parse_time
from riverlens.core.events import PassageEvent
from riverlens.core.words import Said
from riverlens.daemon.backlog import TimeShift
from riverlens.daemon.crossings import shifted
from riverlens.daemon.logbook import Logbook
from riverlens.store.store import Store

_REASON = "it was logged before the station's clock was set"


def last_passage(store: Store) -> int:
    return store.database.execute("SELECT coalesce(max(rowid), 0) FROM passages").fetchone()[0]


def redate(logbook: Logbook, after: int, step_s: float, time: float) -> None:
    """Shift the passages that were logged since `last_passage` gave `after`, stored or not. They have all ended."""
    store = logbook.store
    backlog = logbook.backlog
    passages = [name for (name,) in store.database.execute("SELECT id FROM passages WHERE rowid > ?", (after,))]
    passages += (
        event.passage for event, *_ in backlog if isinstance(event, PassageEvent) and not store.words.has(event.passage)
    )
    backlog.add_time_shift(
        TimeShift(tuple(name for name in passages if name not in backlog.recovered_passages), step_s)
    )
    apply_time_shifts(logbook, time)


def apply_time_shifts(logbook: Logbook, time: float) -> None:
    """Apply each pending shift in one transaction. They stay pending until the backlog is stored."""
    for time_shift in [] if logbook.backlog else [*logbook.backlog.time_shifts]:
        events = []
        with logbook.writing():
            events = _shift_passages(logbook.store, time_shift, time)
            logbook.backlog.remove_time_shift(time_shift)
        logbook.hand_on(events)


def _shift_passages(store: Store, time_shift: TimeShift, time: float) -> list[PassageEvent]:
    """A passage that has a true time already is skipped, so a shift that is recovered after a crash applies once."""
    passages, step_s = time_shift
    with store.database:
        sayings = [
            Said(_shifted(own, step_s), word.but(absorbed=tuple(_shifted(item, step_s) for item in word.absorbed)))
            for own, word in store.words.said([*filter(store.words.has, passages)])
            if parse_time(own.started) < EARLIEST_SET_CLOCK
        ]
        store.words.save(sayings)
        store.database.executemany(
            "UPDATE close_ups SET time = strftime('%Y-%m-%dT%H:%M:%fZ', time, ?) WHERE passage = ?",
            ((f"{step_s:+.3f} seconds", said.own.passage) for said in sayings),
        )
        return store.append([said.afterwards(iso(time), _REASON) for said in sayings])


def _shifted[Event: PassageEvent](event: Event, step_s: float) -> Event:
    times = {
        key: iso(parse_time(time) + step_s)
        for key in ("time", "started", "ended")
        if (time := getattr(event, key, None))
    }
    return event.model_copy(update={**times, "crossings": shifted(event.crossings, step_s)})
