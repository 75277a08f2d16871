"""Opening of AIS log files, in directories and archives, within the size limits."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import filetype

from riverlens.core.directories import list_visible_files
from riverlens.core.errors import RiverlensError
from riverlens.core.sized import bounded_lines, too_large

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LOG_BYTES = 2_000_000_000
"""Uncompressed. A receiver on the Seine logs 4 MB a day."""
MAX_CSV_BYTES = 10_000_000_000
"""Uncompressed. A day from the Danish Maritime Authority takes about 3 GB."""
MAX_COMPRESSION_RATIO = 100
"""Real logs stay far below it; a decompression bomb does not."""
_MAX_ZERO_RUN_BYTES = 100_000_000
"""Power cuts leave fewer zero bytes. This many are exempt from the ratio, and may precede a file's head."""
_MAX_NESTING_DEPTH = 4
"""Compressed logs in a compressed tar archive take 3 levels."""
_BLOCK_BYTES = 1_000_000
_HEAD_BYTES = 65_536
"""The format is detected from this many bytes."""
TRUNCATED_LINE_END = "\0\n"
"""Replaces each run of zero bytes."""
_ZERO_RUN = re.compile(rb"\0+")
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": zstd.open,
}
_CONTAINER_TYPES = (*_DECOMPRESSORS, "zip", "tar")
_CONTAINER_ERRORS = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class LogFile:
    """An open, uncompressed file or archive member. It can be read once."""

    def __init__(self, path: Path, stream: io.BufferedReader, size_bytes: int) -> None:
        self.path = path
        """For messages. An archive member's path starts with the archive's."""
        self.size_bytes = size_bytes
        self.raw_head = stream.peek(_HEAD_BYTES)
        # A device that sends only zero bytes never ends, so it is left to the limit on a line's length.
        self._stream = stream if path.is_char_device() else io.BufferedReader(_ZeroRunFilter(stream), _HEAD_BYTES)
        self.head = self._stream.peek(_HEAD_BYTES).decode("utf-8-sig", "replace")
        """The start of the text."""

    def open_text(self) -> IO[str]:
        return io.TextIOWrapper(self._stream, "utf-8-sig", "replace")

    def read_lines(self) -> Iterator[str]:
        return bounded_lines(self.open_text(), self.path)


class _ZeroRunFilter(io.RawIOBase):
    """Replaces each run of zero bytes with TRUNCATED_LINE_END, which ends the line that a power cut truncated."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._read_block(len(buffer))
        size_bytes = min(len(data), len(buffer))
        buffer[:size_bytes] = data[:size_bytes]
        self._unread = data[size_bytes:]
        return size_bytes

    def _read_block(self, size_bytes: int) -> bytes:
        data = self._stream.read1(size_bytes)
        if b"\0" in data:
            data = _collapse_zero_runs(data)
            # Refill the buffer, so that a file that starts with zero bytes still has a head.
            for _ in range(_MAX_ZERO_RUN_BYTES // _HEAD_BYTES):
                if len(data) >= size_bytes // 2 or not (block := self._stream.read1(size_bytes - len(data))):
                    break
                data = _collapse_zero_runs(data + block)
            data = data.replace(b"\0", TRUNCATED_LINE_END.encode())
        return data


def _collapse_zero_runs(data: bytes) -> bytes:
    return b"\0" if data.count(0) == len(data) else _ZERO_RUN.sub(b"\0", data)


def open_log_files(path: Path) -> Iterator[LogFile]:
    """Yield each file at `path`, which is a file, an archive or a directory. Each is open until the next is yielded."""
    for file_path in filter(Path.is_file, list_visible_files(path)) if path.is_dir() else [path]:
        with file_path.open("rb", buffering=_HEAD_BYTES) as file:
            assert isinstance(file, io.BufferedReader)
            if _detect_container(file):
                sizes_bytes = _measure_members(file_path, file)
                file.seek(0)
            else:
                sizes_bytes = [file_path.stat().st_size]
            for (member_path, stream), size_bytes in zip(_open_members(file_path, file), sizes_bytes, strict=False):
                yield LogFile(member_path, stream, size_bytes)


def _detect_container(stream: io.BufferedReader) -> str | None:
    file_type = filetype.guess_extension(stream.peek(_HEAD_BYTES))
    return file_type if file_type in _CONTAINER_TYPES else None


def _open_members(path: Path, stream: io.BufferedReader, depth: int = 0) -> Iterator[tuple[Path, io.BufferedReader]]:
    """Yield the path and the uncompressed content of `stream`, or of each member if it is an archive."""
    if (container_type := _detect_container(stream)) is None:
        yield path, stream
        return
    if depth == _MAX_NESTING_DEPTH:
        raise RiverlensError(f"{path} is nested in over {_MAX_NESTING_DEPTH} archives, the limit. Extract it first.")
    for name, member in _open_container(container_type, stream):
        parts = [part for part in PurePosixPath(name).parts if part != "/"]
        with io.BufferedReader(member, _HEAD_BYTES) as buffered_member:
            if not any(part.startswith(".") and part != ".." for part in parts):
                yield from _open_members(path.joinpath(*parts), buffered_member, depth + 1)


def _open_container(container_type: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the stream of each regular member. The content of a compressed file has an empty name."""
    if container_type == "zip":
        with zipfile.ZipFile(stream) as zip_archive:
            yield from ((info.filename, zip_archive.open(info)) for info in zip_archive.infolist() if not info.is_dir())
    elif container_type == "tar":
        with tarfile.open(fileobj=stream, mode="r:") as tar_archive:
            yield from ((info.name, tar_archive.extractfile(info)) for info in tar_archive if info.isfile())
    else:
        yield "", _DECOMPRESSORS[container_type](stream)


def _measure_members(path: Path, file: io.BufferedReader) -> list[int]:
    """Return each member's uncompressed size. This finds damage and bombs much sooner than parsing would."""
    if not file.seekable():
        raise RiverlensError(f"{path} is a pipe with compressed data. Decompress it in the pipe, or give the file.")
    sizes_bytes = []
    total_bytes = 0
    zero_bytes = 0
    try:
        for member_path, stream in _open_members(path, file):
            sizes_bytes.append(0)
            while block := stream.read(_BLOCK_BYTES):
                sizes_bytes[-1] += len(block)
                total_bytes += len(block)
                zero_bytes = min(zero_bytes + block.count(0), _MAX_ZERO_RUN_BYTES)
                if sizes_bytes[-1] > MAX_CSV_BYTES:
                    raise too_large(member_path, MAX_CSV_BYTES, "an uncompressed AIS log")
                if total_bytes - zero_bytes > _BLOCK_BYTES + MAX_COMPRESSION_RATIO * file.tell():
                    raise RiverlensError(
                        f"{path} unpacks to over {MAX_COMPRESSION_RATIO} times its size, which no AIS log does. "
                        "Check the file."
                    )
    except _CONTAINER_ERRORS as error:
        raise RiverlensError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None
    except RuntimeError:  # zipfile raises it for encryption and for Deflate64
        raise RiverlensError(
            f"{path} is encrypted, or has an unsupported compression method. Extract it, and give the directory."
        ) from None
    return sizes_bytes
