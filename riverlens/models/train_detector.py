"""Fine-tunes a YOLO detector, gently enough that a few frames of one site do not undo the rest."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from riverlens.core.boxes import Box, Image
from riverlens.models.crops import HEIGHT, WIDTH, Crops
from riverlens.models.devices import choose_device, loader_workers

BATCH = 8
PEAK_RATE = 2e-3
"""Of a tensor's typical weight, per step. Folding in batch normalisation leaves layers on very different scales."""
TUNED_SHARE = 0.7
"""The result lies this far from the start toward the tuned weights, which keeps most of the gain and forgets less."""
_WEIGHT_SCALES = (0.01, 0.5)
"""A tensor of zeros must still move, and a large score bias must not outrun the features."""
_WARM_UP_STEPS = 20
"""Adam's first steps are full-sized whatever the gradient."""
_LONGEST_GRADIENT = 10.0


class Tuner:
    def __init__(self, network: Any, ship_class: int, steps: int, device: str) -> None:
        """`device` is auto, cpu or cuda."""
        from ultralytics.cfg import get_cfg

        self.device = choose_device(device)
        self.step, self.steps, self._ship_class = 0, steps, ship_class
        self._start = {name: weight.detach().clone() for name, weight in network.named_parameters()}
        self._network = network.to(self.device, memory_format=torch.channels_last).train()
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):  # one site's statistics would suit no other view
                module.eval()
        network.args = get_cfg(overrides={"cls": 1.0})  # as the bundled detector was trained
        self._loss = network.init_criterion()
        # A `dfl` layer is a fixed sum over bins.
        weights = [weight.requires_grad_() for name, weight in network.named_parameters() if ".dfl." not in name]
        groups = [
            {"params": [weight], "scale": weight.detach().square().mean().sqrt().clamp(*_WEIGHT_SCALES).item()}
            for weight in weights
        ]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98))

    def train(self, crops: Crops) -> Iterator[float]:
        """Takes the steps that remain, and yields each one's loss."""
        numbers = range(self.step * BATCH, self.steps * BATCH)
        workers = loader_workers(self.device)
        source: Any = crops
        for batch in DataLoader(source, BATCH, sampler=numbers, num_workers=workers, collate_fn=_collated):
            rate = min((self.step + 1) / _WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * self.step / self.steps)) / 2
            for group in self._optimiser.param_groups:
                group["lr"] = PEAK_RATE * rate * group["scale"]
            batch = {name: tensor.to(self.device) for name, tensor in batch.items()}
            batch["cls"] = torch.full_like(batch["batch_idx"], self._ship_class)
            loss = self._loss(self._network(batch["img"] / 255), batch)[0].sum() / BATCH
            self._optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), _LONGEST_GRADIENT)
            self._optimiser.step()
            self.step += 1
            yield loss.item()

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "weights": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.step = state["step"]

    def finish(self) -> Any:
        """The network, on the CPU and drawn back toward its start."""
        network = self._network.to("cpu", memory_format=torch.contiguous_format).requires_grad_(False)
        for name, weight in network.named_parameters():
            weight.lerp_(self._start[name], 1 - TUNED_SHARE)
        return network


def _collated(crops: list[tuple[Image, list[Box]]]) -> dict[str, Tensor]:
    """As ultralytics' loss takes them: RGB planes, and each box's crop, centre and size in fractions."""
    rows = [(place, *box.centre, box.width, box.height) for place, (_, boxes) in enumerate(crops) for box in boxes]
    ships = torch.tensor(rows, dtype=torch.float32).reshape(-1, 5)
    return {
        "img": torch.from_numpy(np.stack([image for image, _ in crops])).flip(3).permute(0, 3, 1, 2),
        "batch_idx": ships[:, 0],
        "bboxes": ships[:, 1:] / torch.tensor([WIDTH, HEIGHT] * 2),
    }
