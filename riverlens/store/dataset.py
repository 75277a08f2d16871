"""The close-ups that AIS has labelled, as a re-identification data set, and with their ships' static data."""

import csv
import hashlib
import logging
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Particulars
from riverlens.store.files import size_of
from riverlens.store.free_space import require_free_space
from riverlens.store.spreadsheet import inert
from riverlens.store.store import existing_store

log = logging.getLogger(__name__)

_HELD_OUT_OF_256 = 64
_LABELLED = """
SELECT image, mmsi, passage, time, camera FROM close_ups JOIN vessels ON vessels.id = vessel
WHERE mmsi IS NOT NULL ORDER BY time, image
"""


@dataclass(frozen=True)
class Labelled:
    path: Path
    mmsi: int
    name: str | None
    passage: str
    split: Literal["train", "query", "gallery"]
    time: str
    camera: str


def is_held_out(mmsi: int) -> bool:
    """The same at every station and for ever: a change would put ships that models have learned into the test."""
    return hashlib.sha256(str(mmsi).encode()).digest()[0] < _HELD_OUT_OF_256


def labelled_close_ups(data_dir: Path) -> list[Labelled]:
    """Oldest first. A held-out ship's passages go by turns to the gallery and the queries."""
    with existing_store(data_dir) as store:
        rows = store.database.execute(_LABELLED).fetchall() if store else []
        if not (store and rows):
            raise RiverlensError(
                f"{data_dir} has no close-up labelled by AIS. Check station.data_dir, or let the station run "
                "until some passages have ended linked to AIS."
            )
        vessels = filter(None, (store.vessels.get(store.vessels.owner(mmsi)) for mmsi in {row[1] for row in rows}))
        names = {vessel.mmsi: store.vessels.name_of(vessel) for vessel in vessels}
    close_ups, turns = [], dict[int, dict[str, int]]()
    for image, mmsi, passage, time, camera in rows:
        earlier = turns.setdefault(mmsi, {})
        is_query = earlier.setdefault(passage, len(earlier)) % 2
        if (path := store.images / image).is_file():
            split: Literal["train", "query", "gallery"]
            split = ("query" if is_query else "gallery") if is_held_out(mmsi) else "train"
            close_ups.append(Labelled(path, mmsi, names.get(mmsi), passage, split, time, camera))
        else:
            log.warning("%s is missing, so it is left out.", path)
    if not close_ups:
        raise RiverlensError(f"Every labelled close-up is missing from {store.images}. Restore it from a backup.")
    return close_ups


def heard_ships(data_dir: Path, most: int) -> list[tuple[int, Particulars, list[Path]]]:
    """Each ship whose static data the station has, with its latest labelled close-ups."""
    with existing_store(data_dir) as store:
        if not store:
            raise RiverlensError(f"There is no store in {data_dir}. Check station.data_dir, or let the station run.")
        pictures = defaultdict(list)
        for image, mmsi, *_ in store.database.execute(_LABELLED):
            if (path := store.images / image).is_file():
                pictures[mmsi].append(path)
        mmsis = store.database.execute("SELECT mmsi FROM particulars").fetchall()
        return [(mmsi, store.particulars(mmsi), pictures[mmsi][-most:]) for (mmsi,) in mmsis]


@dataclass(frozen=True)
class Tally:
    split: str
    ships: int
    passages: int
    images: int


def export_dataset(data_dir: Path, folder: Path, floor_bytes: float = 0) -> list[Tally]:
    """The folder appears whole or not at all, and leaves `floor_bytes` of its disk free."""
    if folder.exists():
        raise RiverlensError(f"{folder} exists, and is never overwritten. Give a folder that is not there yet.")
    close_ups, numbers, copied = labelled_close_ups(data_dir), Counter[int](), list[Labelled]()
    folder.parent.mkdir(parents=True, exist_ok=True)
    require_free_space(
        folder.parent, floor_bytes, "Nothing was exported.", sum(size_of(shot.path) for shot in close_ups)
    )
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        (draft := Path(scratch) / folder.name).mkdir()
        with (draft / "labels.csv").open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file)
            writer.writerow(("file", "identity", "passage", "split", "time", "camera", "name"))
            for shot in close_ups:
                name = f"{shot.split}/{shot.mmsi}/{numbers[shot.mmsi] + 1:05}{shot.path.suffix}"
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    shutil.copyfile(shot.path, draft / name)
                except FileNotFoundError:  # a running station has just pruned it
                    continue
                copied.append(shot)
                numbers[shot.mmsi] += 1
                row = name, shot.mmsi, shot.passage, shot.split, shot.time, shot.camera, shot.name
                writer.writerow(map(inert, row))
        draft.rename(folder)
    return [_tally(split, copied) for split in ("train", "query", "gallery")]


def _tally(split: str, close_ups: Sequence[Labelled]) -> Tally:
    own = [shot for shot in close_ups if shot.split == split]
    return Tally(split, len({shot.mmsi for shot in own}), len({shot.passage for shot in own}), len(own))
