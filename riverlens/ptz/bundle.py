"""Fits the head's mapping to scenery that both cameras have seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from riverlens.core.boxes import Array
from riverlens.core.geometry import Optics, wrap_deg
from riverlens.ptz.features import Match
from riverlens.ptz.head import Aim, Limits, Position
from riverlens.ptz.mapping import HeadMapping, magnified

_POINTS_PER_LOOK = 60
_ZOOMED_ERROR, _WIDE_ERROR = 0.0007, 0.002
"""Of the global picture's width, for one point. A wide lens has more faults than are modelled."""
_TAILS = 2.0
_MOST_ROUNDS = 40
_MIN_FULL_TURN_RATIO = 0.6
"""Measured pan span over that of a full turn. A rough global field of view and backlash explain no lower ratio."""


@dataclass(frozen=True)
class Look:
    position: Position
    came: tuple[float, float]
    """Whether pan, and tilt, last rose (1) or fell (-1)."""
    match: Match
    """From the local picture to the global one."""
    size: tuple[int, int]

    @property
    def middle(self) -> Array:
        """Of the local picture, in the global one."""
        return self.match.similarity @ (self.size[0] / 2, self.size[1] / 2, 1)


class _Change(NamedTuple):
    """Of a mapping. The defaults are how far off each part of a first guess may be; shares are logs of factors."""

    azimuth_deg: float = 10.0
    elevation_deg: float = 10.0
    pan_span: float = 0.03
    tilt_span: float = 0.3
    pan_backlash_deg: float = 0.3
    tilt_backlash_deg: float = 0.3
    pitch_deg: float = 10.0
    roll_deg: float = 5.0
    focal: float = 0.5
    distortion: float = 0.1
    centre_x: float = 0.02
    lens_focal: float = 0.5
    lens_distortion: float = 0.05
    lens_roll_deg: float = 0.5
    lens_centre_x: float = 0.015
    lens_centre_y: float = 0.015
    zoom: float = 0.1


def first_guess(wide: Optics, limits: Limits, start: Look, panned: Look, tilted: Look) -> HeadMapping:
    """From three looks at zoom 0: the second differs from the first in pan, and the third from the second in tilt."""
    azimuths, elevations = wide.direction([look.middle for look in (start, panned, tilted)])
    measured_span_deg = float(2 * (azimuths[1] - azimuths[0]) / (panned.position.pan - start.position.pan))
    full_turn_span_deg = math.copysign(720 / (limits.pan_range[1] - limits.pan_range[0]), measured_span_deg)
    is_full_turn = measured_span_deg / full_turn_span_deg > _MIN_FULL_TURN_RATIO
    span_deg = full_turn_span_deg if is_full_turn else measured_span_deg
    tilt_span_deg = float(2 * (elevations[2] - elevations[1]) / (tilted.position.tilt - panned.position.tilt))
    hfov_deg = magnified(wide.hfov_deg, wide.width / start.size[0] / start.match.scale)
    return HeadMapping(
        wide,
        Optics(*start.size, hfov_deg, 0.0),
        start.position.pan - 2 * float(azimuths[0]) / span_deg,
        span_deg,
        start.position.tilt - 2 * float(elevations[0]) / tilt_span_deg,
        tilt_span_deg,
        ((0.0, 1.0), (1.0, 2.0)),
    ).apply_limits(limits)


def fit(guess: HeadMapping, looks: Sequence[Look]) -> HeadMapping:
    scale = np.array(_Change())

    def misses(values: Array) -> Array:
        mapping = _changed(guess, _Change(*(values * scale).tolist()))
        errors = (mapping.wide.width * (_ZOOMED_ERROR if look.position.zoom else _WIDE_ERROR) for look in looks)
        rest = (_misses_px(mapping, look).ravel() / error for look, error in zip(looks, errors, strict=True))
        return np.concatenate([values, *rest])

    values = np.zeros(len(scale))
    for loss in "soft_l1", "cauchy":  # the second ignores wrong matches, but needs a start near the answer
        values = least_squares(misses, values, loss=loss, f_scale=_TAILS, ftol=1e-4, max_nfev=_MOST_ROUNDS).x
    return _changed(guess, _Change(*(values * scale).tolist()))


def miss_deg(mapping: HeadMapping, look: Look) -> float:
    """How far from where the mapping says the head looked."""
    return math.degrees(math.hypot(*np.median(_misses_px(mapping, look), 0)) / mapping.wide.focal_px[0])


def _misses_px(mapping: HeadMapping, look: Look) -> Array:
    aim, every = mapping.aim_of(look.position), len(look.match.first) // _POINTS_PER_LOOK + 1
    short = np.sign([mapping.pan_span_deg, mapping.tilt_span_deg]) * look.came * mapping.backlash_deg / 2
    aim = Aim(aim.azimuth_deg - short[0], aim.elevation_deg - short[1], aim.hfov_deg)
    return mapping.to_wide(aim, look.match.first[::every] / look.size) - look.match.second[::every]


def _changed(mapping: HeadMapping, change: _Change) -> HeadMapping:
    wide, lens = mapping.wide, mapping.lens
    pan_span_deg = mapping.pan_span_deg * math.exp(change.pan_span)
    tilt_span_deg = mapping.tilt_span_deg * math.exp(change.tilt_span)
    pan_ahead_deg = mapping.pan_ahead * pan_span_deg / 2 + change.azimuth_deg
    return replace(
        mapping,
        wide=replace(
            wide,
            hfov_deg=magnified(wide.hfov_deg, math.exp(change.focal)),
            vfov_deg=wide.vfov_deg and magnified(wide.vfov_deg, math.exp(change.focal)),
            pitch_deg=wide.pitch_deg + change.pitch_deg,
            roll_deg=wide.roll_deg + change.roll_deg,
            distortion=wide.distortion + change.distortion,
            # This also stands for the parallax of a straight bank.
            principal_point=(wide.principal_point[0] + change.centre_x, wide.principal_point[1]),
        ),
        lens=replace(
            lens,
            hfov_deg=magnified(lens.hfov_deg, math.exp(change.lens_focal)),
            roll_deg=lens.roll_deg + change.lens_roll_deg,
            distortion=lens.distortion + change.lens_distortion,
            principal_point=tuple(np.add(lens.principal_point, (change.lens_centre_x, change.lens_centre_y)).tolist()),
        ),
        pan_ahead=2 * float(wrap_deg(pan_ahead_deg)) / pan_span_deg,
        pan_span_deg=pan_span_deg,
        tilt_level=mapping.tilt_level + 2 * (change.elevation_deg + change.pitch_deg) / -tilt_span_deg,
        tilt_span_deg=tilt_span_deg,
        zooms=(mapping.zooms[0], *((zoom, times * math.exp(change.zoom)) for zoom, times in mapping.zooms[1:])),
        backlash_deg=(
            mapping.backlash_deg[0] + change.pan_backlash_deg,
            mapping.backlash_deg[1] + change.tilt_backlash_deg,
        ),
    )
