"""Keeps a copy of the backlog's events, without images, so that they outlive the process on a full disk."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from riverlens.core.events import Correction, CoverageEvent, PassageEvent, Retraction, Value
from riverlens.core.login_ledger import get_state_directory
from riverlens.core.words import NO_WORD, Said, Word
from riverlens.daemon.backlog import Backlog, Entry, Event, TimeShift
from riverlens.store.store import CloseUp, Store

FILE_NAME = "backlog.jsonl"
RESERVED_BYTES = 4_000_000
"""Allocated while the disk has space, and overwritten in place. It holds `backlog.MOST_ENTRIES` events."""


class _Record(Value):
    """One line of the file: an event, or a time shift."""

    event: Retraction | Correction | PassageEvent | CoverageEvent | None = None
    automatic_event: Retraction | Correction | PassageEvent | None = None
    override: Word | None = None
    gallery_images: tuple[str, ...] = ()
    time_shift: TimeShift | None = None


class BacklogFile:
    """A file in the data directory or, if that is read-only, in the user's state directory."""

    def __init__(self, store: Store, backlog: Backlog) -> None:
        self._store = store
        self._backlog = backlog
        directory_hash = hashlib.sha256(os.fsencode(store.folder.resolve())).hexdigest()[:16]
        self._primary_path = store.folder / FILE_NAME
        self._fallback_path = get_state_directory() / f"{directory_hash}-{FILE_NAME}"
        self._saved_revision = -1
        self.is_saved = True
        """False if the last save failed at both paths."""

    def load_backlog(self) -> None:
        """Put the last run's events into the backlog, except those that it stored after its last save."""
        for record in self._read_records():
            if record.time_shift:
                self._backlog.add_time_shift(record.time_shift)
            elif record.event and not self._is_stored(record.event):
                self._backlog.put_recovered(_build_entry(record, record.event))

    def save_backlog(self) -> None:
        """Write the backlog if it has changed. An empty one zeroes the file."""
        backlog = self._backlog
        if backlog.revision == self._saved_revision:
            return
        self._saved_revision = backlog.revision
        records = [*map(_build_record, backlog), *(_Record(time_shift=shift) for shift in backlog.time_shifts)]
        content = "".join(f"{record.to_json()}\n" for record in records).encode()
        if _overwrite_file(self._primary_path, content) or not content:
            self.is_saved = True
            with suppress(OSError):
                self._fallback_path.unlink()
        else:
            self.is_saved = _overwrite_file(self._fallback_path, content)

    def _read_records(self) -> Iterator[_Record]:
        """A line that a power cut has torn is skipped."""
        for path in self._primary_path, self._fallback_path:
            with suppress(OSError):
                for line in path.read_bytes().rstrip(b"\0").splitlines():
                    with suppress(ValidationError):
                        yield _Record.model_validate_json(line)

    def _is_stored(self, event: Event) -> bool:
        """Return whether the store has `event`, or a later event of its passage."""
        if isinstance(event, CoverageEvent):
            query = (
                "SELECT 1 FROM events WHERE topic = 'coverage' "
                "AND json_extract(payload, '$.event', '$.reason', '$.started') = json_array(?, ?, ?)"
            )
            return bool(self._store.database.execute(query, (event.event, event.reason, event.started)).fetchone())
        if not self._store.words.has(event.passage):
            return False
        latest = self._store.vessels.passage(event.passage)
        return (not latest.is_open, latest.time) >= (not event.is_open, event.time)


def _build_record(entry: Entry) -> _Record:
    event, _, gallery, said, *_ = entry.without_pictures()
    gallery_images = tuple(close_up.image for close_up in gallery)
    if said and said.word != NO_WORD:
        return _Record(event=event, gallery_images=gallery_images, automatic_event=said.own, override=said.word)
    return _Record(event=event, gallery_images=gallery_images)


def _build_entry(record: _Record, event: Event) -> Entry:
    """Images that were stored before the disk failed are enrolled by name."""
    gallery = [CloseUp(image, 0.0, "local", "", np.zeros(0), b"") for image in record.gallery_images]
    said = Said(record.automatic_event, record.override) if record.automatic_event and record.override else None
    return Entry(event, gallery=gallery, said=said)


def _overwrite_file(path: Path, content: bytes) -> bool:
    """Replace the file's content without freeing its blocks, and pad it with zeros. Return whether that succeeded."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        with path.open("r+b") as file:
            previous_content = file.read()
            padded_content = content.ljust(len(previous_content.rstrip(b"\0")), b"\0")
            file.seek(0)
            file.write(padded_content)
            file.flush()
            os.fdatasync(file.fileno())
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, RESERVED_BYTES)
    except OSError:
        return False
    return True
