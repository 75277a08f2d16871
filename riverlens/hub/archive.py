"""The hub's archive: the SQL under the Log and Ship views."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from functools import partial

import psycopg
from psycopg_pool import ConnectionPool

from riverlens.core import views
from riverlens.core.clock import iso
from riverlens.core.errors import NotFoundError, RiverlensError
from riverlens.core.events import PassageEvent, read_passage_event
from riverlens.core.fleet import Answer
from riverlens.core.views import Query
from riverlens.core.words import NO_WORD, Said
from riverlens.hub import listing
from riverlens.hub.config import Database
from riverlens.hub.database import Connection, connection_options, one
from riverlens.hub.listing import EVENT, HAS_PICTURE, Listing, Stored, containing, picture_url
from riverlens.store.archive import Archive, Grounds
from riverlens.store.query import Place
from riverlens.web.attendant import BusyError

_MOST_CONNECTIONS = 6
"""As many as a browser opens."""
_WAIT_S = 4.0
"""For a connection. The pool gives up as soon, or it would try ever more rarely while the database is down."""
_LONGEST_QUERY = "25s"
"""A browser gives up at 30 s."""
_OF_SHIP = "FROM passages p WHERE ship = wanted AND NOT retracted"
_LATEST = "ORDER BY started DESC LIMIT 1"
_SEEN_LAST = f"""
SELECT wanted FROM (SELECT *, ship AS wanted FROM passages WHERE NOT retracted ORDER BY started DESC) newest
WHERE (station, passage) = (SELECT station, passage {_OF_SHIP} {_LATEST}) LIMIT %(most)s"""
"""It walks back through the log only until it has met enough ships."""
_RECENT = 50
"""Passages. A ship's name and ENI are the latest that these give, since static data comes late."""


def time_of(moment: datetime) -> str:
    return iso(moment.timestamp())


class HubArchive(Archive):
    """It starts whether or not the database is there. Close it after use."""

    def __init__(self, database: Database, zone: tzinfo) -> None:
        super().__init__(zone)
        logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # the worker reports a lost database, once
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            database.url,
            # A plan that is kept for one filter's values is wrong for another's.
            kwargs=connection_options(database) | {"prepare_threshold": None},
            min_size=0,
            max_size=_MOST_CONNECTIONS,
            timeout=_WAIT_S,
            reconnect_timeout=_WAIT_S,
            configure=partial(_configure, zone),
            check=self._check,
            open=True,
        )

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """In a read-only transaction that sees one moment."""
        try:
            with self._pool.connection() as connection, connection.transaction():
                yield connection
        except psycopg.errors.QueryCanceled:
            raise RiverlensError("The database took too long over that. Narrow the filters.") from None
        except psycopg.OperationalError:
            raise BusyError(
                "The hub's database does not answer. Stations keep their events meanwhile. "
                "Check that PostgreSQL is running."
            ) from None
        except psycopg.DataError as error:
            raise RiverlensError(f"The database refused that: {str(error).splitlines()[0]}.") from None

    @contextmanager
    def snapshot(self) -> Iterator["HubSnapshot"]:
        with self.reading() as connection:
            yield HubSnapshot(connection, self.zone)

    def jpeg(self, name: str) -> bytes:
        station, _, passage = name.removesuffix(".jpg").partition("/")
        with self.reading() as connection:
            jpeg = one(connection, "SELECT jpeg FROM sightings WHERE (station, passage) = (%s, %s)", (station, passage))
        if not jpeg:
            raise NotFoundError("There is no such picture. Its station may have withdrawn it, or the quota removed it.")
        return jpeg

    def _check(self, connection: Connection) -> None:
        """When the database has restarted, the other connections are dead too."""
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            self._pool.check()
            raise


def _configure(zone: tzinfo, connection: Connection) -> None:
    listing.tally_in(connection, zone)
    connection.execute(f"SET statement_timeout = '{_LONGEST_QUERY}'")
    connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ


