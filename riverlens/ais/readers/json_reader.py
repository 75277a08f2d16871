"""Reader of AIS in JSON: JSON Lines, one document, or several in a row; decoded, or as sentences in strings."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from riverlens.ais.log_files import MAX_LOG_BYTES, LogFile
from riverlens.ais.log_timestamps import Timestamp, TimestampError, TimestampParser
from riverlens.ais.readers.interface import LogRecord, ReadContext, UnsupportedFileError
from riverlens.ais.readers.json_records import find_records
from riverlens.ais.readers.nmea_reader import NmeaLineParser
from riverlens.ais.readers.record_formats import RecordFormat, select_format
from riverlens.ais.readers.record_parser import InvalidRecordError, RecordParser
from riverlens.ais.readers.reference_clock import ClockReading
from riverlens.ais.sentences import SENTENCE
from riverlens.core.errors import RiverlensError
from riverlens.core.sized import too_large

MAX_FILE_BYTES = MAX_LOG_BYTES
MAX_VALUE_LENGTH = 200_000_000
"""In characters. A top-level value is parsed in memory, where it takes about five times its size."""
_BLOCK_LENGTH = 65_536
_MAX_PARSER_COUNT = 1000
"""There is a parser for each set of keys. Real logs have a few dozen sets."""
_MAX_PREFIX_LENGTH = 200
_VALUE_START = re.compile(r'\{\s*"|\[\s*(?:\[\s*)?[{"]')
_FIRST_VALUE = re.compile(rf'^[^\n{{"]{{0,{_MAX_PREFIX_LENGTH}}}(?:\{{\s*"|\[\s*\[\s*")', re.MULTILINE)
_BARE_SENTENCE = re.compile(rf'^[^\n"]*?{SENTENCE.pattern}', re.MULTILINE | re.ASCII)
_UNINDENTED_LINE = re.compile(r"\n(?=\S)")
_DIGITRAFFIC_TOPIC = re.compile(r"vessels-v2/(\d+)/")


class _JsonValue(NamedTuple):
    value: Any
    line_number: int
    prefix: str
    """The text before the value on its line, such as a logger's timestamp or an MQTT topic."""


def is_supported(head: str) -> bool:
    """A log with both JSON and bare sentences, as `gpspipe -r -w` writes it, is an NMEA log."""
    return bool(_FIRST_VALUE.search(head)) and not _BARE_SENTENCE.search(head)


def read_records(log_file: LogFile, context: ReadContext) -> Iterator[LogRecord]:
    converter = _RecordConverter(log_file.path.name, context)
    first_keys: list[str] = []
    try:
        for value, line_number, prefix in _parse_values(log_file, context):
            first_keys = first_keys or _get_first_keys(value)
            for record in find_records(value):
                try:
                    yield from converter.convert_record(record, line_number, prefix)
                except InvalidRecordError as error:
                    context.diagnostics.add_invalid_record(line_number, error)
    except RecursionError:
        raise RiverlensError(f"{log_file.path} is JSON that is nested too deeply. Check the file.") from None
    yield from converter.reference_clock.close_interval()
    if not context.diagnostics.record_count and not context.diagnostics.invalid_count:
        keys = f"the keys {str(first_keys)[1:-1][:100]}" if first_keys else "no named values"
        raise UnsupportedFileError(f"{log_file.path} appears to be JSON with {keys}, and no AIS messages.")


def _get_first_keys(value: Any) -> list[str]:
    """Return the keys of `value`, or of its first item if it is an array."""
    if isinstance(value, list):
        return _get_first_keys(value[0]) if value else []
    return list(value) if isinstance(value, dict) else []


