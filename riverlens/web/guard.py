"""What every request passes first: its host, its origin, its login and its size."""

import logging
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riverlens.core.urls import is_loopback
from riverlens.web.logins import Logins
from riverlens.web.photos import MOST_BYTES

log = logging.getLogger(__name__)

_MOST_JSON_BYTES = 256_000
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, logins: Logins) -> None:
        self._app, self._logins = app, logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        public = path == "/" or path.startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache" if public else "no-store")
            await send(message)

        app = self._app
        try:
            # A name that is made to point here has no cookie, so with a password any name will do.
            if not self._logins.needed:
                _require_loopback_name(request)
                _require_direct_request(request)
            if not public:
                _require_same_origin(request)
            if not public and path != "/api/session":
                self._logins.admit(request)
            _require_bounded_body(request, MOST_BYTES if path == "/api/search" else _MOST_JSON_BYTES)
        except HTTPException as error:
            app = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        try:
            await app(scope, receive, send_with_headers)
        except Exception:
            log.exception("the page: %s %r failed", request.method, path)


def _require_loopback_name(request: Request) -> None:
    """Against DNS rebinding, in which another site's name is made to point at this machine."""
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name):
        raise HTTPException(403, "Open the page as localhost or 127.0.0.1. Any other name needs web.password.")


def _require_direct_request(request: Request) -> None:
    """A proxy on this machine connects from loopback and may rewrite `Host`, for clients that can be anywhere."""
    if any(header in request.headers for header in _PROXY_HEADERS):
        raise HTTPException(403, "The request came through a proxy, so the page needs a password. Set web.password.")


def _require_same_origin(request: Request) -> None:
    """Browsers say where a request comes from: by Sec-Fetch-Site on loopback and HTTPS, and else by Origin."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        own = site in ("same-origin", "none")
    else:
        try:
            own = "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host")
        except ValueError:
            own = False
    if not own:
        raise HTTPException(403, "The request came from another site, and is refused.")


def _require_bounded_body(request: Request, most_bytes: int) -> None:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "Send the body with a Content-Length.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, f"That is too large: the limit is {most_bytes:,} bytes.")
