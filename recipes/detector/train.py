"""Trains the one-class YOLO26n on composed scenes, with its features distilled from DINOv2-small.

python -m recipes.detector.train START.pt LABELS.json OUTPUT.pt --duration-s 800
"""

import argparse
import copy
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset
from torchvision.ops import nms

from recipes.detector.datasets import Sample, load_splits
from recipes.detector.prepare import create_composer, render_simulated_samples
from recipes.detector.pretrained import DINO_FEATURE_COUNT, DINO_PATCH_PX, PatchEncoder, convert_images
from recipes.detector.scenes import SceneComposer
from riverlens.core.boxes import Box, Detection
from riverlens.inference.detector_score import FAINTEST_SCORE, score_frames
from riverlens.inference.scaling import scaled_and_padded
from riverlens.models.devices import choose_device, half_precision
from riverlens.models.yolo import load_checkpoint

SCENE_SIZES_PX = (768, 256), (512, 384), (1024, 192), (640, 320)
"""Batches cycle through shapes from a whole frame to a strip of water. All have about the same area."""
PEAK_LEARNING_RATE = 1.2e-3
WARMUP_STEP_COUNT = 300
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 10.0
EMA_DECAY = 0.999
DISTILLED_LAYERS = 6, 13
"""The stride-16 outputs of the backbone and the neck, with 128 channels each."""
DISTILLED_STRIDE_PX = 16
DISTILLED_BATCH_FRACTION = 0.375
DISTILLATION_WEIGHTS = 6.0, 2.0
"""At the start and at the end of the run."""
CHECKPOINT_INTERVAL_STEPS = 1000


class BatchStream(IterableDataset[dict[str, Tensor]]):
    """An endless stream of batches in the format of ultralytics' loss, with BGR byte images."""

    def __init__(self, composer: SceneComposer, batch_size: int) -> None:
        self._composer = composer
        self._batch_size = batch_size

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        cv2.setNumThreads(1)
        for index in cycle(np.random.permutation(len(SCENE_SIZES_PX))):
            size = SCENE_SIZES_PX[index]
            scenes = [self._composer.compose_scene(*size) for _ in range(self._batch_size)]
            rows = [(i, *box.centre, box.width, box.height) for i, scene in enumerate(scenes) for box in scene.boxes]
            targets = torch.tensor(rows, dtype=torch.float32).reshape(-1, 5)
            yield {
                "img": torch.from_numpy(np.stack([scene.image for scene in scenes])),
                "batch_idx": targets[:, 0].clone(),
                "bboxes": targets[:, 1:] / torch.tensor(size * 2),
                "cls": torch.zeros(len(targets)),
            }


def augment_colors(images: Tensor) -> Tensor:
    """Apply a random colour cast, infrared grey, fog, dusk and sensor noise to each RGB image in 0..1."""

    def sample(low: float, high: float, probability: float = 1, default: float = 0, channel_count: int = 1) -> Tensor:
        values = images.new_empty(len(images), channel_count, 1, 1).uniform_(low, high)
        return torch.where(torch.rand_like(values[:, :1]) < probability, values, default)

    images = torch.lerp(images.mean(1, keepdim=True), images, sample(0.4, 1.5, 0.9))
    images = images * sample(0.88, 1.12, channel_count=3)
    images = torch.lerp(images, sample(0.45, 0.85), sample(0, 0.6, 0.25))
    images = (images - 0.45) * sample(1, 1.6, 0.25, default=1) + 0.45
    images = images.clamp(0, 1) ** sample(0.7, 1.5) * sample(0.25, 1, 0.2, default=1)
    return (images + torch.randn_like(images) * sample(0, 0.025, 0.4)).clamp(0, 1)


