"""Finds damage in the store's file, and makes anew whatever follows from its records."""

import logging
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.store.database import DAMAGE_FIX, Database, connect, empty_wal, format_of
from riverlens.store.files import FILE_NAME
from riverlens.store.schema import SUMMARISE, VERSION

log = logging.getLogger(__name__)

_SCRATCH = f"{FILE_NAME}.mending"
_NAMES = "SELECT name FROM main.sqlite_master WHERE type LIKE ? ORDER BY rowid"
_FAULTS = {
    "summaries that differ from the log": f"SELECT 1 FROM ({SUMMARISE}) made LEFT JOIN summaries kept USING (passage) "
    "WHERE (made.started, made.latest, made.retracted, made.mmsi, made.label, made.ais, made.flags) "
    "IS NOT (kept.started, kept.latest, kept.retracted, kept.mmsi, kept.label, kept.ais, kept.flags) "
    "UNION ALL SELECT 1 WHERE (SELECT count(*) FROM summaries) != (SELECT count(*) FROM passages)",
    "signs that differ from their vectors": "SELECT 1 FROM vectors WHERE signs IS NOT signs(vector)",
}
_LOSSES = {
    "events are missing": "SELECT 1 FROM events GROUP BY topic HAVING count(*) != max(seq) - min(seq) + 1",
    "an event is garbled": "SELECT 1 FROM events WHERE NOT json_valid(payload)",
    "rows are missing": "PRAGMA main.foreign_key_check",
}
_REMADE = {
    "passages": "SELECT json_extract(payload, '$.passage') AS passage, json_extract(payload, '$.started'), "
    "json_extract(payload, '$.event') IN ('passage.started', 'passage.identified'), max(id), "
    "json_extract(payload, '$.identity.vessel') FROM main.events WHERE topic = 'passages' GROUP BY passage",
    "summaries": SUMMARISE,
    "vectors": "SELECT image, model, signs(vector), vector FROM damaged.vectors NOT INDEXED",
}
_LEARNED_AGAIN = ("vectors", "trials")
"""By the station, from the pictures."""


def is_damage(error: BaseException) -> bool:
    """As against a disk's refusal, which is an OperationalError."""
    return type(error) is sqlite3.DatabaseError or "malformed" in str(error)


def damage(database: sqlite3.Connection) -> str | None:
    """The first that is found. It reads the whole file."""
    try:
        (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            return verdict.splitlines()[-1]
        if format_of(database) < VERSION:
            return None
        with closing(Database()) as model:
            model.stand_in()
            wanted = {name for (name,) in model.execute(_NAMES, ("%",)) if not name.startswith("sqlite_")}
        if missing := wanted - {name for (name,) in database.execute(_NAMES, ("%",))}:
            return f"no {min(missing)}"
        return _first(database, _FAULTS)
    except sqlite3.DatabaseError as error:
        if is_damage(error) or "user-defined" in str(error):
            return str(error)
        raise


def remove_rebuild_copy(data_directory: Path) -> None:
    """Remove the copy of the records that a kill during `mend` leaves, which no deletion would reach."""
    shutil.rmtree(data_directory / _SCRATCH, ignore_errors=True)


def mend(database: Database, folder: Path, found: str) -> None:
    """Copies the records into a new file, and only if they are whole, that over the old one in one transaction.

    SQLite's own REINDEX must walk the index that it replaces, so it fails on a damaged one.
    """
    log.warning("The store in %s is damaged (%s). Rebuilding its indexes.", folder, found)
    remove_rebuild_copy(folder)
    scratch = folder / _SCRATCH
    try:
        with closing(connect(scratch, create=True)) as fresh:
            if loss := _copy_records(folder / FILE_NAME, fresh) or _first(fresh, _LOSSES) or damage(fresh):
                raise RiverlensError(
                    f"The store {folder / FILE_NAME} is damaged, and is left as it is: {loss}. {DAMAGE_FIX}"
                )
            fresh.backup(database)
    finally:
        remove_rebuild_copy(folder)
    with suppress(sqlite3.OperationalError):
        empty_wal(database)
    log.info("The store is whole again, with all its records.")


def _copy_records(path: Path, fresh: Database) -> str | None:
    """Returns what could not be read."""
    fresh.executescript("PRAGMA foreign_keys = OFF; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
    fresh.execute("ATTACH ? AS damaged", (f"{path.resolve().as_uri()}?mode=ro",))
    for (table,) in fresh.execute(_NAMES, ("table",)).fetchall():
        # The WHERE keeps SQLite from copying the indexes too.
        rows = _REMADE.get(table, f"SELECT * FROM damaged.{table} NOT INDEXED WHERE true")
        try:
            with fresh:
                fresh.execute(f"INSERT INTO main.{table} {rows}")
        except sqlite3.DatabaseError as error:
            if any(words in str(error) for words in ("full", "I/O")):
                raise
            if table not in _LEARNED_AGAIN:
                return f"its table {table} cannot be read ({error})"
    fresh.execute("DETACH damaged")
    return None


def _first(database: sqlite3.Connection, tests: dict[str, str]) -> str | None:
    return next((name for name, query in tests.items() if database.execute(query).fetchone()), None)
