"""The Log and Ship views of a station and of the hub. Each database gives them a `Snapshot`, which holds its SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import tzinfo
from typing import NamedTuple, Protocol

from riverlens.core import views
from riverlens.core.corrections import CorrectionRecord
from riverlens.core.errors import NotFoundError, RiverlensError
from riverlens.core.events import PassageEvent
from riverlens.core.reasons import why_named, why_typed
from riverlens.core.views import Query
from riverlens.core.words import Said
from riverlens.store.database import fold
from riverlens.store.filter_validation import DEFAULT_CHOICES, validate_filters
from riverlens.store.query import Place
from riverlens.store.spreadsheet import csv_chunks

MOST_ROWS, PAGE = 500, 50
_PICTURES = 60
_EVERYTHING = Query()


class Grounds(NamedTuple):
    """What is known of why a passage has its answer."""

    event: PassageEvent
    said: Said
    findings: views.Findings | None
    """None where only the event is known, and not what the station's gallery had to say."""
    nearest: tuple[views.NearPicture, ...]
    corrections: tuple[CorrectionRecord, ...]


class Snapshot(Protocol):
    """A database at one moment."""

    def rows(
        self, query: Query, newest_first: bool, after: Place | None, most: int
    ) -> list[tuple[Place, PassageEvent]]: ...

    def count(self, query: Query) -> int: ...

    def days(self, query: Query, zone: tzinfo) -> list[views.DayCount]: ...

    def choices(self) -> views.Choices: ...

    def vessel(self, vessel: str) -> tuple[views.VesselSummary, views.VesselFacts] | None: ...

    def resolve_vessel_id(self, vessel_id: str) -> str | None:
        """For an id that no passage has, return the id to filter by, or None if it is no vessel's."""

    def vessels(self, text: str, most: int) -> list[views.VesselSummary]:
        """`text` is folded."""

    def pictures(self, events: Sequence[PassageEvent]) -> tuple[views.Picture, ...]:
        """In the events' order."""

    def grounds(self, passage: str, station: str | None) -> Grounds:
        """Raises NotFoundError."""


class Archive(ABC):
    """Any thread may use it. Each view is read from one snapshot. What is not there raises NotFoundError."""

    def __init__(self, zone: tzinfo, configured_choices: views.Choices = DEFAULT_CHOICES) -> None:
        """`configured_choices` has the filter values that are valid although no passage may have them."""
        self.zone = zone
        self._configured_choices = configured_choices

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]: ...

    @abstractmethod
    def jpeg(self, name: str) -> bytes:
        """`name` is what follows `IMAGE_URL`. Only what the database lists is found, so no path leads elsewhere."""

    def validate_filters(self, query: Query) -> Query:
        """Return `query` with a merged vessel's present id, or raise `RiverlensError` if it has an unknown value."""
        with self.snapshot() as snapshot:
            return validate_filters(query, self._configured_choices, snapshot)

    def log(self, query: Query = _EVERYTHING, cursor: str | None = None, limit: int = PAGE) -> views.LogPage:
        """`cursor` is an earlier page's `next`. Passages that start meanwhile do not shift the pages."""
        with self.snapshot() as snapshot:
            return _page(snapshot, query, cursor, limit)

    def counts(self, query: Query = _EVERYTHING) -> list[views.DayCount]:
        """Passages by the day on which they started, oldest first. Days with none are left out."""
        with self.snapshot() as snapshot:
            return snapshot.days(query, self.zone)

    def choices(self) -> views.Choices:
        with self.snapshot() as snapshot:
            return snapshot.choices()

    def csv(self, query: Query = _EVERYTHING) -> Iterator[str]:
        """Oldest first. Nothing is held between chunks, so a stalled download costs the database nothing.

        The first rows are read at once, so that a database that is down gives a refusal and not an empty file."""
        return csv_chunks(self._events(query, self._batch(query, None)))

    def vessel(self, vessel: str) -> views.VesselView:
        with self.snapshot() as snapshot:
            if not (known := snapshot.vessel(vessel)):
                raise NotFoundError(f"There is no vessel {vessel!r}. It may have been merged into another, or deleted.")
            (summary, facts), log = known, _page(snapshot, Query(vessel=vessel))
            pictures = snapshot.pictures(log.passages)[:_PICTURES]
            return views.VesselView(**vars(summary), **vars(facts), pictures=pictures, log=log)

    def vessels(self, text: str = "", limit: int = 20) -> list[views.VesselSummary]:
        """Those with that in their name or MMSI, the last seen first."""
        with self.snapshot() as snapshot:
            return snapshot.vessels(fold(text.strip()), checked(limit))

    def explain(self, passage: str, station: str | None = None) -> views.Explanation:
        """`station` tells apart passages that have one id at the hub."""
        with self.snapshot() as snapshot:
            event, said, findings, nearest, corrections = snapshot.grounds(passage, station)
            return views.Explanation(
                event=event,
                named_because=why_named(said, findings),
                typed_because=why_typed(event),
                station_identity=said.own.identity,
                station_type=said.own.type,
                nearest=nearest,
                threshold=findings.threshold if findings else None,
                mismatch_below=findings.mismatch_below if findings else None,
                pictures=snapshot.pictures([event]),
                corrections=corrections,
            )

    def _batch(self, query: Query, after: Place | None) -> list[tuple[Place, PassageEvent]]:
        with self.snapshot() as snapshot:
            return snapshot.rows(query, False, after, MOST_ROWS)

    def _events(self, query: Query, rows: list[tuple[Place, PassageEvent]]) -> Iterator[PassageEvent]:
        while rows:
            yield from (event for _, event in rows)
            rows = self._batch(query, rows[-1][0]) if len(rows) == MOST_ROWS else []


def checked(limit: int) -> int:
    if not 1 <= limit <= MOST_ROWS:
        raise RiverlensError(f"A page cannot have {limit} rows. Ask for 1 to {MOST_ROWS}.")
    return limit


def place_of(cursor: str | None) -> Place | None:
    if cursor and "_" not in cursor:
        raise RiverlensError(f"{cursor!r} is not a cursor. Give the `next` of the page before.")
    return Place(*cursor.split("_", 1)) if cursor else None


def cursor_of(rows: Sequence[tuple[Place, PassageEvent]], limit: int) -> str | None:
    """Of the next page, given one row more than `limit` if there is one."""
    return "_".join(rows[limit - 1][0]) if len(rows) > limit else None


def _page(snapshot: Snapshot, query: Query, cursor: str | None = None, limit: int = PAGE) -> views.LogPage:
    rows = snapshot.rows(query, True, place_of(cursor), checked(limit) + 1)
    following = cursor_of(rows, limit)
    return views.LogPage(
        passages=tuple(event for _, event in rows[:limit]),
        total=snapshot.count(query) if following or cursor else len(rows),
        next=following,
    )
