"""`riverlens run` as its own process, against MediaMTX, the simulated head, UDP and Mosquitto."""

import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from tests.servers import refusal, riverlens, rows_of, running, wait_until


@contextmanager
def served(folder, *arguments):
    with running(folder / "sim.log", "sim", "--dir", folder, *arguments):
        wait_until(lambda: "Serving" in (folder / "sim.log").read_text())
        yield folder / "site.toml"
    assert "Traceback" not in (folder / "sim.log").read_text()


def test_a_subscriber_receives_a_whole_passage_with_its_close_ups(
    tmp_path, recording, one_ship, mosquitto, monkeypatch
):
    monkeypatch.setenv("RIVERLENS_MQTT__SNAPSHOT", "true")
    with (
        mosquitto.listening("sim") as received,
        served(tmp_path, "--recording", recording, "--mqtt", mosquitto.url) as site,
    ):
        with running(tmp_path / "run.log", "run", site) as station:
            wait_until(lambda: received["status"])
            assert "Another riverlens" in refusal("run", site)
            wait_until(lambda: any(event["event"] == "passage.ended" for event in received["passages"]), 120)
        assert station.returncode == 0
        wait_until(lambda: received["status"] == [b"online", b"stopped"])

    events, hull = received["passages"], one_ship.voyages[0].hull
    last = events[-1]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["event"] for event in events] == [
        "passage.started",
        *["passage.identified"] * (len(events) - 2),
        "passage.ended",
    ]
    assert (last["mode"], last["ais"], last["outcome"], last["flags"]) == ("live", "linked", "transit", [])
    assert (last["identity"]["mmsi"], last["identity"]["name"], last["identity"]["source"]) == (
        hull.mmsi,
        hull.name,
        "ais",
    )
    assert (last["type"]["declared"], last["type"]["source"]) == (hull.kind, "image+ais")
    assert [crossing["direction"] for crossing in last["crossings"]] == ["left_to_right"]
    assert cv2.imdecode(np.frombuffer(received["snapshot"][-1], np.uint8), cv2.IMREAD_COLOR).shape[1] > 450
    assert any(ship["identity"]["mmsi"] == hull.mmsi for message in received["ships"] for ship in message["ships"])
    assert received["ships"][-1]["ships"] == []
    health = received["health"][-1]
    assert {name for name, source in health["sources"].items() if source["state"] == "ok"} == {
        "global_camera",
        "local_camera",
        "ais",
        "store",
        "disk",
        "gallery",
    }
    assert f"runs on {health['backend']}" in (tmp_path / "run.log").read_text()
    assert rows_of("passages", site) == [last]
    (result,) = rows_of("sim", "--dir", tmp_path, "--score")
    assert (result["named_by_ais"], result["with_close_up"], result["wrong_names"]) == (1, 1, 0)


def test_the_real_clip_is_named_live_and_a_killed_station_closes_its_books(tmp_path, data, mosquitto):
    clip = "--recording", data / "fvessel-clip01", "--start", "2022-06-04T12:05:12+08:00"
    with mosquitto.listening("sim") as received, served(tmp_path, *clip, "--mqtt", mosquitto.url) as site:
        with running(tmp_path / "run.log", "run", site) as station:
            named = wait_until(
                lambda: [event for event in received["passages"] if event["identity"]["mmsi"] == 380000000], 60
            )[0]
            wait_until(lambda: any(event["identity"]["mmsi"] == 290000000 for event in received["passages"]), 60)
            station.kill()
        wait_until(lambda: received["status"][-1] == b"offline")
        with running(tmp_path / "run.log", "run", site):
            wait_until(lambda: any(spell["reason"] == "downtime" for spell in received["coverage"]))
    last = [event for event in received["passages"] if event["passage"] == named["passage"]][-1]
    assert (last["event"], last["outcome"]) == ("passage.ended", "interrupted")


def test_a_recording_of_the_live_river_replays_with_its_names(tmp_path):
    with served(tmp_path, "--ships", 1) as site:
        time.sleep(28)  # until the ship is about to enter
        result = riverlens("record", site, tmp_path / "saved", "--seconds", 25)
        assert result.returncode == 0, result.stderr
        assert "not empty" in refusal("record", site, tmp_path / "saved")
    assert rows_of("replay", site, tmp_path / "saved")[-1]["identity"]["mmsi"] == 226001000
    assert "password =" not in (tmp_path / "saved/site.toml").read_text().replace("# password =", "")


def test_a_station_with_only_a_dead_camera_says_what_is_missing(tmp_path, mosquitto):
    site = tmp_path / "site.toml"
    site.write_text(
        '[station]\nid = "bare"\n[global_camera]\nurl = "rtsp://me:hunter2@127.0.0.1:1/x"\n'
        f'[mqtt]\nurl = "{mosquitto.url}"\n'
    )
    with mosquitto.listening("bare") as received, running(tmp_path / "run.log", "run", site):
        wait_until(lambda: received["coverage"] and received["health"])
    states = {name: source["state"] for name, source in received["health"][-1]["sources"].items()}
    assert states == {
        "global_camera": "lost",
        "local_camera": "missing",
        "ais": "missing",
        "pose": "missing",
        "store": "ok",
        "disk": "ok",
        "gallery": "untrusted",
    }
    assert (received["coverage"][0]["event"], received["coverage"][0]["reason"]) == ("coverage.lost", "lost_video")
    assert "hunter2" not in f"{received}{(tmp_path / 'run.log').read_text()}"


@pytest.mark.timeout(600)
def test_a_calibrated_heads_close_ups_are_recorded_and_replayed(tmp_path):
    with served(tmp_path, "--quirk", "digest-only", "--quirk", "clock-skew", "--gap", 30) as site:
        (found,) = rows_of("calibrate", site)
        assert found["after"]["pan_ahead"] == pytest.approx(0.25, abs=0.005) and found["error_deg"] < 0.1
        with running(tmp_path / "run.log", "run", site):
            wait_until(lambda: (tmp_path / "data/station.sock").exists())
            result = riverlens("record", site, tmp_path / "saved", "--seconds", 50)
            assert result.returncode == 0, result.stderr
    assert "is calibrated" not in (tmp_path / "run.log").read_text(), "the station took up the command's mapping"
    ended = [event for event in rows_of("replay", site, tmp_path / "saved") if event["event"] == "passage.ended"]
    assert any(event["images"] and "no_close_up" not in event["flags"] for event in ended)
