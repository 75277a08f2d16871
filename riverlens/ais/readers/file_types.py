"""Description of files that are not AIS logs, for error messages."""

import re

import filetype

from riverlens.ais.log_files import LogFile
from riverlens.ais.readers.csv_reader import split_header

_EXPORT_ADVICE = "Export it as CSV."
_SIGNATURES = {
    b"PAR1": f"a Parquet file. {_EXPORT_ADVICE}",
    b"\x00\x00\x27\x0a": f"a shapefile. {_EXPORT_ADVICE}",
    b"\x89HDF": f"an HDF5 or NetCDF file. {_EXPORT_ADVICE}",
    b"\xd4\xc3\xb2\xa1": "a packet capture.",
    b"\x0a\x0d\x0d\x0a": "a packet capture.",
}
"""Formats that the filetype package does not know."""
_DESCRIPTIONS = {
    "xls": f"an Excel workbook. {_EXPORT_ADVICE}",
    "xlsx": f"an Excel workbook. {_EXPORT_ADVICE}",
    "ods": f"a spreadsheet. {_EXPORT_ADVICE}",
    "sqlite": f"an SQLite database. {_EXPORT_ADVICE}",
    "7z": "a 7z archive. Extract it first.",
    "rar": "a RAR archive. Extract it first.",
}
_MEDIA_TYPES = {"image": "an image", "video": "a video", "audio": "an audio file"}
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){8}")
_XML_ROOT = re.compile(r"\s*(?:<[?!][^>]*>\s*)*<([A-Za-z][\w:]{1,40})[\s>]")
_NMEA_SENTENCE = re.compile(r"\$[A-Z]{5},")
_MAX_BINARY_FRACTION = 0.05
"""Text in a legacy encoding has fewer undecodable characters than this."""
_MAX_QUOTED_LENGTH = 120


def describe_by_signature(log_file: LogFile) -> str | None:
    """Return a sentence that names the file's format or encoding, or None if it has no known signature."""
    if _UTF_16.match(log_file.raw_head):
        return f"{log_file.path} is UTF-16, as PowerShell and Excel's Unicode Text are. Save it as UTF-8."
    description = _SIGNATURES.get(log_file.raw_head[:4])
    if root := _XML_ROOT.match(log_file.head):
        description = "an HTML page." if root[1].lower() == "html" else f"XML with the root element <{root[1]}>."
    if description is None and (file_type := filetype.guess(log_file.raw_head)):
        category = _MEDIA_TYPES.get(file_type.mime.partition("/")[0], "a file")
        description = _DESCRIPTIONS.get(file_type.extension, f"{category} in {file_type.extension.upper()} format.")
    return description and f"{log_file.path} appears to be {description}"


def describe_by_content(log_file: LogFile) -> str:
    """Return a sentence that says what a file without any AIS message appears to be."""
    path = log_file.path
    head = log_file.head.replace("\0", "").strip()
    if not head:
        return f"{path} is empty."
    if "VDM" in head:
        return (
            f"{path} has no valid AIS sentence (!AIVDM,...). "
            "All are damaged, as when a spreadsheet has split them into cells."
        )
    if _NMEA_SENTENCE.search(head):
        return f"{path} appears to be NMEA from a GPS or other instruments, with no valid AIS sentence (!AIVDM,...)."
    if head.count("\ufffd") > _MAX_BINARY_FRACTION * len(head):
        return f"{path} appears to be binary data."
    first_line = head.splitlines()[0]
    quoted_line = repr(first_line[:_MAX_QUOTED_LENGTH])
    if len(split_header(first_line)[0]) > 2:
        return f"{path} appears to be CSV that starts with {quoted_line}, with no header that names mmsi, lat and lon."
    return f"{path} appears to be text that starts with {quoted_line}, with no valid AIS sentence (!AIVDM,...)."
