"""The whole of `train type`: start from what the bundled classifier knows, learn from the ships, and export."""

import logging
import shutil
from pathlib import Path

import torch

from riverlens.export.classifier import export_classifier, load_neuro_fuzzy
from riverlens.export.training_run import check_free
from riverlens.inference.classifier import embedder_beside
from riverlens.inference.embedder import Embedder
from riverlens.inference.rules import Classes
from riverlens.inference.runtime import BUNDLED
from riverlens.models.neuro_fuzzy import Eye, NeuroFuzzy
from riverlens.models.train_type import Recipe, train_type
from riverlens.models.typed_ships import TypedShips

log = logging.getLogger(__name__)


def bundled_eye(classes: Classes, embedder: Embedder) -> Eye | None:
    """What the bundled classifier knows of these classes' looks, if it reads the same maps."""
    network = load_neuro_fuzzy(BUNDLED / "classifier.onnx")
    labels, known = list(network.rules.rulebook.classes), network.eye
    if network.rules.rulebook.embedder != embedder.model.id:
        return None
    eye = Eye(len(classes))
    eye.branch, eye.known = known.branch, known.known
    with torch.no_grad():
        for place, label in enumerate(classes):
            if label in labels:
                old = labels.index(label)
                eye.looks.weight[place], eye.looks.bias[place] = known.looks.weight[old], known.looks.bias[old]
                eye.taught[place] = known.taught[old]
    return eye


def write_classifier(network: NeuroFuzzy, embedder: Embedder, out: Path) -> None:
    book = network.rules.rulebook
    network.rules.rulebook = book.model_copy(update={"embedder": embedder.model.id})
    export_classifier(network, out)


def tune_classifier(ships: TypedShips, recipe: Recipe, embedder: Embedder, out: Path) -> None:
    """Writes `out`, and beside it a copy of the embedder, without which a later release could not use it."""
    network = train_type(ships, recipe, bundled_eye(ships.classes, embedder))
    book = network.rules.rulebook
    log.info("The rules have %d conditions.", len(book.conditions))
    check_free(out)
    write_classifier(network, embedder, out)
    if not (copy := embedder_beside(out, embedder.model.id)).exists():
        shutil.copyfile(embedder.model.path, draft := copy.with_suffix(".part"))
        draft.replace(copy)
    log.info("Keep %s beside it: that is the embedder whose maps it reads.", copy.name)
