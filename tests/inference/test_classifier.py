from dataclasses import replace

import numpy as np
import pytest

from riverlens.core.boxes import crop
from riverlens.core.reports import Particulars
from riverlens.export.type_sources import gather
from riverlens.inference.classifier import Classifier
from riverlens.inference.explanation import conditions_of, rule_set
from riverlens.sim.hulls import make_hull
from riverlens.sim.portrait import portrait
from riverlens.sim.render import Placed, Scenery

TANKER = Particulars.from_ais(None, 84, (285, 48, 30, 30), 21)
TUG = Particulars.from_ais(None, 52, (11, 19, 5, 6), 4.8)
BARGE = Particulars.from_ais(None, 79, (59, 8, 3, 4), 0)


@pytest.fixture(scope="module")
def classifier():
    return Classifier()


def map_of(classifier, kind, seed=3):
    ship = Placed(make_hull(seed, kind), np.array([0, 200.0]), 90)
    image, box = portrait(ship, Scenery(3, 0, 12, 500), 12, 720)
    return classifier.embedder().embed(crop(image, box)).type_map


@pytest.mark.parametrize(
    ("ship", "measures"),
    [
        (replace(BARGE, draught=0.3), (67, 7, None, 59, 8, 3, 4)),
        (replace(BARGE, draught=0.3, inland_draught=2.9), (67, 7, 2.9, 59, 8, 3, 4)),
        (Particulars(inland_length=85.5, inland_beam=9.5), (85.5, 9.5, *[None] * 5)),
        (Particulars(None, None, 7, 1, 1, 0, None, None, 85.5, 9.5), (85.5, 9.5, *[None] * 5)),
        (replace(BARGE, inland_length=180, inland_beam=7.2), (67, 7, None, 59, 8, 3, 4)),
        (Particulars.from_ais(None, None, (0, 67, 0, 7), 0), (67, 7, *[None] * 5)),
        (Particulars.from_ais(None, None, (4, 3, 1, 1), 0.4), (7, 2, 0.4, 4, 3, 1, 1)),
    ],
)
def test_what_ais_cannot_mean_is_unknown_or_comes_from_the_inland_message(ship, measures):
    assert ship.measures == measures


def test_the_type_comes_with_its_rule_and_is_unknown_from_nothing(classifier):
    answers = [*classifier.classify([TANKER, TUG, BARGE, Particulars(ship_type=70), Particulars(draught=3)])]
    assert [(answer.label, answer.source) for answer in answers] == [
        ("tanker", "ais"),
        ("tug", "ais"),
        ("cargo", "ais"),
        ("unknown", "none"),
        ("unknown", "none"),
    ]
    assert [bool(answer.because) for answer in answers] == [True] * 3 + [False] * 2
    assert "draught" not in answers[2].because
    assert sum(answers[0].probabilities.values()) == pytest.approx(1, abs=1e-3)


def test_the_reason_is_the_largest_term_of_the_winning_rule_whose_truth_follows_from_what_is_shown(classifier):
    orness = classifier.rulebook.orness
    for answer in classifier.classify([TANKER, TUG, BARGE]):
        shown = [item for item in conditions_of(classifier, answer) if item.label == answer.label]
        terms = [item.weight * np.exp(orness * item.truth) for item in shown]
        assert shown[np.argmax(terms)].condition == answer.because
        assert np.log(sum(terms)) / orness == pytest.approx(answer.rules[answer.label], abs=1e-3)
    assert len(rule_set(classifier)) == len(classifier.rulebook.conditions)


def test_a_size_that_no_ship_has_is_unknown_and_accuses_nobody(classifier):
    (answer,) = classifier.classify([Particulars.from_ais(None, 52, (30, 30, 30, 30), 2)])
    assert (answer.label, answer.mismatch) == ("unknown", False)


@pytest.mark.parametrize(
    ("ship", "code", "flagged"),
    [
        *((TANKER, code, code in (52, 30)) for code in (84, 52, 30, 99, None)),
        (TUG, 84, True),
        (TUG, 80, False),
    ],
)
def test_only_a_declaration_that_says_something_can_be_false(classifier, ship, code, flagged):
    honest, answer = classifier.classify([ship, replace(ship, ship_type=code)])
    assert (answer.mismatch, answer.probabilities) == (flagged, honest.probabilities)


def test_with_no_ais_the_picture_and_the_measured_length_decide(classifier):
    hulls = [make_hull(seed, kind) for seed in range(8) for kind in ("cargo", "tanker", "passenger", "tug")]
    ships = [(map_of(classifier, hull.kind, hull.seed), hull.length_m) for hull in hulls]
    answers = [next(classifier.classify([Particulars(ship_type=70)], *ship)) for ship in ships]
    assert {(answer.source, answer.mismatch) for answer in answers} == {("image", False)}
    right = [answer for answer, hull in zip(answers, hulls, strict=True) if answer.label == hull.kind]
    assert len(right) + [answer.label for answer in answers].count("unknown") == len(hulls)
    assert len(right) >= 26 and len({answer.label for answer in right}) == 4
    assert all(answer.because.endswith("its looks say tanker") for answer in right if answer.label == "tanker")
    (longer,) = classifier.classify([Particulars()], ships[0][0], 3 * ships[0][1])
    assert longer.probabilities != answers[0].probabilities


def test_other_peoples_photos_do_not_make_it_accuse_a_ship(classifier):
    (answer,) = classifier.classify([BARGE], map_of(classifier, "passenger"))
    assert (answer.source, answer.mismatch) == ("image+ais", False)


def test_an_inland_tanker_is_not_accused_for_having_a_cargo_ships_size(classifier):
    tankers = [make_hull(seed, "tanker").particulars for seed in range(100)]
    assert not any(answer.mismatch for answer in classifier.classify(tankers))


def test_hardly_a_ship_on_the_seine_is_accused(classifier, data):
    ships = gather(sorted((data / "ais/seine-vernon").glob("*.log*"))).ships.values()
    flags = [answer.mismatch for answer in classifier.classify([*ships]) if answer.declared]
    assert len(flags) > 50 and np.mean(flags) <= 0.02
