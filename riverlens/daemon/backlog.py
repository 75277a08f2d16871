"""What could not be stored, kept in bounded memory until the disk is back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riverlens.core.events import CoverageEvent, PassageEvent
from riverlens.core.views import Findings
from riverlens.core.words import Said
from riverlens.store.store import IMAGE_URL, CloseUp

type Event = PassageEvent | CoverageEvent

MOST_ENTRIES = 3000
"""A month of 100 passages a day, in about 20 MB."""
MOST_PICTURE_BYTES = 32_000_000


class TimeShift(NamedTuple):
    """Passages that were logged before the clock was set, and the step that gives their true times."""

    passages: tuple[str, ...]
    step_s: float


class Entry(NamedTuple):
    """What `Store.record` takes."""

    event: Event
    close_ups: Sequence[CloseUp] = ()
    gallery: Sequence[CloseUp] = ()
    said: Said | None = None
    findings: Findings | None = None

    @property
    def picture_bytes(self) -> int:
        shots = {shot.image: shot for shot in (*self.close_ups, *self.gallery)}
        return sum(len(shot.jpeg) + shot.vector.nbytes for shot in shots.values())

    def without_pictures(self) -> "Entry":
        if not isinstance(event := self.event, PassageEvent):
            return self
        lost = {IMAGE_URL + shot.image for shot in self.close_ups}
        images = tuple(url for url in event.images if url not in lost)
        # Those that are stored already can still be filed, by their names.
        gallery = [replace(shot, jpeg=b"", vector=np.zeros(0)) for shot in self.gallery]
        return self._replace(event=event.model_copy(update={"images": images}), close_ups=(), gallery=gallery)


class Backlog:
    """Every event holds its passage's whole answer, so only the latest is kept."""

    def __init__(self) -> None:
        self._entries: dict[object, Entry] = {}
        self._picture_bytes = 0
        self.given_up = 0
        self.time_shifts: list[TimeShift] = []
        """To be applied once every entry is stored."""
        self.recovered_passages: set[str] = set()
        """Those whose entry comes from an earlier run."""
        self.revision = 0
        """Increases with each change that the backlog's file must follow."""

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def has_spells(self) -> bool:
        return any(isinstance(entry.event, CoverageEvent) for entry in self._entries.values())

    def oldest(self) -> Entry:
        return next(iter(self._entries.values()))

    def completed(self, entry: Entry) -> Entry:
        """With what came with the event that it replaces."""
        if not (earlier := self._entries.get(subject_of(entry.event))):
            return entry
        shots = {shot.image: shot for shot in (*earlier.close_ups, *entry.close_ups)}
        return entry._replace(close_ups=[*shots.values()], findings=entry.findings or earlier.findings)

    def put(self, entry: Entry) -> None:
        """Past the bounds, new pictures are given up, and then the oldest events."""
        earlier = self._entries.get(key := subject_of(entry.event))
        self._picture_bytes -= earlier.picture_bytes if earlier else 0
        if self._picture_bytes + entry.picture_bytes > MOST_PICTURE_BYTES:
            entry = entry.without_pictures()
        self._entries[key] = entry
        self.revision += 1
        self._picture_bytes += entry.picture_bytes
        if len(self) > MOST_ENTRIES:
            self.drop(self.oldest())
            self.given_up += 1

    def put_recovered(self, entry: Entry) -> None:
        self.put(entry)
        if isinstance(entry.event, PassageEvent):
            self.recovered_passages.add(entry.event.passage)

    def add_time_shift(self, time_shift: TimeShift) -> None:
        self.time_shifts.append(time_shift)
        self.revision += 1

    def remove_time_shift(self, time_shift: TimeShift) -> None:
        self.time_shifts.remove(time_shift)
        self.revision += 1

    def drop(self, entry: Entry) -> None:
        if kept := self._entries.pop(subject_of(entry.event), None):
            self._picture_bytes -= kept.picture_bytes
            self.revision += 1

    def give_up_pictures(self) -> None:
        for entry in list(self._entries.values()):
            self.put(entry.without_pictures())


def subject_of(event: Event) -> object:
    """An event replaces those before it with the same one."""
    return event.passage if isinstance(event, PassageEvent) else (event.reason, event.event, event.started)
