"""Separates vessels from ripples and debris, which also cross the picture when they drift with the current."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from riverlens.core.boxes import Box
from riverlens.tracking.calibration import Calibration
from riverlens.tracking.track import Track
from riverlens.tracking.tracker import START_SCORE

_MIN_AREA_PX = 80.0
"""At the detector's resolution. A smaller box, such as 12 by 6 pixels, shows no shape that identifies a hull."""
_MIN_SMALL_BOX_SCORE = 0.4
"""Median detector score over a track's recent detections, so that a few confident frames prove nothing."""
_SMALL_BOX_HEIGHT_PX = 24.0
"""At the detector's resolution. A taller box, such as a hull in haze, needs only a median of `START_SCORE`."""
_LOWER_EDGE_FRACTION = 0.01
_MIN_CUT_HEIGHT_FRACTION = 0.03
"""Of the image's height. A box that ends within the first of the lower edge must be as tall as the second."""
_MIN_HEIGHT_M = 0.4
"""Half the height of a paddler in a kayak."""
_MIN_LENGTH_M = 2.0
_MIN_END_ON_HEIGHT_M = 0.7
"""A craft is as long as the first, or is seen end-on and as tall as the second."""
_DIP_ERROR_SIGMAS = 2.0
"""Size is computed at the far end of the range's uncertainty, so that a rough pose rejects no vessel."""


@dataclass(frozen=True)
class VesselFilter:
    calibration: Calibration | None
    """None without a pose, when sizes are judged in pixels alone."""
    detector_scale: float
    """Detector pixels per image pixel."""

    def is_vessel(self, track: Track) -> bool:
        """Return whether the recent detections of `track` have a vessel's size and detector score."""
        detections = track.recent_detections
        if not detections:
            return False
        is_small = track.box.height * self.detector_scale < _SMALL_BOX_HEIGHT_PX
        if statistics.median(item.score for item in detections) < (_MIN_SMALL_BOX_SCORE if is_small else START_SCORE):
            return False
        return 2 * sum(self._has_vessel_size(item.box, track.size[1]) for item in detections) > len(detections)

    def _has_vessel_size(self, box: Box, image_height: int) -> bool:
        is_cut = box.bottom > (1 - _LOWER_EDGE_FRACTION) * image_height
        if is_cut and box.height < _MIN_CUT_HEIGHT_FRACTION * image_height:
            return False
        if box.area * self.detector_scale**2 < _MIN_AREA_PX:
            return False
        pixel_m = self._compute_max_pixel_size_m(box)
        height_m = box.height * pixel_m
        return height_m >= _MIN_END_ON_HEIGHT_M or (height_m >= _MIN_HEIGHT_M and box.width * pixel_m >= _MIN_LENGTH_M)

    def _compute_max_pixel_size_m(self, box: Box) -> float:
        """Return the largest size that a pixel can have at the waterline of `box`."""
        if self.calibration is None:
            return math.inf
        camera = self.calibration.camera
        elevation_deg = float(camera.optics.direction(np.array(box.foot))[1])
        dip_deg = -elevation_deg - _DIP_ERROR_SIGMAS * self.calibration.dip_error_deg
        if dip_deg <= 0:
            return math.inf
        return camera.pose.height_m / math.sin(math.radians(dip_deg)) / float(camera.optics.focal_px[0])
