"""`riverlens resend`: stored events once more, on a connection of its own."""

import json
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from time import monotonic, sleep

from riverlens.core.clock import parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.events import Value
from riverlens.core.site import Site
from riverlens.core.urls import redacted
from riverlens.publish.broker_version import is_known_mqtt_5_broker
from riverlens.publish.connection import POLL_S, BrokerError
from riverlens.publish.link import Link, Message, topic_for
from riverlens.publish.sightings import payload_of
from riverlens.store import database
from riverlens.store.outbox import BATCH, LOG_TOPICS, TOPICS, Outbox, Pending

_BEFORE_ALL = -(2**62)
"""In the outbox, the events from before a restore have places below 1."""
_DELETION_S = 15.0
"""A running station has finished a deletion by then."""


@dataclass(frozen=True)
class Selection:
    topics: Sequence[str] = ()
    first: int | None = None
    last: int | None = None
    since: float | None = None
    until: float | None = None

    def checked_topics(self, hub: bool) -> Sequence[str]:
        if unknown := [topic for topic in self.topics if topic not in TOPICS]:
            raise RiverlensError(f"{unknown[0]!r} is not a topic of stored events. Use {' or '.join(TOPICS)}.")
        if "sightings" in self.topics and not hub:
            raise RiverlensError("This station sends no sightings. To send them, set mqtt.hub = true.")
        for start, end, names in (self.first, self.last, "--from, --to"), (self.since, self.until, "--since, --until"):
            if start is not None and end is not None and start > end:
                raise RiverlensError(f"The range ends before it starts. Swap {names.replace(',', ' and')}.")
        return list(dict.fromkeys(self.topics)) or (("passages",) if self.first or self.last else LOG_TOPICS)

    def is_in_time(self, item: Pending) -> bool:
        time = parse_time(json.loads(item.payload)["time"])
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)


class Resent(Value):
    topic: str
    store: str
    count: int = 0
    first: int | None = None
    last: int | None = None
    newest: int | None = None
    """The store's latest `seq` on the topic. None for a store from before a restore."""

    def line(self) -> str:
        if not self.count:
            return f"{self.topic}: no event matches. The latest seq is {self.newest}."
        return f"{self.topic}: resent {self.count}, from seq {self.first} to {self.last}, of store {self.store}."


def resend(site: Site, selection: Selection, on_topic: Callable[[Resent], None]) -> None:
    """It has an id of its own and no will, retains nothing and moves no bookmark, so a station may be running."""
    broker, folder = site.mqtt, site.station.data_dir
    if broker is None:
        raise RiverlensError("There is no broker to send to. Add an [mqtt] section with a url to the site file.")
    topics = selection.checked_topics(broker.hub)
    if not database.exists(folder):
        raise RiverlensError(f"There is no store in {folder}, so nothing to resend. Check station.data_dir.")
    name, done = redacted(broker.url), None
    has_mqtt_5 = is_known_mqtt_5_broker(broker, folder) or None
    try:
        with (
            closing(database.connect(folder, read_only=True)) as connection,
            closing(Link(broker, f"riverlens-resend-{uuid.uuid4().hex[:6]}", has_mqtt_5=has_mqtt_5)) as link,
        ):
            outbox, store_id = Outbox(connection), database.recall(connection, "store")
            for topic in topics:
                done = own = Resent(topic=topic, store=store_id, newest=outbox.last_seq(topic))
                for store, seq in _delivered(link, site, outbox, selection, topic):
                    if store != done.store:
                        if done.count:
                            on_topic(done)
                        done = own if store == own.store else Resent(topic=topic, store=store)
                    done = done.model_copy(update={"count": done.count + 1, "first": done.first or seq, "last": seq})
                on_topic(done)
            link.say_goodbye()
    except BrokerError as error:
        raise RiverlensError(f"{name}: {error}") from None
    except (ConnectionError, TimeoutError) as error:
        rest = f" with --topic {done.topic} --from {done.last + 1}" if done and done.newest and done.last else ""
        raise RiverlensError(f"{name}: {error}. Run it again{rest}.") from None


def _delivered(link: Link, site: Site, outbox: Outbox, selection: Selection, topic: str) -> Iterator[tuple[str, int]]:
    """Each event's `store` and `seq`, once the broker has it. Those stored meanwhile are the station's to send."""
    whole, folder = topic_for(site.station.id, topic), site.station.data_dir
    through = (selection.first or 1) - 1 if selection.first or selection.last else _BEFORE_ALL
    last = min(selection.last or math.inf, outbox.last_seq(topic))
    while through < last:
        _await_deletion(outbox)
        if not (items := outbox.after(topic, through, BATCH)):
            return
        batch = [item for item in items if item.seq <= last and selection.is_in_time(item)]
        messages = (Message(whole, payload_of(item, outbox.database, folder).encode()) for item in batch)
        for item, refusal in zip(batch, link.deliver(messages), strict=True):
            event = json.loads(item.payload)
            if refusal:
                fix = "Let this user write to that topic, in the broker's access list."
                raise BrokerError(f"the broker refused seq {event['seq']} on {whole} ({refusal})", fix)
            yield event["store"], event["seq"]
        link.poll()
        through = items[-1].seq


def _await_deletion(outbox: Outbox) -> None:
    deadline = monotonic() + _DELETION_S
    while outbox.deletion_under_way():
        if monotonic() > deadline:
            raise RiverlensError(
                "A vessel's deletion is not finished, so old events may still name it. "
                "Let the station run for a minute, and try again."
            )
        sleep(POLL_S)
