"""`riverlens replay`: the station on recordings."""

import csv
import logging
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.daemon import head_memory, lessons
from riverlens.daemon.alignment_state import AlignmentState
from riverlens.daemon.bulletin import Bulletin, forward
from riverlens.daemon.logbook import Event, Logbook
from riverlens.daemon.photographer import Photographer
from riverlens.daemon.recorded import AimedRecording, UnaimedRecording
from riverlens.daemon.recording import MEMORY, LocalRecording, Recording, create_undated_error, damaged_memory
from riverlens.daemon.station import Station
from riverlens.daemon.stepped import step_through
from riverlens.inference.networks import Networks
from riverlens.publish.mqtt import Publisher
from riverlens.store import database
from riverlens.store.outbox import Outbox
from riverlens.store.store import Store
from riverlens.video.files import VideoFile

log = logging.getLogger(__name__)

TRACK_COLUMNS = ("time_s", "passage", "mmsi", "left", "top", "width", "height")
_BROKER_S = 60.0
_BOOKMARK = "replayed"


def replay(
    site: Site,
    recording: Recording,
    on_event: Callable[[Event], None],
    *,
    local_video: Path | None = None,
    local_fps: float | None = None,
    tracks: Path | None = None,
    publish: bool = False,
    keep: bool = False,
) -> None:
    """All input is checked before the first event."""
    video, start = recording.video, recording.start
    if keep and not recording.is_dated:
        raise create_undated_error(video.path, "--keep")
    local = recording.local
    if local_video:
        local = LocalRecording(VideoFile(local_video, local_fps, "--local-fps"), start, [])
    heard = recording.heard(site.station.zone)
    if recording.ais and site.global_camera.missing_pose_keys:
        log.warning(
            "No ship will be linked to AIS: global_camera lacks %s.", ", ".join(site.global_camera.missing_pose_keys)
        )
    networks, name = Networks.load(site.models, site.station.data_dir), f"{site.station.id}-replay"
    with ExitStack() as stack:
        store = stack.enter_context(_scratch_store(site, start, video.duration_s, keep))
        publisher = stack.enter_context(_publishing(site, name, store)) if publish else None
        rows = csv.writer(stack.enter_context(tracks.open("w", newline="", encoding="utf-8"))) if tracks else None
        if rows:
            rows.writerow(TRACK_COLUMNS)

        def announce(event: Event) -> None:
            forward(publisher, event)
            on_event(event)

        def after_frame(time: float) -> None:
            if bulletin:
                bulletin.update(time)
            if rows:
                rows.writerows(
                    (
                        round(time - start, 3),
                        passage.id,
                        passage.identity.mmsi,
                        *(round(value, 1) for value in (box.left, box.top, box.width, box.height)),
                    )
                    for passage in station.traffic.in_view()
                    for box in [passage.presence.box]
                )

        try:
            if store.recall(lessons.KEY) is None and lessons.KEY in recording.memory:
                store.remember(lessons.KEY, recording.memory[lessons.KEY])
                lessons.recall(site, store)
            aligned_site = AlignmentState.load(store.recall).align_site(site)
            photographer = _photographer(aligned_site, recording, local, networks) if local else None
        except (LookupError, TypeError, ValueError):
            raise damaged_memory(video.path.with_name(MEMORY)) from None
        station = Station(site, networks, Logbook(store, "replay", name, announce), photographer, bool(recording.ais))
        bulletin = Bulletin(station, publisher) if publisher else None
        log.info("Replaying %.0f s on %s.", video.duration_s, networks.backend)
        step_through(station, video.frames(start), heard, after_frame)
        after_frame(station.last_frame or start)


def _photographer(site: Site, recording: Recording, local: LocalRecording, networks: Networks) -> Photographer:
    """The head's mapping is the one that it had then."""
    frames, recall = local.video.frames(local.start), recording.memory.get
    if local.positions and (mapping := head_memory.recall_mapping(site, recall, recording.video.size)):
        return AimedRecording(
            frames, local.positions, head_memory.framing_for(site, recall, mapping), networks.detector
        )
    return UnaimedRecording(frames, networks.detector)


@contextmanager
def _scratch_store(site: Site, start: float, duration_s: float, keep: bool) -> Iterator[Store]:
    """A copy of the site's store. With `keep` it replaces the original, but only if the replay finishes."""
    original = site.station.data_dir
    with ExitStack() as stack:
        if keep:
            stack.enter_context(database.sole_writer(original))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="riverlens-replay-")))
        if database.exists(original):
            database.copy_database(original, scratch)
        with closing(Store(scratch, uuid.uuid5(uuid.NAMESPACE_OID, f"{site.station.id} {start}"))) as store:
            # What the first replay taught the camera changes the second, whose passages would then get new ids.
            kept_key = f"kept {start:.3f} {duration_s:.1f}"
            if keep and store.recall(kept_key):
                log.warning("This recording is already in the store, so nothing will be written back.")
                keep = False
            store.remember(kept_key, True)
            yield store
        if keep:
            for pictures in filter(Path.is_dir, scratch.iterdir()):
                shutil.copytree(pictures, original / pictures.name, dirs_exist_ok=True)
            database.copy_database(scratch, original)


@contextmanager
def _publishing(site: Site, name: str, store: Store) -> Iterator[Publisher]:
    if site.mqtt is None:
        raise RiverlensError("--publish needs a broker. Add an [mqtt] section with a url to the site file.")
    outbox = Outbox(store.database, _BOOKMARK)
    outbox.delivered(outbox.newest())

    def flush() -> None:
        if not publisher.flush(_BROKER_S):
            problem = (publisher.problem or "no answer").rstrip(".")
            raise RiverlensError(f"{publisher.name}: {problem}. Or leave out --publish.")

    broker = site.mqtt.model_copy(update={"hub": False})
    with Publisher(broker, name, store.folder, _BOOKMARK, quiet=True) as publisher:
        flush()
        yield publisher
        flush()
