"""What the store knows of a vessel beside its looks: its passages, and the trials that they gave."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping

from riverlens.core.events import PassageEvent, Value, read_passage_event
from riverlens.core.reports import Particulars

type Scores = tuple[float | None, float | None, float | None]

_MERGE_KEY_PREFIX = "merged vessel "
_LOOKED_BACK = 20_000
"""Passages. At a ferry's crossing, the search for other ships' must end somewhere."""


class Vessel(Value):
    id: str
    mmsi: int | None = None
    other_mmsis: tuple[int, ...] = ()
    name: str | None = None
    label: str | None = None
    """These two are an operator's."""

    @property
    def mmsis(self) -> tuple[int, ...]:
        return self.other_mmsis if self.mmsi is None else (self.mmsi, *self.other_mmsis)


class StoredVessels:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, vessel: str | None) -> Vessel | None:
        execute = self._database.execute
        if not (row := execute("SELECT id, mmsi, name, label FROM vessels WHERE id = ?", (vessel,)).fetchone()):
            return None
        others = tuple(mmsi for (mmsi,) in execute("SELECT mmsi FROM other_mmsis WHERE vessel = ?", (vessel,)))
        return Vessel(id=row[0], mmsi=row[1], other_mmsis=others, name=row[2], label=row[3])

    def resolve_id(self, id_prefix: str) -> str | None:
        """Return the id of the one vessel that has an id with `id_prefix`, or has taken it over by merges."""
        rows = self._database.execute(
            "WITH RECURSIVE merges (old_id, new_id) AS (SELECT merged.vessel, corrections.vessel FROM corrections "
            "JOIN amended_vessels merged ON correction = id WHERE kind = 'merge_vessels' AND undone IS NULL "
            "AND earlier NOT NULL AND later IS NULL "
            "UNION ALL SELECT substr(key, length(:key_prefix) + 1), json_extract(value, '$') FROM meta "
            "WHERE instr(key, :key_prefix) = 1), "
            "successors (id) AS (SELECT id FROM vessels WHERE instr(id, :prefix) = 1 "
            "UNION SELECT old_id FROM merges WHERE instr(old_id, :prefix) = 1 "
            "UNION SELECT new_id FROM merges JOIN successors ON old_id = id WHERE id NOT IN (SELECT id FROM vessels)) "
            "SELECT id FROM successors JOIN vessels USING (id)",
            {"prefix": id_prefix, "key_prefix": _MERGE_KEY_PREFIX},
        ).fetchall()
        return rows[0][0] if len(rows) == 1 else None

    def record_merge(self, old_id: str, new_id: str) -> None:
        """Note a merge that the station has made itself, which the journal does not list."""
        self._database.execute("REPLACE INTO meta VALUES (?, json_quote(?))", (_MERGE_KEY_PREFIX + old_id, new_id))

    def owner(self, mmsi: int) -> str | None:
        query = "SELECT id FROM vessels WHERE mmsi = :mmsi UNION ALL SELECT vessel FROM other_mmsis WHERE mmsi = :mmsi"
        row = self._database.execute(query, {"mmsi": mmsi}).fetchone()
        return row and row[0]

    def put(self, vessel: str, facts: Vessel | None) -> None:
        """None removes it. Any other vessel loses these MMSIs. Within a transaction that defers foreign keys."""
        execute = self._database.execute
        execute("DELETE FROM other_mmsis WHERE vessel = ?", (vessel,))
        if facts is None:
            execute("DELETE FROM vessels WHERE id = ?", (vessel,))
            return
        for mmsi in facts.mmsis:
            execute("UPDATE vessels SET mmsi = NULL WHERE mmsi = ?", (mmsi,))
            execute("DELETE FROM other_mmsis WHERE mmsi = ?", (mmsi,))
        execute(
            "INSERT INTO vessels VALUES (:id, :mmsi, :name, :label) "
            "ON CONFLICT (id) DO UPDATE SET mmsi = :mmsi, name = :name, label = :label",
            vars(facts),
        )
        self._database.executemany("INSERT INTO other_mmsis VALUES (?, ?)", ((n, vessel) for n in facts.other_mmsis))

    def particulars(self, mmsi: int | None) -> Particulars:
        row = self._database.execute("SELECT fields FROM particulars WHERE mmsi = ?", (mmsi,)).fetchone()
        return Particulars(**json.loads(row[0])) if row else Particulars()

    def name_of(self, vessel: Vessel) -> str | None:
        return vessel.name or self.particulars(vessel.mmsi).name

    def in_log(self, vessel: str) -> bool:
        query = "SELECT 1 FROM summaries WHERE vessel = ? AND retracted = 0"
        return bool(self._database.execute(query, (vessel,)).fetchone())

    def vouched(self, vessel: str) -> bool:
        """Whether an operator has said who it is, or which passages are its own."""
        query = "SELECT 1 FROM amended_vessels a JOIN corrections ON id = correction "
        query += "WHERE a.vessel = ? AND vouched AND undone IS NULL"
        return bool(self._database.execute(query, (vessel,)).fetchone())

    def passages(self, vessel: str, most: int = -1) -> list[PassageEvent]:
        """The latest event of each that is over and not retracted, newest first."""
        rows = self._database.execute(
            "SELECT payload FROM passages JOIN events ON events.id = latest WHERE vessel = ? AND NOT open "
            "AND json_extract(payload, '$.event') != 'passage.retracted' ORDER BY started DESC LIMIT ?",
            (vessel, most),
        )
        return [read_passage_event(payload) for (payload,) in rows]

    def passage(self, passage: str) -> PassageEvent:
        query = "SELECT payload FROM passages JOIN events ON events.id = latest WHERE passages.id = ?"
        return read_passage_event(self._database.execute(query, (passage,)).fetchone()[0])

    def has_whole(self, vessel: str, camera: str) -> bool:
        """Whether that camera's picture of all its hull is filed."""
        query = "SELECT 1 FROM close_ups WHERE vessel = ? AND camera = ? AND part = 'whole'"
        return bool(self._database.execute(query, (vessel, camera)).fetchone())

    def seen_alike(self, passage: str) -> int:
        """On how many other passages the camera that filed all this one's hull did so for its vessel too."""
        query = (
            "SELECT count(DISTINCT other.passage) FROM close_ups own JOIN close_ups other USING (vessel, camera, part) "
            "WHERE own.passage = ? AND part = 'whole' AND other.passage != own.passage"
        )
        return self._database.execute(query, (passage,)).fetchone()[0]

    def embedded(self, passage: str, model: str) -> list[str]:
        """Its filed images that the model has embedded."""
        query = (
            "SELECT image FROM close_ups JOIN vectors USING (image) WHERE passage = ? AND vessel NOT NULL AND model = ?"
        )
        return [image for (image,) in self._database.execute(query, (passage, model))]

    def list_superseded_crops(self, passage: str, model: str) -> list[str]:
        """Return the passage's earlier, smaller global-camera crops of the kind that it has in the gallery."""
        query = (
            "SELECT earlier.image FROM close_ups enrolled JOIN close_ups earlier USING (passage, camera, part) "
            "JOIN vectors ON vectors.image = earlier.image AND model = ? "
            "WHERE passage = ? AND camera = 'global' AND enrolled.vessel NOT NULL AND earlier.vessel IS NULL"
        )
        return [image for (image,) in self._database.execute(query, (model, passage))]

    def labelled(self, each: int) -> Iterator[tuple[str, str]]:
        """Passages whose pictures are filed under an MMSI, with their vessels: newest first, so many of each."""
        rows = self._database.execute(
            "SELECT id, (SELECT vessel FROM close_ups JOIN vessels ON vessels.id = vessel "
            "WHERE passage = passages.id AND mmsi NOT NULL) FROM passages ORDER BY started DESC LIMIT ?",
            (_LOOKED_BACK,),
        )
        counts = Counter[str]()
        for passage, vessel in rows.fetchall():
            counts[vessel] += 1
            if vessel and counts[vessel] <= each:
                yield passage, vessel

    def trials(self, model: str) -> dict[str, Scores]:
        """By passage, the one that was tried longest ago first."""
        query = "SELECT passage, stranger, own, other FROM trials WHERE model = ? ORDER BY rowid"
        return {row[0]: row[1:] for row in self._database.execute(query, (model,))}

    def stale_trials(self, model: str) -> list[str]:
        """Those from before an operator changed the gallery. The ones that hold the threshold up come first."""
        query = "SELECT passage FROM trials WHERE model = ? AND stale ORDER BY stale DESC, stranger DESC"
        return [passage for (passage,) in self._database.execute(query, (model,))]

    def save_trials(self, model: str, trials: Mapping[str, Scores], dropped: list[str]) -> None:
        with self._database:
            self._database.executemany(
                "DELETE FROM trials WHERE model = ? AND passage = ?", ((model, passage) for passage in dropped)
            )
            self._database.executemany(
                "REPLACE INTO trials VALUES (?, ?, ?, ?, ?, 0)",
                ((passage, model, *scores) for passage, scores in trials.items()),
            )
