"""The FGSR paper's two losses. `parts` is batch × parts × width, and `hulls` gives each row's identity."""

import math

import torch
from torch import Tensor
from torch.nn import functional

TEMPERATURE = 0.08
TRIPLET_MARGIN = 0.3


def softmax_loss(parts: Tensor, hulls: Tensor, classes: Tensor) -> Tensor:
    """Equation 9 on each part. `classes` is its W: parts × width × identities."""
    logits = parts.transpose(0, 1) @ classes
    return functional.cross_entropy(logits.flatten(0, 1), hulls.repeat(len(logits)))


def batch_softmax_loss(parts: Tensor, hulls: Tensor) -> Tensor:
    """Equation 9 with the batch's other views for W, since a hull with few photos is too rare to learn its own."""
    views = functional.normalize(parts, dim=2).transpose(0, 1)
    itself = torch.eye(len(hulls), dtype=torch.bool, device=hulls.device)
    logits = (views @ views.transpose(1, 2) / TEMPERATURE).masked_fill(itself, -math.inf)
    return -logits.log_softmax(2)[:, (hulls[:, None] == hulls) & ~itself].mean()


def triplet_loss(parts: Tensor, hulls: Tensor) -> Tensor:
    """Equation 10, with its hinge restored: the batch-hard triplet loss, on parts of unit length."""
    views, same = functional.normalize(parts, dim=2).transpose(0, 1), hulls[:, None] == hulls
    distance = (2 - 2 * views @ views.transpose(1, 2)).clamp_min(1e-6).sqrt()
    hardest_same, hardest_other = (distance * same).amax(2), distance.masked_fill(same, math.inf).amin(2)
    return functional.relu(TRIPLET_MARGIN + hardest_same - hardest_other).mean()
