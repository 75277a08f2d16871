"""Time. Inside the program it is seconds since 1970, UTC."""

import time
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import ClassVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil.parser import isoparse

from riverlens.core.errors import RiverlensError

EARLIEST_SET_CLOCK = 1767225600.0
"""2026. A board with no battery starts before this."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LEAST_STEP_S, _SLEW = 5.0, 0.01
"""A smaller step of the system's clock is made up at this rate, which no ship's speed shows."""


class SteadyClock:
    """While one is entered, `now` jumps only within `follow`, so that no piece of work spans a step of the clock."""

    ahead_s: ClassVar[float | None] = None
    """Of the monotonic clock."""

    def __enter__(self) -> "SteadyClock":
        self._followed = time.monotonic()
        SteadyClock.ahead_s = time.time() - self._followed
        return self

    def __exit__(self, *_: object) -> None:
        SteadyClock.ahead_s = None

    def follow(self) -> float:
        """Moves towards the system's clock. Returns the seconds by which it jumped, which is mostly 0."""
        assert SteadyClock.ahead_s is not None
        before, system, after = time.monotonic(), time.time(), time.monotonic()
        if after - before > _SLEW:  # the process was paused between the readings
            return 0.0
        behind_s, most_s = system - after - SteadyClock.ahead_s, _SLEW * min(after - self._followed, _LEAST_STEP_S)
        step_s, self._followed = behind_s if abs(behind_s) >= _LEAST_STEP_S else 0.0, after
        SteadyClock.ahead_s += step_s or max(-most_s, min(behind_s, most_s))
        return step_s


def now() -> float:
    return time.time() if (ahead_s := SteadyClock.ahead_s) is None else time.monotonic() + ahead_s


def from_monotonic(moment: float) -> float:
    return moment + (now() - time.monotonic() if (ahead_s := SteadyClock.ahead_s) is None else ahead_s)


def iso(seconds: float) -> str:
    """As in events: `2016-03-31T08:22:41.200Z`."""
    minute_count, milliseconds = divmod(round(seconds * 1000), 60_000)
    digits = str(100_000 + milliseconds)  # zero-pads faster than a format specification
    return f"{_format_minute(minute_count)}:{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=64)
def _format_minute(minute_count: int) -> str:
    """Return the date, hour and minute at `minute_count` minutes after 1970. Consecutive times mostly share them."""
    return (_EPOCH + timedelta(minutes=minute_count)).isoformat(timespec="minutes").removesuffix("+00:00")


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """An ISO 8601 time; one that names no zone is taken in `zone`."""
    try:
        moment = isoparse(text.strip())
    except (ValueError, OverflowError):
        raise RiverlensError(f"{text!r} is not a time. Write it as 2022-06-04T12:05:12+08:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def local(seconds: float, zone: tzinfo) -> str:
    """For people: `2016-03-31 10:22:41`."""
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S}"


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RiverlensError(f"{name!r} is not a time zone. Use a name such as Europe/Paris or UTC.") from None
