"""Stores each event, then hands it on."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from riverlens.core.clock import iso
from riverlens.core.events import CoverageEvent, Mode, PassageEvent
from riverlens.core.views import Findings
from riverlens.core.words import Said
from riverlens.daemon.backlog import Backlog, Entry
from riverlens.daemon.backlog import Event as Event
from riverlens.store.errors import is_storage_error
from riverlens.store.store import CloseUp, Merger, Store
from riverlens.tracking.coverage import Spell

log = logging.getLogger(__name__)


class Logbook:
    def __init__(self, store: Store, mode: Mode, station: str, on_event: Callable[[Event], None]) -> None:
        self.store, self.mode, self.station = store, mode, station
        self.failure: Exception | None = None
        """Of the last write."""
        self.backlog = Backlog()
        self.on_stored_late: Callable[[PassageEvent], None] = lambda event: None
        """Called with each passage event that has been stored from the backlog."""
        self._on_event = on_event

    @property
    def problem(self) -> str | None:
        waiting = self.backlog and f"events that wait in memory to be stored: {len(self.backlog)}"
        given_up = waiting and self.backlog.given_up and f"given up: {self.backlog.given_up}"
        return "; ".join(str(part) for part in (self.failure, waiting, given_up) if part) or None

    def write(
        self,
        event: PassageEvent,
        close_ups: Sequence[CloseUp] = (),
        gallery: Sequence[CloseUp] = (),
        said: Said | None = None,
        findings: Findings | None = None,
    ) -> bool:
        """Whether it was stored. If not, it still goes out, flagged and with no `seq`, and waits for the disk."""
        entry = self.backlog.completed(Entry(event, close_ups, gallery, said, findings))
        if self._store(entry):
            return True
        self._put_off(entry, flags=(*event.flags, "unstored"), images=())
        return False

    def store_waiting(self) -> bool:
        """Stores the event that has waited longest, which then goes out again. Returns whether there was one to."""
        if not self.backlog:
            return False
        entry = self.backlog.oldest()
        try:
            if not self._store(entry):
                return False
        except sqlite3.IntegrityError:
            # The backlog outlives the process, so raising would stop every later start too.
            log.exception("This event violates a constraint of the store: %s", entry.event.to_json())
            self.backlog.drop(entry)
            if entry.gallery:
                self.backlog.put(entry._replace(gallery=()))
            else:
                self.backlog.given_up += 1
            return True
        if isinstance(entry.event, PassageEvent):
            self.on_stored_late(entry.event)
        return True

    def get_open_passages(self) -> list[PassageEvent]:
        """Return the latest event of each open passage, whether it is in the store or in the backlog."""
        latest_events = {event.passage: event for event in self.store.open_passages()}
        latest_events |= {event.passage: event for event, *_ in self.backlog if isinstance(event, PassageEvent)}
        return [event for event in latest_events.values() if event.is_open]

    def merge(self, merger: Merger) -> bool:
        """Whether it was stored. If not, nothing has changed, and nothing goes out."""
        events = []
        with self.writing():
            events = self.store.merge(replace(merger, corrections=[*map(self._own, merger.corrections)]))
        self.hand_on(events)
        return bool(events)

    def hand_on(self, events: Sequence[PassageEvent]) -> None:
        """Those that have been stored."""
        for event in events:
            self._on_event(event)

    def expel(self, correction: PassageEvent) -> None:
        """If the store cannot be written it raises, and nothing goes out."""
        self._on_event(self.store.expel(self._own(correction)))

    def _own(self, event: PassageEvent) -> PassageEvent:
        return event.model_copy(update={"mode": self.mode, "station": self.station})

    def write_spell(self, spell: Spell, time: float) -> None:
        event = CoverageEvent(
            mode=self.mode,
            station=self.station,
            time=iso(time),
            event="coverage.lost" if spell.ended is None else "coverage.restored",
            reason=spell.reason,
            started=iso(spell.started),
            ended=None if spell.ended is None else iso(spell.ended),
        )
        # Spells are paired by their order, so none overtakes another.
        if self.backlog.has_spells or not self._store(Entry(event)):
            self._put_off(Entry(event))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A full or failing disk must not stop a live station. A replay has no reason to go on."""
        changes = self.store.database.total_changes
        try:
            yield
        except Exception as error:
            if self.mode != "live" or not is_storage_error(error):
                raise
            if not (self.failure or self.backlog):
                log.error("The store cannot be written: %s", error)
            self.failure = error.with_traceback(None)
        else:
            if self.failure and self.store.database.total_changes > changes:
                self.failure = None

    def _store(self, entry: Entry) -> bool:
        stored = None
        with self.writing():
            stored = self.store.record(*entry)
        if stored:
            self.backlog.drop(entry)
            self._on_event(stored)
        return stored is not None

    def _put_off(self, entry: Entry, **marks: object) -> None:
        self.backlog.put(entry)
        envelope = {"id": self.store.derive_id(entry.event.to_json()), "store": self.store.id, "seq": None}
        self._on_event(entry.event.model_copy(update=envelope | marks))
