"""The log as CSV that is safe to open in a spreadsheet."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from riverlens.core.events import PassageEvent

_ROWS_A_CHUNK = 200
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@])')
"""Where numbers have a decimal comma, a spreadsheet begins a new cell at each semicolon."""
_COLUMNS = (
    "passage",
    "started",
    "ended",
    "outcome",
    "ais",
    "mmsi",
    "name",
    "eni",
    "source",
    "confidence",
    "type",
    "declared_type",
    "direction",
    "speed_kn",
    "measured_length_m",
    "crossings",
    "flags",
    "images",
    "vessel",
    "station",
    "speed_error_kn",
    "length_error_m",
)


def csv_chunks(events: Iterable[PassageEvent]) -> Iterator[str]:
    """To be written as UTF-8, with no change to the line ends."""
    rows = itertools.chain([_COLUMNS], map(_row, events))
    yield "\ufeff"  # tells Excel that it is UTF-8
    while chunk := list(itertools.islice(rows, _ROWS_A_CHUNK)):
        csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in chunk)
        yield text.getvalue()


def _row(event: PassageEvent) -> tuple[object, ...]:
    ship, ended = event.identity, None if event.is_open else event.end_time
    crossings = "; ".join(f"{crossing.line} {crossing.direction} {crossing.time}" for crossing in event.crossings)
    return (
        event.passage,
        event.started,
        ended,
        event.outcome,
        event.ais,
        ship.mmsi,
        ship.name,
        ship.eni,
        ship.source,
        ship.confidence,
        event.type.label,
        event.type.declared,
        event.motion.direction,
        event.motion.speed_kn,
        event.measured_length_m,
        crossings,
        " ".join(event.flags),
        " ".join(event.images),
        ship.vessel,
        event.station,
        event.motion.speed_error_kn,
        event.length_error_m,
    )


def inert(cell: object) -> object:
    """Names come over the air from anyone, and must not run as formulas."""
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
