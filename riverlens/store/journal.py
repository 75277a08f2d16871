"""The list of corrections, and whether each can still be undone."""

import sqlite3

from riverlens.core.corrections import UNREACHABLE_COPIES, CorrectionRecord
from riverlens.core.errors import NotFoundError
from riverlens.core.words import NO_WORD, Word
from riverlens.store.vessels import StoredVessels, Vessel

_FIELDS = ("id", "time", "kind", "reason", "passages", "passage", "vessel", "undone")
_MOST_OF_A_PASSAGE = 50


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._vessels = database, StoredVessels(database)

    def record(self, number: int) -> CorrectionRecord:
        if not (found := self._records("id = ?", number, 1)):
            raise NotFoundError(f"There is no correction {number}. Take one from the list of corrections.")
        return found[0]

    def latest(self, before: int | None, most: int) -> list[CorrectionRecord]:
        return self._records("id < coalesce(?, id + 1)", before, most)

    def of_passage(self, passage: str) -> list[CorrectionRecord]:
        test = "id IN (SELECT correction FROM amended_passages WHERE passage = ?)"
        return self._records(test, passage, _MOST_OF_A_PASSAGE)

    def vessels(self, number: int) -> dict[str, tuple[Vessel | None, Vessel | None]]:
        """Those that it touched, as they were before and after."""
        rows = self._database.execute(
            "SELECT vessel, earlier, later FROM amended_vessels WHERE correction = ?", (number,)
        )
        return {vessel: (_vessel(earlier), _vessel(later)) for vessel, earlier, later in rows}

    def words(self, number: int) -> tuple[dict[str, Word], set[str]]:
        """The word on each passage before it, and those of them that were still in view."""
        rows = self._database.execute(
            "SELECT passage, word, in_view FROM amended_passages JOIN summaries USING (passage) "
            "WHERE correction = ? ORDER BY started",
            (number,),
        ).fetchall()
        words = {passage: Word.model_validate_json(word) if word else NO_WORD for passage, word, _ in rows}
        return words, {passage for passage, _, in_view in rows if in_view}

    def last_event(self, number: int) -> int:
        return self._database.execute("SELECT last_event FROM corrections WHERE id = ?", (number,)).fetchone()[0]

    def take_back(self, number: int, time: str) -> None:
        """Marks it undone, and files its pictures as they were. Within the caller's transaction."""
        execute = self._database.execute
        execute("UPDATE corrections SET undone = ? WHERE id = ?", (time, number))
        execute(
            "UPDATE close_ups SET passage = was.passage, vessel = was.vessel FROM amended_pictures was "
            "WHERE correction = ? AND was.image = close_ups.image",
            (number,),
        )
        execute("DELETE FROM amended_pictures WHERE correction = ?", (number,))

    def _records(self, test: str, value: object, most: int) -> list[CorrectionRecord]:
        query = f"SELECT {', '.join(_FIELDS)} FROM corrections WHERE {test} ORDER BY id DESC LIMIT ?"
        rows = [dict(zip(_FIELDS, row, strict=True)) for row in self._database.execute(query, (value, most))]
        return [
            CorrectionRecord(
                **row,
                obstacle=self._obstacle(row["id"], row["kind"], row["undone"]),
                unreachable_copies=UNREACHABLE_COPIES if row["kind"] == "delete_vessel" else (),
            )
            for row in rows
        ]

    def _obstacle(self, number: int, kind: str, undone: str | None) -> str | None:
        if undone:
            return "It has been undone already."
        if kind == "delete_vessel":
            return "A deletion cannot be undone: the pictures are gone."
        return self._built_on(number) or self._overtaken(number)

    def _built_on(self, number: int) -> str | None:
        row = self._database.execute(
            "SELECT later, kind FROM overlaps JOIN corrections ON id = later WHERE earlier = ? AND undone IS NULL "
            "ORDER BY kind = 'delete_vessel' DESC, later DESC LIMIT 1",
            (number,),
        ).fetchone()
        if row and row[1] == "delete_vessel":
            return f"Correction {row[0]} has since deleted a vessel that it concerns."
        return row and f"Correction {row[0]} has since changed the same passages or vessel. Undo that one first."

    def _overtaken(self, number: int) -> str | None:
        """By what the station has learned since."""
        touched = self.vessels(number)
        for vessel, (earlier, later) in touched.items():
            if self._vessels.get(vessel) != later:
                return f"Vessel {vessel[:8]} has since been given another identity. Make a new correction instead."
            for mmsi in earlier.mmsis if earlier else ():
                if (owner := self._vessels.owner(mmsi)) and owner not in touched and self._vessels.in_log(owner):
                    return f"MMSI {mmsi} now belongs to vessel {owner[:8]}. Merge the two vessels instead."
        doubled = self._database.execute(
            "SELECT 1 FROM amended_passages JOIN summaries USING (passage) LEFT JOIN words USING (passage) "
            "WHERE correction = ? AND in_view = 1 AND retracted AND json_extract(words.word, '$.retracted') IS NULL",
            (number,),
        ).fetchone()
        return doubled and "The station has since found that passage to be a part of another. Correct that one."


def _vessel(text: str | None) -> Vessel | None:
    return Vessel.model_validate_json(text) if text else None
