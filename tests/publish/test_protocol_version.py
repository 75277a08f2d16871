"""The publisher falls back to MQTT 3.1.1 only for a broker that lacks MQTT 5."""

import socketserver
import threading
import uuid
from contextlib import closing, contextmanager

import pytest

from riverlens.core.site import Mqtt
from riverlens.publish.connection import BrokerError
from riverlens.publish.mqtt import Publisher
from riverlens.store.store import Store

MQTT_5 = 5
MQTT_3 = 4
CONNACKS = {
    "accept": b"\x20\x03\x00\x00\x00",
    "busy": b"\x20\x03\x00\x89\x00",
    "unavailable": b"\x20\x03\x00\x88\x00",
    "quota": b"\x20\x03\x00\x97\x00",
    "unsupported": b"\x20\x02\x00\x01",
    "close": b"",
}


@contextmanager
def serve_replies(mqtt_5_replies):
    """Yield a broker that accepts MQTT 3.1.1 and answers MQTT 5 from the list, and each login's protocol level."""
    protocol_levels = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            protocol_levels.append(self.request.recv(4096).partition(b"MQTT")[2][0])
            reply = CONNACKS[mqtt_5_replies.pop(0)] if protocol_levels[-1] == MQTT_5 else b"\x20\x02\x00\x00"
            self.request.sendall(reply)
            if reply:
                self.request.recv(4096)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Mqtt(url=f"mqtt://127.0.0.1:{server.server_address[1]}"), protocol_levels
        server.shutdown()


@pytest.fixture
def data_directory(tmp_path):
    Store(tmp_path, uuid.uuid4()).close()
    return tmp_path


def connect_new_publisher(broker, data_directory):
    """Connect as a station does after a restart, and return whether the connection uses MQTT 5."""
    with closing(Publisher(broker, "a", data_directory)._connect_link()) as link:
        return link.tells_refusals


@pytest.mark.parametrize("reply", ["busy", "unavailable", "quota"])
def test_a_refused_first_connection_does_not_downgrade(data_directory, reply):
    with serve_replies([reply, "accept"]) as (broker, protocol_levels):
        with pytest.raises(BrokerError, match="refused the connection"):
            connect_new_publisher(broker, data_directory)
        assert connect_new_publisher(broker, data_directory)
    assert protocol_levels == [MQTT_5, MQTT_5]


@pytest.mark.parametrize("first_reply", ["accept", "busy"])
def test_a_known_mqtt_5_broker_is_not_downgraded_after_a_restart(data_directory, first_reply):
    with serve_replies([first_reply, "close", "close", "busy"]) as (broker, protocol_levels):
        error_count = 0
        for _ in range(4):
            try:
                connect_new_publisher(broker, data_directory)
            except BrokerError:
                error_count += 1
    assert protocol_levels == [MQTT_5] * 4
    assert error_count == (3 if first_reply == "accept" else 4)


def test_one_closed_first_connection_does_not_downgrade(data_directory):
    with serve_replies(["close", "accept"]) as (broker, _):
        assert connect_new_publisher(broker, data_directory)


@pytest.mark.parametrize("replies", [["unsupported"], ["close", "close"]])
def test_a_broker_without_mqtt_5_is_used_with_a_warning(data_directory, replies, caplog):
    with serve_replies([*replies]) as (broker, _):
        assert not connect_new_publisher(broker, data_directory)
    assert "using MQTT 3.1.1" in caplog.text


def test_force_mqtt_3_overrides_the_remembered_version(data_directory):
    with serve_replies(["accept"]) as (broker, protocol_levels):
        assert connect_new_publisher(broker, data_directory)
        assert not connect_new_publisher(broker.model_copy(update={"force_mqtt_3": True}), data_directory)
    assert protocol_levels == [MQTT_5, MQTT_3]
