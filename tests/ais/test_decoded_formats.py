"""Decoded AIS in the layouts and units of each service. Every sample describes the same ship."""

import json
from datetime import UTC

import pytest
from pyais import decode, encode_dict

from riverlens.ais.logs import Logs
from riverlens.core.errors import RiverlensError
from tests.ais.log_samples import PARIS, START_TIME, read_rows

POSITION = {"time": "2026-09-21T14:13:20.000Z", "mmsi": 226001000, "latitude": 49.096, "longitude": 1.488}
POSITION |= {"speed_kn": 8.2, "course_deg": 240.5}
SHIP = POSITION | {"name": "ALPHA", "ship_type": 70, "length_m": 70, "beam_m": 8, "draught_m": 2.5}
MARINECADASTRE_HEADER = (
    "MMSI,BaseDateTime,LAT,LON,SOG,COG,Heading,VesselName,IMO,CallSign,VesselType,Status,Length,Width,Draft,Cargo\n"
)
MARINECADASTRE_ROW = "226001000,2026-09-21T14:13:20,49.096,1.488,8.2,240.5,511.0,ALPHA,,,70,0,70,8,2.5,70\n"
AISHUB_HEADER = (
    "MMSI,TSTAMP,LATITUDE,LONGITUDE,COG,SOG,HEADING,NAVSTAT,IMO,NAME,CALLSIGN,TYPE,A,B,C,D,DRAUGHT,DEST,ETA\n"
)
OFFSETS = {"A": 60, "B": 10, "C": 3, "D": 5}
GPSD_STATIC = {"shipname": "ALPHA", "shiptype": 70, "to_bow": 60, "to_stern": 10, "to_port": 3, "to_starboard": 5}


def format_json_lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def create_aisstream_message(type_name, **fields):
    metadata = {"MMSI": 226001000, "ShipName": " " * 20, "latitude": 10, "longitude": 10}
    metadata["time_utc"] = "2026-09-21 14:13:20.000012345 +0000 UTC"
    return {"Message": {type_name: {"UserID": 226001000, **fields}}, "MessageType": type_name, "MetaData": metadata}


def create_gpsd_message(message_type, is_scaled, **fields):
    return {"class": "AIS", "type": message_type, "mmsi": 226001000, "scaled": is_scaled, **fields}


