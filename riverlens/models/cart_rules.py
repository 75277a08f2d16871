"""One-vs-all CART trees to rules in disjunctive normal form: section 4.1 of the neuro-fuzzy paper."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from riverlens.core.boxes import Array
from riverlens.inference.rules import QUANTITIES, Comparison, Condition, rounded

_LEAST_GAIN = 1e-4
"""Of purity, for a split to stay."""
_LEAF_SHARE, _LARGEST_LEAST_LEAF = 0.01, 10
"""A leaf has this share of the ships, or that many."""


def extract_rule(
    label: str, quantities: Array, members: Array, weights: Array, names: Sequence[str], depth: int, least_share: float
) -> list[Condition]:
    """From one tree over the quantities in `names`, grown on the ships that have them all.

    `quantities` is ships × 12, and `members` says which ships have the label. A leaf gives a condition if they are
    `least_share` of it. A rare class may reach that nowhere, and then its best leaf counts.
    """
    values = quantities[:, [QUANTITIES.index(name) for name in names]]
    if not members[rows := np.isfinite(values).all(1)].any():
        return []
    least_leaf = int(np.clip(_LEAF_SHARE * rows.sum(), 1, _LARGEST_LEAST_LEAF))
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=least_leaf, ccp_alpha=_LEAST_GAIN, random_state=0)
    tree.fit(values[rows], members[rows], sample_weight=weights[rows])
    leaves = [(share, path) for share, path in _leaves(tree.tree_, names, 0, {}) if path]
    least_share = min(least_share, max((share for share, _ in leaves), default=0))
    return [Condition(label=label, comparisons=path) for share, path in leaves if share >= least_share]


def _leaves(
    tree: Any, names: Sequence[str], node: int, path: dict[tuple[str, bool], float]
) -> Iterator[tuple[float, tuple[Comparison, ...]]]:
    """Each leaf's share of the class, and equation 1's comparisons. A later split replaces a looser one."""
    if tree.children_left[node] < 0:
        steps = sorted(path.items(), key=lambda step: (QUANTITIES.index(step[0][0]), not step[0][1]))
        comparisons = (Comparison(quantity=name, above=above, value=value) for (name, above), value in steps)
        yield tree.value[node, 0, -1] / tree.value[node].sum(), tuple(comparisons)
        return
    name, value = names[tree.feature[node]], rounded(tree.threshold[node])
    for above, child in ((False, tree.children_left[node]), (True, tree.children_right[node])):
        yield from _leaves(tree, names, child, path | {(name, above): value})
