"""The AIS reader, on sentences that are built here bit by bit and on noise."""

import json
from datetime import UTC, datetime
from functools import reduce
from operator import xor
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riverlens.ais.decoder import Decoder, broadcast_time
from riverlens.ais.readers.diagnostics import FileDiagnostics
from riverlens.ais.readers.interface import ReadContext
from riverlens.ais.readers.nmea_reader import NmeaLineParser
from riverlens.ais.sentences import Tally
from tests.seeded import seeded

ARMOUR = "".join(map(chr, [*range(48, 88), *range(96, 120)]))
MMSIS = st.integers(200_000_000, 799_999_999)


def armoured(*fields):
    """From (value, bits) pairs, by ITU-R M.1371."""
    bits = "".join(f"{value % 2**width:0{width}b}" for value, width in fields)
    return "".join(ARMOUR[int(bits[at : at + 6].ljust(6, "0"), 2)] for at in range(0, len(bits), 6))


def sentences(payload, most=60, sequence=1):
    parts = [payload[at : at + most] for at in range(0, len(payload), most)] or [""]
    bodies = (f"AIVDM,{len(parts)},{number},{sequence},A,{part},0" for number, part in enumerate(parts, 1))
    return [f"!{body}*{reduce(xor, body.encode()):02X}" for body in bodies]


def position(mmsi, speed=0, longitude=0, latitude=0, course=0, heading=0):
    return armoured(
        (1, 6),
        (0, 2),
        (mmsi, 30),
        (0, 12),
        (speed, 10),
        (0, 1),
        (longitude, 28),
        (latitude, 27),
        (course, 12),
        (heading, 9),
        (0, 31),
    )


def static(mmsi, name, bow, draught):
    letters = [(ord(letter), 6) for letter in name.ljust(20, "@")]
    return armoured((5, 6), (0, 2), (mmsi, 30), (0, 74), *letters, (70, 8), (bow, 9), (0, 45), (draught, 8), (0, 122))


def read(lines, zone=UTC):
    tally = Tally()
    parser = NmeaLineParser("a.log", ReadContext(zone, tally, FileDiagnostics(Path("a.log"), zone)))
    messages = [message for line_number, line in enumerate(lines) for message in parser.parse_line(line_number, line)]
    messages += parser.reference_clock.close_interval()
    for message in messages:
        broadcast_time(message)
    return [report.row() for report in map(Decoder(tally).decode, messages) if report]


def signed(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@seeded
@given(MMSIS, st.integers(0, 1023), signed(28), signed(27), st.integers(0, 4095), st.integers(0, 511))
def test_a_position_reads_as_sent_or_as_unknown(mmsi, speed, longitude, latitude, course, heading):
    (row,) = read(sentences(position(mmsi, speed, longitude, latitude, course, heading)))
    placed = abs(longitude) <= 180 * 600_000 and abs(latitude) <= 90 * 600_000
    expected = {
        "mmsi": mmsi,
        "longitude": longitude / 600_000 if placed else None,
        "latitude": latitude / 600_000 if placed else None,
        "speed_kn": speed / 10 if speed < 1023 else None,
        "course_deg": course / 10 if course < 3600 else None,
        "heading_deg": heading if heading < 360 else None,
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@settings(seeded, max_examples=1000)
@given(st.sampled_from([1, 3, 4, 5, 8, 18, 19, 24, 27]) | st.integers(0, 63), MMSIS, st.booleans(), st.data())
def test_any_payload_with_a_good_checksum_gives_values_in_range_or_nothing(kind, mmsi, inland, data):
    length = data.draw(st.sampled_from([16, 27, 28, 29, 52, 70, 71]) | st.integers(0, 200))
    head = armoured((kind, 6), (0, 2), (mmsi, 30), *[(0, 2), (200, 10), (10, 6)] * inland)
    payload = (head + data.draw(st.text(ARMOUR, min_size=length, max_size=length)))[:length]
    for row in read(sentences(payload)):
        assert json.loads(json.dumps(row, allow_nan=False))["mmsi"] == mmsi
        assert (row["latitude"] is None) == (row["longitude"] is None)
        assert abs(row["latitude"] or 0) <= 90 and abs(row["longitude"] or 0) <= 180
        assert all(0 <= (row[key] or 0) < 360 for key in ("speed_kn", "course_deg", "heading_deg"))
        assert all(0 <= (row[key] or 0) < 1023 for key in ("length_m", "beam_m", "draught_m"))
        assert all(text.isascii() and text.isprintable() for text in (row["name"], row["eni"]) if text)


@settings(seeded, max_examples=500)
@given(MMSIS, signed(28), st.data(), st.characters())
def test_one_changed_character_never_makes_another_report(mmsi, longitude, data, character):
    (line,) = sentences(position(mmsi, longitude=longitude))
    at = data.draw(st.integers(0, len(line) - 1))
    assert read([line[:at] + character + line[at + 1 :]]) in ([], read([line]))


NOISE = st.text() | st.lists(
    st.sampled_from([*"!$*,.:-+/\\ TZ\0", "AIVDM", "GPZDA", "PGHP,1", "c:", "UTC", "PM", "Mar", "2016", "1459412561"])
    | st.integers(0, 99).map("{:02}".format),
    max_size=30,
).map("".join)


@settings(seeded, max_examples=500)
@given(st.lists(NOISE, max_size=5), NOISE, MMSIS)
def test_noise_makes_no_report_and_costs_none(lines, after, mmsi):
    (line,) = sentences(position(mmsi))
    assert [row["mmsi"] for row in read([*lines, f"{line} {after}"])] == [mmsi]


SHIPS = st.tuples(MMSIS, st.text("ABCXYZ019", min_size=1, max_size=20), st.integers(1, 511), st.integers(1, 255))


@seeded
@given(st.lists(SHIPS, min_size=1, max_size=4, unique_by=lambda ship: ship[0]), st.integers(15, 70), st.data())
def test_interleaved_parts_give_each_whole_message_and_none_that_lost_a_part(ships, most, data):
    parts = [sentences(static(*ship), most, sequence) for sequence, ship in enumerate(ships)]
    order = data.draw(st.permutations([index for index, lines in enumerate(parts) for _ in lines]))
    lines = [parts[index].pop(0) for index in order]
    lost = data.draw(st.sets(st.sampled_from(range(len(lines))), max_size=2))
    rows = read(line for number, line in enumerate(lines) if number not in lost)
    whole = [ship for index, ship in enumerate(ships) if index not in {order[number] for number in lost}]
    assert sorted((row["mmsi"], row["name"], row["length_m"], round(10 * row["draught_m"])) for row in rows) == sorted(
        whole
    )


@settings(seeded, max_examples=500)
@given(
    st.integers(1_000_000_000, 2_900_000_000),
    st.sampled_from(["UTC", "Europe/Paris", "America/St_Johns", "Asia/Kathmandu"]).map(ZoneInfo),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S%z", ";%H:%M:%S.000"]),
    st.sampled_from(["{} {}", '"{}";"{}"', "{1},{0}", "[{}]\t{}"]),
)
def test_a_stamp_reads_as_its_moment_unless_it_has_two_meanings(time, zone, date, clock, layout):
    moment = datetime.fromtimestamp(time, zone)
    (row,) = read([layout.format(moment.strftime(date + clock), *sentences(position(226_000_001)))], zone)
    if date.endswith("/%Y") and moment.month != moment.day <= 12:
        assert row["time"] is None
    else:
        meant = moment if "%z" in clock else moment.replace(fold=0)
        assert row["time"] == f"{meant.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z"
