"""Sets each part's reduction so that what changes between views of one hull counts little, and what lasts much.

A reduction that is learned by gradient keeps only what its training hulls needed, and does worse on other ships.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from riverlens.models.devices import half_precision
from riverlens.models.fgsr import FgsrNet, Reduction
from riverlens.models.reid_batches import Collection, draw_batch

_HULLS, _VIEWS = 4, 4
_FLOOR = 0.02
"""Of the mean variance, added to every direction's, so that those that barely vary are not blown up."""
_TOTAL_SHARE = 0.2
"""Of all the variance, counted as one hull's, so that no few directions decide every likeness."""
_PYRAMID_WEIGHT = 1.7
"""Of a global part that pools the pyramid, beside 1 for each other part."""
_FIRST_SEED = 1 << 40
"""Above any training step's."""


@torch.no_grad()
def whiten(network: FgsrNet, collections: Sequence[Collection], crops: int) -> None:
    """Measures on about `crops` views, shared out as the collections say."""
    device, batches = next(network.eval().parameters()).device, []
    for collection in collections:
        for seed in range(max(round(crops * collection.share / _HULLS / _VIEWS), 1)):
            batch = draw_batch([replace(collection, share=1)], network.size, _HULLS, _VIEWS, _FIRST_SEED + seed)
            with half_precision(device.type):
                batches.append(network.from_both_sides(batch.crops.to(device)).pooled)
    reductions = [module for module in network.modules() if isinstance(module, Reduction)]
    for number, (reduction, pooled) in enumerate(zip(reductions, zip(*batches, strict=True), strict=True)):
        views = torch.cat(pooled).cpu().double().unflatten(0, (-1, _VIEWS))
        weight = _PYRAMID_WEIGHT if number == 0 and network.size.pools_pyramid else 1.0
        matrix = weight * discriminant(views, network.part_width)
        reduction.linear.weight.copy_(matrix)
        reduction.norm.reset_parameters()
        reduction.norm.get_buffer("running_mean").copy_(matrix @ views.mean((0, 1)))


def discriminant(views: Tensor, width: int) -> Tensor:
    """From hulls × views × values, a width × values matrix.

    It keeps the directions in which hulls differ most for how much one hull's views do, and scales each to that.
    """
    apart = (views - views.mean(1, keepdim=True)).flatten(0, 1)
    within, total = apart.T @ apart / (len(apart) - len(views)), views.flatten(0, 1).T.cov()
    variances, directions = torch.linalg.eigh(within.lerp(total, _TOTAL_SHARE))
    white = directions / (variances + _FLOOR * variances.mean()).sqrt()
    best = (white @ torch.linalg.eigh(white.T @ total @ white)[1])[:, -width:]
    # Spread evenly over the values, so that their signs are a fair sketch of the vector.
    turn = torch.randn(width, best.shape[1], dtype=views.dtype, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(turn).Q @ best.T
