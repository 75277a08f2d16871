"""How one camera's ONVIF differs from another's, as switches for the simulated head."""

from dataclasses import dataclass
from typing import Any, Literal

from riverlens.ptz.head import Range


@dataclass(frozen=True)
class Firmware:
    """The defaults follow the standard, apart from the lockout."""

    login: Literal["token", "digest", "either"] = "token"
    refusal: Literal["fault", "html", "empty"] = "fault"
    """A SOAP fault, an HTML page with status 401, or status 200 with no body."""
    lockout: bool = True
    time_needs_login: bool = False
    nonce_uses: int | None = None
    """How many requests a digest nonce serves."""

    clock_skew_s: float = 0.0
    clock_resets_after: int | None = None
    """After this many good logins the clock falls back to 1970, once."""
    refuses_utc_offset: bool = False
    """A token's time must end in Z, not +00:00."""

    inner_host: bool = False
    inner_http_port: bool = False
    inner_rtsp_port: bool = False
    """The outer port then cannot be known, so the site file must give the stream."""
    hangs_every: int | None = None
    """One request in this many is never answered."""

    move_status: Literal["true", "absent", "stuck"] = "true"
    position: Literal["true", "stale", "missing"] = "true"
    """A stale one stays at the start of a move until the head has stopped."""
    default_speed: float = 1.0
    zoom_only_move_pans: bool = False
    generic_spaces_last: bool = False
    tilt_range: Literal["true", "nominal", "missing"] = "true"
    """A nominal one is -1..1, whatever the head can reach."""
    refuses_e_notation: bool = False

    units: tuple[Range, Range, Range] | None = None
    """The advertised pan, tilt and zoom ranges, where they are not the head's own."""

    media: Literal["media1", "media2", "both"] = "media1"
    main_encoding: Literal["H264", "H265"] = "H264"
    """Media1 omits an H.265 encoder from its profile."""

    onvif_enabled: bool = True
    absolute_moves: bool = True


FIRMWARE_QUIRKS: dict[str, dict[str, Any]] = {
    "token-only": {"login": "token"},
    "digest-only": {"login": "digest"},
    "token-or-digest": {"login": "either"},
    "short-lived-nonce": {"login": "digest", "nonce_uses": 20},
    "html-refusal": {"refusal": "html"},
    "empty-refusal": {"refusal": "empty"},
    "time-needs-login": {"time_needs_login": True},
    "clock-skew": {"clock_skew_s": -3700.0},
    "clock-reset": {"clock_resets_after": 25},
    "refuses-utc-offset": {"refuses_utc_offset": True},
    "inner-host": {"inner_host": True},
    "inner-host-and-port": {"inner_host": True, "inner_http_port": True},
    "hung-requests": {"hangs_every": 300},
    "no-move-status": {"move_status": "absent"},
    "stuck-move-status": {"move_status": "stuck"},
    "stale-position": {"position": "stale"},
    "no-position": {"position": "missing"},
    "slow-default-speed": {"default_speed": 0.1},
    "zoom-only-move-pans": {"zoom_only_move_pans": True},
    "generic-spaces-last": {"generic_spaces_last": True},
    "nominal-tilt-range": {"tilt_range": "nominal"},
    "no-tilt-range": {"tilt_range": "missing"},
    "refuses-e-notation": {"refuses_e_notation": True},
}
"""Those under which a correct client still works, alone or merged in any order: the fields that each sets."""
