"""Checks that each model gives the CPU's FP32 outputs on the backend under test."""

import time
from itertools import islice

import numpy as np

from riverlens.core.boxes import Detection
from riverlens.inference import driver, gpu, tensorrt
from riverlens.inference.agreement import LEAST_COSINE, compare
from riverlens.inference.embedder import BATCH, WORTH_BATCHING
from riverlens.inference.engine import CAPTURE_AFTER
from riverlens.inference.gpu_forms import Form
from riverlens.inference.model_file import Kind
from riverlens.inference.sessions import Session
from riverlens.sim.samples import crops, strips
from riverlens.sim.selftest.context import CheckContext, CheckResult

REPEAT_COUNT = 2 * CAPTURE_AFTER
"""Runs of one input shape. The second half is replayed from a CUDA graph."""
CROP_COUNT = 7
"""Coprime with BATCH, so that each crop is tested at several batch indexes."""
CONFIDENT_SCORE = 0.5
"""A detection with this score on one backend must exist on the other."""
CANDIDATE_SCORE = 0.15
"""Far below CONFIDENT_SCORE, so that a rounding difference cannot remove the matching detection."""
MIN_IOU = 0.7
"""Non-maximum suppression may keep a neighbouring anchor's box, which on a 10-pixel hull overlaps this little."""


def check_loading(context: CheckContext) -> CheckResult:
    """Load the models, building their engines if they are not cached."""
    start_s = time.perf_counter()
    backend = context.networks.backend
    load_s = time.perf_counter() - start_s
    runtime = f"{tensorrt.version()} on the {driver.device_name()}" if backend == "tensorrt" else None
    runtime = runtime or gpu.TITLES.get(backend, "ONNX Runtime on the CPU")
    return CheckResult("ok", f"loaded in {load_s:.1f} s with {runtime}", {"runtime": runtime, "load_s": load_s})


def check_model_outputs(context: CheckContext, kind: Kind) -> CheckResult:
    """Compare the raw outputs of model `kind` with the CPU's, before and after CUDA graph capture."""
    model = getattr(context.networks, kind).model
    content = model.path.read_bytes()
    session = Session(content)
    forms = Form.choices(kind, session)
    feeds, expected = Form(kind, model.precision).trials(content, session)
    for _ in range(REPEAT_COUNT):
        agreement = compare(kind, model.runner.run_each(feeds), expected, model.precision == "int8")
        if not agreement.close:
            break
    message = f"{model.precision.upper()}: {agreement.words}"
    measurements: dict[str, float | str] = {"precision": model.precision}
    if not agreement.close:
        return CheckResult("failed", message, measurements)
    if model.precision != forms[0].precision:
        return CheckResult("warning", f"{message}; {forms[0].precision.upper()} was rejected", measurements)
    return CheckResult("ok", message, measurements)


def check_detections(context: CheckContext) -> CheckResult:
    """Compare the boxes of `Detector.detect` on simulated frames, scaling and both passes included."""
    ious = []
    for image in islice(strips(), REPEAT_COUNT):
        actual = context.networks.detector.detect(image, min_score=CANDIDATE_SCORE)
        expected = context.reference_networks.detector.detect(image, min_score=CANDIDATE_SCORE)
        ious += _match_detections(expected, actual) + _match_detections(actual, expected)
    if not ious:
        return CheckResult("warning", "the detector finds no simulated ship on either backend, so none was compared")
    return CheckResult(
        "ok" if min(ious) >= MIN_IOU else "failed",
        f"IoU with the CPU's boxes in {REPEAT_COUNT} frames: median {np.median(ious):.3f}, "
        f"minimum {min(ious):.3f} (required: {MIN_IOU})",
        {"min_iou": min(ious), "median_iou": float(np.median(ious))},
    )


def check_embeddings(context: CheckContext) -> CheckResult:
    """Compare embeddings of simulated crops, computed one by one and then in batches."""
    images = list(islice(crops(), CROP_COUNT))
    expected = [context.reference_networks.embedder.embed(image).vector for image in images]
    indexes = np.arange(WORTH_BATCHING + 2 * BATCH) % CROP_COUNT
    actual = context.networks.embedder.embed_all(images[index] for index in indexes)
    cosine = min(float(output.vector @ expected[index]) for index, output in zip(indexes, actual, strict=True))
    return CheckResult(
        "ok" if cosine >= LEAST_COSINE else "failed",
        f"minimum cosine to the CPU's vectors, single and batched: {cosine:.6f} (required: {LEAST_COSINE})",
        {"min_cosine": cosine},
    )


def _match_detections(detections: list[Detection], candidates: list[Detection]) -> list[float]:
    """Return the best IoU among `candidates` for each confident detection in `detections`."""
    return [
        max((detection.box.iou(candidate.box) for candidate in candidates), default=0.0)
        for detection in detections
        if detection.score >= CONFIDENT_SCORE
    ]
