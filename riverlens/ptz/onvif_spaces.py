"""Conversion between `Position` and the coordinate spaces that a camera advertises."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riverlens.ptz.head import FULL_RANGE, Limits, Position, Range, intersect_ranges
from riverlens.ptz.onvif_session import get_field

_SPACES = "http://www.onvif.org/ver10/tptz/"
_PAN_TILT_URI = f"{_SPACES}PanTiltSpaces/PositionGenericSpace"
_ZOOM_URI = f"{_SPACES}ZoomSpaces/PositionGenericSpace"
_PAN_TILT_SPEED_URI = f"{_SPACES}PanTiltSpaces/GenericSpeedSpace"
_ZOOM_SPEED_URI = f"{_SPACES}ZoomSpaces/ZoomGenericSpeedSpace"
_ZOOM_RANGE = (0.0, 1.0)
_MAX_GENERIC_VALUE = 1.05
"""A range that exceeds -1..1 only by rounding or overshoot is still the generic one."""


@dataclass(frozen=True)
class Axis:
    """Maps `camera_range` linearly onto `position_range`."""

    camera_range: Range
    position_range: Range

    def encode_value(self, value: float) -> str:
        """Return the camera's value, clipped to its range, in fixed decimals: cameras reject `-5E-05`."""
        return f"{np.interp(value, self.position_range, self.camera_range):.6f}"

    def decode_value(self, value: float) -> float:
        (camera_low, camera_high), (low, high) = self.camera_range, self.position_range
        return low + (value - camera_low) * (high - low) / (camera_high - camera_low)


@dataclass(frozen=True)
class PtzSpaces:
    pan: Axis
    tilt: Axis
    zoom: Axis | None
    limits: Limits
    pan_tilt_uri: str
    zoom_uri: str
    max_speeds: tuple[float, float]
    """Of pan and tilt, and of zoom."""

    def encode_move(self, position: Position) -> dict[str, Any]:
        """Return the `Position` and `Speed` arguments of AbsoluteMove. Hikvision's default speed is 10%."""
        pan, tilt = self.pan.encode_value(position.pan), self.tilt.encode_value(position.tilt)
        turn_speed, zoom_speed = (f"{speed:g}" for speed in self.max_speeds)
        target = {"PanTilt": {"x": pan, "y": tilt, "space": self.pan_tilt_uri}}
        speed = {"PanTilt": {"x": turn_speed, "y": turn_speed, "space": _PAN_TILT_SPEED_URI}}
        if self.zoom:
            target["Zoom"] = {"x": self.zoom.encode_value(position.zoom), "space": self.zoom_uri}
            speed["Zoom"] = {"x": zoom_speed, "space": _ZOOM_SPEED_URI}
        return {"Position": target, "Speed": speed}

    def decode_position(self, vector: Any) -> Position | None:
        """Return the position in a `PTZVector`, or None if a value is missing or is in another space."""
        pan, tilt = (_get_coordinate(vector, "PanTilt", name, self.pan_tilt_uri) for name in "xy")
        zoom = _get_coordinate(vector, "Zoom", "x", self.zoom_uri) if self.zoom else 0.0
        if pan is None or tilt is None or zoom is None:
            return None
        zoom = self.zoom.decode_value(zoom) if self.zoom else zoom
        return Position(self.pan.decode_value(pan), self.tilt.decode_value(tilt), zoom)

    def describe_ranges(self) -> str:
        """Return the ranges in the camera's units, such as `pan 0..360, tilt 0..180, no zoom`."""
        axes = {"pan": self.pan, "tilt": self.tilt, "zoom": self.zoom}
        return ", ".join(
            "{} {:g}..{:g}".format(name, *axis.camera_range) if axis else f"no {name}" for name, axis in axes.items()
        )


