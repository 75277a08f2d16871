"""`record` leaves out no-look zones, and `record` and `dataset` stay above the floor of free space."""

import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Zone
from riverlens.daemon.recorder import record
from riverlens.sim.build import BY_HAND
from riverlens.sim.river import Bank
from riverlens.sim.virtual import local_camera_keys
from riverlens.store.dataset import export_dataset
from tests.daemon import test_record
from tests.daemon.bank import Ptz, filming, grey
from tests.daemon.test_record import SMALL, opened, site_of
from tests.servers import wait_until
from tests.store.keep import small_store

rtsp = test_record.rtsp
WHOLE_VIEW = Zone(kind="no_look", points=[(0, 0), (1, 0), (1, 1), (0, 1)])
BOTTOM_CORNER = Zone(kind="no_look", points=[(0, 0.98), (0.01, 0.98), (0.01, 0.99)])


def test_a_recording_stops_above_the_floor_and_opens(tmp_path, rtsp, monkeypatch):
    def get_disk_usage(path):
        is_long_enough = (path / "recording.json").exists()
        return SimpleNamespace(free=1.06e9 if is_long_enough else 5e9)

    monkeypatch.setattr("riverlens.store.free_space.shutil.disk_usage", get_disk_usage)
    with pytest.raises(RiverlensError, match=r"store\.min_free_gb\. The recording has stopped"):
        record(site_of(tmp_path, rtsp, None), tmp_path / "saved", None, threading.Event())
    assert opened(tmp_path / "saved").video.duration_s > 0


def test_nothing_is_written_to_a_disk_that_is_below_the_floor(tmp_path):
    site = site_of(tmp_path, "rtsp://127.0.0.1:1", None, store={"min_free_gb": 1e9})
    with pytest.raises(RiverlensError, match="Nothing was recorded"):
        record(site, tmp_path / "saved", None, threading.Event())
    with pytest.raises(RiverlensError, match="Nothing was exported"):
        export_dataset(small_store(tmp_path / "data"), tmp_path / "set", 1e18)


def test_a_zone_that_is_added_during_a_recording_ends_the_local_video(tmp_path, rtsp, one_ship, monkeypatch):
    monkeypatch.setattr("riverlens.ptz.zone_exposure.ZoneExposure.lookahead_s", 0.5)
    stop = threading.Event()
    with filming(rtsp, lambda: grey(100, SMALL), gap_s=0.5) as url, Ptz(one_ship, url) as ptz:
        site = site_of(tmp_path, rtsp, local_camera_keys(ptz.address) | BY_HAND | {"wide_hfov_deg": 10})
        camera = site.global_camera.model_copy(update=Bank().surveyed())
        sites = [site.model_copy(update={"global_camera": camera, "zones": [BOTTOM_CORNER]})]
        thread = threading.Thread(target=record, args=(sites[0], tmp_path / "saved", None, stop, lambda: sites[-1]))
        thread.start()
        try:
            wait_until(
                lambda: "local_start" in "".join(map(str, map(Path.read_text, tmp_path.glob("saved/recording.json")))),
                60,
            )
            sites.append(sites[0].model_copy(update={"zones": [WHOLE_VIEW]}))
            zone_time = now()
            time.sleep(5)
        finally:
            stop.set()
            thread.join()
    recording = opened(tmp_path / "saved")
    assert recording.start + recording.video.duration_s > zone_time + 4
    assert max(frame.time for frame in recording.local.video.frames(recording.local.start)) < zone_time + 1
