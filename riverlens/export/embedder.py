"""FGSR-Net to ONNX and back. The file keeps every weight under its own name, so it is also the checkpoint."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from torch.nn import functional

from riverlens.core.errors import RiverlensError
from riverlens.export.checkpoints import reading
from riverlens.export.onnx_file import load_weights, read_weights, write_onnx
from riverlens.inference.embedder import OUTPUTS
from riverlens.inference.reid_parts import PARTS_KEY
from riverlens.inference.runtime import Model
from riverlens.models.fgsr import PART_WIDTH, Describer, Design, FgsrNet

DESIGN_KEY = "riverlens.design"


def export_embedder(network: FgsrNet, path: Path) -> None:
    blots = 255 * torch.rand(2, 3, 6, 18, generator=torch.Generator().manual_seed(0))
    crops = functional.interpolate(blots, (network.size.height, network.size.width), mode="bilinear")
    trials = [{"crop": crop[None]} for crop in crops.permute(0, 2, 3, 1).contiguous().byte()]
    names = [name for name in network.identity.names for _ in range(network.part_width // PART_WIDTH)]
    metadata = {DESIGN_KEY: json.dumps(asdict(network.design)), PARTS_KEY: ",".join(names)}
    write_onnx(Describer(network.cpu()), "embedder", trials, OUTPUTS, path, metadata=metadata, keep_names=True)


def load_fgsr(path: Path) -> FgsrNet:
    """From an exported file, or from the checkpoint of an unfinished training."""
    if path.suffix.lower() != ".onnx":
        with reading(path, "FGSR-Net") as saved:
            network = FgsrNet(Design(**saved["design"]))
            network.load_state_dict(saved["network"])
        return network.eval()
    if not (design := Model("embedder", path, "onnxruntime").metadata.get(DESIGN_KEY)):
        raise RiverlensError(f"{path} does not say how it is built. Give a file that `riverlens train reid` wrote.")
    network = FgsrNet(Design(**json.loads(design)))
    load_weights(network, read_weights(path), "network.")
    return network.eval()
