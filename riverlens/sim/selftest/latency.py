"""Measures each model's latency, from an array in host memory to the result in host memory."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Image
from riverlens.core.reports import Particulars
from riverlens.daemon.photographer import DETECT_WIDTH
from riverlens.inference.detector import Detector
from riverlens.inference.networks import Networks
from riverlens.sim.river import River
from riverlens.sim.samples import crops
from riverlens.sim.selftest.context import SIMULATION_START, CheckContext, CheckResult

MAX_LATENCY_MS = 250.0
"""A station's budget from a frame to its MQTT message. One model call must not use all of it."""
WARMUP_S = 1.0
"""Enough for CUDA graph capture, and for an idle GPU to raise its clock."""
MEASUREMENT_S = 1.0
"""Hundreds of calls on a GPU, and several on a CPU."""
CLOSE_UP_HEIGHTS_PX = range(131, 1080, 41)
"""Heights of the strip around a hull in a 1080p close-up. No other check uses these shapes."""


class Latency(NamedTuple):
    median_ms: float
    p99_ms: float


def measure_latency(function: Callable[[], object]) -> Latency:
    """Call `function` for WARMUP_S, then time its calls for MEASUREMENT_S."""
    _time_calls(function, WARMUP_S)
    return Latency(*np.percentile(_time_calls(function, MEASUREMENT_S), [50, 99]).tolist())


def measure_new_shapes(detector: Detector, frame: Image) -> list[float]:
    """Return the milliseconds of the first `detect` call at each of CLOSE_UP_HEIGHTS_PX."""
    return [
        _time_call(lambda height=height: detector.detect(frame[-height:], DETECT_WIDTH))  # type: ignore[misc]
        for height in CLOSE_UP_HEIGHTS_PX
    ]


def render_frame() -> Image:
    """Render a 1920×1080 frame of the simulated river with ships in view."""
    river = River.with_traffic(201, SIMULATION_START, ["ais"] * 2, 30, first_abeam_s=25)
    return river.scenery.picture(river.bank.view(1920), river.ships_at(river.start + 25))


def classify_crop(networks: Networks, crop: Image) -> object:
    """Embed `crop` and classify its ship type, as a station does with a close-up."""
    return next(networks.classifier.classify([Particulars()], networks.looks(crop).type_map))


def check_frame_latency(context: CheckContext) -> CheckResult:
    frame = render_frame()
    return _compare_latency(context, "1080p frame to boxes", lambda networks: networks.detector.detect(frame))


def check_crop_latency(context: CheckContext) -> CheckResult:
    crop = next(crops())
    return _compare_latency(context, "crop to vector and type", lambda networks: classify_crop(networks, crop))


def check_new_shape_latency(context: CheckContext) -> CheckResult:
    durations_ms = measure_new_shapes(context.networks.detector, render_frame())
    median_ms = float(np.median(durations_ms))
    max_ms = max(durations_ms)
    return CheckResult(
        "ok" if max_ms <= MAX_LATENCY_MS else "failed",
        f"first call at each of {len(durations_ms)} close-up shapes: median {median_ms:.2f} ms, "
        f"maximum {max_ms:.2f} ms (limit: {MAX_LATENCY_MS:.0f} ms)",
        {"median_ms": median_ms, "max_ms": max_ms},
    )


def _compare_latency(context: CheckContext, title: str, function: Callable[[Networks], object]) -> CheckResult:
    networks = context.networks
    reference_networks = context.reference_networks
    latency = measure_latency(lambda: function(networks))
    cpu_median_ms = measure_latency(lambda: function(reference_networks)).median_ms
    message = (
        f"{title}: median {latency.median_ms:.2f} ms, p99 {latency.p99_ms:.2f} ms "
        f"(limit: {MAX_LATENCY_MS:.0f} ms); CPU median {cpu_median_ms:.1f} ms"
    )
    measurements = {**latency._asdict(), "cpu_median_ms": cpu_median_ms}
    if latency.p99_ms > MAX_LATENCY_MS:
        return CheckResult("failed", message, measurements)
    return CheckResult("ok" if latency.median_ms < cpu_median_ms else "warning", message, measurements)


def _time_calls(function: Callable[[], object], duration_s: float) -> list[float]:
    deadline_s = time.perf_counter() + duration_s
    durations_ms = [_time_call(function)]
    while time.perf_counter() < deadline_s:
        durations_ms.append(_time_call(function))
    return durations_ms


def _time_call(function: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_s)
