from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from riverlens.core.time_zones import AmbiguousZoneError, parse_zone


@pytest.mark.parametrize(
    ("text", "default_zone", "expected_hours"),
    [
        ("Z", "Europe/Paris", 0),
        ("UTC", "Europe/Paris", 0),
        ("GMT+2", "UTC", 2),
        ("-0330", "UTC", -3.5),
        ("+05:45", "UTC", 5.75),
        ("CEST", "UTC", 2),
        ("CET", "Europe/Paris", 1),
        ("MESZ", "UTC", 2),
        ("EDT", "Europe/Paris", -4),
        ("CST", "Asia/Shanghai", 8),
        ("CST", "America/Chicago", -6),
        ("Europe/Paris", "UTC", 2),
    ],
)
def test_a_zone_is_parsed_to_its_utc_offset(text, default_zone, expected_hours):
    zone = parse_zone(text, 2026, ZoneInfo(default_zone))
    assert datetime(2026, 9, 21, tzinfo=zone).utcoffset() == timedelta(hours=expected_hours)


@pytest.mark.parametrize("text", ["", "INFO", "PORT", "dev/ttyUSB0", "../UTC"])
def test_other_text_is_not_a_zone(text):
    assert parse_zone(text, 2026, UTC) is None


def test_an_ambiguous_abbreviation_raises_with_its_offsets():
    with pytest.raises(AmbiguousZoneError, match=r"CST stands for UTC-06:00 or .*UTC\+08:00"):
        parse_zone("CST", 2026, UTC)
