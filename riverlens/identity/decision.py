"""Who a ship is. Unknown beats wrong."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.events import AisState, Candidate, Identity
from riverlens.core.measurement import Measurement
from riverlens.core.reports import LONGEST_INLAND_HULL_M, Particulars, type_label
from riverlens.identity.history import NAMING_SIGMAS, History
from riverlens.identity.levels import Levels

CANDIDATES = 3
LOOKED_UP = CANDIDATES + 2
"""More than the candidates, as some will be of the wrong length."""
LEAD = 0.05
"""The likeness by which the best hull must beat the next. Sister ships that are closer stay candidates."""

_SHORTEST_BARGE_M, _LENGTH_ERROR = 25.0, 1.25
_MAX_TUG_LENGTH_M = 40.0
"""A pusher of 32 m, with the measurement's error."""
_IN_PARTS_S, _IN_PARTS_SHARE = 10.0, 0.3
_PENDING_S = 12.0
_FEED_WARM_S, _FEED_WARM_STOPPED_S = 90.0, 780.0
"""How long AIS must have been heard before a ship's absence from it means anything."""


def _get_max_undeclared_length_m(ship: Particulars) -> float:
    """Return the longest that a single hull can measure, for a ship that declares no length."""
    if type_label(ship.ship_type) == "tug":
        return _MAX_TUG_LENGTH_M + _SHORTEST_BARGE_M
    return _LENGTH_ERROR * LONGEST_INLAND_HULL_M if ship.is_inland else math.inf


def is_convoy(ship: Particulars, seen_m: float | None, in_parts_s: float, watched_s: float) -> bool:
    """`ship` is what the linked ship declares. The detector also boxes a long single hull in parts."""
    if (declared_m := ship.length_m) is None:
        is_too_long = (seen_m or 0) > _get_max_undeclared_length_m(ship)
        return is_too_long or in_parts_s > max(_IN_PARTS_S, _IN_PARTS_SHARE * watched_s)
    too_long = declared_m > LONGEST_INLAND_HULL_M and (ship.eni is not None or in_parts_s > _IN_PARTS_S)
    return too_long or (seen_m or 0) > _LENGTH_ERROR * declared_m + _SHORTEST_BARGE_M


def ais_state(*, doubt: bool, watched_s: float, can_accuse: bool, feed_live_s: float | None, stopped: bool) -> AisState:
    """For a ship with no link. `feed_live_s` is None while the feed is dead; `can_accuse` needs a trusted pose."""
    if feed_live_s is None:
        return "unavailable"
    if watched_s < _PENDING_S:
        return "pending"
    if doubt:
        return "ambiguous"
    if not can_accuse:
        return "unavailable"
    return "silent" if feed_live_s >= (_FEED_WARM_STOPPED_S if stopped else _FEED_WARM_S) else "pending"


class Like(NamedTuple):
    """A known hull that a ship looks like."""

    candidate: Candidate
    history: History


def candidates_of(likes: Sequence[Like], length_m: Measurement | None) -> tuple[Candidate, ...]:
    """Both are best first. A crop does not show a hull's size, so those of another length are left out here."""
    return tuple(like.candidate for like in likes if like.history.fits(length_m))[:CANDIDATES]


def find_length_conflicts(likes: Sequence[Like], length_m: Measurement | None) -> set[str]:
    """Return the vessels whose length is too far from `length_m` for them to name the ship."""
    return {like.candidate.vessel for like in likes if not like.history.fits(length_m, NAMING_SIGMAS)}


def select_impostors(likes: Sequence[Like]) -> list[Like]:
    """Return the matches of a trial that are certainly other ships.

    `likes` lack the true vessel, but one with no MMSI may be the same hull under another id.
    """
    return [like for like in likes if like.candidate.mmsi]


def stands_out(candidates: Sequence[Candidate], threshold: float | None) -> Candidate | None:
    if not candidates or threshold is None:
        return None
    best, *others = candidates
    return best if best.likeness >= threshold and not (others and best.likeness - others[0].likeness < LEAD) else None


def by_looks(candidates: tuple[Candidate, ...], threshold: float | None, away: Container[str]) -> Identity:
    """`away` holds the vessels that cannot be here now. Such a one is not named, but nor is its sister in its place."""
    if not (best := stands_out(candidates, threshold)) or best.vessel in away:
        return Identity(candidates=candidates)
    return Identity(
        vessel=best.vessel,
        mmsi=best.mmsi,
        name=best.name,
        source="appearance",
        confidence=best.likeness,
        candidates=candidates,
    )


def is_new(candidates: Sequence[Candidate], levels: Levels) -> bool:
    return not candidates or candidates[0].likeness < levels.new_below


def agree(vectors: Sequence[Array], mismatch_below: float | None) -> bool:
    """Whether a passage's pictures all show one hull. Two ships that were tracked as one may not."""
    return mismatch_below is None or bool((np.array(vectors) @ np.array(vectors).T).min() >= mismatch_below)
