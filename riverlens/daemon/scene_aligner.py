"""Measures moves of the global camera, from the scenery or else from ships, so that the site's shapes follow them."""

import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.core.site import Site
from riverlens.daemon.alignment_state import REFERENCES_KEY, AlignmentState
from riverlens.daemon.scene_references import SceneReferences, find_scenery_features
from riverlens.ptz.features import Features
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.camera_move import compute_move_between, measure_displacement
from riverlens.video.frames import Frame

log = logging.getLogger(__name__)

_CHECK_INTERVAL_S = 60.0
"""A check takes about 50 ms."""
_RECHECK_INTERVAL_S = 3.0
"""After a disturbance, and between the two measurements that confirm a move."""
_MAX_RECHECK_COUNT = 5
_MIN_DISPLACEMENT = 0.005
"""Of the picture's width. A pole sways by less, and no-look zones have as large a margin."""
_REPEAT_TOLERANCE = 0.002
"""Of the picture's width, between two measurements of a camera that has come to rest."""
_MIN_WITNESS_DELAY_S = 60.0
"""A ship that left sooner after a disturbance may have been seen mostly before it."""
_MAX_UNVERIFIED_S = 24 * 3600.0
"""By then the scenery has been seen in every light."""


class CameraMove(NamedTuple):
    homography: Array
    """From the picture before to the picture after, in fractions."""
    noticed_at: float
    is_pose_outdated: bool
    """The calibration does not know of it yet."""


