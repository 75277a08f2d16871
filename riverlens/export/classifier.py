"""The neuro-fuzzy classifier to ONNX and back. The file keeps every weight by name, so it is also the checkpoint."""

from pathlib import Path

import torch

from riverlens.export.onnx_file import load_weights, read_weights, write_onnx
from riverlens.inference.classifier import Classifier, Outputs
from riverlens.inference.rules import RULES_KEY
from riverlens.models.familiarity import KnownShips
from riverlens.models.fgsr import TYPE_MAP_SIDE
from riverlens.models.neuro_fuzzy import NeuroFuzzy

_OF_THE_PICTURE = ("looks", "trust")


def export_classifier(network: NeuroFuzzy, path: Path) -> None:
    type_map = network.eye.known.middle[None, :, None, None].repeat(1, 1, TYPE_MAP_SIDE, TYPE_MAP_SIDE)
    ships = torch.tensor([[110, 11, 2.8, 98, 12, 5, 6], [24, 8, -1, 9, 15, 4, 4], [-1.0] * 7])
    trials = [
        {"type_map": type_map, "pictured": torch.full((1, 1), pictured), "measures": ships[:count]}
        for pictured, count in ((1.0, 3), (0.0, 2))
    ]
    rows = {name: {0: "ships"} for name in ("measures", *Outputs._fields) if name not in _OF_THE_PICTURE}
    rules = {RULES_KEY: network.rules.rulebook.model_dump_json()}
    write_onnx(network, "classifier", trials, Outputs._fields, path, rows, rules, keep_names=True)


def load_neuro_fuzzy(path: Path) -> NeuroFuzzy:
    rulebook, weights = Classifier(path, "onnxruntime").rulebook, read_weights(path)
    network = NeuroFuzzy(rulebook, KnownShips(*weights["ships.counts"].shape))
    load_weights(network, weights)
    return network.eval()
