"""Reader of decoded AIS in CSV files with a header."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from riverlens.ais.log_files import MAX_CSV_BYTES, TRUNCATED_LINE_END, LogFile
from riverlens.ais.log_timestamps import TimestampError
from riverlens.ais.readers.interface import LogRecord, ReadContext
from riverlens.ais.readers.record_formats import GENERIC_FORMAT, normalize_name, select_format
from riverlens.ais.readers.record_parser import InvalidRecordError, RecordParser, has_report_fields
from riverlens.core.errors import RiverlensError

MAX_FILE_BYTES = MAX_CSV_BYTES
_MAX_HEADER_LINE_NUMBER = 100
_NO_TIME_COLUMN = TimestampError("has no known time column. Name that column `time` in the header")
_DIALECTS = {delimiter: csv.reader((), delimiter=delimiter, skipinitialspace=True).dialect for delimiter in ",;\t|"}


class _Header(NamedTuple):
    names: list[str]
    """Normalized."""
    dialect: Any


def is_supported(head: str) -> bool:
    return any(map(_parse_header, islice(head.splitlines(), _MAX_HEADER_LINE_NUMBER)))


def read_records(log_file: LogFile, context: ReadContext) -> Iterator[LogRecord]:
    header = None
    parser = None
    for line_number, line in enumerate(log_file.read_lines(), 1):
        try:
            if header is None:
                raise InvalidRecordError
            values = _parse_row(line, header)
            if parser is None:
                parser = _create_parser(header, values, log_file, context)
            yield parser.parse_report(values, line_number)
            if not parser.has_time:
                context.diagnostics.add_timestamp_error(line_number, line, _NO_TIME_COLUMN)
        except InvalidRecordError as error:
            if next_header := _parse_header(line):  # concatenated files have several
                header = next_header
                parser = None
            elif header and normalize_name(line) and not line.startswith("#"):
                context.diagnostics.add_invalid_record(line_number, error)


def split_header(line: str) -> tuple[list[str], Any]:
    """Return the cells of `line`, and the dialect of its most frequent delimiter."""
    dialect = _DIALECTS[max(_DIALECTS, key=line.count)]
    return next(csv.reader([line[: csv.field_size_limit()]], dialect), []), dialect


def _parse_header(line: str) -> _Header | None:
    cells, dialect = split_header(line)
    names = [normalize_name(cell) for cell in cells]
    columns = GENERIC_FORMAT.find_columns(names)
    is_log = has_report_fields(columns) and ("latitude" in columns or ("time" in columns and "to_bow" in columns))
    return _Header(names, dialect) if is_log else None


def _parse_row(line: str, header: _Header) -> list[str | None]:
    """Return a value for each column, followed by None. Lines are parsed singly, so an open quote costs one row."""
    if line.endswith(TRUNCATED_LINE_END):
        raise InvalidRecordError("it ends in zero bytes, as after a power cut, so its last cell may be incomplete")
    try:
        cells: list[Any] = next(csv.reader((line,), header.dialect))
    except csv.Error:
        raise InvalidRecordError(f"a cell is over {csv.field_size_limit():,} characters. Check the file") from None
    column_count = len(header.names)
    if len(cells) != column_count and (len(cells) < column_count or any(cells[column_count:])):
        raise InvalidRecordError(
            f"it has {len(cells)} cells, and the header has {column_count}. "
            "Complete the row, and quote values that contain the delimiter"
        )
    cells.append(None)
    return cells


def _create_parser(header: _Header, values: list[str | None], log_file: LogFile, context: ReadContext) -> RecordParser:
    if not any(values):
        raise InvalidRecordError
    record_format = select_format(dict(zip(header.names, values, strict=False)))
    for name in record_format.find_columns(header.names).values():
        if header.names.count(name) > 1:
            raise RiverlensError(f"{log_file.path} has two columns named {name}. Rename or remove one.")
    return RecordParser(header.names, record_format, log_file.path.name, context)
