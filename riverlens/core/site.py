"""The site file's keys. docs/site-file.md describes them."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, field_validator

from riverlens.core.clock import zone_named
from riverlens.core.errors import RiverlensError
from riverlens.core.geometry import Optics, Pose
from riverlens.core.tls import TrustStore
from riverlens.core.urls import with_login

POSE_KEYS = ("latitude", "longitude", "height_m", "heading_deg", "pitch_deg", "hfov_deg")
CONNECTION_KEYS = frozenset({"onvif", "url", "username", "password", "ca_file"})
"""The keys that say how to reach a camera, not what it shows."""


def _beside_site_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _checked_url(url: str, *forms: str) -> str:
    """`forms` are examples, such as `udp://HOST:PORT`. The message leaves out the address and its password."""
    try:
        parts = urlsplit(url)
        form = next(form for form in forms if form.startswith(f"{parts.scheme}://"))
        port = parts.port
        if (parts.hostname if "HOST" in form else parts.path) and (port or "PORT" not in form):
            return url
    except (StopIteration, ValueError):
        pass
    raise ValueError(f"write it as {' or '.join(forms)}")


def _video_source(url: str, info: ValidationInfo) -> str:
    if "://" in url or not url:
        return _checked_url(url, "rtsp://HOST/path", "rtsps://HOST/path")
    return str(_beside_site_file(Path(url), info))


def _zone_name(name: str) -> str:
    try:
        return zone_named(name).key
    except RiverlensError as error:
        raise ValueError(str(error).rstrip(".")) from None


def _not_zero(value: float) -> float:
    if not value:
        raise ValueError("it cannot be 0")
    return value


LocalPath = Annotated[Path, AfterValidator(_beside_site_file)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Point = tuple[Fraction, Fraction]
FieldOfView = Annotated[float, Field(gt=0.1, lt=170)]
Span = Annotated[float, AfterValidator(_not_zero)]
AisSource = Annotated[
    str, AfterValidator(lambda url: _checked_url(url, "udp://HOST:PORT", "tcp://HOST:PORT", "serial:///dev/ttyUSB0"))
]
ZoneName = Annotated[str, AfterValidator(_zone_name)]
Backend = Literal["auto", "tensorrt", "cuda", "onnxruntime"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


class Login(Section):
    username: str | None = None
    password: SecretStr = SecretStr("")

    def signed(self, url: str) -> str:
        return with_login(url, self.username, self.password.get_secret_value()) if "://" in url else url


class Station(Section):
    id: str
    data_dir: LocalPath = Path("data")
    timezone: ZoneName = "UTC"

    @field_validator("id")
    @classmethod
    def _fits_a_topic(cls, name: str) -> str:
        if not (len(name) <= 64 and name.translate(dict.fromkeys(b"-_.")).isalnum()):
            raise ValueError("it goes into MQTT topics, so use up to 64 letters, digits, dots, hyphens and underscores")
        return name

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


class CameraConnection(Login):
    section_name: ClassVar[str]

    url: Annotated[str, AfterValidator(_video_source)] | None = None
    ca_file: LocalPath | None = None

    @property
    def trust_store(self) -> TrustStore:
        return TrustStore(self.section_name, self.ca_file)


class GlobalCamera(CameraConnection):
    section_name = "global_camera"

    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    height_m: float | None = Field(None, gt=0, le=1000)
    heading_deg: float | None = Field(None, ge=-360, le=360)
    pitch_deg: float | None = Field(None, ge=-80, le=45)
    hfov_deg: FieldOfView | None = None
    vfov_deg: FieldOfView | None = None
    roll_deg: float = Field(0.0, ge=-45, le=45)
    principal_point: Point = (0.5, 0.5)
    distortion: float = Field(0.0, ge=-0.6, le=0.3)
    delay_s: float = Field(0.0, ge=-120, le=120)
    water: Annotated[list[Point], Field(min_length=3)] | None = None
    analysis_fps: float = Field(2.0, ge=0.5, le=60)
    detect_width: int = Field(1280, ge=320, le=2560)
    saved_frames: int = Field(0, ge=0)

    @property
    def missing_pose_keys(self) -> list[str]:
        return [key for key in POSE_KEYS if getattr(self, key) is None]

    @property
    def pose(self) -> Pose | None:
        return None if self.missing_pose_keys else Pose(*(getattr(self, key) for key in POSE_KEYS[:4]))

    def require_url(self) -> str:
        """Return `url` with the credentials applied, for the commands that open the camera."""
        if self.url is None:
            raise RiverlensError(
                'global_camera.url is missing. Add it to the site file, such as url = "rtsp://HOST/path".'
            )
        return self.signed(self.url)

    def require_pose(self) -> Pose:
        if self.pose is None:
            raise RiverlensError(
                f"global_camera lacks {', '.join(self.missing_pose_keys)}. Add them; a phone's GPS and compass will do."
            )
        return self.pose

    def optics(self, width: int, height: int) -> Optics | None:
        if self.hfov_deg is None or self.pitch_deg is None:
            return None
        lens = self.vfov_deg, self.principal_point, self.distortion
        return Optics(width, height, self.hfov_deg, self.pitch_deg, self.roll_deg, *lens)


class LocalCamera(CameraConnection):
    section_name = "local_camera"

    onvif: Annotated[str, AfterValidator(lambda url: _checked_url(url, "http://HOST", "https://HOST"))]
    pan_ahead: float = Field(0.0, ge=-1, le=1)
    pan_span_deg: Span = 360.0
    tilt_level: float = Field(0.385, ge=-1, le=1)
    tilt_span_deg: Span = 130.0
    wide_hfov_deg: FieldOfView = 60.0
    max_zoom: float = Field(40.0, ge=1, le=100)

    @property
    def mapping_keys(self) -> dict[str, float]:
        """Those that the site file sets. With none, the station measures the mapping."""
        return self.model_dump(exclude=set(CONNECTION_KEYS), exclude_unset=True)


class Ais(Section):
    sources: list[AisSource] = []


class Mqtt(Login):
    url: Annotated[str, AfterValidator(lambda url: _checked_url(url, "mqtt://HOST", "mqtts://HOST"))]
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    snapshot: bool = False
    home_assistant: bool = False
    hub: bool = False
    metered: bool = True
    force_mqtt_3: bool = False


class Storage(Section):
    quota_gb: float = Field(default=20.0, gt=0)
    min_free_gb: float = Field(default=1.0, ge=0)


class Web(Section):
    listen: str = "127.0.0.1:8080"
    password: SecretStr = SecretStr("")

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        parts = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", listen, re.ASCII)
        if listen != "off" and not (parts and int(parts[1]) < 2**16):
            raise ValueError('write it as HOST:PORT, such as "127.0.0.1:8080", or as "off"')
        return listen

    @property
    def address(self) -> tuple[str, int] | None:
        host, _, port = self.listen.rpartition(":")
        return (host.strip("[]"), int(port)) if host else None


class Line(Section):
    name: str = Field(min_length=1)
    points: tuple[Point, Point]
    left_to_right: str = "left_to_right"
    right_to_left: str = "right_to_left"

    @field_validator("points")
    @classmethod
    def _has_length(cls, points: tuple[Point, Point]) -> tuple[Point, Point]:
        if points[0] == points[1]:
            raise ValueError("a line needs two different points")
        return points


DEFAULT_LINE = Line(name="middle", points=((0.5, 0.0), (0.5, 1.0)))


class Zone(Section):
    kind: Literal["lock", "no_look"]
    points: Annotated[list[Point], Field(min_length=3)]
    name: str = ""


class Models(Section):
    backend: Backend = "auto"
    int8: bool = False
    detector: LocalPath | None = None
    embedder: LocalPath | None = None
    classifier: LocalPath | None = None


class Identity(Section):
    threshold: Fraction | None = None
    mismatch_below: Fraction | None = None


class Site(Section):
    station: Station
    global_camera: GlobalCamera = GlobalCamera.model_validate({})
    local_camera: LocalCamera | None = None
    ais: Ais = Ais()
    mqtt: Mqtt | None = None
    web: Web = Web()
    store: Storage = Storage()
    lines: list[Line] = []
    zones: list[Zone] = []
    models: Models = Models()
    identity: Identity = Identity()

    @field_validator("lines")
    @classmethod
    def _named_apart_or_default(cls, lines: list[Line]) -> list[Line]:
        if len({line.name for line in lines}) < len(lines):
            raise ValueError("two lines have the same name")
        return lines or [DEFAULT_LINE]
