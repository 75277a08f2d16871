"""How each station is doing, going by what the hub has heard of it, and whether the hub names ships yet."""

from datetime import datetime
from typing import Any, Literal, get_args

from psycopg.rows import dict_row
from pydantic import Field

from riverlens.core.errors import NotFoundError
from riverlens.core.events import Blindness, Health, Value
from riverlens.hub.archive import time_of
from riverlens.hub.database import Connection, one
from riverlens.hub.trials import standing
from riverlens.identity.levels import STRANGER_TRIALS

Condition = Literal["offline", "stale", "stopped", "impaired", "well"]

STALE_S = 900.0
"""A station repeats its health every five minutes."""
BACKLOG = 20
"""Events in an outbox. A few are always on their way."""
_LISTED = 20
_BLINDED_BY = {"lost_video": "global_camera", "lost_ais": "ais"}

_OPEN_SPELLS = """
SELECT latest.* FROM unnest(%(reasons)s::text[]) asked (reason),
coalesce(s.store, (SELECT store FROM coverage WHERE station = s.id ORDER BY time DESC LIMIT 1)) current_store,
LATERAL (
    SELECT reason, started, ended, time FROM coverage
    WHERE (station, store, reason) = (s.id, current_store, asked.reason) AND seq NOTNULL ORDER BY seq DESC LIMIT 1
) latest WHERE ended ISNULL AND NOT EXISTS (
    SELECT FROM coverage WHERE (station, store, reason) = (s.id, current_store, asked.reason) AND seq ISNULL
    AND ended >= latest.time
)"""
"""Of the station `s`. They go by `seq`, since its clock may step; a full disk ends one without a `seq`."""

_STATIONS = f"""
SELECT id, status, health, heard, extract(epoch FROM now() - heard)::float8 AS unheard_s,
    (SELECT max(started) FROM passages WHERE station = id AND NOT retracted) AS last_passage,
    (SELECT count(*) FROM passages WHERE station = id AND NOT retracted AND started > now() - interval '24 hours')
        AS passages_24h,
    (SELECT coalesce(sum(upper(gap) - lower(gap)), 0) FROM streams, unnest(missing) gap
        WHERE station = id AND store = coalesce(s.store, store)) AS missing,
    (SELECT count(*) FROM set_aside WHERE station = id AND received > now() - interval '24 hours') AS set_aside,
    ARRAY (SELECT reason FROM ({_OPEN_SPELLS}) spells) AS blind
FROM stations s WHERE id = coalesce(%(station)s, id) ORDER BY id"""


class Troubles(Value):
    lost: tuple[str, ...] = Field(description="Sources, by its latest health.")
    blind: tuple[str, ...] = Field(description="The reasons of the open blind spells that `lost` does not explain.")
    disk: bool = Field(description="Its health doubts its disk.")
    missing: int = Field(description="Events in open gaps of `seq`, but for those of a replaced store.")
    backlog: int = Field(description=f"Events in its outbox, if there are at least {BACKLOG}.")
    set_aside: int = Field(description="Messages in the last 24 hours.")

    @property
    def need_attention(self) -> bool:
        """Night needs none."""
        faults = set(self.blind) - {"darkness", "low_visibility"}
        return any((self.lost, faults, self.disk, self.missing, self.backlog, self.set_aside))


class StationState(Value):
    id: str
    condition: Condition
    status: str | None = Field(description="The last that it, or its last will, gave.")
    last_heard: str | None = Field(description="By the hub's clock.")
    unheard_s: float | None
    last_passage: str | None
    passages_24h: int
    troubles: Troubles
    health: Health | None


class Gap(Value):
    store: str
    topic: str
    first: int
    last: int


class BlindSpell(Value):
    reason: str
    started: str
    ended: str | None


class Aside(Value):
    topic: str
    received: str
    reason: str
    excerpt: str


class StationView(StationState):
    gaps: tuple[Gap, ...] = Field(description="The oldest.")
    spells: tuple[BlindSpell, ...] = Field(description="Those that are open, and then the latest others.")
    asides: tuple[Aside, ...] = Field(description="The latest messages that were set aside.")


