"""Segments ships out of boxed photos with a linear probe on DINOv2 patches, refined by GrabCut."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recipes.detector.datasets import Sample
from recipes.detector.pretrained import DINO_PATCH_PX, PatchEncoder, stack_images
from riverlens.core.boxes import Array, Box, Image

PATCH_GRID = 40, 20
"""Columns and rows of DINOv2 patches per crop."""
MIN_SHIP_WIDTH_PX = 70
MIN_SHIP_HEIGHT_PX = 10
MAX_CROP_WIDTH_PX = 400
"""Bounds GrabCut's run time."""
PROBE_CROP_COUNT = 1000
RIDGE_PENALTY = 10
BATCH_SIZE = 32
FOREGROUND_PROBABILITY = 0.92
LIKELY_FOREGROUND_PROBABILITY = 0.7


class ShipCrop(NamedTuple):
    image: Image
    box: Box


def crop_isolated_ships(samples: Iterable[Sample]) -> Iterator[ShipCrop]:
    """Yield a crop with a margin for each ship that overlaps neither another ship nor a side of the image."""
    for sample in samples:
        for box in sample.boxes:
            overlaps = any(box.iou(other) > 0.02 for other in sample.boxes if other is not box)
            is_small = box.width < MIN_SHIP_WIDTH_PX or box.height < MIN_SHIP_HEIGHT_PX
            if is_small or overlaps or any(box.cut_sides(sample.image.shape[1])):
                continue
            left = int(max(box.left - 0.15 * box.width, 0))
            top = int(max(box.top - 0.4 * box.height, 0))
            image = sample.image[top : int(box.bottom + 0.4 * box.height), left : int(box.right + 0.15 * box.width)]
            scale = min(MAX_CROP_WIDTH_PX / image.shape[1], 1)
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            yield ShipCrop(image, Box(*(side * scale for side in box.shifted(-left, -top))))


def pad_tight_crop(image: Image) -> ShipCrop:
    """Give a crop with no margin the framing that the probe is fitted on, by repeating its blurred border."""
    height, width = image.shape[:2]
    top, left = round(0.4 * height), round(0.15 * width)
    padded = cv2.copyMakeBorder(image, top, top, left, left, cv2.BORDER_REPLICATE)
    padded[:top] = np.median(image[0], axis=0)
    padded[top + height :] = np.median(image[-1], axis=0)
    padded = cv2.blur(padded, (left | 1, top | 1))
    padded[top : top + height, left : left + width] = image
    return ShipCrop(padded, Box(left, top, left + width, top + height))


class Segmenter:
    def __init__(self, encoder: PatchEncoder, crops: Sequence[ShipCrop]) -> None:
        """Fit a ridge regression of 'inside the box' on patches of `crops`. Sky and water inside a box score low."""
        self._encoder = encoder
        crops = crops[:: max(len(crops) // PROBE_CROP_COUNT, 1)]
        features = torch.cat(list(self._encode_crops(crops))).flatten(0, 1).double()
        targets = torch.from_numpy(np.concatenate([_rasterize_box(crop) for crop in crops])).to(features)
        covariance = features.T @ features + RIDGE_PENALTY * torch.eye(features.shape[1]).to(features)
        self._probe = torch.linalg.solve(covariance, features.T @ targets).float()

    def extract_cutouts(self, crops: Sequence[ShipCrop]) -> list[Image]:
        """Return a BGRA cut-out for each of `crops` whose mask fills its box like a ship."""
        probabilities = torch.cat([features @ self._probe for features in self._encode_crops(crops)])
        with ThreadPoolExecutor() as executor:
            cutouts = executor.map(_refine_mask, crops, probabilities.view(-1, *PATCH_GRID[::-1]).cpu().numpy())
        return [cutout for cutout in cutouts if cutout is not None]

    def _encode_crops(self, crops: Sequence[ShipCrop]) -> Iterator[Tensor]:
        size = PATCH_GRID[0] * DINO_PATCH_PX, PATCH_GRID[1] * DINO_PATCH_PX
        for batch in batched(crops, BATCH_SIZE):
            features = self._encoder.encode_patches(
                stack_images([crop.image for crop in batch], size, self._encoder.device)
            )
            yield functional.pad(features, (0, 1), value=1)  # the probe's bias


def _rasterize_box(crop: ShipCrop) -> Array:
    mask = np.zeros(crop.image.shape[:2], np.float32)
    left, top, right, bottom = map(int, crop.box)
    mask[top:bottom, left:right] = 1
    return cv2.resize(mask, PATCH_GRID, interpolation=cv2.INTER_AREA).ravel()


def _refine_mask(crop: ShipCrop, patch_probabilities: Array) -> Image | None:
    image, box = crop
    probabilities = cv2.resize(patch_probabilities, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    is_hull_row = np.arange(len(image))[:, None] > box.top + 0.6 * box.height
    conditions = [is_hull_row & (probabilities > FOREGROUND_PROBABILITY), probabilities > LIKELY_FOREGROUND_PROBABILITY]
    inside = np.s_[int(box.top) : int(box.bottom), int(box.left) : int(box.right)]
    seeds = np.zeros(image.shape[:2], np.uint8)
    seeds[inside] = np.select(conditions, [cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD)[inside]
    if (seeds & 1).sum() < 50:  # too few pixels for GrabCut's colour model
        return None
    cv2.grabCut(image, seeds, None, None, None, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    component_count, components = cv2.connectedComponents(seeds & 1)
    if component_count == 1:
        return None
    mask = (components == 1 + np.bincount(components.ravel().astype(int))[1:].argmax()).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    if width < 0.85 * box.width or height < 0.6 * box.height or not 0.25 < mask.sum() / (width * height) < 0.92:
        return None
    return np.dstack([image, cv2.GaussianBlur(mask * 255, (3, 3), 0)])[top : top + height, left : left + width].copy()