SAMPLES = {
    "MarineCadastre 2015": MARINECADASTRE_HEADER
    + MARINECADASTRE_ROW.replace("240.5", "-169.1").replace(",70,0", ",1004,0"),
    "MarineCadastre 2018": MARINECADASTRE_HEADER + MARINECADASTRE_ROW,
    "MarineCadastre 2025": (
        "mmsi,base_date_time,longitude,latitude,sog,cog,heading,vessel_name,imo,call_sign,vessel_type,status,length,"
        "width,draft,cargo,transceiver\n"
        "226001000,2026-09-21 14:13:20,1.488,49.096,8.2,240.5,,ALPHA,,,70,0,70,8,2.5,,A\n"
    ),
    "Danish Maritime Authority": (
        "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,Navigational status,ROT,SOG,COG,Heading,IMO,Callsign,Name,"
        "Ship type,Cargo type,Width,Length,Type of position fixing device,Draught,Destination,ETA,Data source type,"
        "A,B,C,D\n"
        "21/09/2026 14:13:20,Base Station,219006400,56.7,11.5,Unknown value,,,,,Unknown,,,Undefined,,,,GPS,,,,AIS,,,,\n"
        "21/09/2026 14:13:20,Class A,226001000,49.096,1.488,Moored,0.0,8.2,240.5,,Unknown,FM1,ALPHA,Cargo,,8,70,GPS,"
        "2.5,ROUEN,01/10/2026 07:00:00,AIS,60,10,3,5\n"
    ),
    "AISHub CSV, AIS encoding": (
        AISHUB_HEADER + '226001000,1790000000,29457600,892800,2405,82,511,0,0,"ALPHA",FM1,70,60,10,3,5,25,ROUEN,1596\n'
    ),
    "AISHub CSV, human readable": (
        AISHUB_HEADER + '226001000,"2026-09-21 14:13:20 GMT",49.096,1.488,240.5,8.2,511,0,0,ALPHA,,70,60,10,3,5,2.5,,\n'
    ),
    "AISHub JSON": json.dumps(
        [
            {"ERROR": False, "FORMAT": "AIS", "RECORDS": 1},
            [
                {"MMSI": 226001000, "TIME": "1790000000", "LONGITUDE": 892800, "LATITUDE": 29457600, "COG": 2405}
                | {"SOG": 82, "HEADING": 511, "NAVSTAT": 0, "NAME": "ALPHA", "TYPE": 70, "DRAUGHT": 25, "DEST": ""}
                | OFFSETS
            ],
        ]
    ),
    "VesselFinder": json.dumps(
        [
            {
                "AIS": {"MMSI": 226001000, "TIMESTAMP": "2026-09-21 14:13:20 UTC", "LATITUDE": 49.096}
                | {"LONGITUDE": 1.488, "COURSE": 240.5, "SPEED": 8.2, "HEADING": 511, "NAVSTAT": 0, "NAME": "ALPHA"}
                | {"TYPE": 70, "DRAUGHT": 2.5, "DESTINATION": "", **OFFSETS}
            }
        ],
        indent=2,
    ),
    "aisstream": format_json_lines(
        create_aisstream_message(
            "PositionReport", Latitude=49.096, Longitude=1.488, Sog=8.2, Cog=240.5, TrueHeading=511, Timestamp=20
        ),
        create_aisstream_message(
            "ShipStaticData", Name="ALPHA@@", Type=70, Dimension=OFFSETS, MaximumStaticDraught=2.5
        ),
        create_aisstream_message("AidsToNavigationReport", Latitude=1, Longitude=1, Name="BUOY"),
    ),
    "AIS-catcher without sentences": format_json_lines(
        {"rxtime": "20260921141320", "mmsi": 226001000, "type": 1, "lat": 49.096, "lon": 1.488, "speed": 8.2}
        | {"course": 240.5},
        {"rxtime": "20260921141320", "mmsi": 226001000, "type": 5, "draught": 2.5, **GPSD_STATIC},
    ),
    "gpsd, unscaled, with its GPS time": format_json_lines(
        {"class": "VERSION", "release": "3.25"},
        {"class": "TPV", "mode": 3, "time": "2026-09-21T14:13:20.000Z", "lat": 1, "lon": 1},
        create_gpsd_message(1, False, lat=29457600, lon=892800, speed=82, course=2405, heading=511),
        create_gpsd_message(5, False, draught=25, **GPSD_STATIC),
        {"class": "TPV", "mode": 3, "time": "2026-09-21T14:13:21.000Z", "lat": 1, "lon": 1},
    ),
    "gpspipe with local timestamps": "".join(
        f"2026-09-21 16:13:20.000000: {json.dumps(message)}\n"
        for message in (
            create_gpsd_message(1, True, lat=49.096, lon=1.488, speed=8.2, course=240.5, heading=511),
            create_gpsd_message(5, True, draught=2.5, **GPSD_STATIC),
        )
    ),
    "BarentsWatch": format_json_lines(
        {"courseOverGround": 240.5, "latitude": 49.096, "longitude": 1.488, "name": "ALPHA", "shipType": 70}
        | {"speedOverGround": 8.2, "trueHeading": None, "mmsi": 226001000, "draught": 25}
        | {"msgtime": "2026-09-21T14:13:20+00:00"}
        | {f"dimension{side}": offset for side, offset in OFFSETS.items()}
    ),
    "Digitraffic REST": json.dumps(
        {
            "type": "FeatureCollection",
            "dataUpdatedTime": "2026-09-21T15:00:00Z",
            "features": [
                {
                    "mmsi": 226001000,
                    "type": "Feature",
                    "geometry": {"type": "Point", "coordinates": [1.488, 49.096]},
                    "properties": {"sog": 8.2, "cog": 240.5, "navStat": 0, "heading": 511, "timestamp": 20}
                    | {"timestampExternal": 1790000000000},
                }
            ],
        },
        indent=2,
    )
    + json.dumps(
        [
            {"name": "ALPHA", "timestamp": 1790000000000, "mmsi": 226001000, "shipType": 70, "draught": 25}
            | {f"referencePoint{side}": offset for side, offset in OFFSETS.items()}
        ]
    ),
    "Digitraffic MQTT": (
        'vessels-v2/226001000/location {"time":1790000000,"sog":8.2,"cog":240.5,"navStat":0,"heading":511,'
        '"lon":1.488,"lat":49.096}\n'
        'vessels-v2/226001000/metadata {"timestamp":1790000000000,"name":"ALPHA","draught":25,"refA":60,"refB":10,'
        '"refC":3,"refD":5,"type":70}\n'
    ),
    "MarineTraffic JSON": (
        '[{"MMSI":"226001000","SHIP_ID":"359396","LAT":"49.096","LON":"1.488","SPEED":"82","HEADING":"511",'
        '"COURSE":"240.5","STATUS":"0","TIMESTAMP":"2026-09-21T14:13:20","DSRC":"TER","SHIPNAME":"ALPHA",'
        '"SHIPTYPE":"70","LENGTH":"70.0000009","WIDTH":"8","DRAUGHT":"25"}]'
    ),
    "Spire": (
        "mmsi,vessel_name,vessel_type,vessel_type_code,length,width,draught,longitude,latitude,sog,cog,heading,"
        "dt_pos_utc,message_type\n226001000,ALPHA,Cargo,70,70,8,2.5,1.488,49.096,8.2,240.5,511,2026-09-21 14:13:20,1\n"
    ),
    "riverlens": format_json_lines(SHIP),
    "spreadsheet with local dates and times": (
        "\ufeffAIS export\r\n\r\n"
        "Date;Time;MMSI;Ship name;Ship type;Lat;Lon;Speed (kn);Course;Heading;Length;Beam;Draft\r\n"
        '21.09.2026;16:13:20;226001000,0;"ALPHA";70;49,096;1,488;8,2;240,5;N/A;70;8;2,5\r\n;;;;;;;;;;;;\r\n'
    ),
}
POSITION_SAMPLES = {
    "Kystverket": (
        "mmsi;date_time_utc;lon;lat;sog;cog;true_heading;nav_status;message_nr\n"
        "226001000;2026-09-21 14:13:20;1.488;49.096;8.2;240.5;511;0;1\n"
    ),
    "MarineTraffic CSV": (
        "MMSI, STATUS, SPEED, LON, LAT, COURSE, HEADING, TIMESTAMP\n"
        "226001000,0,82,1.488,49.096,240.5,511,2026-09-21T14:13:20\n"
    ),
    "MarineTraffic CSV without SHIP_ID": (
        "MMSI, LAT, LON, SPEED, HEADING, COURSE, STATUS, TIMESTAMP\n"
        "226001000,49.096,1.488,82,511,240.5,0,2026-09-21T14:13:20\n"
    ),
    "MarineTraffic CSV without STATUS": (
        "MMSI,LAT,LON,SPEED,COURSE,TIMESTAMP,LAST_PORT,LAST_PORT_TIME\n"
        "226001000,49.096,1.488,82,240.5,2026-09-21T14:13:20,ROUEN,2026-09-20T10:00:00\n"
    ),
    "MarineTraffic CSV with units": (
        "MMSI,IMO,DESTINATION,STATUS,SPEED (KNOTSx10),LON,LAT,COURSE,HEADING,TIMESTAMP\n"
        "226001000,0,ROUEN,0,82,1.488,49.096,240.5,511,2026-09-21 14:13:20\n"
    ),
    "knots under MarineTraffic's names": (
        "mmsi,ship_id,status,speed,lon,lat,course,timestamp\n226001000,7,0,8.2,1.488,49.096,240.5,2026-09-21 16:13:20\n"
    ),
    "zone column": "mmsi,time,timezone,lat,lon,sog,cog\n226001000,2026-09-21 10:13:20,EDT,49.096,1.488,8.2,240.5\n",
    "UTC date column": "mmsi,date_utc,time,lat,lon,sog,cog\n226001000,2026-09-21,14:13:20,49.096,1.488,8.2,240.5\n",
    "FVessel": (
        ",mmsi,lon,lat,speed,course,heading,type,timestamp\n0,226001000,1.488,49.096,8.2,240.5,511,1,1790000000000"
    ),
}


