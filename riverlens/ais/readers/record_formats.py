"""The field names, units and time zones of decoded AIS from each service and decoder."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

FIELD_NAMES = {
    "mmsi": "mmsi userid sourcemmsi",
    "time": (
        "rxuxtime rxtime basedatetime msgtime timestampexternal dtposutc datetimeutc timestamputc timeutc utctime utc "
        "unixtime epoch datetime tstamp time timestamp ts t receivedat received receivedtime positiontime date"
    ),
    "date": "date dateutc",
    "zone": "timezone tz",
    "message_type": "msgtype messagetype messageid messagenr",
    "latitude": "latitude lat latitudedeg latitudedegrees",
    "longitude": "longitude lon lng long longitudedeg longitudedegrees",
    "speed": "sog speedoverground speed speedkn speedknots sogkn sogknots",
    "course": "cog courseoverground course coursedeg cogdeg",
    "heading": "trueheading heading hdg headingdeg",
    "name": "shipname vesselname name",
    "ship_type": "vesseltypecode shiptype vesseltype aistype",
    "to_bow": "tobow dimensiona dimtobow dima a",
    "to_stern": "tostern dimensionb dimtostern dimb b",
    "to_port": "toport dimensionc dimtoport dimc c",
    "to_starboard": "tostarboard dimensiond dimtostarboard dimd d",
    "length": "length shiplength lengthm",
    "beam": "beam width shipwidth beamm widthm",
    "draught": "draught draft maximumstaticdraught draughtm draftm",
    "eni": "vin eni",
}
"""Each field's normalized column names, in order of precedence."""
SHIP_TYPE_CODES = {
    "wig": 20,
    "fishing": 30,
    "towing": 31,
    "towinglongwide": 32,
    "dredging": 33,
    "diving": 34,
    "military": 35,
    "sailing": 36,
    "pleasure": 37,
    "pleasurecraft": 37,
    "hsc": 40,
    "pilot": 50,
    "sar": 51,
    "tug": 52,
    "porttender": 53,
    "antipollution": 54,
    "lawenforcement": 55,
    "medical": 58,
    "notpartytoconflict": 59,
    "passenger": 60,
    "cargo": 70,
    "tanker": 80,
    "other": 90,
}
"""The AIS code for each normalized ship type name."""
_COAST_GUARD_CODES = {
    30: (1001, 1002),
    37: (1019,),
    52: (1023, 1025),
    60: (1012, 1013, 1014, 1015),
    70: (1003, 1004, 1016),
    80: (1017, 1024),
}
"""MarineCadastre's files from 2015 to 2017 have US Coast Guard vessel service codes in place of these AIS codes."""
_MARINETRAFFIC_COLUMNS = frozenset(("dsrc", "aistypesummary", "lastporttime"))
_MARINETRAFFIC_HEADERS = (
    "mmsi status speed lon lat",
    "mmsi imo status speed lon lat",
    "mmsi lat lon speed heading course status timestamp",
)
"""The first columns of the responses that have none of _MARINETRAFFIC_COLUMNS."""
_AIS_UNITS_PER_DEGREE = 600_000
_LONG_RANGE_UNITS_PER_DEGREE = 600
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

type Record = Mapping[str, Any]
"""Values by normalized column name."""


@dataclass(frozen=True, eq=False)
class RecordFormat:
    """How a service or a decoder differs from degrees, knots and metres under the names in FIELD_NAMES."""

    name: str
    is_match: Callable[[Record], bool]
    field_names: Mapping[str, str] = field(default_factory=dict)
    """Column names that take precedence over FIELD_NAMES."""
    divisors: Mapping[str, float] = field(default_factory=dict)
    """Each field's units per degree, knot or metre."""
    ship_type_codes: Mapping[int, int] = field(default_factory=dict)
    is_utc: bool = True
    is_day_first: bool | None = None
    has_signed_overflow: bool = False
    """Speed and course were decoded as signed integers, so large values are negative."""
    has_real_mmsis: bool = True

    def find_columns(self, names: Collection[str]) -> dict[str, str]:
        """Map each field to the one of the normalized column `names` that holds it."""
        columns = {}
        for field_name in {**FIELD_NAMES, **self.field_names}:
            candidates = f"{self.field_names.get(field_name, '')} {FIELD_NAMES.get(field_name, '')}".split()
            if column := next((name for name in candidates if name in names), None):
                columns[field_name] = column
        return columns


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with letters and digits only."""
    return _NOT_ALPHANUMERIC.sub("", name).lower()


def select_format(record: Record) -> RecordFormat:
    return next(record_format for record_format in _FORMATS if record_format.is_match(record))


def _is_aishub(record: Record) -> bool:
    return "navstat" in record and "dest" in record


def _is_encoded_aishub(record: Record) -> bool:
    """AISHub's default output has Unix times and AIS units; its other output has dates and decimal units."""
    return _is_aishub(record) and ":" not in str(record.get("time") or record.get("tstamp"))


