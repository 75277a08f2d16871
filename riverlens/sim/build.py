"""How a simulated PTZ camera is made and mounted. By default it is the FGSR paper's DS-2DY9240IX-A."""

from dataclasses import dataclass
from typing import Any

SENSOR_WIDTH_MM, WIDE_MM, TELE_MM = 7.18, 6.0, 240.0
"""A 1/1.8" sensor."""
ZOOM_TRAVEL_S = 5.6
LOWEST_DEG = -90.0


@dataclass(frozen=True)
class Build:
    facing_deg: float = -45.0
    """Of pan 0, clockwise from the global camera's heading."""
    pan_span_deg: float = 360.0
    """Clockwise over `pan_range`. Anything less than a full turn has end stops."""
    highest_deg: float = 40.0
    pan_range: tuple[float, float] = (-1.0, 1.0)
    tilt_range: tuple[float, float] = (-1.0, 1.0)
    tilt_down_is_high: bool = True
    has_zoom: bool = True
    zoom_is_geometric: bool = False
    """Else linear in magnification."""
    turn_deg_s: float = 80.0
    backlash_deg: float = 0.1
    settle_s: float = 1.2
    """The longest that it shakes and refocuses after a stop, unless the focus hunts."""
    hunts: float = 0.05
    """The share of stops after which it does."""
    video_delay_s: float = 0.4
    shutter_s: float = 1 / 250
    lean_deg: tuple[float, float] = (0.3, -0.2)
    """Of its pan axis: the far side of its base is raised by the first, and the right side lowered by the second."""
    offset_m: tuple[float, float, float] = (0.5, 0.0, -0.4)
    """Right of, ahead of and above the global camera."""
    park_after_s: float | None = None


HEAD_QUIRKS: dict[str, dict[str, Any]] = {
    "pan-zero-behind": {"facing_deg": 176.0},
    "pan-anticlockwise": {"pan_span_deg": -360.0},
    "pan-350": {"pan_span_deg": 350.0},
    "tilt-up-is-high": {"tilt_down_is_high": False},
    "tilt-0-to-1": {"tilt_range": (0.0, 1.0)},
    "tilt-15-up": {"highest_deg": 15.0},
    "zoom-geometric": {"zoom_is_geometric": True},
    "slow-motors": {"turn_deg_s": 35.0},
    "backlash": {"backlash_deg": 0.4},
    "slow-settling": {"settle_s": 2.0, "hunts": 0.15},
    "late-video": {"video_delay_s": 1.3},
    "leaning": {"lean_deg": (2.0, -3.0)},
    "metres-apart": {"offset_m": (-4.0, 1.5, -2.0)},
    "park-action": {"park_after_s": 10.0},
}

BY_HAND = {"pan_ahead": 0.25, "tilt_level": -0.385, "tilt_span_deg": -130.0, "wide_hfov_deg": 60.0}
"""The default build's mapping, as an installer would write it in [local_camera]: nearly right."""
