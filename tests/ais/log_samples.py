"""Sentences and helpers for the tests of AIS logs."""

from datetime import UTC
from zoneinfo import ZoneInfo

from pyais import encode_dict

from riverlens.ais.logs import Logs

PARIS = ZoneInfo("Europe/Paris")
START_TIME = 1790000000
"""2026-09-21T14:13:20Z."""


def encode_position(index=0):
    """Return a position sentence of the ship with MMSI 226001000 + `index`."""
    (sentence,) = encode_dict({"type": 1, "mmsi": 226001000 + index, "lat": 49.096, "lon": 1.488}, sentence_type="VDM")
    return sentence


def encode_base_station(hour, minute, second):
    """Return a base station's report of that UTC time on 2026-09-21."""
    clock = {"year": 2026, "month": 9, "day": 21, "hour": hour, "minute": minute, "second": second}
    (sentence,) = encode_dict({"type": 4, "mmsi": 2268240, **clock}, sentence_type="VDM")
    return sentence


def read_rows(*paths, zone=UTC):
    """Return the rows that `riverlens ais` prints, and all its warnings as one string."""
    logs = Logs(paths, zone)
    rows = [report.row() for _, report in logs if report]
    return rows, " ".join(filter(None, [logs.stamp_problem(), logs.zone_problem(), *logs.get_warnings()]))
