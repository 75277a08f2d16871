"""Puts a backup in a data folder. It is made whole and checked beside what is there, which is kept."""

import logging
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.core.events import Value
from riverlens.store import succession
from riverlens.store.backup import require_apart
from riverlens.store.database import format_of, opened, sole_writer
from riverlens.store.deletion_ledger import Deletion, apply_deletions, load_deletions
from riverlens.store.erasure import finish_deletion
from riverlens.store.files import FILE_NAME, FRAMES, IMAGES, REPLACED, in_units, sync, write_whole
from riverlens.store.lock import HeldError, is_held, locked, locked_store
from riverlens.store.manifest import Manifest, digest, read_manifest
from riverlens.store.newer import refuse_newer
from riverlens.store.outbox import TOPICS
from riverlens.store.schema import VERSION
from riverlens.store.store import Store

log = logging.getLogger(__name__)

_HAND_OVER_S, _TRY_EVERY_S = 60.0, 0.2
"""A station notices within seconds. Other commands that hold the folder never give way."""
_OUT_OF_THE_WAY = 2**40


class Restored(Value):
    data_dir: str
    backup_time: str
    store: str
    passages: int
    files: int
    damaged_files: int
    """Pictures and frames that were left out."""
    repeated_deletions: int
    """Vessels that were deleted after the backup, and have been deleted from the restored store too."""
    kept_in: str | None
    """Where the store that was there has gone."""


def restore(
    backup: Path, data_dir: Path, floor_bytes: float, station: str | None = None, site_data_dir: Path | None = None
) -> Restored:
    """`floor_bytes` stay free if a station is running there, which would otherwise prune to make the room.

    `station` is the one whose data folder it is, if that is known. The deletions that were made in `data_dir` or in
    `site_data_dir` since the backup are repeated.
    """
    refuse_newer(data_dir)
    require_apart(data_dir, backup)
    if not backup.is_dir():
        raise RiverlensError(f"{backup} is not a folder. Give one that `riverlens backup` has made.")
    with locked(backup, "Wait for that backup or restore to end."):
        if not (manifest := read_manifest(backup)):
            raise RiverlensError(f"{backup} holds no finished backup. Give a folder that `riverlens backup` has made.")
        _require_own_place(backup, manifest, data_dir, station)
        _require_whole(backup, manifest)
        (draft := data_dir / succession.DRAFT).mkdir(parents=True, exist_ok=True)
        with locked(draft, "Wait for that restore to end."):
            earlier = set(data_dir.glob(f"{REPLACED}*"))
            try:
                succession.clear_draft(data_dir)
                _require_room(manifest, data_dir, floor_bytes if is_held(data_dir) else 0)
                damaged = _copy_files(backup, manifest, data_dir, new := draft / "store")
                deletions = [item for path in {data_dir, site_data_dir or data_dir} for item in load_deletions(path)]
                store_id, deletion_count = _copy_database(backup / manifest.files[FILE_NAME].kept_as, new, deletions)
                _hand_over(new, data_dir)
            except (OSError, sqlite3.OperationalError) as error:
                raise RiverlensError(f"The restore to {data_dir} has failed: {error}. Check that disk.") from None
            finally:
                succession.clear_draft(data_dir)
                shutil.rmtree(draft, ignore_errors=True)
    return Restored(
        data_dir=str(data_dir),
        backup_time=manifest.time,
        store=store_id,
        passages=manifest.passages,
        files=len(manifest.files) - damaged,
        damaged_files=damaged,
        repeated_deletions=deletion_count,
        kept_in=max(map(str, set(data_dir.glob(f"{REPLACED}*")) - earlier), default=None),
    )


def _require_own_place(backup: Path, manifest: Manifest, data_dir: Path, station: str | None) -> None:
    if station not in (None, manifest.station):
        raise RiverlensError(
            f"{backup} is a backup of station {manifest.station}, and this is {station}. Give this station's backup; "
            f"or, if it has been renamed, add --to {data_dir}."
        )
    taken = [name for name in succession.PARTS if (data_dir / name).exists()]
    if taken and station is None and FILE_NAME not in taken:
        raise RiverlensError(f"{data_dir} has no store, but has its own {taken[0]}. Give --to a new folder.")


def _require_whole(backup: Path, manifest: Manifest) -> None:
    """Of the files that a station cannot do without."""
    for name, copy in manifest.files.items():
        if not name.startswith((IMAGES, FRAMES)) and digest(backup / copy.kept_as) != copy.sha256:
            raise RiverlensError(
                f"{backup / copy.kept_as} is damaged or missing, so nothing was restored. Use another backup."
            )
    with closing(opened(backup / manifest.files[FILE_NAME].kept_as, "mode=ro&immutable=1")) as database:
        if format_of(database) > VERSION:
            raise RiverlensError(f"{backup} was written by a newer riverlens. Upgrade riverlens.")


