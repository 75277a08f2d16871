"""Conversion of decoded AIS records, from CSV or JSON, to reports."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from functools import lru_cache
from operator import itemgetter
from typing import Any

from riverlens.ais.decoder import checked_fix, is_ship
from riverlens.ais.log_timestamps import TimestampError, TimestampParser
from riverlens.ais.readers.interface import ReadContext
from riverlens.ais.readers.record_formats import SHIP_TYPE_CODES, RecordFormat, normalize_name
from riverlens.core.reports import Fix, Particulars, Report

_FIX_FIELDS = ("latitude", "longitude", "speed", "course", "heading")
_SIZE_FIELDS = ("to_bow", "to_stern", "to_port", "to_starboard", "length", "beam", "draught")
_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "unknown", "undefined"}
"""In lower case."""
_MISSING_NUMBERS = {*_MISSING_VALUES, "fast"}
"""gpsd writes `fast` for a speed beyond the range of AIS."""
_SHIP_MESSAGE_TYPES = {1, 2, 3, 5, 18, 19, 24, 27}
_BINARY_MESSAGE_TYPE = 8
_LONG_RANGE_MESSAGE_TYPE = 27
_LONG_RANGE_NO_SPEED_KN = 63
_NO_LATITUDE_DEG = 91
_NO_LONGITUDE_DEG = 181
_SPEED_RANGE_KN = 102.4
"""Of the 10-bit field."""
_COURSE_RANGE_DEG = 409.6
"""Of the 12-bit field."""
_MAX_SIZE_M = 1022
"""The sum of the two largest antenna offsets that AIS can send."""
_MAX_SHIP_TYPE = 255
_MAX_NAME_LENGTH = 60
_MAX_SECOND_FIELD = 63
"""Some decoders give the name `timestamp` to the message's UTC second, which is 60 to 63 if it is unknown."""
_STATIC_CACHE_SIZE = 50_000
"""Services repeat a ship's static data in every row."""
_INTEGER = re.compile(r"'?(\d{1,10})(?:[.,]00?)?")
"""With the apostrophe or the decimals that a spreadsheet may add, but not in exponent notation, which loses digits."""
_TIME_OF_DAY = re.compile(r"\s*\d\d?:")
_WHITESPACE = re.compile(r"\s")
_NO_STATIC_DATA = Particulars()


class InvalidRecordError(ValueError):
    """A value in a record is malformed. The message names the value and the fix."""


