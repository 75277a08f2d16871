"""The simulated camera's PTZ service."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np

from riverlens.core.clock import iso
from riverlens.ptz.head import FULL_RANGE, Position
from riverlens.sim.firmware import Firmware
from riverlens.sim.head import Head
from riverlens.sim.onvif_soap import Request, tags

NODE = "PTZNODETOKEN"
COMMAND_PRESETS = frozenset((*range(33, 46), *range(92, 106)))
_REBOOT_PRESET = 94
_STRAY_PAN = 0.05
"""How far a move that names only the zoom also pans: 9 degrees."""
_SPACES = "http://www.onvif.org/ver10/tptz/"
_PAN_TILT, _ZOOM = f"{_SPACES}PanTiltSpaces/PositionGenericSpace", f"{_SPACES}ZoomSpaces/PositionGenericSpace"
_GENERIC_RANGES = FULL_RANGE, FULL_RANGE, (0.0, 1.0)


class UnsupportedSpace(Exception):
    pass


class PtzService:
    def __init__(self, head: Head, firmware: Firmware, reboot: Callable[[], None]) -> None:
        self.commands: list[int] = []
        """The presets that were called, set or removed, and are commands."""
        self._head, self._firmware, self._reboot = head, firmware, reboot
        self._at_rest: Position | None = None

    def answer(self, request: Request, camera_time: float) -> str | None:
        """None for an operation that it does not know. Only absolute moves move the head."""
        match request.operation:
            case "GetNodes":
                return f'<tptz:PTZNode token="{NODE}">{self._node()}</tptz:PTZNode>'
            case "GetStatus":
                return tags("tptz", PTZStatus=self._status(camera_time))
            case "AbsoluteMove":
                self._move(request.envelope)
            case "GotoPreset" | "SetPreset" | "RemovePreset":
                if (preset := int(request.envelope.findtext(".//{*}PresetToken", "0"))) in COMMAND_PRESETS:
                    self.commands.append(preset)
                if preset == _REBOOT_PRESET:
                    self._reboot()
            case "ContinuousMove" | "RelativeMove" | "Stop" | "GotoHomePosition":
                pass
            case _:
                return None
        return ""

    def _node(self) -> str:
        build = self._head.build
        tilt = {"true": self._head.tilt_range, "nominal": (-1, 1), "missing": None}[self._firmware.tilt_range]
        pan, tilt, zoom = self._firmware.units or (build.pan_range, tilt, (0, 1))
        turns = [_space(_PAN_TILT, pan, tilt)]
        zooms = [_space(_ZOOM, zoom)]
        if self._firmware.generic_spaces_last:
            turns.insert(0, _space(f"{_SPACES}PanTiltSpaces/SphericalPositionSpace", (-180, 180), (-90, 40)))
            zooms.insert(0, _space(f"{_SPACES}ZoomSpaces/PositionSpaceMillimeter", (6, 240)))
        absolute = [tags(AbsolutePanTiltPositionSpace=space) for space in turns]
        absolute += [tags(AbsoluteZoomPositionSpace=space) for space in zooms if build.has_zoom]
        velocity = _space(f"{_SPACES}PanTiltSpaces/VelocityGenericSpace", (-1, 1), (-1, 1))
        spaces = "".join(absolute if self._firmware.absolute_moves else ())
        spaces += tags(ContinuousPanTiltVelocitySpace=velocity)
        return tags(Name="PTZNODE", SupportedPTZSpaces=spaces, MaximumNumberOfPresets=256, HomeSupported="true")

    def _reported(self) -> Position:
        stale = self._firmware.position == "stale" and self._head.moving()
        return self._at_rest if stale and self._at_rest else self._head.position()

    def _status(self, camera_time: float) -> str:
        pan, tilt, zoom = self._reported()
        if units := self._firmware.units:
            pan, tilt, zoom = map(np.interp, (pan, tilt, zoom), _GENERIC_RANGES, units)
        place = f'<tt:PanTilt x="{pan:.6f}" y="{tilt:.6f}" space="{_PAN_TILT}"/>'
        place += f'<tt:Zoom x="{zoom:.6f}" space="{_ZOOM}"/>' * self._head.build.has_zoom
        state = "MOVING" if self._firmware.move_status == "stuck" or self._head.moving() else "IDLE"
        return tags(
            Position=None if self._firmware.position == "missing" else place,
            MoveStatus=None if self._firmware.move_status == "absent" else tags(PanTilt=state, Zoom=state),
            Error="NO error",
            UtcTime=iso(camera_time),
        )

    def _move(self, envelope: Element) -> None:
        turn, lens = (envelope.find(f".//{{*}}Position/{{*}}{name}") for name in ("PanTilt", "Zoom"))
        if not self._firmware.absolute_moves or any(
            axis is not None and axis.get("space", space) != space for axis, space in ((turn, _PAN_TILT), (lens, _ZOOM))
        ):
            raise UnsupportedSpace
        if envelope.find(".//{*}Zoom") is not None and not self._head.build.has_zoom:
            raise UnsupportedSpace
        pan, tilt, zoom = self._head.position()
        if turn is not None:
            pan, tilt = self._parse_coordinate(turn, "x", 0), self._parse_coordinate(turn, "y", 1)
            if not self._head.build.pan_range[0] <= pan <= self._head.build.pan_range[1]:
                raise ValueError(pan)
        elif self._firmware.zoom_only_move_pans:
            pan = (pan + _STRAY_PAN + 1) % 2 - 1
        if lens is not None:
            zoom = self._parse_coordinate(lens, "x", 2)
        speed = envelope.find(".//{*}Speed/{*}PanTilt")
        turn_speed = (0 if speed is None else abs(self._number(speed, "x"))) or self._firmware.default_speed
        self._at_rest = self._reported()
        self._head.move(Position(pan, tilt, zoom), turn_speed)

    def _parse_coordinate(self, element: Element, name: str, axis_index: int) -> float:
        if not (units := self._firmware.units):
            return self._number(element, name)
        value = self._number(element, name, units[axis_index])
        return float(np.interp(value, units[axis_index], _GENERIC_RANGES[axis_index]))

    def _number(self, element: Element, name: str, bounds: tuple[float, float] = FULL_RANGE) -> float:
        word = element.get(name, "")
        if not bounds[0] <= float(word) <= bounds[1] or (self._firmware.refuses_e_notation and "e" in word.lower()):
            raise ValueError(word)
        return float(word)


def _space(uri: str, x: tuple[float, float], y: tuple[float, float] | None = None) -> str:
    return tags(URI=uri, XRange=tags(Min=x[0], Max=x[1]), YRange=y and tags(Min=y[0], Max=y[1]))
