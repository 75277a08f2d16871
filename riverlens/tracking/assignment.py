"""From the odds of single pairs to their probabilities, when no track and no ship may be used twice."""

import numpy as np

from riverlens.core.boxes import Array

_BEAM = 200
"""The likeliest assignments that are kept of a group of tracks that compete. Four tracks and four ships have 209."""
_NEGLIGIBLE = 1e-4


def joint_chances(rows: Array, ships: Array, odds: Array, prior: Array) -> Array:
    """Each pair's probability. `prior` is that of each value of an error which all pairs share.

    Pair i is track `rows[i]` with ship `ships[i]`. `odds` is pairs × values, against "no AIS". Assignments are counted
    out, because belief propagation is sure of whichever of two alike ships fits a little better.
    """
    groups = []
    belief = np.log(prior)
    for pairs in _competing(rows, ships, np.flatnonzero(odds.max(1, initial=0) > _NEGLIGIBLE)):
        chosen, weights = np.zeros((1, len(pairs)), bool), np.ones((1, len(prior)))
        same_ship = ships[pairs, None] == ships[pairs]
        for row in dict.fromkeys(rows[pairs].tolist()):
            mine = np.flatnonzero(rows[pairs] == row)
            before, added = np.nonzero(~(chosen @ same_ship[:, mine]))
            longer = chosen[before]
            longer[np.arange(len(before)), mine[added]] = True
            chosen = np.concatenate([chosen, longer])
            weights = np.concatenate([weights, weights[before] * odds[pairs[mine[added]]]])
            if len(chosen) > _BEAM:
                best = np.argpartition(weights @ prior, -_BEAM)[-_BEAM:]
                chosen, weights = chosen[best], weights[best]
            weights /= weights.max()
        total = weights.sum(0) + 1e-300
        belief = belief + np.log(total)
        groups.append((pairs, chosen.T @ weights / total))
    belief = np.exp(belief - belief.max())
    belief /= belief.sum()
    chances = np.zeros(len(rows))
    for pairs, by_value in groups:
        chances[pairs] = by_value @ belief
    return chances


def _competing(rows: Array, ships: Array, pairs: Array) -> list[Array]:
    """The pairs, in groups that share no track and no ship."""
    group_of = {row: row for row in rows[pairs].tolist()}
    first_row: dict[int, int] = {}
    for row, ship in zip(rows[pairs].tolist(), ships[pairs].tolist(), strict=True):
        mine, theirs = group_of[row], group_of[first_row.setdefault(ship, row)]
        if mine != theirs:
            group_of = {key: theirs if group == mine else group for key, group in group_of.items()}
    groups = np.array([group_of[row] for row in rows[pairs].tolist()])
    return [pairs[groups == group] for group in sorted(set(group_of.values()))]
