"""A camera's media profiles, from ONVIF's Media1 and Media2 services. Only Media2 can describe H.265."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from riverlens.ptz.onvif_session import Session, get_field, parse_schema_element

MEDIA1_NAMESPACE = "http://www.onvif.org/ver10/media/wsdl"
MEDIA2_NAMESPACE = "http://www.onvif.org/ver20/media/wsdl"
_MEDIA1_STREAM_SETUP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}


@dataclass(frozen=True)
class Profile:
    token: str
    source_token: str | None
    """Identifies the sensor, on a camera that has several."""
    width_px: int
    """0 if the profile has no video encoder."""
    encoding: str | None
    ptz_configuration: Any
    """A `PTZConfiguration`, or None."""
    get_stream_uri: Callable[[], str | None]
    """The GetStreamUri operation, to be passed to `Session.call`."""
    is_width_assumed: bool = False


def create_media1_operation(session: Session, path: str) -> Callable[[], list[Profile]]:
    """Return GetProfiles of the Media1 service at `path`, to be passed to `Session.call`."""
    service = session.service("media", path)

    def get_stream_uri(token: str) -> str | None:
        return get_field(service.GetStreamUri(StreamSetup=_MEDIA1_STREAM_SETUP, ProfileToken=token), "Uri")

    def get_profiles() -> list[Profile]:
        replies = service.GetProfiles() or []
        profiles = [
            Profile(
                reply.token,
                get_field(reply, "VideoSourceConfiguration", "SourceToken"),
                get_field(reply, "VideoEncoderConfiguration", "Resolution", "Width") or 0,
                get_field(reply, "VideoEncoderConfiguration", "Encoding"),
                get_field(reply, "PTZConfiguration"),
                partial(get_stream_uri, reply.token),
            )
            for reply in replies
        ]
        if profiles and not profiles[0].width_px:  # Dahua omits an H.265 encoder; the main stream is listed first
            source_width_px = get_field(replies[0], "VideoSourceConfiguration", "Bounds", "width") or 0
            profiles[0] = replace(profiles[0], width_px=source_width_px, is_width_assumed=True)
        return profiles

    return get_profiles


def create_media2_operation(session: Session, path: str) -> Callable[[], list[Profile]]:
    """Return GetProfiles of the Media2 service at `path`. onvif-zeep has no WSDL for that service."""
    post = partial(session.post_operation, MEDIA2_NAMESPACE, path)

    def get_stream_uri(token: str) -> str | None:
        return post("GetStreamUri", Protocol="RTSP", ProfileToken=token).findtext("{*}Uri")

    def get_profiles() -> list[Profile]:
        return [
            Profile(
                reply.get("token"),
                reply.findtext("{*}Configurations/{*}VideoSource/{*}SourceToken"),
                int(reply.findtext("{*}Configurations/{*}VideoEncoder/{*}Resolution/{*}Width") or 0),
                reply.findtext("{*}Configurations/{*}VideoEncoder/{*}Encoding"),
                parse_schema_element(reply.find("{*}Configurations/{*}PTZ"), "PTZConfiguration"),
                partial(get_stream_uri, reply.get("token")),
            )
            for reply in post("GetProfiles", Type="All").iterfind("{*}Profiles")
        ]

    return get_profiles


def rank_profiles(profiles: Sequence[Profile]) -> list[Profile]:
    """Return the profiles of the steerable sensor, widest first. A main stream need not have PTZ attached itself."""
    ptz_sources = {profile.source_token for profile in profiles if profile.ptz_configuration} - {None}
    return sorted(
        (profile for profile in profiles if profile.ptz_configuration or profile.source_token in ptz_sources),
        key=lambda profile: (-profile.width_px, profile.is_width_assumed, profile.encoding == "JPEG"),
    )
