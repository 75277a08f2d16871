"""The routes by which an operator corrects the log."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Query

from riverlens.core.corrections import CorrectionRecord, Request
from riverlens.store.archive import PAGE
from riverlens.store.reader import Reader
from riverlens.web.archive import Limit
from riverlens.web.query_parameters import reject_ignored_parameters


def routes(reader: Reader, correct: Callable[[Request], CorrectionRecord]) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Corrections"], dependencies=[Depends(reject_ignored_parameters)])

    @router.get("/corrections")
    def corrections(
        before: Annotated[int | None, Query(ge=0, lt=2**63)] = None, limit: Limit = PAGE
    ) -> list[CorrectionRecord]:
        """Newest first. For more, send the last one's `id` as `before`."""
        return reader.corrections(before, limit)

    @router.post("/corrections")
    def make_correction(request: Annotated[Request, Body()]) -> CorrectionRecord:
        """All or nothing. It mends the gallery, and publishes an event for each passage that it changes."""
        return correct(request)

    return router
