"""P×K batches: P hulls, with K random views of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from riverlens.models.fgsr import Size
from riverlens.models.views import Photo, Variety, random_view


@dataclass(frozen=True)
class Collection:
    """Hulls of one source."""

    hulls: Sequence[Sequence[Photo]]
    share: float
    """Of each batch."""
    variety: Variety
    together: int = 1
    """So many neighbouring hulls are drawn at once: sister ships teach most side by side."""


class Batch(NamedTuple):
    crops: Tensor  # views × height × width × 3
    hulls: Tensor  # views: each one's hull, counted through all the collections


def draw_batch(collections: Sequence[Collection], size: Size, hulls: int, views: int, seed: int) -> Batch:
    random, crops, labels, first = np.random.default_rng(seed), [], [], 0
    for collection in collections:
        groups = len(collection.hulls) // collection.together
        count = min(round(hulls * collection.share / collection.together), groups)
        for group in random.choice(groups, count, replace=False):
            side = random.choice((1, -1))
            for index in range(group * collection.together, (group + 1) * collection.together):
                photos = collection.hulls[index]
                for number in np.resize(random.permutation(len(photos)), views).tolist():
                    view = random_view(photos[number], size.width, size.height, random, collection.variety)
                    crops.append(view[:, ::side])
                    labels.append(first + index)
        first += len(collection.hulls)
    return Batch(torch.from_numpy(np.array(crops)), torch.tensor(labels))
