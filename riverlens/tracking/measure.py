"""Where a ship is, how it moves and how long it is: from AIS when it is linked, else from its waterline.

The errors of speed and length have two parts: the pose's, propagated from the calibration's covariance, and the box's.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.core.events import Motion
from riverlens.core.geometry import KNOT_M_S, bearing_of
from riverlens.core.measurement import Measurement, combine_measurements
from riverlens.tracking.box_filter import BOTTOM, detector_error_px
from riverlens.tracking.calibration import PERTURBATION_SCALE, Calibration
from riverlens.tracking.camera import Camera
from riverlens.tracking.expected import Expected
from riverlens.tracking.fleet import GPS_ERROR_M, UNDER_WAY_M_S
from riverlens.tracking.presence import Presence
from riverlens.tracking.track import Track, since, trend

_WORST_RANGE_ERROR = 0.2
"""Range from the waterline is given only when it is good to this share."""
_LEAST_ASPECT_DEG = 35.0
"""A hull seen more nearly end-on than this does not show its length."""
_BEAM_SHARE = 0.08
"""Of the length, less what a pointed bow hides."""
_LEAST_SPAN_S = 5.0
_SPAN_S = 30.0
_BOX_WIDTH_RELATIVE_ERROR = 0.03
"""A detector's box is too wide or too narrow by about this fraction throughout a passage."""
_WATERLINE_OFFSET_M = 5.0
"""From the near side of a hull, which the bottom of its box shows, to its centre line."""
_SCATTER_CORRELATION_FACTOR = 2.0
"""Successive box edges are correlated, so a fitted rate is less certain than its residuals imply."""
_POSE_ERROR_INTERVAL_S = 5.0
"""Propagating the covariance measures the ship nine more times, and its result changes slowly."""
_LENGTH_SAMPLE_COUNT = 200
_SPAN_SAMPLE_COUNT = 20
_SPAN_MARGIN_SIGMAS = 2.0
"""A span flags a convoy, so it is reduced by this many standard deviations."""


class _Solution(NamedTuple):
    """A ship as one camera model places it. Vectors are east and north."""

    position_m: Array
    velocity_m_s: Array
    span_m: float
    """The length of its part in the image; NaN if this frame does not show it."""
    velocity_noise_m_s: float = 0.0


@dataclass(frozen=True)
class _Observation:
    """What one frame gives of a ship, independently of the camera model."""

    ais_ship: Expected | None
    end_sightings: list[Array]
    """Without `ais_ship`: for each end of the hull, rows of time, column and bottom row."""
    timestamp: float
    box: Box | None
    """None unless the ship was detected in this frame, clear of others."""

    def solve(self, camera: Camera) -> _Solution:
        if self.ais_ship:
            position_m, velocity_m_s, noise_m_s = self.ais_ship.antenna, self.ais_ship.velocity, 0.0
        else:
            position_m, velocity_m_s, noise_m_s = self._fit_waterline(camera)
        span_m = math.nan
        if (box := self.box) and math.hypot(*velocity_m_s) > UNDER_WAY_M_S:
            sides_deg = camera.optics.direction([(box.left, box.bottom), (box.right, box.bottom)])[0]
            course_deg = float(bearing_of(velocity_m_s))
            span_m = _compute_span_m(sides_deg + camera.pose.heading_deg, position_m - camera.place_m, course_deg)
        return _Solution(position_m, velocity_m_s, span_m, noise_m_s)

    def _fit_waterline(self, camera: Camera) -> tuple[Array, Array, float]:
        """Return the position, the velocity, and the standard error of the speed."""
        paths = [(end[:, 0], camera.on_water(end[:, 1:3])) for end in self.end_sightings]
        end_velocities = np.array([[trend(times, axis).rate for axis in points.T] for times, points in paths])
        velocity = end_velocities.mean(0)
        positions = [points.mean(0) + velocity * (self.timestamp - times.mean()) for times, points in paths]
        direction = velocity / max(math.hypot(*velocity), 1e-9)
        rate_errors = [
            trend(times, points @ direction).scatter / (times.std() * math.sqrt(len(times))) for times, points in paths
        ]
        end_disagreement = float(np.ptp(end_velocities @ direction)) / 2
        noise_m_s = math.hypot(_SCATTER_CORRELATION_FACTOR * float(np.mean(rate_errors)), end_disagreement)
        return np.mean(positions, 0), velocity, noise_m_s


