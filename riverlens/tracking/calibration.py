"""The camera's pose, lens and delay, learned from the ships that it has seen and AIS has placed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from riverlens.core.boxes import Array, Box
from riverlens.core.clock import iso
from riverlens.tracking.box_filter import BOTTOM, LEFT, detector_error_px
from riverlens.tracking.camera import Camera, Change
from riverlens.tracking.fitting import ROUGH, Fit, fit, pixel_errors
from riverlens.tracking.fleet import GPS_ERROR_M, LONGEST_PUSHER_M, Fleet
from riverlens.tracking.track import Track

SHIPS_KEPT = 30
PERTURBATION_SCALE = 0.01
"""In standard deviations: small enough that a measurement changes linearly with the camera."""
_SHIPS_TO_TRUST, _TRUSTED_DEG = 2, 2.0
_USEFUL_DEG = 3.0
"""A fit that is vaguer than this is set aside until more ships have passed."""
_SAME_PASSAGE_S = 600.0
_SAMPLES = 8
"""Of each end of each ship."""
_GPS_BIAS_M, _PATH_NOISE_M = 3.0, 1.0
_DECLARED_ERROR_M, _UNDECLARED_ERRORS_M, _BARGES_ERROR_M = 2.5, (35.0, 20.0), 60.0
"""Of the distances from the antenna to bow and stern."""
_LEVEL_M, _LEVEL_M_PER_HOUR, _MOST_LEVEL_M = 0.1, 0.15, 3.0
"""How far the water under a ship may have stood from where it is now."""
_MISFIT_SIGMAS = 4.0
_OBJECTORS_TO_DOUBT, _OBJECTORS_TO_START_OVER = 2, 3


class Witness(NamedTuple):
    """One ship's way through the picture, beside its AIS."""

    mmsi: int
    time: float
    samples: list[list[float]]
    """The left end's, then the right's: column and bottom as fractions of the picture; the antenna's east, north and
    velocity at the frame's stamp; and its error in metres, which is 0 for an end that was never seen."""
    size_m: list[float]
    sized: bool
    box: tuple[float, float]
    """Its width and height, as fractions."""

    @classmethod
    def of(
        cls, track: Track, slot: int, fleet: Fleet, camera: Camera, in_lock: Callable[[Box], bool]
    ) -> "Witness | None":
        """Leaves out what was seen beside another ship, and in a lock, whose water is not the river's."""
        ends = [
            [item for item in end if item.clear and not in_lock(Box(item.column, 0, item.column, item.bottom))]
            for end in track.ends
        ]
        if not any(ends := [end if len(end) >= _SAMPLES else [] for end in ends]):
            return None
        seen = np.array(
            [
                end[round(place)]
                for end in (ends[0] or ends[1], ends[1] or ends[0])
                for place in np.linspace(0, len(end) - 1, _SAMPLES)
            ]
        )
        ship = fleet.at(np.array([slot]), seen[None, :, 0] - camera.delay_s)
        antenna = ship.antenna[0] + ship.velocity[0] * camera.delay_s
        errors_m = ship.error_m[0] * np.repeat([bool(end) for end in ends], _SAMPLES)
        samples = np.column_stack([seen[:, 1:3] / track.size, antenna, ship.velocity[0], errors_m]).round(5).tolist()
        box = max(track.box.width / track.size[0], 0.05), track.box.height / track.size[1]
        return cls(
            int(fleet.mmsis[slot]), track.last_seen, samples, ship.size_m[0, 0].tolist(), bool(ship.sized[0]), box
        )

    @property
    def has_misread_antenna(self) -> bool:
        """Whether an earlier release stored "antenna position unknown" as an antenna at the bow."""
        to_bow_m, _, to_port_m, _ = self.size_m
        return not (to_bow_m or to_port_m)

    @property
    def travel(self) -> float:
        """How far its two ends were followed, in widths of the picture."""
        samples = np.array(self.samples).reshape(2, _SAMPLES, -1)
        return float(np.ptp(samples[..., 0], axis=1) @ (samples[:, 0, -1] > 0))

    def shifted(self, offset_m: Array) -> "Witness":
        """On a plane with another origin."""
        samples = np.array(self.samples)
        samples[:, 2:4] += offset_m
        return self._replace(samples=samples.tolist())


