"""SOAP over HTTP on loopback, written as a Hikvision writes it."""

import enum
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from xml.etree import ElementTree

_HANG_S = 60.0
"""A hung request ends when the client gives up, or after this."""
_NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.{path}"'
    for prefix, path in {
        "env": "w3.org/2003/05/soap-envelope",
        "tt": "onvif.org/ver10/schema",
        "ter": "onvif.org/ver10/error",
        "tds": "onvif.org/ver10/device/wsdl",
        "trt": "onvif.org/ver10/media/wsdl",
        "tr2": "onvif.org/ver20/media/wsdl",
        "tptz": "onvif.org/ver20/ptz/wsdl",
    }.items()
)


@dataclass(frozen=True)
class Request:
    envelope: ElementTree.Element
    path: str
    authorization: str
    port: int
    """The server's own."""

    @property
    def operation(self) -> str:
        return self.envelope.findall("{*}Body/*")[0].tag.rpartition("}")[2]


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    headers: dict[str, str] = field(default_factory=dict)


class Silence(enum.Enum):
    HANG = enum.auto()
    HANG_UP = enum.auto()


@contextmanager
def soap_server(
    answer: Callable[[Request], Reply | Silence], port: int = 0, tls_context: ssl.SSLContext | None = None
) -> Iterator[str]:
    """Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        timeout = _HANG_S

        def handle(self) -> None:
            with suppress(ConnectionError, ssl.SSLError):  # a client that only verifies the certificate
                super().handle()

        def do_POST(self) -> None:
            try:
                envelope = ElementTree.fromstring(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            except (ElementTree.ParseError, ValueError):
                return self._send(fault("WellFormed", "the request is not XML"))
            reply = answer(Request(envelope, self.path, self.headers.get("Authorization", ""), server.server_port))
            with suppress(OSError):  # the client has gone
                if isinstance(reply, Reply):
                    self._send(reply)
                elif reply is Silence.HANG:
                    self.rfile.read(1)
            return None

        def _send(self, reply: Reply) -> None:
            body = reply.text.encode()
            usual = {"Content-Type": "application/soap+xml; charset=utf-8", "Content-Length": str(len(body))}
            self.send_response_only(reply.status)
            for name, value in (usual | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tags(prefix: str = "tt", /, **children: object) -> str:
    """A child that is None is left out."""
    return "".join(f"<{prefix}:{name}>{text}</{prefix}:{name}>" for name, text in children.items() if text is not None)


def soap(body: str, status: int = 200) -> Reply:
    envelope = f"<env:Envelope {_NAMESPACES}>{tags('env', Body=body)}</env:Envelope>"
    return Reply(status, f'<?xml version="1.0" encoding="UTF-8"?>{envelope}')


def fault(code: str, reason: str) -> Reply:
    codes = tags("env", Value="env:Sender", Subcode=tags("env", Value=f"ter:{code}"))
    text = f'<env:Text xml:lang="en">{reason}</env:Text>'
    return soap(tags("env", Fault=tags("env", Code=codes, Reason=text)), 400)


def page(status: int, text: str) -> Reply:
    return Reply(status, f"<!DOCTYPE html><html><body><p>{text}</p></body></html>", {"Content-Type": "text/html"})
