"""Where and when a passage was, and whether one ship can have made two. No I/O."""

import math
from typing import Literal, NamedTuple, Protocol

from riverlens.core.clock import parse_time
from riverlens.core.events import Direction, PassageEvent
from riverlens.core.fleet import CropKind
from riverlens.core.geometry import Pose
from riverlens.core.measurement import Measurement, make_length
from riverlens.hub.intake import ship_of
from riverlens.identity.history import History
from riverlens.tracking.fleet import FASTEST_M_S, SIGHT_M

HORIZON_S = 86_400.0
"""Passages that are further apart are not compared. In that time a ship could go 1,300 km."""
_CLOCK_ERROR_S = 60.0
_UNSET_CLOCK = parse_time("1980-01-01")


class Placed(Protocol):
    @property
    def latitude(self) -> float | None: ...
    @property
    def longitude(self) -> float | None: ...


class Sight(NamedTuple):
    """Of a passage's latest sighting."""

    latitude: float | None = None
    longitude: float | None = None
    model: str | None = None
    """None if it has no vectors."""
    teaches: bool = False
    rank: str | None = None
    crop_kind: CropKind | None = None


class Stay(NamedTuple):
    """All that naming depends on. Nothing here changes when a station takes up the hub's answer."""

    station: str
    passage: str
    started: float
    ended: float
    """Or, until it is `over`, when it was last reported."""
    over: bool
    latitude: float | None
    longitude: float | None
    length_m: float | None
    transit: bool
    direction: Direction | None
    ship: str | None
    mmsi: int | None
    name: str | None
    """These three are set only by AIS or an operator. A hull that borrows an MMSI has no `ship`."""
    by_operator: bool
    role: Literal["lesson", "question"] | None
    model: str | None
    sighting: str | None
    crop_kind: CropKind | None = None
    length_error_m: float | None = None

    @property
    def measured_length(self) -> Measurement | None:
        return make_length(self.length_m, self.length_error_m)

    @property
    def key(self) -> tuple[str, str]:
        return self.station, self.passage


def stay_of(event: PassageEvent, sight: Sight) -> Stay | None:
    if event.event == "passage.retracted":
        return None
    source, convoy = event.identity.source, "convoy" in event.flags
    # What an operator says of a whole vessel does not make a guess at one of its passages sure.
    sure = source == "ais" or (source == "operator" and (sight.teaches or event.ais == "linked"))
    ship, role = ship_of(event) if sure else None, None
    if sight.model and not event.is_open and not convoy:
        if ship and sight.teaches:
            role = "lesson"
        elif source in ("none", "appearance") and event.ais in ("silent", "unavailable"):
            role = "question"
    place = event.motion if sight.latitude is None or sight.longitude is None else sight
    return Stay(
        event.station,
        event.passage,
        started := parse_time(event.started),
        max(started, parse_time(event.end_time)),
        not event.is_open,
        place.latitude,
        place.longitude,
        None if convoy else event.measured_length_m,
        event.outcome == "transit",
        event.motion.direction,
        ship,
        event.identity.mmsi if sure else None,
        event.identity.name if sure else None,
        source == "operator",
        role,  # type: ignore[arg-type]
        sight.model,
        sight.rank,
        sight.crop_kind,
        event.length_error_m,
    )


def distance_m(one: Placed, other: Placed) -> float | None:
    """In a straight line, which no river is shorter than."""
    if one.latitude is None or one.longitude is None or other.latitude is None or other.longitude is None:
        return None
    return math.hypot(*Pose(one.latitude, one.longitude, 0, 0).to_plane(other.latitude, other.longitude))


def apart_s(one: Stay, other: Stay) -> float:
    return max(0.0, one.started - other.ended, other.started - one.ended)


def too_far(one: Stay, other: Stay) -> bool:
    """Whether no ship can have made both. Each station sees some way, so neighbours may see one ship at once."""
    if one.station == other.station or min(one.started, other.started) < _UNSET_CLOCK:
        return False
    return (distance_m(one, other) or 0) > 2 * SIGHT_M + FASTEST_M_S * (apart_s(one, other) + _CLOCK_ERROR_S)


def rules_out(known: Stay, here: Stay) -> bool:
    """Whether the ship that made one passage cannot be named in the other."""
    if known.station != here.station and distance_m(known, here) is not None:
        return too_far(known, here)
    if not apart_s(known, here):
        return True
    first, second = sorted((known, here), key=lambda stay: stay.started)
    history = History(left=first.ended, direction=first.direction)
    return (
        known.station == here.station and first.transit and not history.could_arrive(second.started, second.direction)
    )