def _require_room(manifest: Manifest, data_dir: Path, floor_bytes: float) -> None:
    needed = floor_bytes + sum(
        copy.size * (2 if name == FILE_NAME else 1)
        for name, copy in manifest.files.items()
        if not (name.endswith(".jpg") and (data_dir / name).exists())
    )
    if needed > (free := shutil.disk_usage(data_dir).free):
        raise RiverlensError(
            f"The restore needs {in_units(needed)} free in {data_dir}, which has {in_units(free)}. "
            "Free some space, or restore to another disk with --to."
        )


def _copy_files(backup: Path, manifest: Manifest, data_dir: Path, new: Path) -> int:
    """Returns how many were damaged. A picture that the data folder has already is linked, and takes no room."""
    new.mkdir()
    damaged = []
    for name, copy in manifest.files.items():
        if name == FILE_NAME:
            continue
        (target := new / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jpg") and digest(data_dir / name) == copy.sha256:
            with suppress(OSError):
                os.link(data_dir / name, target)
                continue
        if digest(backup / copy.kept_as) == copy.sha256:
            write_whole(target, (backup / copy.kept_as).read_bytes())
        else:
            damaged.append(backup / copy.kept_as)
    if damaged:
        log.warning("Damaged or missing files are left out: %d, such as %s.", len(damaged), damaged[0])
    return len(damaged)


def _copy_database(path: Path, new: Path, deletions: Sequence[Deletion]) -> tuple[str, int]:
    """Return the new store's id, and how many of `deletions` it lacked."""
    with closing(opened(path, "mode=ro&immutable=1")) as database:
        if not database.execute("PRAGMA auto_vacuum").fetchone()[0]:
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.execute("VACUUM INTO ?", (str((new / FILE_NAME).resolve()),))
    with sole_writer(new), closing(Store(new)) as store:
        store_id = _begin_anew(store)
        deletion_count = apply_deletions(store, deletions)
        finish_deletion(store.database, new)
        store.database.execute("PRAGMA journal_mode = WAL")
    (new / "lock").unlink()
    return store_id, deletion_count


def _begin_anew(store: Store) -> str:
    """The original may have gone on after the backup, so its `seq` cannot be used again: a new id counts from 1.

    The events stay as they were. Only their places in the outbox move, to end at 0.
    """
    outbox, execute = store.outbox, store.database.execute
    marks = outbox.bookmarks()
    with store.database:
        for topic in TOPICS:
            last = outbox.last_seq(topic)
            for shift in _OUT_OF_THE_WAY, -_OUT_OF_THE_WAY - last:
                execute("UPDATE events SET seq = seq + ? WHERE topic = ?", (shift, topic))
            marks[topic] -= last
        outbox.place(marks)
    store.remember("origin", store.origin)
    store.remember("store", store_id := str(uuid.uuid4()))
    return store_id


def _hand_over(new: Path, data_dir: Path) -> None:
    (new / succession.LEAVING).mkdir()
    owner = data_dir.stat()
    for path in new.parent, new, *new.rglob("*"):
        if os.geteuid() == 0:  # or the station's user could not write to it
            os.chown(path, owner.st_uid, owner.st_gid)
        if path.is_dir() or path.name == FILE_NAME:
            sync(path)
    new.rename(data_dir / succession.WAITING)
    sync(data_dir)
    if not _taken_up(data_dir):
        raise RiverlensError(
            f"Another riverlens is writing to {data_dir} and has not given way, so nothing was restored. "
            "Stop it, or restore to a new folder with --to."
        )


def _taken_up(data_dir: Path) -> bool:
    """By this process, or by the station that holds the folder."""
    deadline, paths = time.monotonic() + _HAND_OVER_S, [data_dir / succession.WAITING, data_dir / succession.ARRIVING]
    if by_station := is_held(data_dir):
        log.info("Waiting for the running station to take up the restored store.")
    while any(path.exists() for path in paths):
        if time.monotonic() > deadline:
            return False
        if by_station:  # which lets go of the lock for a moment, and would stop if it found it taken
            time.sleep(_TRY_EVERY_S)
            by_station = is_held(data_dir) or time.monotonic() < deadline - _HAND_OVER_S / 2
            continue
        with suppress(HeldError), locked_store(data_dir, ""):
            succession.take_up(data_dir)
    return True
