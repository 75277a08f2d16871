"""What AIS says about a ship. Unknown is None throughout."""

import math
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from riverlens.core.clock import iso

TYPE_LABELS = ("cargo", "tanker", "passenger", "tug", "other")
MEASURES = ("length", "beam", "draught", "to_bow", "to_stern", "to_port", "to_starboard")
"""The type classifier's inputs, all in metres. The declared type is never one."""
LONGEST_INLAND_HULL_M = 135.0
MAX_HULL_LENGTH_M = 460.0
"""The longest ship that has been built."""
_MIN_PUSHER_LENGTH_M = 15.0
"""A shorter type 5 length beside a far longer inland length is a tenth of the hull's, and a longer one a pusher's."""
_TENTH = 0.2
"""Many inland transponders put a tenth of a value into type 5. One under this share of the true value is such."""
_LEAST_DRAUGHT_M, _SKIFF_M = 0.45, 20.0
"""No longer hull draws less, so that is a tenth too."""


def type_label(ship_type: int | None) -> str | None:
    """The label for an AIS ship-type code, or None if the code declares nothing."""
    if ship_type is None or not 20 <= ship_type <= 99:
        return None
    return (
        "tug" if ship_type in (31, 32, 52) else {6: "passenger", 7: "cargo", 8: "tanker"}.get(ship_type // 10, "other")
    )


TYPE_CODES = {label: tuple(code for code in range(100) if type_label(code) == label) for label in TYPE_LABELS}

type _Pair = tuple[float | None, float | None]


def _size_m(one: float | None, other: float | None, inland_m: float | None) -> float | None:
    """From the antenna's distances to two opposite sides, unless only the inland message has it right."""
    size_m = (one or 0) + (other or 0)
    return size_m if size_m > _TENTH * (inland_m or 0) else inland_m


class Fix(NamedTuple):
    """Where the antenna was, and how the ship moved."""

    latitude: float | None
    longitude: float | None
    speed_kn: float | None
    course_deg: float | None
    heading_deg: float | None
    coarse: bool = False
    """A long-range report: good to 200 m only."""


class HullGeometry(NamedTuple):
    """A hull's declared size and its antenna's position, in metres. Unknown is None."""

    length_m: float | None
    beam_m: float | None
    to_bow_and_stern_m: tuple[float, float] | None
    to_port_and_starboard_m: tuple[float, float] | None


@dataclass(frozen=True)
class Particulars:
    """A ship's static data. The `inland` fields and `eni` come from the inland message, DAC 200 FI 10."""

    name: str | None = None
    ship_type: int | None = None
    to_bow: float | None = None
    to_stern: float | None = None
    to_port: float | None = None
    to_starboard: float | None = None
    draught: float | None = None
    eni: str | None = None
    inland_length: float | None = None
    inland_beam: float | None = None
    inland_draught: float | None = None

    @classmethod
    def from_ais(
        cls, name: str | None, ship_type: int | None, antenna: tuple[float, float, float, float], draught: float
    ) -> "Particulars":
        """From fields in which 0 means not available. `antenna` is to bow, stern, port and starboard."""
        bow, stern, port, starboard = antenna
        along: _Pair = (bow, stern) if bow or stern else (None, None)
        across: _Pair = (port, starboard) if port or starboard else (None, None)
        return cls(name or None, ship_type or None, *along, *across, draught or None)

    @property
    def length_m(self) -> float | None:
        inland_m = self.inland_length if (self.inland_length or 0) <= MAX_HULL_LENGTH_M else None
        return _size_m(self.to_bow, self.to_stern, inland_m)

    @property
    def beam_m(self) -> float | None:
        return _size_m(self.to_port, self.to_starboard, self.inland_beam)

    @property
    def draught_m(self) -> float | None:
        # Half of inland ships give type 5 a tenth of their draught.
        return self.inland_draught or self.draught

    def get_hull_geometry(self) -> HullGeometry:
        """Return the size, and the antenna offsets along each axis on which they are known."""
        along_m = self.to_bow or 0, self.to_stern or 0
        across_m = self.to_port or 0, self.to_starboard or 0
        if self.length_m and _MIN_PUSHER_LENGTH_M <= sum(along_m) < self.length_m:
            # Type 5 describes the pusher, and the inland message the convoy, whose barges lie ahead.
            along_m = self.length_m - along_m[1], along_m[1]
        # With 0 to both bow and port, AIS gives the size and says that the antenna's position is unknown.
        has_antenna_position = bool(self.to_bow or self.to_port)
        return HullGeometry(
            self.length_m,
            self.beam_m,
            along_m if has_antenna_position and math.isclose(sum(along_m), self.length_m or 0) else None,
            across_m if has_antenna_position and sum(across_m) == self.beam_m else None,
        )

    @property
    def measures(self) -> tuple[float | None, ...]:
        """In the order of MEASURES, without what cannot be meant."""
        length_m, beam_m, along_m, across_m = self.get_hull_geometry()
        draught_m = self.draught_m
        if draught_m and draught_m < _LEAST_DRAUGHT_M and (length_m or 0) > _SKIFF_M:
            draught_m = None
        antenna_m = self.to_bow, self.to_stern, self.to_port, self.to_starboard
        is_as_declared = (along_m, across_m) == (antenna_m[:2], antenna_m[2:])
        return length_m, beam_m, draught_m, *(antenna_m if is_as_declared else (None,) * 4)

    @property
    def is_inland(self) -> bool:
        return bool(self.eni or self.inland_length or self.inland_draught)

    def updated(self, newer: "Particulars") -> "Particulars":
        return replace(self, **{name: value for name, value in asdict(newer).items() if value is not None})


_NO_FIX = Fix(None, None, None, None, None)


class Report(NamedTuple):
    time: float | None
    mmsi: int
    fix: Fix | None = None
    particulars: Particulars | None = None

    def row(self) -> dict[str, object]:
        """As `riverlens ais` prints it."""
        time, mmsi, fix, ship = self
        fix = fix or _NO_FIX
        return {
            "time": None if time is None else iso(time),
            "mmsi": mmsi,
            "latitude": fix.latitude,
            "longitude": fix.longitude,
            "speed_kn": fix.speed_kn,
            "course_deg": fix.course_deg,
            "heading_deg": fix.heading_deg,
            "name": ship and ship.name,
            "ship_type": ship and ship.ship_type,
            "length_m": ship and ship.length_m,
            "beam_m": ship and ship.beam_m,
            "draught_m": ship and ship.draught_m,
            "eni": ship and ship.eni,
        }


class Heard(NamedTuple):
    """A valid AIS message. It shows that the feed is alive even when it holds no report of a ship."""

    time: float
    report: Report | None
    source: str = ""
    """The URL of the feed, or the path of the log, that delivered the message."""
    transmitter_position: tuple[float, float] | None = None
    """Latitude and longitude of the sender of a message that has no `report`, such as a base station."""
