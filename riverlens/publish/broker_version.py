"""Remembers in the store which broker supports MQTT 5, so that no outage can downgrade a later connection."""

from contextlib import closing, suppress
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Mqtt
from riverlens.core.urls import redacted
from riverlens.store.errors import suppress_storage_errors
from riverlens.store.store import Store

_METADATA_KEY = "mqtt 5 broker"


def is_known_mqtt_5_broker(broker: Mqtt, data_directory: Path) -> bool:
    """Return whether the broker at `broker.url` has answered in MQTT 5 before. False if the store is unreadable."""
    with suppress(RiverlensError), suppress_storage_errors(), closing(Store(data_directory)) as store:
        return store.recall(_METADATA_KEY) == redacted(broker.url)
    return False


def save_mqtt_5_broker(broker: Mqtt, data_directory: Path) -> None:
    """Record that `broker` has answered in MQTT 5. After a failed write, the next connection tries again."""
    with suppress(RiverlensError), suppress_storage_errors(), closing(Store(data_directory)) as store:
        if store.recall(_METADATA_KEY) != redacted(broker.url):
            store.remember(_METADATA_KEY, redacted(broker.url))
