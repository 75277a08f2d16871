import gzip
import re
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from pyais import encode_dict
from pyais.util import compute_checksum

from riverlens.ais.logs import Logs
from riverlens.core.clock import iso, parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Heard
from riverlens.sim.radio import sentences

PARIS = ZoneInfo("Europe/Paris")


def lines_of(kind="VDM", **fields):
    fields = {"type": 1, "mmsi": 226000001} | fields
    return encode_dict(fields, sentence_type=kind, seq_id=3 if fields["type"] == 5 else None)


def resealed(sentence):
    body = sentence.partition("*")[0]
    return f"{body}*{compute_checksum(body):02X}"


(POSITION,) = lines_of(lat=49.1, lon=1.5, speed=6.1, course=131, heading=511)


@pytest.fixture
def read(tmp_path):
    def read(*logs, zone=UTC):
        paths = [tmp_path / f"{number}.log" for number in range(len(logs))]
        for path, lines in zip(paths, logs, strict=True):
            path.write_text("\n".join(lines), encoding="utf-8")
        read.logs = Logs(paths, zone)
        return [report.row() for _, report in read.logs if report]

    return read


@pytest.mark.parametrize(
    "form",
    [
        "2016-03-31 10:22:41, {}",
        "\ufeff2016-03-31T08:22:41Z\t{}\r",
        "[2016/03/31 09:22:41+01:00] {}",
        "31.03.2016 10:22:41;{}",
        '31/03/2016,10:22:41,"{}"',
        "3/31/2016 10:22:41\u202fAM\t{}",
        "2016-03-31 04:22:41 PM +0800 {}",
        "2016-03-31 12:22:41 a.m. GMT-8 {}",
        "2016-03-31 11:22:41+03,{}",
        "2016/3/31 8:22:41 GMT {}",
        "31-MAR-2016 10:22:41 {}",
        "March 31, 2016 10:22:41 {}",
        "Thu Mar 31 10:22:41 2016 {}",
        "\0" * 9000 + "1459412561,{}",
        "\ufeff$GPZDA,082241.00,31,03,2016,,*66\r{}",
        "1459412561,{}",
        "1459412561000000000 {}",
        "\\s:x,c:1459412561,T:2016-03-31 00.00.01*00\\{}",
        "{},s1234,d-081,1459412561",
        '"2016-03-31 10:22:41.000","{}"',
        '{{"rxtime":"20160331082241","nmea":["{}"]}}',
        "$PGHP,1,2016,3,31,8,22,41,0,219,,2190064,1,5D*57\n{}",
        "$GPZDA,082241.00,31,03,2016,,*66\n{}",
    ],
    ids=lambda form: repr(form[-50:]),
)
def test_a_sentence_reads_with_its_time_whatever_stands_around_it(read, form):
    (row,) = read([form.format(POSITION)], zone=PARIS)
    assert (row["time"], row["latitude"], row["speed_kn"], row["heading_deg"]) == (
        "2016-03-31T08:22:41.000Z",
        49.1,
        6.1,
        None,
    )


def test_a_day_past_the_twelfth_settles_the_order_of_later_dates(read):
    for dates in ("31/03/2016", "01/04/2016"), ("3/31/2016", "4/1/2016"):
        rows = read([f"{date} 10:22:41 {POSITION}" for date in dates])
        assert [row["time"][:10] for row in rows] == ["2016-03-31", "2016-04-01"]
        assert read.logs.stamp_problem() is None


@pytest.mark.parametrize(
    ("stamp", "words"),
    [
        ("01/04/2016 10:22:41", "may have the day or the month first"),
        ("31/03/2016 10:22", "a time with seconds"),
        ("31.03.16 10:22:41", "a four-digit year"),
        ("42460.432419", "is not a date"),
        ("1,45941E+09", "is not a date"),
    ],
)
def test_a_stamp_that_needs_a_guess_gives_no_time_and_is_named(read, stamp, words):
    rows = read(["TIME;NMEA", *(f"{stamp};{lines_of(mmsi=226000000 + ship)[0]}" for ship in range(3))])
    assert [row["time"] for row in rows] == [None] * 3
    with pytest.raises(RiverlensError, match=f"line 2: {re.escape(repr(stamp))} .*{words}"):
        read.logs.around(0, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [(POSITION.encode("utf-16"), "is UTF-16"), (POSITION.replace(",", ";").encode(), "split them into cells")],
)
def test_a_log_that_was_saved_again_has_the_cause_named(tmp_path, content, words):
    (path := tmp_path / "a.log").write_bytes(content)
    with pytest.raises(RiverlensError, match=words):
        list(Logs([path], UTC))


