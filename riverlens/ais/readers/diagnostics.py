"""Collection of what is wrong in a log file: unusable timestamps, invalid records and clocks that disagree."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from riverlens.core.clock import iso

BASE_STATION_CLOCK = "base station's UTC"
_MAX_DAMAGED_FRACTION = 0.01
"""Up to this fraction of a file's timestamps may be unusable by accident."""
_CLOCK_TOLERANCE_S = 30.0
"""Networks delay messages by seconds. In this time a ship moves by about its own length."""
_MIN_RUN_LENGTH = 5
"""Consecutive equal offsets that show a disagreement between clocks that agree elsewhere in the file."""
_MIN_BASE_STATION_SAMPLES = 3
"""Base stations sometimes broadcast an absurd time."""
_ZONE_STEP_S = 900
"""Zones differ by multiples of a quarter hour."""
_MAX_ZONE_DIFFERENCE_S = 26 * 3600
_ZONE_TOLERANCE_S = 120
_MAX_QUOTED_LENGTH = 40


@dataclass
class _ClockComparison:
    """The offsets between two clocks. A run is a sequence of nearly equal offsets beyond the tolerance."""

    agreement_count: int = 0
    disagreement_count: int = 0
    run_length: int = 0
    run_offset_s: float = 0.0
    run_start: float = 0.0
    longest_run: tuple[int, float, float] = (0, 0.0, 0.0)
    """Its length, offset and start time."""

    def add_sample(self, time: float, other_time: float) -> None:
        offset_s = time - other_time
        if abs(offset_s) <= _CLOCK_TOLERANCE_S:
            self.agreement_count += 1
            self.run_length = 0
            return
        self.disagreement_count += 1
        if not self.run_length or abs(offset_s - self.run_offset_s) > _CLOCK_TOLERANCE_S:
            self.run_length = 0
            self.run_offset_s = offset_s
            self.run_start = time
        self.run_length += 1
        self.longest_run = max(self.longest_run, (self.run_length, self.run_offset_s, self.run_start))


class FileDiagnostics:
    """Readers add to it; the `get` methods are valid once the file has been read."""

    def __init__(self, path: Path, default_zone: tzinfo) -> None:
        self.record_count = 0
        self.untimed_count = 0
        """Records that a clock elsewhere in the file could not time."""
        self.invalid_count = 0
        self.first_invalid_record = ""
        self._path = path
        self._default_zone = default_zone
        self._timestamp_error_count = 0
        self._first_timestamp_error = ""
        self._comparisons = defaultdict[tuple[str, bool], _ClockComparison](_ClockComparison)

    def add_timestamp_error(self, line_number: int, text: str, error: Exception) -> None:
        if not self._timestamp_error_count:
            quoted_text = text.strip(' \t\r\n,;"')[:_MAX_QUOTED_LENGTH]
            self._first_timestamp_error = f"{self._path}, line {line_number}: {quoted_text!r} {error}."
        self._timestamp_error_count += 1

    def add_invalid_record(self, line_number: int, error: Exception | str) -> None:
        if not self.invalid_count:
            self.first_invalid_record = f"{self._path}, line {line_number}: {error}."
        self.invalid_count += 1

    def compare_clocks(self, time: float, is_local: bool, other_clock: str, other_time: float) -> None:
        """Compare a record's `time` with `other_time`, which `other_clock` gave for the same moment."""
        self._comparisons[other_clock, is_local].add_sample(time, other_time)

    def get_timestamp_error(self) -> str | None:
        """Return a message if the file's timestamps are malformed or ambiguous."""
        count = self._timestamp_error_count
        # One error is normal, since a log may begin in the middle of a line.
        if count > max(1, _MAX_DAMAGED_FRACTION * self.record_count) or count >= self.record_count > 0:
            return f"{self._first_timestamp_error} Messages without a time: {count}."
        return None

    def get_zone_error(self) -> str | None:
        """Return a message if a UTC clock shows that the file's timestamps are not in the default zone."""
        return next((message for message, is_zone_error in self._describe_disagreements() if is_zone_error), None)

    def get_warnings(self) -> list[str]:
        warnings = [message for message, is_zone_error in self._describe_disagreements() if not is_zone_error]
        if self.invalid_count:
            warnings.append(f"{self.first_invalid_record} Skipped records: {self.invalid_count}.")
        if self.untimed_count > _MAX_DAMAGED_FRACTION * self.record_count:
            warnings.append(
                f"{self._path}: {self.untimed_count} of {self.record_count} messages have no time, because they have "
                "no timestamp of their own and are not between two close readings of a clock."
            )
        return warnings

    def _describe_disagreements(self) -> list[tuple[str, bool]]:
        """Return a message for each clock that disagrees, and whether a wrong zone explains the offset."""
        disagreements = []
        for (clock, is_local), comparison in self._comparisons.items():
            run_length, offset_s, start = comparison.longest_run
            min_samples = _MIN_BASE_STATION_SAMPLES if clock == BASE_STATION_CLOCK else 1
            is_majority = comparison.disagreement_count > comparison.agreement_count
            if run_length < _MIN_RUN_LENGTH and not (is_majority and comparison.disagreement_count >= min_samples):
                continue
            zone_offset_s = round(offset_s / _ZONE_STEP_S) * _ZONE_STEP_S
            if (
                is_local
                and is_majority
                and run_length >= min_samples
                and 0 < abs(zone_offset_s) <= _MAX_ZONE_DIFFERENCE_S
                and abs(offset_s - zone_offset_s) <= _ZONE_TOLERANCE_S
            ):
                message = (
                    f"read as {self._default_zone}, its timestamps are {zone_offset_s / 3600:+g} h from its {clock}."
                )
                disagreements.append((f"{self._path}: {message}", True))
            else:
                message = f"from {iso(start)}, its timestamps are {offset_s:+.0f} s from its {clock}."
                disagreements.append((f"{self._path} has two clocks that disagree: {message} Check both.", False))
        return disagreements
