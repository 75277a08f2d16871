"""Messages to reports of ships. pyais decodes all but the most frequent types, which are read from their bits."""

import binascii
import math
import string
from collections import deque
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from pyais import bit_vector
from pyais.exceptions import AISBaseException
from pyais.messages import MSG_CLASS

from riverlens.ais.sentences import Message, Tally
from riverlens.core.reports import Fix, Heard, Particulars, Report

_LEAST_CHARACTERS = {1: 28, 2: 28, 3: 28, 5: 70, 8: 28, 18: 28, 19: 52, 24: 27, 27: 16}
"""Of a payload, by type. Fill bits are ignored: some receivers get them wrong."""
_MIN_POSITION_CHARACTERS = {1: 28, 2: 28, 3: 28, 4: 28, 18: 28, 19: 52, 21: 45}
"""Payload length of each message type with the position of a ship, a base station or an aid to navigation."""
_SHIP_TYPE_BIT = {5: 232, 19: 263, 24: 40}
"""pyais's enum rewrites rare codes, so the code is read from its bits."""
_SLOT_CHARACTERS = 28
"""The 168 bits of a one-slot message, such as a position report."""
_ARMOR_CHARACTERS = bytes([*range(ord("0"), ord("X")), *range(ord("`"), ord("x"))])
"""The payload characters for the 6-bit values 0 to 63."""
_ARMOR_TO_BASE64 = bytes.maketrans(
    _ARMOR_CHARACTERS, f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/".encode()
)
_SHIP_MESSAGE_TYPES = {_ARMOR_CHARACTERS[kind : kind + 1]: kind for kind in _LEAST_CHARACTERS}
"""By the first character of the payload."""
_INLAND_STATIC = 200 << 6 | 10
_BEACON_STATUS = 14
_ECHO_S = 8.0
"""The same payload within this time is one transmission, heard twice."""
_ECHO_MESSAGES_UNSTAMPED = 8
_MOST_REMEMBERED = 50_000
_STATIC_CACHE_SIZE = 1024
"""A ship repeats its static data every 6 minutes."""

type _MessageKey = tuple[int, int, bytes]
"""The message type, the MMSI, and the payload from its third character."""


def is_ship(mmsi: int) -> bool:
    """False for coast stations, groups, aircraft, beacons and aids to navigation. The country code is not checked."""
    return 100_000_000 <= mmsi < 990_000_000 and mmsi // 1_000_000 not in (111, 970, 972, 974)


def broadcast_time(message: Message) -> float | None:
    """The UTC time in a base station's report."""
    if not (message.payload.startswith(b"4") and len(message.payload) == _SLOT_CHARACTERS):
        return None
    bits = _decode_first_slot(message.payload)
    year = bits >> 116 & 0x3FFF
    month = bits >> 112 & 0xF
    day = bits >> 107 & 0x1F
    hour = bits >> 102 & 0x1F
    minute = bits >> 96 & 0x3F
    second = bits >> 90 & 0x3F
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def decode_transmitter_position(message: Message) -> tuple[float, float] | None:
    """Return the latitude and longitude that `message` states for its sender, or None if it states none."""
    bits = bit_vector(message.payload)
    message_type = bits.get(0, 6)
    if len(message.payload) < _MIN_POSITION_CHARACTERS.get(message_type, math.inf):
        return None
    try:
        sent: Any = MSG_CLASS[message_type].from_vector(bits)
    except AISBaseException:
        return None
    return (sent.lat, sent.lon) if abs(sent.lat) <= 90 and abs(sent.lon) <= 180 else None


