"""What stations and a hub say to each other. docs/hub.md describes the exchange."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from riverlens.core.boxes import Array
from riverlens.core.events import Envelope, Identity, Origin, Value

MOST_SIGHTING_BYTES = 60_000
"""Of a sighting's JSON. Stations are on metered links."""
MOST_VECTORS = 4
MOST_RESENT = 100
"""Messages that one request asks for. A broker queues only so many for a subscriber, and drops the rest."""
FROM_HUB = "hub/+"
"""Under `riverlens/<station>/`, as every `topic` here is."""

_HALF = "<f2"

Seq = Annotated[int, Field(ge=0, lt=2**53)]
Stream = Literal["passages", "coverage", "sightings"]
"""The topics that go through the outbox."""
CropKind = Literal["local_whole", "local_part", "global_whole", "global_part", "poor"]
"""The camera and extent of good crops, or `poor` for any others. Each kind has its own trials and threshold."""


def pack(vectors: Sequence[Array]) -> tuple[str, ...]:
    """Each as little-endian half-precision values, in Base64."""
    return tuple(b64encode(vector.astype(_HALF).tobytes()).decode() for vector in vectors)


def unpack(texts: Sequence[str]) -> list[Array]:
    """Raises ValueError for what `pack` did not make."""
    return [np.frombuffer(b64decode(text, validate=True), _HALF) for text in texts]


class Sighting(Envelope):
    """How an ended passage looked. As with events, each holds the whole answer and a passage's highest `seq` wins.

    Who it was is not here: the hub takes that from the passage's latest event.
    """

    topic = "sightings"

    passage: str
    latitude: float | None = Field(default=None, ge=-90, le=90)
    longitude: float | None = Field(default=None, ge=-180, le=180)
    """These two are the station's."""
    model: str | None = None
    vectors: tuple[str, ...] = Field(default=(), max_length=MOST_VECTORS)
    """From `pack`. There are none once the pictures have been deleted or pruned."""
    crop_kind: CropKind | None = None
    """Of the crops behind `vectors`. Stations of release 71f4d41 do not send it."""
    jpeg: str | None = None
    """In Base64."""
    teaches: bool = False
    """Whether these pictures are filed under the passage's vessel by a sure AIS link or an operator's word."""
    erased_vessels: tuple[str, ...] = ()
    """An operator has deleted the passage's vessel, which had these ids. Earlier events must not mention it."""


class Progress(Value):
    """Retained. It shows the hub a loss that no later message would, and acknowledges its answers."""

    topic: ClassVar[str] = "progress"

    store: str
    seqs: dict[Stream, Seq]
    """Of each topic, the latest that the broker has acknowledged."""
    answered: Seq = 0
    """The `through` of the last answers that the station has stored."""


class Resend(Value):
    """Asks for stored messages again, on their usual topic. The hub repeats it until they come."""

    topic: ClassVar[str] = "hub/resend"

    store: str
    stream: Stream
    first: Seq
    last: Seq
    """Included."""


class Answer(Value):
    """All that the hub has to say of a passage. It replaces any earlier one, so an empty one withdraws that."""

    passage: str
    identity: Identity = Identity()
    """With `source` `appearance` and an `origin` if the hull is named. `vessel` is the hub's id."""
    also_at: Origin | None = None
    """A passage with the same MMSI, too far away for one ship to have made both."""


class Answers(Value):
    """The hub repeats them until `Progress.answered` is `through`."""

    topic: ClassVar[str] = "hub/answers"

    through: Seq
    answers: tuple[Answer, ...]