class SceneAligner:
    def __init__(self, site: Site, recall: Callable[[str], Any]) -> None:
        self.state = AlignmentState.load(recall)
        self.references = SceneReferences(recall(REFERENCES_KEY) or [])
        self.is_verified = False
        """Whether the shapes are known to lie right. The camera may have moved while the station was off."""
        self.move_count = 0
        self._was_ever_verified = False
        self._unverified_since: float | None = None
        self._checked_at = -math.inf
        self._recheck_count = _MAX_RECHECK_COUNT
        self._previous_features: Features | None = None
        self._unconfirmed_move: Array | None = None
        self.configure(site)

    def configure(self, site: Site) -> None:
        """Take up `site`, whose new shapes were drawn on the present picture."""
        self._site = site
        self._recheck_count = _MAX_RECHECK_COUNT
        self._set_state(self.state)

    def notice_disturbance(self, time: float, has_moved: bool = False) -> None:
        """Distrust the alignment until it is measured again. `has_moved` says that the camera surely has."""
        self._distrust(time)
        self._recheck_count = _MAX_RECHECK_COUNT
        if has_moved:
            self._unverified_since = time
            self._set_state(self.state.model_copy(update={"is_lost": True}))

    def update(self, frame: Frame, ship_boxes: list[Box], calibration: Calibration | None) -> CameraMove | None:
        """Check the alignment if that is due, and return the move that it has confirmed, if any."""
        interval_s = _RECHECK_INTERVAL_S if self._recheck_count else _CHECK_INTERVAL_S
        if abs(frame.time - self._checked_at) < interval_s:
            return None
        self._checked_at = frame.time
        self._recheck_count = max(self._recheck_count - 1, 0)
        earlier = self._previous_features
        current = self._previous_features = find_scenery_features(frame.image, ship_boxes)
        aspect_ratio = frame.size[0] / frame.size[1]
        unconfirmed_move = self._unconfirmed_move
        self._unconfirmed_move = None

        error = 0.0
        is_pose_outdated = False
        move = self.references.measure_move(current, np.array(self.state.base_to_picture))
        if move is None:
            move, error = self._measure_without_scenery(frame.time, calibration)
        elif measure_displacement(move, aspect_ratio) > _MIN_DISPLACEMENT:
            if not _is_repeated(move, unconfirmed_move, aspect_ratio):
                self._unconfirmed_move = move
                self._recheck_count = max(self._recheck_count, 1)
                move = None
            # A pose that no ship has confirmed may have been corrected by hand while the station was off.
            is_pose_outdated = not self.state.is_lost and (
                self._was_ever_verified or bool(calibration and calibration.ships)
            )
        if move is None:
            self._distrust(frame.time)
            return None

        base_to_current = move @ self.state.base_to_picture
        has_moved = measure_displacement(move, aspect_ratio) > _MIN_DISPLACEMENT
        if has_moved:
            log.warning("The global camera has moved. The water, zones and count lines have been moved with the scene.")
            self.move_count += 1
        state = self.state.apply_move(move, error) if has_moved else self.state.model_copy(update={"is_lost": False})
        if calibration and calibration.trusted and not (has_moved and is_pose_outdated):
            state = state.model_copy(update={"camera": calibration.camera})
        if earlier:
            self.references.add_if_needed(earlier, current, base_to_current)
            self._recheck_count = 0
        self.is_verified = self._was_ever_verified = True
        noticed_at = self._unverified_since or frame.time
        self._unverified_since = None
        self._set_state(state)
        return CameraMove(move, noticed_at, is_pose_outdated) if has_moved else None

    @property
    def error_message(self) -> str | None:
        """What an operator must mend, if anything."""
        if self.state.is_lost and not self.is_verified:
            return "the camera has moved, and the water, zones and count lines have not been located again"
        if lost_names := {line.name for line in self._site.lines} - {line.name for line in self.site.lines}:
            return f"the camera has moved, and count line {', '.join(sorted(lost_names))} has left the picture"
        return None

    def _measure_without_scenery(self, time: float, calibration: Calibration | None) -> tuple[Array | None, float]:
        """Return the move and its error in widths of the picture; the move is None while it is unknown."""
        state = self.state
        if not (self.references or state.is_lost):
            return np.eye(3), 0.0
        since = time if self._unverified_since is None else self._unverified_since
        if state.camera and calibration and calibration.trusted and not calibration.lessons.objectors:
            optics = calibration.camera.optics
            if calibration.lessons.witnesses[-1].time > since + _MIN_WITNESS_DELAY_S:
                error = 2 * math.radians(calibration.bearing_error_deg) * float(optics.focal_px[0]) / optics.width
                return compute_move_between(state.camera, calibration.camera), error
        is_redrawn = state.has_new_shape(self._site) and not state.has_anchored_no_look_zone(self._site)
        has_no_look_zone = any(zone.kind == "no_look" for zone in self._site.zones)
        if is_redrawn or (time - since > _MAX_UNVERIFIED_S and not has_no_look_zone):
            log.warning("The global camera's scenery is not recognised. The present picture is the new reference.")
            self.references.clear()
            self.move_count += 1
            self._recheck_count = _MAX_RECHECK_COUNT
            self.state = state.model_copy(update={"camera": None})
            return np.eye(3), 0.0
        return None, 0.0

    def _distrust(self, time: float) -> None:
        if self._unverified_since is None:
            self._unverified_since = time
            self.is_verified = False
            self._set_state(self.state)

    def _set_state(self, state: AlignmentState) -> None:
        state = state.model_copy(update={"is_verified": self.is_verified})
        self.state = state.anchor_shapes(self._site) if self.is_verified else state
        self.site = self.state.align_site(self._site)
        """The site, with its shapes where they lie in the present picture."""


def align_to_frame(site: Site, recall: Callable[[str], Any], frame: Frame) -> SceneAligner:
    """Return an aligner that has measured the one `frame`, for commands that change nothing in the store."""
    aligner = SceneAligner(site, recall)
    for time in 0.0, _RECHECK_INTERVAL_S:
        aligner.update(Frame(time, lambda: frame.image), [], None)
    return aligner


def _is_repeated(move: Array, earlier_move: Array | None, aspect_ratio: float) -> bool:
    if earlier_move is None:
        return False
    return measure_displacement(move @ np.linalg.inv(earlier_move), aspect_ratio) < _REPEAT_TOLERANCE
