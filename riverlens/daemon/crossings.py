"""Each crossing counts once, even if the station dies or loses sight with a ship on the line."""

from collections.abc import Sequence

from riverlens.core.clock import iso, parse_time
from riverlens.core.events import Crossing, Direction, Value
from riverlens.daemon.logbook import Logbook

_KEY = "crossings"
_SAME_SHIP_S, _SAME_HULL_S = 180.0, 20.0
"""Two crossings of one line, the same way, are one if they are this close: with one MMSI, and with none to go by.

A new track may be on the stern alone, which crosses half a hull's length later.
"""


def shifted(crossings: Sequence[Crossing], step_s: float) -> tuple[Crossing, ...]:
    return tuple(item.model_copy(update={"time": iso(parse_time(item.time) + step_s)}) for item in crossings)


class _Made(Value):
    mmsi: int | None
    crossings: tuple[Crossing, ...]
    interrupted: float | None = None
    left_out: tuple[Crossing, ...] = ()
    """Those that another has counted, which may be forgotten before this one ends."""
    direction: Direction | None = None
    successor: str | None = None
    """The passage that has made the crossing which this one was interrupted before."""

    def may_precede(self, mmsi: int | None, started: float) -> bool:
        """Return whether a passage with that `mmsi` and start time may be the rest of this one."""
        is_other_ship = mmsi and self.mmsi and mmsi != self.mmsi
        return self.interrupted is not None and started >= self.interrupted and not is_other_ship

    def has(self, crossing: Crossing, mmsi: int | None, started: float) -> bool:
        if not self.may_precede(mmsi, started):
            return False
        within_s = _SAME_SHIP_S if mmsi and self.mmsi else _SAME_HULL_S
        return any(
            (own.line, own.direction) == (crossing.line, crossing.direction)
            and abs(parse_time(own.time) - parse_time(crossing.time)) <= within_s
            for own in self.crossings
        )


class Crossings:
    """A crossing is no event of its own, so it is stored here until its passage's next one."""

    def __init__(self, logbook: Logbook) -> None:
        self._logbook = logbook
        stored = logbook.store.recall(_KEY) if logbook.mode == "live" else None
        self._made = {passage: _Made.model_validate(fields) for passage, fields in (stored or {}).items()}

    def of(self, passage: str) -> tuple[Crossing, ...] | None:
        return made.crossings if (made := self._made.get(passage)) else None

    def note(
        self,
        passage: str,
        mmsi: int | None,
        started: float,
        seen: Sequence[Crossing],
        direction: Direction | None = None,
    ) -> tuple[Crossing, ...]:
        """Returns those that no interrupted passage has counted."""
        known = self._made.get(passage) or _Made(mmsi=mmsi, crossings=())
        updated = _Made(mmsi=mmsi, crossings=(), direction=direction)
        left_out = tuple(
            item
            for item in seen
            if (item in known.left_out and mmsi in (known.mmsi, None))
            or self._is_counted(item, passage, updated, started, was_own=item in known.crossings)
        )
        own = tuple(item for item in seen if item not in left_out)
        updated = updated.model_copy(update={"crossings": own, "left_out": left_out})
        if updated != known:
            self._made[passage] = updated
            self._save()
        return own

    def _is_counted(self, crossing: Crossing, passage: str, ship: _Made, started: float, was_own: bool) -> bool:
        """Return whether an interrupted passage has counted `crossing`.

        With no MMSI to go by, it may be that of a second ship, which was interrupted on its way to the line.
        """
        matches = [made for made in self._made.values() if made.has(crossing, ship.mmsi, started)]
        if not matches or any(made.mmsi and made.mmsi == ship.mmsi for made in matches):
            return bool(matches)
        if was_own:
            return False
        for name, made in self._made.items():
            has_crossed = any(item.line == crossing.line for item in (*made.crossings, *made.left_out))
            is_same_way = ship.direction is not None and made.direction == ship.direction
            if (
                is_same_way
                and not has_crossed
                and made.successor in (None, passage)
                and made.may_precede(ship.mmsi, started)
            ):
                self._made[name] = made.model_copy(update={"successor": passage})
                return False
        return True

    def end(self, passage: str, time: float, interrupted: bool) -> None:
        if (made := self._made.pop(passage, None)) is None:
            return
        self._made = {
            name: other
            for name, other in self._made.items()
            if other.interrupted is None or abs(time - other.interrupted) <= 2 * _SAME_SHIP_S
        }
        if interrupted:
            self._made[passage] = made.model_copy(update={"interrupted": time})
        self._save()

    def clock_stepped(self, step_s: float) -> None:
        for passage, made in self._made.items():
            if made.interrupted is not None:
                crossings = shifted(made.crossings, step_s)
                times = {"crossings": crossings, "interrupted": made.interrupted + step_s}
                self._made[passage] = made.model_copy(update=times)
        self._save()

    def left_open(self) -> list[str]:
        return [passage for passage, made in self._made.items() if made.interrupted is None]

    def _save(self) -> None:
        if self._logbook.mode == "live":
            with self._logbook.writing():
                self._logbook.store.remember(_KEY, {name: made.model_dump() for name, made in self._made.items()})
