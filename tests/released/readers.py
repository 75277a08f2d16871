"""Reads the fixtures through commands, HTTP and MQTT alone, so that any release can run the same code."""

import csv
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import requests
from paho.mqtt.publish import single as publish_message

from tests.released.interface import list_metric_names, list_route_names
from tests.servers import Mosquitto, page_address, riverlens, running, subscriber, wait_until

DIRECTORY = Path(__file__).parent
TIMEOUT_S = 120
FIXTURE_PERIOD = "--since", "2026-06-01T08:00:00Z", "--until", "2026-06-01T08:14:45Z"
FITTED_POSE_KEYS = ("heading_deg", "pitch_deg", "hfov_deg", "height_m")
DISPLAY_TEXT_FIELDS = ("named_because", "typed_because", "obstacle", "jpeg")
"""Generated when they are read, so only their presence is compared."""


def extract_fixtures(directory):
    """Return the path of the site file, which is written beside the fixtures."""
    with tarfile.open(DIRECTORY / "fixtures.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return Path(shutil.copy(DIRECTORY / "site.toml", directory))


def parse_json(text):
    def reduce_display_text(fields):
        return {key: bool(value) if key in DISPLAY_TEXT_FIELDS else value for key, value in fields.items()}

    return json.loads(text, object_hook=reduce_display_text)


def read_command_rows(*arguments, environment=None):
    result = riverlens(*arguments, "--json", env=os.environ | (environment or {}))
    assert result.returncode == 0, result.stderr
    return [parse_json(line) for line in result.stdout.splitlines()]


class ApiClient:
    def __init__(self, address):
        self._address = address

    def request(self, path, body=None):
        response = requests.request("POST" if body else "GET", self._address + path, json=body, timeout=TIMEOUT_S)
        assert response.ok, f"{path}: {response.text}"
        return response

    def get_json(self, path):
        return parse_json(self.request(path).content)


def read_log(client):
    """Return every response of the Log and Ship views by its path. An image is represented by its SHA-256."""
    paths = ["/api/passages", "/api/passages?retracted=true", "/api/counts", "/api/choices", "/api/vessels"]
    responses = {path: client.get_json(path) for path in paths}
    for event in responses[paths[0]]["passages"] + responses[paths[1]]["passages"]:
        path = f"/api/passages/{quote(event['passage'])}"
        responses[path] = client.get_json(path)
        for image in responses[path]["pictures"]:
            responses[image["url"]] = hashlib.sha256(client.request(image["url"]).content).hexdigest()
    for vessel in responses["/api/vessels"]:
        path = f"/api/vessels/{quote(vessel['id'])}"
        responses[path] = client.get_json(path)
    csv_lines = client.request("/api/passages.csv").content.decode("utf-8-sig").splitlines()
    return responses | {"/api/passages.csv": list(csv.DictReader(csv_lines))}


@contextmanager
def collect_messages(broker):
    """Yield the payloads received so far, by topic."""
    messages = defaultdict(list)
    with subscriber(broker.port, "#", lambda topic, payload: messages[topic].append(payload)):
        yield messages


def read_stopped_store(site_file):
    """Return what the commands read from the store while no station runs."""
    (report,) = read_command_rows("report", site_file, *FIXTURE_PERIOD)
    (pose,) = read_command_rows("calibrate", site_file, "--only", "pose", "--dry-run")
    observed = {
        "passages": read_command_rows("passages", site_file),
        "retracted": read_command_rows("passages", site_file, "--retracted"),
        "report": {key: report[key] for key in ("counts", "drift", "bytes_sent")},
        "calibration": {"count": pose["count"], "after": {key: pose["after"][key] for key in FITTED_POSE_KEYS}},
    }
    data_directory = site_file.parent / "data"
    observed["images"] = {
        url: hashlib.sha256((data_directory / url.removeprefix("/api/")).read_bytes()).hexdigest()
        for event in observed["passages"]
        for url in event["images"]
    }
    return observed


def read_stored_events(site_file):
    """Return every event of the fixtures' period, by topic, as `resend` publishes it."""
    with Mosquitto(site_file.parent) as broker, collect_messages(broker) as messages:
        topics = "--topic", "passages", "--topic", "coverage", "--topic", "sightings"
        environment = {"RIVERLENS_MQTT__URL": broker.url, "RIVERLENS_MQTT__HUB": "true"}
        rows = read_command_rows("resend", site_file, *topics, *FIXTURE_PERIOD, environment=environment)
        wait_until(lambda: sum(map(len, messages.values())) >= sum(row["count"] for row in rows), TIMEOUT_S)
    return {topic: list(map(parse_json, payloads)) for topic, payloads in messages.items()}


@contextmanager
def run_station(site_file):
    """Yield the API client, broker, messages and environment of a live station whose PTZ refuses connections."""
    log_file = site_file.with_name("run.log")
    with Mosquitto(site_file.parent) as broker, collect_messages(broker) as messages, socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        environment = {
            "RIVERLENS_LOCAL_CAMERA__ONVIF": f"http://127.0.0.1:{closed_port.getsockname()[1]}",
            "RIVERLENS_MQTT__URL": broker.url,
            **{f"RIVERLENS_MQTT__{key}": "true" for key in ("HUB", "HOME_ASSISTANT", "SNAPSHOT")},
        }
        with running(log_file, "run", site_file, env=os.environ | environment) as process:
            yield ApiClient(page_address(log_file)), broker, messages, environment
    assert process.returncode == 0, log_file.read_text()


def read_running_store(site_file):
    """Return what a station serves after it starts on the store, and the names of its interface."""
    with run_station(site_file) as (client, broker, messages, environment):
        ships = wait_until(lambda: client.get_json("/api/live")["ships"], TIMEOUT_S)
        observed = read_log(client) | {"/api/corrections": client.get_json("/api/corrections")}
        observed["in_view"] = [ship["passage"] for ship in ships]
        for correction in observed["/api/corrections"]:
            if correction["kind"] in ("not_a_ship", "split"):
                client.request("/api/corrections", {"kind": "undo", "correction": correction["id"]})
        events = client.get_json("/api/passages")["passages"]
        observed["after_undo"] = {event["passage"]: [event["identity"], event["type"]] for event in events}
        check_arguments = "--json", "--listen", 1, "--picture", site_file.with_name("check.jpg")
        findings = riverlens("check", site_file, *check_arguments, env=os.environ | environment).stdout.splitlines()
        (mapping,) = (row for row in map(json.loads, findings) if row["test"] == "ptz_mapping")
        observed["ptz_mapping_time"] = re.search(r"\d{4}-[\w:.-]+Z", mapping["found"])[0]
        _exercise_hub_topics(broker, messages, events[0]["store"])
        observed["first_published_seq"] = json.loads(messages["riverlens/vernon/passages"][0])["seq"]
        names = [
            *list_route_names(client.request("/openapi.json").json(), "station"),
            *list_metric_names(client.request("/metrics").text),
        ]
    return observed, [*names, *(f"topic {topic}" for topic in messages)]


def _exercise_hub_topics(broker, messages, store_id):
    """Wait until the station has acted on both of the topics that it subscribes to."""

    def send_message(topic, **fields):
        publish_message(f"riverlens/vernon/{topic}", json.dumps(fields), 1, hostname="127.0.0.1", port=broker.port)

    def has_received(topic, **fields):
        payloads = list(messages[f"riverlens/vernon/{topic}"])
        return any(fields.items() <= json.loads(payload).items() for payload in payloads)

    send_message("hub/answers", through=1000, answers=[])
    send_message("hub/resend", store=store_id, stream="sightings", first=1, last=1)
    wait_until(lambda: has_received("progress", answered=1000) and has_received("sightings", seq=1), TIMEOUT_S)


def read_store(directory):
    """Return what is read from the store before, during and after a run, and the names of the station's interface."""
    site_file = extract_fixtures(directory)
    stopped = read_stopped_store(site_file)
    served, names = read_running_store(site_file)
    return {"stopped": stopped, "served": served, "events": read_stored_events(site_file)}, names


def read_backup(directory):
    """Restore the backup where no store is, and return what is read from the result."""
    site_file = extract_fixtures(directory)
    shutil.rmtree(directory / "data")
    (result,) = read_command_rows("restore", site_file, directory / "backup")
    return {"restore": {key: result[key] for key in ("passages", "backup_time")}} | read_stopped_store(site_file)


def read_hub(directory, database_url):
    """Load the dump into an empty database. Return what a hub then serves, and the names of its interface."""
    extract_fixtures(directory)
    postgres = shutil.which("postgres", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    psql = Path(postgres).resolve().with_name("psql")
    load_command = [psql, "--quiet", "--set=ON_ERROR_STOP=1", "--file", directory / "hub.sql", database_url]
    subprocess.run(load_command, check=True, stdout=subprocess.DEVNULL)
    hub_file, log_file = directory / "hub.toml", directory / "hub.log"
    with Mosquitto(directory) as broker:
        hub_file.write_text(
            f'[database]\nurl = "{database_url}"\n[mqtt]\nurl = "{broker.url}"\n[identity]\nthreshold = 0.8\n'
        )
        with running(log_file, "hub", hub_file):
            client = ApiClient(page_address(log_file))
            observed = read_log(client)
            journeys = [f"/api/vessels/{quote(vessel['id'])}/journey" for vessel in observed["/api/vessels"]]
            observed |= {path: client.get_json(path) for path in (*journeys, "/api/clashes")}
            stations = client.get_json("/api/stations")
            observed["last_passages"] = {station["id"]: station["last_passage"] for station in stations}
            return observed, list(list_route_names(client.request("/openapi.json").json(), "hub"))
