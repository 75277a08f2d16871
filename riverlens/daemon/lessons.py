"""Keeps what ships have taught about the camera across restarts."""

from dataclasses import asdict
from typing import Any

from riverlens.core.site import POSE_KEYS, Site
from riverlens.store.store import Store
from riverlens.tracking.calibration import Calibration, Lessons

KEY = "calibration"
_CAMERA_KEYS = {*POSE_KEYS, "vfov_deg", "roll_deg", "principal_point", "distortion", "delay_s"}
_SAME_CAMERA = {"latitude": 1e-4, "longitude": 2e-4, "heading_deg": 1.0, "pitch_deg": 1.0, "hfov_deg": 2.0}
"""A site file that is edited to within this of what was learned, as by `calibrate`, is of the same camera."""


def keep(site: Site, store: Store, calibration: Calibration) -> None:
    optics = calibration.camera.optics
    about = {"given": _given(site), "learned": calibration.camera.keys(), "size": (optics.width, optics.height)}
    store.remember(KEY, about | asdict(calibration.lessons))


def recall(site: Site, store: Store) -> Lessons:
    """What ships showed about one camera says nothing about another, so most edits of the pose start afresh."""
    stored, given, pose = store.recall(KEY), _given(site), site.global_camera.pose
    if stored is None or pose is None:
        return Lessons()
    lessons = Lessons.from_json(stored)
    if stored["given"] == given:
        return lessons
    if all(abs((stored["learned"][key] - given[key] + 180) % 360 - 180) <= most for key, most in _SAME_CAMERA.items()):
        offset = pose.to_plane(stored["given"]["latitude"], stored["given"]["longitude"])
        return Lessons(witnesses=tuple(witness.shifted(offset) for witness in lessons.witnesses))
    return Lessons()


def picture_size(store: Store) -> tuple[int, int] | None:
    return (stored := store.recall(KEY)) and tuple(stored["size"])


def _given(site: Site) -> dict[str, Any]:
    return site.global_camera.model_dump(mode="json", include=_CAMERA_KEYS)
