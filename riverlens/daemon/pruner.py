"""Keeps the store to its quota and above the floor of free space. Its generators yield between small steps."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from riverlens.core.site import Storage
from riverlens.store.census import Census, Usage
from riverlens.store.database import empty_wal
from riverlens.store.errors import is_storage_error, suppress_storage_errors
from riverlens.store.files import FRAMES, in_units, size_of
from riverlens.store.retention import Picture, Sweep, Worth, forget, saved_frames, shrink, strays_in
from riverlens.store.scrubbing import has_temporary_disk_usage
from riverlens.store.store import Store

log = logging.getLogger(__name__)

_MARGIN = 0.01
"""Of each limit, kept clear for what comes between two rounds."""
_FLOORS_A_DAY = 2
"""The most that the store shrinks by for the floor. A program that needs more will take whatever is freed."""
_NO_ROOM_BYTES = 1_000_000
"""With more free than this, a write that fails has another cause."""
_BATCH, _PAGES = 20, 100
"""Pictures, and pages given back, to a transaction."""


class Pruner:
    def __init__(self, store: Store, limits: Storage, refile: Callable[[str], None]) -> None:
        self._store, self._refile = store, refile
        self._quota, self._floor = limits.quota_gb * 1e9, limits.min_free_gb * 1e9
        self._census = Census(self._store.folder)
        self._days_with_strays: set[Path] = set()
        self._largest, self._removed = 0, 0
        self.look_afresh()
        self.problem: str | None = None
        self.usage: Usage | None = None

    def look_afresh(self) -> None:
        """At the pictures that had to stay: their passages may have ended, or their ships have come again."""
        self._sweeps = [Sweep(self._store.database, worth) for worth in Worth]
        self._looked_at = self._store.outbox.newest()

    def new_day(self) -> None:
        if self._removed:
            log.info("Files removed in the last day, to keep the store to its limits: %d.", self._removed)
        self._largest = self._removed = 0

    def round(self) -> Iterator[None]:
        try:
            yield from self._census.count()
            if self._is_usage_temporary():
                return
            self._largest = max(self._largest, self._census.usage().used)
            for day in self._census.changed:
                yield from self._remove_strays(day, own_only=True)
            yield from self._make_room()
            if self._is_usage_temporary():
                return
            self.usage = self._census.usage()
            problem = self._judge(self.usage)
        except Exception as error:
            if not is_storage_error(error):
                raise
            problem = f"old pictures cannot be removed: {error}. Check the disk"
        if problem and not self.problem:
            log.warning("%s.", problem[0].upper() + problem[1:])
        self.problem = problem

    def _is_usage_temporary(self) -> bool:
        """Rewriting the database takes twice its size for a while, which must cost no image."""
        return has_temporary_disk_usage(self._store.database, self._store.folder)

    def _excess(self) -> float:
        if self._is_usage_temporary():
            return 0
        usage = self._census.usage()
        for_floor = min((1 + _MARGIN) * self._floor - usage.free, usage.used - self._least())
        return max(usage.used - (1 - _MARGIN) * self._quota, for_floor)

    def _least(self) -> float:
        return self._largest - _FLOORS_A_DAY * self._floor

    def _judge(self, usage: Usage) -> str | None:
        if usage.used > self._quota:
            return (
                f"the store takes {in_units(usage.used)}, over its quota of {in_units(self._quota)}, and nothing more "
                "can be removed. Raise store.quota_gb"
            )
        if usage.free >= self._floor:
            return None
        why = "another program is filling it" if usage.used <= self._least() else "nothing more can be removed"
        return (
            f"the disk has {in_units(usage.free)} free, under its floor of {in_units(self._floor)}, and {why}. "
            "Free some space, or lower store.min_free_gb"
        )

    def _make_room(self) -> Iterator[None]:
        yield from self._compact()
        for day in sorted(self._days_with_strays) if self._excess() > 0 else ():
            yield from self._remove_strays(day, own_only=False)
        for worth in Worth:
            yield from self._remove_pictures(worth)
            if worth == Worth.ORDINARY and self._excess() > 0:
                if self._looked_at != self._store.outbox.newest():
                    self.look_afresh()
                    yield from self._remove_pictures(worth)
                yield from self._remove_frames(saved_frames(self._store.folder / FRAMES))

    def _remove_pictures(self, worth: Worth) -> Iterator[None]:
        while (excess := self._excess()) > 0 and (found := self._sweeps[worth].look()) is not None:
            if found and (older := saved_frames(self._store.folder / FRAMES, found[0].time)):
                yield from self._remove_frames(older)
            elif found:
                self._remove(self._enough(found, excess))
                yield
                yield from self._compact()
            yield

    def _enough(self, pictures: Sequence[Picture], excess: float) -> list[Picture]:
        batch: list[Picture] = []
        for picture in pictures[:_BATCH]:
            if excess > 0:
                batch.append(picture)
                excess -= size_of(self._store.images / picture.image)
        return batch

    def _remove(self, pictures: Sequence[Picture]) -> None:
        """The rows go first, so a crash leaves only strays. On a full disk, the files must make room for that."""
        try:
            forget(self._store.database, pictures)
        except Exception as error:
            if not is_storage_error(error) or self._census.usage().free > _NO_ROOM_BYTES:
                raise
            for picture in pictures:
                self._census.remove(self._store.images / picture.image)
            self._store.recover()
            forget(self._store.database, pictures)
        for vessel in {picture.vessel for picture in pictures if picture.vessel}:
            self._refile(vessel)
        for picture in pictures:
            self._unlink(self._store.images / picture.image)

    def _compact(self) -> Iterator[None]:
        database = self._store.database
        with suppress_storage_errors():
            while self._excess() > 0:
                more = shrink(database, _PAGES)
                empty_wal(database)
                yield
                if not more:
                    break

    def _remove_frames(self, frames: Sequence[Sequence[Path]]) -> Iterator[None]:
        for paths in frames:
            if self._excess() <= 0:
                break
            for path in paths:
                self._unlink(path)
            yield

    def _remove_strays(self, day: Path, own_only: bool) -> Iterator[None]:
        """In one step, since the station could give a new picture a stray's name."""
        self._days_with_strays.discard(day)
        for path, own in [] if self._store.database.read_only else strays_in(self._store.database, day):
            if own or (not own_only and self._excess() > 0):
                self._unlink(path)
            else:
                self._days_with_strays.add(day)
        yield

    def _unlink(self, path: Path) -> None:
        self._census.remove(path)
        self._removed += 1
