"""A recording: the cameras' video, the AIS heard meanwhile, when it began, and what the station knew then."""

import json
import logging
import math
import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from riverlens.ais.logs import Logs
from riverlens.core.clock import iso, parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Heard
from riverlens.core.sized import read_at_most
from riverlens.core.tables import Row, read_rows
from riverlens.ptz.head import Position
from riverlens.video.files import VideoFile

log = logging.getLogger(__name__)

MANIFEST, VIDEO, SITE_FILE = "recording.json", "global.mkv", "site.toml"
LOCAL_VIDEO, POSITIONS, MEMORY = "local.mkv", "ptz.csv", "calibration.json"
_MOST_JSON_BYTES = 50_000_000
FORMAT = 1
FVESSEL_CAMERA = "camera_para.txt"
_FVESSEL_ZONE = timezone(timedelta(hours=8))
_UNDATED_START = "2000-01-01 00:00:00"
"""Midnight, so that a time of day is a position in the video; and fixed, so that replays repeat."""
_PICTURE_SIZES = ((1280, 720), (1920, 1080), (2560, 1440), (3840, 2160))
_POSITION_COLUMNS = ("time", *Position._fields)
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)")
_FARTHEST_POSITION = 2.0
"""ONVIF's positions end at 1, which a head may overshoot. A number that has lost its decimal point is far beyond."""


@dataclass(frozen=True)
class LocalRecording:
    video: VideoFile
    """Its frames' times have gaps where the stream broke off or the head was borrowed."""
    start: float
    positions: list[tuple[float, Position]]
    """In order of time. Empty if the head reported none."""


@dataclass(frozen=True)
class Recording:
    video: VideoFile
    ais: list[Path]
    start: float
    local: LocalRecording | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    """Both cameras' calibration when the recording began, by its keys in the store."""
    is_dated: bool = True
    """False if `start` is a placeholder, for a video that has no date and no AIS."""

    @classmethod
    def of_files(
        cls, video: Path, ais: list[Path], start: str | None, zone: tzinfo, fps: float | None = None
    ) -> "Recording":
        file = VideoFile(video, fps)
        start_time = parse_time(start, zone) if start else file.find_start(zone)
        if start_time is not None:
            return cls(file, ais, start_time)
        if ais:
            raise create_undated_error(video, "matching it with AIS")
        log.warning("%s has no date, so its times count from %s. --start gives the true ones.", video, _UNDATED_START)
        return cls(file, ais, parse_time(_UNDATED_START, zone), is_dated=False)

    @classmethod
    def given(
        cls,
        folder: Path | None,
        video: Path | None,
        ais: list[Path] | None,
        start: str | None,
        zone: tzinfo,
        fps: float | None = None,
    ) -> "Recording":
        """As the command line gives one."""
        if folder and fps is not None:
            raise RiverlensError("--fps applies only to --video. Leave it out for a recording's directory.")
        if folder and not (video or ais):
            return cls.in_folder(folder, start, zone)
        if video and not folder:
            return cls.of_files(video, ais or [], start, zone, fps)
        raise RiverlensError("Give either a recording's folder, or --video with --ais.")

    def heard(self, zone: tzinfo, least_s: float = 0.0) -> list[Heard]:
        end = self.start + max(self.video.duration_s, least_s)
        return Logs(self.ais, zone).around(self.start, end) if self.ais else []

    @classmethod
    def in_folder(cls, folder: Path, start: str | None, zone: tzinfo) -> "Recording":
        """A folder that `riverlens record` wrote, or an FVessel clip's."""
        if (folder / FVESSEL_CAMERA).exists() and (videos := sorted([*folder.glob("*.mp4"), *folder.glob("*.avi")])):
            return cls.of_files(videos[0], [folder / "ais"], start, _FVESSEL_ZONE)
        try:
            manifest = _read_json(folder / MANIFEST)
            if manifest["format"] > FORMAT:
                raise RiverlensError(f"{folder} was recorded by a newer riverlens. Upgrade riverlens.")
            began = manifest["start"]
        except (OSError, ValueError, KeyError, TypeError):
            raise RiverlensError(
                f"{folder} is not a recording. Give a folder from `riverlens record`, or an FVessel clip's."
            ) from None
        logs = [path for path in sorted(folder.glob("*.nmea")) if path.stat().st_size]
        recording = cls.of_files(folder / VIDEO, logs, start or str(began), zone)
        local = None
        if local_began := manifest.get("local_start"):
            # Another start moves both cameras and the head alike.
            shift_s = recording.start - _stated_time(folder, began, zone)
            local = _local(folder, _stated_time(folder, local_began, zone), shift_s)
        return replace(recording, local=local, memory=_memory(folder / MEMORY))


