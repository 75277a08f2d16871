"""The simulated head's ONVIF endpoint, in Hikvision's dialect."""

import dataclasses
import math
import threading
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import formatdate
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from riverlens.core.clock import now
from riverlens.core.urls import port_of
from riverlens.sim.firmware import Firmware
from riverlens.sim.head import Head
from riverlens.sim.onvif_login import PASSWORD, USERNAME, Doorkeeper
from riverlens.sim.onvif_profiles import SUB_STREAM_TOKEN, format_media1_profiles, format_media2_profiles
from riverlens.sim.onvif_ptz import PtzService, UnsupportedSpace
from riverlens.sim.onvif_soap import Reply, Request, Silence, fault, page, soap, soap_server, tags

__all__ = ["PASSWORD", "REBOOT_S", "USERNAME", "OnvifDevice", "soap_server"]

REBOOT_S = 45.0
_INNER_HOST, _INNER_HTTP_PORT, _INNER_RTSP_PORT = "127.0.0.2", 80, 554
"""On loopback, where nothing listens, so a client that believes them reaches no real machine."""
_PLAIN = Firmware()
_SERVICE_NAMESPACES = {
    "Media": "http://www.onvif.org/ver10/media/wsdl",
    "Media2": "http://www.onvif.org/ver20/media/wsdl",
    "PTZ": "http://www.onvif.org/ver20/ptz/wsdl",
}


