import numpy as np
import pytest

from riverlens.core.vectors import PICTURES_PER_VESSEL, Filed, signs
from riverlens.identity.gallery import Gallery, Match


class Shelf(dict):
    """Vectors by image. An image is named by its vessel and its number, which is also its passage."""

    def __init__(self, **vessels):
        self.fetched, self.gallery = 0, Gallery(self.fetch)
        for vessel, vectors in vessels.items():
            self.put(vessel, vectors)

    def put(self, vessel, vectors):
        self.update({f"{vessel}-{n}": vector for n, vector in enumerate(vectors)})
        self.gallery.put(vessel, [Filed(f"{vessel}-{n}", str(n), signs(vector)) for n, vector in enumerate(vectors)])

    def fetch(self, images):
        self.fetched += len(images)
        return np.array([self[image] for image in images])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fleet(width, vessels=200):
    """Vessels × pictures × width, and two more pictures of each."""
    random = np.random.default_rng(0)
    hulls = random.standard_normal((vessels, 1, 12)) + 0.4 * random.standard_normal((vessels, 32, 12))
    vectors = unit(hulls @ random.standard_normal((12, width)))
    return vectors[:, :PICTURES_PER_VESSEL], vectors[:, PICTURES_PER_VESSEL:]


def test_each_pictures_best_likeness_is_averaged_by_vessel():
    x, y, z = np.eye(3)
    gallery = Shelf(a=[x, y], b=[z], c=[unit(x + z)]).gallery
    assert gallery.search([x, y], 2) == [Match("a", 1.0), Match("c", 0.354)]
    assert gallery.search([x, y], 9, without="a") == [Match("c", 0.354), Match("b", 0.0)]
    assert Shelf().gallery.search([x], 2) == gallery.search([], 2) == Shelf(a=[x]).gallery.search([x], 2, "a") == []


def test_a_vessels_likeness_can_leave_out_a_passage():
    x, y = np.eye(2)
    gallery = Shelf(a=[x, unit(x + y)], b=[y]).gallery
    assert (gallery.likeness([x], "a"), gallery.likeness([x], "a", without_passage="0")) == (1.0, 0.707)
    assert (gallery.likeness([x], "b", without_passage="0"), gallery.likeness([x], "c")) == (None, None)
    assert (gallery.images_like(y, 1, "a"), gallery.images_like(y, 2)) == (["a-1"], ["b-0", "a-1"])


@pytest.mark.parametrize("width", [500, 2304])
def test_search_finds_the_exact_answer_from_a_small_share_of_the_vectors(width):
    known, queries = fleet(width)
    shelf = Shelf(**{f"v{n}": vectors for n, vectors in enumerate(known)})
    for n in range(20):
        exact = (known @ queries[n].T).max(1).mean(1)
        best = [Match(f"v{v}", pytest.approx(exact[v], abs=6e-4)) for v in np.argsort(-exact)[:3]]
        assert shelf.gallery.search(queries[n], 2) == best[:2]
        assert shelf.gallery.search(queries[n], 1, without=best[0].vessel) == best[1:2]
    assert shelf.fetched / 40 < 0.05 * len(shelf)


def test_vessels_with_many_pictures_do_not_crowd_out_the_rest():
    x, y = np.eye(2)
    gallery = Shelf(**{f"ferry{n}": [x] * PICTURES_PER_VESSEL for n in range(7)}, barge=[y]).gallery
    assert gallery.search([x], 8)[-1] == Match("barge", 0.0)


def test_the_others_are_still_found_after_vessels_are_forgotten_or_replaced():
    known, _ = fleet(256, 40)
    shelf = Shelf(**{f"v{n}": vectors for n, vectors in enumerate(known)})
    for n in 39, 0, 17, 99:
        shelf.gallery.forget(f"v{n}")
    shelf.put("v5", known[0, :3])
    kept = {f"v{n}": known[n] for n in range(1, 39) if n != 17} | {"v5": known[0, :3]}
    assert shelf.gallery.vessels == kept.keys()
    for vessel, vectors in kept.items():
        for n, vector in enumerate(vectors):
            assert shelf.gallery.images_like(vector, 1) == [f"{vessel}-{n}"]
