"""The work that one process does for all: naming, answering, asking for gaps, and following stations' retained topics.

Whichever process holds the database's lock leads. It keeps nothing that the next one would miss.
"""

import time
from collections import defaultdict
from contextlib import closing

import psycopg

from riverlens.core.fleet import Answers, Resend
from riverlens.core.worker import Reconnecting
from riverlens.hub import naming
from riverlens.hub.answers import unanswered
from riverlens.hub.chasing import Chase, Reminder
from riverlens.hub.config import HubConfig
from riverlens.hub.database import Connection, Lock, connect, try_lock
from riverlens.hub.image_quota import enforce_image_quota
from riverlens.hub.intake import STATES
from riverlens.hub.subscription import Subscription
from riverlens.hub.worker import secret_name
from riverlens.publish.link import topic_for

_TURN_S = 0.25
_QUOTA_INTERVAL_S = 60.0
"""Each check reads the size of every image."""
_REACHABLE = "status IS DISTINCT FROM 'offline' AND status IS DISTINCT FROM 'stopped'"


class Lead(Reconnecting):
    failures = (OSError, psycopg.OperationalError)

    def __init__(self, config: HubConfig) -> None:
        super().__init__("The hub's naming")
        self._config = config

    def serve(self) -> None:
        config = self._config
        with connect(config.database) as connection:
            while not try_lock(connection, Lock.LEAD):
                self.working()
                if self.stopping.wait(1):
                    return
            # Whatever of this work a crash loses is done again, so none of it waits for the disk.
            connection.execute("SET synchronous_commit = off")
            naming.use_threshold(connection, config.identity.threshold)
            with closing(Subscription(config.mqtt, secret_name(connection, "lead"), connection)) as broker:
                broker.subscribe([topic_for("+", topic) for topic in STATES])  # a shared one gets nothing retained
                self.working()
                self._lead(connection, broker)

    def _lead(self, connection: Connection, broker: Subscription) -> None:
        post, busy = _Post(connection, broker, self._config.hub.patience_s), False
        next_quota_check = time.monotonic()
        while not self.stopping.is_set():
            turn_ends = time.monotonic() + _TURN_S
            while (left_s := turn_ends - time.monotonic()) > 0 and (message := broker.take_one(0 if busy else left_s)):
                if message.payload == b"online":
                    post.start_afresh(message.topic.split("/")[1])
            turn_ends = time.monotonic() + _TURN_S
            while (busy := naming.step(connection)) and time.monotonic() < turn_ends:
                pass
            post.ask_for_gaps()
            post.send_answers()
            if time.monotonic() >= next_quota_check:
                removed_count = enforce_image_quota(connection, self._config.hub.image_quota_gb * 1e9)
                next_quota_check = time.monotonic() + (0 if removed_count else _QUOTA_INTERVAL_S)


class _Post:
    """Only stations that have sent `progress` listen to a hub."""

    def __init__(self, connection: Connection, broker: Subscription, patience_s: float) -> None:
        self._connection, self._broker, self._patience_s = connection, broker, patience_s
        self._chases: dict[tuple[str, ...], Chase] = {}
        self._reminders = defaultdict[str, Reminder](lambda: Reminder(patience_s))

    def start_afresh(self, station: str) -> None:
        """It has connected again, and has missed whatever was sent meanwhile."""
        self._chases = {key: chase for key, chase in self._chases.items() if key[0] != station}
        self._reminders.pop(station, None)

    def ask_for_gaps(self) -> None:
        rows = self._connection.execute(
            "SELECT station, store, topic, missing FROM streams JOIN stations USING (store) "
            f"WHERE station = id AND NOT isempty(missing) AND {_REACHABLE}"
        ).fetchall()
        self._chases = {row[:3]: self._chases.get(row[:3]) or Chase(self._patience_s) for row in rows}
        for station, store, topic, missing in rows:
            gaps = [range(gap.lower, gap.upper) for gap in missing]
            for gap in self._chases[station, store, topic].step(gaps, time.monotonic()):
                self._broker.send(station, Resend.topic, Resend(store=store, stream=topic, first=gap[0], last=gap[-1]))

    def send_answers(self) -> None:
        rows = self._connection.execute(
            f"SELECT id, answered FROM stations WHERE store IS NOT NULL AND {_REACHABLE} "
            "AND answered < (SELECT max(number) FROM answers WHERE station = id)"
        )
        for station, answered in rows.fetchall():
            if self._reminders[station].is_due(answered, time.monotonic()):
                self._broker.send(station, Answers.topic, unanswered(self._connection, station, answered))
