"""What the station publishes. docs/mqtt.md describes every field."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from riverlens.core.measurement import Measurement, make_length

Mode = Literal["live", "replay", "sim"]
EventName = Literal["passage.started", "passage.identified", "passage.ended", "passage.corrected", "passage.retracted"]
Outcome = Literal["transit", "turned_back", "arrived", "departed", "interrupted"]
AisState = Literal["pending", "linked", "ambiguous", "silent", "unavailable"]
Direction = Literal["left_to_right", "right_to_left", "toward", "away"]
Flag = Literal[
    "moored", "convoy", "appearance_mismatch", "type_mismatch", "no_close_up", "not_seen", "unstored", "two_places"
]
TypeSource = Literal["image+ais", "image", "ais", "operator", "none"]
Part = Literal["whole", "bow", "stern", "section"]
"""Of a hull, in a close-up."""
Blindness = Literal[
    "darkness",
    "low_visibility",
    "lost_video",
    "lost_ais",
    "untrusted_pose",
    "unset_clock",
    "clock_step",
    "failed_inference",
    "downtime",
]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)


class Candidate(Value):
    vessel: str
    mmsi: int | None
    name: str | None
    likeness: float


class Origin(Value):
    """A passage at another station."""

    station: str
    passage: str
    time: str


class Identity(Value):
    vessel: str | None = None
    mmsi: int | None = None
    eni: str | None = None
    name: str | None = None
    source: Literal["ais", "appearance", "operator", "none"] = "none"
    confidence: float | None = None
    candidates: tuple[Candidate, ...] = ()
    origin: Origin | None = None
    """Where the hull was learned, if a hub has named it."""


class ShipType(Value):
    label: str = "unknown"
    confidence: float | None = None
    declared: str | None = None
    source: TypeSource = "none"
    because: str | None = None


class Motion(Value):
    latitude: float | None = None
    longitude: float | None = None
    speed_kn: float | None = None
    speed_error_kn: float | None = None
    """One standard deviation, if the camera measured the speed."""
    course_deg: float | None = None
    direction: Direction | None = None


class Crossing(Value):
    line: str
    time: str
    direction: str


class Envelope(Value):
    """What every message that goes through the outbox has. The store fills in `id`, `store` and `seq`."""

    topic: ClassVar[str]

    schema_version: int = Field(default=1, alias="schema")
    id: str = ""
    store: str = ""
    seq: int | None = None
    mode: Mode
    station: str
    time: str


class PassageEvent(Envelope):
    topic = "passages"

    event: EventName
    passage: str
    started: str
    outcome: Outcome | None
    ais: AisState
    identity: Identity
    type: ShipType
    motion: Motion
    measured_length_m: int | None
    length_error_m: float | None = None
    """One standard deviation."""
    crossings: tuple[Crossing, ...]
    flags: tuple[Flag, ...]
    images: tuple[str, ...]

    @property
    def measured_length(self) -> Measurement | None:
        return make_length(self.measured_length_m, self.length_error_m)

    @property
    def is_open(self) -> bool:
        return self.event in ("passage.started", "passage.identified")

    @property
    def end_time(self) -> str:
        """Of a passage that is over."""
        return self.time


class Correction(PassageEvent):
    reason: str
    ended: str

    @property
    def end_time(self) -> str:
        return self.ended


class Retraction(PassageEvent):
    reason: str
    merged_into: str | None
    """None if it was not a ship."""
    ended: str | None = None

    @property
    def end_time(self) -> str:
        return self.ended or self.time


_WITH_REASONS: dict[EventName, type[PassageEvent]] = {"passage.corrected": Correction, "passage.retracted": Retraction}


def read_passage_event(payload: str | bytes) -> PassageEvent:
    event = PassageEvent.model_validate_json(payload)
    return kind.model_validate_json(payload) if (kind := _WITH_REASONS.get(event.event)) else event


class CoverageEvent(Envelope):
    topic = "coverage"

    event: Literal["coverage.lost", "coverage.restored"]
    reason: Blindness
    started: str
    ended: str | None


class ShipInView(Value):
    passage: str
    box: tuple[float, float, float, float]
    ais: AisState
    identity: Identity
    type: ShipType
    motion: Motion


class Ships(Value):
    time: str
    ships: tuple[ShipInView, ...]


class SourceState(Value):
    state: Literal["ok", "starting", "lost", "untrusted", "missing"]
    detail: str | None = None


class Health(Value):
    time: str
    backend: str
    outbox: int
    sources: dict[str, SourceState]


class LastShip(Value):
    title: str
    passage: str
    started: str
    mmsi: int | None
    source: str
    type: str
    direction: str | None
    length_m: int | None
    flags: tuple[Flag, ...]


class Summary(Value):
    last_ship: LastShip | None
    midnight: str
    today: int
    types_today: dict[str, int]
    in_view: int
