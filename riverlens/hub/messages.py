"""Reads what a station has sent, and says what is wrong with a malformed message. No I/O."""

import json
import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from riverlens.core.boxes import Array
from riverlens.core.clock import parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.events import CoverageEvent, Envelope, Health, PassageEvent, Value, read_passage_event
from riverlens.core.fleet import MOST_SIGHTING_BYTES, Progress, Seq, Sighting, unpack
from riverlens.core.views import Query

Message = PassageEvent | CoverageEvent | Sighting | Health | Progress | str
"""The last is a `status`."""

MOST_BYTES = 250_000
_LONGEST_ID = 128
_LONGEST_NAME = 200
"""Names go out in batches of answers. One that was too large for its station would hold up all that follow."""
_WIDTHS = range(8, 8193)
"""More signs might not fit in a row of the gallery's index."""
_LENGTH_ERROR = 0.02
_TIME = re.compile(r"(19[7-9]|2[01]\d)\d-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?Z", re.ASCII)
_FITS_A_URL = re.compile(r"\w[\w.-]{0,63}")
_NUL = re.compile(r"(?<!\\)(\\\\)*\\u0000")
_READERS: dict[str, Callable[[bytes], Value]] = {
    PassageEvent.topic: read_passage_event,
    CoverageEvent.topic: CoverageEvent.model_validate_json,
    Sighting.topic: Sighting.model_validate_json,
    Progress.topic: Progress.model_validate_json,
    "health": Health.model_validate_json,
}


class MalformedError(Exception):
    """The message is the reason."""


class Place(Value):
    """In a station's stream."""

    store: str
    seq: Seq


class Looks(NamedTuple):
    vectors: list[Array]
    jpeg: bytes | None


def read(station: str, topic: str, payload: bytes) -> Message:
    """`topic` is the last word of one."""
    if len(payload) > (most := MOST_SIGHTING_BYTES if topic == Sighting.topic else MOST_BYTES):
        raise MalformedError(f"it has {len(payload):,} bytes, and the limit is {most:,}")
    if topic == "status":
        _require(payload in (b"online", b"stopped", b"offline"), "it is not online, stopped or offline")
        return payload.decode()
    try:
        message = _READERS[topic](payload)
    except ValidationError as error:
        problem = error.errors()[0]
        raise MalformedError(": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))) from None
    try:
        text = json.dumps(message.model_dump(), allow_nan=False)
    except ValueError:
        raise MalformedError("it has a number that is not finite") from None
    _require(not _NUL.search(text), "it has a NUL character")
    if isinstance(message, Envelope):
        _check_envelope(station, message)
    elif isinstance(message, Progress):
        _check_ids(store=message.store)
    elif isinstance(message, Health):
        _check_times(message.time)
    assert isinstance(message, Message)
    return message


def place_of(payload: bytes) -> Place | None:
    """Even of most malformed messages, which would be no better if they were sent again."""
    with suppress(ValidationError, MalformedError):
        if len(payload) <= 4 * MOST_BYTES:
            place = Place.model_validate_json(payload)
            _check_ids(store=place.store)
            return place
    return None


def looks_of(sighting: Sighting) -> Looks:
    try:
        vectors, jpeg = unpack(sighting.vectors), b64decode(sighting.jpeg, validate=True) if sighting.jpeg else None
    except ValueError:
        raise MalformedError("a vector or the picture is cut short, or is not Base64") from None
    _require(jpeg is None or jpeg.startswith(b"\xff\xd8"), "the picture is not a JPEG")
    if vectors:
        _check_ids(model=sighting.model or "")
        widths = sorted({len(vector) for vector in vectors})
        _require(len(widths) == 1 and widths[0] in _WIDTHS, f"its vectors have the wrong width: {widths}")
        _require(np.isfinite(vectors).all(), "a vector has a value that is not finite")
        lengths = np.linalg.norm(np.array(vectors, np.float32), axis=1)
        _require(abs(lengths - 1).max() < _LENGTH_ERROR, "a vector is not of unit length, or has the wrong width")
    return Looks(vectors, jpeg)


def _check_envelope(station: str, message: Envelope) -> None:
    _require(message.schema_version == 1, f"it has schema {message.schema_version}; upgrade the hub")
    _require(message.station == station, f"it names the station {message.station[:64]!r}, and its topic another")
    _require(message.seq is None or 0 < message.seq < 2**53, "its seq is out of range")
    if message.seq:
        _check_ids(id=message.id, store=message.store)
    _check_times(message.time)
    if isinstance(message, PassageEvent):
        _check_passage(message)
    elif isinstance(message, CoverageEvent):
        _check_times(message.started, message.ended or message.time)
    elif isinstance(message, Sighting):
        _check_ids(passage=message.passage)
        for vessel in message.erased_vessels:
            _check_ids(erased_vessels=vessel)


def _check_passage(event: PassageEvent) -> None:
    _check_ids(label=event.type.label)
    for name, text in ("passage", event.passage), ("vessel", event.identity.vessel):
        _require(text is None or _FITS_A_URL.fullmatch(text), f"its {name} is not an id")
    _require(len(event.identity.name or "") <= _LONGEST_NAME, "its name is too long")
    _check_times(event.started, event.end_time, *(crossing.time for crossing in event.crossings))
    try:
        Query(mmsi=event.identity.mmsi)
    except RiverlensError:
        raise MalformedError("its MMSI is out of range") from None
    on_earth = abs(event.motion.latitude or 0) <= 90 and abs(event.motion.longitude or 0) <= 180
    _require(on_earth, "its position is out of range")
    _require(0 <= (event.measured_length_m or 0) < 2**31, "its length is out of range")


def _check_ids(**ids: str) -> None:
    for name, text in ids.items():
        _require(0 < len(text) <= _LONGEST_ID and text.isprintable(), f"its {name} is empty, too long or unprintable")


def _check_times(*texts: str) -> None:
    for text in texts:
        try:
            parse_time(text if _TIME.fullmatch(text) else "")
        except RiverlensError:
            raise MalformedError(f"{text[:40]!r} is not a UTC time") from None


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise MalformedError(reason)
