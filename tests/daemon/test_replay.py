import csv
import json
import shutil
from contextlib import closing

import pytest

from riverlens.core.boxes import Box
from riverlens.ptz.head import Position
from riverlens.sim.build import BY_HAND
from riverlens.sim.head import Head
from riverlens.sim.local_camera import LocalLens
from riverlens.sim.river import River, frame_times
from riverlens.sim.rtsp import Encoder
from tests.servers import refusal, riverlens, rows_of, wait_until
from tests.trusted_pose import learn_trusted_calibration

FVESSEL_START = "2022-06-04T12:05:12+08:00"


@pytest.fixture
def site(tmp_path, recording):
    return shutil.copy(recording / "site.toml", tmp_path / "site.toml")


@pytest.fixture(scope="module")
def calibrated_recording(tmp_path_factory, recording):
    """With a trusted pose, which its one ship needs to join the gallery."""
    directory = shutil.copytree(recording, tmp_path_factory.mktemp("calibrated") / "recording")
    (directory / "calibration.json").write_text(json.dumps({"calibration": learn_trusted_calibration()}))
    return directory


def test_two_replays_give_the_same_events_and_leave_no_store(site, recording, one_ship):
    events = rows_of("replay", site, recording)
    assert events == rows_of(
        "replay",
        site,
        "--video",
        recording / "global.mkv",
        "--ais",
        recording / "ais-1.nmea",
        "--start",
        "2026-06-01T10:00:00+02:00",
    )
    last, hull = events[-1], one_ship.voyages[0].hull
    assert (events[0]["event"], last["event"], last["mode"], last["outcome"]) == (
        "passage.started",
        "passage.ended",
        "replay",
        "transit",
    )
    assert (last["identity"]["mmsi"], last["identity"]["name"], last["flags"]) == (
        hull.mmsi,
        hull.name,
        ["no_close_up"],
    )
    assert not (site.parent / "data").exists()


def test_a_kept_replay_is_listed_searched_and_not_doubled_by_a_second(site, calibrated_recording, one_ship):
    recording = calibrated_recording
    last = rows_of("replay", site, recording, "--keep")[-1]
    assert rows_of("passages", site) == [last]
    picture = site.parent / "data/images" / last["images"][-1].removeprefix("/api/images/")
    (match,) = rows_of("search", site, picture)
    assert (match["mmsi"], match["likeness"]) == (one_ship.voyages[0].hull.mmsi, pytest.approx(1, abs=0.08))
    rows_of("replay", site, recording, "--keep")
    assert len(rows_of("passages", site)) == 1


def test_a_likeness_is_only_a_candidate_until_the_site_has_a_threshold(site, calibrated_recording):
    recording = calibrated_recording
    rows_of("replay", site, recording, "--keep")
    without_ais = "replay", site, "--video", recording / "global.mkv", "--start", "2026-06-02T08:00Z"
    assert rows_of(*without_ais)[-1]["identity"]["source"] == "appearance"
    site.write_text(site.read_text().replace("\nthreshold", "\n# threshold"))
    identity = rows_of(*without_ais)[-1]["identity"]
    assert (identity["mmsi"], identity["source"], len(identity["candidates"])) == (None, "none", 1)


def test_publishing_goes_out_under_the_replays_own_name(site, recording, mosquitto):
    site.write_text(f'{site.read_text()}\n[mqtt]\nurl = "{mosquitto.url}"\n')
    with mosquitto.listening("sim-replay") as received:
        events = rows_of("replay", site, recording, "--publish")
        wait_until(lambda: received["status"][-1:] == [b"stopped"])
    assert received["passages"] == events


@pytest.mark.parametrize("same_ship", [True, False])
def test_a_local_video_gives_close_ups_only_of_the_tracked_ship(site, recording, one_ship, tmp_path, same_ship):
    river, clock = (
        one_ship if same_ship else River.with_traffic(22, one_ship.start, ["ais"], 45, 34),
        [one_ship.start - 10],
    )
    head = Head(lambda: clock[0])
    lens = LocalLens(river, head, 960)
    head.move(Position(BY_HAND["pan_ahead"], BY_HAND["tilt_level"] + 0.04, 0.008))
    with closing(Encoder(tmp_path / "local.mp4", (960, 540), 2)) as encoder:
        for index, clock[0] in enumerate(frame_times(river.start, 2, 60)):
            encoder.add(lens.picture(clock[0]), index)
    last = rows_of("replay", site, recording, "--local-video", tmp_path / "local.mp4")[-1]
    assert ("no_close_up" not in last["flags"]) == same_ship


@pytest.mark.parametrize("principal_point", [True, False])
def test_the_real_clip_names_the_near_ship_and_no_ship_wrongly(data, tmp_path, principal_point):
    clip, site = data / "fvessel-clip01", tmp_path / "site.toml"
    assert riverlens("init", site, "--fvessel", clip).returncode == 0
    if not principal_point:  # three degrees of pitch
        site.write_text(site.read_text().replace("\nprincipal_point", "\n# principal_point"))
    events = rows_of("replay", site, clip, "--start", FVESSEL_START, "--tracks", tmp_path / "tracks.csv")
    assert 380000000 in {event["identity"]["mmsi"] for event in events if event["event"] == "passage.ended"}
    assert {event["identity"]["mmsi"] for event in events} <= {None, 380000000, 290000000}

    def box_of(row, scale=1.0):
        left, top, width, height = (scale * float(row[key]) for key in ("left", "top", "width", "height"))
        return Box(left, top, left + width, top + height)

    with (clip / "labels.csv").open() as labels, (tmp_path / "tracks.csv").open() as tracks:
        truth = {(int(row["second"]), row["mmsi"]): box_of(row, 888 / 2560) for row in csv.DictReader(labels)}
        named = [row for row in csv.DictReader(tracks) if row["mmsi"]]
    assert len(named) > 10
    assert all(box_of(row).iou(truth[max(round(float(row["time_s"])), 2), row["mmsi"]]) > 0.3 for row in named)


def test_bad_input_gets_one_message_before_any_event(site, recording, tmp_path):
    video, log = recording / "global.mkv", recording / "ais-1.nmea"
    (cut := tmp_path / "cut.mkv").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    (bare := tmp_path / "bare.nmea").write_text(
        "".join(line.partition(" ")[2] for line in log.read_text().splitlines(keepends=True))
    )
    for words, (film, ais, start) in {
        "no video file": (tmp_path / "none.mp4", log, "2026-06-01T08:00Z"),
        "cut short": (cut, log, "2026-06-01T08:00Z"),
        "not a video": (log, log, "2026-06-01T08:00Z"),
        "No such file": (video, tmp_path / "none.log", "2026-06-01T08:00Z"),
        "no valid AIS sentence": (video, site, "2026-06-01T08:00Z"),
        "no time stamps": (video, bare, "2026-06-01T08:00Z"),
        "nothing from the time of the video": (video, log, "2026-06-01T08:00+01:00"),
        "is not a time": (video, log, "1/6/2026"),
    }.items():
        assert words in refusal("replay", site, "--video", film, "--ais", ais, "--start", start)
    assert "[mqtt]" in refusal("replay", site, recording, "--publish")


def test_a_recordings_damaged_calibration_is_refused_by_name(site, recording, tmp_path):
    shutil.copytree(recording, copy := tmp_path / "copy")
    (copy / "calibration.json").write_text('{"calibration": {"size": [960, 540]}}')
    assert "calibration.json is damaged" in refusal("replay", site, copy)
