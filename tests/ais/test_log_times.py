"""A report's time is right or null, and clocks that disagree are reported."""

import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from riverlens.ais.logs import Logs
from riverlens.core.errors import RiverlensError
from tests.ais.log_samples import PARIS, START_TIME, encode_base_station, encode_position, read_rows

SHIP = object()
"""In a list of lines, a position sentence of a new ship."""


@pytest.fixture
def read_times(tmp_path):
    def read_times(lines, zone=UTC, name="ais.log", first_index=11):
        """Return each report's time from `first_index` up to the seconds, and the warnings."""
        sentences = [encode_position(index) for index in range(len(lines))]
        text = "".join(
            f"{sentence if line is SHIP else line.replace('SHIP', sentence)}\n"
            for line, sentence in zip(lines, sentences, strict=True)
        )
        (tmp_path / name).write_text(text)
        rows, warnings = read_rows(tmp_path / name, zone=zone)
        return [row["time"] and row["time"][first_index:19] for row in rows], warnings

    return read_times


def format_rmc(time, status="A", date="210926"):
    return f"$GPRMC,{time},{status},4905.7,N,00129.2,E,0,0,{date},,,A*00"


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-09-21 16:13:20 CEST",
        "2026-09-21 10:13:20 EDT",
        "2026-09-21 16:13:20 cest",
        "2026-09-21 16:13:20.000 (MESZ)",
        "2026-09-21,16:13:20,CEST,",
        "2026-09-21 10:13:20 America/New_York",
        "Mon Sep 21 10:13:20 AM EDT 2026",
        "21 Sep 2026 22:13:20 SGT",
        "2026-09-21 14:13:20 utc",
        "Mon Sep 21 11:13:20 -03 2026",
        "2026-09-21 18:13:20 +04",
        "2026-09-21 10:13:20 US/Eastern",
        "2026-09-21 23:13:20 -12",
        "2026-09-21 14:13:20 +0000 UTC",
        "2026-09-21 23:13:20 INFO",
        "2026-09-21 23:13:20 ZEEBRUGGE",
    ],
)
def test_a_zone_name_overrides_the_default_zone_and_other_words_do_not(read_times, timestamp):
    assert read_times([f"{timestamp} SHIP"], ZoneInfo("Asia/Tokyo")) == (["14:13:20"], "")


def test_an_ambiguous_or_unknown_abbreviation_gives_no_time_unless_the_default_zone_has_it(read_times):
    times, warnings = read_times(["2026-09-21 22:13:20 CST SHIP"])
    assert times == [None]
    assert "CST stands for" in warnings and "--timezone" in warnings
    assert read_times(["2026-09-21 22:13:20 CST SHIP"], ZoneInfo("Asia/Shanghai")) == (["14:13:20"], "")
    times, warnings = read_times(["2026-09-21 19:13:20 UZT SHIP"])
    assert times == [None]
    assert "unknown zone UZT" in warnings


@pytest.mark.parametrize("zone_name", ["Europe/Rouen", "Central European Summer Time"])
def test_an_unknown_zone_name_gives_no_time(read_times, zone_name):
    times, warnings = read_times([f"2026-09-21 16:13:20 {zone_name} SHIP"])
    assert times == [None]
    assert f"unknown zone {zone_name}" in warnings


@pytest.mark.parametrize(
    ("line", "expected_times"),
    [
        ("2026-09-21 14:13:20 SHIP2026-09-21 18:00:00 {}", ["14:13:20", "18:00:00"]),
        ("SHIP,1790000000{},1790003600", ["14:13:20", "15:13:20"]),
        ("2026-09-21 14:13:20 !AIVDM,1,1,,A,13P2026-09-21 18:00:00 SHIP", ["18:00:00"]),
        ("1790000000 !AIVDM,1,1,,A,131790003600 SHIP", [None]),
        ("2026-09-21 14:13:20 SHIP {}", ["14:13:20", "14:13:20"]),
    ],
    ids=["joined", "joined with trailing timestamps", "truncated", "truncated in digits", "one timestamp"],
)
def test_a_line_appended_to_an_unterminated_one_does_not_take_its_time(read_times, line, expected_times):
    assert read_times([line.format(encode_position(9))])[0] == expected_times


def test_a_local_time_that_a_change_of_summer_time_makes_uncertain_is_null(read_times):
    times, warnings = read_times([f"2026-03-29 {time}:00 SHIP" for time in ("01:59", "02:00", "02:01")], PARIS)
    assert times == ["00:59:00", None, None]
    assert "does not exist in Europe/Paris" in warnings
    times, warnings = read_times([f"2026-10-25 {time}:00 SHIP" for time in ("03:10", "02:50", "02:10", "01:50")], PARIS)
    assert times == ["02:10:00", None, None, "23:50:00"]
    assert "occurs twice" in warnings


def test_lines_that_differ_only_after_the_seconds_have_their_own_zone_and_fraction(read_times):
    endings = ["20 CEST", "21 CEST", "22 EEST", "23.9999 EEST", "24.1000 EEST", "25,1000 EEST", "26.1000 CEST"]
    times, _ = read_times([f"2026-09-21 16:13:{ending} SHIP" for ending in endings])
    assert times == ["14:13:20", "14:13:21", "13:13:22", "13:13:24", "13:13:24", "13:13:25", "14:13:26"]


