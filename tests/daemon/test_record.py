"""`riverlens record` with a local camera, and reading what it wrote."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC
from itertools import pairwise
from uuid import uuid4

import pytest

from riverlens.core.clock import now, parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.site import Site
from riverlens.core.site_file import load_site
from riverlens.daemon.head_loan import borrow_head
from riverlens.daemon.recorder import record
from riverlens.daemon.recording import Recording, write_manifest
from riverlens.ptz.head import Position
from riverlens.sim.broker import free_port
from riverlens.sim.rtsp import Encoder, rtsp_server
from riverlens.sim.virtual import local_camera_keys
from riverlens.store.store import Store
from tests.daemon.bank import Ptz, filming, grey
from tests.servers import wait_until

SMALL = 320, 180
START = parse_time("2026-06-01T08:00:00Z")
POSITIONS = "time,pan,tilt,zoom\n2026-06-01T08:00:01.250Z,0.25,-0.385,0\n2026-06-01T08:00:01.500Z,0.3,-0.385,0.125\n"


@pytest.fixture(scope="module")
def rtsp():
    with rtsp_server(free_port()) as server, filming(server, lambda: grey(100, SMALL), f"{server}/global"):
        yield server


def site_of(folder, rtsp, local_camera, **sections):
    station = {"id": "a", "data_dir": folder / "data"}
    return Site(station=station, global_camera={"url": f"{rtsp}/global"}, local_camera=local_camera, **sections)


@contextmanager
def recording_to(site, folder):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(record, site, folder, None, stop)
        try:
            yield
        finally:
            stop.set()
        job.result()


def opened(folder, start=None):
    return Recording.in_folder(folder, start, UTC)


def test_the_local_camera_is_saved_in_step_except_while_borrowed_or_lost(tmp_path, rtsp, one_ship, caplog, monkeypatch):
    monkeypatch.setattr("riverlens.daemon.local_recorder._AFTER_LOAN_S", 1.0)
    folder, url, began = tmp_path / "saved", f"{rtsp}/local", now()
    zones = [{"kind": "lock", "points": [[0, 0], [1, 0], [1, 1]]}]
    lines = [{"name": "pont d'été", "points": [[0.2, 0], [0.3, 1]]}]
    with closing(Store(tmp_path / "data", uuid4())) as store:
        store.remember("ptz mapping", {"error_deg": 0.1})

    def clock_face():
        return grey(min(round(10 * (now() - began)), 255), SMALL)

    with Ptz(one_ship, url) as ptz:
        site = site_of(tmp_path, rtsp, local_camera_keys(ptz.address), zones=zones, lines=lines)
        caplog.set_level("INFO", "riverlens")
        with recording_to(site, folder):
            with filming(rtsp, clock_face, url, gap_s=0.5):
                wait_until(lambda: (folder / "local.mkv").exists())
                ptz.head.move(Position(0.6, 0.0, 0.0))
                time.sleep(1)
                with borrow_head(site.station.data_dir):
                    borrowed = now()
                    time.sleep(1)
                time.sleep(2)
            lost = now()
            with filming(rtsp, clock_face, url, gap_s=0.5):
                time.sleep(5.5)

    saved = opened(folder)
    frames = list(saved.local.video.frames(saved.local.start))
    assert max(abs(began + frame.image.mean() / 10 - frame.time) for frame in frames) < 0.8
    times = [frame.time for frame in frames]
    assert not [time for time in times if borrowed < time < borrowed + 1.9]
    assert min(times) < borrowed < max(time for time in times if time < lost) and max(times) > lost + 1
    assert abs(saved.start + saved.video.duration_s - max(times)) < 1
    positions = saved.local.positions
    assert len({position for _, position in positions}) >= 5 and positions[-1][1].pan == pytest.approx(0.6, abs=0.01)
    assert max(later[0] - earlier[0] for earlier, later in pairwise(positions)) < 2
    assert "AbsoluteMove" not in ptz.operations and "nothing steers" in caplog.text
    assert saved.memory == {"ptz mapping": {"error_deg": 0.1}}
    kept = load_site(folder / "site.toml", {})
    assert (kept.zones, kept.lines, kept.local_camera) == (site.zones, site.lines, None)
    assert json.loads((folder / "recording.json").read_text())["format"] == 1


def test_a_refused_login_costs_one_try_and_only_the_local_camera(tmp_path, rtsp, one_ship, caplog):
    with Ptz(one_ship) as ptz:
        keys = local_camera_keys(ptz.address) | {"password": "hunter2", "url": f"{rtsp}/global"}
        record(site_of(tmp_path, rtsp, keys), tmp_path / "saved", 2.5, threading.Event())
    saved = opened(tmp_path / "saved")
    assert (saved.local, saved.memory, ptz.device.refused_logins) == (None, {}, 1)
    assert saved.video.duration_s > 2 and not (tmp_path / "data/riverlens.sqlite").exists()
    assert "no picture from the local camera" in caplog.text and "hunter2" not in caplog.text


@pytest.fixture
def saved(tmp_path):
    for name in "global.mkv", "local.mkv":
        with closing(Encoder(tmp_path / name, SMALL, 5)) as encoder:
            for index in range(10):
                encoder.add(grey(100, SMALL), index)
    write_manifest(tmp_path, START, START + 1)
    (tmp_path / "ptz.csv").write_text(POSITIONS)
    return tmp_path


def test_another_start_moves_the_local_camera_and_its_positions_too(saved):
    local = opened(saved, "2026-06-01T08:00:10Z").local
    assert (local.start, local.positions[0]) == (START + 11, (START + 11.25, (0.25, -0.385, 0)))


def test_a_recording_opens_without_its_optional_parts(saved):
    (saved / "ptz.csv").unlink()
    assert opened(saved).local.positions == []
    (saved / "local.mkv").unlink()
    assert opened(saved).local is None
    write_manifest(saved, START)
    assert (opened(saved).start, opened(saved).memory) == (START, {})


def test_positions_read_the_same_after_a_spreadsheet(saved):
    expected = opened(saved).local.positions
    header, *rows = POSITIONS.replace(",", ";").splitlines()
    (saved / "ptz.csv").write_text("\r\n".join(["\ufeffMonday", header.upper(), *reversed(rows), ";;;"]))
    assert opened(saved).local.positions == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ptz.csv", POSITIONS.replace("T08:00:01.250Z", " 08:00:01"), "line 2: time is"),
        ("ptz.csv", POSITIONS.replace(",", ";").replace("0.25;", "1,000;"), "line 2: pan is '1,000'"),
        ("ptz.csv", POSITIONS.replace("0.125", "125"), "line 3: .* decimal point"),
        ("calibration.json", '{"calibration": ', "calibration.json is damaged"),
        ("calibration.json", "[]", "calibration.json is damaged"),
        ("local.mkv", "", "local.mkv is not a video"),
        ("recording.json", '{"format": 1, "start": "2026-06-01", "local_start": 7}', "recording.json: '7' is not"),
    ],
)
def test_a_damaged_part_is_named(saved, name, text, cause):
    (saved / name).write_text(text)
    with pytest.raises(RiverlensError, match=cause):
        opened(saved)
