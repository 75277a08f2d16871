"""Removes what is left of a deleted vessel. The work is listed at once, and done a batch at a time."""

import bisect
import itertools
import json
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from riverlens.core.events import Identity
from riverlens.store.database import recall
from riverlens.store.files import FRAMES, IMAGES
from riverlens.store.outbox import Outbox
from riverlens.store.redaction import DELETED_REASON, Redaction, redact_metadata
from riverlens.store.retention import saved_frames
from riverlens.store.scrubbing import schedule_scrub, scrub
from riverlens.store.vessels import StoredVessels

_BATCH = 100
"""Passages."""
_EVENTS_SEARCHED = 5_000
_JSON_COLUMNS = (
    ("words", "word"),
    ("words", "own"),
    ("amended_passages", "word"),
    ("amended_vessels", "earlier"),
    ("amended_vessels", "later"),
)
_PENDING_REDACTION = "pending redaction"
_AMONG = "IN (SELECT value FROM json_each(?))"
_STRIKE = (
    f"UPDATE events SET payload = json_replace(payload, '$.identity', json('{Identity().to_json()}'), "
    f"'$.images', json('[]'), '$.reason', '{DELETED_REASON}')"
)
"""Such events keep their place in `seq`, but no longer say who it was."""


def ids_of(database: sqlite3.Connection, vessel: str) -> list[str]:
    """With those that were merged into it, which earlier events still have. An MMSI's next hull may have taken one."""
    rows = database.execute(
        "WITH RECURSIVE own (name) AS (SELECT ? UNION SELECT gone.vessel FROM own "
        "JOIN corrections ON corrections.vessel = name JOIN amended_vessels gone ON correction = id "
        "WHERE kind = 'merge_vessels' AND undone IS NULL AND earlier NOT NULL AND later IS NULL "
        "AND gone.vessel NOT IN (SELECT id FROM vessels)) SELECT name FROM own",
        (vessel,),
    )
    return [name for (name,) in rows]


def passages_to_erase(database: sqlite3.Connection, ids: Sequence[str], mmsis: Sequence[int]) -> list[str]:
    """With those of no known hull under its MMSI, and the second records of each, which have pictures of their own."""
    rows = database.execute(
        f"WITH RECURSIVE own (id) AS (SELECT passage FROM summaries WHERE vessel {_AMONG} "
        f"UNION SELECT passage FROM summaries WHERE vessel IS NULL AND mmsi {_AMONG} "
        "UNION SELECT passage FROM summaries JOIN own ON merged_into = id) SELECT id FROM own",
        (json.dumps(ids), json.dumps(mmsis)),
    )
    return [passage for (passage,) in rows]


def doom(database: sqlite3.Connection, redaction: Redaction, passages: Sequence[str]) -> None:
    """Schedule the work of `sweep`. Call it within the deletion's transaction, before its own events."""
    last_event = Outbox(database).newest()
    vessels_parameter = (json.dumps([*redaction.vessels]),)
    pending = _load_pending_redaction(database)
    _save_pending_redaction(database, redaction.merge_with(pending[0]) if pending else redaction, last_event)
    database.executemany("REPLACE INTO doomed VALUES (?, ?)", ((passage, last_event) for passage in passages))
    database.executemany(
        "REPLACE INTO doomed_vessels VALUES (?, ?)", ((vessel, last_event) for vessel in redaction.vessels)
    )
    database.executemany("DELETE FROM particulars WHERE mmsi = ?", ((mmsi,) for mmsi in redaction.mmsis))
    concerned = f"IN (SELECT correction FROM amended_vessels WHERE vessel {_AMONG})"
    # A merger that was undone has left its name in the other vessel's events.
    mergers = database.execute(
        "SELECT last_event - passages + 1, last_event FROM corrections "
        f"WHERE kind = 'merge_vessels' AND undone NOT NULL AND id {concerned}",
        vessels_parameter,
    )
    database.executemany(f"{_STRIKE} WHERE id BETWEEN ? AND ?", mergers.fetchall())
    for statement in (
        f"UPDATE corrections SET reason = '{DELETED_REASON}', vessel = NULL WHERE id {concerned}",
        f"UPDATE amended_vessels SET earlier = NULL, later = NULL WHERE correction {concerned}",
        f"UPDATE amended_vessels SET vouched = 0 WHERE vessel {_AMONG}",
    ):
        database.execute(statement, vessels_parameter)
    database.create_function("redact_reason", 1, redaction.redact_reason)
    database.execute("UPDATE corrections SET reason = redact_reason(reason) WHERE reason != redact_reason(reason)")