def test_ais_catcher_times_are_utc_and_each_message_of_a_batch_has_its_own(read_times):
    messages = [
        {"class": "AIS", "rxtime": "20260921141320", "eta": "2026-10-01 00:00:00", "nmea": [encode_position(0)]},
        {"class": "AIS", "rxtime": "20260921141340", "rxuxtime": START_TIME + 20.25, "nmea": [encode_position(1)]},
        {"class": "AIS", "mmsi": 226001002, "type": 1, "ipv4": 2130706433, "nmea": [encode_position(2)]},
    ]
    batch = {"protocol": "jsonaiscatcher", "encodetime": "20260921141420", "msgs": messages}
    for lines in [*map(json.dumps, messages)], [json.dumps(batch)], [json.dumps(batch, indent="\t")]:
        assert read_times(lines, PARIS) == (["14:13:20", "14:13:40", None], "")


def test_ais_catcher_console_output_is_utc(read_times):
    lines = ["SHIP ( MSG: 1, REPEAT: 0, MMSI: 226001000, signalpower: -44.0, ppm: 0, timestamp: 20260921141320)"]
    lines += ['{"class":"AIS","rxtime":"20260921141340","nmea":["SHIP"]}']
    assert read_times(lines, PARIS) == (["14:13:20", "14:13:40"], "")


def test_a_sentence_in_a_loggers_own_json_has_its_time(read_times):
    lines = ['{"logged": "2026-09-21 16:13:20", "raw": "SHIP"}', '{"ts": 1790000020000, "data": {"line": "SHIP"}}']
    assert read_times(lines, PARIS) == (["14:13:20", "14:13:40"], "")


@pytest.mark.parametrize(
    ("lines", "expected_times"),
    [
        (["=~= PuTTY log 2026.09.21 14:13:20 =~=", SHIP, SHIP], [None, None]),
        (["Log started 2026-09-21 14:13:20", SHIP], [None]),
        (["2026-09-21 14:13:20", SHIP, SHIP], [None, None]),
        (["2026-09-21 14:13:20", SHIP, "2026-09-21 14:23:20", SHIP], ["14:13:20", "14:23:20"]),
        (["Time: 2026-09-21 14:13:20", SHIP, "Time: 2026-09-21 14:23:20", SHIP], ["14:13:20", "14:23:20"]),
        ([SHIP, "2026-09-21 14:13:20", SHIP, "2026-09-21 14:23:20"], [None, None]),
        (
            ["1790000000", SHIP, SHIP, "1790000010", SHIP, "1790003600", SHIP] + [SHIP] * 2,
            ["14:13:20"] * 2 + [None] * 4,
        ),
        (
            ["1790000000", SHIP, SHIP, "1790000001", SHIP, "1790000003", SHIP, SHIP, "1790000600", SHIP],
            ["14:13:20", "14:13:20", "14:13:21", "14:13:23", "14:13:23", "14:23:20"],
        ),
        (
            [SHIP, "1790000000", SHIP, SHIP, "1790000001", SHIP, "1790000003", SHIP, "1790000600"],
            [None, "14:13:20", "14:13:20", "14:13:21", None],
        ),
        (["Log started 2026-09-21 14:00:00", SHIP, "1790000000", SHIP, "1790000600"], [None, None]),
        (["1790000000, ", "1790003600, SHIP", SHIP], ["15:13:20", None]),
    ],
    ids=[
        "banner",
        "banner and one report",
        "header",
        "before each",
        "labelled",
        "after each",
        "periodic",
        "before each group",
        "after each group",
        "after each, below a banner",
        "outdated by a later line",
    ],
)
def test_a_timestamp_on_its_own_line_applies_only_where_it_is_certain(read_times, lines, expected_times):
    times, warnings = read_times(lines)
    assert times == expected_times
    assert ("messages have no time" in warnings) == (None in times)


@pytest.mark.parametrize(
    ("lines_after_fix", "expected_times"),
    [
        ([SHIP, SHIP, format_rmc("141322"), SHIP], ["14:13:21", "14:13:21", "14:13:22"]),
        ([SHIP, SHIP, SHIP], [None] * 3),
        ([SHIP, format_rmc("151320")], [None]),
        ([format_rmc("141322", "V"), SHIP, format_rmc("141323", "V")], ["14:13:22"]),
        ([format_rmc("", "V", ""), SHIP], [None]),
        ([format_rmc("000012", "V", "060180"), SHIP, format_rmc("000013", "V", "060180")], [None]),
        ([format_rmc("141321", "V"), SHIP, format_rmc("141321", "V"), SHIP], [None, None]),
        (["$GPZDA,,,,,,*48", SHIP, format_rmc("141322")], ["14:13:21"]),
    ],
    ids=["running", "unplugged", "outage", "holdover", "no time", "default date", "frozen", "empty ZDA"],
)
def test_gps_time_applies_only_while_the_gps_clock_runs(read_times, lines_after_fix, expected_times):
    assert read_times([format_rmc("141320"), format_rmc("141321"), *lines_after_fix])[0] == expected_times


