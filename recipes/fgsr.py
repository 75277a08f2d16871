"""Trains the bundled FGSR-Net `edge` from ImageNet's weights. Run again, it goes on from STATE.pt.

Usage: python -m recipes.fgsr DATA BOXES.json STATE.pt OUT.onnx
"""

import copy
import logging
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import torch

from recipes.photos import boxed_hulls, drawn_hulls, river_hulls, spotted_hulls
from riverlens.export.embedder import export_embedder
from riverlens.export.training_run import follow
from riverlens.inference.embedder import Embedder
from riverlens.inference.reid_folder import Sample
from riverlens.inference.reid_score import score_vectors
from riverlens.models.fgsr import Design, FgsrNet
from riverlens.models.reid_batches import Collection
from riverlens.models.train_reid import RECIPES, Trainer
from riverlens.models.views import MANY_PASSAGES, ONE_PHOTO, SMALL_PHOTO, Photo
from riverlens.models.whitening import whiten

STEPS = 3600
WHITENING_CROPS, WHITENING_SHARES = 10_000, (0.7, 0.1, 0.1, 0.1)
SAME_SHIP = (
    "4 5, 8 9, 27 28, 44 45, 58 59, 61 62 837, 63 64, 105 106, 164 351, 182 884, 202 204, 278 280, 349 378, 379 396, "
    "420 421, 447 448 453 454 455, 457 458, 460 461, 474 475, 543 544, 623 624, 731 732, 768 769, 784 785, 788 789, "
    "846 847, 882 883, 886 887, 950 951, 952 955, 969 970"
)
"""Unlabelled river close-ups that show one ship, model-labelled by hull names and matched keypoints."""


def development_score(network: FgsrNet, photos: dict[int, list[Photo]], ship_of: dict[int, int]) -> str:
    """On river close-ups that it has not seen. Most pairs are of one day, so it runs far above the true score."""
    samples = [Sample(Path(), str(ship_of.get(number, "")), str(number)) for number in photos]
    with tempfile.TemporaryDirectory() as folder:
        export_embedder(network, path := Path(folder) / "embedder.onnx")
        embedder = Embedder(path, "onnxruntime")
        vectors = np.array([embedder.embed(whole.image).vector for whole, _ in photos.values()])
    figures = score_vectors(samples, vectors).figures
    return f"rank-1 {figures['rank_1'].value:.0%}, mAP {figures['map'].value:.0%}"


def main(data: Path, boxes: Path, state: Path, out: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.manual_seed(0)
    river = river_hulls(data, boxes)
    ship_of = {int(number): ship for ship, files in enumerate(SAME_SHIP.split(",")) for number in files.split()}
    singles = [number for number in river if number not in ship_of]
    taught = {number: river[number] for place, number in enumerate(singles) if place // 4 % 3}
    spotted, boxed = spotted_hulls(data, boxes), boxed_hulls(data)
    drawn = [photos for _, photos in drawn_hulls(8000, 3, sisters=True)]

    def collections(on_river: dict[int, list[Photo]], *shares: float) -> list[Collection]:
        return [
            Collection(list(on_river.values()), shares[0], ONE_PHOTO),
            Collection(spotted, shares[1], SMALL_PHOTO),
            Collection(boxed, shares[2], ONE_PHOTO),
            Collection(drawn, shares[3], MANY_PASSAGES, together=2),
        ]

    network = FgsrNet(Design(), pretrained=True)
    trainer = Trainer(network, collections(taught, 4 / 32, 9 / 32, 3 / 32, 16 / 32), RECIPES["best"], STEPS)
    if state.exists():
        trainer.restore(torch.load(state))
    follow(trainer, trainer.train(), state, {}, threading.Event())
    whiten(trial := copy.deepcopy(network), collections(taught, *WHITENING_SHARES), WHITENING_CROPS)
    unseen = {number: photos for number, photos in river.items() if number not in taught}
    print(f"Development close-ups: {development_score(trial, unseen, ship_of)}")
    whiten(network, collections(river, *WHITENING_SHARES), WHITENING_CROPS)
    export_embedder(network, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
