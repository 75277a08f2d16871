"""Teaches FGSR-Net to tell hulls apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from riverlens.models.devices import choose_device, half_precision, loader_workers
from riverlens.models.fgsr import FgsrNet
from riverlens.models.reid_batches import Collection, draw_batch
from riverlens.models.reid_losses import batch_softmax_loss, softmax_loss, triplet_loss

_EARLY_LAYERS = ("conv1", "bn1", "layer1")
_WARM_UP_SHARE = 0.04


@dataclass(frozen=True)
class Recipe:
    hulls: int
    """P: in a batch."""
    views: int
    """K: of each."""
    epochs: int
    optimiser: Literal["sgd", "adamw"]
    """SGD keeps one rate. AdamW's warms up, then falls along a cosine."""
    rate: float
    backbone_rate: float
    weight_decay: float
    classes: Literal["learned", "batch"]
    """Where the softmax loss gets its class weights."""
    keeps_early_layers: bool
    """Whether the backbone's first layers and its batch statistics stay as they are."""
    whitens: bool


RECIPES = {
    # Section 3.8.2, which gives no P, K or momentum: these are MGN's.
    "paper": Recipe(16, 4, 300, "sgd", 4e-4, 4e-4, 5e-4, "learned", keeps_early_layers=False, whitens=False),
    "best": Recipe(32, 2, 30, "adamw", 1.5e-3, 1e-4, 0.02, "batch", keeps_early_layers=True, whitens=True),
}


class Trainer:
    """Trains a network in place. A step's batch follows from its number, so a resumed run repeats an unbroken one."""

    def __init__(
        self, network: FgsrNet, collections: Sequence[Collection], recipe: Recipe, steps: int, device: str = "auto"
    ) -> None:
        self.network, self.steps, self.step = network, steps, 0
        self._collections, self._recipe, self.device = collections, recipe, choose_device(device)
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, weight in network.backbone.named_parameters():
            weight.requires_grad = not (recipe.keeps_early_layers and name.startswith(_EARLY_LAYERS))
        names = network.identity.names
        self._global_parts = [number for number, name in enumerate(names) if name.endswith("global")]
        hulls = sum(len(collection.hulls) for collection in collections) if recipe.classes == "learned" else 0

        self._classes = nn.Parameter(0.001 * torch.randn(len(names), network.part_width, hulls).to(self.device))
        heads = [weight for name, weight in network.named_parameters() if not name.startswith("backbone.")]
        groups: list[dict[str, Any]] = [{"params": network.backbone.parameters()}, {"params": [*heads, self._classes]}]
        self._optimiser = (
            torch.optim.SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        )

    def train(self) -> Iterator[float]:
        """Yields each remaining step's loss."""
        draw = partial(draw_batch, self._collections, self.network.size, self._recipe.hulls, self._recipe.views)
        steps: Any = range(self.step, self.steps)
        workers = loader_workers(self.device)
        for crops, hulls in DataLoader(steps, None, collate_fn=draw, num_workers=workers):  # type: ignore[arg-type]
            yield self._learn(crops.to(self.device), hulls.to(self.device))

    def _learn(self, crops: Tensor, hulls: Tensor) -> float:
        recipe, network = self._recipe, self.network.train()
        network.backbone.train(not recipe.keeps_early_layers)
        for group, rate in zip(self._optimiser.param_groups, (recipe.backbone_rate, recipe.rate), strict=True):
            group["lr"] = rate * self._rate_share()
        with half_precision(self.device):
            parts = network(crops).parts.float()
        loss = triplet_loss(parts[:, self._global_parts], hulls) + (
            softmax_loss(parts, hulls, self._classes)
            if recipe.classes == "learned"
            else batch_softmax_loss(parts, hulls)
        )
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self.step += 1
        return loss.item()

    def _rate_share(self) -> float:
        if self._recipe.optimiser == "sgd":
            return 1.0
        warmth = min((self.step + 1) / (_WARM_UP_SHARE * self.steps), 1)
        return warmth * (1 + math.cos(math.pi * self.step / self.steps)) / 2

    def state(self) -> dict[str, Any]:
        parts = {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}
        return parts | {"design": asdict(self.network.design), "classes": self._classes.data, "done": self.step}

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._classes.data, self.step = state["classes"].to(self.device), state["done"]
