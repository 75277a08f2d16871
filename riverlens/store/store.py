"""A station's log, gallery and memory."""

import itertools
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from riverlens.core.boxes import Array
from riverlens.core.clock import iso
from riverlens.core.events import Candidate, Envelope, Part, PassageEvent, read_passage_event
from riverlens.core.reports import Particulars
from riverlens.core.views import Findings
from riverlens.core.words import Said
from riverlens.store.database import Database, connect, recall, require_current
from riverlens.store.files import FILE_NAME, sync, write_whole
from riverlens.store.files import IMAGES as IMAGES
from riverlens.store.gallery import StoredGallery, file_by_word, insert_vector
from riverlens.store.outbox import Outbox
from riverlens.store.redaction import redact_metadata
from riverlens.store.schema import SUMMARISE
from riverlens.store.vessels import StoredVessels
from riverlens.store.words import StoredWords

IMAGE_URL = "/api/images/"


@dataclass(frozen=True)
class CloseUp:
    image: str
    """Its path under the store's images folder."""
    time: float
    camera: Literal["local", "global"]
    model: str
    vector: Array
    jpeg: bytes
    part: Part = "whole"
    good: bool = True
    """Sharp, large, and with no other ship in it."""


@dataclass(frozen=True)
class Merger:
    """A vessel with no MMSI has turned out to be the one that AIS knows as `linked`."""

    stranger: str
    linked: str
    kept: str
    """One of the two."""
    mmsi: int
    corrections: Sequence[PassageEvent]


