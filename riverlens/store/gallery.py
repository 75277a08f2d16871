"""The gallery as it is stored: which close-ups are filed under each vessel, and their vectors from one model."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.events import PassageEvent
from riverlens.core.fleet import CropKind
from riverlens.core.vectors import PICTURES_PER_VESSEL, Filed, signs

_HALF = "<f2"


class _Shot(Protocol):
    @property
    def camera(self) -> str: ...
    @property
    def part(self) -> str: ...
    @property
    def good(self) -> bool: ...


class _StoredShot(NamedTuple):
    image: str
    camera: str
    part: str
    good: bool
    vessel: str | None


def best_of[AnyShot: _Shot](shots: Sequence[AnyShot]) -> list[AnyShot]:
    """Those that a passage is recognised by. A bow or a stern alone is not like the gallery's whole hulls."""
    local = [shot for shot in shots if shot.camera == "local"]
    wholes = [shot for shot in local if shot.part == "whole"]
    best = wholes or local or list(shots[-1:])
    return [shot for shot in best if shot.good] or best


def get_crop_kind(shots: Sequence[_Shot]) -> CropKind:
    """Return the kind of `shots`, which `best_of` selected."""
    if not (shots and all(shot.good for shot in shots)):
        return "poor"
    is_whole = all(shot.part == "whole" for shot in shots)
    if shots[0].camera == "local":
        return "local_whole" if is_whole else "local_part"
    return "global_whole" if is_whole else "global_part"


def read_enrolled_crop_kinds(database: sqlite3.Connection, passages: Collection[str]) -> dict[str, CropKind]:
    """Return, by passage, the kind of its crops in the gallery. A passage with none is left out."""
    rows = database.execute(
        "SELECT passage, image, camera, part, good IS NOT 0, vessel FROM json_each(?) "
        "CROSS JOIN close_ups ON passage = value WHERE vessel NOT NULL",
        (json.dumps(list(passages)),),
    )
    shots = defaultdict[str, list[_StoredShot]](list)
    for passage, *fields in rows:
        shots[passage].append(_StoredShot(*fields))
    return {passage: get_crop_kind(best_of(enrolled)) for passage, enrolled in shots.items()}


def file_by_word(database: sqlite3.Connection, event: PassageEvent) -> None:
    """Files a passage under the vessel that an operator says it was. Within the caller's transaction."""
    query = "SELECT image, camera, part, good IS NOT 0, vessel FROM close_ups WHERE passage = ? ORDER BY time, rowid"
    shots = [*map(_StoredShot._make, database.execute(query, (event.passage,)))]
    fit = [] if "convoy" in event.flags else [shot for shot in best_of(shots) if shot.good]
    database.executemany(
        "UPDATE close_ups SET vessel = ? WHERE image = ?",
        ((event.identity.vessel, shot.image) for shot in [shot for shot in shots if shot.vessel] or fit),
    )


def stored_signs(vector: bytes) -> bytes:
    return signs(np.frombuffer(vector, _HALF))


def insert_vector(database: sqlite3.Connection, image: str, model: str, vector: Array) -> None:
    """Within the caller's transaction. A picture that has been deleted meanwhile gets none."""
    stored = vector.astype(_HALF).tobytes()
    database.execute(
        "REPLACE INTO vectors SELECT image, ?, ?, ? FROM close_ups WHERE image = ?",
        (model, stored_signs(stored), stored, image),
    )


class StoredGallery:
    def __init__(self, database: sqlite3.Connection, model: str) -> None:
        self._database, self._model = database, model

    def vessels(self) -> list[str]:
        return [vessel for (vessel,) in self._database.execute("SELECT id FROM vessels ORDER BY rowid")]

    def owners(self, images: Sequence[str]) -> list[str]:
        """The vessels that they are filed under now."""
        query = "SELECT DISTINCT vessel FROM json_each(?) CROSS JOIN close_ups ON image = value WHERE vessel NOT NULL"
        return [vessel for (vessel,) in self._database.execute(query, (json.dumps(images),))]

    def searched(self, vessel: str) -> list[Filed]:
        """Its latest pictures, newest first. Only indexes are read, never a vector."""
        rows = self._database.execute(
            "SELECT close_ups.image, passage, signs FROM close_ups LEFT JOIN vectors INDEXED BY signs_by_image "
            "ON vectors.image = close_ups.image AND model = ? WHERE vessel = ? ORDER BY time DESC LIMIT ?",
            (self._model, vessel, PICTURES_PER_VESSEL),
        )
        return list(map(Filed._make, rows))

    def vectors(self, images: Sequence[str]) -> Array:
        """Images × width, in half precision."""
        rows = self._database.execute(
            "SELECT vector FROM json_each(?) CROSS JOIN vectors ON image = value AND model = ?",
            (json.dumps(images), self._model),
        )
        return np.frombuffer(b"".join(vector for (vector,) in rows), _HALF).reshape(len(images), -1)

    def save(self, vectors: Mapping[str, Array]) -> None:
        """By image. Other models' vectors stay."""
        with self._database:
            for image, vector in vectors.items():
                insert_vector(self._database, image, self._model, vector)
