"""Follows each change of a passage through to its clashes, the gallery, and the lookups that it could alter."""

from collections.abc import Iterable
from typing import Any

from riverlens.core.events import read_passage_event
from riverlens.hub.answers import answer, answer_again
from riverlens.hub.database import Connection, one, put
from riverlens.hub.trials import retry_after
from riverlens.hub.whereabouts import HORIZON_S, Sight, Stay, apart_s, distance_m, stay_of, too_far

COLUMNS = ", ".join(Stay._fields)
NEAR = f"ended > %(started)s - {HORIZON_S} AND stays.started < %(ended)s + {HORIZON_S}"
_OF_PASSAGE = "station = %s AND passage = %s"


def stays_where(connection: Connection, test: str, values: Any) -> list[Stay]:
    return list(map(Stay._make, connection.execute(f"SELECT {COLUMNS} FROM stays WHERE {test}", values)))


def stay_at(connection: Connection, key: tuple[str, str]) -> Stay | None:
    return next(iter(stays_where(connection, _OF_PASSAGE, key)), None)


def follow_news(connection: Connection) -> bool:
    """Takes the oldest item and its repeats, within the caller's transaction. Returns whether there was one."""
    key = connection.execute(
        "DELETE FROM news WHERE (station, passage) = (SELECT station, passage FROM news ORDER BY id LIMIT 1) "
        "AND id = ANY(ARRAY(SELECT id FROM news ORDER BY id LIMIT 100)) RETURNING station, passage"
    ).fetchone()
    if not key:
        return False
    row = connection.execute(
        "SELECT payload, latitude, longitude, model, teaches IS TRUE, sightings.rank, crop_kind "
        f"FROM events LEFT JOIN sightings USING (station, passage) WHERE {_OF_PASSAGE}",
        key,
    ).fetchone()
    old, new = stay_at(connection, key), stay_of(read_passage_event(row[0]), Sight(*row[1:])) if row else None
    if new != old:
        _replace(connection, key, old, new)
    answer_again(connection, key)
    return True


def doubt_names(connection: Connection, stay: Stay, ships: Iterable[str | None]) -> None:
    """Other passages of about that time that look like one of these ships must be looked up again."""
    connection.execute(
        "UPDATE lookups SET due = true FROM stays "
        "WHERE (stays.station, stays.passage) = (lookups.station, lookups.passage) "
        f"AND best = ANY(%(ships)s::text[]) AND NOT due AND lookups.{NEAR} "
        "AND (lookups.station, lookups.passage) <> (%(station)s, %(passage)s)",
        stay._asdict() | {"ships": list(filter(None, ships))},
    )


def _replace(connection: Connection, key: tuple[str, str], old: Stay | None, new: Stay | None) -> None:
    if new:
        put(connection, "stays", new._asdict())
    else:
        connection.execute(f"DELETE FROM stays WHERE {_OF_PASSAGE}", key)
    others = _find_clashes(connection, key, new)
    if old:
        _unfile(connection, old)
    if new:
        _file(connection, new)
    for other in filter(None, (stay_at(connection, other) for other in others)):
        _unfile(connection, other)
        _file(connection, other)
    for changed in key, *others:
        answer(connection, changed)


def _find_clashes(connection: Connection, key: tuple[str, str], stay: Stay | None) -> list[tuple[str, str]]:
    """Returns the passages that it clashed with before, or does now."""
    others = set(
        connection.execute(f"DELETE FROM clashes WHERE {_OF_PASSAGE} RETURNING other_station, other_passage", key)
    )
    if others:
        connection.execute("DELETE FROM clashes WHERE other_station = %s AND other_passage = %s", key)
    if stay and stay.mmsi:
        for other in stays_where(connection, f"mmsi = %(mmsi)s AND station <> %(station)s AND {NEAR}", stay._asdict()):
            if too_far(stay, other):
                others.add(other.key)
                facts = stay.mmsi, round(distance_m(*sorted((stay, other))) or 0), apart_s(stay, other)
                for pair in (*key, *other.key), (*other.key, *key):
                    connection.execute("INSERT INTO clashes VALUES (%s, %s, %s, %s, %s, %s, %s)", (*pair, *facts))
    return sorted(others)


def _unfile(connection: Connection, stay: Stay) -> None:
    connection.execute(f"DELETE FROM gallery WHERE {_OF_PASSAGE}", stay.key)
    gone = connection.execute(f"DELETE FROM lookups WHERE {_OF_PASSAGE} RETURNING tried, best", stay.key).fetchone()
    tried, best = gone or (None, None)
    if tried:
        retry_after(connection, stay)
    _doubt_ship(connection, stay, best)


def _file(connection: Connection, stay: Stay) -> None:
    given, teaches = stay._asdict(), stay.role == "lesson" and not _may_be_borrower(connection, stay)
    _doubt_ship(connection, stay)
    if teaches:
        connection.execute(
            "INSERT INTO gallery SELECT %(started)s, number, %(ship)s, %(model)s, station, passage, "
            "binary_quantize(vector) FROM vectors JOIN sightings USING (station, passage) "
            "WHERE station = %(station)s AND passage = %(passage)s AND model = %(model)s",
            given,
        )
        connection.execute(
            "UPDATE lookups SET due = true WHERE NOT due AND ended > %(started)s AND station <> %(station)s "
            "AND EXISTS (SELECT FROM gallery WHERE station = %(station)s AND passage = %(passage)s AND CASE "
            """WHEN model = lookups.model THEN signs::"bit" <~> lookups.signs::"bit" <= reach END)""",
            given,
        )
    tried = stay.ship if teaches and stay.mmsi else None
    if tried or stay.role == "question":
        row = {key: given[key] for key in ("station", "passage", "ended", "model", "crop_kind")}
        put(connection, "lookups", row | {"tried": tried})
    if tried:
        retry_after(connection, stay)


def _doubt_ship(connection: Connection, stay: Stay, best: str | None = None) -> None:
    """A ship's passage bears on its pictures, name and length in later lookups, and on where it can have been."""
    if stay.ship or best:
        doubt_names(connection, stay, (stay.ship, best))
    if stay.ship:
        connection.execute(
            "UPDATE lookups SET due = true WHERE NOT due AND ended > %s AND ships @> ARRAY[%s::text]",
            (stay.started, stay.ship),
        )


def _may_be_borrower(connection: Connection, stay: Stay) -> bool:
    """Of two hulls with one MMSI, neither teaches until an operator or a mismatch tells which is true."""
    query = (
        "SELECT 1 FROM clashes JOIN stays ON (stays.station, stays.passage) = (other_station, other_passage) "
        "WHERE clashes.station = %s AND clashes.passage = %s AND ship IS NOT NULL"
    )
    return not stay.by_operator and bool(one(connection, query, stay.key))
