"""The simulated camera's main and sub-stream profiles, as the Media1 and Media2 services list them."""

from riverlens.sim.onvif_ptz import NODE
from riverlens.sim.onvif_soap import tags

SUB_STREAM_TOKEN = "Profile_2"
_SOURCE = (
    tags(Name="Source", UseCount=2, SourceToken="Source_1") + '<tt:Bounds x="0" y="0" width="1920" height="1080"/>'
)
_PTZ = tags(Name="PTZ", UseCount=2, NodeToken=NODE)


def format_media1_profiles(main_encoding: str) -> str:
    return "".join(
        f'<trt:Profiles token="{token}">{tags(Name=token)}'
        + tags(
            VideoSourceConfiguration=_SOURCE,
            VideoEncoderConfiguration=None if "H265" in encoder else encoder,
            PTZConfiguration=_PTZ,
        )
        + "</trt:Profiles>"
        for token, encoder in _format_encoders(main_encoding).items()
    )


def format_media2_profiles(main_encoding: str, has_configurations: bool) -> str:
    """Media2 returns a profile's configurations only if the request names their types."""
    return "".join(
        f'<tr2:Profiles token="{token}">{tags("tr2", Name=token)}'
        + tags("tr2", Configurations=tags("tr2", VideoSource=_SOURCE, VideoEncoder=encoder, PTZ=_PTZ))
        * has_configurations
        + "</tr2:Profiles>"
        for token, encoder in _format_encoders(main_encoding).items()
    )


def _format_encoders(main_encoding: str) -> dict[str, str]:
    """Return each profile's encoder configuration, by the profile's token."""
    streams = {"Profile_1": (main_encoding, 1920, 1080), SUB_STREAM_TOKEN: ("H264", 704, 576)}
    return {
        token: tags(Name="Encoder", UseCount=1, Encoding=encoding, Resolution=tags(Width=width, Height=height))
        for token, (encoding, width, height) in streams.items()
    }
