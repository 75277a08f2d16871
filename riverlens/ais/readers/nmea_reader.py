"""Reader of NMEA logs: AIS sentences with timestamps, tag blocks or clock sentences around them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise

from riverlens.ais.decoder import broadcast_time
from riverlens.ais.log_files import MAX_LOG_BYTES, LogFile
from riverlens.ais.log_timestamps import UNIX_TIME, TimestampError, TimestampParser, parse_unix_time
from riverlens.ais.readers.diagnostics import BASE_STATION_CLOCK
from riverlens.ais.readers.interface import LogRecord, ReadContext
from riverlens.ais.readers.reference_clock import GPS_CLOCK, ClockReading, ReferenceClock
from riverlens.ais.sentences import SENTENCE, SentenceReader

MAX_FILE_BYTES = MAX_LOG_BYTES
_TAG_BLOCK = re.compile(r"\\?(?:\w+:[^,\\*]*,)*(?<![^\\,])c:(?P<time>\d{10}[\d.]*)[^\\]*\\?")
"""Its `c` field is Unix time, and takes precedence over any other timestamp on the line."""
_AIS_CATCHER_TIME = re.compile(r"(?:\( MSG: .{0,200}timestamp|rxtime)\W{1,4}\d{14}")
"""In AIS-catcher's console output, and in its JSON among bare sentences. It is UTC, and does not say so."""
_GATEHOUSE_TIME = re.compile(r"\$PGHP,1,(\d{4}),(\d\d?),(\d\d?),(\d\d?),(\d\d?),(\d\d?),(\d{1,3}),")
"""The reception time of the next sentence."""
_GPS_TIME_OF_DAY = r"(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)[.\d]*"
_GPS_SENTENCE = re.compile(r'\$..(?:ZDA|RMC),|"class": ?"TPV"')
_GPS_TIMES = [
    re.compile(pattern)
    for pattern in (
        rf"ZDA,{_GPS_TIME_OF_DAY},(?P<d>\d\d),(?P<m>\d\d),(?:20)?(?P<y>\d\d),",
        rf"RMC,{_GPS_TIME_OF_DAY},(?:A|(?P<is_void>V)),(?:[^,]*,){{6}}(?P<d>\d\d)(?P<m>\d\d)(?P<y>\d\d),",
        r'"time": ?"20(?P<y>\d\d)-(?P<m>\d\d)-(?P<d>\d\d)T(?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d)',
    )
]
_MAX_GPS_HOLDOVER_S = 24 * 3600
"""Without a fix, a receiver's clock runs on from its last fix. After a restart it shows a default date instead."""
_MAX_ZONE_OFFSET_S = 14 * 3600
_UNIX_TIME_LENGTH = 10
_UP_TO_TRUNCATED_SENTENCE = re.compile(r".*!(?:AI|AB|BS)")
"""A logger that restarts after a power cut appends its first line to the truncated one."""
_TIMESTAMP_DIGITS = re.compile(r"\d:\d\d|\d{10}")
_NOT_LABEL = re.compile(r"\b(?i:mon|tue|wed|thu|fri|sat|sun)\w*|[\W\d_]+")
"""Weekdays, digits and punctuation."""


def is_supported(head: str) -> bool:
    return bool(SENTENCE.search(head))


def read_records(log_file: LogFile, context: ReadContext) -> Iterator[LogRecord]:
    parser = NmeaLineParser(log_file.path.name, context)
    for line_number, line in enumerate(log_file.read_lines(), 1):
        yield from parser.parse_line(line_number, line)
    yield from parser.reference_clock.close_interval()


