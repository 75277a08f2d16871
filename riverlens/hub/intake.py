"""Stores one message in one transaction. Neither a repeat nor the order of arrival changes what is stored."""

import hashlib
import json
import logging
from collections.abc import Sequence

import psycopg
from pydantic import ValidationError

from riverlens.core.clock import parse_time
from riverlens.core.events import CoverageEvent, Envelope, Health, PassageEvent, read_passage_event
from riverlens.core.fleet import Progress, Sighting
from riverlens.core.site import Station
from riverlens.core.words import anonymous
from riverlens.hub.database import Connection, one, put
from riverlens.hub.messages import MalformedError, Message, looks_of, place_of, read
from riverlens.hub.search import model_key
from riverlens.store.database import fold

log = logging.getLogger(__name__)

STREAMS = (PassageEvent.topic, CoverageEvent.topic, Sighting.topic)
STATES = ("status", "health", Progress.topic)
"""Retained, and with no `seq`, so they must be taken in the order in which the broker sends them."""
MOST_SET_ASIDE = 100
"""Of one station."""
_EXCERPT_BYTES = 300
_REPLAY = "-replay"
_STAGES = {"passage.ended": 1, "passage.corrected": 2, "passage.retracted": 2}
_OF_PASSAGE = "station = %s AND passage = %s"
_NEWS = "INSERT INTO news (station, passage) VALUES (%s, %s)"


