"""Saves frames whose ships are all accounted for, labelled in YOLO's form, to train the detector on."""

import math
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Box
from riverlens.daemon.view import View
from riverlens.tracking.linker import SURE
from riverlens.video.frames import Frame

_SHIPS_EVERY_S, _EMPTY_EVERY_S, _TRY_EVERY_S = 30.0, 900.0, 5.0
_MISSED_S = 5.0
"""A linked ship that the detector has missed for up to this long is labelled where AIS has it."""
_QUIET_S = 60.0
"""A frame counts as empty when nothing has moved for this long. Its still boxes are then quays and the like."""


class Examples:
    def __init__(self, folder: Path, most: int) -> None:
        self._images, self._labels, self._most = folder / "images", folder / "labels", most
        self._saved = self._tried = -math.inf
        self._busy: float | None = None

    def offer(self, frame: Frame, view: View) -> None:
        time, presences = frame.time, view.roster.presences
        if self._busy is None or any(item.proven or not item.course.stopped for item in presences):
            self._busy = time
        if abs(time - self._tried) < _TRY_EVERY_S or not view.trusted or view.visibility != "clear":
            return
        self._tried, ships = time, [item for item in presences if item.proven]
        moves = any(not item.course.stopped for item in ships)
        if abs(time - self._saved) < (_SHIPS_EVERY_S if moves else _EMPTY_EVERY_S) or (
            not ships and time - self._busy < _QUIET_S
        ):
            return
        tracks = {item.track for item in ships}
        sure = all(item.confidence >= SURE and item.linked_s and item.unseen_s <= _MISSED_S for item in ships)
        # Anything else that moves, or is new, may be a ship without AIS.
        clear = all(not track.crowded if track in tracks else track.anchored for track in view.tracker.tracks)
        if sure and clear and view.ais_ships(time) <= {item.mmsi for item in ships}:
            self._saved = time
            self._save(frame, view.water.rows, [item.box for item in ships if item.box.area])

    def _save(self, frame: Frame, rows: slice, boxes: list[Box]) -> None:
        strip, name = frame.image[rows], f"{datetime.fromtimestamp(frame.time, UTC):%Y%m%dT%H%M%SZ}"
        height, width = strip.shape[:2]
        lines = []
        for box in boxes:
            box = box._replace(top=box.top - rows.start, bottom=box.bottom - rows.start).clipped(width, height)
            shares = np.divide((*box.centre, box.width, box.height), (width, height) * 2)
            lines.append("0 {:.5f} {:.5f} {:.5f} {:.5f}\n".format(*shares))
        for folder in self._images, self._labels:
            folder.mkdir(parents=True, exist_ok=True)
        # A picture with no label would read as an empty river, so the label comes first and goes last.
        (self._labels / f"{name}.txt").write_text("".join(lines))
        (draft := self._images / ".draft").write_bytes(cv2.imencode(".jpg", strip)[1].tobytes())
        draft.replace(self._images / f"{name}.jpg")
        for old in sorted(self._images.glob("????????T??????Z.jpg"))[: -self._most]:
            old.unlink()
            (self._labels / f"{old.stem}.txt").unlink(missing_ok=True)
