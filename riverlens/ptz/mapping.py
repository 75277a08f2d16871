"""Between the global camera's pixels, the head's positions and the local camera's pixels.

It has its own idea of the global camera's lens and tilt, so it needs no pose, and holds while ships correct that.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from riverlens.core.boxes import Array, Box
from riverlens.core.geometry import Optics, wrap_deg
from riverlens.core.site import LocalCamera
from riverlens.ptz.head import FULL_RANGE, Aim, Limits, Position, Range, Timing, clip_to_range, intersect_ranges

_ENDLESS_DEG = 357.0
"""A head whose pan spans less has end stops, and goes the long way round."""
_ZOOM_STEPS = np.linspace(0, 1, 1001)
NO_ZOOM = ((0.0, 1.0),)
"""The `zooms` of a head with a fixed lens."""
_OUTLINE = np.array([(0, 0), (0.5, 0), (1, 0), (1, 1), (0.5, 1), (0, 1)])
_BY_HAND_ERROR_DEG = 2.0


def magnified(hfov_deg: float, times: float) -> float:
    return 2 * math.degrees(math.atan(math.tan(math.radians(hfov_deg / 2)) / times))


def magnification(wide_deg: float, narrow_deg: float) -> float:
    return math.tan(math.radians(wide_deg / 2)) / math.tan(math.radians(narrow_deg / 2))


@dataclass(frozen=True)
class HeadMapping:
    wide: Optics
    """The global camera, as it stands to the head's axes."""
    lens: Optics
    """The local camera at zoom 0, looking level."""
    pan_ahead: float
    pan_span_deg: float
    tilt_level: float
    tilt_span_deg: float
    zooms: tuple[tuple[float, float], ...]
    """Zoom and magnification, rising from (0, 1)."""
    backlash_deg: tuple[float, float] = (0.0, 0.0)
    tilt_range: tuple[float, float] = (-1.0, 1.0)
    timing: Timing = field(default_factory=Timing)
    error_deg: float = _BY_HAND_ERROR_DEG
    measured: str | None = None
    """When; None for the site file's."""
    pan_range: Range = field(default=FULL_RANGE, repr=False)
    """Omitted from `repr`, which is the stored key of a configured mapping's corrections."""

    @classmethod
    def by_hand(cls, keys: LocalCamera, wide: Optics) -> "HeadMapping":
        spans = keys.pan_ahead, keys.pan_span_deg, keys.tilt_level, keys.tilt_span_deg
        zooms = ((0.0, 1.0), (1.0, keys.max_zoom)) if keys.max_zoom > 1 else NO_ZOOM
        return cls(wide, Optics(1920, 1080, keys.wide_hfov_deg, 0.0), *spans, zooms)

    def apply_limits(self, limits: Limits) -> "HeadMapping":
        """Return the mapping restricted to the positions that the camera advertises."""
        return replace(
            self,
            pan_range=intersect_ranges(self.pan_range, limits.pan_range),
            tilt_range=intersect_ranges(self.tilt_range, limits.tilt_range),
            zooms=self.zooms if limits.has_zoom else NO_ZOOM,
        )

    @property
    def has_zoom(self) -> bool:
        return len(self.zooms) > 1

    def sized(self, size: tuple[int, int]) -> "HeadMapping":
        """For global pictures of that size."""
        return replace(self, wide=replace(self.wide, width=size[0], height=size[1]))

    def figures(self) -> dict[str, float]:
        """For people."""
        return {
            "pan_ahead": round(self.pan_ahead, 4),
            "pan_span_deg": round(self.pan_span_deg, 1),
            "tilt_level": round(self.tilt_level, 4),
            "tilt_span_deg": round(self.tilt_span_deg, 1),
            "wide_hfov_deg": round(self.lens.hfov_deg, 1),
            "max_zoom": round(self.zooms[-1][1], 1),
            "pan_backlash_deg": round(self.backlash_deg[0], 2),
            "tilt_backlash_deg": round(self.backlash_deg[1], 2),
        } | asdict(self.timing)

    @cached_property
    def _magnifications(self) -> Array:
        if not self.has_zoom:
            return np.ones_like(_ZOOM_STEPS)
        return PchipInterpolator(*np.array(self.zooms).T)(_ZOOM_STEPS)

    def hfov_deg(self, zoom: float) -> float:
        return magnified(self.lens.hfov_deg, float(np.interp(zoom, _ZOOM_STEPS, self._magnifications)))

    def aim_of(self, position: Position) -> Aim:
        """Give or take half the backlash."""
        return Aim(
            float(wrap_deg((position.pan - self.pan_ahead) * self.pan_span_deg / 2)),
            (position.tilt - self.tilt_level) * self.tilt_span_deg / 2,
            self.hfov_deg(position.zoom),
        )

    def position_for(self, aim: Aim) -> Position:
        """The nearest that the head can reach."""
        half_span_deg, times = self.pan_span_deg / 2, magnification(self.lens.hfov_deg, min(aim.hfov_deg, 170))
        middle_pan = sum(self.pan_range) / 2
        pan_deg = float(wrap_deg(aim.azimuth_deg + (self.pan_ahead - middle_pan) * half_span_deg))
        pan = middle_pan + pan_deg / half_span_deg
        tilt = self.tilt_level + 2 * aim.elevation_deg / self.tilt_span_deg
        zoom = float(np.interp(times, self._magnifications, _ZOOM_STEPS)) if self.has_zoom else 0.0
        return Position(clip_to_range(pan, self.pan_range), clip_to_range(tilt, self.tilt_range), zoom)

    def crosses_pan_ends(self, first_pan: float, second_pan: float) -> bool:
        """Whether two pans of nearby directions lie on opposite sides of the point where the range wraps."""
        return abs((first_pan - second_pan) * self.pan_span_deg / 2) >= 180

    def way_deg(self, start: Position, end: Position) -> tuple[float, float]:
        """How far the head turns clockwise, and up."""
        across = (end.pan - start.pan) * self.pan_span_deg / 2
        endless = abs(self.pan_span_deg) * (self.pan_range[1] - self.pan_range[0]) / 2 > _ENDLESS_DEG
        return float(wrap_deg(across)) if endless else across, (end.tilt - start.tilt) * self.tilt_span_deg / 2

    def ready_s(self, start: Position | None, end: Position) -> float:
        """From the command until the first good frame."""
        turn_deg, zoom = (max(map(abs, self.way_deg(start, end))), end.zoom - start.zoom) if start else (180.0, 1.0)
        return self.timing.delay_s + self.timing.travel_s(turn_deg, zoom) + self.timing.settle_s

    def order_for(self, start: Position | None, end: Position) -> Position:
        """A little beyond `end`, to take up the play in the gears."""
        beyond = np.sign(self.way_deg(start or end, end)) * self.backlash_deg / 2
        aim = self.aim_of(end)
        over = Aim(aim.azimuth_deg + float(beyond[0]), aim.elevation_deg + float(beyond[1]), aim.hfov_deg)
        order = self.position_for(over)._replace(zoom=end.zoom)
        return order._replace(pan=end.pan) if self.crosses_pan_ends(order.pan, end.pan) else order

    def aim_at(self, centre: tuple[float, float], hfov_deg: float) -> Aim:
        """That puts a pixel of the global picture in the middle of the local one."""
        hfov_deg = hfov_deg if self.has_zoom else self.lens.hfov_deg
        azimuth_deg, elevation_deg = map(float, self.wide.direction(centre))
        (right, down), tangent = np.subtract(0.5, self.lens.principal_point), 2 * math.tan(math.radians(hfov_deg / 2))
        return Aim(
            azimuth_deg - math.degrees(right * tangent),
            elevation_deg + math.degrees(down * tangent * self.lens.height / self.lens.width),
            hfov_deg,
        )

    def to_local(self, aim: Aim, pixels: ArrayLike) -> Array:
        """Global pixels, shape (..., 2), in fractions of the local picture."""
        azimuths, elevations = self.wide.direction(pixels)
        return self._lens(aim).pixel(azimuths - aim.azimuth_deg, elevations) / (self.lens.width, self.lens.height)

    def to_wide(self, aim: Aim, fractions: ArrayLike) -> Array:
        azimuths, elevations = self._lens(aim).direction(np.multiply(fractions, (self.lens.width, self.lens.height)))
        return self.wide.pixel(azimuths + aim.azimuth_deg, elevations)

    def local_box(self, aim: Aim, box: Box) -> Box:
        """A box of the global picture, in fractions of the local one."""
        points = self.to_local(aim, box[:2] + _OUTLINE * (box.width, box.height))
        return Box(*points.min(0).tolist(), *points.max(0).tolist())

    def footprint(self, aim: Aim) -> Array:
        """The local picture's outline in global pixels."""
        return self.to_wide(aim, _OUTLINE)

    def _lens(self, aim: Aim) -> Optics:
        return replace(self.lens, hfov_deg=aim.hfov_deg, pitch_deg=aim.elevation_deg)
