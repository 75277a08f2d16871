"""Times `riverlens ais --json` on `--days` of traffic, as NMEA and as decoded CSV, beside pyais.

The log repeats the three days from the Seine. The CSV has its position reports, in MarineCadastre's layout.
"""

import argparse
import csv
import gzip
import tempfile
from collections import defaultdict
from datetime import UTC, date, timedelta
from itertools import cycle
from pathlib import Path

from benchmarks.data import data_folder
from benchmarks.processes import RIVERLENS, measure, python
from benchmarks.speed import PYAIS
from riverlens.ais.logs import Logs
from riverlens.core.clock import iso
from riverlens.core.reports import Particulars

FIRST_DATE = date(2016, 4, 11)
RUN_COUNT = 3
CSV_HEADER = (
    "MMSI,BaseDateTime,LAT,LON,SOG,COG,Heading,VesselName,IMO,CallSign,VesselType,Status,Length,Width,Draft,Cargo,"
    "TransceiverClass"
)


def write_nmea_log(day_paths: list[Path], day_count: int, timed_path: Path, bare_path: Path) -> None:
    """Write `day_count` days with timestamps to `timed_path`, and without them, as pyais needs it, to `bare_path`."""
    with timed_path.open("wb") as timed_file, bare_path.open("wb") as bare_file:
        for day_index, day_path in zip(range(day_count), cycle(day_paths)):
            day = str(FIRST_DATE + timedelta(days=day_index)).encode()
            for line in gzip.decompress(day_path.read_bytes()).splitlines(keepends=True):
                timed_file.write(day + line[len(day) :])
                bare_file.write(line.partition(b", ")[2])


def write_csv_log(nmea_path: Path, csv_path: Path) -> int:
    """Write a row for each position report in `nmea_path`. Return the number of reports of all kinds in it."""
    logs = Logs([nmea_path], UTC)
    static_data = defaultdict[int, Particulars](Particulars)
    with csv_path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(CSV_HEADER.split(","))
        for time, report in logs:
            if report and report.particulars:
                static_data[report.mmsi] = static_data[report.mmsi].updated(report.particulars)
            if time and report and (fix := report.fix):
                ship = static_data[report.mmsi]
                position = (iso(time)[:19], *fix[:5])
                size = (ship.length_m, ship.beam_m, ship.draught_m)
                writer.writerow([report.mmsi, *position, ship.name, "", "", ship.ship_type, 0, *size, "", "A"])
    return logs.tally.reports


def print_cpu_time(title: str, command: list[object], report_count: int) -> None:
    _, cpu_s = measure(command, RUN_COUNT)
    print(f"{title}: {report_count:,} reports, {cpu_s:.2f} CPU s, {1e6 * cpu_s / report_count:.1f} µs each", flush=True)


def main(data_directory: Path, output_directory: Path, day_count: int) -> None:
    nmea_path = output_directory / "timed.log"
    bare_path = output_directory / "bare.log"
    csv_path = output_directory / "timed.csv"
    write_nmea_log(sorted((data_directory / "ais/seine-vernon").glob("*.gz")), day_count, nmea_path, bare_path)
    nmea_report_count = write_csv_log(nmea_path, csv_path)
    csv_report_count = sum(report is not None for _, report in Logs([csv_path], UTC))
    print_cpu_time("riverlens ais, CSV", [*RIVERLENS, "ais", csv_path, "--json"], csv_report_count)
    print_cpu_time("riverlens ais, NMEA", [*RIVERLENS, "ais", nmea_path, "--json"], nmea_report_count)
    print_cpu_time("pyais, NMEA without timestamps", python(PYAIS, log=bare_path), nmea_report_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    arguments = parser.parse_args()
    if data := data_folder():
        with tempfile.TemporaryDirectory() as temporary_directory:
            main(data, Path(temporary_directory), arguments.days)
