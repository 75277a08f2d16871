"""The start time in a video's file name."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo

from riverlens.core.errors import RiverlensError
from riverlens.core.time_zones import AmbiguousZoneError, parse_zone

_DATE_TIME = re.compile(
    r"""
    (?P<year>20\d\d)[-_.]?(?P<month>[01]\d)[-_.]?(?P<day>[0-3]\d)
    (?:[-_T\s]|(?P<at>[_\s]at[_\s]))?
    (?:(?P<prefix>AM|PM|上午|下午|午前|午後|오전|오후)[-_\s]?)?
    (?P<hour>[012]\d|\d(?=[-_.:]))[-_.:h]?(?P<minute>[0-5]\d)[-_.:m]?(?P<second>[0-5]\d)(?:s(?![a-z]))?
    (?:[._-]?\d{3}(?!\d)|[.,]\d{1,9})?
    (?:[-_.\s]?(?P<suffix>[AaPp])\.?[Mm](?![A-Za-z])\.?)?
    """,
    re.VERBOSE,
)
_ZONE_AFTER_TIME = re.compile(
    r"""
    [_\s]?(?P<offset>\+[01]\d(?:[-_.:]?(?:00|30|45))?(?!\d))
    # A hyphen also precedes end times and sequence numbers, so only the offsets in use count.
    | [_\s]?(?P<negative_offset>-(?:(?:0[1-9]|1[0-2])[-_.:]?00|0[23][-_.:]?30)(?![-_.:]?\d))
    | (?P<zulu>[Zz])(?![A-Za-z])
    | [-_\s(]{0,2}(?P<region>(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)[-_]\w+)
    | [-_\s(]{0,2}(?P<abbreviation>[A-Z]{3,5})(?![A-Za-z0-9])
    """,
    re.VERBOSE,
)
_UTC_ANYWHERE = re.compile(
    r"(?<![A-Z])(?:UTC|GMT)(?P<offset>[+-][01]?\d(?:[:_.]?(?:00|30|45))?(?!\d))?(?![A-Z])", re.IGNORECASE
)
_AFTERNOON_MARKERS = ("P", "p", "PM", "下午", "午後", "오후")


def parse_name_time(name: str, default_zone: tzinfo) -> float | None:
    """Return the first date and time in `name` as UTC seconds, or None. Without a zone it is in `default_zone`."""
    for match in _DATE_TIME.finditer(name):
        hour, meridiem = int(match["hour"]), match["prefix"] or match["suffix"]
        if len(match["hour"]) == 1 and not (meridiem or match["at"]):
            continue  # more likely a channel number
        if meridiem and hour <= 12:
            hour = hour % 12 + 12 * (meridiem in _AFTERNOON_MARKERS)
        year, month, day, minute, second = map(int, match.group("year", "month", "day", "minute", "second"))
        zone = _find_zone(name, match.end(), year, default_zone) or default_zone
        with suppress(ValueError):  # digits that are no date, such as a serial number
            return datetime(year, month, day, hour, minute, second, tzinfo=zone).timestamp()
    return None


def _find_zone(name: str, time_end_index: int, year: int, default_zone: tzinfo) -> tzinfo | None:
    match = _ZONE_AFTER_TIME.match(name, time_end_index)
    has_offset = match and match.lastgroup in ("offset", "negative_offset")
    if not has_offset and (utc_match := _UTC_ANYWHERE.search(name)):
        return parse_zone("UTC" + _remove_separators(utc_match["offset"] or ""), year, default_zone)
    if not (match and match.lastgroup):
        return None
    text = match[match.lastgroup]
    if match.lastgroup == "region":
        region, *words = re.split("[-_]", text)
        names = (f"{region}/{'_'.join(words[:count])}" for count in range(len(words), 0, -1))
        return next(filter(None, (parse_zone(zone_name, year, default_zone) for zone_name in names)), None)
    if text == "WEST":  # usually the camera's direction; a site in that zone gets it by default
        return None
    try:
        return parse_zone(_remove_separators(text).upper(), year, default_zone)
    except AmbiguousZoneError as error:
        raise RiverlensError(
            f"The time zone in the name {name} is ambiguous: {error}. "
            "Add --start with a UTC offset, such as --start 2022-06-04T12:05:12+08:00."
        ) from None


def _remove_separators(zone_text: str) -> str:
    """`+01_00` is how a file name writes `+01:00`."""
    return zone_text[:1] + re.sub("[-_.:]", "", zone_text[1:])
