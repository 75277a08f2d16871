"""ONVIF requests to one camera: its login, its clock and its silences."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from lxml.builder import ElementMaker
from requests.adapters import HTTPAdapter
from requests.auth import HTTPDigestAuth
from requests.utils import parse_dict_header
from zeep import Client, Settings, Transport
from zeep.exceptions import Error, Fault
from zeep.loader import parse_xml
from zeep.wsdl import Document
from zeep.wsdl.utils import etree_to_string
from zeep.wsse.username import UsernameToken

from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.core.login_guard import LoginGuard, Refusal
from riverlens.core.tls import TrustStore

TIMEOUT_S = 4.0
MENU = "Configuration > Network > Advanced Settings > Integration Protocol"
_CLOCK_STEP_S = 2.0
"""Two readings of a steady clock, each in whole seconds, differ by less."""
_BINDINGS = {
    "devicemgmt": "{http://www.onvif.org/ver10/device/wsdl}DeviceBinding",
    "media": "{http://www.onvif.org/ver10/media/wsdl}MediaBinding",
    "ptz": "{http://www.onvif.org/ver20/ptz/wsdl}PTZBinding",
}
_SOAP_NAMESPACE = "http://www.w3.org/2003/05/soap-envelope"
_LENIENT = Settings(strict=False)
_LOGIN_FAULT = re.compile(
    r"authori[sz]|authentic|security|user ?name|password|login|credential|access ?denied|\blocked", re.IGNORECASE
)
"""Wide, because a refusal that is taken for another fault is tried again within seconds."""


class FaultError(RiverlensError):
    """The camera understood a request and turned it down, for a reason other than the login."""

    def __init__(self, message: str, codes: list[str]) -> None:
        super().__init__(message)
        self.codes = codes


class UnreachableError(RiverlensError):
    def __init__(self, host: str) -> None:
        super().__init__(f"{host} does not answer. Check local_camera.onvif, the network and the camera's power.")


class Session:
    """Logs in when the camera first asks, in one request, so that a wrong password is one failed login."""

    def __init__(self, url: str, login: tuple[str, str], trust_store: TrustStore) -> None:
        address = urlsplit(url)
        self.host = address.netloc.rpartition("@")[2]
        self._origin = f"{address.scheme}://{self.host}"
        fix = (
            "Give an ONVIF user's name and password in [local_camera]. "
            f"A Hikvision keeps them apart from its web users: add one, as Operator, under {MENU}."
        )
        self._guard = LoginGuard(self._origin, login, fix)
        self._guard.check()
        self._wire = _Wire(self.host, login)
        if address.scheme == "https":
            self._wire.configure_tls(self._origin, trust_store)
        self._logged_in = False
        self.device = self.service("devicemgmt", address.path.strip("/") or "onvif/device_service")
        self._read_clock()

    @property
    def skew_s(self) -> float:
        return self._wire.skew_s

    def service(self, name: str, path: str) -> Any:
        client = Client(_wsdl(name), transport=self._wire, settings=_LENIENT)
        return client.create_service(_BINDINGS[name], f"{self._origin}/{path.lstrip('/')}")

    def post_operation(self, namespace: str, path: str, name: str, **arguments: str) -> Any:
        """Send an operation that has no WSDL here, and return its response element. Use it only within `call`."""
        soap, service = ElementMaker(namespace=_SOAP_NAMESPACE), ElementMaker(namespace=namespace)
        envelope = soap.Envelope(soap.Body(service(name, *(service(key, value) for key, value in arguments.items()))))
        headers = {"Content-Type": f'application/soap+xml; charset=utf-8; action="{namespace}/{name}"'}
        response = self._wire.post_xml(f"{self._origin}/{path.lstrip('/')}", envelope, headers)
        document = parse_xml(response.content, self._wire, settings=_LENIENT)
        if (element := document.find(f"{{*}}Body/{{*}}{name}Response")) is None:
            _wsdl("devicemgmt").bindings[_BINDINGS["devicemgmt"]].process_error(document, None)
        return element

    def call(self, operation: Callable[..., Any], **arguments: Any) -> Any:
        request = partial(operation, **arguments)
        try:
            try:
                return self._as_user(request) if self._logged_in else self._as_stranger(request)
            except Refusal as refusal:
                raise self._guard.refused(refusal) from None
        except FaultError:
            raise
        except RiverlensError:
            self._logged_in = False  # it may be restarting, and come back with another clock and other nonces
            raise

    def probe_operation(self, operation: Callable[..., Any], **arguments: Any) -> Any:
        """Call an operation that older firmware may not know, after one that succeeded.

        Some firmware answers an unknown operation as it does a wrong password, so no failed login is recorded.
        """
        request = partial(operation, **arguments)
        try:
            return self._as_user(request) if self._logged_in else self._send(request, signed=False)
        except Refusal:
            raise FaultError(f"{self.host} denied access to an optional operation.", []) from None

    def _as_stranger(self, request: Callable[[], Any]) -> Any:
        """The answer to a request with no login shows which kind the camera wants, and fails none."""
        with suppress(Refusal):
            return self._send(request, signed=False)
        self._wire.sends_token = self._read_clock() or not self._wire.challenge
        with self._guard.attempt():
            reply = self._send(request, signed=True)
        self._logged_in = True
        return reply

    def _as_user(self, request: Callable[[], Any]) -> Any:
        skew_s, challenge = self.skew_s, self._wire.challenge
        try:
            return self._send(request, signed=True)
        except Refusal as first:
            refusal = first
        # A reset clock and a worn-out nonce look like a wrong password, and a good login undoes their one failure.
        if not refusal.locked:
            with suppress(RiverlensError):
                self._read_clock()
            if abs(self.skew_s - skew_s) > _CLOCK_STEP_S or self._wire.challenge != challenge:
                try:
                    return self._send(request, signed=True)
                except Refusal as second:
                    refusal = Refusal(second.locked, failures=2)
        raise refusal

    def _read_clock(self) -> bool:
        """False if it had to be taken from the HTTP date, as with firmware that wants a login even for the time."""
        with suppress(Refusal, FaultError, AttributeError, TypeError, ValueError, OverflowError):
            utc = self._send(self.device.GetSystemDateAndTime, signed=False).UTCDateTime
            day, time = utc.Date, utc.Time
            self._set_clock(datetime(day.Year, day.Month, day.Day, time.Hour, time.Minute, time.Second, tzinfo=UTC))
            return True
        with suppress(ValueError, OverflowError):
            self._set_clock(parsedate_to_datetime(self._wire.date).replace(tzinfo=UTC))
        return False

    def _set_clock(self, moment: datetime) -> None:
        self._wire.skew_s = moment.timestamp() + 0.5 - now()  # the middle of the second that it names

    def _send(self, request: Callable[[], Any], signed: bool) -> Any:
        self._wire.signed = signed
        try:
            return request()
        except (Error, AttributeError, LookupError, TypeError, ValueError) as error:  # all zeep's, on an odd reply
            raise self._meaning(error) from None

    def _meaning(self, error: Any) -> Exception:
        if not (isinstance(error, Fault) and error.code):  # zeep makes a fault with no code of an error page
            return RiverlensError(
                f"{self.host} does not speak ONVIF. Check local_camera.onvif; "
                f"on a Hikvision, enable ONVIF and add an ONVIF user under {MENU}."
            )
        codes = [code.localname for code in error.subcodes or ()]
        reason = " ".join(str(error.message).split()).rstrip(".")
        if _LOGIN_FAULT.search(f"{reason} {error.code} {codes}"):
            return Refusal(locked="is locked" in reason)
        return FaultError(f"{self.host} turned down a request: {reason}. Check the ONVIF user under {MENU}.", codes)


class _Wire(Transport):  # type: ignore[misc]
    """Signs and posts zeep's envelopes."""

    def __init__(self, host: str, login: tuple[str, str]) -> None:
        super().__init__()
        self.session.trust_env = False  # a proxy is no way to the camera
        self.signed, self.sends_token, self.skew_s = False, True, 0.0
        self.challenge: dict[str, Any] = {}
        self.date = ""
        self._host, self._login, self._digest = host, login, HTTPDigestAuth(*login)

    def configure_tls(self, origin: str, trust_store: TrustStore) -> None:
        """Verify the camera's certificate, and apply the same rule to every later connection."""
        try:
            fingerprint = trust_store.verify_server(origin)
        except OSError:
            raise UnreachableError(self._host) from None
        adapter = HTTPAdapter()
        if fingerprint:
            self.session.verify = False  # the fingerprint replaces the chain, the host name and the dates
            adapter.init_poolmanager(1, 1, assert_fingerprint=fingerprint)
        else:
            adapter.init_poolmanager(1, 1, ssl_context=trust_store.create_context())
            adapter.cert_verify = lambda *_: None  # type: ignore[method-assign]  # it would add certifi's authorities
        self.session.mount("https://", adapter)

    def post_xml(self, address: str, envelope: Any, headers: dict[str, Any]) -> requests.Response:
        """Sends a second time if the first hangs or is cut off. Every request of ours is safe to repeat."""
        try:
            with suppress(requests.RequestException):
                return self._post(address, envelope, headers)
            return self._post(address, envelope, headers)
        except requests.exceptions.SSLError:
            raise RiverlensError(
                f"The TLS connection to {self._host} failed. If its certificate has changed, run `riverlens check`."
            ) from None
        except requests.RequestException:
            raise UnreachableError(self._host) from None

    def _post(self, address: str, envelope: Any, headers: dict[str, Any]) -> requests.Response:
        if self.signed and self.sends_token:
            envelope = deepcopy(envelope)
            created = datetime.fromtimestamp(now() + self.skew_s, UTC)
            UsernameToken(*self._login, use_digest=True, created=created, zulu_timestamp=True).apply(envelope, {})
        if self.signed and self.challenge:
            headers = headers | {"Authorization": self._authorization(address)}
        response: requests.Response = self.session.post(
            address, etree_to_string(envelope), headers=headers, timeout=TIMEOUT_S, allow_redirects=False
        )
        self.date = response.headers.get("Date", "")
        for offer in response.raw.headers.getlist("WWW-Authenticate"):
            kind, _, terms = offer.partition(" ")
            if kind.lower() == "digest" and {"realm", "nonce"} <= (challenge := parse_dict_header(terms)).keys():
                self.challenge = challenge
                break
        if response.is_redirect:
            raise RiverlensError(
                f"{self._host} redirects to another address, which is not followed. "
                "Give the camera's own address, scheme and port as local_camera.onvif."
            )
        if response.status_code in (401, 403) or (response.status_code == 200 and not response.content.strip()):
            raise Refusal(locked=b"is locked" in response.content)
        return response

    def _authorization(self, address: str) -> bytes:
        """Only requests' arithmetic is used: its handler would send a refused login a second time by itself."""
        self._digest.init_per_thread_state()
        self._digest._thread_local.chal = self.challenge  # type: ignore[attr-defined]
        return (self._digest.build_digest_header("POST", address) or "").encode()


def get_field(reply: Any, *names: str) -> Any:
    """Return the nested field of a parsed reply, or None where any level is missing."""
    for name in names:
        reply = getattr(reply, name, None)
    return reply


def parse_schema_element(element: Any, type_name: str) -> Any:
    """Parse an XML element, or None, as that type of ONVIF's common schema."""
    schema = _wsdl("ptz").types
    schema_type = schema.get_type(f"{{http://www.onvif.org/ver10/schema}}{type_name}")
    return None if element is None else schema_type.parse_xmlelement(element, schema)


@cache
def _wsdl(name: str) -> Any:
    """onvif-zeep's copy, parsed once. The package is not imported, because that sets up the process's logging."""
    package = find_spec("onvif")
    assert package and package.origin
    return Document(str(Path(package.origin).parents[1] / "wsdl" / f"{name}.wsdl"), Transport(), settings=_LENIENT)