class NmeaLineParser:
    """Converts one file's lines to timed messages."""

    def __init__(self, file_name: str, context: ReadContext) -> None:
        self.reference_clock = ReferenceClock(context.diagnostics)
        self._diagnostics = context.diagnostics
        self._sentence_reader = SentenceReader(context.tally)
        self._timestamp_parser = TimestampParser(context.default_zone, file_name)
        self._gatehouse_time: float | None = None
        self._last_fix_time: float | None = None
        self._gps_sentence_type = ""
        """That of the last GPS time. Only a sentence of this type without a time shows that the clock has stopped."""
        self._unmatched_gps_time: float | None = None
        """A GPS time that waits for the next line's timestamp to be compared with."""

    def parse_line(
        self, line_number: int, line: str, record_time: float | None = None, is_local: bool = False
    ) -> list[LogRecord]:
        """Return the messages that `line` completes or releases. `record_time` is that of an enclosing record."""
        if not (matches := self._sentence_reader.find_sentences(line)):
            return self._parse_other_line(line)
        if len(matches) > 1 and (parts := _split_joined_lines(line, matches)):
            return [record for part in parts for record in self.parse_line(line_number, part, record_time, is_local)]
        prefix = line[: matches[0].start()]
        if "!" in prefix and (match := _UP_TO_TRUNCATED_SENTENCE.match(prefix)):
            prefix = prefix[match.end() :]
        text = f"{prefix} {line[matches[-1].end() :]}"
        time = record_time
        if not text.isspace():
            try:
                time, is_local = self._parse_line_time(text, record_time, is_local)
            except TimestampError as error:
                if self.reference_clock.reading is None:
                    self._diagnostics.add_timestamp_error(line_number, text, error)
        if self._gatehouse_time is not None:
            if time is None:
                time = self._gatehouse_time
            else:
                self._diagnostics.compare_clocks(time, is_local, "$PGHP time", self._gatehouse_time)
            self._gatehouse_time = None
        if self._unmatched_gps_time is not None and time is not None:
            self._diagnostics.compare_clocks(time, is_local, GPS_CLOCK, self._unmatched_gps_time)
        self._unmatched_gps_time = None
        records = []
        for message in self._sentence_reader.assemble_messages(matches, time):
            if time is not None and (utc_time := broadcast_time(message)):
                self._diagnostics.compare_clocks(time, is_local, BASE_STATION_CLOCK, utc_time)
            records += self.reference_clock.add_record(message)
        return records

    def _parse_line_time(self, text: str, time: float | None, is_local: bool) -> tuple[float | None, bool]:
        """Return the time in `text`, or else `time`, and whether it was parsed in the default zone."""
        if "time" in text:
            text = _AIS_CATCHER_TIME.sub(r"\g<0>Z", text)
        tag_time = None
        if "c:" in text and (tag_block := _TAG_BLOCK.search(text)):
            text = f"{text[: tag_block.start()]} {text[tag_block.end() :]}"
            tag_time = (match := UNIX_TIME.match(tag_block["time"])) and parse_unix_time(match)
        try:
            timestamp = self._timestamp_parser.parse_timestamp(text)
        except TimestampError:
            if tag_time is None and time is None:
                raise
            timestamp = None
        if timestamp:
            time, is_local, (start, end) = timestamp
            if len(text) - (end - start) > _UNIX_TIME_LENGTH and (
                match := UNIX_TIME.search(f"{text[:start]} {text[end:]}")
            ):
                unix_time = parse_unix_time(match)
                self._diagnostics.compare_clocks(time, False, "Unix times", unix_time)
                if is_local and abs(unix_time - time) <= _MAX_ZONE_OFFSET_S:
                    time = unix_time
                    is_local = False
        if tag_time is None:
            return time, is_local
        if time is not None:
            self._diagnostics.compare_clocks(time, False, "tag blocks, which are used", tag_time)
        return tag_time, False

    def _parse_other_line(self, line: str) -> list[LogRecord]:
        """Take the clock reading from a line that has no AIS sentence."""
        if "VDM" in line or "VDO" in line:
            self._gatehouse_time = None
        elif match := _GATEHOUSE_TIME.search(line):
            *fields, milliseconds = map(int, match.groups())
            time = _convert_to_unix_time(*fields)
            self._gatehouse_time = time and time + milliseconds / 1000
        elif match := _GPS_SENTENCE.search(line):
            return self._parse_gps_line(line[: match.start()], match[0], line[match.start() :])
        elif "$" not in line and not line.startswith(("{", "!")):
            return self._parse_text_line(line)
        return []

    def _parse_gps_line(self, prefix: str, sentence_type: str, sentence: str) -> list[LogRecord]:
        if (gps_time := self._parse_gps_time(sentence)) is None:
            return self.reference_clock.close_interval() if sentence_type == self._gps_sentence_type else []
        self._gps_sentence_type = sentence_type
        try:
            time, is_local = self._parse_line_time(prefix, None, False)
        except TimestampError:
            time = None
        if time is None:
            self._unmatched_gps_time = gps_time
        else:
            self._diagnostics.compare_clocks(time, is_local, GPS_CLOCK, gps_time)
        return self.reference_clock.add_reading(ClockReading(gps_time, is_gps=True))

    def _parse_gps_time(self, sentence: str) -> float | None:
        if not (match := next(filter(None, (pattern.search(sentence) for pattern in _GPS_TIMES)), None)):
            return None
        time = _convert_to_unix_time(2000 + int(match["y"]), *(int(match[name]) for name in "mdHMS"))
        if not match.groupdict().get("is_void"):
            self._last_fix_time = time
        elif not (time and self._last_fix_time and 0 < time - self._last_fix_time <= _MAX_GPS_HOLDOVER_S):
            return None
        return time

    def _parse_text_line(self, line: str) -> list[LogRecord]:
        try:
            timestamp = self._timestamp_parser.parse_timestamp(line)
        except TimestampError:
            return self.reference_clock.close_interval()
        if timestamp is None:
            self._timestamp_parser.parse_date_line(line)
            return []
        start, end = timestamp.span
        label = _NOT_LABEL.sub("", f"{line[:start]} {line[end:]}")
        return self.reference_clock.add_reading(ClockReading(timestamp.time, False, label, timestamp.is_local))


def _split_joined_lines(line: str, matches: list[re.Match[str]]) -> list[str]:
    """Split `line` at each timestamp between two of its sentences, the `matches`. Return [] if there is none."""
    has_leading_timestamp = bool(_TIMESTAMP_DIGITS.search(line, 0, matches[0].start()))
    indexes = [
        first.end() if has_leading_timestamp else second.start()
        for first, second in pairwise(matches)
        if _TIMESTAMP_DIGITS.search(line, first.end(), second.start())
    ]
    return [line[start:end] for start, end in pairwise([0, *indexes, len(line)])] if indexes else []


def _convert_to_unix_time(*fields: int) -> float | None:
    """Convert a UTC year, month, day, hour, minute and second. Return None if they are out of range."""
    year, month, day, hour, minute, second = fields
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None
