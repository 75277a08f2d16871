"""What a likeness means at this site, from trials on its own AIS-labelled passages."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

STRANGER_TRIALS = 300
FALSE_NAMES = 0.01
TRIALS_KEPT, TRIALS_OF_ONE_VESSEL = 1000, 10
"""A ferry's say little about other ships."""
FEW_TRIALS = 30
"""Enough for the levels that name nobody."""
_LUCK = 0.1
"""The threshold lets through so few trials that a true rate of 1% would give more, nine times in ten."""
_DOUBT = 0.05
"""A hull this little short of the threshold may be a known one, and gets no id of its own."""
_GUESS = 0.6
"""In place of the threshold, only to tell new hulls, before there are any trials to speak of."""
_OTHERS_FLAGGED = 0.98
_USUAL, _FENCE = 2.0, 6.0
"""Nine in ten returns, and nearly all, are less far below the median one than so many times the lower quartile is.

Quartiles, because borrowers are many among a young site's returns.
"""
_OUTLIER = 1.5
"""A likeness so many interquartile ranges above the strangers' upper quartile is no ordinary stranger's."""


class Trial(NamedTuple):
    """One AIS-labelled passage's likeness to three things. Each is None if the gallery had nothing to offer."""

    stranger: float | None
    """The highest that any one of its crops has to another ship, of any length. No false name could score more."""
    own: float | None
    """Its own ship's other passages."""
    other: float | None
    """Any one other ship: what it would score with a borrowed MMSI."""


@dataclass(frozen=True)
class Levels:
    threshold: float | None
    """At or above it, a likeness names a ship."""
    new_below: float
    """A hull that is this unlike all others gets an id of its own."""
    mismatch_below: float | None
    """A hull this unlike its MMSI's pictures is another."""
    stranger_trials: int = 0
    usual_return: float | None = None
    """About nine in ten returning ships are at least this like their own pictures."""
    misfiled_below: float | None = None
    """As `mismatch_below`, but never above what was measured: a mistyped level must not empty the gallery."""

    def like_a_return(self, likeness: float | None) -> bool:
        return likeness is not None and self.usual_return is not None and likeness >= self.usual_return

    def unlike_itself(self, trial: Trial) -> bool:
        return trial.own is not None and self.misfiled_below is not None and trial.own < self.misfiled_below


def levels_from(
    trials: Collection[Trial], threshold: float | None = None, mismatch_below: float | None = None
) -> Levels:
    """A level that is given stands."""
    strangers, owns, others = (
        np.sort([trial[kind] for trial in trials if trial[kind] is not None]) for kind in range(len(Trial._fields))
    )
    shown = _above_false_names(strangers) if len(strangers) >= FEW_TRIALS else _GUESS
    if threshold is None and len(strangers) >= STRANGER_TRIALS:
        threshold = shown
    usual = misfiled_below = None
    if min(len(owns), len(others)) >= FEW_TRIALS:
        quartile, median = np.quantile(owns, (0.25, 0.5)).tolist()
        usual, fence = (median - reach * (median - quartile) for reach in (_USUAL, _FENCE))
        # Midway between the two kinds. Where they overlap, it is the borrower who goes unflagged.
        measured = round(min(fence, (fence + float(np.quantile(others, _OTHERS_FLAGGED))) / 2), 3)
        mismatch_below = measured if mismatch_below is None else mismatch_below
        misfiled_below = min(measured, mismatch_below)
    new_below = (shown if threshold is None else threshold) - _DOUBT
    if len(strangers) >= FEW_TRIALS:  # sister ships raise the threshold, and a return under it is not a new hull
        lower, upper = np.quantile(strangers, (0.25, 0.75)).tolist()
        new_below = min(new_below, upper + _OUTLIER * (upper - lower))
    return Levels(threshold, round(new_below, 3), mismatch_below, len(strangers), usual, misfiled_below)


def _above_false_names(strangers: np.ndarray) -> float:
    """`strangers` are sorted."""
    allowed = max(int((bdtr(np.arange(len(strangers)), len(strangers), FALSE_NAMES) <= _LUCK).sum()) - 1, 0)
    return round(float(strangers[-1 - allowed]) + 0.001, 3)
