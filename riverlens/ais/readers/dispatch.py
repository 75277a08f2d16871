"""Selection of the reader for a log file."""

from collections.abc import Iterator

from riverlens.ais.log_files import LogFile
from riverlens.ais.readers import csv_reader, json_reader, nmea_reader
from riverlens.ais.readers.file_types import describe_by_content, describe_by_signature
from riverlens.ais.readers.interface import LogReader, LogRecord, ReadContext, UnsupportedFileError
from riverlens.core.sized import too_large

_READERS: tuple[LogReader, ...] = (json_reader, csv_reader, nmea_reader)
"""The first that supports a file reads it."""


def select_reader(log_file: LogFile) -> LogReader:
    """Return the reader for `log_file`. The default is the NMEA reader, since the first sentence may come late."""
    if not nmea_reader.is_supported(log_file.head) and (description := describe_by_signature(log_file)):
        raise UnsupportedFileError(description)
    reader = next((reader for reader in _READERS if reader.is_supported(log_file.head)), nmea_reader)
    if log_file.size_bytes > reader.MAX_FILE_BYTES:
        raise too_large(log_file.path, reader.MAX_FILE_BYTES, "an AIS log in its format")
    return reader


def read_file(log_file: LogFile, reader: LogReader, context: ReadContext) -> Iterator[LogRecord]:
    """Yield the records of `log_file`. If there is none, raise an error that says why."""
    diagnostics = context.diagnostics
    for record in reader.read_records(log_file, context):
        diagnostics.record_count += 1
        yield record
    context.tally.corrupt += diagnostics.invalid_count
    if diagnostics.record_count:
        return
    if diagnostics.invalid_count:
        raise UnsupportedFileError(diagnostics.first_invalid_record)
    if reader is csv_reader:
        raise UnsupportedFileError(f"{log_file.path} has a header and no rows.")
    raise UnsupportedFileError(describe_by_content(log_file))