class Trainer:
    def __init__(self, network: Any, encoder: PatchEncoder) -> None:
        from ultralytics.cfg import get_cfg
        from ultralytics.utils.torch_utils import ModelEMA

        self._device = encoder.device
        self._encoder = encoder
        self._network = network.float().to(self._device, memory_format=torch.channels_last).requires_grad_().train()
        network.args = get_cfg(overrides={"cls": 1.0})
        self.average = ModelEMA(network, decay=EMA_DECAY)
        self._criterion = network.init_criterion()
        self._projection = nn.Sequential(nn.Linear(256, 768), nn.GELU(), nn.Linear(768, DINO_FEATURE_COUNT))
        self._projection.to(self._device)
        self._features: dict[nn.Module, Tensor] = {}
        for index in DISTILLED_LAYERS:
            network.model[index].register_forward_hook(lambda layer, _, output: self._features.update({layer: output}))
        self._parameters = [*network.parameters(), *self._projection.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in self._parameters if parameter.ndim > 1]},
            {"params": [parameter for parameter in self._parameters if parameter.ndim <= 1], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)

    def train_step(self, batch: Mapping[str, Tensor], step: int, progress: float) -> Tensor:
        """Update the weights at `progress` (0..1) of the run. Return the box, class, L1 and distillation losses."""
        warmup = min((step + 1) / WARMUP_STEP_COUNT, 1)
        for group in self._optimizer.param_groups:
            group["lr"] = PEAK_LEARNING_RATE * warmup * (0.02 + 0.49 * (1 + math.cos(math.pi * progress)))
        batch = {name: tensor.to(self._device, non_blocking=True) for name, tensor in batch.items()}
        images = convert_images(batch["img"])
        augmented = augment_colors(images).contiguous(memory_format=torch.channels_last)
        with half_precision(self._device):
            output = self._network(augmented)
        distance = self._compute_distillation_loss(images[: math.ceil(len(images) * DISTILLED_BATCH_FRACTION)])
        output |= {"boxes": output["boxes"].float(), "scores": output["scores"].float()}
        losses = self._criterion(output, batch)[0] / len(images)
        self._optimizer.zero_grad()
        (losses.sum() + warmup * float(np.interp(progress, (0, 1), DISTILLATION_WEIGHTS)) * distance).backward()
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._optimizer.step()
        self.average.update(self._network)
        return torch.cat([losses, distance[None]]).detach()

    def _compute_distillation_loss(self, images: Tensor) -> Tensor:
        """Return the cosine distance from the network's last features to DINOv2's of the unaugmented `images`."""
        size = [side // DISTILLED_STRIDE_PX * DINO_PATCH_PX for side in images.shape[2:]]
        target = self._encoder.encode_patches(functional.interpolate(images, size, mode="bilinear"))
        features = torch.cat([output[: len(images)] for output in self._features.values()], 1)
        with half_precision(self._device):
            prediction = self._projection(features.flatten(2).transpose(1, 2))
        return 1 - functional.cosine_similarity(prediction.float(), target, dim=2).mean()


@torch.no_grad()
def score_network(network: Any, samples: Sequence[Sample], device: str) -> float:
    """Return the AP50 of one pass over each sample at its own size."""
    frames = []
    for sample in samples:
        image = torch.from_numpy(scaled_and_padded(sample.image, 1)["image"]).to(device)
        rows = network(convert_images(image))[0][0].T
        rows = rows[rows[:, 4] > FAINTEST_SCORE].cpu()
        corners = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
        detections = [Detection(Box(*corners[i].tolist()), float(rows[i, 4])) for i in nms(corners, rows[:, 4], 0.5)]
        frames.append((detections, sample.boxes))
    return score_frames(frames).ap50 or 0.0


def save_checkpoint(network: Any, path: Path) -> None:
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).half()
    network.args = {"task": "detect", "imgsz": 640}
    torch.save({"model": network, "train_args": network.args}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start_path", type=Path)
    parser.add_argument("labels_path", type=Path)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--duration-s", type=float, default=800, help="includes the preparation of the data")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--dino-model", default="facebook/dinov2-small")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.duration_s

    cv2.setNumThreads(1)
    simulated = render_simulated_samples()
    training, development = load_splits(arguments.labels_path)
    device = choose_device("auto")
    encoder = PatchEncoder(arguments.dino_model, device)
    stream = BatchStream(create_composer(training | {"simulated": simulated}, encoder), arguments.batch_size)
    worker_count = max((os.cpu_count() or 1) - 3, 0)
    loader = DataLoader(stream, batch_size=None, num_workers=worker_count, pin_memory=device == "cuda")
    trainer = Trainer(load_checkpoint(arguments.start_path).model, encoder)

    start_time = time.monotonic()
    for step, batch in enumerate(loader):
        elapsed_s = time.monotonic() - start_time
        progress = min(elapsed_s / (deadline - start_time), 1)
        losses = trainer.train_step(batch, step, progress)
        if step % CHECKPOINT_INTERVAL_STEPS == 0 or progress == 1:
            network = trainer.average.ema
            save_checkpoint(network, arguments.output_path)
            scores = {name: round(score_network(network, items, device), 3) for name, items in development.items()}
            print(f"Step {step}, {elapsed_s:.0f} s: losses {losses.cpu().numpy().round(3)}, AP50 {scores}", flush=True)
        if progress == 1:
            break


if __name__ == "__main__":
    main()
