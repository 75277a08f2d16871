"""The thread that keeps a station connected to its broker, and sends it the outbox and the station's state."""

import logging
import threading
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

from paho.mqtt.enums import MQTTProtocolVersion

from riverlens.core.errors import RiverlensError
from riverlens.core.fleet import FROM_HUB, Resend
from riverlens.core.site import Mqtt
from riverlens.core.urls import redacted
from riverlens.core.worker import Reconnecting
from riverlens.publish.broker_version import is_known_mqtt_5_broker, save_mqtt_5_broker
from riverlens.publish.connection import POLL_S, ConnackRefusedError, UnreachableError, tls_context
from riverlens.publish.dispatch import Dispatch, Unstored
from riverlens.publish.link import REPLY_S, Link, Message, topic_for
from riverlens.publish.metering import Backoff
from riverlens.store.database import connect, recall
from riverlens.store.errors import suppress_storage_errors

log = logging.getLogger(__name__)

_BACKOFF_GROWTH = 1.25
"""A pause is then about a quarter of the outage so far."""
_UNREACHED_BYTES, _PLAIN_BYTES, _TLS_BYTES = 200, 3000, 9000
"""What a try costs, both ways, with the retained state that a new connection sends again."""
_MOST_FROM_HUB = 20
_LOOK_AGAIN_S = 5.0
"""A refused topic or a failed disk gives no sign when it has come back."""


class Publisher(Reconnecting):
    """An event leaves the outbox only when the broker has taken it and all before it on its topic."""

    def __init__(
        self, broker: Mqtt, station: str, store_folder: Path, reader: str = "delivered", quiet: bool = False
    ) -> None:
        super().__init__(f"MQTT {redacted(broker.url)}", quiet)
        self._secure = tls_context(broker) is not None  # so that a wrong file is refused at the start
        self.bytes_sent = 0
        """Since this object was made. TLS and TCP/IP are estimated."""
        self.from_hub = deque[tuple[str, bytes]](maxlen=_MOST_FROM_HUB) if broker.hub else None
        """Each with its topic, less `riverlens/<station>/`. The hub repeats any that are pushed out."""
        self.has_mqtt_5: bool | None = None
        """Once that is known, a dead uplink is not taken for an old broker."""
        self._broker, self._station, self._store_folder = broker, station, store_folder
        self._dispatch, self._backoff = Dispatch(station, store_folder, reader, broker.hub), Backoff(_BACKOFF_GROWTH)
        self._news, self._all_sent = threading.Event(), threading.Condition()
        self._idle = False
        self._logged_version: str | None = None

    def wake(self) -> None:
        """Says that the outbox has grown."""
        with self._all_sent:
            self._idle = False
            self._news.set()

    def retain(self, topic: str, payload: str | bytes) -> None:
        """Only a topic's latest payload is sent, and it is sent again after a reconnection."""
        self.retain_at(topic_for(self._station, topic), payload)

    def retain_at(self, whole_topic: str, payload: str | bytes) -> None:
        content = payload.encode() if isinstance(payload, str) else payload
        self._dispatch.retained[whole_topic] = Message(whole_topic, content, retain=True)
        self.wake()

    def send_unstored(self, topic: str, payload: str, subject: object = None) -> None:
        self._dispatch.unstored[topic].append(Unstored(subject, payload.encode()))
        self.wake()

    def send_stored(self, topic: str, subject: object) -> None:
        """The outbox has a later word on that. It goes first, so an unstored one would pass for the latest."""
        self._dispatch.withdraw(topic, subject)
        self.wake()

    def resend(self, request: Resend) -> None:
        self._dispatch.gaps.add(request)
        self.wake()

    def flush(self, timeout_s: float) -> bool:
        """Waits until the broker has everything, refuses an event, or the connection fails."""
        deadline = time.monotonic() + timeout_s
        with self._all_sent:
            while not (self._idle or self.problem) and time.monotonic() < deadline:
                self._all_sent.wait(POLL_S)
            return self._idle

    def serve(self) -> None:
        started, cost_bytes = time.monotonic(), _TLS_BYTES if self._secure else _PLAIN_BYTES
        try:
            with closing(self._connect_link()) as link:
                self._keep_up(link)
        except UnreachableError:
            started, cost_bytes = time.monotonic(), _UNREACHED_BYTES
            raise
        finally:
            self._idle = False
            self.retry_s = self._backoff.pause_s(cost_bytes, time.monotonic() - started)

    def _connect_link(self) -> Link:
        if self.has_mqtt_5 is None and is_known_mqtt_5_broker(self._broker, self._store_folder):
            self.has_mqtt_5 = True
        will = self._status("offline")
        try:
            link = Link(self._broker, self._client_id(), REPLY_S, will, self.stopping, self._count, self.has_mqtt_5)
        except ConnackRefusedError as error:
            if error.protocol == MQTTProtocolVersion.MQTTv5:
                self._save_mqtt_5_support()
            raise
        if link.tells_refusals:
            self._save_mqtt_5_support()
        version = "MQTT 5" if link.tells_refusals else "MQTT 3.1.1, which acknowledges messages that it discards"
        if version != self._logged_version and self.has_mqtt_5 is not False:
            self._logged_version = version
            log.log(logging.INFO if link.tells_refusals else logging.WARNING, "%s: using %s.", self.name, version)
        return link

    def _save_mqtt_5_support(self) -> None:
        self.has_mqtt_5 = True
        save_mqtt_5_broker(self._broker, self._store_folder)

    def _keep_up(self, link: Link) -> None:
        self._dispatch.start_over()
        self._listen(link)
        # A broker that refuses this one will say so of the events too.
        deque(link.deliver([self._status("online")]))
        looked = 0.0
        self.wake()
        while not self.stopping.is_set():
            if self._news.wait(POLL_S) or time.monotonic() - looked > _LOOK_AGAIN_S:
                self._send_news(link)
                looked = time.monotonic()
            link.poll()
        link.say_goodbye(self._status("stopped"))

    def _send_news(self, link: Link) -> None:
        self._news.clear()
        if self._dispatch.problem is None:
            self.working()
        more = self._dispatch.send_some(link.deliver, time.monotonic())
        with self._all_sent:
            self.problem = self._dispatch.problem
            if more:
                self._news.set()
            self._idle = not (self._news.is_set() or self.problem)
            self._all_sent.notify_all()

    def _listen(self, link: Link) -> None:
        if (inbox := self.from_hub) is None:
            return
        own, topic = topic_for(self._station, ""), topic_for(self._station, FROM_HUB)
        if refusal := link.subscribe(topic, lambda name, payload: inbox.append((name.removeprefix(own), payload))):
            log.warning("MQTT: the broker refused to pass on %s (%s). Let this user read it.", topic, refusal)

    def _client_id(self) -> str:
        """Any client that takes it throws the station off. On a hub's broker, the other stations must not know it."""
        name = f"riverlens-{self._station}"
        if self._broker.hub:
            with suppress(RiverlensError), suppress_storage_errors(), closing(connect(self._store_folder)) as database:
                return f"{name}-{str(recall(database, 'store'))[-12:]}"
        return name

    def _status(self, word: str) -> Message:
        return Message(topic_for(self._station, "status"), word.encode(), retain=True)

    def _count(self, size_bytes: int) -> None:
        self.bytes_sent += size_bytes
