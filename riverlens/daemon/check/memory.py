"""The store, and what it holds of the camera's pose and the head's mapping. Nothing is written."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.daemon import lessons
from riverlens.daemon.alignment_state import recall_alignment
from riverlens.daemon.check.findings import Finding, counted, failure, judged
from riverlens.daemon.head_memory import recall_mapping
from riverlens.ptz.mapping import HeadMapping
from riverlens.store.store import existing_store
from riverlens.tracking.calibration import Calibration, Lessons
from riverlens.tracking.camera import Camera
from riverlens.tracking.water import find_water_error

_ANY_SIZE = 1920, 1080
"""With no picture and no ship seen yet, the size makes no difference."""
_UNCHECKED_FIX = "Ships with AIS will check it as they pass the running station. Until then none is called silent."


@dataclass(frozen=True)
class Memory:
    finding: Finding
    lessons: Lessons = field(default_factory=Lessons)
    picture_size: tuple[int, int] | None = None
    mapping: HeadMapping | None = None
    last_alive: float | None = None
    alignment_metadata: dict[str, Any] = field(default_factory=dict)

    def calibration(self, site: Site, size: tuple[int, int] | None) -> Calibration | None:
        """The best that is known of the camera; None if the site file lacks a part of the pose."""
        camera = Camera.of(site.global_camera, size or self.picture_size or _ANY_SIZE)
        return Calibration(camera, self.lessons) if camera else None


def read_memory(site: Site) -> Memory:
    try:
        with existing_store(site.station.data_dir) as store:
            if store is None:
                return Memory(Finding("store", "skipped", "there is none yet; the station makes it when it first runs"))
            (passages,) = store.database.execute("SELECT count(*) FROM passages").fetchone()
            unsent = f", with {counted(store.outbox.depth(), 'event')} waiting for the broker" if site.mqtt else ""
            return Memory(
                Finding("store", "ok", f"it opens and holds {counted(passages, 'passage')}{unsent}"),
                lessons.recall(site, store),
                lessons.picture_size(store),
                recall_mapping(site, store.recall, _ANY_SIZE),
                (store.recall("alive") or {}).get("time"),
                recall_alignment(store.recall),
            )
    except (RiverlensError, sqlite3.Error, OSError) as error:
        return Memory(failure("store", error, "Check the disk and station.data_dir, or restore a backup."))


def check_pose(site: Site, calibration: Calibration | None) -> Finding:
    optics = calibration.camera.optics if calibration else site.global_camera.optics(*_ANY_SIZE)
    if water_error := find_water_error(site.global_camera.water, optics):
        return Finding("pose", "failed", water_error, "Correct the site file, and check the picture.")
    if calibration is None:
        found = f"global_camera lacks {', '.join(site.global_camera.missing_pose_keys)}, so AIS will name no ship"
        return Finding("pose", "warning", found, "Add them; a phone's GPS and compass will do.")
    found = calibration.summary()
    if calibration.ships:
        found += "; heading {heading_deg}°, pitch {pitch_deg}°, view {hfov_deg}° wide".format(
            **calibration.camera.keys()
        )
    return judged("pose", found, [(not calibration.trusted, "not trusted yet", _UNCHECKED_FIX)])


def check_mapping(site: Site, mapping: HeadMapping | None) -> Finding:
    if mapping and mapping.measured:
        return Finding("ptz_mapping", "ok", f"measured at {mapping.measured}, good to {mapping.error_deg:.2f}°")
    if recall_mapping(site, lambda key: None, _ANY_SIZE):
        return Finding("ptz_mapping", "ok", "taken from the site file; `riverlens calibrate` would measure it")
    fix = "The station finds it by itself when it runs, or `riverlens calibrate` does."
    return Finding("ptz_mapping", "warning", "the head has not been calibrated", fix)
