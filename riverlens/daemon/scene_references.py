"""Remembers the features of the global camera's fixed scenery, and finds them again in a later picture."""

import base64
from typing import Any

import numpy as np

from riverlens.core.boxes import Array, Box, Image
from riverlens.ptz.features import TEXT_MARGIN, Features, features, match, match_descriptors
from riverlens.tracking.camera_move import fit_camera_move, measure_distances, transform_points

_SEARCH_WIDTH = 640
_MIN_MATCH_COUNT = 12
_AMPLE_MATCH_COUNT = 40
"""With fewer matches the light or the season has changed, and the scenery is remembered again."""
_MIN_SPREAD = 0.3
"""Of the picture's width. One hull or one caption covers less."""
_MATCH_TOLERANCE = 0.004
"""Of the picture's width: feature noise, and lens distortion that a homography does not model."""
_STILL_TOLERANCE = 0.001
"""Of the picture's width. Ripples, clouds and ships move by more between two pictures."""
_MIN_STILL_FRACTION = 1 / 3
"""Of the matches that agree on a move. If so many stand still, it is a ship or the clouds that moved."""
_MAX_FEATURE_COUNT = 300
_MAX_REFERENCE_COUNT = 6


def find_scenery_features(image: Image, ship_boxes: list[Box]) -> Features:
    """Return the features of `image` that are outside its captions and `ship_boxes`, in its pixels."""
    found = features(image, _SEARCH_WIDTH, TEXT_MARGIN)
    is_scenery = np.ones(len(found.points), bool)
    for box in ship_boxes:
        grown = box.grown(0.1)
        is_scenery &= ((found.points < grown[:2]) | (found.points > grown[2:])).any(1)
    return found.where(is_scenery)


class SceneReferences:
    """Sets of features in several lights. Points are in fractions of the base picture: the first one seen."""

    def __init__(self, stored: list[dict[str, Any]]) -> None:
        self._references = [
            (np.array(item["points"]), np.frombuffer(base64.b64decode(item["descriptors"]), np.uint8).reshape(-1, 128))
            for item in stored
        ]
        self.revision = 0
        """Increases with each change."""
        self._needs_reference = True

    def __bool__(self) -> bool:
        return bool(self._references)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"points": points.round(5).tolist(), "descriptors": base64.b64encode(descriptors.tobytes()).decode()}
            for points, descriptors in self._references
        ]

    def clear(self) -> None:
        self._references.clear()
        self._needs_reference = True
        self.revision += 1

    def measure_move(self, current: Features, base_to_picture: Array) -> Array | None:
        """Return the homography from the picture that `base_to_picture` describes to `current`; None if unknown."""
        best_move = None
        best_count = 0
        for points, descriptors in self._references:
            pixels = transform_points(base_to_picture, points) * current.size
            move, match_count = _register(Features(pixels, descriptors.astype(np.float32), current.size), current)
            if match_count > best_count:
                best_move = move
                best_count = match_count
            if match_count >= min(_AMPLE_MATCH_COUNT, len(points) / 2):
                self._needs_reference = False
                return best_move
        self._needs_reference = True
        return best_move

    def add_if_needed(self, earlier: Features, current: Features, base_to_current: Array) -> None:
        """Remember the features that stood still from `earlier` to `current`, if the last match was poor."""
        if not self._needs_reference or earlier.size != current.size:
            return
        indices, earlier_indices = match_descriptors(current, earlier)
        distances_px = np.hypot(*(current.points[indices] - earlier.points[earlier_indices]).T)
        still = indices[distances_px < _STILL_TOLERANCE * current.size[0]]
        still = still[:: len(still) // _MAX_FEATURE_COUNT + 1]
        if _count_if_spread(current.points[still] / current.size) < 2 * _MIN_MATCH_COUNT:
            return
        points = transform_points(np.linalg.inv(base_to_current), current.points[still] / current.size)
        self._references.append((points, current.descriptors[still].astype(np.uint8)))
        # The first reference stays, since each later one inherits the error of a match.
        del self._references[1 : -(_MAX_REFERENCE_COUNT - 1)]
        self._needs_reference = False
        self.revision += 1


def _register(reference: Features, current: Features) -> tuple[Array | None, int]:
    """Return the homography from `reference` to `current`, and the number of matches that support it."""
    size = current.size
    aspect_ratio = size[0] / size[1]
    reference_indices, current_indices = match_descriptors(reference, current)
    before = reference.points[reference_indices] / size
    after = current.points[current_indices] / size

    def select_inliers(homography: Array, tolerance: float) -> Array:
        return measure_distances(transform_points(homography, before), after, aspect_ratio) < tolerance

    if (rough := match(reference, current)) is None:
        return None, 0
    inliers = select_inliers(fit_camera_move(rough.first / size, rough.second / size, aspect_ratio), _MATCH_TOLERANCE)
    still = select_inliers(np.eye(3), _MATCH_TOLERANCE)
    if _count_if_spread(before[still]) >= _MIN_STILL_FRACTION * inliers.sum():
        inliers = still
    if not (match_count := _count_if_spread(before[inliers])):
        return None, 0
    return fit_camera_move(before[inliers], after[inliers], aspect_ratio), match_count


def _count_if_spread(points: Array) -> int:
    """Return the number of `points`, or 0 if they are too few or too close together to locate a picture."""
    is_enough = len(points) >= _MIN_MATCH_COUNT and np.ptp(np.percentile(points[:, 0], (5, 95))) >= _MIN_SPREAD
    return len(points) if is_enough else 0
