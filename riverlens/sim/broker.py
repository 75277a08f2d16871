"""An MQTT broker inside this process, on loopback, and a subscriber to any broker."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from amqtt.broker import Broker
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from riverlens.core.errors import RiverlensError

_WAIT_S = 10.0


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Yields its port."""
    port, loop = free_port(), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start() -> Broker:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        await broker.start()
        return broker

    broker = asyncio.run_coroutine_threadsafe(start(), loop).result(_WAIT_S)
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_WAIT_S)
        loop.call_soon_threadsafe(loop.stop)


@contextmanager
def subscriber(port: int, topic: str, on_message: Callable[[str, bytes], None]) -> Iterator[None]:
    """Subscribed by the time that it yields."""
    client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
    client.on_connect = lambda *_: client.subscribe(topic, qos=1)  # type: ignore[assignment]
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: on_message(message.topic, bytes(message.payload))
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        if not subscribed.wait(_WAIT_S):
            raise RiverlensError(f"The broker on port {port} did not take the subscription.")
        yield
    finally:
        client.disconnect()
        client.loop_stop()
