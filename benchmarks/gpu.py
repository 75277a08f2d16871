"""The GPU's speed targets, measured beside their peers in one process.

python -m benchmarks.gpu [--backend tensorrt|cuda|onnxruntime]

With `onnxruntime` everything runs on the CPU, which shows only that this benchmark works.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.data import data_folder
from riverlens.core.boxes import Image
from riverlens.core.reports import Particulars
from riverlens.core.site import Backend, Models
from riverlens.export.embedder import export_embedder, load_fgsr
from riverlens.inference import gpu
from riverlens.inference.agreement import LEAST_COSINE
from riverlens.inference.detector import USUAL_WIDTH, Detector
from riverlens.inference.embedder import BATCH, WORTH_BATCHING, Embedder
from riverlens.inference.networks import Networks
from riverlens.inference.runtime import CPU
from riverlens.models.fgsr import Describer, Design, FgsrNet
from riverlens.models.yolo import load_checkpoint
from riverlens.sim.samples import crops
from riverlens.sim.selftest.latency import classify_crop, measure_latency, measure_new_shapes
from riverlens.video.files import VideoFile

DETECTOR_SPEEDUP_TARGET = 3
EMBEDDER_SPEEDUP_TARGET = 6
CROP_TO_TYPE_TARGET_MS = 0.6
"""On an H100."""
CLIP_FRAME_INDEX = 250
"""Ten seconds into the clip, with both labelled ships in view."""


def measure_median_ms(function: Callable[[], Any]) -> float:
    return measure_latency(function).median_ms


def format_verdict(is_met: bool, device: str) -> str:
    if device == "cpu":
        return "not judged on a CPU"
    return "met" if is_met else "MISSED"


def benchmark_detector(detector: Detector, data_directory: Path, device: str) -> None:
    video = VideoFile(next((data_directory / "fvessel-clip01-full").glob("*.mp4")))
    frame = next(frame.image for frame in islice(video.frames(0), CLIP_FRAME_INDEX, None))
    peer = load_checkpoint(data_directory.parent / "detector/ship-yolo26n.pt")

    def predict_boxes(width: int) -> Any:
        options = {"imgsz": width, "device": device, "quantize": 16 if device == "cuda" else None}
        return peer.predict(frame, verbose=False, **options)[0].boxes.data.cpu()

    own_ms = measure_median_ms(lambda: detector.detect(frame))
    peer_ms = measure_median_ms(lambda: predict_boxes(USUAL_WIDTH))
    print(
        f"1080p frame to boxes at {USUAL_WIDTH} pixels: {own_ms:.2f} ms in {detector.model.precision.upper()} for two "
        f"passes and {len(detector.detect(frame))} boxes; ultralytics {peer_ms:.2f} ms for one pass and "
        f"{len(predict_boxes(USUAL_WIDTH))}. Speedup {peer_ms / own_ms:.1f}; target {DETECTOR_SPEEDUP_TARGET}: "
        f"{format_verdict(peer_ms / own_ms >= DETECTOR_SPEEDUP_TARGET, device)}"
    )
    print(f"  ultralytics at its default of 640 pixels: {measure_median_ms(lambda: predict_boxes(640)):.2f} ms")
    durations_ms = measure_new_shapes(detector, frame)
    print(f"  first call at a new shape: median {statistics.median(durations_ms):.2f} ms, max {max(durations_ms):.2f}")


@torch.no_grad()
def export_paper_network(images: list[Image], path: Path) -> None:
    """Export the `paper` size with random weights (no trained ones exist) and batch statistics from `images`."""
    torch.manual_seed(0)
    network = FgsrNet(Design("paper")).train()
    for layer in network.modules():
        if hasattr(layer, "momentum"):
            layer.momentum = None
    network(torch.tensor(np.stack([cv2.resize(image, (network.size.width, network.size.height)) for image in images])))
    export_embedder(network, path)


@torch.no_grad()
def benchmark_embedder(title: str, embedder: Embedder, images: list[Image], device: str) -> None:
    peer = Describer(load_fgsr(embedder.model.path)).eval().to(device)

    def embed_with_torch(image: Image, use_fp16: bool = False) -> np.ndarray:
        with torch.autocast(device, torch.float16, enabled=use_fp16):
            return peer(torch.tensor(embedder.fitted(image)[None], device=device))[0][0].float().cpu().numpy()

    own_ms = measure_median_ms(lambda: embedder.embed(images[0]))
    peer_ms = measure_median_ms(lambda: embed_with_torch(images[0]))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        cosine = min(embedder.embed(image).vector @ embed_with_torch(image) for image in images)
    is_met = peer_ms / own_ms >= EMBEDDER_SPEEDUP_TARGET and cosine >= LEAST_COSINE
    print(
        f"Crop to vector, {title} size: {own_ms:.2f} ms in {embedder.model.precision.upper()}; PyTorch "
        f"{peer_ms:.2f} ms. Speedup {peer_ms / own_ms:.1f}, minimum cosine to FP32 {cosine:.5f}; "
        f"target {EMBEDDER_SPEEDUP_TARGET} and {LEAST_COSINE}: {format_verdict(is_met, device)}"
    )
    if device == "cuda":
        print(f"  PyTorch in FP16: {measure_median_ms(lambda: embed_with_torch(images[0], True)):.2f} ms")


def benchmark_classification(networks: Networks, crop: Image, device: str) -> None:
    embedder = networks.embedder
    total_ms = measure_median_ms(lambda: classify_crop(networks, crop))
    print(
        f"{crop.shape[1]}×{crop.shape[0]} crop to vector and type, bundled size: {total_ms:.2f} ms; target "
        f"{CROP_TO_TYPE_TARGET_MS} on an H100: {format_verdict(total_ms <= CROP_TO_TYPE_TARGET_MS, device)}"
    )
    resized = embedder.fitted(crop)
    type_map = embedder.embed(crop).type_map
    for title, function in {
        "resizing, on the CPU": lambda: embedder.fitted(crop),
        "FGSR-Net": lambda: embedder.embed(resized),
        "classifier": lambda: next(networks.classifier.classify([Particulars()], type_map)),
    }.items():
        print(f"  {title}: {measure_median_ms(function):.2f} ms")
    if device == "cuda":
        outputs = embedder.embed_all(repeat(resized))
        list(islice(outputs, WORTH_BATCHING + BATCH))  # loads the batch engine
        print(f"  FGSR-Net in batches: {measure_median_ms(lambda: list(islice(outputs, BATCH))) / BATCH:.2f} ms a crop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=[*gpu.TITLES, CPU], default="tensorrt")
    backend: Backend = parser.parse_args().backend
    device = "cpu" if backend == CPU else "cuda"
    torch_problem = None if torch.cuda.is_available() else "PyTorch has no CUDA"
    if device == "cuda" and (problem := gpu.problem(backend) or torch_problem):
        print(f"The GPU's figures are left out, as {problem}.")
        return
    print(f"On {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}, with {backend}.")
    networks = Networks.load(Models(backend=backend))
    if data_directory := data_folder():
        benchmark_detector(networks.detector, data_directory, device)
    images = list(islice(crops(), 16 if device == "cuda" else 4))
    benchmark_embedder("bundled", networks.embedder, images, device)
    benchmark_classification(networks, images[0], device)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "paper.onnx")
        export_paper_network(images[:4], path)
        benchmark_embedder("paper", Embedder(path, backend), images, device)


if __name__ == "__main__":
    main()