class Store:
    def __init__(self, folder: Path, new_id: uuid.UUID | None = None) -> None:
        """With `new_id`, the store is created if there is none."""
        self._take(folder, connect(folder, create=new_id is not None), new_id)
        if new_id:
            self._keep_id()

    def _take(self, folder: Path, database: Database, new_id: uuid.UUID | None) -> None:
        self.folder, self.images, self.database = folder, folder / IMAGES, database
        self.outbox, self.vessels, self.words = Outbox(database), StoredVessels(database), StoredWords(database)
        self.id: str = self.recall("store") or str(new_id)
        self.origin: str = self.recall("origin") or self.id
        """The id that it was made with. A restored store has a new one, under which `seq` counts afresh."""

    def _keep_id(self) -> None:
        if self.recall("store") is None:
            self.remember("store", self.id)

    def close(self) -> None:
        self.database.close()

    def recover(self) -> None:
        """Tries to undo what has kept it from being written. Only a running station's store has a way to."""

    def derive_id(self, *names: object) -> str:
        """The same for the same names in this store and those restored from it, so that a replay repeats its ids."""
        return _derived(self.origin, names)

    def derive_mmsi_tombstone(self, mmsi: int) -> str:
        """Return the id under which the journal lists a deleted MMSI without containing it."""
        return self.derive_id("deleted mmsi", mmsi)

    def is_mmsi_deleted(self, mmsi: int) -> bool:
        """Return whether the vessel with `mmsi` was deleted, and has had no passage since."""
        query = "SELECT 1 FROM amended_vessels WHERE vessel = ?"
        has_tombstone = self.database.execute(query, (self.derive_mmsi_tombstone(mmsi),)).fetchone()
        return bool(has_tombstone) and self.vessels.owner(mmsi) is None

    def recall(self, key: str) -> Any:
        return recall(self.database, key)

    def remember(self, key: str, value: Any) -> None:
        """Store `value` as JSON and commit. A deleted MMSI that the caller still has in memory is stored as null."""
        with self.database:
            text = json.dumps(redact_metadata(value, self.is_mmsi_deleted))
            self.database.execute("REPLACE INTO meta VALUES (?, ?)", (key, text))

    def record[EventT: Envelope](
        self,
        event: EventT,
        close_ups: Sequence[CloseUp] = (),
        gallery: Sequence[CloseUp] = (),
        said: Said | None = None,
        findings: Findings | None = None,
    ) -> EventT:
        """Numbers the event and stores it with the change that it reports, all or nothing.

        `close_ups` are new pictures of its passage; those in `gallery` are filed under its vessel. `said` is what
        the event was made from.
        """
        with self._images_written(close_ups), self.database:
            (event,) = self.append([event])
            if isinstance(event, PassageEvent):
                self._add_close_ups(event, close_ups, gallery)
                if said:
                    self.words.save([said])
                if findings:
                    self.database.execute("REPLACE INTO findings VALUES (?, ?)", (event.passage, findings.to_json()))
                if event.event in ("passage.ended", "passage.corrected") and self.words.word(event.passage).sure:
                    file_by_word(self.database, event)
        return event

    def enroll_images(self, vessel: str, images: Sequence[str]) -> None:
        """Add stored crops to the gallery of `vessel`, all or nothing."""
        with self.database:
            self.database.executemany(
                "UPDATE close_ups SET vessel = ? WHERE image = ?", ((vessel, image) for image in images)
            )

    def merge(self, merger: Merger) -> list[PassageEvent]:
        """Makes two vessels one and stores the corrections, all or nothing. Only AIS's pictures stay in the gallery."""
        execute, dropped = self.database.execute, ({merger.stranger, merger.linked} - {merger.kept}).pop()
        with self.database:
            execute("UPDATE close_ups SET vessel = NULL WHERE vessel = ?", (merger.stranger,))
            execute("UPDATE close_ups SET vessel = ? WHERE vessel = ?", (merger.kept, dropped))
            execute("DELETE FROM vessels WHERE id = ?", (dropped,))
            execute("UPDATE vessels SET mmsi = ? WHERE id = ?", (merger.mmsi, merger.kept))
            self.vessels.record_merge(dropped, merger.kept)
            return self.append(merger.corrections)

    def expel(self, correction: PassageEvent) -> PassageEvent:
        """Takes a passage's pictures out of the gallery and stores the correction, all or nothing. The files stay."""
        with self.database:
            self.database.execute("UPDATE close_ups SET vessel = NULL WHERE passage = ?", (correction.passage,))
            return self.append([correction])[0]

    def append[EventT: Envelope](self, events: Sequence[EventT], **envelope: str) -> list[EventT]:
        """Numbers and stores events of one topic, within the caller's transaction. `envelope` replaces fields."""
        if not events:
            return []
        topic, database, first = events[0].topic, self.database, self.outbox.newest() + 1
        (last,) = database.execute("SELECT coalesce(max(seq), 0) FROM events WHERE topic = ?", (topic,)).fetchone()
        numbered = []
        for seq, event in enumerate(events, last + 1):
            name = _derived(self.id, (topic, seq, envelope.get("station", event.station), event.time))
            numbered.append(event.model_copy(update={**envelope, "id": name, "store": self.id, "seq": seq}))
        database.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?)",
            ((row, topic, event.seq, event.to_json()) for row, event in enumerate(numbered, first)),
        )
        stored: Sequence[Envelope] = numbered
        self._index([(row, event) for row, event in enumerate(stored, first) if isinstance(event, PassageEvent)])
        return numbered

    def _index(self, events: Sequence[tuple[int, PassageEvent]]) -> None:
        """Each comes with its row."""
        self.database.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) "
            "DO UPDATE SET started = excluded.started, open = excluded.open, latest = excluded.latest, "
            "vessel = excluded.vessel",
            ((event.passage, event.started, event.is_open, row, event.identity.vessel) for row, event in events),
        )
        self.database.execute(
            f"REPLACE INTO summaries {SUMMARISE} WHERE passages.id IN (SELECT value FROM json_each(?))",
            (json.dumps([event.passage for _, event in events]),),
        )
        vessels = {event.identity.vessel: event.identity.mmsi for _, event in events if event.identity.vessel}
        self.database.executemany("INSERT OR IGNORE INTO vessels (id, mmsi) VALUES (?, ?)", vessels.items())

    def _add_close_ups(self, event: PassageEvent, close_ups: Sequence[CloseUp], gallery: Sequence[CloseUp]) -> None:
        execute = self.database.execute
        for shot in close_ups:
            values = shot.image, event.passage, iso(shot.time), shot.camera, shot.part, bool(shot.good)
            execute("REPLACE INTO close_ups VALUES (?, ?, ?, ?, NULL, ?, ?)", values)
            insert_vector(self.database, shot.image, shot.model, shot.vector)
        for shot in gallery:
            execute("UPDATE close_ups SET vessel = ? WHERE image = ?", (event.identity.vessel, shot.image))

    def passage_events(self) -> Iterator[PassageEvent]:
        rows = self.database.execute("SELECT payload FROM events WHERE topic = 'passages' ORDER BY seq")
        return (read_passage_event(payload) for (payload,) in rows)

    def open_passages(self) -> list[PassageEvent]:
        rows = self.database.execute(
            "SELECT payload FROM passages JOIN events ON events.id = latest WHERE open ORDER BY latest"
        )
        return [read_passage_event(payload) for (payload,) in rows]

    def vessel_id(self, mmsi: int) -> str:
        """An operator may have taken the MMSI from the hull that first had it, which keeps its id."""
        names = (self.derive_id("vessel", mmsi, *[0] * taken) for taken in itertools.count())
        return self.vessels.owner(mmsi) or next(name for name in names if not self.vessels.get(name))

    def candidate(self, vessel: str, likeness: float) -> Candidate:
        known = self.vessels.get(vessel)
        assert known
        return Candidate(vessel=vessel, mmsi=known.mmsi, name=self.vessels.name_of(known), likeness=likeness)

    def gallery(self, model: str) -> StoredGallery:
        """Upgrades a store of an older format, unless an older station is writing to it."""
        require_current(self.database, self.folder)
        return StoredGallery(self.database, model)

    def particulars(self, mmsi: int | None) -> Particulars:
        return self.vessels.particulars(mmsi)

    def save_particulars(self, mmsi: int, particulars: Particulars) -> None:
        with self.database:
            self.database.execute("REPLACE INTO particulars VALUES (?, ?)", (mmsi, json.dumps(asdict(particulars))))

    @contextmanager
    def _images_written(self, close_ups: Sequence[CloseUp]) -> Iterator[None]:
        """On disk before any row names them, and removed if none comes to."""
        paths = [self.images / shot.image for shot in close_ups]
        new = [path for path in paths if not path.exists()]
        try:
            for path, shot in zip(paths, close_ups, strict=True):
                write_whole(path, shot.jpeg)
            for day in {path.parent for path in paths}:
                sync(day)
            yield
        except Exception:
            for path in new:
                with suppress(OSError):
                    path.unlink()
            raise


def _derived(namespace: str, names: tuple[object, ...]) -> str:
    return str(uuid.uuid5(uuid.UUID(namespace), repr(names)))


@contextmanager
def existing_store(data_dir: Path) -> Iterator[Store | None]:
    """Creates none. An empty file counts as none, since opening it would make it one."""
    if (path := data_dir / FILE_NAME).exists() and path.stat().st_size:
        with closing(Store(data_dir)) as store:
            yield store
    else:
        yield None