class HubSnapshot:
    def __init__(self, connection: Connection, zone: tzinfo) -> None:
        self.connection, self._zone = connection, zone

    def rows(
        self, query: Query, newest_first: bool, after: Place | None, most: int
    ) -> list[tuple[Place, PassageEvent]]:
        return Listing(self.connection, query).rows(newest_first, after, most)

    def count(self, query: Query) -> int:
        return Listing(self.connection, query).count(self._zone)

    def days(self, query: Query, zone: tzinfo) -> list[views.DayCount]:
        return Listing(self.connection, query).days(zone)

    def choices(self) -> views.Choices:
        return listing.choices(self.connection)

    def vessel(self, vessel: str) -> tuple[views.VesselSummary, views.VesselFacts] | None:
        if not (found := self.summaries([vessel])):
            return None
        recent = self.rows(Query(vessel=vessel), True, None, _RECENT)
        return found[0], views.VesselFacts(eni=next(filter(None, (event.identity.eni for _, event in recent)), None))

    def resolve_vessel_id(self, vessel_id: str) -> str | None:
        """Any MMSI is a ship's id, also before its first passage."""
        return vessel_id if re.fullmatch("[0-9]{9}", vessel_id) else None

    def vessels(self, text: str, most: int) -> list[views.VesselSummary]:
        """Any name that a station has given it counts."""
        by_mmsi = " OR (mmsi NOTNULL AND ship LIKE %(text)s)" * text.isdecimal()
        matching = (
            f"SELECT ship FROM passages WHERE (name LIKE %(text)s{by_mmsi}) AND ship NOTNULL AND NOT retracted "
            "GROUP BY ship ORDER BY max(started) DESC LIMIT %(most)s"
        )
        rows = self.connection.execute(matching if text else _SEEN_LAST, {"text": containing(text), "most": most})
        return sorted(self.summaries([ship for (ship,) in rows]), key=lambda ship: ship.last_seen or "", reverse=True)

    def summaries(self, ships: Sequence[str]) -> list[views.VesselSummary]:
        """In order, without those that have no passage."""
        rows = self.connection.execute(
            f"""SELECT wanted, mmsi, label, count, first, last, pictured.station, pictured.passage,
                (SELECT payload FROM (SELECT * {_OF_SHIP} AND name NOTNULL {_LATEST}) p
                 JOIN events USING (station, passage))
            FROM unnest(%s::text[]) WITH ORDINALITY asked (wanted, place)
            CROSS JOIN LATERAL (SELECT mmsi, label, started AS last {_OF_SHIP} {_LATEST}) latest
            CROSS JOIN LATERAL (SELECT count(*), min(started) AS first {_OF_SHIP}) counted
            LEFT JOIN LATERAL (
                SELECT * FROM (SELECT station, passage, started {_OF_SHIP} ORDER BY started DESC LIMIT {_RECENT}) p
                WHERE {HAS_PICTURE} {_LATEST}
            ) pictured ON true ORDER BY place""",
            (list(ships),),
        )
        return [
            views.VesselSummary(
                id=ship,
                mmsi=mmsi,
                name=named and read_passage_event(named).identity.name,
                label=label,
                passages=count,
                first_seen=time_of(first),
                last_seen=time_of(last),
                image=station and picture_url(station, passage),
            )
            for ship, mmsi, label, count, first, last, station, passage, named in rows
        ]

    def pictures(self, events: Sequence[PassageEvent]) -> tuple[views.Picture, ...]:
        pictured = [event for event in events if event.images]
        filed = self.connection.execute(
            "SELECT station, passage FROM unnest(%s::text[], %s::text[]) asked (station, passage) "
            "JOIN gallery USING (station, passage)",
            ([event.station for event in pictured], [event.passage for event in pictured]),
        ).fetchall()
        return tuple(
            views.Picture(
                url=event.images[0],
                passage=event.passage,
                time=event.started,
                camera=None,
                part="whole",
                in_gallery=(event.station, event.passage) in filed,
                station=event.station,
            )
            for event in pictured
        )

    def grounds(self, passage: str, station: str | None) -> Grounds:
        rows = self.connection.execute(
            f"SELECT {EVENT} FROM passages p WHERE passage = %s AND station = coalesce(%s, station) LIMIT 2",
            (passage, station),
        ).fetchall()
        if not rows:
            raise NotFoundError(f"There is no passage {passage!r}. Its station may not have sent it yet.")
        if len(rows) > 1:
            raise RiverlensError(f"Several stations have a passage {passage!r}. Give the `station` too.")
        stored = Stored(*rows[0])
        said = Said(read_passage_event(stored.payload), NO_WORD)
        return Grounds(stored.shown(), said, None, tuple(self._nearest(stored)), ())

    def _nearest(self, stored: Stored) -> Iterator[views.NearPicture]:
        """The hub's candidates, each with its latest picture in the gallery."""
        key = stored.station, stored.passage
        answer = one(self.connection, "SELECT payload FROM answers WHERE (station, passage) = (%s, %s)", key)
        for ship in Answer.model_validate_json(answer).identity.candidates if answer else ():
            if row := self.connection.execute(
                f"SELECT station, passage FROM gallery p WHERE ship = %s AND (station, passage) != (%s, %s) "
                f"AND {HAS_PICTURE} {_LATEST}",
                (ship.vessel, *key),
            ).fetchone():
                yield views.NearPicture(**vars(ship), url=picture_url(*row), station=row[0], passage=row[1])