def sweep(database: sqlite3.Connection, data_directory: Path) -> bool:
    """Do one batch of the scheduled work, and return whether there was one. `scrub` must follow the last.

    The files go first, so a crash leaves none that no row names.
    """
    batch = database.execute("SELECT passage, last_event FROM doomed LIMIT ?", (_BATCH,)).fetchall()
    if not batch:
        return _sweep_mentions(database)
    ids = (json.dumps([passage for passage, _ in batch]),)
    for (image,) in database.execute(f"SELECT image FROM close_ups WHERE passage {_AMONG}", ids).fetchall():
        (data_directory / IMAGES / image).unlink(missing_ok=True)
    _delete_saved_frames(database, data_directory / FRAMES, batch)
    with database:
        database.executemany(f"{_STRIKE} WHERE json_extract(payload, '$.passage') = ? AND +id <= ?", batch)
        database.execute(f"UPDATE amended_passages SET word = NULL WHERE passage {_AMONG}", ids)
        for table in "close_ups", "findings", "doomed":
            database.execute(f"DELETE FROM {table} WHERE passage {_AMONG}", ids)
    return True


def finish_deletion(database: sqlite3.Connection, data_directory: Path) -> None:
    """Do all the scheduled work at once, in a store that no station is using."""
    while sweep(database, data_directory):
        pass
    scrub(data_directory)


def _delete_saved_frames(
    database: sqlite3.Connection, frames_directory: Path, batch: Sequence[tuple[str, int]]
) -> None:
    """Delete the training frames that were saved while one of the passages in `batch` was in view."""
    frame_paths = saved_frames(frames_directory)
    for passage, _ in batch if frame_paths else ():
        event = StoredVessels(database).passage(passage)
        first_name, last_name = (re.sub("[-:]", "", text[:19]) + "Z" for text in (event.started, event.end_time))
        start_index = bisect.bisect_left(frame_paths, first_name, key=lambda paths: paths[0].stem)
        end_index = bisect.bisect_right(frame_paths, last_name, key=lambda paths: paths[0].stem)
        for path in itertools.chain(*frame_paths[start_index:end_index]):
            path.unlink(missing_ok=True)


def _sweep_mentions(database: sqlite3.Connection) -> bool:
    """Other passages may have had the vessel as a candidate, or have been taken for it. The newest go first."""
    if not (pending := _load_pending_redaction(database)):
        return False
    redaction, last_event = pending
    first_event = last_event - _EVENTS_SEARCHED
    with database:
        condition = f"id > {first_event} AND id <= {last_event} AND +topic = 'passages'"
        _redact_column(database, redaction, "events", "payload", condition)
        if first_event > 0:
            _save_pending_redaction(database, redaction, first_event)
            return True
        for table, column in _JSON_COLUMNS:
            _redact_column(database, redaction, table, column, f"{column} NOT NULL")
        database.execute("DELETE FROM doomed_vessels")
        database.execute("DELETE FROM meta WHERE key = ?", (_PENDING_REDACTION,))
        for key, value in database.execute("SELECT key, value FROM meta").fetchall():
            if any(str(mmsi) in value for mmsi in redaction.mmsis):
                redacted_value = redact_metadata(json.loads(value), redaction.mmsis.__contains__)
                database.execute("REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(redacted_value)))
        schedule_scrub(database)
    return True


def _redact_column(database: sqlite3.Connection, redaction: Redaction, table: str, column: str, condition: str) -> None:
    database.create_function("redact_json", 1, redaction.redact_json)
    database.execute(
        f"UPDATE {table} SET {column} = redact_json({column}) WHERE {condition} AND {column} != redact_json({column})"
    )


def _load_pending_redaction(database: sqlite3.Connection) -> tuple[Redaction, int] | None:
    """Return it with the id of the newest event that it has yet to redact."""
    if pending := recall(database, _PENDING_REDACTION):
        return Redaction.model_validate(pending["redaction"]), pending["last_event"]
    # An earlier release schedules only the vessels' ids.
    last_events = dict(database.execute("SELECT vessel, last_event FROM doomed_vessels"))
    return (Redaction(vessels=frozenset(last_events)), max(last_events.values())) if last_events else None


def _save_pending_redaction(database: sqlite3.Connection, redaction: Redaction, last_event: int) -> None:
    pending = {"redaction": redaction.model_dump(mode="json"), "last_event": last_event}
    database.execute("REPLACE INTO meta VALUES (?, ?)", (_PENDING_REDACTION, json.dumps(pending)))
