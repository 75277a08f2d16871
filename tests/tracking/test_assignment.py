import itertools

import numpy as np
import pytest

from riverlens.tracking.assignment import joint_chances


def counted_out(odds, prior):
    tracks, ships, _ = odds.shape
    chances = np.zeros((tracks, ships + 1))
    for choice in itertools.product(range(ships + 1), repeat=tracks):
        used = [(track, ship) for track, ship in enumerate(choice) if ship < ships]
        if len({ship for _, ship in used}) == len(used):
            chances[range(tracks), choice] += prior @ np.prod([prior * 0 + 1, *(odds[pair] for pair in used)], 0)
    return (chances / chances.sum(1, keepdims=True))[:, :ships]


def chances_of(odds, prior):
    rows, ships = np.indices(odds.shape[:2]).reshape(2, -1)
    return joint_chances(rows, ships, odds.reshape(len(rows), -1), prior).reshape(odds.shape[:2])


@pytest.mark.parametrize("seed", range(5))
def test_chances_are_the_exact_ones_under_a_shared_error(seed):
    random, prior = np.random.default_rng(seed), np.array([0.7, 0.2, 0.1])
    odds = np.exp(random.normal(0, 3, (4, 4, 3))) * (random.random((4, 4, 1)) < 0.5)
    assert chances_of(odds, prior) == pytest.approx(counted_out(odds, prior), abs=1e-3)


def test_two_alike_ships_on_two_tracks_stay_in_doubt():
    odds = np.array([[1500.0, 1000], [1000, 1500]])[..., None]
    assert chances_of(odds, np.ones(1))[0] == pytest.approx([0.69, 0.31], abs=0.01)
