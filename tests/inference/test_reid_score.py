from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from riverlens.core.errors import RiverlensError
from riverlens.inference.reid_folder import Sample
from riverlens.inference.reid_score import RANKS, score_vectors, scored_samples
from tests.reid import BLUE, GREEN, RED, close_up, colour_embedder
from tests.servers import refusal, riverlens, rows_of


def score_angles(*rows):
    """Each row is an identity, a passage, a split and the vector's direction in degrees."""
    angles = np.radians([row[3] for row in rows])
    return score_vectors([Sample(Path(), *row[:3]) for row in rows], np.c_[np.cos(angles), np.sin(angles)])


def test_a_worked_example_leaves_out_only_the_querys_own_passage():
    score = score_angles(
        ("a", "1", "query", 0),
        ("a", "1", "gallery", 1),
        ("b", "1", "gallery", 10),
        ("a", "2", "gallery", 20),
        ("", "2", "gallery", 30),
        ("a", "3", "gallery", 40),
        ("b", "2", "query", 11),
        ("c", "1", "query", 90),
    )
    figures = {name: figure.value for name, figure in score.figures.items()}
    assert (score.queries, score.gallery, score.returning_passages, score.stranger_trials) == (2, 5, 2, 3)
    assert (figures["rank_1"], figures["rank_5"], figures["map"]) == (0.5, 1, ((1 / 2 + 2 / 4) / 2 + 1) / 2)
    assert (score.threshold, figures["named"]) == (pytest.approx(np.cos(np.radians(9))), 0.5)


def test_it_agrees_with_sklearn_and_a_plain_sort():
    random = np.random.default_rng(1)
    ships, passages = random.integers(60, size=600), random.integers(4, size=600)
    vectors = random.normal(size=(60, 8))[ships] + random.normal(size=(600, 8))
    score = score_vectors([Sample(Path(), str(a), str(b)) for a, b in zip(ships, passages, strict=True)], vectors)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    precisions, ranks = [], []
    for ship, passage, vector in zip(ships, passages, vectors, strict=True):
        kept = (ships != ship) | (passages != passage)
        if (truth := ships[kept] == ship).any():
            precisions.append(average_precision_score(truth, vectors[kept] @ vector))
            ranks.append(truth[np.argsort(-vectors[kept] @ vector)].argmax() + 1)
    expected = [*(np.mean(np.array(ranks) <= rank) for rank in RANKS), np.mean(precisions)]
    assert [figure.value for figure in score.figures.values()][:6] == pytest.approx(expected, abs=1e-5)


def test_a_model_that_gives_one_vector_for_everything_wins_no_tie():
    figures = score_angles(*((ship, passage, None, 0) for ship in "abc" for passage in "12")).figures
    assert (figures["rank_1"].value, figures["map"].value, figures["named"].value) == (0, pytest.approx(1 / 5), 0)


def test_the_threshold_lets_one_stranger_in_a_hundred_through():
    """Ship n is 0.5 + n/1000 like itself and 0.3005 + n/1000 like a distractor, so the fourth highest is 0.5965."""
    samples, vectors = [], np.zeros((300, 3, 300, 2))
    for ship in range(300):
        samples += [Sample(Path(), str(ship), "1", "query"), Sample(Path(), str(ship), "2", "gallery")]
        samples.append(Sample(Path(), "", "3", "gallery"))
        angles = np.arccos([1, 0.5 + ship / 1000, 0.3005 + ship / 1000])
        vectors[ship, :, ship] = np.c_[np.cos(angles), np.sin(angles)]
    score = score_vectors(samples, vectors.reshape(900, 600))
    assert (score.threshold, score.figures["named"].value) == pytest.approx((0.5965, 203 / 300))
    assert score.enough_strangers


def test_a_passage_is_named_from_all_its_pictures():
    gallery = ("a", "0", "gallery", 0), ("b", "0", "gallery", 90)
    score = score_angles(*gallery, ("a", "1", "query", 50), ("a", "1", "query", 0))
    assert (score.figures["rank_1"].value, score.figures["named"].value, score.stranger_trials) == (0.5, 1, 1)


@pytest.mark.parametrize("pictures", [1, 20])
def test_the_interval_follows_the_ships_and_not_their_pictures(pictures):
    """Half of 100 ships are found: a binomial's 95% interval is 40% to 60%."""
    rows = [(str(ship), "0", "gallery", ship) for ship in range(100)]
    rows += [(str(ship), "1", "query", ship - ship % 2) for ship in range(100)] * pictures
    assert score_angles(*rows).figures["rank_1"] == pytest.approx((0.5, 0.4, 0.6), abs=0.011)


@pytest.mark.parametrize(("rows", "cause"), [(["a1", "a1", "b2"], "another passage"), (["a1", "a2"], "only one ship")])
def test_a_set_that_cannot_be_scored_is_refused(rows, cause):
    with pytest.raises(RiverlensError, match=cause):
        scored_samples([Sample(Path(), *row) for row in rows])


@pytest.fixture
def market(tmp_path):
    for camera, folder in enumerate(("query", "bounding_box_test")):
        (tmp_path / folder).mkdir()
        for ship in range(1, 31):
            (tmp_path / folder / f"{ship:04}_c{camera}s1_000451_03.png").write_bytes(close_up(ship, camera))
    return tmp_path


def test_each_choice_of_parts_is_scored_on_its_own_columns(market):
    model = colour_embedder(market / "m.onnx", [RED, BLUE, BLUE, GREEN], "global,horizontal,horizontal,vertical")
    rows = {
        row["parts"]: row["rank_1"]["value"] for row in rows_of("eval", "reid", market, "--model", model, "--parts")
    }
    assert list(rows) == ["global", "horizontal", "vertical", "stripes", "all"]
    assert rows["horizontal"] == 1
    assert max(rows["global"], rows["vertical"]) < 0.2
    assert "too few trials" in riverlens("eval", "reid", market, "--model", model).stdout


@pytest.mark.parametrize(("parts", "cause"), [(None, "does not name its parts"), ("global,vertical", "gives 256")])
def test_parts_that_the_model_does_not_have_are_refused(market, parts, cause):
    model = colour_embedder(market / "m.onnx", [BLUE], parts)
    assert cause in refusal("eval", "reid", market, "--model", model, "--parts")
