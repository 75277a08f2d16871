"""Parsing of the timestamps that loggers and AIS services write."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from riverlens.core.time_zones import AmbiguousZoneError, parse_zone

UNIX_TIME = re.compile(r"(?<![\w.])([12]\d{9})(?:\.(\d+)|((?:\d{3}){1,3}))?(?!\w)")
"""In seconds, milliseconds, microseconds or nanoseconds."""
_AFTER_SECONDS = (
    r"(?:[.,](?P<fraction>\d{1,9}))?(?!\d)(?:\s?(?P<meridiem>[AaPp])\.?[Mm]\b\.?)?"
    r"(?:(?P<offset> ?(?i:UTC|GMT)(?:[+-][01]?\d(?::?[0-5]\d)?)?| ?[+-][01]\d:?[0-5]\d|[+-][01]\d(?![\d.])|z\b"
    r"| (?:\+[01]|-0)\d(?![\w.:]| ?dB))"  # a signal level has no leading zero
    r"|[ ,;\t(\[]{0,2}(?P<zone_name>"
    r"(?:US|[A-Z][a-z]+)(?:/[A-Z][\w+-]+){1,2}|(?:[A-Z][a-z.]+ ){1,3}Time\b|[A-Z]{1,5}\b"
    r"|(?:[ce]es?t|[ecmp][sd]t|[bjk]st|ae[sd]t|mes?z|msk)\b))?"  # in lower case, only those that are not words
)
_TIME = r"(?P<H>[012]?\d):(?P<M>[0-5]\d):(?P<S>[0-5]\d)" + _AFTER_SECONDS
_SEPARATED_TIME = r"[T _,;:\t\"|]{1,3}" + _TIME
_ISO_DATE = r"(?<!\d)(?P<Y>20\d\d)[-/._]?(?P<m>[01]\d)[-/._]?(?P<d>[0-3]\d)"
_ISO_TIMESTAMP = re.compile(
    _ISO_DATE + r"[T _,;\t-]?(?P<H>[012]\d)[:.]?(?P<M>[0-5]\d)[:.]?(?P<S>[0-5]\d)" + _AFTER_SECONDS
)
_SECONDS = re.compile(r"[0-5]\d(?:\.\d+)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:(?P<m>{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
_OTHER_TIMESTAMPS = [
    re.compile(rf"(?<!\w){pattern}")
    for pattern in (
        rf"(?P<d>\d\d?)(?P<either_order>[-/])(?P<m>\d\d?)[-/](?P<Y>20\d\d){_SEPARATED_TIME}",
        rf"(?P<Y>20\d\d)[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_SEPARATED_TIME}",
        rf"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<Y>20\d\d){_SEPARATED_TIME}",
        rf"(?P<d>\d\d?)[-/ ]{_MONTH}[-/ ](?P<Y>20\d\d){_SEPARATED_TIME}",
        rf"{_MONTH} (?P<d>\d\d?),? (?P<Y>20\d\d){_SEPARATED_TIME}",
        rf"{_MONTH} +(?P<d>\d\d?){_SEPARATED_TIME} (?P<Y>20\d\d)",
    )
]
_DATE_ONLY = re.compile(_ISO_DATE + r"(?!\d)")
_LOGROTATE_SUFFIX = re.compile(r"\.[a-z]+-\d.*")
"""logrotate appends the date of the rotation, which is not the date of the lines."""
_TIME_OF_DAY = re.compile(rf"(?<![\d:]){_TIME}")
_PARTIAL_DATE = re.compile(rf"\d[-/]\d|(?<![\d.])\d\d?\.\d\d?\.\d\d(?![\d.])|\b{_MONTH} +\d")
_MALFORMED_TIMESTAMP = re.compile(r"(?<!\d)\d\d?:[0-5]\d|^\W{0,3}(?:[45]\d{4}[.,]\d{3}|[12][.,]\d+[Ee]\+[01]\d)")
"""Hours and minutes; or what a spreadsheet makes of a date or of a Unix time."""
_POSSIBLE_ZONE = re.compile(
    r"(?!(?:OUT|INPUT|NET|PORT|HOST|MQTT|UART|SAT|TEST|TEXT|EAST)$)[A-Z]{2,4}T"
    r"|(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/.*|.* (?:Standard|Daylight|Summer|Universal) Time"
)
"""An abbreviation, an IANA name or a Windows name. The exceptions are labels that loggers write after a timestamp."""
_MAX_REORDERING_S = 120
"""A local timestamp that is further before its predecessor is in the repeated hour at the end of summer time."""
_MAX_CLOCK_STEP_S = 3600
"""A time of day that is further before its predecessor is on the next day."""
_MAX_FIRST_ROLLOVER_S = 4 * 3600
"""A first time of day that is past midnight and further after the banner may be an elapsed time."""
_FORMAT_ADVICE = "Write timestamps as 2016-03-31 10:22:41"
_ZONE_ADVICE = "Set --timezone or station.timezone to the log's zone"


class TimestampError(ValueError):
    """A timestamp is malformed or ambiguous. The message continues a sentence whose subject is the timestamp."""


class Timestamp(NamedTuple):
    time: float
    is_local: bool
    """It names no zone, and was parsed in the default zone."""
    span: tuple[int, int]
    """Its start and end index in the parsed text."""


class _Template(NamedTuple):
    """The text around the seconds of the last date and time. Consecutive lines mostly differ only in the seconds."""

    prefix: str
    suffix: str
    seconds_start: int
    seconds_end: int
    span: tuple[int, int]


def parse_unix_time(match: re.Match[str]) -> float:
    """Convert a match of UNIX_TIME to seconds."""
    return float(f"{match[1]}.{match[2] or match[3] or 0}")


class TimestampParser:
    """Parses one file's timestamps in order: earlier ones supply the date and the day-month order of later ones."""

    def __init__(self, default_zone: tzinfo, file_name: str = "", is_day_first: bool | None = None) -> None:
        self._default_zone = default_zone
        self._is_day_first = is_day_first
        self._file_date = _find_date(_LOGROTATE_SUFFIX.sub("", file_name))
        self._date = self._file_date
        """The date of the next time of day, until `_previous_time` is set."""
        self._previous_time: float | None = None
        self._minute_key: object = None
        self._minute_start = 0.0
        self._minute_zone: tzinfo | None = None
        """The zone that the last date and time named."""
        self._template: _Template | None = None
        self._was_time_of_day = False

    def parse_timestamp(self, text: str) -> Timestamp | None:
        """Return the first timestamp in `text`, or None if there is none. Raise TimestampError for an unusable one."""
        if self._template:
            prefix, suffix, start, end, span = self._template
            if text[:start] == prefix and text[end:] == suffix and (match := _SECONDS.fullmatch(text, start, end)):
                return self._add_seconds(float(match[0]), span)
        if match := _ISO_TIMESTAMP.search(text):
            return self._parse_date_and_time(match)
        if match := UNIX_TIME.search(text):
            return Timestamp(parse_unix_time(match), False, match.span())
        if ":" in text:
            for pattern in _OTHER_TIMESTAMPS:
                if match := pattern.search(text):
                    return self._parse_date_and_time(match)
            if (match := _TIME_OF_DAY.search(text)) and not _PARTIAL_DATE.search(text[: match.start()]):
                return self._parse_time_of_day(match)
        if _MALFORMED_TIMESTAMP.search(text):
            raise TimestampError(f"is not a date with a four-digit year and a time with seconds. {_FORMAT_ADVICE}")
        return None

    def parse_date_line(self, line: str) -> None:
        """Use the date in `line`, if it has one, for the times of day that follow."""
        if line_date := _find_date(line):
            self._date = line_date
            self._previous_time = None

    def _parse_date_and_time(self, match: re.Match[str]) -> Timestamp:
        minute_key = (match.re, match.group("Y", "m", "d", "H", "M", "meridiem", "offset", "zone_name"))
        if minute_key != self._minute_key:  # consecutive lines are mostly in the same minute
            self._minute_start, self._minute_zone = self._parse_minute(match.groupdict())
            self._minute_key = minute_key
        start = match.start("S")
        end = max(match.end("S"), match.end("fraction"))
        self._template = _Template(match.string[:start], match.string[end:], start, end, match.span())
        return self._add_seconds(_parse_seconds(match), match.span())

    def _add_seconds(self, seconds: float, span: tuple[int, int]) -> Timestamp:
        """Return the timestamp `seconds` into the minute of the last date and time."""
        time = self._minute_start + seconds
        self._previous_time = time
        self._was_time_of_day = False
        return Timestamp(time, self._minute_zone is None, span)

    def _parse_minute(self, fields: dict[str, Any]) -> tuple[float, tzinfo | None]:
        """Return the Unix time at which the minute in `fields` starts, and the zone that they name."""
        year = int(fields["Y"])
        month = int(fields["m"]) if fields["m"].isdecimal() else _MONTHS.index(fields["m"].lower()) + 1
        day = int(fields["d"])
        if "either_order" in fields and day != month and not self._resolve_day_first(day, month):
            day, month = month, day
        zone = self._parse_zone(fields, year)
        return self._convert_to_utc(year, month, day, fields, zone, has_date=True), zone

    def _parse_time_of_day(self, match: re.Match[str]) -> Timestamp:
        fields = match.groupdict()
        previous_time = self._previous_time
        reference_date = self._date if previous_time is None else datetime.fromtimestamp(previous_time, UTC)
        if reference_date is None:
            raise TimestampError("has no date. Put the date on the first line or in the file name, as 2016-03-31")
        zone = self._parse_zone(fields, reference_date.year) or self._minute_zone
        if previous_time is not None:
            reference_date = datetime.fromtimestamp(previous_time, zone or self._default_zone)
        seconds = _parse_seconds(match)
        time = self._convert_to_utc(*reference_date.timetuple()[:3], fields, zone) + seconds
        max_step_s = _MAX_CLOCK_STEP_S if self._was_time_of_day else _MAX_REORDERING_S
        if previous_time is not None and time < previous_time - max_step_s:
            next_date = reference_date + timedelta(days=1)
            time = self._convert_to_utc(*next_date.timetuple()[:3], fields, zone) + seconds
            if not self._was_time_of_day and time > previous_time + _MAX_FIRST_ROLLOVER_S:
                raise TimestampError(f"is earlier than the date and time above it. {_FORMAT_ADVICE}")
        elif previous_time is not None and time > previous_time + 24 * 3600 - _MAX_REORDERING_S:
            time -= 24 * 3600  # a line from before midnight that was written after it
        self._previous_time = time
        self._was_time_of_day = True
        return Timestamp(time, zone is None, match.span())

    def _resolve_day_first(self, first_number: int, second_number: int) -> bool:
        """Return whether the file's dates, such as 01/04/2016, start with the day."""
        if self._is_day_first is None:
            numbers = {first_number, second_number}
            if min(numbers) <= len(_MONTHS) < max(numbers):
                self._is_day_first = first_number > second_number
            elif self._file_date and numbers == {self._file_date.day, self._file_date.month}:
                self._is_day_first = first_number == self._file_date.day
            else:
                raise TimestampError(f"may have the day or the month first. {_FORMAT_ADVICE}")
        return self._is_day_first

    def _parse_zone(self, fields: dict[str, Any], year: int) -> tzinfo | None:
        text = fields["offset"].strip().upper() if fields["offset"] else fields["zone_name"]
        if not text:
            return None
        if text.islower():
            text = text.upper()
        try:
            zone = parse_zone(text, year, self._default_zone)
        except AmbiguousZoneError as error:
            raise TimestampError(f"has an ambiguous zone: {error}. {_ZONE_ADVICE}") from None
        if zone is None and _POSSIBLE_ZONE.fullmatch(text):
            raise TimestampError(f"has the unknown zone {text}. Replace it with a UTC offset, such as +02:00")
        return zone

    def _convert_to_utc(
        self, year: int, month: int, day: int, fields: dict[str, Any], zone: tzinfo | None, has_date: bool = False
    ) -> float:
        """Return the Unix time at which the hour and minute in `fields` start on the given day.

        `has_date` is False if the day is inferred, and may be replaced with the next.
        """
        hour = int(fields["H"])
        if fields["meridiem"] and hour <= 12:
            hour = hour % 12 + 12 * (fields["meridiem"] in "Pp")
        try:
            first, repeated = _get_minute_starts(year, month, day, hour, int(fields["M"]), zone or self._default_zone)
        except ValueError:
            raise TimestampError(f"is not a valid date and time. {_FORMAT_ADVICE}") from None
        previous_time = self._previous_time
        if has_date and repeated < first:
            raise TimestampError(
                f"does not exist in {zone or self._default_zone}: summer time skips it. {_ZONE_ADVICE}"
            )
        if has_date and previous_time is not None and first < repeated <= previous_time - _MAX_REORDERING_S:
            raise TimestampError("occurs twice when summer time ends, and is out of order. Add its UTC offset")
        is_repeated = previous_time is not None and first < previous_time - _MAX_REORDERING_S < repeated
        return repeated if is_repeated else first


def _parse_seconds(match: re.Match[str]) -> float:
    seconds, fraction = match.group("S", "fraction")
    return float(f"{seconds}.{fraction}" if fraction else seconds)


def _find_date(text: str) -> date | None:
    if match := _DATE_ONLY.search(text):
        with suppress(ValueError):
            return date(*map(int, match.groups()))
    return None


@lru_cache(maxsize=2048)
def _get_minute_starts(year: int, month: int, day: int, hour: int, minute: int, zone: tzinfo) -> tuple[float, float]:
    """Return the Unix times of the minute's first and second occurrence, which differ only when summer time ends."""
    moment = datetime(year, month, day, hour, minute, tzinfo=zone)
    return moment.timestamp(), moment.replace(fold=1).timestamp()
