"""Time zones as logs and file names write them: UTC offsets, abbreviations and IANA names."""

import re
from collections import defaultdict
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

_UTC_OFFSET = re.compile(r"(?:Z|UTC?|GMT)?(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?")
_OFFSET_HOURS_OUTSIDE_TZDATA: dict[str, tuple[float, ...]] = {
    "AMT": (-4, 4),
    "ART": (-3,),
    "BOT": (-4,),
    "BRT": (-3,),
    "CLST": (-3,),
    "CLT": (-4,),
    "COT": (-5,),
    "GST": (-2, 4),
    "ICT": (7,),
    "IRST": (3.5,),
    "MESZ": (2,),
    "MEZ": (1,),
    "MMT": (6.5,),
    "MYT": (8,),
    "NPT": (5.75,),
    "PET": (-5,),
    "PHT": (8,),
    "PYT": (-4, -3),
    "SGT": (8,),
    "TRT": (3,),
    "UYT": (-3,),
    "VET": (-4,),
}
"""Abbreviations that loggers write for zones to which the tz database gives a numeric or an English name."""


class AmbiguousZoneError(ValueError):
    """A zone abbreviation, such as CST, stands for several UTC offsets."""


@lru_cache(maxsize=256)
def parse_zone(text: str, year: int, default_zone: tzinfo) -> tzinfo | None:
    """Return the zone that `text` names, or None if it names no zone.

    `text` is an offset (`Z`, `GMT+2`, `-0330`), an upper-case abbreviation (`CEST`) or an IANA name. An abbreviation
    that `default_zone` uses in `year` has that zone's offset. Any other must have one meaning worldwide, or
    AmbiguousZoneError is raised.
    """
    if text and (match := _UTC_OFFSET.fullmatch(text)):
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    if "/" in text:
        return ZoneInfo(text) if text in available_timezones() else None
    if text in (default_offsets := _get_zone_offsets(default_zone, year)):
        return timezone(default_offsets[text])
    offsets = _get_worldwide_offsets(year).get(text, set())
    if len(offsets) > 1:
        raise AmbiguousZoneError(f"{text} stands for {' or '.join(str(timezone(item)) for item in sorted(offsets))}")
    return timezone(min(offsets)) if offsets else None


def _get_zone_offsets(zone: tzinfo, year: int) -> dict[str, timedelta]:
    """Map the abbreviations of `zone` in January and July of `year` to their UTC offsets."""
    samples = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return {sample.tzname() or "": sample.utcoffset() or timedelta() for sample in samples}


@lru_cache(maxsize=8)
def _get_worldwide_offsets(year: int) -> dict[str, set[timedelta]]:
    offsets = defaultdict[str, set[timedelta]](set)
    for abbreviation, hours in _OFFSET_HOURS_OUTSIDE_TZDATA.items():
        offsets[abbreviation] = {timedelta(hours=value) for value in hours}
    for name in available_timezones():
        for abbreviation, offset in _get_zone_offsets(ZoneInfo(name), year).items():
            offsets[abbreviation].add(offset)
    return offsets
