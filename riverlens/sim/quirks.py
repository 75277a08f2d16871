"""A simulated PTZ camera by the names of its quirks."""

import difflib
from collections.abc import Iterable
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.sim.build import HEAD_QUIRKS, Build
from riverlens.sim.firmware import FIRMWARE_QUIRKS, Firmware

QUIRKS = (*HEAD_QUIRKS, *FIRMWARE_QUIRKS)
"""Those that the calibration benchmark mixes."""
CAMERA_VARIANTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "no-zoom": ({"has_zoom": False}, {}),
    "pan-0-to-1": ({"pan_range": (0.0, 1.0)}, {}),
    "pan-180": ({"pan_span_deg": 180.0}, {}),
    "degree-ranges": ({}, {"units": ((0.0, 360.0), (0.0, 180.0), (1.0, 40.0))}),
    "media2-only": ({}, {"media": "media2", "main_encoding": "H265"}),
    "h265-main-stream": ({}, {"media": "both", "main_encoding": "H265"}),
}
"""Other kinds of camera: the fields of `Build` and of `Firmware` that each sets."""


def camera_with(quirks: Iterable[str]) -> tuple[Build, Firmware]:
    build, firmware = dict[str, Any](), dict[str, Any]()
    for name in quirks:
        if name not in (names := (*QUIRKS, *CAMERA_VARIANTS)):
            (nearest,) = difflib.get_close_matches(name, names, n=1, cutoff=0)
            raise RiverlensError(f"There is no quirk {name!r}. Did you mean {nearest}? All: {', '.join(names)}.")
        build_fields, firmware_fields = CAMERA_VARIANTS.get(name, ({}, {}))
        build |= HEAD_QUIRKS.get(name, build_fields)
        firmware |= FIRMWARE_QUIRKS.get(name, firmware_fields)
    return Build(**build), Firmware(**firmware)
