"""Whether a ship, or a picture, is like those that the type classifier learned from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_CELL = 0.06
"""Training ships are counted in cells of this share of length and of beam."""
_REACH = (0.12, 0.08)
"""A ship this much off in length, or in beam, counts as 0.6 of one."""
_SLACK_M = 4.0
"""Added to both first. AIS rounds each side to a metre, which is much of a small boat."""

_FLOOR = 0.05
"""Of the mean variance, added to every direction's, so that few pictures still give a usable spread."""
_KEPT = 0.99
"""This share of held-out pictures lies within a distance of 1."""
_HALF_AT, _FADE = 1.2, 0.1
"""The distance at which trust is a half, and over which it fades."""


class KnownShips(nn.Module):
    def __init__(self, cells: int, labels: int) -> None:
        super().__init__()
        self.places, self.counts = nn.Buffer(torch.zeros(2, cells)), nn.Buffer(torch.zeros(cells, labels))

    @classmethod
    def of(cls, measures: Tensor, types: Tensor, labels: int) -> "KnownShips":
        sized = (measures[:, :2] > 0).all(1)
        cells, cell_of = (_place(measures[sized]) / _CELL).round().unique(dim=0, return_inverse=True)
        known = cls(len(cells), labels)
        known.places.copy_(cells.T * _CELL)
        known.counts.index_add_(0, cell_of, functional.one_hot(types[sized], labels).float())
        return known

    def forward(self, measures: Tensor) -> tuple[Tensor, Tensor]:
        """Ships × labels, twice: how many training ships are about as long, and how many are also about as wide."""
        place, known = _place(measures), (measures[:, :2] > 0).float()
        long, wide = (
            torch.exp(-0.5 * ((place[:, [side]] - self.places[side]) / reach).square() * known[:, [side]])
            for side, reach in enumerate(_REACH)
        )
        long = long * known[:, :1]
        return long @ self.counts, (long * wide) @ self.counts


def _place(measures: Tensor) -> Tensor:
    return (measures[:, :2] + _SLACK_M).log()


class KnownPictures(nn.Module):
    """By the Mahalanobis distance of a map's mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.middle, self.whitening = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.zeros(width, width))
        self.learned = nn.Buffer(torch.zeros(1))

    def learn(self, means: Tensor, held_out: Tensor) -> None:
        """Both are pictures × width."""
        variances, directions = torch.linalg.eigh(means.T.cov())
        self.middle.copy_(means.mean(0))
        self.whitening.copy_(directions / (variances + _FLOOR * variances.mean() + 1e-9).sqrt())
        self.whitening.div_(self.distance(held_out).quantile(_KEPT).sqrt().clamp(min=1))
        self.learned.fill_(1)

    def distance(self, means: Tensor) -> Tensor:
        return ((means - self.middle) @ self.whitening).square().sum(1, keepdim=True)

    def forward(self, means: Tensor) -> Tensor:
        """Pictures × 1: near 1 for one like the training pictures, and near 0 for one unlike them all."""
        return self.learned * torch.sigmoid((_HALF_AT - self.distance(means)) / _FADE)
