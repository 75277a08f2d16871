"""Runs the tests side by side."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from riverlens.core.site import Site
from riverlens.daemon.check.broker import check_broker
from riverlens.daemon.check.findings import Finding
from riverlens.daemon.check.head import check_head
from riverlens.daemon.check.machine import check_clock, check_disk, check_models
from riverlens.daemon.check.memory import check_mapping, check_pose, read_memory
from riverlens.daemon.check.overlay import check_picture
from riverlens.daemon.check.page import check_page
from riverlens.daemon.check.picture import picture_path
from riverlens.daemon.check.radio import check_radio
from riverlens.daemon.check.streams import StreamWatch
from riverlens.daemon.scene_aligner import align_to_frame

_THREADS = 5
"""One for each test that waits for a device."""


def check(site: Site, picture: Path | None, listen_s: float) -> Iterator[Finding]:
    """The findings, always in the same order. Bad input is refused before any device is tried."""
    path, camera = picture_path(picture), site.global_camera
    watch = StreamWatch("global_camera", camera.require_url(), camera.analysis_fps, camera.trust_store)
    with ThreadPoolExecutor(_THREADS) as pool, ExitStack() as leaving:
        stop = threading.Event()
        leaving.callback(stop.set)  # Ctrl-C ends the listening, and still lets the head come back
        radio = pool.submit(check_radio, site, listen_s, stop)
        stream = pool.submit(watch.run, lambda: not radio.done())  # the picture is of the moment when most is known
        head = pool.submit(check_head, site)
        broker = pool.submit(check_broker, site)
        models = pool.submit(check_models, site.models, site.station.data_dir)
        memory = read_memory(site)
        yield check_disk(site.station.data_dir, site.store)
        yield memory.finding
        yield check_clock(memory.last_alive)
        yield from models.result()
        yield broker.result()
        yield from head.result()
        if site.local_camera:
            yield check_mapping(site, memory.mapping)
        yield from radio.result().findings
        yield check_page(site.web, beside_a_station=radio.result().beside_a_station)
        yield stream.result()
    frame = watch.newest
    calibration = memory.calibration(site, frame.size if frame else None)
    yield check_pose(site, calibration)
    aligned_site = align_to_frame(site, memory.alignment_metadata.get, frame).site if frame else site
    yield check_picture(aligned_site, frame, calibration, radio.result().reports, path)
