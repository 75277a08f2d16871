"""The neuro-fuzzy paper's tables 4 and 6: train on some ships, score on the others, and repeat."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from riverlens.core.boxes import Array
from riverlens.core.errors import RiverlensError
from riverlens.inference.type_verdict import verdicts
from riverlens.models.neuro_fuzzy import NeuroFuzzy
from riverlens.models.train_type import Recipe, in_parts, shown, train_type
from riverlens.models.type_baselines import TABULAR, Bilinear, ImageAlone, tabular_types, train_baseline
from riverlens.models.type_figures import Figure, case_figures, f1_figures, precision_figures, probabilities
from riverlens.models.typed_ships import Pairs, TypedShips

log = logging.getLogger(__name__)

HELD_OUT = 0.25
"""Section 5.3."""
DEPTHS, ORNESSES = (4, 6, 8, 10), (14.0, 5.4, 2.14)


class Mean(NamedTuple):
    value: float
    deviation: float
    """Among the splits."""


def means(figures: Iterable[Figure]) -> dict[str, dict[str, dict[str, Mean]]]:
    """By table, row and column."""
    cells = defaultdict[tuple[str, str, str], list[tuple[float, float]]](list)
    for figure in figures:
        cells[figure[:3]] += [figure[3:]] * bool(figure.weight)
    tables = dict[str, dict[str, dict[str, Mean]]]()
    for (table, row, column), splits in cells.items():
        if splits:
            values, weights = np.transpose(splits)
            mean = Mean(float(np.average(values, weights=weights)), float(values.std()))
            tables.setdefault(table, {}).setdefault(row, {})[column] = mean
    return tables


def _scored(ships: TypedShips, complete: bool, seed: int) -> Pairs:
    """Every model is scored on these. If there are pictures, they are the ships that have one."""
    wanted = ships.complete | (not complete)
    if len(ships.pictures.maps):
        pairs = ships.pairs(np.random.default_rng(seed))
        scored = Pairs(*(values[wanted[pairs.ships]] for values in pairs))
    else:
        scored = Pairs(np.flatnonzero(wanted), np.zeros(0, int))
    if not len(scored.ships):
        raise RiverlensError("No ship is left to score on. Give more ships, or drop --complete.")
    return scored


def score_network(network: NeuroFuzzy, ships: TypedShips, complete: bool, seed: int = 0) -> Iterator[Figure]:
    ships = ships.vessel_centred()
    return case_figures(network, ships, _scored(ships, complete, seed))


def _pictured_chances(
    ships: TypedShips, held: TypedShips, scored: Pairs, recipe: Recipe, seed: int
) -> dict[str, Array]:
    chances, measures = {}, held.measures[scored.ships]
    for name, kind in ("bilinear", Bilinear), ("image alone", ImageAlone):
        network = train_baseline(kind, ships, recipe, seed)  # type: ignore[arg-type]
        with torch.no_grad():
            parts = in_parts(np.arange(len(measures)))
            logits = [network(held.maps_at(scored.maps[rows]), shown(measures[rows])) for rows in parts]
        chances[name] = torch.cat(logits).softmax(1).numpy()
    return chances


def compare(everything: TypedShips, recipe: Recipe, seeds: int, complete: bool) -> Iterator[Figure]:
    """Table 4, and our classifier's other figures."""
    labels = list(everything.classes)
    for seed in range(seeds):
        log.info("Split %d of %d.", seed + 1, seeds)
        by_image = everything.split(HELD_OUT, seed)
        by_vessel = by_image[0].vessel_centred(), by_image[1].vessel_centred()
        # With one picture to a ship, the two are the same.
        modes = [by_vessel] if all(a is b for a, b in zip(by_image, by_vessel, strict=True)) else [by_vessel, by_image]
        for mode in modes:
            ships, held = mode
            network, scored = train_type(ships, recipe, seed=seed), _scored(held, complete, seed)
            measures, types, chances = held.measures[scored.ships], held.types[scored.ships], {}
            if len(scored.maps):
                chances["ours"] = probabilities(network, held, measures, scored.maps)
                chances |= _pictured_chances(ships, held, scored, recipe, seed)
            if mode is modes[-1]:
                for name, values in chances.items():
                    yield from precision_figures("by image", name, labels, types, values)
            if mode is by_vessel:
                answers = {name: verdicts(p) if name == "ours" else p.argmax(1) for name, p in chances.items()}
                answers["ours, AIS alone"] = verdicts(probabilities(network, held, measures, None))
                answers |= {name: tabular_types(name, ships, recipe.balance, measures) for name in TABULAR}
                for name, values in answers.items():
                    yield from f1_figures("by vessel", name, labels, types, values)
                yield from case_figures(network, held, scored)


def ablate(everything: TypedShips, recipe: Recipe, seeds: int, complete: bool) -> Iterator[Figure]:
    """Table 6."""
    everything = everything.vessel_centred()
    for seed, depth, orness in itertools.product(range(seeds), DEPTHS, ORNESSES):
        log.info("Split %d of %d, depth %d, r %g.", seed + 1, seeds, depth, orness)
        ships, held = everything.split(HELD_OUT, seed)
        network = train_type(ships, replace(recipe, depth=depth, orness=orness), seed=seed)
        scored, column, conditions = _scored(held, complete, seed), f"depth {depth}", network.rules.rulebook.conditions
        chances = probabilities(network, held, held.measures[scored.ships], scored.maps if len(scored.maps) else None)
        figures = f1_figures(
            "ablation", f"r = {orness:g}", list(held.classes), held.types[scored.ships], verdicts(chances)
        )
        yield next(figures)._replace(column=column)
        yield Figure("size", "conditions", column, len(conditions))
        yield Figure("size", "comparisons", column, sum(len(condition.comparisons) for condition in conditions))
