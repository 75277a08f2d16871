"""What goes to the broker besides the outbox: `ships`, `health`, `snapshot`, and what Home Assistant needs."""

import math
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from riverlens.core.clock import iso
from riverlens.core.events import Summary, Value, read_passage_event
from riverlens.core.views import Query
from riverlens.daemon.backlog import subject_of
from riverlens.daemon.health import health, source_states
from riverlens.daemon.liaison import Liaison
from riverlens.daemon.logbook import Event
from riverlens.daemon.sighter import Sighter
from riverlens.daemon.station import Station
from riverlens.publish.home_assistant import discovery, last_ship
from riverlens.publish.metering import Allowance, wire_bytes
from riverlens.publish.mqtt import Publisher
from riverlens.store.query import Listing

_SHIPS_EVERY_S, _AT_REST_EVERY_S, _HEALTH_EVERY_S = 10.0, 300.0, 300.0
"""A change goes out at once. Repeats are rare because uplinks are metered."""
_BURST_BYTES = 200e3
_SHIPS_BYTES_A_DAY, _SHIPS_BYTES_A_PASSAGE, _HEALTH_BYTES_A_DAY = 200e3, 6e3, 300e3
"""So a crowded view or a flapping state cannot take more than 24 MB a month for `ships` at 100 passages a day, and 9
for `health`. Beyond that, a change waits for its turn."""
_LOW_SHARE, _LOW_SHIPS_EVERY_S, _LOW_HEALTH_EVERY_S = 0.5, 1800.0, 600.0
"""With less than this share of an allowance left, repeats make way for changes."""


def forward(publisher: Publisher | None, event: Event) -> None:
    if publisher and event.seq is None:
        publisher.send_unstored(event.topic, event.to_json(), subject_of(event))
    elif publisher:
        publisher.send_stored(event.topic, subject_of(event))


class Bulletin:
    def __init__(self, station: Station, publisher: Publisher) -> None:
        self._station, self._publisher = station, publisher
        self._sent: dict[str, tuple[object, float]] = {}
        broker = station.site.mqtt
        if broker and broker.snapshot:
            station.traffic.on_close_up = partial(publisher.retain, "snapshot")
        self._ships_allowance = Allowance(_BURST_BYTES, _SHIPS_BYTES_A_DAY)
        self._health_allowance = Allowance(_BURST_BYTES, _HEALTH_BYTES_A_DAY)
        self._is_metered = not broker or broker.metered
        self._open: set[str] = set()
        inbox = publisher.from_hub
        self._sighter = None if inbox is None else Sighter(station)
        self._liaison = None if inbox is None else Liaison(station, publisher, inbox)
        self._summarises = bool(broker and broker.home_assistant and station.logbook.mode != "replay")
        self._must_send_ships = False
        station.traffic.on_deletion = self._on_deletion
        # The broker may have been away since the deletion, or the station may have died in the middle of it.
        if station.logbook.store.database.execute("SELECT 1 FROM corrections WHERE kind = 'delete_vessel'").fetchone():
            self._on_deletion()
        if broker and self._summarises:
            for topic, payload in discovery(
                station.logbook.station, source_states(station, 0, {}), broker.snapshot
            ).items():
                publisher.retain_at(topic, payload)

    def update(self, time: float, problems: Mapping[str, str | None] | None = None) -> None:
        """`problems` has, by source, what its thread reports."""
        self._tell_ships(time)
        self._tell_health(time, problems or {})
        if self._liaison:
            self._liaison.step(time)
        if self._sighter and self._sighter.step(time):
            self._publisher.wake()
        if self._summarises:
            self._summarise(time, len(self._station.traffic.in_view()))

    def _on_deletion(self) -> None:
        if self._sighter:
            self._sighter.note_deletion()
        self._publisher.retain("snapshot", b"")  # an earlier run may have left one
        if not self._summarises:
            self._publisher.retain("summary", b"")
        self._must_send_ships = True

    def _tell_ships(self, time: float) -> None:
        traffic, allowance = self._station.traffic, self._ships_allowance
        known, self._open = self._open, {passage.id for passage in traffic.passages.values()}
        allowance.earn(len(self._open - known) * _SHIPS_BYTES_A_PASSAGE)
        in_view, share = traffic.in_view(), allowance.share_left(time)
        answers = [(passage.id, passage.announced) for passage in in_view]
        every_s = _AT_REST_EVERY_S if all(passage.course.moored for passage in in_view) else _SHIPS_EVERY_S
        every_s = math.inf if not in_view else _LOW_SHIPS_EVERY_S if share < _LOW_SHARE else every_s
        is_due = (share > 0 or not in_view) and self._due("ships", answers, time, every_s)
        if is_due or self._must_send_ships:  # a deletion does not wait for the allowance
            self._must_send_ships = False
            self._retain("ships", self._station.ships(time), allowance)

    def _tell_health(self, time: float, problems: Mapping[str, str | None]) -> None:
        states = [source.state for source in source_states(self._station, time, problems).values()]
        share = self._health_allowance.share_left(time)
        every_s = _LOW_HEALTH_EVERY_S if share < _LOW_SHARE else _HEALTH_EVERY_S
        if share > 0 and self._due("health", states, time, every_s):
            self._retain("health", health(self._station, time, problems), self._health_allowance)

    def _retain(self, topic: str, state: Value, allowance: Allowance) -> None:
        self._publisher.retain(topic, payload := state.to_json())
        if self._is_metered:
            allowance.spend(wire_bytes(len(payload), secure=True))

    def _summarise(self, time: float, in_view: int) -> None:
        store, now = self._station.logbook.store, datetime.fromtimestamp(time, self._station.site.station.zone)
        if not self._due("log", (store.outbox.newest(), now.date(), in_view), time, math.inf):
            return
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).timestamp()
        types = Listing(store.database, Query(since=midnight)).types()
        newest = [payload for _, payload in Listing(store.database, Query()).rows(newest_first=True, most=1)]
        summary = Summary(
            last_ship=last_ship(read_passage_event(newest[0])) if newest else None,
            midnight=iso(midnight),
            today=sum(types.values()),
            types_today=types,
            in_view=in_view,
        )
        if self._due("summary", summary, time, math.inf):
            self._publisher.retain("summary", summary.to_json())

    def _due(self, topic: str, gist: object, time: float, every_s: float) -> bool:
        sent, when = self._sent.get(topic, (None, 0.0))
        if due := gist != sent or abs(time - when) >= every_s:
            self._sent[topic] = gist, time
        return due
