"""`riverlens bench`: this machine's time for each stage, and how many stations it could carry."""

import itertools
import logging
import os
import resource
import statistics
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from riverlens.core.site import GlobalCamera, Models, Site
from riverlens.daemon.logbook import Logbook
from riverlens.daemon.pace import Pace
from riverlens.daemon.station import Station
from riverlens.daemon.steering import SteeringPhotographer
from riverlens.daemon.view import View
from riverlens.inference.classifier import Classifier
from riverlens.inference.detector import Detector
from riverlens.inference.embedder import Embedder
from riverlens.sim import footage
from riverlens.sim.build import BY_HAND
from riverlens.sim.local_camera import LocalLens
from riverlens.sim.render import Scenery
from riverlens.sim.river import River, frame_times
from riverlens.sim.stopwatch import Lap, timing
from riverlens.sim.virtual import SteppedHead, VirtualRiver, local_camera_keys
from riverlens.store.store import Store
from riverlens.tracking.tracker import Tracker
from riverlens.video.files import VideoFile
from riverlens.video.frames import Frame

log = logging.getLogger(__name__)

_SEED, _START, _FILMED_S, _DECODED_S = 201, 1780300800.0, 6.0, 30.0
_SIMULATOR = "the simulator"
_STAGES: dict[tuple[type, str], str] = {
    (Detector, "detect"): "detect",
    (Tracker, "update"): "track",
    (View, "link"): "link",
    (SteeringPhotographer, "step"): "aim, and judge close-ups",
    (Embedder, "embed"): "embed a crop",
    (Classifier, "_answers"): "classify",
    (Store, "record"): "store an event",
    (Station, "_analyse"): "the rest of a frame",
    (Scenery, "picture"): _SIMULATOR,
    (LocalLens, "picture"): _SIMULATOR,
    (SteppedHead, "move"): _SIMULATOR,
    (SteppedHead, "position"): _SIMULATOR,
}
_ON_THE_GPU = "detect", "embed a crop", "classify"
_USABLE = 0.6
"""Of the cores, the GPU's time and the memory. Two threads on one core slow each other, and loads come in bursts."""


@dataclass(frozen=True)
class Stage:
    stage: str
    calls: int
    median_ms: float
    cpu_ms: float
    """The mean, over all threads."""

    @classmethod
    def of(cls, name: str, laps: Sequence[Lap]) -> "Stage":
        elapsed_s, cpu_s = zip(*laps, strict=True)
        return cls(
            name, len(laps), round(1e3 * statistics.median(elapsed_s), 2), round(1e3 * statistics.mean(cpu_s), 2)
        )


@dataclass(frozen=True)
class Capacity:
    backend: str
    decoder: str
    cores: int
    busy_cores: float
    """What one station takes with ships in view and its local camera always being decoded."""
    quiet_cores: float
    memory_mb: int
    """This process's peak, with the simulator in it."""
    stations: int
    """All busy at once."""
    limited_by: str


def bench(
    models: Models, camera: GlobalCamera | None, video: Path | None, video_fps: float | None = None
) -> tuple[list[Stage], Capacity]:
    """Of `camera`, only the rate and the width of detection count. Decoding is timed on `video`, if there is one."""
    river, given = River.with_traffic(_SEED, _START, ["ais", "ais"], 10, 20), video and VideoFile(video, video_fps)
    keys = camera.model_dump(include={"analysis_fps", "detect_width"}) if camera else {}
    with tempfile.TemporaryDirectory() as folder:
        log.info("Two simulated ships pass both cameras at 1080p. This takes up to a few minutes.")
        station, laps = _sail(river, models, keys, Path(folder))
        memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        clip, fps = given or _filmed(river, Path(folder) / "clip.mp4"), station.site.global_camera.analysis_fps
        (busy, decoder), (quiet, _), (every, _) = (
            _decoding(clip, picks) for picks in (_paced(fps, True), _paced(fps, False), lambda frame: frame.decode())
        )
    frames, seconds = len(laps["track"]), min(clip.duration_s, _DECODED_S)
    laps = {"decode, to each analysed frame": busy, "decode, for a glance": quiet, **laps}

    def each_second(names: Sequence[str], column: int) -> float:
        return fps * sum(lap[column] for name in names for lap in laps.get(name, ())) / frames

    analysis = [name for name in laps if not name.startswith("decode")]
    busy_cores = each_second(analysis, 1) + sum(lap.cpu_s for lap in busy + every) / seconds
    quiet_cores = (each_second(analysis, 1) / fps * len(quiet) + sum(lap.cpu_s for lap in quiet)) / seconds
    cores, backend = len(os.sched_getaffinity(0)), station.networks.backend
    room = {
        "CPU": _USABLE * cores / busy_cores,
        "memory": _USABLE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**20 / memory_mb,
    }
    if backend != "onnxruntime":
        room["GPU"] = _USABLE / each_second(_ON_THE_GPU, 0)
    if each_second(analysis, 0) + sum(lap.elapsed_s for lap in busy) / seconds > 1:
        room["the speed of one core"] = 0
    limit = min(room, key=room.__getitem__)
    loads = round(busy_cores, 3), round(quiet_cores, 3)
    capacity = Capacity(backend, decoder, cores, *loads, memory_mb, int(room[limit]), limit)
    return [Stage.of(name, calls) for name, calls in laps.items()], capacity


def _sail(river: River, models: Models, keys: dict[str, float], folder: Path) -> tuple[Station, dict[str, list[Lap]]]:
    virtual = VirtualRiver(river, local_width=footage.SIZE[0])
    virtual.view = river.bank.view(footage.SIZE[0])
    with virtual.onvif() as address, closing(Store(folder, uuid.uuid4())) as store, timing(_STAGES) as laps:
        sections = {
            "station": {"id": "bench", "data_dir": folder},
            "global_camera": {"url": "simulated", **river.bank.surveyed(), **keys},
            "local_camera": local_camera_keys(address) | BY_HAND,
        }
        site = Site.model_validate(sections).model_copy(update={"models": models})
        station = virtual.run(site, Logbook(store, "sim", "bench", lambda event: None))
    return station, {name: laps[name] for name in _STAGES.values() if name != _SIMULATOR and laps[name]}


def _filmed(river: River, path: Path) -> VideoFile:
    view, times = river.bank.view(footage.SIZE[0]), frame_times(_START + 20, footage.FPS, _FILMED_S)
    footage.film((river.scenery.picture(view, river.ships_at(time)) for time in times), path)
    return VideoFile(path)


def _paced(fps: float, roused: bool) -> Callable[[Frame], bool]:
    pace = Pace(fps)

    def looks_at(frame: Frame) -> bool:
        if roused:
            pace.rouse(frame.time)
        pace.passed_over()
        return pace.picks(frame) and frame.decode() and frame.image is not None

    return looks_at


def _decoding(clip: VideoFile, looks_at: Callable[[Frame], bool]) -> tuple[list[Lap], str]:
    """What it took to reach each frame that was looked at, and the decoder."""
    laps, decoder, began = [], "", None
    for frame in itertools.takewhile(lambda frame: frame.time < _DECODED_S, clip.frames(0)):
        began, decoder = began or Lap.now(), frame.decoder
        if looks_at(frame):
            laps.append(Lap.now().less(began))
            began = None
    return laps, decoder