class RecordParser:
    """Parses the records of one file that have the normalized column `names`.

    A record is a list with a value for each name, followed by None, which stands in for the absent fields.
    """

    def __init__(self, names: Sequence[str], record_format: RecordFormat, file_name: str, context: ReadContext) -> None:
        columns = record_format.find_columns(names)
        indexes = {field: names.index(name) for field, name in columns.items()}
        self.is_ais = has_report_fields(columns)
        self.has_time = "time" in columns
        self.is_local = False
        """Whether the last time was parsed in the default zone."""
        self._format = record_format
        self._diagnostics = context.diagnostics
        self._has_fix = "latitude" in columns and "longitude" in columns
        self._is_inland = columns.get("eni") == "vin"
        self._time_index = indexes.get("time", -1)
        self._date_index = indexes.get("date", -1)
        self._zone_index = indexes.get("zone", -1)
        self._get_identity = _create_getter(indexes, ("mmsi", "message_type", "station_class"))
        self._get_fix_values = _create_getter(indexes, _FIX_FIELDS)
        self._get_static_values = _create_getter(indexes, ("name", "ship_type", "eni", *_SIZE_FIELDS))
        self._fix_divisors = [record_format.divisors.get(field, 1) for field in _FIX_FIELDS]
        self._is_utc = record_format.is_utc or any("utc" in columns.get(field, "") for field in ("time", "date"))
        zone = UTC if self._is_utc else context.default_zone
        self._timestamp_parser = TimestampParser(zone, file_name, record_format.is_day_first)
        self._previous_time: tuple[Any, float | None] = (None, None)
        self._parse_identity = lru_cache(_STATIC_CACHE_SIZE)(self._parse_identity_values)
        self._parse_static_data = lru_cache(_STATIC_CACHE_SIZE)(self._parse_static_values)

    def parse_report(self, values: Sequence[Any], line_number: int) -> Report:
        """Return the record's report, or raise InvalidRecordError."""
        mmsi, message_type, is_ship_report = self._parse_identity(*self._get_identity(values))
        if not is_ship_report:
            return Report(self.parse_time(values, line_number), mmsi)
        fix = self._parse_fix(values, message_type) if self._has_fix else None
        static_data = self._parse_static_data(*self._get_static_values(values))
        return Report(self.parse_time(values, line_number), mmsi, fix, static_data)

    def parse_time(self, values: Sequence[Any], line_number: int) -> float | None:
        """Return the record's time, or None if it has none or an unusable one."""
        value = values[self._time_index]
        if self._date_index >= 0 and _TIME_OF_DAY.match(str(value)):
            value = f"{values[self._date_index]} {value}"
        if value and not self._is_utc and (zone_name := values[self._zone_index]):
            value = f"{value} {zone_name}"
        if value == self._previous_time[0]:
            return self._previous_time[1]
        text = str(value).strip()
        try:
            if timestamp := self._timestamp_parser.parse_timestamp(text):
                self.is_local = timestamp.is_local and not self._is_utc
                self._previous_time = (value, timestamp.time)
                return timestamp.time
            if text.lower() not in _MISSING_VALUES and not (text.isdecimal() and float(text) <= _MAX_SECOND_FIELD):
                raise TimestampError("is not a date and time. Write timestamps as 2016-03-31 10:22:41")
        except TimestampError as error:
            self._diagnostics.add_timestamp_error(line_number, text, error)
        return None

    def _parse_identity_values(self, mmsi_value: Any, type_value: Any, station_class: Any) -> tuple[int, int, bool]:
        """Return the MMSI, the message type or 0, and whether the record is a ship's report."""
        if (mmsi := _parse_integer(mmsi_value)) is None:
            raise InvalidRecordError(f"mmsi is {str(mmsi_value)[:40]!r}. Write all its digits and nothing else")
        message_type = _parse_integer(type_value) or 0
        is_ship_message = (
            message_type in _SHIP_MESSAGE_TYPES
            or not message_type
            or (message_type == _BINARY_MESSAGE_TYPE and self._is_inland)
        )
        is_ship_station = not station_class or normalize_name(str(station_class)).startswith("class")
        is_ship_mmsi = is_ship(mmsi) or not self._format.has_real_mmsis
        return mmsi, message_type, is_ship_message and is_ship_station and is_ship_mmsi

    def _parse_fix(self, values: Sequence[Any], message_type: int) -> Fix | None:
        fix_values = self._get_fix_values(values)
        try:
            numbers = list(map(float, fix_values))
        except (ValueError, TypeError, OverflowError):
            numbers = list(map(_parse_number, _FIX_FIELDS, fix_values))
            if all(map(math.isnan, numbers)):  # a static message in a table that has columns for all messages
                return None
        if self._format.divisors:
            numbers = [round(number / divisor, 6) for number, divisor in zip(numbers, self._fix_divisors, strict=True)]
        latitude, longitude, speed_kn, course_deg, heading_deg = numbers
        if abs(latitude) > _NO_LATITUDE_DEG or abs(longitude) > _NO_LONGITUDE_DEG:
            raise InvalidRecordError(f"the position is {latitude:.9g}, {longitude:.9g}. Write it in decimal degrees")
        if self._format.has_signed_overflow:
            speed_kn = round(speed_kn + _SPEED_RANGE_KN, 1) if speed_kn < 0 else speed_kn
            course_deg = round(course_deg + _COURSE_RANGE_DEG, 1) if course_deg < 0 else course_deg
        if message_type != _LONG_RANGE_MESSAGE_TYPE:
            return checked_fix(latitude, longitude, speed_kn, course_deg, heading_deg)
        speed_kn = math.nan if speed_kn == _LONG_RANGE_NO_SPEED_KN else speed_kn
        return checked_fix(latitude, longitude, speed_kn, course_deg, heading_deg)._replace(coarse=True)

    def _parse_static_values(self, name: Any, ship_type: Any, eni: Any, *size_values: Any) -> Particulars | None:
        sizes_m = (
            _parse_number(field, value) / self._format.divisors.get(field, 1)
            for field, value in zip(_SIZE_FIELDS, size_values, strict=True)
        )
        bow, stern, port, starboard, length, beam, draught = (
            round(size_m, 2) if 0 < size_m <= _MAX_SIZE_M else 0 for size_m in sizes_m
        )
        eni_text = eni_text if (eni_text := _parse_text(eni)) and eni_text.strip("0") else None
        if self._is_inland and not (bow or stern) and name in (None, ""):
            static_data = Particulars(
                eni=eni_text, inland_length=length or None, inland_beam=beam or None, inland_draught=draught or None
            )
        else:
            # As in AIS, zero to the bow and to port gives the size with an unknown antenna position.
            antenna = (bow, stern, port, starboard) if bow or stern else (0, length, 0, beam or port + starboard)
            static_data = Particulars.from_ais(_parse_text(name), self._parse_ship_type(ship_type), antenna, draught)
            static_data = static_data.updated(Particulars(eni=eni_text)) if eni_text else static_data
        return None if static_data == _NO_STATIC_DATA else static_data

    def _parse_ship_type(self, value: Any) -> int | None:
        if (code := _parse_integer(value)) is None:
            return SHIP_TYPE_CODES.get(normalize_name(str(value)))
        return code if 0 < code <= _MAX_SHIP_TYPE else self._format.ship_type_codes.get(code)


def has_report_fields(columns: Mapping[str, str]) -> bool:
    """Return whether the fields in `columns` are those of an AIS message, and not just any data about a ship."""
    has_position = "latitude" in columns and "longitude" in columns
    return "mmsi" in columns and (has_position or "to_bow" in columns or "message_type" in columns)


def _create_getter(indexes: Mapping[str, int], fields: Sequence[str]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    return itemgetter(*(indexes.get(field, -1) for field in fields))


def _parse_number(field: str, value: Any) -> float:
    """Return `value` as a number, or NaN if it is missing. A comma is a decimal separator: no field reaches 1,000."""
    text = str(value).strip().lower()
    if text in _MISSING_NUMBERS:
        return math.nan
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InvalidRecordError(f"{field} is {str(value)[:40]!r}. Write a plain number, such as 12.5") from None


def _parse_integer(value: Any) -> int | None:
    match = _INTEGER.fullmatch(str(value).strip())
    return int(match[1]) if match else None


def _parse_text(value: Any) -> str | None:
    """Return `value` without the padding of AIS and without control characters, or None if it is missing."""
    text = "".join(filter(str.isprintable, _WHITESPACE.sub(" ", str(value)[:_MAX_NAME_LENGTH]))).strip("@ ")
    return None if text.lower() in _MISSING_VALUES else text