@pytest.fixture
def read_text(tmp_path):
    def read_text(text):
        (tmp_path / "download").write_text(text, encoding="utf-8")
        return read_rows(tmp_path / "download", zone=PARIS)

    return read_text


def merge_known_values(rows):
    return {key: value for row in rows for key, value in row.items() if value is not None}


@pytest.mark.parametrize("name", SAMPLES | POSITION_SAMPLES)
def test_each_service_gives_the_same_values_in_utc_knots_and_metres(read_text, name):
    rows, warnings = read_text((SAMPLES | POSITION_SAMPLES)[name])
    assert merge_known_values(rows) == (SHIP if name in SAMPLES else POSITION)
    assert ({row["time"] for row in rows}, warnings) == ({POSITION["time"]}, "")


def test_pyais_json_gives_the_same_reports_as_its_sentences(read_text):
    messages = [
        encode_dict({"mmsi": 226001000, **fields}, sentence_type="VDM")
        for fields in (
            {"type": 1, "lat": 49.096, "lon": 1.488, "speed": 8.2, "course": 240.5, "heading": 239},
            {"type": 18, "lat": 91, "lon": 181, "speed": 102.3, "course": 360, "heading": 511},
            {"type": 27, "lat": 49.1, "lon": 1.5, "speed": 63, "course": 511},
            {"type": 5, "shipname": "ALPHA", "ship_type": 70, "to_bow": 60, "to_stern": 10, "draught": 2.5},
            {"type": 8, "dac": 200, "fid": 10, "vin": "01823456", "length": 109.5, "beam": 11.4, "draught": 2.85},
            {"type": 24, "partno": 0, "shipname": "ALPHA"},
            {"type": 21, "name": "BUOY", "lat": 49.1, "lon": 1.5},
        )
    ]
    expected_rows, _ = read_text("\n".join(line for lines in messages for line in lines))
    assert len(expected_rows) == 6
    assert read_text("\n".join(decode(*lines).to_json() for lines in messages)) == (expected_rows, "")