@dataclass(frozen=True)
class Lessons:
    """All that is kept across restarts."""

    start: Change = Change()  # noqa: RUF009
    """From the site file's camera to where the fit starts: what was known before the camera last moved."""
    witnesses: tuple[Witness, ...] = ()
    moved: float | None = None
    """When it was last found to have moved."""
    objectors: tuple[Witness, ...] = ()
    """The latest ships, in a row, that the camera did not foresee. In the fit they would hide its having moved."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Lessons":
        witnesses, objectors = (
            tuple(witness for item in stored[key] if not (witness := Witness(*item)).has_misread_antenna)
            for key in ("witnesses", "objectors")
        )
        return cls(Change(*stored["start"]), witnesses, stored["moved"], objectors)


class Calibration:
    def __init__(self, given: Camera, lessons: Lessons) -> None:
        self.given, self.lessons = given, lessons
        self.change, self.errors, self.camera = lessons.start, ROUGH, given.changed(lessons.start)
        self._covariance = np.diag(np.square(ROUGH))
        self.ships = 0
        """How many agree on the camera."""
        self._agreeing_witnesses: list[Witness] = []
        self.places = np.zeros((0, 2))
        """Where on the plane those that agree were seen."""
        self.bearing_error_deg, self.dip_error_deg = ROUGH.heading_deg, ROUGH.pitch_deg
        """Of where the camera shows those places."""
        if lessons.witnesses:
            self._fit(_Ships(lessons.witnesses, given, lessons.witnesses[-1].time))

    def _fit(self, ships: "_Ships") -> None:
        found = fit(self.camera, ships.misses, *ships.own_errors.shape)
        agree = _misfits(found) < _MISFIT_SIGMAS
        if not agree.any():
            return
        camera = self.camera.changed(found.change)
        errors_px = pixel_errors(camera, found.covariance, ships.places_seen(agree, camera))
        bearing_error_deg, dip_error_deg = np.degrees(errors_px / camera.optics.focal_px).tolist()
        if bearing_error_deg < _USEFUL_DEG:
            self.change, self.camera = Change(*np.add(self.change, found.change).tolist()), camera
            self._covariance = found.covariance
            self.errors = Change(*np.sqrt(found.covariance.diagonal()).tolist())
            self.ships, self.places = int(agree.sum()), ships.antenna[agree].reshape(-1, 2)
            self._agreeing_witnesses = list(compress(self.lessons.witnesses, agree))
            self.bearing_error_deg, self.dip_error_deg = bearing_error_deg, dip_error_deg

    @property
    def trusted(self) -> bool:
        agreed = self.ships >= _SHIPS_TO_TRUST and len(self.lessons.objectors) < _OBJECTORS_TO_DOUBT
        return agreed and self.bearing_error_deg < _TRUSTED_DEG

    def agrees_with(self, mmsi: int | None, start: float, end: float) -> bool:
        """Return whether the fit explains a track that was linked to `mmsi` between `start` and `end`."""
        return any(item.mmsi == mmsi and start <= item.time <= end for item in self._agreeing_witnesses)

    @cached_property
    def perturbed_cameras(self) -> list[Camera]:
        """The camera moved by `PERTURBATION_SCALE` along each independent direction of its error."""
        may_have_moved = len(self.lessons.objectors) >= _OBJECTORS_TO_DOUBT
        covariance = np.diag(np.square(ROUGH)) if may_have_moved else self._covariance
        steps = PERTURBATION_SCALE * np.linalg.cholesky(covariance).T
        return [self.camera.changed(Change(*step)) for step in steps.tolist()]

    def estimate_level_error_m(self, timestamp: float) -> float:
        """Return the standard deviation of the water level's change since the last ship that calibrated the camera."""
        last_time = self.lessons.witnesses[-1].time if self.lessons.witnesses else timestamp
        return float(_estimate_level_error_m(np.array(timestamp - last_time)))

    def summary(self) -> str:
        """For people."""
        moved = f"; the camera moved at {iso(self.lessons.moved)}" if self.lessons.moved and not self.trusted else ""
        if not self.ships:
            return f"checked by no ship yet{moved}"
        return f"checked by {self.ships} ships, bearings good to {self.bearing_error_deg:.2f}°{moved}"

    def with_witness(self, witness: Witness) -> "Calibration":
        """A ship speaks once in a passage, by the track that followed it farthest."""
        lessons = self.lessons
        same = [
            item
            for item in (*lessons.witnesses, *lessons.objectors)
            if item.mmsi == witness.mmsi and abs(item.time - witness.time) < _SAME_PASSAGE_S
        ]
        if any(item.travel > witness.travel for item in same):
            return self
        witnesses, objectors = (
            [item for item in kept if item not in same] for kept in (lessons.witnesses, lessons.objectors)
        )
        if self.ships < _SHIPS_TO_TRUST or self._foresees(witness):
            return Calibration(
                self.given, replace(lessons, witnesses=(*witnesses, witness)[-SHIPS_KEPT:], objectors=())
            )
        if len(objectors) + 1 < _OBJECTORS_TO_START_OVER:
            return Calibration(self.given, replace(lessons, objectors=(*objectors, witness)))
        return Calibration(self.given, Lessons(self.change, (*objectors, witness), witness.time))

    def _foresees(self, witness: Witness) -> bool:
        ship = _Ships((witness,), self.camera, self.lessons.witnesses[-1].time)
        found = fit(self.camera, ship.misses, 1, ship.own_errors.shape[1], camera_fixed=True)
        own_error_m = math.radians(self.bearing_error_deg) * float(np.linalg.norm(ship.antenna, axis=-1).mean())
        # Little is foreseen of a way that no ship has gone yet, until the delay is known.
        own_error_m = math.hypot(own_error_m, self.errors.delay_s * math.hypot(*witness.samples[0][4:6]))
        return bool(_misfits(found)[0] < _MISFIT_SIGMAS * math.hypot(1, own_error_m / _GPS_BIAS_M / 2))

    def after_move(self, time: float, right_px: float = 0.0, down_px: float = 0.0) -> "Calibration":
        """Starts over, from a picture that has shifted by so much."""
        right_deg, down_deg = np.degrees(
            np.arctan(np.divide((right_px, down_px), self.camera.optics.focal_px))
        ).tolist()
        turn = Change(heading_deg=-right_deg, pitch_deg=down_deg)
        return Calibration(self.given, Lessons(Change(*np.add(self.change, turn).tolist()), (), time))


