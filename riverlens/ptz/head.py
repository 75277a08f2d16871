"""What a PTZ head is told, what that means, and how long it takes."""

from dataclasses import dataclass
from typing import NamedTuple

type Range = tuple[float, float]
"""Minimum and maximum."""

FULL_RANGE = (-1.0, 1.0)


class Position(NamedTuple):
    """In ONVIF's generic spaces: pan and tilt -1..1, zoom 0..1."""

    pan: float
    tilt: float
    zoom: float


@dataclass(frozen=True)
class Limits:
    """The positions that a camera advertises as reachable; the head itself may reach fewer."""

    pan_range: Range = FULL_RANGE
    tilt_range: Range = FULL_RANGE
    has_zoom: bool = True


def intersect_ranges(first: Range, second: Range | None) -> Range:
    """Return the intersection, or `first` if `second` is None or does not overlap it."""
    low, high = (max(first[0], second[0]), min(first[1], second[1])) if second else first
    return (low, high) if low < high else first


def clip_to_range(value: float, bounds: Range) -> float:
    return min(max(value, bounds[0]), bounds[1])


def scale_to_range(value: float, bounds: Range) -> float:
    """Map `value` from -1..1 onto `bounds`."""
    return (bounds[0] + bounds[1] + value * (bounds[1] - bounds[0])) / 2


class Aim(NamedTuple):
    """About the head's own axes. Azimuth 0 is the way that the global camera faces."""

    azimuth_deg: float
    elevation_deg: float
    hfov_deg: float


@dataclass(frozen=True)
class Timing:
    """The defaults are of a slow head."""

    delay_s: float = 0.8
    """From a command to the first frame that shows it."""
    turn_deg_s: float = 40.0
    zoom_s: float = 6.0
    """From end to end."""
    settle_s: float = 2.0
    """From then until the picture is still and sharp."""

    def travel_s(self, turn_deg: float, zoom: float) -> float:
        return max(turn_deg / self.turn_deg_s, abs(zoom) * self.zoom_s)
