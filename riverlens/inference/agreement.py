"""Whether two forms of a model give the same answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.inference.model_file import Kind

LEAST_COSINE = 0.999
"""It moves a likeness by about a thousandth, so such vectors can share a gallery."""
_MOST_SHIFT, _MOST_SCORE_CHANGE = 0.01, 0.01
_INT8_SLACK = 2.0
"""Rounding to 8 bits moves boxes and scores about twice as far as two grey levels of sensor noise do."""
_MOST_PROBABILITY_CHANGE = 0.01
_JUDGED_SCORE, _JUDGED_ROWS = 0.15, (3, 100)
"""The boxes that a tracker would be given, and in each picture no fewer or more than so many."""
_LEAST_SIDE_PX = 16

type Answers = Sequence[Sequence[Array]]
"""For each trial, the model's outputs."""


class Agreement(NamedTuple):
    close: bool
    words: str


def compare(kind: Kind, actual: Answers, expected: Answers, int8: bool = False) -> Agreement:
    pairs = list(zip(actual, expected, strict=True))
    if not all(np.isfinite(values).all() for outputs in actual for values in outputs):
        return Agreement(False, "it overflows")
    if kind == "detector":
        errors = [_box_errors(*order) for (ours,), (theirs,) in pairs for order in ((ours, theirs), (theirs, ours))]
        shift, change = np.concatenate(errors).mean(0)
        slack = _INT8_SLACK if int8 else 1
        return Agreement(
            bool(shift <= slack * _MOST_SHIFT and change <= slack * _MOST_SCORE_CHANGE),
            f"on average a box's edges move by {shift:.2%} of its size and its score by {change:.4f}",
        )
    if kind == "embedder":
        cosine = np.min([_cosines(ours[index], theirs[index]).min() for ours, theirs in pairs for index in (0, 1)])
        return Agreement(bool(cosine >= LEAST_COSINE), f"the least cosine of its vectors and maps is {cosine:.6f}")
    change = np.max([abs(ours[0] - theirs[0]).max() for ours, theirs in pairs])
    return Agreement(bool(change <= _MOST_PROBABILITY_CHANGE), f"a probability moves by up to {change:.4f}")


def _box_errors(rows: Array, others: Array) -> Array:
    """For each of the best rows, how far off the most alike of `others` is: in its edges, and in its score."""
    count = np.clip((rows[:, 4] >= _JUDGED_SCORE).sum(), *_JUDGED_ROWS)
    errors = []
    for row in rows[np.argsort(-rows[:, 4])[:count]]:  # some designs give their rows in any order
        sides = np.tile(np.maximum(abs(row[2:4] - row[:2]), _LEAST_SIDE_PX), 2)
        shifts, changes = abs(others[:, :4] - row[:4]) @ (0.25 / sides), abs(others[:, 4] - row[4])
        nearest = (shifts + changes).argmin()
        errors.append((shifts[nearest], changes[nearest]))
    return np.array(errors)


def _cosines(first: Array, second: Array) -> Array:
    first, second = (values.reshape(len(values), -1).astype(float) for values in (first, second))
    return (first * second).sum(1) / np.maximum(np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1), 1e-30)
