"""One connection of a station to its broker, which says of each message whether the broker took it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from riverlens.core.site import Mqtt
from riverlens.publish.connection import (
    POLL_S,
    BrokerError,
    NoReplyError,
    UnreachableError,
    UnsupportedProtocolError,
    await_reply,
    hang_up,
    log_in,
    new_client,
)
from riverlens.publish.metering import wire_bytes

KEEPALIVE_S = 60
"""The broker sends the last will after one and a half of these."""
REPLY_S = 20.0
MOST_INCOMING_BYTES = 262_144
_SLOWEST_BYTES_S = 500
"""An uplink of 4 kbit/s is slow, not dead."""
_WINDOW = 20
_MQTT_5_ATTEMPT_COUNT = 2
"""Unanswered MQTT 5 logins before a downgrade. An MQTT 3.1.1 login must succeed after each."""
_GOODBYE_S = 0.8
_PUBLISH_BYTES, _PING_BYTES = 9, 2
"""MQTT's own part of those packets."""
_LOGIN_BYTES, _HANDSHAKE_BYTES, _SYN_BYTES = 350, 750, 60
"""Sent to connect: TCP and MQTT; TLS on top of that, without a client certificate; and to a broker that is away."""


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


def topic_for(station: str, name: str) -> str:
    return f"riverlens/{station}/{name}"


