"""Decides which logins reach a camera, since five failed ones lock a Hikvision for 30 minutes."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from pathlib import Path
from urllib.parse import urlsplit

from riverlens.core.clock import local, now
from riverlens.core.errors import LoginRefusedError
from riverlens.core.login_ledger import Door, Ledger, LedgerFile, RefusedLogin
from riverlens.core.urls import port_of, redacted

FORGET_S = 12 * 3600.0
"""How long without a failure a camera is taken to need to forget them. No source says, so it is long."""
SECOND_TRY_S = 120.0
"""Time for a camera to finish starting, or for someone to add the user."""
LOCKED_S = 1860.0
"""A lock's 30 minutes and a margin. A try before then can renew it."""
_CAMERA_FAILURES = 4
"""One short of the lock."""
_DOOR_FAILURES = 3
"""Leaves a try for every other port of the host, which may be another camera's."""
_UNASKED_FAILURES = 2
"""Tries that nobody asked for stop here, and leave the rest to a person."""
_REMEMBERED_LOGINS = 16
"""For each port. It keeps the file small."""

_accepted: set[tuple[Path, tuple[str, str]]] = set()
"""The logins that worked in this process. Nothing about them is written down."""


class Refusal(Exception):
    """The camera's no, which the guard turns into a `LoginRefusedError`."""

    def __init__(self, locked: bool = False, failures: int = 1) -> None:
        self.locked, self.failures = locked, failures


class LoginGuard:
    def __init__(self, url: str, login: tuple[str, str], fix: str) -> None:
        """`fix` tells the user what to correct."""
        parts = urlsplit(url)
        self._name, self._login, self._fix = redacted(url), login, fix
        self._scheme, self._port = parts.scheme, port_of(url)
        self._file = LedgerFile(parts.hostname or "")
        self._request = self._file.path.with_suffix(f".{self._port}.retry")
        """A person makes this file to ask for a try, which a service that is restarted in a loop does not."""

    def check(self) -> None:
        """Raises `LoginRefusedError` if the login must wait."""
        if self._file.read().doors:
            with self._file.turn():
                self._admit(self._ledger())

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Around one login, which raises `Refusal` if it is refused. Any other error leaves the count as it was."""
        with self._file.turn():
            self._admit(ledger := self._ledger())
            try:
                yield
            except Refusal as refusal:
                raise self._record(ledger, refusal) from None
            _accepted.add((self._request, self._login))
            self._drop_request()
            door = self._door(ledger)
            if door.refused:
                door.refused.pop(ledger.mark(self._login), None)
                door.failures = 0
                self._file.write(ledger)

    def refused(self, refusal: Refusal) -> LoginRefusedError:
        """Records that a login which was in use has stopped working."""
        with self._file.turn():
            return self._record(self._ledger(), refusal)

    def _ledger(self) -> Ledger:
        ledger, time = self._file.read(), now()
        doors = [door for ports in ledger.doors.values() for door in ports.values()]
        if ledger.last_failure > time:  # our clock was set back, so the waits start again
            ledger.last_failure = time
            for refused in (refused for door in doors for refused in door.refused.values()):
                refused.time = min(refused.time, time)
            self._file.write(ledger)
        if time >= ledger.last_failure + FORGET_S:
            for door in doors:
                door.failures = 0
        return ledger

    def _door(self, ledger: Ledger) -> Door:
        return ledger.doors.setdefault(self._scheme, {}).setdefault(self._port, Door())

    def _refused_before(self, ledger: Ledger) -> RefusedLogin | None:
        refused = self._door(ledger).refused
        return refused.get(ledger.mark(self._login)) if refused else None

    def _failures(self, ledger: Ledger) -> int:
        """The most that this camera can have counted. It has one port for each scheme, but which is not known."""
        others = [ports.values() for scheme, ports in ledger.doors.items() if scheme != self._scheme]
        return self._door(ledger).failures + sum(max((door.failures for door in doors), default=0) for doors in others)

    def _spent(self, ledger: Ledger) -> bool:
        return self._failures(ledger) >= _CAMERA_FAILURES or (
            self._door(ledger).failures >= _DOOR_FAILURES and (self._request, self._login) not in _accepted
        )

    def _next_try(self, ledger: Ledger) -> float:
        forgotten = ledger.last_failure + FORGET_S
        if self._spent(ledger):
            return forgotten
        if (refused := self._refused_before(ledger)) is None or self._requested():
            return now()
        due = refused.time + refused.wait_s
        return due if self._failures(ledger) < _UNASKED_FAILURES else max(due, forgotten)

    def _admit(self, ledger: Ledger) -> None:
        if self._next_try(ledger) > now():
            raise self._error(ledger)

    def _record(self, ledger: Ledger, refusal: Refusal) -> LoginRefusedError:
        door, mark = self._door(ledger), ledger.mark(self._login)
        wait_s = FORGET_S if door.refused.pop(mark, None) else LOCKED_S if refusal.locked else SECOND_TRY_S
        ledger.last_failure = now()
        door.failures += refusal.failures
        door.refused[mark] = RefusedLogin(time=ledger.last_failure, wait_s=wait_s, locked=refusal.locked)
        door.refused = dict(list(door.refused.items())[-_REMEMBERED_LOGINS:])
        _accepted.discard((self._request, self._login))
        self._file.write(ledger)
        self._drop_request()
        return self._error(ledger)

    def _requested(self) -> bool:
        with suppress(OSError):
            return self._request.exists()
        return False

    def _drop_request(self) -> None:
        with suppress(OSError):
            self._request.unlink()

    def _error(self, ledger: Ledger) -> LoginRefusedError:
        refused, hours = self._refused_before(ledger), f"{FORGET_S / 3600:.0f} hours"
        if refused and refused.locked:
            cause = f"{self._name} is locked after failed logins. Correct or stop whatever else logs in from here."
        else:
            cause = f"{self._name} refused {'the login' if refused else 'earlier logins'}. {self._fix}"
        if self._spent(ledger):
            step = "riverlens" if self._file.in_memory else f"delete {self._file.path}"
            rule = (
                f"More tries could lock the camera, so they wait {hours}. "
                f"To try sooner, restart the camera, which clears its count, and then {step}."
            )
        else:
            step = "restart riverlens" if self._file.in_memory else f"run `touch {shlex.quote(str(self._request))}`"
            rule = (
                f"A changed login is tried at once, and this one within {hours}, so as not to lock the camera. "
                f"If you have corrected the camera itself, {step}."
            )
        next_try = self._next_try(ledger)
        return LoginRefusedError(f"{cause} {rule}", next_try, f"Next try: {local(next_try, UTC)} UTC.")