def test_a_base_station_confirms_or_contradicts_a_sparse_gps_time(read_times):
    lines = [format_rmc("141320"), format_rmc("142320", "V"), encode_base_station(14, 23, 20), SHIP]
    lines += [format_rmc("143320", "V"), encode_base_station(14, 40, 0), SHIP]
    assert read_times(lines)[0] == ["14:23:20", None]


def test_a_gatehouse_time_applies_to_the_next_sentence_only(read_times):
    assert read_times(["$PGHP,1,2026,9,21,14,13,20,0,219,,2190064,1,5D*57", SHIP, SHIP])[0] == ["14:13:20", None]


@pytest.mark.parametrize(
    ("name", "banner"),
    [("ais.log", "Log started 2026-09-21 23:13:20"), ("ais.log", "# 2026-09-21"), ("ais_20260921.log", "")],
)
def test_a_time_of_day_takes_its_date_from_a_banner_or_the_file_name_and_passes_midnight(read_times, name, banner):
    lines = [banner, "23:13:20 SHIP", "[00:00:01] SHIP", "23:59:59 SHIP", "09:00:00.5 SHIP"]
    times, warnings = read_times(lines, PARIS, name, first_index=8)
    assert (times, warnings) == (["21T21:13:20", "21T22:00:01", "21T21:59:59", "22T07:00:00"], "")


@pytest.mark.parametrize(
    ("name", "lines", "expected_warning"),
    [
        ("ais.log", ["14:13:20 SHIP"], "has no date"),
        ("ais.log-20260922", ["14:13:20 SHIP"], "has no date"),
        ("ais.log", ["Started 2026-09-21 14:13:20", "00:00:05 SHIP"], "have no time"),
        ("2026-09-21.log", ["Sep 23 14:13:20 pi ais: SHIP"], "four-digit year"),
    ],
    ids=["no date", "logrotate", "elapsed time", "syslog"],
)
def test_a_time_of_day_without_a_certain_date_is_null(read_times, name, lines, expected_warning):
    times, warnings = read_times(lines, name=name)
    assert times == [None]
    assert expected_warning in warnings


def test_the_date_in_the_file_name_resolves_the_day_month_order(read_times):
    assert read_times(["01/04/2026 14:13:20 SHIP"], name="2026-04-01.log", first_index=5)[0] == ["04-01T14:13:20"]


@pytest.mark.parametrize(
    ("lines", "expected_time", "expected_warning"),
    [
        (["2026-09-21 14:20:20Z \\c:1790000000*00\\SHIP"], "14:13:20", "+420 s from its tag blocks"),
        (["2026-09-21 16:13:20,1790000000,SHIP"], "14:13:20", "+7200 s from its Unix times"),
        ([f"1790000300 {format_rmc('141320')}", "1790000300 SHIP"], "14:18:20", "+300 s from its GPS time"),
        ([format_rmc("141320"), "2026-09-21 16:13:20 SHIP"], "16:13:20", "+2 h from its GPS time"),
        (['{"rxtime":"20260921141820","rxuxtime":1790000000,"nmea":["SHIP"]}'], "14:13:20", "-300 s from its rxtime"),
        (
            [f"{START_TIME + 200 + second} {encode_base_station(14, 13, 20 + second)}" for second in range(3)]
            + ["1790000200 SHIP"],
            "14:16:40",
            "+200 s from its base station's UTC",
        ),
    ],
    ids=["tag block", "Unix time", "GPS", "GPS and zone", "AIS-catcher", "base station"],
)
def test_two_clocks_that_disagree_are_reported(read_times, lines, expected_time, expected_warning):
    times, warnings = read_times(lines)
    assert times == [expected_time]
    assert expected_warning in warnings


def test_a_clock_step_in_the_middle_is_reported_and_one_absurd_base_station_time_is_not(read_times):
    lines = [f"{START_TIME + second} {encode_base_station(14, 13, 20 + second)}" for second in range(30)]
    assert read_times([*lines, f"{START_TIME + 30} {encode_base_station(3, 0, 0)}"])[1] == ""
    stepped = [f"{START_TIME + 640 + second} {encode_base_station(14, 14, second)}" for second in range(5)]
    assert "from 2026-09-21T14:24:00.000Z, its timestamps are +600 s" in read_times(lines + stepped)[1]


def test_replay_logs_a_clock_disagreement_and_refuses_a_log_with_only_a_banner(tmp_path, caplog):
    path = tmp_path / "ais.log"
    path.write_text(f"2026-09-21 14:20:20Z \\c:1790000000*00\\{encode_position()}\n")
    assert len(Logs([path], UTC).around(START_TIME, START_TIME + 10)) == 1
    assert "two clocks that disagree" in caplog.text
    path.write_text(f"PuTTY log 2026.09.21 14:13:20\n{encode_position(0)}\n{encode_position(1)}\n")
    with pytest.raises(RiverlensError, match="has no time stamps"):
        Logs([path], UTC).around(START_TIME, START_TIME + 10)
