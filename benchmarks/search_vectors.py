"""The vectors on which search is timed: augmented crops of real and drawn hulls."""

import tempfile
from pathlib import Path

import numpy as np

from recipes.photos import drawn_hulls, spotted_hulls
from riverlens.core.boxes import Array
from riverlens.inference.embedder import Embedder
from riverlens.models.views import random_view

HULLS, VIEWS, STRANGERS = 2500, 12, 250
_REAL_HULLS = 2200


def embedded(data: Path) -> tuple[Array, Array]:
    """Hulls × views × width, and queries × width. Both are kept between runs.

    The queries are, by turns, a further view of one of those hulls and a view of a stranger.
    """
    embedder = Embedder()
    cache = Path(tempfile.gettempdir()) / f"riverlens-search-{embedder.model.id}-{HULLS}x{VIEWS}-{STRANGERS}.npz"
    if not cache.exists():
        random, (_, height, width, _) = np.random.default_rng(0), embedder.model.input_shapes["crop"]
        hulls = spotted_hulls(data, data / "../detector/boxes.json")[:_REAL_HULLS]
        hulls += [photos for _, photos in drawn_hulls(HULLS + STRANGERS - len(hulls), 2)]
        random.shuffle(hulls)

        def vector(hull: int) -> Array:
            photo = hulls[hull][random.integers(len(hulls[hull]))]
            return embedder.embed(random_view(photo, width, height, random)).vector

        print(f"Embedding {HULLS * VIEWS + 2 * STRANGERS:,} crops, which takes some minutes.", flush=True)
        views = np.array([[vector(hull) for _ in range(VIEWS)] for hull in range(HULLS)], np.float16)
        np.savez(cache, views=views, queries=[vector(hull) for n in range(STRANGERS) for hull in (n, HULLS + n)])
    with np.load(cache) as saved:
        return saved["views"], saved["queries"]
