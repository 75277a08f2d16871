"""Lists deletions outside the database, by ids alone, and repeats them in a restored or replaced store."""

import json
import logging
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from riverlens.core.clock import iso, now
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Value
from riverlens.core.fleet import Sighting
from riverlens.store.database import format_of, sole_writer
from riverlens.store.draft import Draft
from riverlens.store.erasure import finish_deletion
from riverlens.store.errors import suppress_storage_errors
from riverlens.store.files import FILE_NAME, REPLACED, sync, write_whole
from riverlens.store.store import Store, existing_store
from riverlens.store.vessel_deletion import add_tombstones, delete_vessels

log = logging.getLogger(__name__)

LEDGER_FILE_NAME = "deletions.json"
_FIRST_FORMAT_WITH_DELETIONS = 3
_replaced_stores_lock = threading.Lock()


class Deletion(Value):
    origin: str
    """Of the store in which it was made, which a restore keeps."""
    time: str
    tombstones: frozenset[str]
    """The vessel's ids, and `Store.derive_mmsi_tombstone` of each of its MMSIs."""
    passages: frozenset[str]


_LEDGER_JSON = TypeAdapter(list[Deletion])


def load_deletions(data_directory: Path) -> list[Deletion]:
    """Return the deletions in the ledger and, as far as it can be read, in the store of `data_directory`."""
    deletions = _read_ledger(data_directory)
    with suppress(RiverlensError), suppress_storage_errors(), existing_store(data_directory) as store:
        deletions += _read_journal(store) if store else []
    return deletions


def update_ledger(store: Store) -> list[Deletion]:
    """Add the deletions in the journal of `store` to its ledger, and return the whole ledger."""
    deletions = _read_ledger(store.folder)
    if new_deletions := _exclude_known(_read_journal(store), deletions):
        deletions += new_deletions
        write_whole(store.folder / LEDGER_FILE_NAME, _LEDGER_JSON.dump_json(deletions))
        sync(store.folder)
    return deletions


def apply_deletions(store: Store, deletions: Iterable[Deletion]) -> int:
    """Repeat those of `deletions` that `store` lacks, and return their count. `erasure.sweep` completes them.

    A deletion that the store has is not repeated, so a ship that has passed again since keeps its new passages.
    """
    own_deletions = [deletion for deletion in deletions if deletion.origin == store.origin]
    missing_deletions = _exclude_known(own_deletions, _read_journal(store))
    for deletion in missing_deletions:
        _apply_deletion(store, deletion)
    return len(missing_deletions)


def clean_replaced_stores(data_directory: Path, deletions: Sequence[Deletion]) -> None:
    """Apply `deletions` to each store that a restore has moved aside. Any thread may call it."""
    with _replaced_stores_lock:
        for database_path in data_directory.glob(f"{REPLACED}*/{FILE_NAME}"):
            directory = database_path.parent
            try:
                with sole_writer(directory), closing(Store(directory)) as store:
                    apply_deletions(store, deletions)
                    finish_deletion(store.database, directory)
            except (RiverlensError, OSError, sqlite3.DatabaseError, ValidationError) as error:
                log.error("Deleted vessels may remain in %s, so delete that directory. Cause: %s", directory, error)


def _apply_deletion(store: Store, deletion: Deletion) -> None:
    database = store.database
    passages = [passage for passage in deletion.passages if store.words.has(passage)]
    mmsis = [
        mmsi
        for (mmsi,) in database.execute("SELECT mmsi FROM particulars UNION SELECT mmsi FROM summaries").fetchall()
        if store.derive_mmsi_tombstone(mmsi) in deletion.tombstones
    ]
    # The station may have merged a vessel into the deleted one since, which its journal does not show.
    # One with another MMSI is another ship, from which an operator has since taken those passages.
    merged_vessels = database.execute(
        "SELECT vessel FROM summaries JOIN vessels ON id = vessel "
        "WHERE vessels.mmsi IS NULL OR vessels.mmsi IN (SELECT value FROM json_each(?)) "
        "GROUP BY vessel HAVING min(passage IN (SELECT value FROM json_each(?)))",
        (json.dumps(mmsis), json.dumps(passages)),
    )
    vessel_ids = {*deletion.tombstones, *(vessel_id for (vessel_id,) in merged_vessels)}
    draft = Draft(store, max(iso(now()), deletion.time), ())
    with draft.transaction():
        vessels = [vessel for vessel in map(store.vessels.get, vessel_ids) if vessel]
        reason = delete_vessels(draft, vessels, extra_passages=passages, extra_mmsis=mmsis)
        add_tombstones(draft, deletion.tombstones)
        draft.announce(reason)
        draft.time = deletion.time  # which identifies it in the journal
        draft.journal("delete_vessel", reason, None)
        _notify_hub(store, deletion)


def _notify_hub(store: Store, deletion: Deletion) -> None:
    """The original's messages may never have left the outbox, and a hub may have passages that `store` lacks."""
    row = store.database.execute("SELECT payload FROM events WHERE topic = 'sightings' ORDER BY seq DESC").fetchone()
    if row and deletion.passages:
        envelope = Sighting.model_validate_json(row[0]).model_dump(include={"mode", "station", "latitude", "longitude"})
        erased_vessels = tuple(sorted(deletion.tombstones))
        store.append(
            [Sighting(**envelope, time=deletion.time, passage=min(deletion.passages), erased_vessels=erased_vessels)]
        )


def _exclude_known(deletions: Iterable[Deletion], known_deletions: Sequence[Deletion]) -> list[Deletion]:
    """Also drops repeats within `deletions`. A repeat has its original's time, and may have more tombstones."""
    known_keys = {(known.time, tombstone) for known in known_deletions for tombstone in known.tombstones}
    new_deletions = []
    for deletion in deletions:
        keys = {(deletion.time, tombstone) for tombstone in deletion.tombstones}
        if keys.isdisjoint(known_keys):
            new_deletions.append(deletion)
            known_keys |= keys
    return new_deletions


def _read_journal(store: Store) -> list[Deletion]:
    if format_of(store.database) < _FIRST_FORMAT_WITH_DELETIONS:
        return []
    rows = store.database.execute(
        "SELECT time, (SELECT json_group_array(vessel) FROM amended_vessels WHERE correction = id AND changed), "
        "(SELECT json_group_array(passage) FROM amended_passages JOIN words USING (passage) "
        "WHERE correction = id AND json_extract(words.word, '$.erased')) "
        "FROM corrections WHERE kind = 'delete_vessel' ORDER BY id"
    )
    return [
        Deletion(origin=store.origin, time=time, tombstones=json.loads(tombstones), passages=json.loads(passages))
        for time, tombstones, passages in rows
    ]


def _read_ledger(data_directory: Path) -> list[Deletion]:
    path = data_directory / LEDGER_FILE_NAME
    try:
        return _LEDGER_JSON.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError:
        log.error("%s is damaged, so only the deletions in the store's own journal are known.", path)
        return []
