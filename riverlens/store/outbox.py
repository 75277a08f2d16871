"""The stored events, in order, and how far the broker has acknowledged each topic."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from riverlens.store.database import recall

LOG_TOPICS = ("passages", "coverage")
TOPICS = (*LOG_TOPICS, "sightings")
BATCH = 20
"""Events that are read and sent together."""


class Pending(NamedTuple):
    id: int
    topic: str
    seq: int
    payload: str


class Outbox:
    def __init__(
        self, database: sqlite3.Connection, reader: str = "delivered", unsaved: dict[str, int] | None = None
    ) -> None:
        """`reader` names the bookmarks, so that a replay's publishing does not pass for the station's.

        `unsaved` holds those that have moved until they can be written, so a full disk has no event sent for ever.
        """
        self.database, self._reader = database, reader
        self._unsaved = {} if unsaved is None else unsaved

    def pending(self, count: int, topics: Iterable[str] = LOG_TOPICS) -> list[Pending]:
        marks = self.bookmarks()
        return sorted(item for topic in topics for item in self.after(topic, marks[topic], count))[:count]

    def after(self, topic: str, seq: int, count: int) -> list[Pending]:
        query = "SELECT id, topic, seq, payload FROM events WHERE topic = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [*map(Pending._make, self.database.execute(query, (topic, seq, count)))]

    def depth(self) -> int:
        marks = self.bookmarks()
        return sum(self.last_seq(topic) - marks[topic] for topic in LOG_TOPICS)

    def newest(self) -> int:
        return self.database.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]

    def last_seq(self, topic: str) -> int:
        return self.database.execute("SELECT coalesce(max(seq), 0) FROM events WHERE topic = ?", (topic,)).fetchone()[0]

    def bookmarks(self) -> dict[str, int]:
        """By topic, the `seq` up to which the broker has acknowledged everything."""
        # Earlier releases kept one row's id for all topics, under the reader's bare name.
        saved = recall(self.database, f"{self._reader} seqs")
        return (saved or self._through(recall(self.database, self._reader) or 0)) | self._unsaved

    def acknowledged(self, item: Pending) -> None:
        self._unsaved[item.topic] = item.seq

    def save(self) -> None:
        if self._unsaved:
            with self.database:
                self.place(self.bookmarks())
            self._unsaved.clear()

    def place(self, bookmarks: Mapping[str, int]) -> None:
        """Within the caller's transaction."""
        self.database.execute("REPLACE INTO meta VALUES (?, ?)", (f"{self._reader} seqs", json.dumps(bookmarks)))

    def delivered(self, through_id: int) -> None:
        """Puts every topic's bookmark at that row."""
        self._unsaved.update(self._through(through_id))
        self.save()

    def deletion_under_way(self) -> bool:
        """Until it is over, old events may still say who the vessel was."""
        query = "SELECT 1 FROM doomed UNION ALL SELECT 1 FROM doomed_vessels"
        has_tables = self.database.execute("SELECT 1 FROM sqlite_master WHERE name = 'doomed'").fetchone()
        return bool(has_tables and self.database.execute(query).fetchone())

    def is_unredacted(self, item: Pending) -> bool:
        """Return whether `item` is older than a deletion that is under way, and so may still name the vessel."""
        query = "SELECT 1 FROM doomed_vessels WHERE last_event >= ?"
        return self.deletion_under_way() and bool(self.database.execute(query, (item.id,)).fetchone())

    def _through(self, row: int) -> dict[str, int]:
        query = "SELECT seq - 1 FROM events WHERE topic = ? AND +id > ? ORDER BY seq LIMIT 1"
        found = {topic: self.database.execute(query, (topic, row)).fetchone() for topic in TOPICS}
        return {topic: seq[0] if seq else self.last_seq(topic) for topic, seq in found.items()}