def take(connection: Connection, topic: str, payload: bytes, retained: bool = False) -> None:
    """`topic` is `riverlens/<station>/<name>`. A message that the broker `retained` shows no life."""
    _, station, name = topic.split("/")
    if not _is_station(station) or (name in STATES and not payload):
        return
    with connection.transaction():
        # This also locks the station, so that one worker at a time changes its rows.
        connection.execute(
            "INSERT INTO stations (id, heard) VALUES (%s, CASE WHEN %s THEN now() END) "
            "ON CONFLICT (id) DO UPDATE SET heard = coalesce(excluded.heard, stations.heard)",
            (station, not retained and payload != b"offline"),
        )
        try:
            with connection.transaction():
                _store(connection, station, read(station, name, payload))
        except (MalformedError, ValueError, psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
            _set_aside(connection, station, name, payload, str(error))
        if name in STREAMS and (place := place_of(payload)):
            connection.execute(
                "INSERT INTO streams (station, store, topic, received) "
                "VALUES (%s, %s, %s, int8multirange(int8range(%s, %s, '[]'))) "
                "ON CONFLICT (station, store, topic) DO UPDATE SET received = streams.received + excluded.received",
                (station, place.store, name, place.seq, place.seq),
            )


def ship_of(event: PassageEvent) -> str | None:
    """The fleet's id for the hull. Stations share no ids of their own, only MMSIs."""
    identity = event.identity
    if "appearance_mismatch" in event.flags or not (identity.mmsi or identity.vessel):
        return None
    return f"{identity.mmsi:09d}" if identity.mmsi else f"{event.station}:{identity.vessel}"


def _is_station(name: str) -> bool:
    try:
        return not Station(id=name).id.endswith(_REPLAY)
    except ValidationError:
        return False


def _store(connection: Connection, station: str, message: Message) -> None:
    if isinstance(message, str):
        connection.execute(
            "UPDATE stations SET status = %s, status_since = now() WHERE id = %s AND status IS DISTINCT FROM %s",
            (message, station, message),
        )
    elif isinstance(message, Health):
        connection.execute("UPDATE stations SET health = %s WHERE id = %s", (message.to_json(), station))
    elif isinstance(message, Progress):
        _store_progress(connection, station, message)
    elif message.mode == "replay":
        return
    elif isinstance(message, CoverageEvent):
        row = message.model_dump(include={"station", "store", "seq", "time", "event", "reason", "started", "ended"})
        put(connection, "coverage", row | {"id": hashlib.sha256(message.to_json().encode()).hexdigest()[:32]}, "id")
    elif isinstance(message, Sighting):
        _store_sighting(connection, message)
    else:
        _store_event(connection, message)


def _store_progress(connection: Connection, station: str, progress: Progress) -> None:
    connection.execute(
        "UPDATE stations SET store = %s, answered = %s WHERE id = %s", (progress.store, progress.answered, station)
    )
    # A store that has gone back, as when an older copy of its folder is put in its place, will use those seqs again.
    connection.cursor().executemany(
        "INSERT INTO streams (station, store, topic, reported) VALUES (%s, %s, %s, %s) "
        "ON CONFLICT (station, store, topic) DO UPDATE SET reported = excluded.reported, received = CASE "
        "WHEN excluded.reported < streams.reported THEN streams.received - int8multirange(int8range("
        "excluded.reported + 1, NULL)) ELSE streams.received END",
        [(station, progress.store, topic, progress.seqs.get(topic, 0)) for topic in STREAMS],  # type: ignore[call-overload]
    )


def _rank_if_latest(
    connection: Connection, table: str, message: PassageEvent | Sighting, stage: int = 0, content: int = 0
) -> str | None:
    """Within a store the highest `seq` wins. A restored store has a new id and counts from 1, so there time does.

    `stage` comes first, since an unstored event has no `seq`.
    """
    new = [stage, message.seq or 0, content, parse_time(message.time), message.id, message.store]
    stored = one(connection, f"SELECT rank FROM {table} WHERE {_OF_PASSAGE}", (message.station, message.passage))
    if stored:
        old = json.loads(stored)
        if (new <= old) if old[-1] == message.store else ([stage, *new[3:]] <= [old[0], *old[3:]]):
            return None
    return json.dumps(new)


def _key(message: PassageEvent | Sighting) -> dict[str, object]:
    return {"station": message.station, "passage": message.passage}


def _store_event(connection: Connection, event: PassageEvent) -> None:
    if not (rank := _rank_if_latest(connection, "events", event, _STAGES.get(event.event, 0))):
        return
    identity = event.identity
    erased = identity.candidates and one(
        connection,
        "SELECT array_agg(vessel) FROM erased_vessels WHERE station = %s AND time >= %s AND vessel = ANY(%s)",
        (event.station, event.time, [hull.vessel for hull in identity.candidates]),
    )
    _put_event(connection, _without(event, erased or ()), rank)


def _put_event(connection: Connection, event: PassageEvent, rank: str) -> None:
    identity, motion = event.identity, event.motion
    put(connection, "events", _key(event) | {"rank": rank, "time": event.time, "payload": event.to_json()})
    directions = {motion.direction, *(crossing.direction for crossing in event.crossings)}
    summary = {
        "started": event.started,
        "ended": None if event.is_open else event.end_time,
        "retracted": event.event == "passage.retracted",
        "ship": ship_of(event),
        "mmsi": identity.mmsi,
        "name": identity.name and fold(identity.name),
        "label": event.type.label,
        "ais": event.ais,
        "source": identity.source,
        "directions": sorted(filter(None, directions)),
        "flags": list(event.flags),
        "latitude": motion.latitude,
        "longitude": motion.longitude,
        "origin_station": identity.origin and identity.origin.station,
        "origin_passage": identity.origin and identity.origin.passage,
    }
    put(connection, "passages", _key(event) | summary)
    connection.execute(_NEWS, (event.station, event.passage))


def _store_sighting(connection: Connection, sighting: Sighting) -> None:
    vectors, jpeg = looks_of(sighting)
    for vessel in sighting.erased_vessels:
        _erase(connection, sighting, vessel)
    # One that is sent again after its pictures were pruned does not replace the whole one.
    if not (rank := _rank_if_latest(connection, "sightings", sighting, content=len(vectors) + bool(jpeg))):
        return
    row = sighting.model_dump(include={"station", "passage", "time", "latitude", "longitude", "teaches", "crop_kind"})
    model = model_key(sighting.model, vectors) if sighting.model and vectors else None
    put(connection, "sightings", row | {"rank": rank, "model": model, "jpeg": jpeg})
    key = sighting.station, sighting.passage
    connection.execute(_NEWS, key)
    connection.execute(f"DELETE FROM vectors WHERE {_OF_PASSAGE}", key)
    connection.cursor().executemany(
        "INSERT INTO vectors VALUES (%s, %s, %s, %s)",
        [(*key, number, vector) for number, vector in enumerate(vectors)],
    )


def _erase(connection: Connection, deletion: Envelope, vessel: str) -> None:
    """The vessel's own passages are corrected by the station, but for those that a restore has cost it.

    Others may have had it as a candidate.
    """
    station, time = deletion.station, deletion.time
    is_news = connection.execute(
        "INSERT INTO erased_vessels VALUES (%s, %s, %s) ON CONFLICT (station, vessel) "
        "DO UPDATE SET time = excluded.time WHERE erased_vessels.time < excluded.time",
        (station, vessel, time),
    ).rowcount
    if is_news:
        query = "SELECT rank, payload FROM events WHERE station = %s AND time <= %s AND strpos(payload, %s) > 0"
        for rank, payload in connection.execute(query, (station, time, vessel)).fetchall():
            event = _without(read_passage_event(payload), [vessel])
            if event.identity.vessel == vessel and event.store != deletion.store:
                event, key = anonymous(event), (station, event.passage)
                connection.execute(f"UPDATE sightings SET jpeg = NULL, model = NULL WHERE {_OF_PASSAGE}", key)
                connection.execute(f"DELETE FROM vectors WHERE {_OF_PASSAGE}", key)
            _put_event(connection, event, rank)


def _without(event: PassageEvent, vessels: Sequence[str]) -> PassageEvent:
    candidates = tuple(hull for hull in event.identity.candidates if hull.vessel not in vessels)
    return event.model_copy(update={"identity": event.identity.model_copy(update={"candidates": candidates})})


def _set_aside(connection: Connection, station: str, topic: str, payload: bytes, reason: str) -> None:
    reason, excerpt = (_printable(text) for text in (reason, payload[:_EXCERPT_BYTES].decode(errors="replace")))
    if not one(
        connection, "SELECT 1 FROM set_aside WHERE station = %s AND received > now() - '1 min'::interval", [station]
    ):
        log.warning("A message on %s from %s was set aside: %s.", topic, station, reason)
    connection.execute(
        "INSERT INTO set_aside VALUES (%s, %s, %s, now(), %s, %s) ON CONFLICT DO NOTHING",
        (station, hashlib.sha256(topic.encode() + payload).digest(), topic, reason, excerpt),
    )
    connection.execute(
        "DELETE FROM set_aside WHERE station = %(station)s AND digest IN "
        "(SELECT digest FROM set_aside WHERE station = %(station)s ORDER BY received DESC OFFSET %(most)s)",
        {"station": station, "most": MOST_SET_ASIDE},
    )


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text[:_EXCERPT_BYTES])