class Link:
    """MQTT 5, or 3.1.1 with a broker that has no other. That one acknowledges even what it drops."""

    def __init__(
        self,
        broker: Mqtt,
        name: str,
        reply_s: float = REPLY_S,
        will: Message | None = None,
        stopping: threading.Event | None = None,
        meter: Callable[[int], None] = lambda size_bytes: None,
        has_mqtt_5: bool | None = None,
    ) -> None:
        """`meter` is told of the bytes that go out. `has_mqtt_5` is what is already known of the broker."""
        self.secure = broker.url.startswith("mqtts")
        self._reply_s, self._stopping, self._meter = reply_s, stopping or threading.Event(), meter
        self._verdicts: dict[int, str | None] = {}
        is_mqtt_3_only = has_mqtt_5 is False or broker.force_mqtt_3
        if is_mqtt_3_only or not self._connect_with_mqtt_5(broker, name, will, bool(has_mqtt_5)):
            self._connect(broker, name, will, MQTTProtocolVersion.MQTTv311)

    @property
    def tells_refusals(self) -> bool:
        return self._client.protocol == MQTTProtocolVersion.MQTTv5

    def deliver(self, messages: Iterable[Message]) -> Iterator[str | None]:
        """For each in turn, why the broker refused it, or None. It ends early when the station is stopping."""
        flying = deque[tuple[int | None, int]]()
        for message in messages:
            if len(flying) >= self._window:
                yield from self._verdict(*flying.popleft())
            if self._stopping.is_set():
                return
            flying.append(self._publish(message))
        while flying and not self._stopping.is_set():
            yield from self._verdict(*flying.popleft())

    def subscribe(self, topic: str, on_message: Callable[[str, bytes], None]) -> str | None:
        """Returns why the broker refused, or None."""
        answers: list[Any] = []

        def take(_client: Any, _data: Any, message: Any) -> None:
            if len(message.payload) <= MOST_INCOMING_BYTES:  # MQTT 3 cannot tell the broker of the limit
                on_message(message.topic, bytes(message.payload))

        self._client.on_message = take
        self._client.on_subscribe = lambda _client, _data, _number, reasons, _properties: answers.extend(reasons)
        self._client.subscribe(topic, qos=1)
        self._count(len(topic.encode()) + _PUBLISH_BYTES)
        self._await(lambda: bool(answers), self._reply_s)
        return str(answers[0]) if answers and answers[0].is_failure else None

    def poll(self, timeout_s: float = 0.0) -> None:
        if self._client.loop(timeout_s) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise ConnectionError("the connection was lost")

    def say_goodbye(self, last_words: Message | None = None) -> None:
        """The broker then drops the last will."""
        if last_words:
            number, _ = self._publish(last_words)
            await_reply(self._client, lambda: number in self._verdicts, _GOODBYE_S)
        self._client.disconnect()

    def close(self) -> None:
        hang_up(self._client)

    def _connect_with_mqtt_5(self, broker: Mqtt, name: str, will: Message | None, has_mqtt_5: bool) -> bool:
        """Return False if the broker lacks MQTT 5. Any failure that does not show this raises `BrokerError`."""
        for attempt_index in range(_MQTT_5_ATTEMPT_COUNT):
            if attempt_index:
                # This raises if the broker was silent because it is down or overloaded.
                self._connect(broker, name, None, MQTTProtocolVersion.MQTTv311)
                self.say_goodbye()
                self.close()
            try:
                self._connect(broker, name, will, MQTTProtocolVersion.MQTTv5)
            except UnsupportedProtocolError:
                return False
            except NoReplyError as error:
                if has_mqtt_5:
                    fix = f"{error.fix} If its replacement has only MQTT 3.1.1, set mqtt.force_mqtt_3 = true."
                    raise NoReplyError(error.cause, fix) from None
            else:
                return True
        return False

    def _connect(self, broker: Mqtt, name: str, will: Message | None, protocol: MQTTProtocolVersion) -> None:
        client = self._client = new_client(name, protocol)
        if will:
            client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
        limits = None
        if broker.hub and self.tells_refusals:
            limits = Properties(PacketTypes.CONNECT)
            limits.MaximumPacketSize = MOST_INCOMING_BYTES
        cost_bytes = _LOGIN_BYTES + self.secure * _HANDSHAKE_BYTES
        try:
            terms = log_in(client, broker, KEEPALIVE_S, self._reply_s, properties=limits)
        except BrokerError as error:
            self._meter(_SYN_BYTES if isinstance(error, UnreachableError) else cost_bytes)
            raise
        self._meter(cost_bytes)
        # paho leaves these terms to its caller, and a broker hangs up on a client that breaks them.
        self._window = max(1, min(_WINDOW, getattr(terms, "ReceiveMaximum", _WINDOW)) - 1)  # one is for the goodbye
        self._most_bytes = getattr(terms, "MaximumPacketSize", math.inf)
        client.on_publish = self._note_verdict
        client.on_log = lambda _client, _data, _level, note: self._count_replies(note)

    def _note_verdict(self, _client: Any, _data: Any, number: int, reason: Any, _properties: Any) -> None:
        self._verdicts[number] = str(reason) if reason.is_failure else None

    def _count_replies(self, note: str) -> None:
        if note.startswith(("Sending PINGREQ", "Sending PUBACK")):
            self._count(_PING_BYTES)

    def _count(self, packet_bytes: int) -> None:
        self._meter(wire_bytes(packet_bytes, self.secure))

    def _publish(self, message: Message) -> tuple[int | None, int]:
        """Its number, or None if it is too large, and its size."""
        size_bytes = _PUBLISH_BYTES + len(message.topic.encode()) + len(message.payload)
        if size_bytes > self._most_bytes:
            return None, size_bytes
        self._count(size_bytes)
        return self._client.publish(message.topic, message.payload, qos=1, retain=message.retain).mid, size_bytes

    def _verdict(self, number: int | None, size_bytes: int) -> Iterator[str | None]:
        if number is None:
            yield f"it has {size_bytes} bytes, and the broker takes {self._most_bytes}"
            return
        self._await(lambda: number in self._verdicts, self._reply_s + size_bytes / _SLOWEST_BYTES_S)
        if number in self._verdicts:
            yield self._verdicts.pop(number)

    def _await(self, has_come: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not (has_come() or self._stopping.is_set()):
            if time.monotonic() > deadline:
                raise TimeoutError("the broker has stopped answering")
            self.poll(POLL_S)
