"""What a station sends next, and what follows from the broker's answer."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from riverlens.core.errors import RiverlensError
from riverlens.publish.gaps import Gaps
from riverlens.publish.link import Message, topic_for
from riverlens.publish.metering import Backoff
from riverlens.publish.sightings import payload_of, progress
from riverlens.store.database import connect
from riverlens.store.errors import suppress_storage_errors
from riverlens.store.outbox import BATCH, LOG_TOPICS, Outbox, Pending

log = logging.getLogger(__name__)

type Deliver = Callable[[Sequence[Message]], Iterable[str | None]]

MOST_UNSTORED = 1000
"""Of a topic. Beyond that the oldest are dropped."""
_BULKY_BYTES = 10_000
"""A picture. Those go one at a time, when nothing else waits."""
_HOLD_GROWTH = 2.0
"""Faster than the pauses between connections grow, so that a message that breaks them leaves time for the others."""


class Unstored(NamedTuple):
    subject: object
    payload: bytes


class _Parcel(NamedTuple):
    message: Message
    taken: Callable[[], object]

    @property
    def is_bulky(self) -> bool:
        return len(self.message.payload) >= _BULKY_BYTES


class _Hold(NamedTuple):
    until: float
    refusal: str | None
    backoff: Backoff


class Dispatch:
    """Any thread may add to `retained`, `unstored` and `gaps`. One thread sends."""

    def __init__(self, station: str, store_folder: Path, reader: str = "delivered", hub: bool = False) -> None:
        self.retained: dict[str, Message] = {}
        self.unstored = {topic: deque[Unstored](maxlen=MOST_UNSTORED) for topic in LOG_TOPICS}
        self.gaps = Gaps()
        self._station, self._store_folder, self._reader, self._hub = station, store_folder, reader, hub
        self._unsaved: dict[str, int] = {}
        self._sent: dict[str, Message] = {}
        self._holds: dict[str, _Hold] = {}
        self._warned: set[str] = set()

    @property
    def problem(self) -> str | None:
        """Why events are waiting, though there is a connection."""
        for topic in map(self._topic, LOG_TOPICS):
            if (hold := self._holds.get(topic)) and hold.refusal:
                return self._refused(topic, hold.refusal)
        return None

    def withdraw(self, topic: str, subject: object) -> None:
        for item in self.unstored[topic].copy():
            if item.subject == subject:
                _drop(self.unstored[topic], item)

    def start_over(self) -> None:
        """For a new connection. The broker may have lost what it retained, or have new rules."""
        self._sent.clear()
        self._holds = {topic: hold._replace(until=0.0) if hold.refusal else hold for topic, hold in self._holds.items()}

    def send_some(self, deliver: Deliver, time: float) -> bool:
        """Whether there was anything to send. `time` is monotonic.

        The store is opened each time, since its disk may have failed or come back. Without it, the rest still goes.
        """
        with ExitStack() as stack:
            events, for_the_hub = list[_Parcel](), list[_Parcel]()
            topics = [topic for topic in LOG_TOPICS if self._is_open(self._topic(topic), time)]
            with suppress(RiverlensError), suppress_storage_errors():
                database = stack.enter_context(closing(connect(self._store_folder)))
                outbox = Outbox(database, self._reader, self._unsaved)
                stack.callback(_save, outbox)
                pending = outbox.pending(BATCH, topics)
                if not (pending and outbox.is_unredacted(pending[0])):
                    events = self._parcels(outbox, pending, outbox.acknowledged)
                if self._hub:
                    self._note_progress(outbox)
                    for_the_hub = [] if events else self._for_the_hub(outbox, time)
            state = self._changed_state(time)
            urgent = (events or self._unstored(topics)) + [parcel for parcel in state if not parcel.is_bulky]
            parcels = self._few_where_held(urgent or state[:1] or for_the_hub)
            self._send(parcels, deliver, time)
        return bool(parcels)

    def _send(self, parcels: Sequence[_Parcel], deliver: Deliver, time: float) -> None:
        """An event counts as delivered only if those before it on its topic were."""
        refused, verdicts = set[str](), deliver([parcel.message for parcel in parcels])
        try:
            for (message, taken), refusal in zip(parcels, verdicts, strict=False):
                if message.topic in refused:
                    continue
                if refusal and message.topic not in self._warned:
                    self._warned.add(message.topic)
                    log.warning("MQTT: %s", self._refused(message.topic, refusal))
                if refusal and not message.retain:
                    refused.add(message.topic)
                    self._hold(message, refusal, time)
                else:  # a state that was refused is offered again when it changes
                    self._holds.pop(message.topic, None)
                    taken()
        except OSError:
            if len(parcels) == 1 and parcels[0].is_bulky:  # some brokers hang up on a message that is too large
                self._hold(parcels[0].message, None, time)
            raise

    def _hold(self, message: Message, refusal: str | None, time: float) -> None:
        backoff = hold.backoff if (hold := self._holds.get(message.topic)) else Backoff(_HOLD_GROWTH)
        self._holds[message.topic] = _Hold(time + backoff.pause_s(len(message.payload)), refusal, backoff)

    def _is_open(self, topic: str, time: float) -> bool:
        return topic not in self._holds or time >= self._holds[topic].until

    def _few_where_held(self, parcels: list[_Parcel]) -> list[_Parcel]:
        """One message shows whether the broker still refuses its topic."""
        first = {parcel.message.topic: parcel for parcel in reversed(parcels)}
        return [item for item in parcels if item.message.topic not in self._holds or item is first[item.message.topic]]

    def _changed_state(self, time: float) -> list[_Parcel]:
        return [
            _Parcel(message, partial(self._sent.update, {topic: message}))
            for topic, message in self.retained.copy().items()
            if self._sent.get(topic) is not message and self._is_open(topic, time)
        ]

    def _unstored(self, topics: Sequence[str]) -> list[_Parcel]:
        return [
            _Parcel(Message(self._topic(topic), item.payload), partial(_drop, self.unstored[topic], item))
            for topic in topics
            for item in [*self.unstored[topic].copy()][:BATCH]
        ]

    def _note_progress(self, outbox: Outbox) -> None:
        now = progress(outbox)
        message = Message(self._topic(now.topic), now.to_json().encode(), retain=True)
        if self.retained.get(message.topic) != message:
            self.retained[message.topic] = message

    def _for_the_hub(self, outbox: Outbox, time: float) -> list[_Parcel]:
        """Gaps come first, since they are older."""
        if (again := self.gaps.next_items(outbox, time)) and self._is_open(self._topic(again[0].topic), time):
            return self._parcels(outbox, again, self.gaps.filled)
        fresh = outbox.pending(1, ["sightings"]) if self._is_open(self._topic("sightings"), time) else []
        return self._parcels(outbox, fresh, outbox.acknowledged)

    def _parcels(self, outbox: Outbox, items: Sequence[Pending], taken: Callable[[Pending], None]) -> list[_Parcel]:
        whole = [item._replace(payload=payload_of(item, outbox.database, self._store_folder)) for item in items]
        return [
            _Parcel(Message(self._topic(item.topic), item.payload.encode()), partial(taken, item)) for item in whole
        ]

    def _refused(self, topic: str, refusal: str) -> str:
        return (
            f"the broker refused a message to {topic} ({refusal}). "
            "Check its limits, and that its access list lets this user write there."
        )

    def _topic(self, name: str) -> str:
        return topic_for(self._station, name)


def _save(outbox: Outbox) -> None:
    with suppress_storage_errors():
        outbox.save()


def _drop(queue: deque[Unstored], item: Unstored) -> None:
    with suppress(ValueError):  # it has been sent, withdrawn or pushed out meanwhile
        queue.remove(item)
