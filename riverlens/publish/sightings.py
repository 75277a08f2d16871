"""What goes to a hub. A sighting is stored as a stub, and gets its vectors and picture only as it is sent."""

import sqlite3
from base64 import b64encode
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.fleet import MOST_VECTORS, Progress, Sighting, pack
from riverlens.store.database import recall
from riverlens.store.looks import looks_of
from riverlens.store.outbox import Outbox, Pending
from riverlens.store.store import IMAGES

ANSWERED = "answered"
"""The store's key for `Progress.answered`."""

_VECTORS_BYTES, _JPEG_BYTES = 30_000, 15_000
"""As JSON and as a file. In Base64 they come to 50 kB, which leaves a passage's events room within 60."""
_LONG_SIDE_PX, _SHRINK = 480, 0.8
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 75]


def payload_of(item: Pending, database: sqlite3.Connection, store_folder: Path) -> str:
    """So pictures that have been deleted or pruned meanwhile are never sent."""
    if item.topic != Sighting.topic:
        return item.payload
    stub = Sighting.model_validate_json(item.payload)
    if not (looks := stub.model and looks_of(database, stub.passage, filed_only=stub.teaches)):
        return item.payload
    vectors = pack(looks.vectors[:MOST_VECTORS])
    filling = {
        "model": looks.model,
        "vectors": vectors[: _VECTORS_BYTES // len(vectors[0])],
        "crop_kind": looks.crop_kind,
        "jpeg": _small_picture(store_folder / IMAGES / looks.image),
    }
    return stub.model_copy(update=filling).to_json()


def progress(outbox: Outbox) -> Progress:
    seqs = {topic: max(seq, 0) for topic, seq in outbox.bookmarks().items()}  # a restored store's old ones are below
    store, answered = recall(outbox.database, "store"), recall(outbox.database, ANSWERED)
    return Progress.model_validate({"store": store or "", "seqs": seqs, "answered": answered or 0})


def _small_picture(path: Path) -> str | None:
    """None if the file is missing or damaged."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        return None
    if image is None:
        return None
    scale = min(1.0, _LONG_SIDE_PX / max(image.shape[:2]))
    while True:
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        jpeg = cv2.imencode(".jpg", cv2.resize(image, size, interpolation=cv2.INTER_AREA), _JPEG)[1].tobytes()
        if len(jpeg) <= _JPEG_BYTES:
            return b64encode(jpeg).decode()
        scale *= _SHRINK