class ShipMeasurer:
    """Accumulates the measurements of one passage."""

    def __init__(self) -> None:
        self.length_m: Measurement | None = None
        self._lengths_m = deque[Measurement](maxlen=_LENGTH_SAMPLE_COUNT)
        self._spans_m = deque[float](maxlen=_SPAN_SAMPLE_COUNT)
        self._pose_errors = (0.0, 0.0)
        self._pose_errors_key: tuple[Calibration, bool, bool, float] | None = None

    @property
    def longest_span_m(self) -> float | None:
        """A lower bound on the length that it has shown in each of the latest frames."""
        return min(self._spans_m) if len(self._spans_m) == _SPAN_SAMPLE_COUNT else None

    def update(self, presence: Presence, calibration: Calibration) -> Motion | None:
        """Return the ship's motion, without `direction`, or None if this frame gives none."""
        if (observation := _observe_ship(presence, calibration)) is None:
            return None
        solution = observation.solve(calibration.camera)
        speed_m_s = math.hypot(*solution.velocity_m_s)
        has_span = solution.span_m > 0
        speed_error_kn = None
        if has_span or not observation.ais_ship:
            speed_error_m_s, span_relative_error = self._get_pose_errors(observation, solution, calibration)
            range_error = _estimate_range_relative_error(presence, solution, calibration)
            if not observation.ais_ship:
                speed_error_m_s = math.hypot(speed_error_m_s, range_error * speed_m_s, solution.velocity_noise_m_s)
                speed_error_kn = math.ceil(100 * speed_error_m_s / KNOT_M_S) / 100
            if has_span:
                relative_error = math.hypot(span_relative_error, range_error, _BOX_WIDTH_RELATIVE_ERROR)
                self._add_span(Measurement(solution.span_m, relative_error * solution.span_m), presence.track)
        latitude, longitude = calibration.camera.pose.to_globe(solution.position_m)
        return Motion(
            latitude=round(latitude, 6),
            longitude=round(longitude, 6),
            speed_kn=round(speed_m_s / KNOT_M_S, 1),
            speed_error_kn=speed_error_kn,
            course_deg=round(float(bearing_of(solution.velocity_m_s)), 1) % 360 if speed_m_s > UNDER_WAY_M_S else None,
        )

    def _add_span(self, span_m: Measurement, track: Track | None) -> None:
        self._spans_m.append(span_m.value - _SPAN_MARGIN_SIGMAS * span_m.error)
        if track and track.whole:
            self._lengths_m.append(span_m)
            self.length_m = combine_measurements(self._lengths_m)

    def _get_pose_errors(
        self, observation: _Observation, solution: _Solution, calibration: Calibration
    ) -> tuple[float, float]:
        """Return the pose's share of the speed's error in m/s, and of the span's relative error."""
        period_index = observation.timestamp // _POSE_ERROR_INTERVAL_S
        key = calibration, observation.ais_ship is None, solution.span_m > 0, period_index
        if key != self._pose_errors_key:
            perturbed = [observation.solve(camera) for camera in calibration.perturbed_cameras]
            speed_m_s = math.hypot(*solution.velocity_m_s)
            changes = [
                (math.hypot(*item.velocity_m_s) - speed_m_s, item.span_m / solution.span_m - 1) for item in perturbed
            ]
            speed_error_m_s, span_error = np.sqrt(np.nansum(np.square(changes), 0)) / PERTURBATION_SCALE
            self._pose_errors, self._pose_errors_key = (float(speed_error_m_s), float(span_error)), key
        return self._pose_errors


def _observe_ship(presence: Presence, calibration: Calibration) -> _Observation | None:
    track = presence.track
    box = track.box if track and track.last_seen == presence.last_seen and not track.crowded else None
    if presence.expected:
        return _Observation(presence.expected, [], presence.last_seen, box)
    if not (track and track.whole):
        return None
    first = max(track.last_seen - _SPAN_S, *(end[0].time for end in track.ends))
    ends = [np.array(end[since(end, first) :]) for end in track.ends]
    if min(len(end) > 2 and np.ptp(end[:, 0]) for end in ends) < _LEAST_SPAN_S:
        return None
    optics = calibration.camera.optics
    error_deg = math.hypot(calibration.dip_error_deg, math.degrees(1 / optics.focal_px[1]))
    if -max(optics.direction(end[:, 1:3])[1].max() for end in ends) * _WORST_RANGE_ERROR < error_deg:
        return None
    return _Observation(None, ends, track.last_seen, box)


def _estimate_range_relative_error(presence: Presence, solution: _Solution, calibration: Calibration) -> float:
    """Return the relative error of the ship's range that an exact pose would leave."""
    camera = calibration.camera
    range_m = max(math.dist(solution.position_m, camera.place_m), 1.0)
    if presence.expected:
        return math.hypot(GPS_ERROR_M, _WATERLINE_OFFSET_M) / range_m
    row_error_m = detector_error_px(presence.box, BOTTOM) * range_m / camera.optics.focal_px[1]
    height_error_m = math.hypot(row_error_m, calibration.estimate_level_error_m(presence.last_seen))
    return math.hypot(height_error_m / camera.pose.height_m, _WATERLINE_OFFSET_M / range_m)


def _compute_span_m(bearings_deg: Array, point: Array, course_deg: float) -> float:
    """Return the length of the ship's line of travel between the rays through its two ends; NaN if it is end-on."""
    aspects = np.sin(np.radians(bearings_deg - course_deg))
    if abs(aspects).min() < math.sin(math.radians(_LEAST_ASPECT_DEG)):
        return math.nan
    along = np.sin(np.radians(bearing_of(point) - bearings_deg)) * math.hypot(*point) / aspects
    # Seen at an angle, the beam adds to that length.
    return float(np.ptp(along) / (1 + _BEAM_SHARE * np.sqrt(aspects**-2 - 1).mean()))