def parse_spaces(supported: Any, limits_range: Any) -> PtzSpaces | None:
    """Return the spaces of a PTZ node, or None if it has no absolute pan and tilt.

    `supported` is the node's `SupportedPTZSpaces`; None stands for the generic spaces. `limits_range` is the
    configuration's `PanTiltLimits.Range`, if any.
    """
    pan_tilt = _select_space(supported, "AbsolutePanTiltPositionSpace", _PAN_TILT_URI)
    zoom = _select_space(supported, "AbsoluteZoomPositionSpace", _ZOOM_URI)
    if supported is not None and pan_tilt is None:
        return None
    pan_tilt_uri = get_field(pan_tilt, "URI") or _PAN_TILT_URI
    pan, tilt = (_create_turn_axis(_parse_range(pan_tilt, name)) for name in ("XRange", "YRange"))
    is_fixed = get_field(zoom, "XRange", "Max") is not None and zoom.XRange.Min == zoom.XRange.Max
    has_zoom = supported is None or (zoom is not None and not is_fixed)
    if get_field(limits_range, "URI") != pan_tilt_uri:
        limits_range = None
    limits = Limits(
        _restrict_range(pan, _parse_range(limits_range, "XRange")),
        _restrict_range(tilt, _parse_range(limits_range, "YRange")),
        has_zoom,
    )
    return PtzSpaces(
        pan,
        tilt,
        _create_zoom_axis(_parse_range(zoom, "XRange")) if has_zoom else None,
        limits,
        pan_tilt_uri,
        get_field(zoom, "URI") or _ZOOM_URI,
        (
            _get_max_speed(supported, "PanTiltSpeedSpace", _PAN_TILT_SPEED_URI),
            _get_max_speed(supported, "ZoomSpeedSpace", _ZOOM_SPEED_URI),
        ),
    )


def _create_turn_axis(advertised: Range | None) -> Axis:
    """Values within -1..1 pass unchanged, since stored mappings and site files hold them. Others are scaled."""
    if advertised and not _is_generic(advertised):
        return Axis(advertised, FULL_RANGE)
    generic_range = intersect_ranges(FULL_RANGE, advertised)
    return Axis(generic_range, generic_range)


def _create_zoom_axis(advertised: Range | None) -> Axis:
    """A range of -1..1 is used from 0, where the standard has the widest view."""
    is_standard = advertised is None or (_is_generic(advertised) and advertised[0] <= 0 and advertised[1] >= 1)
    return Axis(advertised if advertised and not is_standard else _ZOOM_RANGE, _ZOOM_RANGE)


def _restrict_range(axis: Axis, camera_limits: Range | None) -> Range:
    position_limits = camera_limits and (axis.decode_value(camera_limits[0]), axis.decode_value(camera_limits[1]))
    return intersect_ranges(axis.position_range, position_limits)


def _is_generic(advertised: Range) -> bool:
    return max(map(abs, advertised)) <= _MAX_GENERIC_VALUE


def _select_space(supported: Any, kind: str, generic_uri: str) -> Any:
    """Return the generic space of that kind, wherever it is listed, or else the first one."""
    spaces = get_field(supported, kind) or []
    return max(spaces, key=lambda space: get_field(space, "URI") == generic_uri, default=None)


def _get_max_speed(supported: Any, kind: str, generic_uri: str) -> float:
    space = _select_space(supported, kind, generic_uri)
    speed_range = _parse_range(space, "XRange") if get_field(space, "URI") == generic_uri else None
    return speed_range[1] if speed_range else 1.0


def _parse_range(space: Any, name: str) -> Range | None:
    low, high = (get_field(space, name, bound) for bound in ("Min", "Max"))
    return (low, high) if _is_finite(low) and _is_finite(high) and low < high else None


def _get_coordinate(vector: Any, element: str, name: str, expected_uri: str) -> float | None:
    value = get_field(vector, element, name)
    return value if _is_finite(value) and get_field(vector, element, "space") in (None, "", expected_uri) else None


def _is_finite(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)
