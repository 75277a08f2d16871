"""Holds the boxes and names that a station gave against the true ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from riverlens.core.boxes import Box
from riverlens.core.events import PassageEvent
from riverlens.daemon.station import Station
from riverlens.sim.labels import Label

_LEAST_IOU = 0.3
_WRONG_FOR_S = 3
"""A name that lies this long on another hull is a wrong name, and not a box that is late."""


@dataclass(frozen=True)
class Fusion:
    """By FVessel's rule: a row is right if that second has a true box with its MMSI and an IoU of at least 0.3."""

    true_rows: int = 0
    missed_rows: int = 0
    false_rows: int = 0
    wrong_mmsi_rows: int = 0
    """The false rows that lie on another ship and nowhere near their own."""
    ships: int = 0
    passages: int = 0
    missed_ships: int = 0
    extra_passages: int = 0
    wrongly_named: int = 0
    """Passages that ended under an MMSI that is not their ship's, whether or not it has one."""
    ever_wrongly_named: int = 0
    """Also those that were corrected or retracted."""

    def __add__(self, other: "Fusion") -> "Fusion":
        return Fusion(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def figures(self) -> dict[str, float]:
        """In percent."""
        right, errors = self.true_rows - self.missed_rows, self.missed_rows + self.false_rows
        shares = {
            "mofa": 1 - errors / max(self.true_rows, 1),
            "idp": right / max(right + self.false_rows, 1),
            "idr": right / max(self.true_rows, 1),
            "idf1": 2 * right / max(2 * right + errors, 1),
        }
        return {name: round(100 * share, 2) for name, share in shares.items()}

    def __str__(self) -> str:
        figures = ", ".join(f"{name.upper()} {value:.1f}" for name, value in self.figures.items())
        return (
            f"{figures} on {self.true_rows} true rows; {self.wrong_mmsi_rows} rows with a wrong MMSI. "
            f"{self.passages} passages for {self.ships} ships: {self.missed_ships} missed, "
            f"{self.extra_passages} extra, "
            f"{self.wrongly_named} wrongly named ({self.ever_wrongly_named} at some time)."
        )


class Sampler:
    """Notes what the station shows once a second, with the names that it knows at that moment."""

    def __init__(self, station: Station, start: float, scale: float = 1.0) -> None:
        self.rows: list[Label] = []
        self.last_second = -1
        self._station, self._start, self._scale = station, start, scale

    def after_frame(self, time: float) -> None:
        # The first frame that is nearer to this second than the next frame will be.
        second = int(time - self._start + min(0.5 / self._station.site.global_camera.analysis_fps, 0.5))
        if second > self.last_second:
            self.last_second = second
            for passage in self._station.traffic.in_view():
                box = Box(*(edge * self._scale for edge in passage.presence.box))
                self.rows.append(Label(second, passage.identity.mmsi, box, passage.id))


def fusion(truth: Sequence[Label], rows: Sequence[Label], events: Iterable[PassageEvent] = ()) -> Fusion:
    true_at = defaultdict[int, list[Label]](list)
    for label in truth:
        true_at[label.second].append(label)
    first, last = min(true_at, default=0), max(true_at, default=-1)
    found, false_rows, wrong_rows = set[Label](), 0, Counter[str]()
    overlaps = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
    for row in (row for row in rows if first <= row.second <= last):
        there = true_at.get(row.second, [])
        for label in there:
            overlaps[row.ship][label.ship] += row.box.iou(label.box)
        own = next((label for label in there if row.mmsi and label.mmsi == row.mmsi), None)
        if own and own not in found and own.box.iou(row.box) >= _LEAST_IOU:
            found.add(own)
        elif row.mmsi and not (own and not own.counts and own.box.shared_area(row.box)):
            false_rows += 1
            on_another = any(label.box.iou(row.box) >= _LEAST_IOU for label in there if label is not own)
            wrong_rows[row.ship] += on_another and not (own and own.box.shared_area(row.box))
    counted = [label for label in truth if label.mmsi and label.counts]
    missed_rows = sum(label not in found for label in counted)
    return Fusion(
        len(counted), missed_rows, false_rows, wrong_rows.total(), *_passages(truth, overlaps, events, wrong_rows)
    )


def _passages(
    truth: Sequence[Label],
    overlaps: dict[str, defaultdict[str, float]],
    events: Iterable[PassageEvent],
    wrong_rows: Counter[str],
) -> tuple[int, ...]:
    """A passage is of the ship that its boxes overlap most. One with no box, as when not seen, goes by its MMSI."""
    mmsi_of = {label.ship: label.mmsi for label in truth}
    names, latest = defaultdict[str, set[int | None]](set), dict[str, PassageEvent]()
    for event in events:
        latest[event.passage] = event
        names[event.passage].add(event.identity.mmsi)
    logged, wrong, ever_wrong = Counter[str | None](), 0, 0
    for passage, event in latest.items():
        mmsi, shares = event.identity.mmsi, {ship: share for ship, share in overlaps.get(passage, {}).items() if share}
        by_name = next((ship for ship, own in mmsi_of.items() if mmsi and own == mmsi), None)
        ship = max(shares, key=lambda key: shares[key], default=by_name)
        ever_wrong += bool(names[passage] - {None, mmsi_of.get(ship or "")}) or wrong_rows[passage] >= _WRONG_FOR_S
        if event.event != "passage.retracted":
            logged[ship] += 1
            wrong += mmsi not in (None, mmsi_of.get(ship or ""))
    missed = sum(ship not in logged for ship in mmsi_of)
    return len(mmsi_of), logged.total(), missed, logged.total() - len(mmsi_of) + missed, wrong, ever_wrong