class Decoder:
    """One for all of a station's sources, so that a report heard by two receivers counts once."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._recent = deque[tuple[float | None, _MessageKey]]()
        """The time and the key of each recent message, oldest first."""
        self._recent_keys: set[_MessageKey] = set()

    def receive_message(self, message: Message, time: float, source: str) -> Heard:
        """Decode `message`, which `source` delivered at `time`, into the station's input."""
        report = self.decode(message)
        return Heard(time, report, source, None if report else decode_transmitter_position(message))

    def decode(self, message: Message) -> Report | None:
        time, payload, is_own = message
        if is_own or (kind := _SHIP_MESSAGE_TYPES.get(payload[:1])) is None:
            self._tally.not_ships += 1
            return None
        bits = _decode_first_slot(payload)
        mmsi = bits >> 130 & 0x3FFFFFFF
        if kind == 8 and (bits >> 112 & 0xFFFF != _INLAND_STATIC or len(payload) > 29):
            self._tally.not_ships += 1
        elif len(payload) < _LEAST_CHARACTERS[kind]:
            self._tally.corrupt += 1
        elif not is_ship(mmsi) or (kind <= 3 and bits >> 126 & 0xF == _BEACON_STATUS):
            self._tally.not_ships += 1
        # The MMSI stands in for the second character, whose other bits are a repeater's hop count.
        elif self._register_message((kind, mmsi, payload[2:]), time):
            self._tally.repeated += 1
        elif kind <= 3:
            self._tally.reports += 1
            return Report(time, mmsi, _decode_class_a_fix(bits))
        else:
            try:
                fix, particulars = _decode_with_pyais(kind, payload)
            except AISBaseException:
                self._tally.corrupt += 1
                return None
            self._tally.reports += 1
            return Report(time, mmsi, fix, particulars)
        return None

    def _register_message(self, key: _MessageKey, time: float | None) -> bool:
        """Add `key` to the recent messages. Return whether it is a duplicate of one."""
        recent = self._recent
        while recent:
            oldest = recent[0][0]
            if time is None or oldest is None:
                if len(recent) <= _ECHO_MESSAGES_UNSTAMPED:
                    break
            elif abs(time - oldest) <= _ECHO_S and len(recent) <= _MOST_REMEMBERED:
                break
            self._recent_keys.remove(recent.popleft()[1])
        if key in self._recent_keys:
            return True
        recent.append((time, key))
        self._recent_keys.add(key)
        return False


def _decode_first_slot(payload: bytes) -> int:
    """Return the first 168 bits of `payload`, zero-padded. A field that ends before bit N is at `bits >> 168 - N`."""
    slot = payload[:_SLOT_CHARACTERS].ljust(_SLOT_CHARACTERS, b"0")
    return int.from_bytes(binascii.a2b_base64(slot.translate(_ARMOR_TO_BASE64)))


@lru_cache(_STATIC_CACHE_SIZE)
def _decode_with_pyais(kind: int, payload: bytes) -> tuple[Fix | None, Particulars | None]:
    bits = bit_vector(payload)
    sent = MSG_CLASS[kind].from_vector(bits)
    return _fix(kind, sent), _particulars(kind, sent, bits)


def _decode_class_a_fix(bits: int) -> Fix:
    """Return the fix in the `bits` of a message of type 1, 2 or 3 (ITU-R M.1371, annex 8)."""
    # Two's complement, in 1/600,000 degree, which is 5/3 microdegree.
    latitude = (bits >> 52 & 0x3FFFFFF) - (bits >> 52 & 0x4000000)
    longitude = (bits >> 79 & 0x7FFFFFF) - (bits >> 79 & 0x8000000)
    speed_kn = (bits >> 108 & 0x3FF) / 10
    course_deg = (bits >> 40 & 0xFFF) / 10
    heading_deg = bits >> 31 & 0x1FF
    return checked_fix(round(latitude * 5 / 3) / 1e6, round(longitude * 5 / 3) / 1e6, speed_kn, course_deg, heading_deg)


def checked_fix(latitude: float, longitude: float, speed_kn: float, course_deg: float, heading_deg: float) -> Fix:
    """With None for AIS's "not available" numbers."""
    placed = abs(latitude) <= 90 and abs(longitude) <= 180
    return Fix(
        latitude if placed else None,
        longitude if placed else None,
        speed_kn if 0 <= speed_kn < 102.25 else None,
        course_deg if 0 <= course_deg < 360 else None,
        heading_deg if 0 <= heading_deg < 360 else None,
    )


def _fix(kind: int, sent: Any) -> Fix | None:
    if kind == 27:
        return checked_fix(sent.lat, sent.lon, -1 if sent.speed == 63 else sent.speed, sent.course, -1)._replace(
            coarse=True
        )
    return None if kind in (5, 8, 24) else checked_fix(sent.lat, sent.lon, sent.speed, sent.course, sent.heading)


def _particulars(kind: int, sent: Any, bits: Any) -> Particulars | None:
    if kind == 8:
        return Particulars(
            eni=sent.vin if sent.vin.strip("0 ") else None,
            inland_length=sent.length or None,
            inland_beam=sent.beam or None,
            inland_draught=sent.draught or None,
        )
    if kind not in _SHIP_TYPE_BIT:
        return None
    # Type 24 comes in two parts, and a daughter craft's part B has no dimensions.
    bow, stern, port, starboard, draught = (
        getattr(sent, field, 0) or 0 for field in ("to_bow", "to_stern", "to_port", "to_starboard", "draught")
    )
    ship_type = bits.get(_SHIP_TYPE_BIT[kind], 8) if hasattr(sent, "ship_type") else None
    return Particulars.from_ais(getattr(sent, "shipname", None), ship_type, (bow, stern, port, starboard), draught)
