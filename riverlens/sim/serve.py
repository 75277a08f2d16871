"""`riverlens sim`: the simulated river, or a recording, served in real time as a station's devices would be."""

import dataclasses
import itertools
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

from riverlens.core.boxes import Image
from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.core.site_file import load_site, write_site
from riverlens.daemon.recorder import camera_keys
from riverlens.daemon.recording import FVESSEL_CAMERA, SITE_FILE, Recording, fvessel_camera
from riverlens.sim.broker import free_port
from riverlens.sim.build import BY_HAND
from riverlens.sim.head import Head
from riverlens.sim.lead_in import replace_lead_in_positions
from riverlens.sim.local_camera import LocalLens
from riverlens.sim.onvif_server import OnvifDevice, soap_server
from riverlens.sim.quirks import camera_with
from riverlens.sim.radio import receive, sentences
from riverlens.sim.river import RIVER_JSON, TRUTH, River
from riverlens.sim.rtsp import Encoder, rtsp_server, stream_file, stream_pictures, with_clock
from riverlens.sim.virtual import THRESHOLD, local_camera_keys

log = logging.getLogger(__name__)

_FPS, _GLOBAL_WIDTH, _LOCAL_WIDTH = 10, 1280, 960
_FRESH_S = 2.0
"""A station dates a report by its arrival, so an older position is not sent."""
_LAP_PAUSE_S = 1.0
_HEADER = "# Written by `riverlens sim`, which rewrites it each time.\n"


def serve_river(folder: Path, river: River, broker: str | None, quirks: Sequence[str], stop: threading.Event) -> None:
    view = river.bank.view(_GLOBAL_WIDTH)

    def picture() -> Image:
        return with_clock(river.scenery.picture(view, river.ships_at(now())), now())

    def film(url: str) -> None:
        with closing(Encoder(url, (view.optics.width, view.optics.height), _FPS)) as encoder:
            stream_pictures(encoder, picture, _FPS, stop)

    _serve(folder, river.bank.surveyed(), film, receive(river), river, broker, quirks, stop)


def serve_recording(
    folder: Path, source: Path, start: str | None, broker: str | None, quirks: Sequence[str], stop: threading.Event
) -> None:
    """Over and over. A recording of the simulated river also gets its PTZ, for the first lap."""
    recording = Recording.in_folder(source, start, UTC)
    camera = (
        fvessel_camera(source)
        if (source / FVESSEL_CAMERA).exists()
        else camera_keys(load_site(source / SITE_FILE, {}).global_camera)
    )
    lap_s = recording.video.duration_s + _LAP_PAUSE_S
    heard = replace_lead_in_positions(recording.heard(UTC), recording.start, recording.start + lap_s)
    lap = [(item.time - recording.start, line) for item in heard for line in sentences(item)]
    river, began = (
        RIVER_JSON.validate_json((source / TRUTH).read_bytes()) if (source / TRUTH).exists() else None,
        now() + 1,
    )
    lines = (
        ((began + number * lap_s + time_s, line) for number in itertools.count() for time_s, line in lap) if lap else ()
    )
    film = partial(stream_file, recording.video.path, start=began, every_s=lap_s, stop=stop)
    _serve(folder, camera, film, lines, river and dataclasses.replace(river, start=began), broker, quirks, stop)


def _serve(
    folder: Path,
    camera: dict[str, Any],
    film: Callable[[str], None],
    lines: Iterable[tuple[float, str]],
    river: River | None,
    broker: str | None,
    quirks: Sequence[str],
    stop: threading.Event,
) -> None:
    """A head with quirks gets no mapping in the site file, so the station must find it."""
    build, firmware = camera_with(quirks)
    site_file, ais_port = folder / SITE_FILE, free_port(socket.SOCK_DGRAM)
    if site_file.exists() and not site_file.read_bytes().startswith(_HEADER.encode()):
        raise RiverlensError(f"{site_file} was not written by `riverlens sim`, and would be lost. Give another --dir.")
    with ExitStack() as stack:
        rtsp = stack.enter_context(rtsp_server(free_port()))
        jobs = [partial(film, f"{rtsp}/global"), partial(_transmit, lines, ais_port, stop)]
        sections = {
            "station": {"id": "sim"},
            "global_camera": {"url": f"{rtsp}/global", **camera},
            "ais": {"sources": [f"udp://127.0.0.1:{ais_port}"]},
            "mqtt": {"url": broker},
        }
        if river:
            head = Head(now, build, river.seed)
            address = stack.enter_context(soap_server(OnvifDevice(head, f"{rtsp}/local", firmware)))
            sections["local_camera"] = local_camera_keys(address) | ({"url": f"{rtsp}/local"} if quirks else BY_HAND)
            sections["identity"] = {"threshold": THRESHOLD}
            jobs.append(partial(_film_head, LocalLens(river, head, _LOCAL_WIDTH), f"{rtsp}/local", stop))
        write_site(site_file, sections, _HEADER)
        if river:
            (folder / TRUTH).write_bytes(RIVER_JSON.dump_json(river))
        log.info("Serving on loopback until Ctrl-C. In another terminal: riverlens run %s", site_file)
        with ThreadPoolExecutor(len(jobs)) as pool:
            done, _ = wait([pool.submit(job) for job in jobs], return_when=FIRST_COMPLETED)
            if not stop.is_set():  # Ctrl-C also ends MediaMTX, and the streams with it
                stop.set()
                done.pop().result()


def _film_head(lens: LocalLens, url: str, stop: threading.Event) -> None:
    with closing(Encoder(url, lens.size, _FPS)) as encoder:
        stream_pictures(encoder, lambda: lens.picture(now()), _FPS, stop)


def _transmit(lines: Iterable[tuple[float, str]], port: int, stop: threading.Event) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.bind(("127.0.0.1", 0))
        for time, line in _timely(lines):
            if stop.wait(time - now()):
                return
            radio.sendto(f"{line}\r\n".encode(), ("127.0.0.1", port))
    stop.wait()


def _timely(lines: Iterable[tuple[float, str]]) -> Iterator[tuple[float, str]]:
    """Drops overdue positions, and repeats overdue static data for a station that starts a little late."""
    overdue, repeat_at, repeats = list[str](), now(), 3
    for time, line in lines:
        if time >= now() - _FRESH_S:
            while repeats and repeat_at <= time:
                yield from ((repeat_at, static) for static in overdue)
                repeat_at, repeats = repeat_at + 10, repeats - 1
            yield time, line
        elif repeats and not line.split(",")[5].startswith(("1", "4")):
            overdue.append(line)