def create_undated_error(video: Path, purpose: str) -> RiverlensError:
    return RiverlensError(
        f"{video} has no date in its name or header, which {purpose} needs. "
        "Add --start, such as --start 2022-06-04T12:05:12+08:00."
    )


def _stated_time(folder: Path, value: object, zone: tzinfo) -> float:
    try:
        return parse_time(str(value), zone)
    except RiverlensError as error:
        raise RiverlensError(f"{folder / MANIFEST}: {error}") from None


def _local(folder: Path, start: float, shift_s: float) -> LocalRecording | None:
    if not (path := folder / LOCAL_VIDEO).exists():
        log.warning("%s is missing, so the local camera is left out.", path)
        return None
    try:
        video = VideoFile(path)
    except RiverlensError as error:
        raise RiverlensError(f"{error} Without that file, the rest can be replayed.") from None
    rows = read_rows(folder / POSITIONS, _POSITION_COLUMNS) if (folder / POSITIONS).exists() else ()
    return LocalRecording(video, start + shift_s, sorted((_time(row) + shift_s, _position(row)) for row in rows))


def _time(row: Row) -> float:
    """A spreadsheet that takes the text for a date drops its zone and its fraction of a second."""
    text = row.cells["time"].strip()
    with suppress(RiverlensError):
        if _ZONED_TIME.fullmatch(text):
            return parse_time(text)
    raise row.error(f"time is {text!r}. Keep that column as text, such as 2026-06-01T08:00:00.250Z")


def _position(row: Row) -> Position:
    position = Position(*map(row.number, Position._fields))
    if max(map(abs, position)) > _FARTHEST_POSITION:
        raise row.error("pan, tilt or zoom is beyond 1. Write them with a decimal point, such as 0.25")
    return position


def _read_json(path: Path) -> Any:
    return from_json(read_at_most(path, _MOST_JSON_BYTES, "a recording's notes").removeprefix(BOM_UTF8))


def _memory(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with suppress(ValueError):
        if isinstance(memory := _read_json(path), dict):
            return memory
    raise damaged_memory(path)


def damaged_memory(path: Path) -> RiverlensError:
    return RiverlensError(f"{path} is damaged. Copy it again, or remove it to replay without the calibration.")


def claim_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise RiverlensError(f"{folder} is not empty. Give a new folder, so that nothing is overwritten.")


def write_manifest(folder: Path, start: float, local_start: float | None = None) -> None:
    local = {} if local_start is None else {"local_start": iso(local_start)}
    (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, "start": iso(start)} | local) + "\n")


def note_position(folder: Path, time: float, position: Position) -> None:
    if not all(abs(value) <= _FARTHEST_POSITION for value in position):
        raise RiverlensError("the head's positions are not in ONVIF's generic spaces")
    with (folder / POSITIONS).open("a", encoding="ascii") as file:
        if not file.tell():
            print(*_POSITION_COLUMNS, sep=",", file=file)
        print(iso(time), *(f"{value:.6f}" for value in position), sep=",", file=file)


def stamped(time: float, line: str) -> str:
    """A line of a recording's AIS log."""
    return f"{iso(time)} {line}\n"


def _fvessel_values(folder: Path) -> list[float]:
    path = folder / FVESSEL_CAMERA
    try:
        if len(values := list(map(float, _read_json(path)))) == 11:
            return values
    except (ValueError, TypeError):
        pass
    raise RiverlensError(f"{path} is not FVessel's camera file, a bracketed list of eleven numbers.")


def fvessel_size(folder: Path) -> tuple[int, int]:
    """Of the original video, in whose pixels the camera file and the true boxes are. Neither states it."""
    hfov, _, focal_x = _fvessel_values(folder)[5:8]
    return min(_PICTURE_SIZES, key=lambda size: abs(size[0] - 2 * focal_x * math.tan(math.radians(hfov / 2))))


def fvessel_camera(folder: Path) -> dict[str, Any]:
    """The [global_camera] keys for an FVessel clip."""
    longitude, latitude, heading, pitch, height_m, _, _, focal_x, focal_y, centre_x, centre_y = _fvessel_values(folder)
    width, height = fvessel_size(folder)
    return {
        "latitude": round(latitude, 7),
        "longitude": round(longitude, 7),
        "height_m": height_m,
        "heading_deg": heading,
        "pitch_deg": pitch,
        "hfov_deg": round(2 * math.degrees(math.atan(width / 2 / focal_x)), 2),
        "vfov_deg": round(2 * math.degrees(math.atan(height / 2 / focal_y)), 2),
        "principal_point": [round(centre_x / width, 4), round(centre_y / height, 4)],
    }
