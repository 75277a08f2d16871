"""The few ONVIF calls that aiming needs. Each blocks, for a few seconds at most. Use a client from one thread."""

import logging
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import LocalCamera
from riverlens.core.urls import login_of, port_of, with_login
from riverlens.ptz.head import Position
from riverlens.ptz.onvif_media import (
    MEDIA1_NAMESPACE,
    MEDIA2_NAMESPACE,
    Profile,
    create_media1_operation,
    create_media2_operation,
    rank_profiles,
)
from riverlens.ptz.onvif_session import MENU, FaultError, Session, UnreachableError, get_field
from riverlens.ptz.onvif_spaces import PtzSpaces, parse_spaces

log = logging.getLogger(__name__)

_PTZ_NAMESPACE = "http://www.onvif.org/ver20/ptz/wsdl"
_FACTORY_RTSP_PORT = 554
_NO_ABSOLUTE_MOVES = {"SpaceNotSupported", "ActionNotSupported", "PTZNotSupported"}
_INVALID_POSITION = {"InvalidPosition", "InvalidArgVal"}


class OnvifClient:
    """Every request goes to `camera.onvif`. Of the addresses in a reply, only paths and the RTSP port are used."""

    def __init__(self, camera: LocalCamera) -> None:
        username, password = login_of(camera.onvif)
        self._camera = camera
        self._login = camera.username or username, camera.password.get_secret_value() or password
        self._session = session = Session(camera.onvif, self._login, camera.trust_store)
        ptz_url, profiles = self._discover_services()
        if not ptz_url:
            raise RiverlensError(f"{session.host} is not a PTZ camera. Give the PTZ's address as local_camera.onvif.")
        if not (profiles := rank_profiles(profiles)):
            raise RiverlensError(
                f"{session.host} has no media profile with PTZ. Make its ONVIF user an Operator under {MENU}."
            )
        self._ptz = session.service("ptz", urlsplit(ptz_url).path)
        ptz_profile = next(profile for profile in profiles if profile.ptz_configuration)
        self._profile = ptz_profile.token
        self.spaces = self._fetch_spaces(ptz_profile.ptz_configuration)
        self.limits = self.spaces.limits
        about = self._optional(session.device.GetDeviceInformation)
        words = (get_field(about, name) for name in ("Manufacturer", "Model", "FirmwareVersion"))
        self.model = " ".join(word for word in words if word) or None
        stream_uris = (_address(self._optional(profile.get_stream_uri)) for profile in profiles)
        self._named_stream = next(filter(None, stream_uris), "")
        self._ports_differ = port_of(ptz_url) != port_of(camera.onvif)

    @property
    def skew_s(self) -> float:
        """How far the camera's clock was ahead of ours when it was last read, to about a second."""
        return self._session.skew_s

    @property
    def stream_url(self) -> str:
        """Raises where it cannot be known. It may hold a login from the site file, so show it redacted."""
        url = self._camera.url or self._reachable_stream()
        lends_login = login_of(self._camera.onvif)[0] and "://" in url and not login_of(url)[0]
        return with_login(url, *self._login) if lends_login else url

    def move(self, position: Position) -> None:
        arguments = self.spaces.encode_move(position)
        try:
            self._session.call(self._ptz.AbsoluteMove, ProfileToken=self._profile, **arguments)
        except FaultError as fault:
            if _NO_ABSOLUTE_MOVES.intersection(fault.codes):
                raise self._cannot_aim() from None
            if _INVALID_POSITION.intersection(fault.codes):
                message = (
                    f"{self._session.host} rejected a position within the ranges that it advertises "
                    f"({self.spaces.describe_ranges()}). Turn off its pan and tilt limits, or update its firmware."
                )
                raise FaultError(message, fault.codes) from None
            raise

    def position(self) -> Position | None:
        """None from a head that reports none, or in another space. MoveStatus is too unreliable to read."""
        status = self._optional(self._ptz.GetStatus, ProfileToken=self._profile)
        return self.spaces.decode_position(get_field(status, "Position"))

    def _optional(self, operation: Any, **arguments: Any) -> Any:
        with suppress(FaultError):
            return self._session.call(operation, **arguments)
        return None

    def _probe_operation(self, operation: Any, **arguments: Any) -> Any:
        """Return None where firmware that works through Media1 does not support `operation`."""
        try:
            return self._session.probe_operation(operation, **arguments)
        except RiverlensError as error:
            if not isinstance(error, FaultError):
                log.info("ONVIF Media2 is not used: %s", error)
            return None

    def _discover_services(self) -> tuple[str, list[Profile]]:
        """Return the PTZ service's URL, empty if there is none, and the profiles of both media services."""
        session = self._session
        capabilities = self._optional(session.device.GetCapabilities, Category="All")
        media1_url, ptz_url = (_address(get_field(capabilities, name, "XAddr")) for name in ("Media", "PTZ"))
        profiles, media1_error = self._fetch_media1_profiles(media1_url)
        call = self._probe_operation if profiles else self._optional
        services = call(session.device.GetServices, IncludeCapability=False) or []
        urls = {get_field(service, "Namespace"): _address(get_field(service, "XAddr")) for service in services}
        if not media1_url:
            profiles, media1_error = self._fetch_media1_profiles(urls.get(MEDIA1_NAMESPACE, ""))
        media2_url = urls.get(MEDIA2_NAMESPACE)
        if media2_url and (media2_profiles := call(create_media2_operation(session, urlsplit(media2_url).path))):
            encoded_tokens = {profile.token for profile in media2_profiles if profile.width_px}
            profiles = [item for item in profiles if not item.is_width_assumed or item.token in encoded_tokens]
            profiles += media2_profiles
        if media1_error and not profiles:
            raise media1_error
        return ptz_url or urls.get(_PTZ_NAMESPACE, ""), profiles

    def _fetch_media1_profiles(self, url: str) -> tuple[list[Profile], RiverlensError | None]:
        """Return the profiles, or the error: a Media2 camera may list a Media1 service that it does not serve."""
        try:
            return self._session.call(create_media1_operation(self._session, urlsplit(url).path)) if url else [], None
        except (LoginRefusedError, UnreachableError):
            raise
        except RiverlensError as error:
            return [], error

    def _fetch_spaces(self, configuration: Any) -> PtzSpaces:
        node_token = get_field(configuration, "NodeToken")
        nodes = self._optional(self._ptz.GetNodes) or []
        node = next((node for node in nodes if len(nodes) == 1 or get_field(node, "token") == node_token), None)
        spaces = parse_spaces(get_field(node, "SupportedPTZSpaces"), get_field(configuration, "PanTiltLimits", "Range"))
        if spaces is None:
            raise self._cannot_aim()
        return spaces

    def _reachable_stream(self) -> str:
        ours, named = urlsplit(self._camera.onvif), urlsplit(self._named_stream)
        if named.scheme not in ("rtsp", "rtsps"):
            raise RiverlensError(f"{self._session.host} names no RTSP stream. Set local_camera.url.")
        host, port = self._session.host.removesuffix(f":{ours.port}"), port_of(self._named_stream)
        # A router that renumbers ports may well lead 554 to another camera. Any other number was chosen for this one.
        if self._ports_differ and named.hostname != ours.hostname and port == _FACTORY_RTSP_PORT:
            raise RiverlensError(
                f"{self._session.host} is behind port forwarding and names only its inner RTSP port. "
                f"Set local_camera.url to {named.scheme}://{host}:PORT{named.path}, with the port forwarded to {port}."
            )
        return named._replace(netloc=f"{host}:{port}").geturl()

    def _cannot_aim(self) -> RiverlensError:
        return RiverlensError(
            f"{self._session.host} has no absolute moves, so it cannot be aimed. "
            "Use a head that supports ONVIF's AbsoluteMove, or remove [local_camera]."
        )


def _address(text: str | None) -> str:
    """Empty unless it is one that can be taken apart."""
    with suppress(ValueError):
        if text and port_of(text.strip()):
            return text.strip()
    return ""
