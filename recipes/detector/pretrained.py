"""Input preprocessing for DETR and DINOv2, and DINOv2's patch features."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from transformers import AutoModel

from riverlens.core.boxes import Image
from riverlens.models.devices import half_precision

DINO_PATCH_PX = 14
DINO_FEATURE_COUNT = 384


def convert_images(images: Tensor) -> Tensor:
    """Convert N × H × W × 3 BGR bytes to N × 3 × H × W RGB in 0..1, in channels-last memory format."""
    return images.flip(3).permute(0, 3, 1, 2) / 255


def stack_images(images: Sequence[Image], size: tuple[int, int], device: str) -> Tensor:
    """Resize `images` to `size` (width, height) and return them as `convert_images` does."""
    resized = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for image in images])
    return convert_images(torch.from_numpy(resized).to(device))


def normalize_images(images: Tensor) -> Tensor:
    mean = images.new_tensor(IMAGENET_DEFAULT_MEAN)[:, None, None]
    return (images - mean) / images.new_tensor(IMAGENET_DEFAULT_STD)[:, None, None]


class PatchEncoder:
    """Frozen DINOv2-small."""

    def __init__(self, model_name: str, device: str) -> None:
        self.device = device
        self._model = AutoModel.from_pretrained(model_name, dtype=torch.float32).to(device).eval()

    @torch.no_grad()
    def encode_patches(self, images: Tensor) -> Tensor:
        """Map N × 3 × H × W RGB in 0..1 to N × patches × `DINO_FEATURE_COUNT`, with patches in row-major order."""
        with half_precision(self.device):
            return self._model(normalize_images(images)).last_hidden_state[:, 1:].float()
