"""The pictures and vectors that a passage would be recognised by elsewhere."""

import sqlite3
from typing import NamedTuple

from riverlens.core.boxes import Array
from riverlens.core.fleet import CropKind
from riverlens.store.gallery import StoredGallery, best_of, get_crop_kind
from riverlens.store.words import StoredWords


class Looks(NamedTuple):
    model: str
    vectors: list[Array]
    image: str
    crop_kind: CropKind


class _Shot(NamedTuple):
    image: str
    camera: str
    part: str
    good: bool
    filed: bool
    model: str


def looks_of(database: sqlite3.Connection, passage: str, filed_only: bool) -> Looks | None:
    """By the model that embedded it last. None if it has no pictures, is retracted, or its vessel is deleted."""
    rows = database.execute(
        "SELECT image, camera, part, good IS NOT 0, vessel NOT NULL, model FROM close_ups JOIN vectors USING (image) "
        "WHERE passage = ? ORDER BY vectors.rowid",
        (passage,),
    )
    shots = [shot for shot in map(_Shot._make, rows) if shot.filed or not filed_only]
    if not shots or StoredWords(database).said([passage])[0].word.mutes:
        return None
    best = best_of([shot for shot in shots if shot.model == shots[-1].model])
    images = [shot.image for shot in best]
    return Looks(
        best[0].model, [*StoredGallery(database, best[0].model).vectors(images)], images[0], get_crop_kind(best)
    )
