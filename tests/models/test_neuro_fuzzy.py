import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from riverlens.inference.rules import Comparison, Condition, Rulebook, quantities_of
from riverlens.models.cart_rules import extract_rule
from riverlens.models.fuzzy_rules import FuzzyRules
from riverlens.models.train_type import RECIPES, shown, train_type
from riverlens.models.type_figures import calibration_error, f1_figures, probabilities
from riverlens.models.typed_ships import LOOSE
from tests.fleet import fleet, maps

TABLE_5 = {
    "length <= 27.5, to_stern <= 16, draught > 3.75, to_port > 3.5": 0.1799,
    "length <= 57.5, beam <= 24, draught > 3.75, length > 27.5": 0.1035,
    "length <= 72.5, length > 57.5, to_stern > 52, draught > 5": 0.1089,
    "length <= 76.5, length > 72.5, to_stern > 52": 0.2242,
    "to_bow <= 32.5, to_stern <= 106.5, length > 76.5, to_bow > 31.5": 0.3835,
}
TUG = {"length": 27, "beam": 9, "draught": 4.2, "to_bow": 12, "to_stern": 15, "to_port": 4, "to_starboard": 5}


def condition(label, text):
    parts = (part.split() for part in text.split(", "))
    return Condition(
        label=label, comparisons=[Comparison(quantity=name, above=op == ">", value=value) for name, op, value in parts]
    )


def tug_rule(orness, slope):
    """The paper's table 5, with every slope the same per metre, and a second rule."""
    conditions = [*(condition("tug", text) for text in TABLE_5), condition("cargo", "length/beam > 5")]
    rules = FuzzyRules(Rulebook(classes={"tug": (52,), "cargo": (70,)}, conditions=conditions, orness=orness))
    with torch.no_grad():
        rules.slopes.copy_((slope / rules.gain.abs().clamp(min=0.1)).double().expm1().log())
        rules.log_weights.bias.copy_(3 + torch.tensor([*TABLE_5.values(), 9]).log())
    return rules.requires_grad_(False)


def worked_out(ship, orness, slope):
    """Equations 3 and 6 and table 1, one number at a time."""
    total = weights = 0
    for text, weight in TABLE_5.items():
        parts = [part.split() for part in text.split(", ")]
        if all(name in ship for name, _, _ in parts):
            margins = [(ship[name] - float(value)) * (1 if op == ">" else -1) for name, op, value in parts]
            memberships = [1 / (1 + math.exp(-slope * margin)) for margin in margins]
            truth = math.log(sum(math.exp(-orness * value) for value in memberships) / len(parts)) / -orness
            total, weights = total + weight * math.exp(orness * truth), weights + weight
    return math.log(total / weights) / orness


@pytest.mark.parametrize("orness", [2.14, 5.4, 14])
@pytest.mark.parametrize("changes", [{}, {"length": 75, "to_stern": 55, "to_bow": 20}, {"length": 180, "to_bow": 165}])
def test_the_papers_tug_rule_has_the_truth_that_its_equations_give(orness, changes):
    ship = TUG | changes
    found = tug_rule(orness, 1.5)(torch.tensor([[*ship.values()]]).float())
    assert found.rules[0, 0].item() == pytest.approx(worked_out(ship, orness, 1.5), abs=1e-5)
    assert found.weights[0].tolist() == pytest.approx([*TABLE_5.values(), 1], abs=1e-5)


def test_with_steep_slopes_the_truths_are_those_of_counting():
    """`missed` is the share of each condition's comparisons that the tug fails. 0.0045166 is exp(-5.4)."""
    truths = tug_rule(5.4, 40)(torch.tensor([[*TUG.values()]]).float()).truths[0, :5]
    missed = [0, 1 / 4, 3 / 4, 2 / 3, 2 / 4]
    assert truths.tolist() == pytest.approx([math.log(m + (1 - m) * 0.0045166) / -5.4 for m in missed], abs=1e-4)


def test_a_condition_on_a_missing_field_is_left_out_and_the_others_share_its_weight():
    ship = {name: value for name, value in TUG.items() if name != "draught"}
    found = tug_rule(5.4, 1.5)(torch.tensor([[*(TUG | {"draught": -1}).values()], [-1] * 7]).float())
    assert found.weights[0, :5].tolist() == pytest.approx([0, 0, 0, 0.2242 / 0.6077, 0.3835 / 0.6077], abs=1e-5)
    assert found.rules[0, 0].item() == pytest.approx(worked_out(ship, 5.4, 1.5), abs=1e-5)
    assert found.rules[1].tolist() == [0, 0]


def test_no_picture_can_reverse_a_comparison():
    rules, ships = tug_rule(5.4, 1), torch.tensor([[60, 10, *[-1] * 5], [40, 10, *[-1] * 5]]).float()
    slender, stout = rules(ships, -4.0).truths[:, -1].tolist()
    assert slender > 0.5 > stout


