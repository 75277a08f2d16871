"""TensorRT 10.3 and later, or TensorRT-RTX: whether it can work here, and building its engines."""

import importlib
import importlib.util
import logging
import re
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.inference import driver

log = logging.getLogger(__name__)

type Ranges = Mapping[str, tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]]
"""By input name: its least, usual and greatest shape."""

_PACKAGES = ("tensorrt", "tensorrt_rtx")
_OLDEST = 10, 3
GPU_DEVICES = ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")
"""On a PC, on a Jetson, and under WSL."""
NO_GPU = "this machine has no NVIDIA GPU"
PROGRESS_EVERY_S = 10.0


class UnfitGraphError(RiverlensError):
    """The GPU works, so the same model may do in another precision."""


def has_gpu() -> bool:
    return any(Path(device).exists() for device in GPU_DEVICES)


@cache
def problem_here() -> str | None:
    if not has_gpu():
        return NO_GPU
    try:
        version = library().__version__
        driver.device()
    except (ImportError, OSError, RuntimeError, RiverlensError) as error:
        return f"TensorRT cannot use the GPU ({str(error).rstrip('.')})"
    if not is_rtx() and tuple(map(int, re.findall(r"\d+", version))) < _OLDEST:
        return f"TensorRT {version} is older than {_OLDEST[0]}.{_OLDEST[1]}"
    return None


@cache
def library() -> Any:
    return importlib.import_module(next(filter(importlib.util.find_spec, _PACKAGES), _PACKAGES[0]))


def is_rtx() -> bool:
    return library().__name__ == "tensorrt_rtx"


def version() -> str:
    return f"TensorRT{'-RTX' * is_rtx()} {library().__version__}"


@cache
def logger() -> Any:
    """TensorRT keeps the first logger that it is given, so there is one and it is never freed."""
    return library().Logger(library().Logger.ERROR)


def build_plan(content: bytes, ranges: Ranges, name: str, for_this_gpu: bool = True) -> bytes:
    """A serialised engine, in the types that the ONNX graph states.

    TensorRT-RTX can build one with no GPU, for any that it supports.
    """
    trt = library()
    builder = trt.Builder(logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse(content):
        raise UnfitGraphError(f"TensorRT cannot read the {name}: {parser.get_error(0)}.")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # it would round single precision's products as half does
    config.progress_monitor = progress = _progress(name)
    if for_this_gpu and is_rtx():
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    if ranges:
        profile = builder.create_optimization_profile()
        for input_name, shapes in ranges.items():
            profile.set_shape(input_name, *shapes)
        config.add_optimization_profile(profile)
    log.info("Building the %s's engine with %s. This is done once, and can take minutes.", name, version())
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise UnfitGraphError(f"TensorRT cannot build the {name}'s engine; its reason is above.")
    log.info("Built the %s's engine in %.0f s.", name, time.monotonic() - progress.began)
    return bytes(plan)


def _progress(name: str) -> Any:
    base: Any = library().IProgressMonitor

    class Progress(base):  # type: ignore[misc]
        def __init__(self) -> None:
            base.__init__(self)
            self.began = self._told = time.monotonic()
            self._phases: dict[str, tuple[int, int]] = {}
            """Outermost first: the steps done, and in all."""

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._phases[phase_name] = 0, num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            self._phases[phase_name] = step + 1, self._phases.get(phase_name, (0, step + 1))[1]
            if (now := time.monotonic()) - self._told >= PROGRESS_EVERY_S:
                self._told, phases = now, list(self._phases.items())[:2]
                words = "; ".join(f"{phase}, {done} of {steps}" for phase, (done, steps) in phases)
                log.info("Building the %s's engine, %.0f s: %s.", name, now - self.began, words)
            return True

        def phase_finish(self, phase_name: str) -> None:
            self._phases.pop(phase_name, None)

    return Progress()
