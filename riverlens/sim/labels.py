"""The true boxes of a recording, one sample a second: the simulator's own, or FVessel's."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Box
from riverlens.core.errors import RiverlensError
from riverlens.core.tables import read_rows
from riverlens.sim.render import hides, true_box
from riverlens.sim.river import River

LABELS = "labels.csv"
_FVESSEL_LABELS = "gt/*_fusion.txt"
_COLUMNS = ("second", "mmsi", "left", "top", "width", "height")
_SHOWS = 0.04
"""Of the picture's width. A ship counts from when this much of it, or half, first shows, until it last does."""


class Label(NamedTuple):
    second: int
    mmsi: int | None
    box: Box
    ship: str = ""
    """Which voyage, or for the station's own rows, which passage."""
    counts: bool = True
    """If not, it is neither missed nor false: a sliver at the picture's side, or a ship that has not yet shown."""


def true_labels(river: River, width: int) -> list[Label]:
    view, labels, shown = river.bank.view(width), [], defaultdict[str, list[int]](list)
    voyages = {voyage.number: voyage for voyage in river.voyages}
    for second in range(int(river.duration_s)):
        ships = [(ship, box) for ship in river.ships_at(river.start + second) if (box := true_box(ship, view))]
        for ship, box in ships:
            columns = np.arange(box.left, box.right)
            for other, front in ships:
                if other is not ship and hides(other, ship) and front.top < box.centre[1]:
                    columns = columns[(columns < front.left) | (columns > front.right)]
            if len(columns) >= (_SHOWS * width if any(box.cut_sides(width)) else min(_SHOWS * width, box.width / 2)):
                shown[str(ship.voyage)].append(second)
            mmsi = ship.hull.mmsi if voyages[ship.voyage].role == "ais" else None
            labels.append(Label(second, mmsi, box, str(ship.voyage)))
    return [
        label._replace(counts=bool(seconds := shown[label.ship]) and seconds[0] <= label.second <= seconds[-1])
        for label in labels
    ]


def write_labels(labels: Iterable[Label], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow((*_COLUMNS, "track_id", "counts"))
        for second, mmsi, box, ship, counts in labels:
            sides = (round(value, 1) for value in (box.left, box.top, box.width, box.height))
            rows.writerow((second, mmsi, *sides, ship, int(counts)))


def read_labels(folder: Path) -> list[Label]:
    if (folder / LABELS).exists():
        path, rows = folder / LABELS, read_rows(folder / LABELS, _COLUMNS)
    elif found := sorted(folder.glob(_FVESSEL_LABELS)):
        path, rows = found[0], read_rows(found[0], _COLUMNS, headless=True)
    else:
        raise RiverlensError(
            f"{folder} has no true boxes. Give a folder with {LABELS}, as `riverlens sim --save` writes, "
            f"or an FVessel clip's with {_FVESSEL_LABELS}."
        )
    labels = []
    for row in rows:
        second, left, top, width, height = (row.number(name) for name in _COLUMNS if name != "mmsi")
        if second < 0 or not second.is_integer() or min(width, height) < 0:
            raise row.error("second must be a whole number from 0, and width and height cannot be negative")
        mmsi = row.mmsi() if row.number("mmsi", 0) > 0 else None
        ship, box = row.cells.get("track_id", "").strip() or str(mmsi), Box(left, top, left + width, top + height)
        labels.append(Label(int(second), mmsi, box, ship, bool(row.number("counts", 1))))
    if not any(label.mmsi and label.counts for label in labels):
        raise RiverlensError(f"{path} has no box with an MMSI, so there is nothing to score.")
    return labels
