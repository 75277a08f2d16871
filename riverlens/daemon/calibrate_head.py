"""`riverlens calibrate`: the local camera's mapping, measured on the real devices."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

from riverlens.core.errors import RiverlensError
from riverlens.core.site import LocalCamera, Site
from riverlens.daemon import head_memory
from riverlens.daemon.alignment_state import AlignmentState, recall_alignment
from riverlens.daemon.live_head import LiveHead
from riverlens.daemon.scene_aligner import align_to_frame
from riverlens.ptz.mapping import HeadMapping
from riverlens.ptz.no_look import get_no_look_zones
from riverlens.ptz.survey import survey
from riverlens.ptz.survey_cancellation import cancel_on_zone_change
from riverlens.store.store import Store, existing_store
from riverlens.video.live import FIRST_FRAME_S, LiveVideo

log = logging.getLogger(__name__)

_POLL_S = 0.1


def measure_head(
    site: Site, camera: LocalCamera, keep: bool, load_site: Callable[[], Site] | None = None
) -> HeadMapping:
    """A running station leaves the head alone meanwhile, and takes up the result.

    `load_site` returns the site as it is now, since a no-look zone may be added meanwhile.
    """
    with existing_store(folder := site.station.data_dir) as store:
        known = head_memory.recall_mapping(site, store.recall if store else lambda key: None, (1920, 1080))
        alignment_metadata = recall_alignment(store.recall) if store else {}
    with (
        LiveVideo("global camera", site.global_camera.require_url(), site.global_camera.trust_store) as wide,
        LiveHead(camera, folder, wide, quiet=True) as head,
    ):
        while head.state.state == "starting" and not head.state.detail:
            time.sleep(_POLL_S)
        if (state := head.state).state != "ok":
            raise RiverlensError(f"The local camera cannot be calibrated now: {state.detail}")
        alignment = _locate_zones(site, alignment_metadata, wide)
        aligned_site = alignment.align_site(site)
        log.info("Calibrating the local camera. It moves for one to three minutes, and no picture is kept.")
        result = head.survey(
            lambda limits: cancel_on_zone_change(
                survey(aligned_site, limits, known),
                aligned_site.zones,
                lambda: alignment.align_site(load_site() if load_site else site).zones,
            )
        )
        while not result.done():
            if head.problem:
                raise RiverlensError(f"The local camera cannot be calibrated now: {head.problem}")
            time.sleep(_POLL_S)
    mapping = result.result()
    if keep:
        with closing(Store(folder, uuid.uuid4())) as store:
            head_memory.keep_mapping(site, store, mapping)
    return mapping


def _locate_zones(site: Site, alignment_metadata: dict[str, Any], video: LiveVideo) -> AlignmentState:
    """Return the alignment of the present picture. Raise if it leaves a no-look zone's position unknown."""
    if not get_no_look_zones(site.zones):
        return AlignmentState()
    deadline = time.monotonic() + FIRST_FRAME_S
    while not ((frame := video.newest) and frame.decode()):
        if time.monotonic() > deadline:
            raise RiverlensError(f"{video.name}: {video.problem or 'no picture'}. Try `riverlens check`.")
        time.sleep(_POLL_S)
    aligner = align_to_frame(site, alignment_metadata.get, frame)
    if not aligner.is_verified:
        raise RiverlensError(
            "The no-look zones cannot be located, since the global camera's scenery is not recognised. "
            "Try in clear daylight, or draw each no-look zone again."
        )
    return aligner.state