def test_a_learned_threshold_is_the_one_that_is_printed():
    rules, ship = tug_rule(5.4, 1), torch.tensor([[*TUG.values()]]).float()
    rules.shifts[0, 0] = 2 / 0.975
    before = rules(ship).truths
    rules.settle()
    assert rules.rulebook.conditions[0].words().startswith("length <= 25.5 and to_stern <= 16 and")
    assert rules(ship).truths == pytest.approx(before, abs=1e-4)


def test_a_printed_condition_admits_what_is_not_met():
    quantities = quantities_of(np.array([[*TUG.values()]]))[0]
    words = condition("tug", "length > 20, length/beam > 5").words(quantities)
    assert words == "length > 20 and length/beam > 5 (not met: 3)"


def test_a_trees_paths_to_its_class_become_the_conditions():
    measures = np.full((60, 7), 5.0)
    measures[:, 0], measures[-1, 0] = np.repeat([10, 30, 50], 20), np.nan
    rule = extract_rule("a", quantities_of(measures), measures[:, 0] != 30, np.ones(60), ["length", "beam"], 6, 0.5)
    assert [item.words() for item in rule] == ["length <= 20", "length > 40"]


@pytest.fixture(scope="module")
def network():
    return train_type(fleet(pictures=2), RECIPES["best"])


def test_the_picture_tells_what_the_sizes_cannot(network):
    new = fleet(pictures=1, seed=2)
    rows = new.pictures.maps
    by_ais = probabilities(network, new, new.measures, None)
    assert ((by_ais.argmax(1) == 2) == (new.types == 2)).all()
    assert (by_ais.argmax(1) == new.types).mean() < 0.8
    for measures in new.measures, new.measures * np.nan:
        assert (probabilities(network, new, measures, rows).argmax(1) == new.types).all()
    assert network.rules.rulebook.real_pairs


def test_a_ship_or_a_picture_unlike_any_that_it_knows_says_little(network):
    ships = fleet(3, pictures=1, seed=2)
    assert probabilities(network, ships, ships.measures * 3, None).max() < 0.4
    strange = replace(ships, maps=3 * maps(ships.types, np.random.default_rng(3)))
    assert probabilities(network, strange, ships.measures * np.nan, ships.pictures.maps).max() < 0.4


def test_in_the_papers_recipe_the_picture_acts_through_the_slopes_alone():
    ships = fleet(pictures=1)
    network = train_type(ships, replace(RECIPES["paper"], rate=2e-3, epochs=1))
    names = {item.quantity for condition in network.rules.rulebook.conditions for item in condition.comparisons}
    assert not any("/" in name for name in names)
    _, first, *_, looks, _ = network(ships.maps_at([0]), torch.ones(1, 1), shown(ships.measures))
    _, second, *_ = network(ships.maps_at([1]), torch.ones(1, 1), shown(ships.measures))
    assert (looks == 1).all() and (first - second).abs().max() > 0.05


@pytest.mark.parametrize("loose", [False, True])
def test_no_ship_and_no_photo_is_on_both_sides_of_a_split(loose):
    ships = fleet(pictures=2, loose=loose)
    ships = replace(ships, measures=ships.measures + np.arange(90)[:, None] * 1000)
    sides = ships.split(0.25, 3)
    assert np.bincount(sides[1].types).tolist() == [8, 8, 8]
    assert sorted(np.concatenate([side.measures[:, 0] // 1000 for side in sides])) == list(range(90))
    pairs = [side.pairs(np.random.default_rng(0)) for side in sides]
    assert set(pairs[0].maps // 2).isdisjoint(pairs[1].maps // 2)
    for side, (rows, pictures) in zip(sides, pairs, strict=True):
        assert (side.types[rows] == ships.pictures.types[pictures]).all()
        assert loose or (side.measures[rows, 0] // 1000 == pictures // 2).all()


def test_a_class_with_no_photos_is_lent_any():
    ships = fleet(pictures=1, loose=True)
    ships = replace(ships, pictures=ships.pictures.where(ships.pictures.types < 2))
    rows, pictures = ships.pairs(np.random.default_rng(0))
    assert set(pictures[ships.types[rows] == 2] % 3) == {0, 1}


def test_vessel_centred_is_the_mean_of_each_ships_maps():
    ships = fleet(6, pictures=2)
    centred = ships.vessel_centred()
    assert (centred.pictures.ships.tolist(), LOOSE in centred.pictures.ships) == (list(range(6)), False)
    assert centred.maps_at([1])[0] == pytest.approx(ships.maps_at([2, 3]).mean(0), abs=0.01)


def test_unknown_is_a_miss_and_overconfidence_is_measured():
    figures = f1_figures("", "", ["a", "b"], np.array([0, 0, 1, 1]), np.array([0, -1, 1, 1]))
    assert [figure.value for figure in figures] == pytest.approx([5 / 6, 2 / 3, 1])
    chances = np.array([[0.9, 0.1]] * 4 + [[0.4, 0.6]] * 4)
    assert calibration_error(chances, np.array([0, 0, 1, 1, 1, 1, 1, 0])) == pytest.approx((0.4 + 0.15) / 2)