class OnvifDevice:
    """An answer for `soap_server`. `clock` times its own clock, its lock and its reboots; the head has its own."""

    def __init__(
        self,
        head: Head,
        stream_url: str = "rtsp://127.0.0.1:8554/unused",
        firmware: Firmware = _PLAIN,
        clock: Callable[[], float] = now,
    ) -> None:
        self._stream_url, self._firmware, self._clock = stream_url, firmware, clock
        self._door, self._ptz = Doorkeeper(firmware, clock), PtzService(head, firmware, self.reboot)
        self.users, self.lockout, self.command_presets = self._door.users, self._door.lockout, self._ptz.commands
        self.onvif_enabled = firmware.onvif_enabled
        self.operations: Counter[str] = Counter()
        """Every request that arrived, whatever became of it."""
        self._skew_s, self._up_at, self._logins = firmware.clock_skew_s, -math.inf, 0
        self._busy = threading.Lock()

    @property
    def refused_logins(self) -> int:
        return self.lockout.refusals

    def reset_clock(self) -> None:
        self._skew_s = -self._clock()

    def reboot(self) -> None:
        """It is gone for `REBOOT_S`, and forgets the time, its nonces and its failed logins."""
        self._up_at = self._clock() + REBOOT_S
        self._door.restart()
        self.reset_clock()

    def __call__(self, request: Request) -> Reply | Silence:
        with self._busy:
            self.operations[request.operation] += 1
            if self._clock() < self._up_at:
                return Silence.HANG_UP
            if self._firmware.hangs_every and self.operations.total() % self._firmware.hangs_every == 0:
                return Silence.HANG
            time = self._clock() + self._skew_s
            reply = self._refusal(request, time) or self._reply(request, time)
            return dataclasses.replace(reply, headers=reply.headers | {"Date": formatdate(time, usegmt=True)})

    def _refusal(self, request: Request, time: float) -> Reply | None:
        if not self.onvif_enabled:
            return page(404, "ONVIF integrate function is disabled.")
        if request.operation == "GetSystemDateAndTime" and not self._firmware.time_needs_login:
            return None
        if (refusal := self._door.refusal(request, time)) is None:
            self._logins += 1
            if self._logins == self._firmware.clock_resets_after:
                self.reset_clock()
        return refusal

    def _reply(self, request: Request, time: float) -> Reply:
        services = {
            "/onvif/device_service": ("tds", self._device),
            "/onvif/PTZ": ("tptz", self._ptz.answer),
        }
        if self._firmware.media != "media2":
            services["/onvif/Media"] = ("trt", self._media)
        if self._firmware.media != "media1":
            services["/onvif/Media2"] = ("tr2", self._answer_media2)
        if request.path not in services:
            return page(404, "Not Found")
        prefix, answer = services[request.path]
        try:
            content = answer(request, time)
        except UnsupportedSpace:
            return fault("SpaceNotSupported", "the PTZ node has no such space")
        except ValueError:
            return fault("InvalidArgVal", "the parameter value is illegal")
        if content is None:
            return fault("ActionNotSupported", "the action is not implemented")
        return soap(tags(prefix, **{f"{request.operation}Response": content}))

    def _device(self, request: Request, time: float) -> str | None:
        match request.operation:
            case "GetSystemDateAndTime":
                moment = datetime.fromtimestamp(time, UTC)
                utc = tags(
                    Time=tags(Hour=moment.hour, Minute=moment.minute, Second=moment.second),
                    Date=tags(Year=moment.year, Month=moment.month, Day=moment.day),
                )
                clock = tags(DateTimeType="Manual", DaylightSavings="false", UTCDateTime=utc)
                return tags("tds", SystemDateAndTime=clock)
            case "GetDeviceInformation":
                return tags(
                    "tds", Manufacturer="riverlens", Model="SIM-PTZ", FirmwareVersion="V1", SerialNumber=1, HardwareId=1
                )
            case "GetCapabilities":
                origin = self._origin(request)
                media = tags(XAddr=f"{origin}/onvif/Media", StreamingCapabilities=tags(RTP_RTSP_TCP="true"))
                ptz = tags(XAddr=f"{origin}/onvif/PTZ")
                return tags(
                    "tds", Capabilities=tags(Media=None if self._firmware.media == "media2" else media, PTZ=ptz)
                )
            case "GetServices":
                absent_path = {"media1": "Media2", "media2": "Media"}.get(self._firmware.media)
                return "".join(
                    tags("tds", Service=tags("tds", Namespace=namespace, XAddr=f"{self._origin(request)}/onvif/{path}"))
                    for path, namespace in _SERVICE_NAMESPACES.items()
                    if path != absent_path
                )
        return None

    def _media(self, request: Request, time: float) -> str | None:
        match request.operation:
            case "GetProfiles":
                return format_media1_profiles(self._firmware.main_encoding)
            case "GetStreamUri":
                return _media_uri(self._get_stream_url(request))
            case "GetSnapshotUri":
                return _media_uri(f"{self._origin(request)}/onvif/snapshot")
        return None

    def _answer_media2(self, request: Request, time: float) -> str | None:
        match request.operation:
            case "GetProfiles":
                has_configurations = request.envelope.findtext(f".//{{{_SERVICE_NAMESPACES['Media2']}}}Type") == "All"
                return format_media2_profiles(self._firmware.main_encoding, has_configurations)
            case "GetStreamUri" if request.envelope.findtext(".//{*}GetStreamUri/{*}Protocol") == "RTSP":
                return tags("tr2", Uri=escape(self._get_stream_url(request)))
        return None

    def _get_stream_url(self, request: Request) -> str:
        """Only the main stream is served."""
        stream = urlsplit(self._stream_url)
        if request.envelope.findtext(".//{*}ProfileToken") == SUB_STREAM_TOKEN:
            stream = stream._replace(path="/sub-stream")
        host = _INNER_HOST if self._firmware.inner_host else stream.hostname
        port = _INNER_RTSP_PORT if self._firmware.inner_rtsp_port else port_of(self._stream_url)
        return stream._replace(netloc=f"{host}:{port}").geturl()

    def _origin(self, request: Request) -> str:
        host = _INNER_HOST if self._firmware.inner_host else "127.0.0.1"
        return f"http://{host}:{_INNER_HTTP_PORT if self._firmware.inner_http_port else request.port}"


def _media_uri(url: str) -> str:
    uri = tags(Uri=escape(url), InvalidAfterConnect="false", InvalidAfterReboot="false", Timeout="PT60S")
    return tags("trt", MediaUri=uri)