@pytest.mark.parametrize(
    "text",
    [
        MARINECADASTRE_HEADER + "226001000,2026-09-21T14:13:20,91,181,-0.1,-49.6,511,,,,0,15,0,0,0.0,\n",
        AISHUB_HEADER + "226001000,1790000000,54600000,108600000,3600,1024,511,15,0,,,0,0,0,0,0,0,,\n",
        format_json_lines(create_gpsd_message(1, True, time=START_TIME, lat=91, lon=181, speed="nan", course=360)),
    ],
    ids=["MarineCadastre", "AISHub", "gpsd"],
)
def test_not_available_values_are_null(read_text, text):
    rows, warnings = read_text(text)
    assert (merge_known_values(rows), warnings) == ({"time": POSITION["time"], "mmsi": 226001000}, "")


def test_a_csv_file_without_a_known_time_column_gives_no_times_and_says_why(read_text):
    rows, warnings = read_text("mmsi,last_seen,lat,lon\n226001000,2026-09-21 14:13:20,49,1\n")
    assert [row["time"] for row in rows] == [None]
    assert "has no known time column" in warnings


def test_danish_dates_start_with_the_day(read_text):
    rows, _ = read_text(SAMPLES["Danish Maritime Authority"].replace("21/09/2026", "01/04/2026"))
    assert rows[0]["time"] == "2026-04-01T14:13:20.000Z"


def test_rows_are_sorted_and_deduplicated_across_concatenated_files(read_text):
    later_row = MARINECADASTRE_ROW.replace("14:13:20", "14:14:20")
    rows, warnings = read_text(MARINECADASTRE_HEADER + later_row + MARINECADASTRE_ROW + SAMPLES["MarineCadastre 2025"])
    assert ([row["time"][11:19] for row in rows], warnings) == (["14:13:20", "14:14:20"], "")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("226001000", "2.26E+08", "mmsi is '2.26E+08'"),
        ("49.096", "29457600", "the position is 29457600, 1.488"),
        ("8.2", "8.2 kn", "speed is '8.2 kn'"),
        ("ALPHA", '"ALPHA', "it has 8 cells"),
        ("49.096", "49,096", "it has 17 cells"),
    ],
)
def test_an_invalid_row_is_named_and_costs_no_other_row(read_text, old, new, expected_message):
    invalid_text = MARINECADASTRE_HEADER + MARINECADASTRE_ROW.replace(old, new)
    rows, warnings = read_text(invalid_text + MARINECADASTRE_ROW)
    assert merge_known_values(rows) == SHIP
    assert f"line 2: {expected_message}" in warnings
    with pytest.raises(RiverlensError, match="line 2"):
        read_text(invalid_text)


def test_a_truncated_json_line_costs_no_other_line_in_any_block(read_text):
    lines = [json.dumps(SHIP | {"mmsi": 226001000 + index}) for index in range(1000)]
    lines[700] = lines[700][:48]
    rows, warnings = read_text("\n".join(lines))
    assert len(rows) == 999
    assert "line 701: the JSON value is cut short" in warnings


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_document_may_be_longer_than_the_limit_on_a_line(read_text, indent):
    ships = [SHIP | {"mmsi": 226001000 + index, "note": "x" * 1000} for index in range(1000)]
    assert len(read_text(json.dumps({"data": ships}, indent=indent))[0]) == 1000


def test_a_size_without_antenna_offsets_has_an_unknown_antenna_position(tmp_path):
    (path := tmp_path / "a.csv").write_text(MARINECADASTRE_HEADER + MARINECADASTRE_ROW)
    ((_, report),) = Logs([path], UTC)
    assert report.particulars.measures == (70, 8, 2.5, None, None, None, None)


def test_replay_gets_repeated_static_data_once_and_the_source_of_each_report(tmp_path):
    rows = [MARINECADASTRE_ROW.replace("T14:13", f"T{hour:02}:13") for hour in range(16)]
    (tmp_path / "a.csv").write_text(MARINECADASTRE_HEADER + "".join(rows))
    messages = Logs([tmp_path], UTC).around(START_TIME, START_TIME + 60)
    assert [(message.time - START_TIME, message.source) for message in messages] == [
        (-14 * 3600, str(tmp_path)),
        (0, str(tmp_path)),
    ]
