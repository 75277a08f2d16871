"""When AIS shows whose hull a stranger's or a borrower's was, its passages are corrected."""

import math
from collections.abc import Callable, Sequence

from riverlens.core.clock import iso
from riverlens.core.events import Candidate, Correction, Identity, PassageEvent
from riverlens.core.fleet import CropKind
from riverlens.core.words import as_correction
from riverlens.daemon.acquaintances import Acquaintances
from riverlens.identity.decision import Like, candidates_of, find_length_conflicts, select_impostors, stands_out
from riverlens.identity.history import History
from riverlens.store.store import Merger, Store


def reveal(
    ship: Identity,
    likes: Sequence[Like],
    get_threshold: Callable[[CropKind], float | None],
    time: float,
    known: Acquaintances,
    store: Store,
) -> Merger | None:
    """`ship` is a sure link's, and its passage is filed. `likes` are the hulls that it looked like.

    A stranger is that ship if its own pictures, looked up now, would be named so, and no operator has named it.
    """
    for stranger in (like.candidate for like in likes if not like.candidate.mmsi):
        if store.vessels.vouched(stranger.vessel) or not (passages := store.vessels.passages(stranger.vessel)):
            continue
        crop_kinds = known.read_crop_kinds([event.passage for event in passages]).values()
        thresholds = [math.inf if (value := get_threshold(kind)) is None else value for kind in crop_kinds]
        if stranger.likeness < (threshold := max(thresholds, default=math.inf)):
            continue
        vectors = [vector for event in passages for vector in known.vectors_of(event.passage)]
        rivals = select_impostors(known.like(vectors, without=stranger.vessel))
        length_m = History.of(passages).length_m
        best = stands_out(candidates_of(rivals, length_m), threshold)
        if best and best.vessel == ship.vessel and best.vessel not in find_length_conflicts(rivals, length_m):
            return _merger(stranger.vessel, passages, ship, best.likeness, time, store)
    return None


def _merger(
    stranger: str, passages: list[PassageEvent], ship: Identity, likeness: float, time: float, store: Store
) -> Merger:
    """The stranger's id lasts, unless the MMSI has earlier passages under its own."""
    assert ship.vessel and ship.mmsi
    linked = store.vessels.passages(ship.vessel, 2)
    kept = stranger if len(linked) == 1 and not store.vessels.vouched(ship.vessel) else ship.vessel
    named: dict[str, object] = {"mmsi": ship.mmsi, "name": ship.name, "source": "appearance", "confidence": likeness}
    reason = f"a hull that had passed without AIS has now passed as MMSI {ship.mmsi}"
    corrections = [
        _corrected(event, {"vessel": kept, **(named if event.identity.source != "ais" else {})}, time, reason)
        for event in (*reversed(passages), *(linked if kept == stranger else ()))
    ]
    return Merger(stranger, ship.vessel, kept, ship.mmsi, corrections)


def unmask(event: PassageEvent, hull: Candidate | None, time: float) -> Correction:
    """For a passage that was filed under the MMSI that it broadcast. `hull` is the known one that it shows."""
    reason = "it does not look like its MMSI's other passages" + (", but like its candidate" if hull else "")
    flagged = event.model_copy(update={"flags": (*event.flags, "appearance_mismatch")})
    return _corrected(flagged, {"vessel": None, "candidates": (hull,) if hull else ()}, time, reason)


def _corrected(event: PassageEvent, changes: dict[str, object], time: float, reason: str) -> Correction:
    identity = event.identity.model_copy(update={"candidates": (), "origin": None} | changes)
    return as_correction(event.model_copy(update={"identity": identity}), iso(time), reason)
