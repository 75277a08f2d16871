"""Times for records without a timestamp, from clock readings on other lines of the log."""

from typing import NamedTuple

from riverlens.ais.decoder import broadcast_time
from riverlens.ais.readers.diagnostics import BASE_STATION_CLOCK, FileDiagnostics
from riverlens.ais.readers.interface import LogRecord
from riverlens.ais.sentences import Message

GPS_CLOCK = "GPS time"
_MAX_INTERVAL_S = 15.0
"""The largest error of an assigned time. GPS receivers send the time every 1 to 10 s."""
_MAX_PENDING_RECORDS = 20_000
"""More than a national network receives in _MAX_INTERVAL_S."""


class ClockReading(NamedTuple):
    time: float
    is_gps: bool
    label: str = ""
    """The words on the line besides the timestamp. A label that does not recur is a banner's."""
    is_local: bool = False


class ReferenceClock:
    """Holds records back until the next reading shows whether the previous reading is still their time.

    It is if the two readings are at most _MAX_INTERVAL_S apart, or if the log has a reading before each record or
    before each group of records that arrive together.
    Each method returns the records that it releases, in their original order.
    """

    def __init__(self, diagnostics: FileDiagnostics) -> None:
        self.reading: ClockReading | None = None
        self._diagnostics = diagnostics
        self._pending: list[LogRecord] = []
        self._previous_label: str | None = None
        self._has_readings = False
        self._has_reading_per_record = True
        self._starts_with_reading = True
        """If it does not, each reading may follow its records."""
        self._has_frequent_readings = False
        """Two short intervals in a row, which a logger that writes the time once a minute does not produce."""
        self._was_short = False
        self._is_contradicted = False
        """A record since `reading` has its own timestamp, which is far from it."""
        self._max_interval_count = 0
        """The most untimed records that any short interval has had."""

    def add_record(self, record: LogRecord) -> list[LogRecord]:
        if self.reading is None:
            if record.time is None:
                self._has_reading_per_record = False
                self._starts_with_reading &= self._has_readings
                self._diagnostics.untimed_count += self._has_readings
            return [record]
        if record.time is not None:
            self._is_contradicted |= abs(record.time - self.reading.time) > _MAX_INTERVAL_S
            if not self._pending:
                return [record]
        self._pending.append(record)
        return self.close_interval() if len(self._pending) > _MAX_PENDING_RECORDS else []

    def add_reading(self, reading: ClockReading) -> list[LogRecord]:
        if reading.is_gps and reading == self.reading:  # a receiver without a fix may repeat its last time
            return []
        if not reading.is_gps and self.reading and self.reading.is_gps:  # a status line among GPS sentences
            return []
        records = self.close_interval(reading)
        self.reading = reading
        self._has_readings = True
        return records

    def close_interval(self, next_reading: ClockReading | None = None) -> list[LogRecord]:
        """Release the pending records. `next_reading` is None at the end of the file and when the clock stops."""
        reading = self.reading
        records = self._pending
        self.reading = None
        is_contradicted = self._is_contradicted
        self._pending = []
        self._is_contradicted = False
        if reading is None:
            return records
        untimed = [record for record in records if record.time is None]
        broadcast_times = [time for item in untimed if isinstance(item, Message) and (time := broadcast_time(item))]
        is_contradicted |= any(abs(time - reading.time) > _MAX_INTERVAL_S for time in broadcast_times)
        if self._is_reading_current(reading, next_reading, len(untimed) - len(broadcast_times), is_contradicted):
            for time in broadcast_times:
                self._diagnostics.compare_clocks(reading.time, reading.is_local, BASE_STATION_CLOCK, time)
            return [record._replace(time=reading.time) if record.time is None else record for record in records]
        self._diagnostics.untimed_count += len(untimed)
        return records

    def _is_reading_current(
        self, reading: ClockReading, next_reading: ClockReading | None, record_count: int, is_contradicted: bool
    ) -> bool:
        """Return whether `reading` is the time of the `record_count` untimed records that follow it."""
        is_banner = reading.label not in ("", self._previous_label, next_reading and next_reading.label)
        self._previous_label = reading.label
        is_short = next_reading is not None and abs(next_reading.time - reading.time) <= _MAX_INTERVAL_S
        is_periodic = reading.is_gps and is_short and record_count == 0
        if record_count > 1 or is_periodic:
            self._has_reading_per_record = False
        self._has_frequent_readings |= is_short and self._was_short
        self._was_short = is_short
        if is_short:
            self._max_interval_count = max(self._max_interval_count, record_count)
            return True
        if is_banner and record_count:
            self._has_reading_per_record = False
            self._starts_with_reading &= self._has_frequent_readings
        if is_banner or is_contradicted:
            return False
        # A GPS can stop while the receiver goes on. A logger's own timestamps pause only when its input does.
        has_reading_per_group = not reading.is_gps and self._starts_with_reading and self._has_frequent_readings
        is_one_group = record_count <= self._max_interval_count
        return self._has_reading_per_record or (is_one_group and (has_reading_per_group or next_reading is None))
