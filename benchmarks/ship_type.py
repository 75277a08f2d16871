"""The type classifier beside the neuro-fuzzy paper's baselines, on real ships paired artificially with real photos."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import data_folder
from recipes.neuro_fuzzy import real_photos
from riverlens.cli.eval_type import figure_lines
from riverlens.core.reports import MEASURES, TYPE_CODES, Particulars
from riverlens.export.type_sources import gather, typed_ships
from riverlens.inference.classifier import Classifier
from riverlens.inference.reid_folder import read_reid_folder
from riverlens.models.train_type import RECIPES
from riverlens.models.type_baselines import tabular_types
from riverlens.models.type_figures import f1_figures
from riverlens.models.type_trials import HELD_OUT, compare
from riverlens.video.frames import read_image

SEEDS = 5


def main(data: Path, boxes: Path) -> None:
    classifier, recipe = Classifier(), RECIPES["best"]
    embedder = classifier.embedder()
    ships = typed_ships(
        gather([data / "ais/vessels/vessels.csv"]), TYPE_CODES, embedder, real_photos(data, boxes, embedder)
    )
    figures, shallow = [*compare(ships, recipe, SEEDS, complete=True)], np.not_equal(MEASURES, "draught")
    for seed in range(SEEDS):  # how much the draught is worth to the best baseline
        taught, held = ships.split(HELD_OUT, seed)
        taught, held = replace(taught, measures=taught.measures[:, shallow]), held.where(held.complete)
        answers = tabular_types("gradient boosting", taught, recipe.balance, held.measures[:, shallow])
        figures += f1_figures("by vessel", "  the same, with no draught", list(ships.classes), held.types, answers)
    print(*figure_lines(figures), sep="\n")
    close_ups(data, classifier)


def close_ups(data: Path, classifier: Classifier) -> None:
    embedder = classifier.embedder()
    maps = (embedder.embed(read_image(shot.path)).type_map for shot in read_reid_folder(data / "reid-river-ptz"))
    labels = Counter(next(classifier.classify([Particulars()], type_map)).label for type_map in maps)
    print(f"\nThe bundled classifier on the labelled close-ups of river cargo ships, with no AIS: {dict(labels)}")


if __name__ == "__main__":
    if folder := data_folder():
        main(folder, folder.parent / "detector/boxes.json")
