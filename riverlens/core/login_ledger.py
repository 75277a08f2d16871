"""The logins that one host has refused, in a file that all of a user's riverlens processes share."""

import fcntl
import hashlib
import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from riverlens.core.errors import RiverlensError

log = logging.getLogger(__name__)

_TURN_S = 30.0
"""Longer than any one login takes to time out."""
_MARK_BYTES = 2
"""Tells a changed password from the last one, yet one password in 65,536 fits a mark, so it names none."""

_unsaved: dict[Path, bytes] = {}
_turns: dict[Path, threading.Lock] = {}


class RefusedLogin(BaseModel):
    time: FiniteFloat
    wait_s: FiniteFloat
    locked: bool


class Door(BaseModel):
    """One scheme and port of a host."""

    failures: int = 0
    """How many the camera may still be counting."""
    refused: dict[str, RefusedLogin] = {}
    """By mark, oldest first."""


class Ledger(BaseModel):
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    last_failure: FiniteFloat = 0.0
    doors: dict[str, dict[int, Door]] = {}
    """By scheme and port."""

    def mark(self, login: tuple[str, str]) -> str:
        return _mark(self.salt, login)


class LedgerFile:
    """Falls back to this process's memory where the file cannot be written."""

    def __init__(self, host: str) -> None:
        self.path = get_state_directory() / f"logins-{quote(host, safe='')[:200]}.json"

    @property
    def in_memory(self) -> bool:
        return self.path in _unsaved

    def read(self) -> Ledger:
        """Empty if the file is missing or damaged."""
        with suppress(OSError, ValidationError):
            return Ledger.model_validate_json(_unsaved.get(self.path) or self.path.read_bytes())
        return Ledger()

    def write(self, ledger: Ledger) -> None:
        """During a turn. It writes in place, because the file is also the lock."""
        text = ledger.model_dump_json().encode()
        try:
            with self._open() as file:
                file.write(text)
                file.truncate()
                os.fsync(file.fileno())
            _unsaved.pop(self.path, None)
        except OSError as error:
            if not self.in_memory:
                log.warning(
                    "%s: %s. A restart will forget refused logins. Set XDG_STATE_HOME to a folder that can be written.",
                    self.path,
                    error.strerror,
                )
            _unsaved[self.path] = text

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other threads and processes waiting."""
        with _turns.setdefault(self.path, threading.Lock()), ExitStack() as stack:
            with suppress(OSError):
                self._lock(stack.enter_context(self._open()))
            yield

    def _open(self) -> BinaryIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")

    def _lock(self, file: BinaryIO) -> None:
        deadline = time.monotonic() + _TURN_S
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
        raise RiverlensError(f"Another riverlens command is stuck in a login and holds {self.path}. End it.")


def get_state_directory() -> Path:
    if (named := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():
        return named / "riverlens"
    try:
        return Path.home() / ".local/state/riverlens"
    except RuntimeError:  # a container's user may have no home
        return Path(os.devnull) / "riverlens"


@lru_cache(maxsize=32)
def _mark(salt: str, login: tuple[str, str]) -> str:
    return hashlib.scrypt(ascii(login).encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=_MARK_BYTES).hex()
