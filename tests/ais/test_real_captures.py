import gzip
import itertools
import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from riverlens.ais.decoder import is_ship
from riverlens.ais.logs import Logs


def rows_in(*paths, zone=UTC):
    logs = Logs(paths, zone)
    return [report.row() for _, report in logs if report], logs


def test_every_line_format_reads(data):
    captures = [path for path in (data / "ais/line-formats").iterdir() if path.suffix != ".md"]
    assert len(captures) == 9
    for path in captures:
        rows, logs = rows_in(path)
        assert logs.tally.corrupt + logs.tally.incomplete <= 0.01 * len(rows), path
        assert rows
        if path.name.startswith(("epoch", "tagblock", "pghp")):
            assert all(row["time"] for row in rows), path


def test_the_seine_logs_have_no_phantom_ship(data):
    rows, logs = rows_in(*sorted((data / "ais/seine-vernon").glob("*.gz")), zone=ZoneInfo("Europe/Paris"))
    placed = [row for row in rows if row["latitude"] is not None]
    assert len(placed) > 100_000
    assert all(abs(row["latitude"] - 49.1) + abs(row["longitude"] - 1.49) < 1 for row in placed)
    assert (rows[0]["time"], logs.zone_problem()) == ("2016-03-30T22:00:01.000Z", None)
    assert logs.tally.corrupt > 500


def expected_by_gpsd(record):
    """The fields of our row that an unscaled gpsd record fixes."""
    kind, expected = record["type"], {"mmsi": record["mmsi"]}
    if kind in (1, 2, 3, 18, 19, 27):
        scale, tenth = (600, 1) if kind == 27 else (600_000, 10)
        placed = abs(record["lat"]) <= 90 * scale and abs(record["lon"]) <= 180 * scale
        expected |= {
            name: record[key] / scale if placed else None for name, key in (("latitude", "lat"), ("longitude", "lon"))
        }
        expected["speed_kn"] = None if record["speed"] == 1023 else record["speed"] / tenth
        expected["course_deg"] = None if record["course"] >= 360 * tenth else record["course"] / tenth
        expected["heading_deg"] = None if record.get("heading", 511) >= 360 else record["heading"]
    if kind in (5, 19, 24) and "to_bow" in record:
        expected["ship_type"] = record["shiptype"] or None
        expected["length_m"] = record["to_bow"] + record["to_stern"] or None
        expected["beam_m"] = record["to_port"] + record["to_starboard"] or None
    if kind == 5:
        expected |= {"name": record["shipname"].strip() or None, "draught_m": record["draught"] / 10 or None}
    if kind == 8 and "vin" in record:
        expected |= {"length_m": record["length"] / 10 or None, "draught_m": record["draught"] / 100 or None}
    return expected


@pytest.mark.parametrize(
    ("log", "answers", "least"),
    [
        ("sample.aivdm", "sample.aivdm.ju.chk", 14),
        ("ais-nmea-type6-fid55.log.gz", "ais-nmea-type6-fid55.log.chk.gz", 900),
    ],
)
def test_positions_and_static_data_agree_with_gpsd(data, log, answers, least):
    folder = data / "ais/gpsd-conformance"
    rows, _ = rows_in(folder / log)
    with (gzip.open if answers.endswith(".gz") else open)(folder / answers, "rt") as lines:
        pairs = itertools.pairwise(["", *lines])  # a record may follow its sentence, and VDO is the own station's
        records = [
            json.loads(line) for before, line in pairs if line.startswith('{"class":"AIS"') and "VDO" not in before
        ]
    ships = [expected_by_gpsd(record) for record in records if is_ship(record["mmsi"]) and record.get("status") != 14]
    ships = [ship for ship in ships if len(ship) > 1]
    missing = [
        ship
        for ship in ships
        if not any(
            {key: row[key] for key in ship} == pytest.approx(ship, abs=1e-6)
            for row in rows
            if row["mmsi"] == ship["mmsi"]
        )
    ]
    assert len(ships) >= least
    assert missing == []


def test_fvessel_snapshots_give_each_report_once(data):
    rows, logs = rows_in(data / "fvessel-clip01/ais")
    assert len({row["mmsi"] for row in rows}) == 22
    assert len({(row["time"], row["mmsi"]) for row in rows}) == len(rows) < logs.tally.repeated
    assert {row["latitude"] and round(row["latitude"]) for row in rows} == {None, 31}


@pytest.mark.parametrize("name", ["sample.aivdm.js.chk", "sample.aivdm.ju.chk"])
def test_gpsd_json_gives_the_values_of_its_sentences(data, name):
    expected_rows, _ = rows_in(data / "ais/gpsd-conformance/sample.aivdm")
    rows, logs = rows_in(data / "ais/gpsd-conformance" / name)
    # gpsd merges the two parts of a type 24 message, and omits a lone part.
    expected_rows = [row for row in expected_rows if row["mmsi"] not in (271041511, 271020195)]
    known_values = [{key: value for key, value in row.items() if value is not None} for row in expected_rows]
    unmatched = [
        values
        for values in known_values
        if not any({key: row[key] for key in values} == pytest.approx(values, abs=1e-4) for row in rows)
    ]
    assert (unmatched, logs.get_warnings()) == ([], [])


def test_captures_with_interleaved_gps_are_timed_by_it(data):
    for name in "extra-field_gofree.log.gz", "gps-interleaved_gpsd.log.gz", "mixed_amsa.txt.gz":
        rows, logs = rows_in(data / "ais/line-formats" / name)
        assert sum(row["time"] is None for row in rows) <= 10, name
        assert logs.get_warnings() == []
