"""Recorded AIS: any number of log files, directories and archives as one sequence of reports."""

import heapq
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from riverlens.ais.decoder import Decoder
from riverlens.ais.external_sort import sort_externally
from riverlens.ais.log_files import LogFile, open_log_files
from riverlens.ais.readers import nmea_reader
from riverlens.ais.readers.diagnostics import FileDiagnostics
from riverlens.ais.readers.dispatch import read_file, select_reader
from riverlens.ais.readers.interface import LogRecord, ReadContext, UnsupportedFileError
from riverlens.ais.sentences import Message, Tally
from riverlens.core.clock import local
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Heard, Particulars, Report

log = logging.getLogger(__name__)

_LEAD_IN_S = 900.0
"""Moored ships report up to 12 minutes apart, so a replay hears this much before its first frame."""
_LONGEST_QUIET_S = 4 * 3600.0
_MAX_WARNING_COUNT = 5
"""A directory of daily logs may have the same fault in each."""
_SUPPORTED_FORMATS = "AIS is read from NMEA logs, and from decoded CSV or JSON."

type _SortableRecord = tuple[float, int, LogRecord]
"""A record with its sort key and the index of its source."""


class Logs:
    """Several logs as one, in order of time. Each of `paths` is one source, whether a file, archive or directory."""

    def __init__(self, paths: Sequence[Path], zone: tzinfo) -> None:
        self.tally = Tally()
        self._paths, self._zone = paths, zone
        self._diagnostics: list[FileDiagnostics] = []
        self._skipped_files: list[str] = []
        self._reports_at_same_time: set[Report] = set()
        self._latest_report_time: float | None = None

    def __iter__(self) -> Iterator[tuple[float | None, Report | None]]:
        """Each valid message's time, with its report if it is one of a ship."""
        decoder = Decoder(self.tally)
        for _, _, record in self._merge_sources():
            yield record.time, decoder.decode(record) if isinstance(record, Message) else self._filter_report(record)

    def stamp_problem(self) -> str | None:
        """After reading: whether a log's stamps are in a form that cannot be read, or not without guessing."""
        return next(filter(None, (item.get_timestamp_error() for item in self._diagnostics)), None)

    def zone_problem(self) -> str | None:
        """After reading: whether a UTC clock in a log shows the stamps to be from another zone."""
        return next(filter(None, (item.get_zone_error() for item in self._diagnostics)), None)

    def get_warnings(self) -> list[str]:
        """After reading: return a message for each clock disagreement, and for skipped records and files."""
        warnings = [warning for item in self._diagnostics for warning in item.get_warnings()]
        warnings += [f"Skipped a file: {message}" for message in self._skipped_files]
        if len(warnings) > _MAX_WARNING_COUNT:
            warnings[_MAX_WARNING_COUNT:] = [f"Further warnings about AIS logs: {len(warnings) - _MAX_WARNING_COUNT}."]
        return warnings

    def around(self, start: float, end: float) -> list[Heard]:
        """What a station that ran from `start` to `end` would know: static data from any time before, and the rest."""
        heard = []
        static_data: dict[int, Particulars] = {}
        first_time = first_time_from_start = math.inf
        last_time = last_time_until_end = -math.inf
        for item in self._read_timed_messages():
            time = item.time
            first_time = min(first_time, time)
            last_time = max(last_time, time)
            if time >= start:
                first_time_from_start = min(first_time_from_start, time)
            if time > end:
                continue
            last_time_until_end = max(last_time_until_end, time)
            if time >= start - _LEAD_IN_S:
                heard.append(item)
            elif (report := item.report) and report.particulars:
                # Decoded logs repeat the static data with every position.
                if not report.fix or static_data.get(report.mmsi) != report.particulars:
                    heard.append(item._replace(report=report._replace(fix=None)))
                static_data[report.mmsi] = report.particulars
        if problem := self.stamp_problem():
            raise RiverlensError(problem)
        if first_time == math.inf:
            raise RiverlensError(
                f"{self._paths[0]} has no time stamps to match with the video. "
                "Start each line with a date and time (2016-03-31 10:22:41) or with seconds since 1970."
            )
        if problem := self.zone_problem():
            raise RiverlensError(f"{problem} Set station.timezone to the zone that the log was written in.")
        before, after = start - last_time_until_end, first_time_from_start - end
        if min(before, after) > 120 and max(before, after) > _LONGEST_QUIET_S:
            first, last, video = (local(time, self._zone) for time in (first_time, last_time, start))
            raise RiverlensError(
                f"The AIS log has nothing from the time of the video. The log runs from {first} to {last} "
                f"and the video starts at {video} ({self._zone}). "
                "Check the log's day, the zone of --start, and station.timezone."
            )
        for warning in self.get_warnings():
            log.warning("%s", warning)
        return sorted(heard, key=lambda item: item.time)

    def _read_timed_messages(self) -> Iterator[Heard]:
        decoder = Decoder(self.tally)
        sources = [str(path) for path in self._paths]
        for _, source_index, record in self._merge_sources():
            if record.time is None:
                continue
            if isinstance(record, Message):
                yield decoder.receive_message(record, record.time, sources[source_index])
            else:
                yield Heard(record.time, self._filter_report(record), sources[source_index])

    def _merge_sources(self) -> Iterator[_SortableRecord]:
        self._diagnostics.clear()
        self._skipped_files.clear()
        self._latest_report_time = None
        sources = [self._read_source(path, index) for index, path in enumerate(self._paths)]
        return heapq.merge(*sources, key=itemgetter(0))

    def _read_source(self, path: Path, source_index: int) -> Iterator[_SortableRecord]:
        """Yield the records at `path`: a single NMEA log as it is read, and anything else sorted by time."""
        skipped_files: list[str] = []
        log_files = open_log_files(path)
        try:
            first_file = next(log_files, None)
            if first_file and first_file.path == path:
                is_streamed = select_reader(first_file) is nmea_reader
                records = self._read_file(first_file, source_index)
                yield from records if is_streamed else sort_externally(records, itemgetter(0))
                return
        except UnsupportedFileError as error:
            raise RiverlensError(f"{error} {_SUPPORTED_FORMATS}") from None
        members = chain([first_file], log_files) if first_file else []
        records = sort_externally(self._read_members(members, source_index, skipped_files), itemgetter(0))
        if not (first_records := list(islice(records, 1))):
            raise RiverlensError(f"{path} contains no AIS log. {' '.join([*skipped_files[:1], _SUPPORTED_FORMATS])}")
        self._skipped_files += skipped_files
        yield from chain(first_records, records)

    def _read_members(
        self, log_files: Iterable[LogFile], source_index: int, skipped_files: list[str]
    ) -> Iterator[_SortableRecord]:
        """Yield the records of the AIS logs among `log_files`, and add a message for each other to `skipped_files`."""
        for log_file in log_files:
            try:
                yield from self._read_file(log_file, source_index) if log_file.size_bytes else ()
            except UnsupportedFileError as error:
                skipped_files.append(str(error))

    def _read_file(self, log_file: LogFile, source_index: int) -> Iterator[_SortableRecord]:
        """A record without a time has the sort key of its predecessor."""
        diagnostics = FileDiagnostics(log_file.path, self._zone)
        sort_key = 0.0
        for record in read_file(log_file, select_reader(log_file), ReadContext(self._zone, self.tally, diagnostics)):
            sort_key = record.time or sort_key
            yield sort_key, source_index, record
        self._diagnostics.append(diagnostics)

    def _filter_report(self, report: Report) -> Report | None:
        """Count a decoded report, and return it unless it is a duplicate or not a ship's."""
        if report.fix is None and report.particulars is None:
            self.tally.not_ships += 1
            return None
        if report.time != self._latest_report_time or report.time is None:
            self._latest_report_time = report.time
            self._reports_at_same_time.clear()
        if report in self._reports_at_same_time:
            self.tally.repeated += 1
            return None
        self._reports_at_same_time.add(report)
        self.tally.reports += 1
        return report
