"""The fields that the decoder reads from a message's bits equal those that pyais reads."""

import random
from datetime import UTC, datetime

import pytest
from pyais import decode, encode_dict

from riverlens.ais.decoder import Decoder, broadcast_time, checked_fix
from riverlens.ais.sentences import SentenceReader, Tally


def encode_message(**fields):
    """Return the sentence with `fields`, and the message in it."""
    (sentence,) = encode_dict(fields, sentence_type="VDM")
    (message,) = SentenceReader(Tally()).read(sentence)
    return sentence, message


@pytest.mark.parametrize("message_type", [1, 2, 3])
def test_class_a_positions_equal_those_of_pyais(message_type):
    generator = random.Random(message_type)
    positions = [(90, 180), (-90, -180), (91, 181), (0, 0), (-0.000002, 0.000002)]
    positions += [(generator.uniform(-90, 90), generator.uniform(-180, 180)) for _ in range(300)]
    for latitude, longitude in positions:
        sentence, message = encode_message(
            type=message_type,
            repeat=generator.randrange(4),
            mmsi=generator.randrange(200_000_000, 800_000_000),
            status=generator.randrange(14),
            turn=generator.randrange(-100, 100),
            accuracy=generator.randrange(2),
            lat=latitude,
            lon=longitude,
            speed=generator.randrange(1024) / 10,
            course=generator.randrange(4096) / 10,
            heading=generator.randrange(512),
            second=generator.randrange(64),
        )
        expected = decode(sentence)
        expected_fix = checked_fix(expected.lat, expected.lon, expected.speed, expected.course, expected.heading)
        assert Decoder(Tally()).decode(message) == (None, expected.mmsi, expected_fix, None)


def test_a_base_station_gives_the_time_that_it_sent():
    generator = random.Random(4)
    for time in (generator.randrange(2**32) for _ in range(100)):
        clock = datetime.fromtimestamp(time, UTC)
        fields = {name: getattr(clock, name) for name in ("year", "month", "day", "hour", "minute", "second")}
        assert broadcast_time(encode_message(type=4, mmsi=2268241, accuracy=1, **fields)[1]) == time
