"""`riverlens eval fusion`: replays a labelled recording from an empty store, and scores it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from riverlens.core.boxes import Detection
from riverlens.core.errors import RiverlensError
from riverlens.core.events import PassageEvent
from riverlens.core.reports import Heard
from riverlens.core.site import Site
from riverlens.core.site_file import load_site
from riverlens.daemon.logbook import Event
from riverlens.daemon.recording import FVESSEL_CAMERA, SITE_FILE, Recording, fvessel_camera, fvessel_size
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import fresh_station, step_through
from riverlens.daemon.view import Finder
from riverlens.sim.fusion import Fusion, Sampler, fusion
from riverlens.sim.labels import Label, read_labels
from riverlens.video.frames import Frame

_GREY = 128


def evaluate(folder: Path, site_file: Path | None, start: str | None, true_boxes: bool) -> Fusion:
    fvessel = (folder / FVESSEL_CAMERA).exists()
    truth = read_labels(folder)
    if site_file or not fvessel:
        site = load_site(site_file or folder / SITE_FILE)
    else:
        site = Site.model_validate({"station": {"id": "eval"}, "global_camera": fvessel_camera(folder)})
    site.global_camera.require_pose()
    recording = Recording.in_folder(folder, start, site.station.zone)
    if not recording.ais:
        raise RiverlensError(f"{folder} has no AIS. Give a recording that has.")
    first, video = recording.start, recording.video
    # FVessel's boxes are in the pixels of the original video, of which this may be a scaled copy.
    width, height = fvessel_size(folder) if fvessel else video.size
    last_second = max(label.second for label in truth)
    heard = recording.heard(site.station.zone, last_second)
    if not true_boxes:
        return score_run(site, first, video.frames(first), heard, truth, scale=width / video.size[0])
    blank = np.full((height, width, 3), _GREY, np.uint8)
    frames = (Frame(first + second, lambda: blank) for second in range(last_second + 1))
    return score_run(site, first, frames, heard, truth, finder=_finder(truth, first))


def score_run(
    site: Site,
    start: float,
    frames: Iterable[Frame],
    heard: Iterable[Heard],
    truth: Sequence[Label],
    *,
    scale: float = 1.0,
    finder: Finder | None = None,
    watch: Callable[[Station, float], None] = lambda station, time: None,
) -> Fusion:
    """Only the seconds that the frames cover are scored. `watch` is called after each analysed frame."""
    events: list[Event] = []
    with fresh_station(site, events.append, finder) as station:
        sampler = Sampler(station, start, scale)

        def after_frame(time: float) -> None:
            sampler.after_frame(time)
            watch(station, time)

        step_through(station, frames, heard, after_frame)
    covered = [label for label in truth if label.second <= sampler.last_second]
    return fusion(covered, sampler.rows, (event for event in events if isinstance(event, PassageEvent)))


def _finder(truth: Sequence[Label], start: float) -> Finder:
    """The true boxes, with no names."""
    found = defaultdict[int, list[Detection]](list)
    for label in truth:
        found[label.second].append(Detection(label.box, 1.0))
    return lambda frame: found[round(frame.time - start)]
