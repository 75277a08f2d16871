"""The simulated camera's login: the WS token, HTTP digest and the lockout."""

import base64
import dataclasses
import hashlib
import math
import secrets
from collections.abc import Callable
from urllib.request import parse_http_list, parse_keqv_list

from riverlens.core.clock import parse_time
from riverlens.core.errors import RiverlensError
from riverlens.sim.firmware import Firmware
from riverlens.sim.onvif_soap import Reply, Request, fault, page

USERNAME, PASSWORD = "riverlens", "simulated"
_REALM = "IP Camera"
_TOKEN_LIFE_S = 5.0
_FAILURES_TO_LOCK, _LOCK_S = 5, 1800.0
_FORGET_S = 12 * 3600.0
"""Without a failure. No source gives it, so it is harsh."""


class Lockout:
    """Failures are forgotten only on a good login or after a long quiet, and a try during a lock renews it."""

    def __init__(self, clock: Callable[[], float], enabled: bool = True) -> None:
        self.refusals, self.locks, self.most_failures = 0, 0, 0
        self._clock, self._enabled = clock, enabled
        self._failures, self._failed = 0, -math.inf

    @property
    def locked(self) -> bool:
        return self._enabled and self._failures >= _FAILURES_TO_LOCK and self._clock() < self._failed + _LOCK_S

    def admits(self, right: bool) -> bool:
        was_locked = self.locked
        if self._clock() >= self._failed + _FORGET_S:
            self.clear()
        if right and not was_locked:
            self.clear()
            return True
        self._failures, self._failed = self._failures + 1, self._clock()
        self.refusals += 1
        self.locks += self.locked and not was_locked
        self.most_failures = max(self.most_failures, self._failures)
        return False

    def clear(self) -> None:
        self._failures = 0


class Doorkeeper:
    """A request with no login is turned away but not counted, since every digest login starts with one."""

    def __init__(self, firmware: Firmware, clock: Callable[[], float]) -> None:
        self.users = {USERNAME: PASSWORD}
        self.lockout = Lockout(clock, firmware.lockout)
        self._firmware = firmware
        self._nonces: dict[str, int] = {}

    def restart(self) -> None:
        self._nonces.clear()
        self.lockout.clear()

    def refusal(self, request: Request, camera_time: float) -> Reply | None:
        """None lets it in. Where both kinds of login are sent and known, both must be right."""
        login, has_token = self._firmware.login, request.envelope.find(".//{*}UsernameToken") is not None
        verdicts = []
        if request.authorization and login != "token":
            terms = _digest_terms(request.authorization)
            verdicts.append(self._digest_is_right(terms, request))
            if verdicts[0]:
                self._nonces[terms["nonce"]] += 1
                if self._nonces[terms["nonce"]] > (self._firmware.nonce_uses or math.inf):
                    return self._challenge(stale=True)
        if has_token and login != "digest":
            verdicts.append(self._token_is_right(request, camera_time))
        if not (verdicts or has_token):
            return self._no() if login == "token" else self._challenge()
        was_locked = self.lockout.locked
        if self.lockout.admits(bool(verdicts) and all(verdicts)):
            return None
        if was_locked and self._firmware.refusal == "fault":
            return fault("NotAuthorized", "The device is locked after too many wrong passwords. Try in 30 minutes")
        if login == "token":
            return self._no()
        challenge = self._challenge()
        return dataclasses.replace(self._no(), headers=challenge.headers) if verdicts else challenge

    def _no(self) -> Reply:
        return {
            "fault": fault("NotAuthorized", "The sender is not authorized"),
            "html": page(401, "Access Error: 401 -- Unauthorized"),
            "empty": Reply(200, ""),
        }[self._firmware.refusal]

    def _challenge(self, stale: bool = False) -> Reply:
        self._nonces[nonce := secrets.token_hex(16)] = 0
        offer = f'Digest qop="auth", realm="{_REALM}", nonce="{nonce}", stale="{str(stale).upper()}"'
        return dataclasses.replace(page(401, "Access Error: 401 -- Unauthorized"), headers={"WWW-Authenticate": offer})

    def _digest_is_right(self, terms: dict[str, str], request: Request) -> bool:
        name = terms.get("username", "")
        if name not in self.users or terms.get("nonce") not in self._nonces:
            return False
        middle = (terms.get(term, "") for term in ("nonce", "nc", "cnonce", "qop"))
        return terms.get("response") == _md5(_md5(name, _REALM, self.users[name]), *middle, _md5("POST", request.path))

    def _token_is_right(self, request: Request, camera_time: float) -> bool:
        name, digest, nonce, created = (
            request.envelope.findtext(f".//{{*}}UsernameToken/{{*}}{tag}", "")
            for tag in ("Username", "Password", "Nonce", "Created")
        )
        try:
            expected = hashlib.sha1(base64.b64decode(nonce) + (created + self.users[name]).encode()).digest()
            return (
                base64.b64decode(digest) == expected
                and (created.endswith("Z") or not self._firmware.refuses_utc_offset)
                and abs(parse_time(created) - camera_time) < _TOKEN_LIFE_S
            )
        except (KeyError, ValueError, RiverlensError):
            return False


def _digest_terms(header: str) -> dict[str, str]:
    try:
        return parse_keqv_list(parse_http_list(header.encode("latin-1").decode().removeprefix("Digest ")))
    except (ValueError, IndexError):
        return {}


def _md5(*parts: str) -> str:
    return hashlib.md5(":".join(parts).encode()).hexdigest()
