"""Many slightly altered ships, each with a forest's opinion of it.

Rules that learn from these keep to what lasts. From the few true ships of a rare class they would learn accidents.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from riverlens.core.boxes import Array
from riverlens.inference.rules import quantities_of
from riverlens.models.typed_ships import TypedShips

_TREES, _FOREST_SHARE = 60, 0.8
_BOLDNESS = 1.4
"""A forest's votes are less sure than they should be, so they are raised to this power."""
_MOST_ERROR = 0.05
"""A size is altered by a normal share whose deviation is up to this. A draught, which cargo changes, by twice that."""
_DRAW_BALANCE = 0.7
"""Rare classes are drawn more often than they weigh, so that every batch has some."""


class Lessons(NamedTuple):
    measures: Array  # n × 7
    targets: Array  # n × labels
    weights: Array
    inland: Array


def draw_ships(ships: TypedShips, balance: float, count: int, random: np.random.Generator) -> Lessons:
    """As they are, each with its own label."""
    chances = ships.weights(max(_DRAW_BALANCE, balance) if balance else 0)
    rows = random.choice(len(ships), count, p=chances / chances.sum())
    targets, weights = np.eye(len(ships.classes))[ships.types[rows]], (ships.weights(balance) / chances)[rows]
    return Lessons(ships.measures[rows], targets, weights, ships.inland[rows])


def taught(lessons: Lessons, ships: TypedShips, balance: float, random: np.random.Generator) -> Lessons:
    """The same ships, altered. The forest's opinion makes up most of each target."""
    forest = ExtraTreesClassifier(_TREES, min_samples_leaf=2, max_features=0.5, random_state=0, n_jobs=-1)
    forest.fit(_features(ships.measures), ships.types, sample_weight=ships.weights(balance))
    count = len(lessons.weights)
    errors = random.normal(0, _MOST_ERROR, (4, count)) * random.random(count)
    measures = lessons.measures * np.exp(errors[[0, 1, 2, 0, 0, 1, 1]].T * (1, 1, 2, 1, 1, 1, 1))
    measures[:, 3:5] += np.outer(2 * errors[3] * measures[:, 3:5].min(1), (1, -1))  # the antenna moves along the hull
    opinions = forest.predict_proba(_features(measures)) ** _BOLDNESS
    targets = (1 - _FOREST_SHARE) * lessons.targets
    targets[:, forest.classes_] += _FOREST_SHARE * opinions / opinions.sum(1, keepdims=True)
    return lessons._replace(measures=measures, targets=targets)


def _features(measures: Array) -> Array:
    return np.nan_to_num(quantities_of(measures), nan=-1)