def _misfits(found: Fit) -> Array:
    """How far each ship is from the fit, in standard deviations."""
    typical = np.array([np.median(abs(row[row != 0])) for row in found.misses])
    # A ship's declared length may be wrong without the camera's being so, but both its ends seldom lie ahead.
    bow, stern, east, north, level, bottom = found.own.T
    displaced = (bow * stern < 0) * np.minimum(abs(bow), abs(stern)) + np.hypot(east, north)
    return np.max([displaced, np.hypot(level, bottom), 2 * typical], 0)


def _estimate_level_error_m(interval_s: Array) -> Array:
    return np.minimum(_LEVEL_M + _LEVEL_M_PER_HOUR * abs(interval_s) / 3600, _MOST_LEVEL_M)


def _size_errors_m(ship: Witness) -> tuple[float, float]:
    if not ship.sized:
        return _UNDECLARED_ERRORS_M
    return _BARGES_ERROR_M if sum(ship.size_m[:2]) <= LONGEST_PUSHER_M else _DECLARED_ERROR_M, _DECLARED_ERROR_M


class _Ships:
    """Witnesses as arrays. A ship's own errors are in its bow, stern, east, north, water level and box's bottom."""

    def __init__(self, witnesses: tuple[Witness, ...], camera: Camera, level_at: float) -> None:
        """`level_at` is the time whose water the camera's height is above."""
        samples, picture = np.array([item.samples for item in witnesses]), (camera.optics.width, camera.optics.height)
        self.antenna, self._velocity, errors_m = samples[..., 2:4], samples[..., 4:6], samples[..., 6]
        self._seen = samples[..., :2] * picture
        self._bow = self._velocity / np.linalg.norm(self._velocity, axis=-1, keepdims=True).clip(1e-9)
        self._size_m = np.array([item.size_m for item in witnesses])
        boxes = [Box(0, 0, *np.multiply(item.box, picture)) for item in witnesses]
        end_px, row_px = (np.array([[detector_error_px(box, edge)] for box in boxes]) for edge in (LEFT, BOTTOM))
        px_per_m = camera.optics.focal_px[0] / np.linalg.norm(self.antenna, axis=-1).clip(10)
        side_px = np.hypot(end_px, (errors_m - GPS_ERROR_M + _PATH_NOISE_M) * px_per_m)
        self._weights = np.hstack([(errors_m > 0) / side_px, (errors_m > 0) / row_px])
        self.own_errors = np.column_stack(
            [
                [_size_errors_m(item) for item in witnesses],
                np.repeat(_GPS_BIAS_M + (errors_m.max(1, keepdims=True) - GPS_ERROR_M) / 2, 2, 1),
                _estimate_level_error_m(level_at - np.array([item.time for item in witnesses])),
                row_px,
            ]
        )

    def places_seen(self, which: Array, camera: Camera) -> Array:
        """Points on the plane in the directions in which ends were seen, at their antennas' ranges."""
        rays = camera.optics.rays(self._seen[which])[..., :2] @ camera.axes.T
        ranges_m = np.linalg.norm(self.antenna[which], axis=-1, keepdims=True)
        return (rays / np.linalg.norm(rays, axis=-1, keepdims=True) * ranges_m).reshape(-1, 2)

    def misses(self, camera: Camera, own: Array) -> Array:
        own = (own * self.own_errors)[:, None]
        size_m = self._size_m[:, None] + np.concatenate([own[..., :2], 0 * own[..., :2]], -1)
        antenna = self.antenna - self._velocity * camera.delay_s + own[..., 2:4]
        box = camera.waterline(antenna, self._bow, size_m, own[..., 4:5])
        columns = np.hstack([box[:, :_SAMPLES, 0], box[:, _SAMPLES:, 1]])
        return np.hstack([columns - self._seen[..., 0], box[..., 2] + own[..., 5] - self._seen[..., 1]]) * self._weights
