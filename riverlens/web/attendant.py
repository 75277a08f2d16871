"""What the page asks of a running station, and the values that pass between them."""

from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, ConfigDict, Field

from riverlens.core.boxes import Image
from riverlens.core.corrections import CorrectionRecord, Request
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Candidate, Health, Mode, ShipInView, Value
from riverlens.core.site import Line, Point, Section, Zone

type Place = tuple[float, float]
"""Metres east and north of the camera."""

_LEAST_AREA = 1e-5
"""Of the picture: a few pixels."""


class BusyError(RiverlensError):
    """The station or the database did not get round to it, and nothing has changed."""


class StaleError(RiverlensError):
    """What was to be changed has changed since it was read."""


class SeenShip(ShipInView):
    place_m: Place | None = Field(description="East and north of the camera.")
    length_m: float | None


class AisShip(Value):
    mmsi: int
    name: str | None
    box: tuple[float, float, float, float] | None = Field(description="In fractions of the picture, if it is in it.")
    place_m: Place = Field(description="East and north of the camera.")
    course_deg: float | None
    speed_kn: float
    length_m: float | None


class Plan(Value):
    heading_deg: float
    hfov_deg: float
    water_m: tuple[Place, ...] = Field(description="The water in the picture, east and north of the camera.")


class LatestCloseUp(Value):
    passage: str
    time: str


class Live(Value):
    frame: int | None = Field(description="The number of the picture that the boxes belong to.")
    frame_time: str | None
    ended: bool = Field(description="A demo's river has run out, and this is its last picture.")
    ships: tuple[SeenShip, ...]
    ais_ships: tuple[AisShip, ...] = Field(description="The nearest, where their reports put them.")
    lines: tuple[Line, ...]
    plan: Plan | None
    close_up: LatestCloseUp | None
    health: Health


def _has_area(points: list[Point]) -> list[Point]:
    pairs = zip(points, points[1:] + points[:1], strict=True)
    if abs(sum(x * next_y - next_x * y for (x, y), (next_x, next_y) in pairs)) < 2 * _LEAST_AREA:
        raise ValueError("its corners must enclose a part of the picture")
    return points


Outline = Annotated[list[Point], Field(min_length=3, max_length=200), AfterValidator(_has_area)]
PoseKey = Literal[
    "latitude", "longitude", "height_m", "heading_deg", "pitch_deg", "hfov_deg", "vfov_deg", "roll_deg", "distortion"
]


class DrawnZone(Zone):
    points: Outline


class Settings(Value):
    """The part of the site file that the page edits."""

    revision: str = Field(description="Changes when these values do.")
    water: list[Point] | None
    zones: list[Zone]
    pose: dict[PoseKey, float | None]
    read_only: str | None = Field(description="Why it cannot be saved, if it cannot.")
    bearing_error_deg: float | None = Field(description="Of the pose as ships have corrected it. Null until one has.")
    learned_pose: dict[str, float] | None
    horizon: tuple[float, float] | None = Field(description="Its height at the left and right, in fractions.")


class SettingsChange(Section):
    """What is left out stays as it is."""

    revision: str = Field(description="As it was read.")
    water: Outline | None = Field(None, description="Null is the default: all that is below the horizon.")
    zones: list[DrawnZone] = Field([], max_length=50)
    pose: dict[PoseKey, float] = Field({})


class Mark(Section):
    model_config = ConfigDict(title="Landmark")

    point: Point = Field(description="In fractions of the picture.")
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)
    height_m: float = Field(0.0, ge=-100, le=3000, description="Above the water.")


class LandmarkFit(Value):
    before: dict[str, float]
    after: dict[str, float]
    errors: dict[str, float] = Field(description="Standard deviations.")
    bearing_error_deg: float
    shown_at: list[tuple[float, float]] = Field(description="Where the fitted camera shows each, in fractions.")
    misses_px: list[float]


class Lookalike(Candidate):
    image: str = Field(description="The address of its most alike picture.")


class About(Value):
    role: Literal["station", "hub"] = "station"
    station: str
    timezone: str
    mode: Mode
    version: str
    has_password: bool
    labels: tuple[str, ...] = Field(description="The types that an operator can give.")


class Attendant(Protocol):
    """Any thread may call these."""

    def live(self) -> Live: ...

    def picture(self, frame: int | None) -> Image | None:
        """That frame if it is still at hand, and else the newest. Someone is watching."""

    def close_up(self) -> bytes | None: ...

    def metrics(self) -> tuple[bytes, str]:
        """The text, and its media type."""

    def search(self, photo: Image, count: int) -> list[Lookalike]: ...

    def correct(self, request: Request) -> CorrectionRecord: ...

    def settings(self) -> Settings: ...

    def change_settings(self, change: SettingsChange) -> Settings: ...

    def fit_landmarks(self, marks: list[Mark]) -> LandmarkFit: ...
