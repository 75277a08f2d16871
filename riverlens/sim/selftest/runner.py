"""The list of checks, and the loop that runs them."""

from collections.abc import Callable, Iterator
from functools import partial

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Backend
from riverlens.inference import gpu
from riverlens.sim.selftest import accuracy, latency, playback
from riverlens.sim.selftest.context import CheckContext, CheckResult

CHECKS: dict[str, Callable[[CheckContext], CheckResult]] = {
    "loading": accuracy.check_loading,
    "detector": partial(accuracy.check_model_outputs, kind="detector"),
    "embedder": partial(accuracy.check_model_outputs, kind="embedder"),
    "classifier": partial(accuracy.check_model_outputs, kind="classifier"),
    "detections": accuracy.check_detections,
    "embeddings": accuracy.check_embeddings,
    "frame_latency": latency.check_frame_latency,
    "crop_latency": latency.check_crop_latency,
    "new_shapes": latency.check_new_shape_latency,
    "decoder": playback.check_decoder,
    "replay": playback.check_replay,
}


def select_backend(requested: Backend) -> str:
    """Resolve `requested` to one GPU backend, so that a model that fails there cannot fall back to the CPU."""
    candidates = [name for name in gpu.TITLES if requested in ("auto", name)]
    if not candidates:
        raise RiverlensError(f'The backend "{requested}" is the CPU. Give --backend tensorrt or --backend cuda.')
    for name in candidates:
        if not gpu.problem(name):
            return name
    raise RiverlensError(
        f"There is no GPU to test: {gpu.problem(candidates[0])}. "
        "Check NVIDIA's driver and the `gpu` extra, or time the CPU with `riverlens bench`."
    )


def run_checks(context: CheckContext) -> Iterator[tuple[str, CheckResult]]:
    """Yield each check's name and result. An exception fails its check; if the models do not load, the run ends."""
    for name, check in CHECKS.items():
        try:
            result = check(context)
        except Exception as error:  # the GPU libraries' errors share no base class
            result = CheckResult("failed", str(error).rstrip(".") or type(error).__name__)
        yield name, result
        if check is accuracy.check_loading and result.status == "failed":
            return
