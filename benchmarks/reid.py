"""The bundled embedder beside DINOv2-small on real river close-ups, with hull names masked and the own run left out."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision import transforms

from benchmarks.data import data_folder
from riverlens.core.boxes import Array, Image
from riverlens.inference.embedder import Embedder
from riverlens.inference.reid_folder import read_reid_folder
from riverlens.inference.reid_score import Figure, Score, score_vectors
from riverlens.video.frames import read_image

_OURS = "FGSR-Net"
_BICUBIC = transforms.InterpolationMode.BICUBIC
_DINO_VIEWS = {
    "middle 224×224": [transforms.Resize(256, _BICUBIC), transforms.CenterCrop(224)],  # its authors' evaluation
    "whole 224×224": [transforms.Resize((224, 224), _BICUBIC)],
    "whole 644×308": [transforms.Resize((308, 644), _BICUBIC)],  # the close-ups' own size, in whole patches
}
_SLOW_VIEW = "644×308"
"""It would take nine minutes more on the unlabelled close-ups."""
_FIGURES = {"rank-1": "rank_1", "mAP": "map"}


def dino_embedders() -> dict[str, Callable[[Image], Array]]:
    """Its class token, for each of the usual ways to fit a picture to it."""
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, dynamic_img_size=True).eval()
    normalise = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])

    def embedder(view: list[torch.nn.Module]) -> Callable[[Image], Array]:
        prepare = transforms.Compose([transforms.ToPILImage(), *view, transforms.ToTensor(), normalise])
        return torch.inference_mode()(lambda image: network(prepare(image[..., ::-1])[None])[0].numpy().copy())

    return {f"DINOv2-small, {title}": embedder(view) for title, view in _DINO_VIEWS.items()}


def river_retrieval(folder: Path) -> None:
    samples, ours = read_reid_folder(folder, unknown=True), Embedder(backend="onnxruntime")
    images = [sample.masked(read_image(sample.path)) for sample in samples]
    labelled = [row for row, sample in enumerate(samples) if sample.identity]
    galleries = {len(rows): rows for rows in (labelled, list(range(len(samples))))}
    scores: dict[int, dict[str, Score]] = {size: {} for size in galleries}
    for name, embed in {_OURS: lambda image: ours.embed(image).vector, **dino_embedders()}.items():
        began = time.process_time()
        wanted = labelled if name.endswith(_SLOW_VIEW) else range(len(samples))
        vectors = {row: embed(images[row]) for row in wanted}
        print(f"{name}: {1000 * (time.process_time() - began) / len(vectors):.1f} ms of CPU time a crop")
        for size, rows in (gallery for gallery in galleries.items() if gallery[0] <= len(vectors)):
            found = np.array([vectors[row] for row in rows])
            scores[size][name] = score = score_vectors([samples[row] for row in rows], found)
            figures = (f"{title} {_worded(score.figures[key], '.1%')}" for title, key in _FIGURES.items())
            print(f"  {score.queries} queries among {size}: {', '.join(figures)}", flush=True)
    for size, by_name in scores.items():
        for title, key in _FIGURES.items():
            draws = {name: score.draws[key] for name, score in by_name.items()}
            best = max((name for name in draws if name != _OURS), key=lambda name: draws[name][0])
            ratio = Figure.of(draws[_OURS] / draws[best].clip(1e-9))
            print(f"Among {size}, {title}: {_OURS} has {_worded(ratio, '.2f')} times that of {best}")


def _worded(figure: Figure, form: str) -> str:
    return f"{figure.value:{form}} ({figure.low:{form}} to {figure.high:{form}})"


if __name__ == "__main__":
    if data := data_folder():
        river_retrieval(data / "reid-river-ptz")
