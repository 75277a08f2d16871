import numpy as np
import pytest

from riverlens.identity.levels import Trial, levels_from


def trials(count, seed=0, own=(0.9, 0.03)):
    random = np.random.default_rng(seed)
    return [Trial(*row) for row in random.normal((0.6, own[0], 0.3), (0.05, own[1], 0.1), (count, 3)).tolist()]


def test_nothing_is_named_until_there_are_300_trials():
    assert levels_from([*trials(299), Trial(None, 0.9, None)]).threshold is None
    assert levels_from(enough := trials(300)).threshold > max(trial.stranger for trial in enough)


@pytest.mark.parametrize("count", [300, 1000])
def test_the_threshold_holds_for_strangers_that_it_was_not_set_on(count):
    unseen = np.random.default_rng(99).normal(0.6, 0.05, 100_000)
    rates = np.array([(unseen >= levels_from(trials(count, seed)).threshold).mean() for seed in range(60)])
    assert 0.002 < rates.mean() < 0.008
    assert (rates > 0.01).mean() < 0.2


def test_borrowers_among_the_trials_do_not_hide_other_borrowers():
    level = levels_from(trials(200) + trials(30, 1, own=(0.3, 0.1))).mismatch_below
    assert 0.55 < level < 0.7


def test_a_return_that_sister_ships_keep_under_the_threshold_is_no_new_hull():
    levels = levels_from([*trials(300), *[Trial(0.93, 0.95, 0.3)] * 10])
    assert levels.threshold > 0.93 and 0.7 < levels.new_below < 0.8


def test_a_model_that_tells_little_accuses_almost_no_honest_ship():
    weak = trials(1000, own=(0.45, 0.15))
    assert np.mean([trial.own < levels_from(weak).mismatch_below for trial in weak[:300]]) < 0.01


def test_levels_from_the_site_file_stand():
    levels = levels_from(trials(400), 0.95, 0.2)
    assert (levels.threshold, levels.mismatch_below) == (0.95, 0.2)
    assert not any(map(levels_from(trials(400), None, 0.99).unlike_itself, trials(400)))
    assert levels_from(trials(29)).mismatch_below is None
