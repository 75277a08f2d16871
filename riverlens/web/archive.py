"""The Log and Ship views' routes, over whatever database holds the passages."""

import re
from typing import Annotated

import fastapi
from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from riverlens.core.clock import parse_time
from riverlens.core.events import AisState, Flag
from riverlens.core.views import Choices, DayCount, Explanation, LogPage, Query, VesselSummary, VesselView
from riverlens.store.archive import MOST_ROWS, PAGE, Archive
from riverlens.web.photos import GIVES_JPEG
from riverlens.web.query_parameters import reject_ignored_parameters

Limit = Annotated[int, Field(ge=1, le=MOST_ROWS)]
Text = Annotated[str | None, Field(max_length=200)]
_TIME = "A date or an ISO 8601 time; in the site's zone if it names none."


class Filters(BaseModel, extra="forbid"):
    """A misspelt one is refused, or the whole log would pass for the answer."""

    since: str | None = Field(None, description=f"Started at or after this. {_TIME}")
    until: str | None = Field(None, description=f"Started before this. {_TIME}")
    name: Text = None
    mmsi: int | None = None
    type: Text = None
    direction: Text = None
    ais: AisState | None = None
    flag: Flag | None = None
    vessel: Text = None
    station: Text = None
    retracted: bool = False

    def build_query(self, archive: Archive) -> Query:
        # The plus of a zone's offset comes as a space, unless it was escaped.
        texts = (text and re.sub(r"(T\S+) (?=\d)", r"\1+", text) for text in (self.since, self.until))
        since, until = (parse_time(text, archive.zone) if text else None for text in texts)
        others = self.model_dump(exclude={"since", "until", "type", "cursor", "limit"})
        return archive.validate_filters(Query(since, until, label=self.type, **others))


class PageFilters(Filters):
    cursor: str | None = None
    limit: Limit = PAGE


def routes(archive: Archive) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Log"], dependencies=[Depends(reject_ignored_parameters)])

    @router.get("/passages")
    def passages(given: Annotated[PageFilters, fastapi.Query()]) -> LogPage:
        """Each passage's latest event, newest first. For more, send `next` as the `cursor`."""
        return archive.log(given.build_query(archive), given.cursor, given.limit)

    @router.get("/passages.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export(given: Annotated[Filters, fastapi.Query()]) -> Response:
        download = {"Content-Disposition": 'attachment; filename="passages.csv"'}
        return StreamingResponse(archive.csv(given.build_query(archive)), media_type="text/csv", headers=download)

    @router.get("/passages/{passage}")
    def passage(passage: str, station: Text = None) -> Explanation:
        """With its pictures, and why it was named and typed as it was. The hub needs `station` if two share the id."""
        archive.validate_filters(Query(station=station))
        return archive.explain(passage, station)

    @router.get("/counts")
    def counts(given: Annotated[Filters, fastapi.Query()]) -> list[DayCount]:
        """Passages by day and type, oldest first. Days with none are left out."""
        return archive.counts(given.build_query(archive))

    @router.get("/choices")
    def choices() -> Choices:
        return archive.choices()

    @router.get("/vessels")
    def vessels(text: Text = None, limit: Limit = 20) -> list[VesselSummary]:
        """By name or MMSI; the last seen first."""
        return archive.vessels(text or "", limit)

    @router.get("/vessels/{vessel}")
    def vessel(vessel: str) -> VesselView:
        return archive.vessel(vessel)

    image_router = APIRouter()  # a client may add a parameter to bypass its cache
    image_router.include_router(router)

    @image_router.get("/api/images/{name:path}", tags=["Log"], **GIVES_JPEG)
    def image(name: str) -> Response:
        """Events give these addresses."""
        return Response(archive.jpeg(name), media_type="image/jpeg", headers={"Cache-Control": "private, max-age=300"})

    return image_router
