"""`riverlens record`: saves the cameras' streams as they come, with AIS, the head's positions and the calibration."""

import json
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import tomlkit

from riverlens.core.errors import RiverlensError
from riverlens.core.site import CONNECTION_KEYS, GlobalCamera, Site
from riverlens.core.site_file import write_site
from riverlens.daemon import head_memory, lessons
from riverlens.daemon.alignment_state import AlignmentState
from riverlens.daemon.local_recorder import LocalRecorder
from riverlens.daemon.recording import (
    LOCAL_VIDEO,
    MEMORY,
    SITE_FILE,
    VIDEO,
    claim_folder,
    stamped,
    write_manifest,
)
from riverlens.daemon.recording_privacy import PrivacyFilter
from riverlens.daemon.reel import Reel
from riverlens.daemon.relay import Line
from riverlens.daemon.tap import Tap
from riverlens.store.errors import suppress_storage_errors
from riverlens.store.free_space import require_free_space
from riverlens.store.store import existing_store
from riverlens.video.live import FIRST_FRAME_S, open_stream

log = logging.getLogger(__name__)

_MEMORY_KEYS = lessons.KEY, head_memory.MAPPING_KEY, head_memory.CORRECTIONS_KEY


def camera_keys(camera: GlobalCamera) -> dict[str, Any]:
    """What describes the picture: no address and no login."""
    return camera.model_dump(mode="json", exclude=set(CONNECTION_KEYS), exclude_defaults=True)


def record(
    site: Site, folder: Path, seconds: float | None, stop: threading.Event, load_site: Callable[[], Site] | None = None
) -> None:
    """`load_site` returns the site as it is now, since a no-look zone may be added during the recording."""
    url = site.global_camera.require_url()
    if "://" not in url:
        raise RiverlensError("global_camera.url is a file, so there is nothing to record. Replay it with --video.")
    claim_folder(folder)
    floor_bytes = site.store.min_free_gb * 1e9
    require_free_space(folder, floor_bytes, "Nothing was recorded.")
    privacy_filter = None
    lines: deque[Line] = deque()
    reel, local_reel, length_s, noted = Reel(folder / VIDEO), Reel(folder / LOCAL_VIDEO), 0.0, None

    def note_starts() -> None:
        nonlocal noted
        if reel.start is not None and noted != (starts := (reel.start, local_reel.start)):
            write_manifest(folder, *(noted := starts))

    with ExitStack() as stack:
        tap = stack.enter_context(Tap(site, lines.append))
        _require_ais(tap)
        source = stack.enter_context(open_stream(url, site.global_camera.trust_store))
        for finish in note_starts, reel.close, local_reel.close:
            stack.callback(finish)
        if site.local_camera:
            codec = source.streams.video[0].codec_context
            privacy_filter = PrivacyFilter(load_site or (lambda: site), (codec.width, codec.height))
            stack.enter_context(
                LocalRecorder(site.local_camera, site.station.data_dir, folder, local_reel, privacy_filter)
            )
            if tap.station is None:
                log.info("No station is running, so nothing steers the local camera. Start `riverlens run` for that.")
        _write_site(_load_aligned_site(site), folder / SITE_FILE)
        _write_memory(site.station.data_dir, folder / MEMORY)
        logs = {
            name: stack.enter_context((folder / f"ais-{number}.nmea").open("w", encoding="latin-1", buffering=1))
            for number, name in enumerate(tap.sources, 1)
        }
        log.info("Recording to %s. Stop with Ctrl-C.", folder)
        began = monotonic()
        for length_s in stack.enter_context(closing(reel.copy(source))):
            note_starts()
            require_free_space(folder, floor_bytes, f"The recording has stopped, and has the first {length_s:.0f} s.")
            while lines:
                line = lines.popleft()
                logs[line.source].write(stamped(line.time, line.text))
            if stop.is_set() or (seconds is not None and length_s >= seconds):
                break
            if reel.start is None and monotonic() - began > FIRST_FRAME_S:
                raise RiverlensError(
                    f"The camera sent no keyframe in {FIRST_FRAME_S:.0f} s, so there is nothing to record. "
                    "`riverlens check` names the fix."
                )
        else:
            raise RiverlensError(f"The camera's stream ended. What came until then is in {folder}.")
        if privacy_filter:
            stop.wait(privacy_filter.get_delay_s())  # for the local camera's last frames
    if site.local_camera and local_reel.start is None:
        log.warning("The recording has no picture from the local camera.")
    log.info("Recorded %.0f s.", length_s)


def _require_ais(tap: Tap) -> None:
    """A source that a running station has lost may come back, so that is only a warning."""
    tap.settle()
    for source in tap.sources:
        if (problem := tap.problem_with(source)) and tap.station:
            log.warning("AIS %s: %s", source, problem)
        elif problem:
            raise RiverlensError(f"AIS {source}: {problem}. `riverlens check` names the fix.")


def _load_aligned_site(site: Site) -> Site:
    """Return `site` with its shapes where the station last found them. `_write_memory` reports a damaged store."""
    with suppress(RiverlensError), suppress_storage_errors(), existing_store(site.station.data_dir) as store:
        return AlignmentState.load(store.recall).align_site(site) if store else site
    return site


def _write_site(site: Site, path: Path) -> None:
    """[local_camera] is left out, since it cannot stand without its address."""
    camera = {"url": VIDEO, **camera_keys(site.global_camera)}
    write_site(path, {"station": {"id": site.station.id}, "global_camera": camera})
    drawn = {name: items for name, items in site.model_dump(mode="json", include={"lines", "zones"}).items() if items}
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{tomlkit.dumps(drawn)}")


def _write_memory(data_dir: Path, path: Path) -> None:
    try:
        with existing_store(data_dir) as store:
            memory = {key: value for key in _MEMORY_KEYS if store and (value := store.recall(key)) is not None}
    except (RiverlensError, sqlite3.Error) as error:
        log.warning("The calibration is not recorded. %s", error)
    else:
        path.write_text(json.dumps(memory) + "\n")
