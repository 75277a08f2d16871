"""Connects to a broker: its TLS, the login, and the cause and fix of each failure."""

import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import Properties

from riverlens.core.clock import iso, now
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Mqtt
from riverlens.core.urls import login_of

POLL_S = 0.05
_LOGIN_REFUSALS = ("Bad user name or password", "Not authorized", "Banned")
_NOT_YET_VALID, _EXPIRED, _OTHER_HOST, _OTHER_ADDRESS = 9, 10, 62, 64
"""OpenSSL's verdicts on a certificate."""
_ADDRESS_FIX = "Check that the broker runs, and mqtt.url: mqtt:// is plain (port 1883), mqtts:// has TLS (port 8883)."


class BrokerError(RiverlensError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause, self.fix = cause, fix


class UnreachableError(BrokerError):
    """Nothing answered."""


class UnsupportedProtocolError(BrokerError):
    """The broker's CONNACK says that it does not support this version of MQTT."""


class ConnackRefusedError(BrokerError):
    """The broker understood the CONNECT packet, sent in `protocol`, and refused it, as with "Server busy"."""

    def __init__(self, cause: str, fix: str, protocol: MQTTProtocolVersion) -> None:
        super().__init__(cause, fix)
        self.protocol = protocol


class NoReplyError(BrokerError):
    """No CONNACK came: the uplink is dead, the broker is overloaded, or it cannot parse MQTT 5, as amqtt cannot."""


class _Socket(ssl.SSLSocket):
    """paho leaves it open when the handshake fails."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def new_client(name: str, protocol: MQTTProtocolVersion = MQTTProtocolVersion.MQTTv5, **options: Any) -> Client:
    """Its owner calls `loop`, and makes a new one to reconnect."""
    return Client(CallbackAPIVersion.VERSION2, name, protocol=protocol, reconnect_on_failure=False, **options)


def log_in(client: Client, broker: Mqtt, keepalive_s: int, reply_s: float, **options: Any) -> Properties | None:
    """Returns the broker's terms, once it has accepted the client. `options` are those of `Client.connect`."""
    address, (username, password) = urlsplit(broker.url), login_of(broker.url)
    if username := broker.username or username:
        client.username_pw_set(username, broker.password.get_secret_value() or password)
    if context := tls_context(broker):
        client.tls_set_context(context)
    answers: list[Any] = []
    notes: list[str] = []
    client.on_connect = lambda _client, _data, _flags, reason, terms: answers.extend((reason, terms))
    client.on_log = lambda _client, _data, _level, note: notes.append(note)  # paho tells of a TLS alert only here
    client.connect_timeout = reply_s
    try:
        client.connect(address.hostname or "", address.port or (8883 if context else 1883), keepalive_s, **options)
    except ssl.SSLCertVerificationError as error:
        raise _distrust(error) from None
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
        raise _hung_up(broker, str(error)) from None
    except (OSError, UnicodeError) as error:
        raise UnreachableError(str(error), _ADDRESS_FIX) from None
    connected = await_reply(client, lambda: bool(answers), reply_s)
    client.on_log = None
    if answers and not answers[0].is_failure:
        return answers[1]
    hang_up(client)
    if not answers:
        raise NoReplyError("no MQTT reply", _ADDRESS_FIX) if connected else _hung_up(broker, " ".join(notes))
    if str(answers[0]) in _LOGIN_REFUSALS:
        fix = "Correct mqtt.username and password, or add that user to the broker."
        raise ConnackRefusedError(f"the broker refused the login ({answers[0]})", fix, client.protocol)
    cause = f"the broker refused the connection ({answers[0]})"
    if str(answers[0]) == "Unsupported protocol version":
        raise UnsupportedProtocolError(cause, "Use a broker that supports MQTT 5.")
    raise ConnackRefusedError(cause, "See the broker's log.", client.protocol)


def await_reply(client: Client, has_come: Callable[[], bool], timeout_s: float) -> bool:
    """Whether the connection still stands."""
    deadline = time.monotonic() + timeout_s
    while not has_come() and time.monotonic() < deadline:
        if client.loop(POLL_S) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            return False
    return True


def hang_up(client: Client) -> None:
    """Without a goodbye, so the broker sends any last will."""
    client._reset_sockets()  # paho would keep a pair of its own open until the garbage collector's rare full pass


def tls_context(broker: Mqtt) -> ssl.SSLContext | None:
    """None for `mqtt://`. The files are read at each call, so a renewed certificate needs no restart."""
    files = {"ca_file": broker.ca_file, "cert_file": broker.cert_file, "key_file": broker.key_file}
    given = {key: path for key, path in files.items() if path}
    if urlsplit(broker.url).scheme != "mqtts":
        if given:
            keys = " and ".join(f"mqtt.{key}" for key in given)
            raise BrokerError(f"mqtt:// has no TLS, but the site gives {keys}", "Write mqtt.url with mqtts://.")
        return None
    if broker.key_file and not broker.cert_file:
        raise BrokerError("mqtt.key_file is given without its certificate", "Add mqtt.cert_file.")
    for key, path in given.items():
        try:
            path.open("rb").close()
        except OSError as error:
            fix = f"Correct mqtt.{key}, or let the user that runs riverlens read the file."
            raise BrokerError(f"{path} cannot be read: {error.strerror}", fix) from None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except ssl.SSLError:
        raise BrokerError(f"{broker.ca_file} has no certificate", "mqtt.ca_file must be a PEM certificate.") from None
    # Python 3.13 turns this on, which refuses the authorities that the usual `openssl req -x509` makes.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.sslsocket_class = _Socket
    if broker.cert_file:
        _load_own(context, broker.cert_file, broker.key_file or broker.cert_file)
    return context


def _load_own(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    def refuse_passphrase() -> NoReturn:
        fix = f"Remove it with `openssl pkey -in {key} -out NEW`, and let only riverlens read the new file."
        raise BrokerError(f"{key} is encrypted with a passphrase, which nobody is there to type", fix)

    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError as error:
        fix = "Give a PEM certificate as mqtt.cert_file, and its PEM private key as mqtt.key_file."
        if error.reason == "KEY_VALUES_MISMATCH":
            raise BrokerError(f"{key} is not the key of {certificate}", fix) from None
        raise BrokerError(f"{certificate} and {key} are not a certificate and a private key", fix) from None


def _distrust(error: ssl.SSLCertVerificationError) -> BrokerError:
    cause = f"the broker's certificate is not trusted: {error.verify_message.rstrip('.')}"
    dated = f"{cause}, by this machine's clock, which says {iso(now())[:10]}"
    if error.verify_code == _NOT_YET_VALID:
        return BrokerError(dated, "Set the clock: see `timedatectl`.")
    if error.verify_code == _EXPIRED:
        return BrokerError(dated, "Renew the broker's certificate or its authority's, or correct the clock.")
    if error.verify_code in (_OTHER_HOST, _OTHER_ADDRESS):
        return BrokerError(cause, "Write the host in mqtt.url as the broker's certificate names it.")
    return BrokerError(cause, "Give the certificate of the authority that signed it as mqtt.ca_file.")


def _hung_up(broker: Mqtt, words: str) -> BrokerError:
    """A broker that wants a certificate sends an alert, which its reset of the connection may overtake."""
    if not broker.url.startswith("mqtts"):
        return NoReplyError("the broker hung up with no MQTT reply", _ADDRESS_FIX)
    own = (
        "mqtt.cert_file must be in date, and signed by an authority that the broker trusts."
        if broker.cert_file
        else "Give this station's certificate as mqtt.cert_file, and its key as mqtt.key_file."
    )
    if "CERTIFICATE_EXPIRED" in words:
        return BrokerError(f"the broker says that {broker.cert_file} has expired", "Renew it.")
    if any(alert in words for alert in ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "DECRYPT_ERROR")):
        return BrokerError("the broker wants a client certificate that it trusts", own)
    return NoReplyError(
        "the broker hung up with no MQTT reply", f"{_ADDRESS_FIX} If it wants a client certificate: {own}"
    )
