"""A station's archive, for any thread. Each snapshot is a read-only connection of its own."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import tzinfo
from pathlib import Path

from riverlens.core import views
from riverlens.core.corrections import CorrectionRecord
from riverlens.core.errors import NotFoundError
from riverlens.core.events import PassageEvent, read_passage_event
from riverlens.core.views import Query
from riverlens.store.archive import PAGE, Archive, Grounds, checked
from riverlens.store.database import connect, format_of
from riverlens.store.filter_validation import DEFAULT_CHOICES
from riverlens.store.journal import Journal
from riverlens.store.outbox import Outbox
from riverlens.store.query import Listing, Place, summaries_of
from riverlens.store.schema import VERSION
from riverlens.store.store import IMAGE_URL, IMAGES
from riverlens.store.vessels import StoredVessels, Vessel
from riverlens.store.words import StoredWords

_KEPT = "close_ups.passage NOT IN (SELECT passage FROM doomed)"
_OF_VESSEL = "FROM summaries WHERE vessel = :id AND retracted = 0"


class Reader(Archive):
    def __init__(self, folder: Path, zone: tzinfo, configured_choices: views.Choices = DEFAULT_CHOICES) -> None:
        super().__init__(zone, configured_choices)
        self._folder = folder

    @contextmanager
    def snapshot(self) -> Iterator["_Snapshot"]:
        with self._snapshot() as database:
            yield _Snapshot(database)

    def corrections(self, before: int | None = None, limit: int = PAGE) -> list[CorrectionRecord]:
        """Newest first. `before` is an id."""
        with self._snapshot() as database:
            return Journal(database).latest(before and max(0, min(before, 2**62)), checked(limit))

    def jpeg(self, name: str) -> bytes:
        try:
            return self.image(name).read_bytes()
        except OSError as error:
            raise NotFoundError(f"That picture cannot be read: {error.strerror}. Check the disk.") from None

    def image(self, name: str) -> Path:
        with self._snapshot() as database:
            listed = database.execute(f"SELECT 1 FROM close_ups WHERE image = ? AND {_KEPT}", (name,)).fetchone()
        if not (listed and (path := self._folder / IMAGES / name).is_file()):
            raise NotFoundError("There is no such picture. It may have been removed to save space, or with its vessel.")
        return path

    def totals(self) -> views.Totals:
        with self._snapshot() as database:
            vessels, corrections, last = database.execute(
                "SELECT (SELECT count(*) FROM vessels WHERE EXISTS "
                "(SELECT 1 FROM summaries WHERE vessel = id AND retracted = 0)), (SELECT count(*) FROM corrections), "
                "(SELECT started FROM summaries WHERE NOT retracted ORDER BY started DESC)"
            ).fetchone()
            types, outbox = Listing(database, Query()).types(), Outbox(database).depth()
            return views.Totals(types=types, vessels=vessels, corrections=corrections, outbox=outbox, last_started=last)

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        with closing(connect(self._folder, read_only=True)) as database:
            database.execute("BEGIN")
            yield database


class _Snapshot:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._vessels = database, StoredVessels(database)

    def rows(
        self, query: Query, newest_first: bool, after: Place | None, most: int
    ) -> list[tuple[Place, PassageEvent]]:
        rows = Listing(self._database, query).rows(newest_first, after, most)
        return [(place, read_passage_event(payload)) for place, payload in rows]

    def count(self, query: Query) -> int:
        return Listing(self._database, query).count()

    def days(self, query: Query, zone: tzinfo) -> list[views.DayCount]:
        return Listing(self._database, query).days(zone)

    def choices(self) -> views.Choices:
        query = f"SELECT DISTINCT label, directions FROM {summaries_of(self._database)} WHERE NOT retracted"
        rows = self._database.execute(query).fetchall()
        ways = {way for _, directions in rows for way in json.loads(directions) if way}
        return views.Choices(labels=tuple(sorted({label for label, _ in rows})), directions=tuple(sorted(ways)))

    def vessel(self, vessel: str) -> tuple[views.VesselSummary, views.VesselFacts] | None:
        if not (known := self._vessels.get(vessel)):
            return None
        ship = self._vessels.particulars(known.mmsi)
        return _summary(self._database, known), views.VesselFacts(
            other_mmsis=known.other_mmsis,
            operator_name=known.name,
            operator_label=known.label,
            eni=ship.eni,
            length_m=ship.length_m,
            beam_m=ship.beam_m,
        )

    def resolve_vessel_id(self, vessel_id: str) -> str | None:
        return self._vessels.resolve_id(vessel_id) if format_of(self._database) == VERSION else None

    def vessels(self, text: str, most: int) -> list[views.VesselSummary]:
        """The name that AIS gives counts beside ours."""
        rows = self._database.execute(
            "SELECT id FROM (SELECT id, (SELECT max(started) FROM summaries WHERE vessel = id AND retracted = 0) "
            "AS seen FROM vessels LEFT JOIN particulars USING (mmsi) WHERE :text = '' "
            "OR (mmsi NOT NULL AND instr(printf('%09d', mmsi), :text)) "
            "OR (name NOT NULL AND instr(fold(name), :text)) "
            "OR instr(upper(json_extract(fields, '$.name')), :text) "
            "OR id IN (SELECT vessel FROM other_mmsis WHERE instr(mmsi, :text)) ORDER BY seen DESC LIMIT :most) "
            "WHERE seen NOT NULL ORDER BY seen DESC",
            {"text": text, "most": most},
        )
        found = (self._vessels.get(vessel) for (vessel,) in rows.fetchall())
        return [_summary(self._database, vessel) for vessel in found if vessel]

    def pictures(self, events: Sequence[PassageEvent]) -> tuple[views.Picture, ...]:
        rows = self._database.execute(
            "SELECT value, passage, time, camera, part, vessel NOT NULL, NULL FROM json_each(?) "
            "CROSS JOIN close_ups ON image = substr(value, ?)",
            (json.dumps([url for event in events for url in event.images]), len(IMAGE_URL) + 1),
        )
        return tuple(views.Picture(**dict(zip(views.Picture.model_fields, row, strict=True))) for row in rows)

    def grounds(self, passage: str, station: str | None) -> Grounds:
        database = self._database
        (said,) = StoredWords(database).said([passage])
        row = database.execute("SELECT fields FROM findings WHERE passage = ?", (passage,)).fetchone()
        findings = views.Findings.model_validate_json(row[0]) if row else views.Findings()
        nearest, corrections = tuple(_nearest(database, findings)), tuple(Journal(database).of_passage(passage))
        return Grounds(self._vessels.passage(passage), said, findings, nearest, corrections)


def _summary(database: sqlite3.Connection, vessel: Vessel) -> views.VesselSummary:
    count, first, last, label, image = database.execute(
        f"SELECT (SELECT count(*) {_OF_VESSEL}), (SELECT min(started) {_OF_VESSEL}), "
        f"(SELECT max(started) {_OF_VESSEL}), (SELECT label {_OF_VESSEL} ORDER BY started DESC), :url || coalesce("
        "(SELECT image FROM close_ups WHERE vessel = :id ORDER BY time DESC), (SELECT image FROM json_each("
        f"(SELECT payload FROM events WHERE id = (SELECT latest {_OF_VESSEL} ORDER BY started DESC)), '$.images') "
        "CROSS JOIN close_ups ON image = substr(value, length(:url) + 1)))",
        {"id": vessel.id, "url": IMAGE_URL},
    ).fetchone()
    return views.VesselSummary(
        id=vessel.id,
        mmsi=vessel.mmsi,
        name=StoredVessels(database).name_of(vessel),
        label=vessel.label or label or "unknown",
        passages=count,
        first_seen=first,
        last_seen=last,
        image=image,
    )


def _nearest(database: sqlite3.Connection, findings: views.Findings) -> Iterator[views.NearPicture]:
    for image, likeness in findings.nearest:
        if row := database.execute(f"SELECT passage FROM close_ups WHERE image = ? AND {_KEPT}", (image,)).fetchone():
            ship = StoredVessels(database).passage(row[0]).identity
            yield views.NearPicture(
                url=IMAGE_URL + image,
                passage=row[0],
                vessel=ship.vessel,
                mmsi=ship.mmsi,
                name=ship.name,
                likeness=likeness,
            )
