"""Holds a station's log against the river's truth."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from riverlens.core.clock import parse_time
from riverlens.core.events import PassageEvent
from riverlens.core.site_file import load_site
from riverlens.daemon.recording import SITE_FILE
from riverlens.sim.river import RIVER_JSON, TRUTH, River, Voyage
from riverlens.store.store import Store

_SAME_CROSSING_S = 15.0


@dataclass
class Score:
    voyages: int = 0
    logged: int = 0
    extra_passages: int = 0
    with_ais: int = 0
    named_by_ais: int = 0
    returning: int = 0
    named_by_looks: int = 0
    wrong_names: int = 0
    """Passages that bore another ship's MMSI in any event."""
    without_ais: int = 0
    called_silent: int = 0
    falsely_silent: int = 0
    with_close_up: int = 0
    right_type: int = 0
    wrong_type: int = 0

    def __str__(self) -> str:
        return (
            f"Logged {self.logged} of {self.voyages} voyages, "
            f"with {self.extra_passages} extra passages and {self.wrong_names} wrong names. "
            f"Named by AIS: {self.named_by_ais} of {self.with_ais}. "
            f"Named by looks: {self.named_by_looks} of {self.returning} returning. "
            f"Called silent: {self.called_silent} of {self.without_ais}, and {self.falsely_silent} falsely. "
            f"Close-ups: {self.with_close_up}. Types: {self.right_type} right, {self.wrong_type} wrong."
        )


def score(river: River, events: Iterable[PassageEvent], until: float = float("inf")) -> Score:
    """A passage belongs to the voyage that crossed the middle line then, that way.

    Voyages that are unfinished at `until` are left out.
    """
    histories: dict[str, list[PassageEvent]] = {}
    for event in events:
        histories.setdefault(event.passage, []).append(event)
    histories = {key: history for key, history in histories.items() if history[-1].event != "passage.retracted"}
    result = Score()
    for voyage in river.voyages:
        found = [key for key, history in histories.items() if _crossed(history[-1], voyage, river.start)]
        history = histories.pop(found[0]) if found else []
        if river.start + (voyage.abeam_s + voyage.in_sight_s[1]) / 2 <= until:
            _count(result, voyage, history)
    result.extra_passages = sum(
        history[-1].event == "passage.ended" and history[-1].outcome != "interrupted" for history in histories.values()
    )
    result.wrong_names += sum(
        any(event.identity.mmsi and not _in_view(river, event) for event in history) for history in histories.values()
    )
    return result


def score_folder(folder: Path) -> Score:
    """Scores the store of a folder that `riverlens sim` wrote, up to its latest event."""
    river = RIVER_JSON.validate_json((folder / TRUTH).read_bytes())
    with closing(Store(load_site(folder / SITE_FILE).station.data_dir)) as store:
        events = [event for event in store.passage_events() if parse_time(event.started) >= river.start]
    return score(river, events, max((parse_time(event.time) for event in events), default=river.start))


def _crossed(event: PassageEvent, voyage: Voyage, start: float) -> bool:
    way = "left_to_right" if voyage.speed_m_s > 0 else "right_to_left"
    return any(
        crossing.direction == way and abs(parse_time(crossing.time) - start - voyage.abeam_s) < _SAME_CROSSING_S
        for crossing in event.crossings
    )


def _in_view(river: River, event: PassageEvent) -> bool:
    return any(ship.hull.mmsi == event.identity.mmsi for ship in river.ships_at(parse_time(event.started)))


def _count(result: Score, voyage: Voyage, history: list[PassageEvent]) -> None:
    hull, has_ais = voyage.hull, voyage.role == "ais"
    result.voyages += 1
    result.with_ais += has_ais
    result.without_ais += not has_ais
    result.returning += voyage.role == "return"
    if history:
        last = history[-1]
        named = last.identity.source if last.identity.mmsi == hull.mmsi else None
        result.logged += 1
        result.named_by_ais += named == "ais"
        result.named_by_looks += named == "appearance"
        result.wrong_names += any(event.identity.mmsi not in (None, hull.mmsi) for event in history)
        result.called_silent += not has_ais and last.ais == "silent"
        result.falsely_silent += has_ais and any(event.ais == "silent" for event in history)
        result.with_close_up += bool(last.images) and "no_close_up" not in last.flags
        result.right_type += last.type.label == hull.kind
        result.wrong_type += last.type.label not in (hull.kind, "unknown")
