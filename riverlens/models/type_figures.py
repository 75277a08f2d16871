"""How good a type classifier's answers are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import average_precision_score, f1_score

from riverlens.core.boxes import Array
from riverlens.core.reports import MEASURES
from riverlens.inference.rules import Rulebook
from riverlens.inference.type_verdict import UNKNOWN, contradicted, verdicts
from riverlens.models.fgsr import PART_WIDTH, TYPE_MAP_SIDE
from riverlens.models.neuro_fuzzy import NeuroFuzzy
from riverlens.models.train_type import in_parts, shown
from riverlens.models.typed_ships import Pairs, TypedShips

_BINS = 15


class Figure(NamedTuple):
    """One cell of a table, from one split."""

    table: str
    row: str
    column: str
    value: float
    weight: float = 1.0
    """In the mean over the splits: for a share, how many it is a share of."""


def f1_figures(table: str, row: str, labels: list[str], types: Array, answers: Array) -> Iterator[Figure]:
    """`unknown` counts as a miss."""
    present = np.unique(types)
    scores = f1_score(types, answers, labels=present, average=None, zero_division=0)
    return _by_class(table, row, [labels[kind] for kind in present], list(scores))


def precision_figures(table: str, row: str, labels: list[str], types: Array, chances: Array) -> Iterator[Figure]:
    present = np.unique(types)
    scores = [average_precision_score(types == kind, chances[:, kind]) for kind in present]
    return _by_class(table, row, [labels[kind] for kind in present], scores)


def _by_class(table: str, row: str, labels: list[str], scores: list[float]) -> Iterator[Figure]:
    yield Figure(table, row, "all", float(np.mean(scores)))
    yield from (Figure(table, row, label, float(score)) for label, score in zip(labels, scores, strict=True))


def calibration_error(chances: Array, types: Array) -> float:
    """The expected gap between the likeliest label's probability and how often it is right."""
    sureness = chances.max(1)
    gaps = np.bincount(np.minimum(sureness * _BINS, _BINS - 1).astype(int), sureness - (chances.argmax(1) == types))
    return float(abs(gaps).sum() / len(types))


@torch.no_grad()
def probabilities(network: NeuroFuzzy, ships: TypedShips, measures: Array, maps: Array | None) -> Array:
    """`maps` are rows of the ships' table of them, one for each row of `measures`."""
    blank, pictured = torch.zeros(1, PART_WIDTH, TYPE_MAP_SIDE, TYPE_MAP_SIDE), torch.full((1, 1), maps is not None)
    parts = (
        network(blank if maps is None else ships.maps_at(maps[rows]), pictured.float(), shown(measures[rows]))[0]
        for rows in in_parts(np.arange(len(measures)))
    )
    return torch.cat([*parts]).numpy()


def case_figures(network: NeuroFuzzy, ships: TypedShips, scored: Pairs) -> Iterator[Figure]:
    """With each set of inputs that a station meets. `scored` has no maps if there are no pictures."""
    book, measures, types = network.rules.rulebook, ships.measures[scored.ships], ships.types[scored.ships]
    no_draught, length = (
        np.where(kept, measures, np.nan) for kept in (np.not_equal(MEASURES, "draught"), np.equal(MEASURES, "length"))
    )
    cases: dict[str, tuple[Array, Array | None]] = {"AIS": (measures, None), "AIS, no draught": (no_draught, None)}
    if len(scored.maps):
        cases |= {
            "picture and AIS": (measures, scored.maps),
            "picture and AIS, no draught": (no_draught, scored.maps),
            "picture and length": (length, scored.maps),
            "picture": (measures * np.nan, scored.maps),
        }
    chances = {case: probabilities(network, ships, *inputs) for case, inputs in cases.items()}
    for case, values in chances.items():
        yield from _case(case, values, types, list(ships.classes))
        if case in ("AIS", "picture and AIS"):
            yield from _flags(case, book, ships, scored.ships, values, chances["AIS"])
    counts = [len(types)] if ships.inland.all() else []
    for case, chosen in ("AIS, inland", ships.inland), ("AIS, inland with a type set", ships.inland & ~ships.untyped):
        if chosen.any() and chosen.sum() not in counts:  # or it would repeat a row
            counts.append(int(chosen.sum()))
            values = probabilities(network, ships, ships.measures[chosen], None)
            yield from _case(case, values, ships.types[chosen], list(ships.classes))
            yield from _flags(case, book, ships, np.flatnonzero(chosen), values, values)


def _share(table: str, row: str, column: str, hits: Array) -> Figure:
    return Figure(table, row, column, float(hits.sum() / max(hits.size, 1)), hits.size)


def _case(case: str, chances: Array, types: Array, labels: list[str]) -> Iterator[Figure]:
    answers = verdicts(chances)
    given = answers != UNKNOWN
    yield next(f1_figures("cases", case, labels, types, answers))._replace(column="macro-F1")
    yield _share("cases", case, "answered", given)
    yield _share("cases", case, "right", (answers == types)[given])
    yield _share("cases", case, f"always {labels[0]}", types[given] == 0)
    yield Figure("cases", case, "ECE", calibration_error(chances, types))
    yield Figure("cases", case, "ships", len(types))


def _flags(case: str, book: Rulebook, ships: TypedShips, rows: Array, chances: Array, plain: Array) -> Iterator[Figure]:
    """Each ship is tried with its own declaration, and with that of a ship of each other class."""
    random, types, kinds = np.random.default_rng(0), ships.types[rows], np.unique(ships.types)
    declarations = [ships.codes[rows], *(random.choice(ships.codes[ships.types == kind], len(rows)) for kind in kinds)]
    flagged = np.transpose(
        [contradicted(book, codes, ships.measures[rows, 0], chances, plain) for codes in declarations]
    )
    swapped, false = flagged[:, 1:], types[:, None] != kinds
    yield _share("flags", case, "honest", flagged[:, 0])
    yield _share("flags", case, "any other class", swapped[false])
    others = false * (types[:, None] == kinds).sum(0)
    yield Figure("flags", case, "another ship's", float((swapped * others).sum() / max(others.sum(), 1)), len(types))
