"""What a running station does around an operator's corrections."""

import threading
import time
from contextlib import closing
from itertools import pairwise

import pytest

from riverlens.core.clock import parse_time
from riverlens.core.errors import RiverlensError
from riverlens.core.reports import Heard, Particulars, Report
from riverlens.core.site import Site
from riverlens.daemon import live
from riverlens.daemon.attendant import Attendant
from riverlens.daemon.station import Station
from riverlens.daemon.timekeeper import Timekeeper
from riverlens.video import live as live_video
from riverlens.video.frames import Frame
from tests.daemon.office import Office
from tests.scene import START, WATER, event


def test_pictures_that_are_filed_after_a_crash_are_searched_at_once(tmp_path):
    with closing(Office(tmp_path)) as office:
        passage = office.passes(1, filed=False, name="passage.identified")
        vessel = office.correct("rename_passages", passages=[passage], name="Blue").vessel
        Timekeeper(office.station, START)
        office.restart()
        Timekeeper(office.station, START + 60)
        assert office.filed() == {vessel: {passage}}


def test_a_deleted_ferry_that_is_heard_all_day_gets_its_name_back_with_its_next_passage(tmp_path):
    with closing(Office(tmp_path)) as office:
        static = Heard(START, Report(time=START, mmsi=5, particulars=Particulars(name="SHIP 5")))
        vessel = office.latest(office.passes(1, 5)).identity.vessel
        office.station.ais.hear(static)
        office.correct("delete_vessel", vessel=vessel)
        office.station.ais.hear(static)
        assert office.store.particulars(5).name is None
        office.store.record(event("next", identity={"vessel": vessel, "mmsi": 5}))
        office.station.ais.record_passage(5, START)
        assert office.store.particulars(5).name == "SHIP 5"


def test_a_long_correction_leaves_no_long_gap_between_the_frames_that_the_station_sees(tmp_path, monkeypatch):
    stop, seen = threading.Event(), []

    def stream(video):
        while not video.stopping.wait(0.02):
            yield Frame(time.monotonic(), lambda: WATER)

    def attend(*_):
        if len(seen) == 1:
            time.sleep(5)
        elif seen:
            stop.set()

    monkeypatch.setattr(live_video, "_SKIPPED_EVERY_S", 1.0)
    monkeypatch.setattr(live_video.LiveVideo, "_streamed", stream)
    monkeypatch.setattr(Attendant, "attend", attend)
    monkeypatch.setattr(Station, "see", lambda _, frame: seen.append(frame.time) or True)
    keys = {"global_camera": {"url": "rtsp://127.0.0.1/unused"}, "web": {"listen": "off"}}
    live.run(Site(station={"id": "a", "data_dir": tmp_path}, **keys), tmp_path / "site.toml", stop, print)
    assert seen == sorted(seen) and seen[-1] - seen[0] > 4
    assert max(later - earlier for earlier, later in pairwise(seen)) < 2.5


def test_a_time_past_the_calendars_end_gets_one_message():
    with pytest.raises(RiverlensError, match="not a time"):
        parse_time("9999-12-31T24:00")