def _parse_values(log_file: LogFile, context: ReadContext) -> Iterator[_JsonValue]:
    """Yield the top-level values. After a malformed one, parsing resumes at the next line that is not indented."""
    file = log_file.open_text()
    decoder = json.JSONDecoder()
    text = ""
    line_number = 1
    is_last_block = False
    while not is_last_block:
        # Blocks end with a line and double in size, so an incomplete value is parsed only a few times.
        block = file.read(max(_BLOCK_LENGTH, len(text))) + file.readline(MAX_VALUE_LENGTH)
        text += block
        if len(text) > MAX_VALUE_LENGTH:
            raise too_large(log_file.path, MAX_VALUE_LENGTH, "one JSON value. JSON Lines may be longer")
        is_last_block = not block
        index = 0
        while match := _VALUE_START.search(text, index):
            start = match.start()
            try:
                value, end = decoder.raw_decode(text, start)
            except ValueError as error:
                if not is_last_block and getattr(error, "pos", 0) == len(text):
                    break
                error_line_number = line_number + text.count("\n", index, start)
                context.diagnostics.add_invalid_record(error_line_number, "the JSON value is cut short or malformed")
                end = next_line.end() if (next_line := _UNINDENTED_LINE.search(text, start)) else len(text)
            else:
                prefix = text[index:start].rpartition("\n")[2]
                yield _JsonValue(value, line_number + text.count("\n", index, start), prefix)
            line_number += text.count("\n", index, end)
            index = end
        text = text[index:]


class _RecordConverter:
    """Converts one file's flat records to messages and reports."""

    def __init__(self, file_name: str, context: ReadContext) -> None:
        self._file_name = file_name
        self._context = context
        self._parsers: dict[tuple[tuple[str, ...], RecordFormat], RecordParser] = {}
        self._timestamp_parser = TimestampParser(context.default_zone, file_name)
        self._line_parser = NmeaLineParser(file_name, context)
        self.reference_clock = self._line_parser.reference_clock

    def convert_record(self, record: dict[str, Any], line_number: int, prefix: str) -> list[LogRecord]:
        if topic := _DIGITRAFFIC_TOPIC.search(prefix):
            record["mmsi"] = topic[1]
        if record.get("class") == "AIS" and record.get("type") in (4, 11):
            record.pop("timestamp", None)  # the sender's clock, and not the time of reception
        parser = self._get_parser(record)
        values = [*record.values(), None]
        if record.get("class") == "TPV":  # gpsd's own fix
            if (gps_time := parser.parse_time(values, line_number)) is None:
                return self.reference_clock.close_interval()
            return self.reference_clock.add_reading(ClockReading(gps_time, is_gps=True))
        sentence_texts = [
            value for value in values if isinstance(value, str) and "VD" in value and SENTENCE.search(value)
        ]
        if sentence_texts:
            time = parser.parse_time(values, line_number)
            is_local = parser.is_local
            # A logger's own wrapper may have any name for its timestamp. A decoded message has other times in it.
            if time is None and not parser.is_ais and record.get("class") != "AIS":
                prefix = " ".join([prefix, *(str(value) for value in values if value not in sentence_texts)])
            if timestamp := self._compare_other_times(time, record, line_number, prefix):
                time, is_local, _ = timestamp
            lines = [line for text in sentence_texts for line in text.splitlines()]
            return [item for line in lines for item in self._line_parser.parse_line(line_number, line, time, is_local)]
        if not parser.is_ais:
            return []
        report = parser.parse_report(values, line_number)
        if timestamp := self._compare_other_times(report.time, record, line_number, prefix):
            report = report._replace(time=timestamp.time)
        return self.reference_clock.add_record(report)

    def _get_parser(self, record: dict[str, Any]) -> RecordParser:
        key = (tuple(record), select_format(record))
        if key not in self._parsers:
            if len(self._parsers) == _MAX_PARSER_COUNT:
                self._parsers.clear()
            self._parsers[key] = RecordParser(*key, self._file_name, self._context)
        return self._parsers[key]

    def _compare_other_times(
        self, time: float | None, record: dict[str, Any], line_number: int, prefix: str
    ) -> Timestamp | None:
        """Compare the record's `time` with its other clocks. If `time` is None, return the prefix's timestamp."""
        diagnostics = self._context.diagnostics
        try:
            if time is None:
                return self._timestamp_parser.parse_timestamp(prefix)
            if "rxuxtime" in record and (other := self._timestamp_parser.parse_timestamp(f"{record.get('rxtime')}Z")):
                diagnostics.compare_clocks(time, False, "rxtime fields", other.time)
            if prefix and (other := self._timestamp_parser.parse_timestamp(prefix)):
                diagnostics.compare_clocks(time, False, "line prefixes", other.time)
        except TimestampError as error:
            if time is None:
                diagnostics.add_timestamp_error(line_number, prefix, error)
        return None
