"""Directories, archives, zero bytes, and files that are not AIS logs."""

import bz2
import gzip
import io
import lzma
import os
import random
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from riverlens.ais import external_sort
from riverlens.ais.log_files import zstd
from riverlens.core.errors import RiverlensError
from tests.ais.log_samples import START_TIME, encode_position, read_rows


def create_log(*indexes):
    """Return a log in which the ship with each index reports that many minutes after START_TIME."""
    return "".join(f"{START_TIME + 60 * index} {encode_position(index)}\n" for index in indexes).encode()


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_tar_gz(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def read_indexes(path):
    rows, warnings = read_rows(path)
    return [row["mmsi"] - 226001000 for row in rows], warnings


MEMBERS = {
    "ais.log": create_log(4, 6),
    "ais.log.1.gz": gzip.compress(create_log(0, 1)),
    "second receiver/ais.log": create_log(1, 2, 5),
    "downloads/day.zip": create_zip({"day.csv": f"mmsi,time,lat,lon\n226001003,{START_TIME + 180},49,1\n"}),
    "empty.log": b"",
    "__MACOSX/._ais.log": b"\0\5\x16\7",
    "README.txt": b"Logs of the quay's receiver\n",
}


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, bytes])
def test_compression_is_detected_from_the_content(tmp_path, compress):
    (path := tmp_path / "ais.gz").write_bytes(compress(create_log(0, 1)))
    assert read_indexes(path) == ([0, 1], "")


@pytest.mark.parametrize("create_archive", [None, create_zip, create_tar_gz], ids=["directory", "zip", "tar.gz"])
def test_the_logs_in_a_directory_or_archive_are_merged_by_time(tmp_path, create_archive):
    path = tmp_path / "logs"
    if create_archive:
        path.write_bytes(create_archive(MEMBERS))
    else:
        for name, content in MEMBERS.items():
            (path / name).parent.mkdir(exist_ok=True)
            (path / name).write_bytes(content)
        (path / "cycle").symlink_to(path)
    indexes, warnings = read_indexes(path)
    assert indexes == [0, 1, 2, 3, 4, 5, 6]
    assert warnings.startswith(f"Skipped a file: {path / 'README.txt'} appears to be text")
    assert warnings.count("Skipped") == 1


def test_records_beyond_one_run_are_sorted_stably(monkeypatch):
    monkeypatch.setattr(external_sort, "_RUN_LENGTH", 50)
    monkeypatch.setattr(external_sort, "_BLOCK_LENGTH", 7)
    generator = random.Random(0)
    for count in 49, 50, 100, 333:
        items = [(generator.randrange(20), index) for index in range(count)]
        assert list(external_sort.sort_externally(items, lambda item: item[0])) == sorted(items)


def test_a_pipe_is_read():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, create_log(0, 1))
    os.close(write_descriptor)
    assert read_indexes(Path(f"/dev/fd/{read_descriptor}")) == ([0, 1], "")
    os.close(read_descriptor)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{time} {sentence}\n"),
        ("mmsi,time,lat,lon\n", "{mmsi},{time},49,1\n"),
        ("", '{{"time":{time},"mmsi":{mmsi},"lat":49,"lon":1}}\n'),
    ],
    ids=["NMEA", "CSV", "JSON"],
)
def test_long_runs_of_zero_bytes_are_skipped(tmp_path, compress, header, row):
    first, truncated, last = (
        row.format(time=START_TIME + index, mmsi=226001000 + index, sentence=encode_position(index))
        for index in range(3)
    )
    zeros = "\0" * 3_000_000
    (path := tmp_path / "ais").write_bytes(compress(f"{zeros}{header}{first}{truncated[:15]}{zeros}{last}".encode()))
    rows, _ = read_rows(path)
    assert [(row["mmsi"], row["time"][17:19]) for row in rows] == [(226001000, "20"), (226001002, "22")]


def test_a_row_whose_last_cell_a_power_cut_truncated_is_skipped(tmp_path):
    rows = [f"22600100{index},{START_TIME + index},49.096,1.488\n" for index in range(3)]
    zeros = "\0" * 4096
    (path := tmp_path / "ais.csv").write_text(f"mmsi,time,lat,lon\n{rows[0]}{zeros}{rows[1][:-3]}{zeros}{rows[2]}")
    reports, warnings = read_rows(path)
    assert [report["longitude"] for report in reports] == [1.488, 1.488]
    assert "power cut" in warnings and "Skipped records: 1" in warnings


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is empty"),
        (bytes(100), "is empty"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(100), "an image in JPG format"),
        (b"%PDF-1.7\n", "a file in PDF format"),
        (b"PAR1\x15\x04", "a Parquet file"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive"),
        (create_zip({"[Content_Types].xml": "", "_rels/.rels": "", "xl/workbook.xml": ""}), "an Excel workbook"),
        (b"<!DOCTYPE html>\n<html><body>403</body></html>", "an HTML page"),
        (b'<?xml version="1.0"?><gpx version="1.1">' + b"<a/>" * 300_000, "XML with the root element <gpx>"),
        (b"$GPGGA,141320,4905.7,N,00129.2,E,1,09,1.0,6.0,M,,M,,*7B\n", "NMEA from a GPS"),
        (b"ship,time,x,y\n1,2,3,4\n", "CSV that starts with 'ship,time,x,y'"),
        (b"mmsi,time,lat,lon\n", "a header and no rows"),
        (b"mmsi,time,lat,lon,LAT\n226001000,1790000000,1,2,3\n", "two columns named lat"),
        (b'{"error": "Api Key Is Not Valid"}', "JSON with the keys 'error'"),
        (b'[["226001000","49.096","1.488"]]', "JSON with no named values"),
        (b'[{"mmsi": 226001000, "lat": 49, "lon": 1}, {"mm', "cut short"),
        (b'{"a":' * 200_000, "nested too deeply"),
        (random.Random(0).randbytes(5000), "binary data"),
        (create_zip({"notes.txt": "Nothing"}), "contains no AIS log. .*notes.txt appears to be text"),
        (create_zip({"ais.log": create_log(0)})[:-30], "cut short or damaged"),
        (create_zip({"ais.log": b"a\n" * 5_000_000}), "unpacks to over 100 times its size"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a"))))), "nested in over 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_file_is_refused_with_what_it_appears_to_be(tmp_path, content, expected_message):
    (path := tmp_path / "download").write_bytes(content)
    with pytest.raises(RiverlensError, match=expected_message):
        read_rows(path)


def test_a_database_and_an_empty_directory_are_refused(tmp_path):
    with pytest.raises(RiverlensError, match="contains no AIS log"):
        read_rows(tmp_path)
    with closing(sqlite3.connect(tmp_path / "ais.db")) as database:
        database.execute("CREATE TABLE positions (mmsi)")
    with pytest.raises(RiverlensError, match="an SQLite database"):
        read_rows(tmp_path / "ais.db")
