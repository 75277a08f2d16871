"""The Set-up view's work: the water, the zones and the pose, between the site file and the running station."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Point, Site
from riverlens.core.site_file import load_site, update_site, why_read_only
from riverlens.daemon.alignment_state import AlignmentState
from riverlens.daemon.calibrate import by_landmarks
from riverlens.daemon.station import Station
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.landmarks import Landmark
from riverlens.web.attendant import LandmarkFit, Mark, PoseKey, Settings, SettingsChange, StaleError

_POSE_KEYS: tuple[PoseKey, ...] = get_args(PoseKey)
_CAMERA_KEYS = {*_POSE_KEYS, "principal_point", "delay_s", "water"}
_DECIMALS = 4
"""Of a fraction of the picture: under half a pixel at 4K."""


class SiteSettings:
    """It reads the file each time, so that what was edited by hand is shown, and not overwritten unseen."""

    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self._path, self._environment = path, environment

    def read(self, calibration: Calibration | None, alignment: AlignmentState) -> Settings:
        """Return the settings with each shape where it now lies in the picture."""
        site = alignment.align_site(self._load())
        camera, optics = site.global_camera, calibration.camera.optics if calibration else None
        learned = calibration if calibration and calibration.ships else None
        return Settings(
            revision=_revision(site),
            water=camera.water,
            zones=site.zones,
            pose={key: getattr(camera, key) for key in _POSE_KEYS},
            read_only=why_read_only(self._path),
            bearing_error_deg=round(learned.bearing_error_deg, 2) if learned else None,
            learned_pose=learned.camera.keys() if learned else None,
            horizon=np.divide(optics.horizon_rows(), optics.height).tolist() if optics else None,
        )

    def change(self, change: SettingsChange, station: Station) -> None:
        """On the station's thread. The file's other keys take effect at the next start."""
        site, given = self._load(), change.model_fields_set
        shown = station.aligner.state.align_site(site)
        if change.revision != _revision(shown):
            raise StaleError(
                "The site file has changed since this page read it, or the camera has moved. "
                "Reload the page, and edit it again."
            )
        camera = site.global_camera
        values: dict[str, object] = {
            key: change.pose[key] for key in _POSE_KEYS if change.pose.get(key) not in (None, getattr(camera, key))
        }
        if "water" in given and change.water != shown.global_camera.water:
            values["water"] = change.water and _rounded(change.water)
        # A zone that was not edited keeps its points in the file, and with them the picture that it was drawn on.
        drawn_points = {tuple(moved.points): zone.points for moved, zone in zip(shown.zones, site.zones, strict=True)}
        zones = [
            zone.model_dump(exclude_defaults=True)
            | {"points": [list(point) for point in drawn_points.get(tuple(zone.points), ())] or _rounded(zone.points)}
            for zone in change.zones
        ]
        update_site(self._path, "global_camera", values, zones if "zones" in given else None)
        saved, running = self._load(), station.site
        camera = running.global_camera.model_copy(
            update={key: getattr(saved.global_camera, key) for key in _CAMERA_KEYS}
        )
        station.reconfigure(running.model_copy(update={"global_camera": camera, "zones": saved.zones}))

    def fit(self, marks: list[Mark], size: tuple[int, int]) -> LandmarkFit:
        clicked = np.array([mark.point for mark in marks]).reshape(-1, 2) * size
        landmarks = [
            Landmark(x, y, mark.latitude, mark.longitude, mark.height_m)
            for (x, y), mark in zip(clicked.tolist(), marks, strict=True)
        ]
        result, shown = by_landmarks(
            self._load(), landmarks, size, "The fit", lambda index, why: RiverlensError(f"Landmark {index + 1}: {why}.")
        )
        return LandmarkFit(
            before=result.before,
            after=result.after,
            errors=result.errors,
            bearing_error_deg=result.bearing_error_deg,
            shown_at=(shown / size).round(_DECIMALS).tolist(),
            misses_px=np.hypot(*(shown - clicked).T).round(1).tolist(),
        )

    def _load(self) -> Site:
        return load_site(self._path, self._environment)


def _revision(site: Site) -> str:
    edited = site.model_dump_json(include={"global_camera": _CAMERA_KEYS, "zones": True})
    return hashlib.sha256(edited.encode()).hexdigest()[:16]


def _rounded(points: list[Point]) -> list[list[float]]:
    return [[round(x, _DECIMALS), round(y, _DECIMALS)] for x, y in points]
