"""The whole of `train reid`: train FGSR-Net on a data set, export it, and score the exported file."""

import hashlib
import logging
import math
import os
import statistics
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import torch

from riverlens.core.boxes import Box, Image
from riverlens.core.errors import RiverlensError
from riverlens.export.embedder import export_embedder, load_fgsr
from riverlens.export.training_run import check_free, checkpoint_for, follow, resume
from riverlens.inference.embedder import Embedder
from riverlens.inference.reid_folder import Sample, read_reid_folder
from riverlens.inference.reid_score import Score, embed_samples, score_vectors, scored_samples
from riverlens.inference.runtime import BUNDLED
from riverlens.models.fgsr import SIZES, Design, FgsrNet, Size
from riverlens.models.reid_batches import Collection
from riverlens.models.train_reid import RECIPES, Trainer
from riverlens.models.views import MANY_PASSAGES, ONE_PHOTO, Photo
from riverlens.models.whitening import whiten
from riverlens.video.frames import read_image

log = logging.getLogger(__name__)

_TUNING_RATE = 0.3
"""Of the recipe's rates, for a network that has been trained before."""
_WHITENING_CROPS, _WHITENING_CROPS_A_PICTURE = 4000, 12
_OVERSIZE = 1.25
"""A picture is shrunk to this many times the network's input before views are cut from it."""


@dataclass(frozen=True)
class Job:
    dataset: Path
    out: Path
    design: Design
    recipe: str
    start: str | None
    """An ONNX file, `imagenet` or `random`."""
    epochs: int | None
    hulls: int | None
    views: int | None
    device: str


@dataclass(frozen=True)
class _Pictures(Sequence[Photo]):
    """One hull's, read when they are needed, since a station's years of them do not fit in memory."""

    samples: list[Sample]
    size: Size

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        sample, width, height = (
            self.samples[index],
            *(round(_OVERSIZE * side) for side in (self.size.width, self.size.height)),
        )
        image = cv2.resize(sample.masked(read_image(sample.path)), (width, height), interpolation=cv2.INTER_AREA)
        return Photo(image, Box(0, 0, width, height))


def tune_embedder(job: Job, stop: threading.Event) -> dict[str, Score]:
    """Writes `job.out`. Returns the scores `before` and `after` on the held-out ships, if the data set has any.

    Once `stop` is set, it keeps its progress and raises KeyboardInterrupt.
    """

    def read(path: Path) -> Image:
        if stop.is_set():
            raise KeyboardInterrupt
        return read_image(path)

    check_free(job.out)
    samples = read_reid_folder(job.dataset)
    hulls, held_out = _training_hulls(samples, job.dataset), _held_out(samples)
    for sample in samples:  # a damaged file should stop the run now, not near its end
        read(sample.path)
    start = job.start or (
        str(BUNDLED / "embedder.onnx") if (job.design, job.recipe) == (Design(), "best") else "imagenet"
    )
    with checkpoint_for(job.out, stop) as checkpoint:
        network = _train(job, start, hulls, checkpoint, stop)
        export_embedder(network, draft := checkpoint.with_name(job.out.name))
        files = {
            "before": BUNDLED / "embedder.onnx" if start in ("imagenet", "random") else Path(start),
            "after": draft,
        }
        scores = {
            stage: score_vectors(held_out, embed_samples(Embedder(file, "onnxruntime"), held_out, read))
            for stage, file in files.items()
            if held_out
        }
        check_free(job.out)
        draft.rename(job.out)
    return scores


def _training_hulls(samples: list[Sample], dataset: Path) -> list[list[Sample]]:
    hulls = defaultdict(list)
    for sample in samples:
        if sample.split == "train" and sample.identity:
            hulls[sample.identity].append(sample)
    if len(hulls) < 2:
        raise RiverlensError(
            f"{dataset} has {len(hulls)} ships to train on, and 2 is the least. "
            "Only pictures whose split is `train`, or that lie in bounding_box_train, are trained on."
        )
    if shared := hulls.keys() & {sample.identity for sample in samples if sample.split != "train"}:
        raise RiverlensError(
            f"In {dataset}, ship {min(shared)} is both trained on and held out, which would flatter the score. "
            "Put all its pictures on one side."
        )
    return list(hulls.values())


def _held_out(samples: list[Sample]) -> list[Sample]:
    try:
        return scored_samples(samples)
    except RiverlensError as error:
        log.warning("%s Training goes on, with no score.", error)
        return []


def _network(design: Design, start: str) -> FgsrNet:
    if start in ("imagenet", "random"):
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            return FgsrNet(design, pretrained=start == "imagenet")
        except OSError as error:
            raise RiverlensError(
                f"ImageNet's weights for {SIZES[design.size].backbone} cannot be fetched from Hugging Face "
                f"({type(error).__name__}). Connect to the internet once, or give --start random."
            ) from None
    network = load_fgsr(Path(start))
    if design not in (Design(), network.design):
        raise RiverlensError(f"{start} is built otherwise than the options ask. Drop them, or give --start imagenet.")
    return network


def _train(job: Job, start: str, hulls: list[list[Sample]], checkpoint: Path, stop: threading.Event) -> FgsrNet:
    torch.manual_seed(0)
    network, trained = _network(job.design, start), start not in ("imagenet", "random")
    asked = {name: value for name in ("epochs", "hulls", "views") if (value := getattr(job, name)) is not None}
    recipe, share = replace(RECIPES[job.recipe], **asked), _TUNING_RATE if trained else 1.0
    recipe = replace(recipe, rate=share * recipe.rate, backbone_rate=share * recipe.backbone_rate)
    if start == "random":
        recipe = replace(recipe, keeps_early_layers=False, backbone_rate=recipe.rate)
    passages = statistics.median(len({sample.passage for sample in hull}) for hull in hulls)
    collections = [
        Collection([_Pictures(hull, network.size) for hull in hulls], 1, MANY_PASSAGES if passages > 1 else ONE_PHOTO)
    ]
    pictures = sum(map(len, hulls))
    steps = math.ceil(recipe.epochs * pictures / (min(recipe.hulls, len(hulls)) * recipe.views))
    trainer = Trainer(network, collections, recipe, steps, job.device)
    settings = {
        "DATASET": hashlib.sha256(repr([[s.path.resolve() for s in hull] for hull in hulls]).encode()).hexdigest(),
        "--start": hashlib.sha256(Path(start).read_bytes()).hexdigest() if trained else start,
        "design": asdict(network.design),
        "recipe": asdict(recipe),
    }
    log.info("There are %d pictures of %d ships to train on.", pictures, len(hulls))
    if checkpoint.exists():
        resume(checkpoint, settings, trainer)
    follow(trainer, trainer.train(), checkpoint, {"settings": settings}, stop)
    if recipe.whitens:
        log.info("Measuring what changes between views of one ship.")
        whiten(network, collections, min(_WHITENING_CROPS, _WHITENING_CROPS_A_PICTURE * pictures))
    return network