def test_autumns_repeated_hour_keeps_its_order(read):
    rows = read(
        [f"2016-10-30 {time}, {POSITION}" for time in ("02:50:00", "02:10:00", "02:55:00", "03:05:00")], zone=PARIS
    )
    assert [row["time"][11:16] for row in rows] == ["00:50", "01:10", "01:55", "02:05"]


def test_corrupt_lines_are_counted_and_make_no_ship(read):
    flipped, cut = POSITION.replace(",13", ",14"), resealed(POSITION[:20] + ",0")
    assert len(read([flipped, cut, POSITION[:30], "ÿþ noise", POSITION])) == 1
    assert read.logs.tally.corrupt == 3


def test_wrong_fill_bits_do_not_lose_a_report(read):
    assert read([resealed(POSITION.replace(",0*", ",2*"))])[0]["latitude"] == 49.1


def test_not_available_is_null(read):
    (row,) = read(lines_of(lat=91, lon=181, speed=102.3, course=360, heading=511))
    assert {key for key, value in row.items() if value is not None} == {"mmsi"}


def test_what_is_not_a_ship_gives_no_report(read):
    others = [lines_of("VDO"), lines_of(type=4), lines_of(type=9), lines_of(type=21), lines_of(status=14)]
    others += [lines_of(mmsi=mmsi) for mmsi in (970010000, 972010000, 111226500, 992261000, 2268240, 0)]
    assert read([line for lines in others for line in lines]) == []
    assert read.logs.tally.not_ships == len(others)


def test_a_report_in_two_receivers_logs_counts_once(read):
    other_channel = resealed(POSITION.replace(",A,", ",B,"))
    rows = read([f"1459412561,{POSITION}", f"1459412741,{POSITION}"], [f"1459412562,{other_channel}"])
    assert (len(rows), read.logs.tally.repeated) == (2, 1)


def test_halves_of_two_ships_messages_are_not_joined(read):
    first, _ = lines_of(type=5, shipname="ONE", draught=1)
    start, second = lines_of(type=5, mmsi=226000002, shipname="TWO", draught=3, ship_type=78)
    assert read([f"1459412561,{first}", f"1459412600,{second}", f"1459412601,{POSITION}"])[0]["name"] is None
    assert [(row["name"], row["draught_m"]) for row in read([first, start, second])] == [("TWO", 3)]


def test_a_daughter_craft_has_no_dimensions_and_inland_ships_have_theirs(read):
    craft, barge = read(
        [
            *lines_of(type=24, partno=1, mmsi=982260001, mothership_mmsi=226000001, ship_type=37),
            *lines_of(type=8, dac=200, fid=10, vin="01823456", length=109.5, beam=11.4, draught=2.85),
        ]
    )
    assert (craft["ship_type"], craft["length_m"]) == (37, None)
    assert (barge["eni"], barge["length_m"], barge["beam_m"], barge["draught_m"]) == ("01823456", 109.5, 11.4, 2.85)


def test_a_log_in_another_zone_is_found_out_by_its_base_station(read):
    start = parse_time("2016-03-31T08:00:00Z")
    read(
        [
            f"{iso(time + 7200)[:19]} {line}"
            for time in range(int(start), int(start) + 60, 10)
            for line in sentences(Heard(time, None))
        ]
    )
    with pytest.raises(RiverlensError, match=r"\+2 h .*station.timezone"):
        read.logs.around(start, start + 10)


def test_a_log_from_another_day_is_refused_but_a_quiet_hour_is_not(read):
    read([f"2016-03-31 {time} {POSITION}" for time in ("08:00:00", "10:00:00")])
    quiet = parse_time("2016-03-31T09:00Z")
    assert read.logs.around(quiet, quiet + 60) == []
    with pytest.raises(RiverlensError, match="nothing from the time of the video"):
        read.logs.around(quiet + 86400, quiet + 86460)


def test_a_cut_gzip_is_named(tmp_path):
    (path := tmp_path / "a.log.gz").write_bytes(gzip.compress(POSITION.encode() * 50)[:-12])
    with pytest.raises(RiverlensError, match="cut short"):
        list(Logs([path], UTC))