class Naming(Value):
    model: str | None = Field(description="Null for a threshold from the hub's file, and before the first trial.")
    threshold: float | None = Field(description="Until there is one, a likeness is only a candidate.")
    trials: int | None = Field(description="Null for a threshold from the hub's file.")
    trials_needed: int = STRANGER_TRIALS


def naming(connection: Connection) -> list[Naming]:
    if (given := one(connection, "SELECT threshold FROM hub")) is not None:
        return [Naming(model=None, threshold=given, trials=None)]
    return [
        Naming(model=model, threshold=levels.threshold, trials=levels.stranger_trials)
        for model, levels in standing(connection).items()
    ] or [Naming(model=None, threshold=None, trials=0)]


def condition_of(status: str | None, unheard_s: float | None, troubles: Troubles) -> Condition:
    """A retained `online` outlives a station if the broker was down when it died."""
    if status == "offline":
        return "offline"
    if status == "stopped":
        return "stopped"
    if unheard_s is None or unheard_s > STALE_S:
        return "stale"
    return "impaired" if troubles.need_attention else "well"


def stations(connection: Connection) -> list[StationState]:
    """The worst off come first."""
    states = map(_state, _rows(connection, _STATIONS, None))
    return sorted(states, key=lambda state: get_args(Condition).index(state.condition))


def station_view(connection: Connection, station: str) -> StationView:
    if not (found := _rows(connection, _STATIONS, station)):
        raise NotFoundError(f"The hub has not heard of a station {station!r}.")
    gaps = (
        "SELECT store, topic, lower(gap) AS first, upper(gap) - 1 AS last FROM streams, unnest(missing) gap "
        f"WHERE station = %(station)s ORDER BY topic, first LIMIT {_LISTED}"
    )
    spells = (
        f"SELECT reason, started, ended FROM stations s, LATERAL ({_OPEN_SPELLS}) spells WHERE id = %(station)s "
        "UNION ALL (SELECT reason, started, ended FROM coverage WHERE station = %(station)s AND ended NOTNULL "
        f"ORDER BY time DESC LIMIT {_LISTED}) ORDER BY ended DESC NULLS FIRST"
    )
    asides = f"SELECT * FROM set_aside WHERE station = %(station)s ORDER BY received DESC LIMIT {_LISTED}"
    return StationView(
        **vars(_state(found[0])),
        gaps=tuple(Gap(**row) for row in _rows(connection, gaps, station)),
        spells=tuple(BlindSpell(**row) for row in _rows(connection, spells, station)),
        asides=tuple(Aside(**row) for row in _rows(connection, asides, station)),
    )


def _rows(connection: Connection, query: str, station: str | None) -> list[dict[str, Any]]:
    """With times as events give them."""
    values = {"station": station, "reasons": list(get_args(Blindness))}
    return [
        {key: time_of(value) if isinstance(value, datetime) else value for key, value in row.items()}
        for row in connection.cursor(row_factory=dict_row).execute(query, values)
    ]


def _state(row: dict[str, Any]) -> StationState:
    health = Health.model_validate_json(row["health"]) if row["health"] else None
    states = {name: source.state for name, source in health.sources.items()} if health else {}
    lost = tuple(name for name, state in states.items() if state == "lost")
    troubles = Troubles(
        lost=lost,
        blind=tuple(reason for reason in row["blind"] if _BLINDED_BY.get(reason) not in lost),
        disk=states.get("disk") == "untrusted",
        missing=row["missing"],
        backlog=health.outbox if health and health.outbox >= BACKLOG else 0,
        set_aside=row["set_aside"],
    )
    return StationState(
        id=row["id"],
        condition=condition_of(row["status"], row["unheard_s"], troubles),
        status=row["status"],
        last_heard=row["heard"],
        unheard_s=row["unheard_s"],
        last_passage=row["last_passage"],
        passages_24h=row["passages_24h"],
        troubles=troubles,
        health=health,
    )