def _is_marinetraffic(record: Record) -> bool:
    """Its speeds are whole numbers, and strings even in JSON."""
    speed = record.get("speed")
    if not (isinstance(speed, str) and "." not in speed and "lat" in record and "timestamp" in record):
        return False
    has_own_column = not _MARINETRAFFIC_COLUMNS.isdisjoint(record) or ("shipid" in record and "status" in record)
    return has_own_column or " ".join(record).startswith(_MARINETRAFFIC_HEADERS)


def _is_unscaled_gpsd(record: Record) -> bool:
    return record.get("scaled") in (False, "false", "False")


_AIS_UNITS = {
    "latitude": _AIS_UNITS_PER_DEGREE,
    "longitude": _AIS_UNITS_PER_DEGREE,
    "speed": 10,
    "course": 10,
    "draught": 10,
}
_AISHUB = RecordFormat("AISHub", _is_aishub, {"ship_type": "type"})
_GPSD = RecordFormat("gpsd", lambda record: "scaled" in record, {"message_type": "type"}, is_utc=False)
GENERIC_FORMAT = RecordFormat("pyais, and others with common names", lambda record: True, is_utc=False)
_FORMATS = (
    RecordFormat(
        "MarineCadastre",
        lambda record: "basedatetime" in record,
        ship_type_codes={code: ais_code for ais_code, codes in _COAST_GUARD_CODES.items() for code in codes},
        has_signed_overflow=True,
    ),
    RecordFormat(
        "Danish Maritime Authority",
        lambda record: "typeofmobile" in record,
        {"station_class": "typeofmobile"},
        is_day_first=True,
    ),
    replace(_AISHUB, is_match=_is_encoded_aishub, divisors=_AIS_UNITS),
    _AISHUB,
    RecordFormat(
        "Digitraffic vessels",
        lambda record: "referencepointa" in record or "refa" in record,
        {
            "ship_type": "shiptype type",
            "to_bow": "referencepointa refa",
            "to_stern": "referencepointb refb",
            "to_port": "referencepointc refc",
            "to_starboard": "referencepointd refd",
        },
        {"draught": 10},
    ),
    RecordFormat("VesselFinder", lambda record: "navstat" in record and "a" in record, {"ship_type": "type"}),
    RecordFormat("BarentsWatch", lambda record: "msgtime" in record, divisors={"draught": 10}),
    RecordFormat("MarineTraffic", _is_marinetraffic, divisors={"speed": 10, "draught": 10}),
    RecordFormat(
        "MarineTraffic, with units in the header",
        lambda record: "speedknotsx10" in record,
        {"speed": "speedknotsx10", "draught": "draughtmetersx10"},
        {"speed": 10, "draught": 10},
    ),
    RecordFormat("AIS-catcher", lambda record: "rxtime" in record or "rxuxtime" in record, {"message_type": "type"}),
    replace(
        _GPSD,
        is_match=lambda record: "scaled" in record and record.get("fid") == 10,
        divisors={"length": 10, "beam": 10, "draught": 100},
    ),
    replace(
        _GPSD,
        is_match=lambda record: _is_unscaled_gpsd(record) and record.get("type") == 27,
        divisors={"latitude": _LONG_RANGE_UNITS_PER_DEGREE, "longitude": _LONG_RANGE_UNITS_PER_DEGREE},
    ),
    replace(_GPSD, is_match=_is_unscaled_gpsd, divisors=_AIS_UNITS),
    _GPSD,
    RecordFormat(
        "FVessel",
        lambda record: (
            record.keys() - {""} == {"mmsi", "lon", "lat", "speed", "course", "heading", "type", "timestamp"}
        ),
        {"message_type": "type"},
        is_utc=False,
        has_real_mmsis=False,
    ),
    GENERIC_FORMAT,
)
"""The first match is used. Kystverket, Spire, aisstream and Digitraffic's locations need only FIELD_NAMES."""
