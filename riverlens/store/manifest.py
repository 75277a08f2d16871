"""The list of a backup's files. It is written last, so a backup is whole just if it has one."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, ValidationError

from riverlens.core.errors import RiverlensError
from riverlens.core.events import Value
from riverlens.store.files import FILE_NAME, FRAMES, IMAGES, MODELS

MANIFEST = "backup.json"


def _in_the_backup(name: str) -> str:
    if ".." in name.split("/") or not name.startswith((FILE_NAME, f"{IMAGES}/", f"{FRAMES}/", f"{MODELS}/")):
        raise ValueError(f"{name!r} is no file of a store")
    return name


_Name = Annotated[str, AfterValidator(_in_the_backup)]


class Copy(NamedTuple):
    kept_as: _Name
    """A file that can change has a new name for each content, so the last backup is whole until the next one is."""
    size: int
    sha256: str


class Manifest(Value):
    format: Literal[1] = 1
    station: str
    origin: str
    """The id that the store was made with."""
    last_event: str | None
    """The id of the passages' last. Only a store that has it may replace this backup."""
    time: str
    passages: int
    files: dict[_Name, Copy]
    """By their names in the data folder."""


def read_manifest(folder: Path) -> Manifest | None:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        if FILE_NAME in manifest.files:
            return manifest
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError:
        pass
    raise RiverlensError(
        f"{folder / MANIFEST} is damaged, or from a newer riverlens. Use another folder, or upgrade riverlens."
    )


def digest(path: Path) -> str | None:
    """Of what the disk has, as far as it is not the cache's. None if it cannot be read."""
    try:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
