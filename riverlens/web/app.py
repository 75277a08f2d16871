"""The page and its API, put together."""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from riverlens.core.errors import NotFoundError, RiverlensError
from riverlens.store.errors import is_storage_error
from riverlens.store.reader import Reader
from riverlens.web import archive, corrections, live, logins, search, setup
from riverlens.web.attendant import About, Attendant, BusyError, StaleError
from riverlens.web.guard import Guard

_STATIC = Path(__file__).with_name("static")
_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, StaleError: 409, BusyError: 503}


class Problem(BaseModel):
    detail: str


def station_app(about: About, password: str, reader: Reader, attendant: Attendant) -> ASGIApp:
    routers = (
        live.routes(attendant),
        archive.routes(reader),
        search.routes(attendant.search),
        corrections.routes(reader, attendant.correct),
        setup.routes(attendant),
    )
    return guarded_app(about, password, routers)


def guarded_app(about: About, password: str, routers: Iterable[APIRouter]) -> ASGIApp:
    app = FastAPI(
        title="riverlens",
        version=about.version,
        description="Where the site has a `web.password`, send it as `Authorization: Bearer PASSWORD`.",
        docs_url=None,  # these two load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Problem, "description": "A refusal, with its cause and its fix."}},
        generate_unique_id_function=lambda route: route.name,
    )
    known = logins.Logins(password)
    for router in (*routers, logins.routes(known)):
        app.include_router(router)

    @app.get("/api/station", tags=["Access"])
    async def station() -> About:
        return about

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in RiverlensError, RequestValidationError, sqlite3.DatabaseError, ClientDisconnect, Exception:
        app.add_exception_handler(kind, _refusal)
    return Guard(app, known)


async def _refusal(request: Request, error: Exception) -> Response:
    """No input is quoted back, since it could be a password."""
    if isinstance(error, RequestValidationError):
        status, detail = 422, " ".join(map(_explained, error.errors()[:3]))
    elif isinstance(error, RiverlensError):
        status, detail = _STATUSES.get(type(error), 400), str(error)
    elif isinstance(error, sqlite3.DatabaseError):
        if not is_storage_error(error):
            raise error  # to the handler of `Exception`, after which it is logged with its traceback
        status, detail = 503, f"The store cannot be used: {error}. Check the disk."
    else:
        status, detail = 500, "riverlens could not answer. Its log has the cause."
    return JSONResponse({"detail": detail}, status)


def _explained(problem: Mapping[str, Any]) -> str:
    place, message = problem["loc"], problem["msg"]
    if problem["type"] == "json_invalid" or isinstance(problem["input"], bytes):
        return "The body must be valid JSON, sent with `Content-Type: application/json`."
    if problem["type"] == "extra_forbidden":
        message = "there is no such parameter. /openapi.json lists them"
    name = " ".join(str(part + 1) if isinstance(part, int) else part for part in place[1:] or place)
    return f"{name}: {message.removeprefix('Value error, ').rstrip('.')}."
