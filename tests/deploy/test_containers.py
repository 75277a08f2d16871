"""The Dockerfiles and the station's Compose file, as far as they can be checked with no Docker engine."""

import json
import os
import queue
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import paho.mqtt.client as paho
import pytest

from riverlens.sim.broker import free_port
from riverlens.sim.rtsp import wait_for_port
from tests.deploy.test_packaging import PACKAGE_SOURCES
from tests.servers import running

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
TARGETS = ["cpu", "gpu", "jetpack"]
STATION, READER = "é$HOME #1:", "r 2"


def steps(target, instruction):
    text = (DEPLOY / f"Dockerfile.{target}").read_text().replace("\\\n", " ")
    return re.findall(rf"^{instruction} (.*)", text, re.MULTILINE)


@pytest.fixture(params=TARGETS)
def services(request, tmp_path):
    """With `.env` made from the example, as the install pages say."""
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    text = re.sub(rf"# (?=COMPOSE_FILE=.*{request.param})", "", (DEPLOY / "secrets.example").read_text())
    for name, password in ("RIVERLENS_MQTT__PASSWORD", STATION), ("READER_PASSWORD", READER):
        text = text.replace(f"# {name}=''", f"{name}='{password}'")
    (folder / ".env").write_text(f"{text}RENDER_GID=104\n", encoding="utf-8")
    command = ["docker-compose", "config", "--format", "json"]
    result = subprocess.run(command, cwd=folder, env={"PATH": PATH}, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    services = json.loads(result.stdout.replace("$$", "$"))["services"]
    assert services["riverlens"]["build"]["dockerfile"] == f"deploy/Dockerfile.{request.param}"
    return services


def test_every_service_is_confined_restarts_and_rotates_its_log(services):
    assert set(services) == {"riverlens", "mosquitto", "ais-catcher"}
    for service in services.values():
        assert (service["read_only"], service["cap_drop"], service["restart"]) == (True, ["ALL"], "unless-stopped")
        assert set(service["logging"]["options"]) == {"max-size", "max-file"}
        assert not {"ports", "privileged", "depends_on"} & set(service)


def test_the_station_and_its_broker_share_a_password_and_ais_goes_nowhere_else(services):
    assert services["riverlens"]["environment"]["RIVERLENS_MQTT__PASSWORD"] == STATION
    assert services["mosquitto"]["environment"] == {"STATION_PASSWORD": STATION, "READER_PASSWORD": READER}
    assert " ".join(services["ais-catcher"]["command"]) == "-X off -q -u 127.0.0.1 10110"


@pytest.mark.parametrize("target", TARGETS)
def test_an_image_is_not_root_and_copies_all_that_docker_is_shown(target):
    assert steps(target, "USER") == ["10001:10001"]
    assert any("pip install -c constraints.txt" in step for step in steps(target, "RUN"))
    shown = re.findall(r"^!(.*)", ignored := (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert "*" in ignored.splitlines()
    assert [source for step in steps(target, "COPY") for source in step.split()[:-1]] == shown


def test_an_image_copies_the_files_that_build_the_package():
    copied = {source for step in steps("cpu", "COPY") for source in step.split()[:-1]}
    assert copied >= {"riverlens", *PACKAGE_SOURCES}


@contextmanager
def broker(folder, **passwords):
    """The container's start script, with its paths moved into `folder` and another port."""
    port = free_port()
    for file in (DEPLOY / "mosquitto").iterdir():
        text = re.sub("/tmp/|/mosquitto/(config|data)/", f"{folder}/", file.read_text())
        text = text.replace("listener 1883 ", f"listener {port} ")
        (folder / file.name).write_text(text + "user root\n" * (file.suffix == ".conf" and os.geteuid() == 0))
    assert re.findall(r"^listener \d+(.*)", (folder / "mosquitto.conf").read_text(), re.MULTILINE) == [" 127.0.0.1"]
    with running(folder / "log", program=["sh", folder / "start.sh"], env={"PATH": PATH, **passwords}) as process:
        yield port, process


@contextmanager
def client(port, *login):
    """With a queue of all that the broker answers."""
    link, answers = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5), queue.Queue()
    link.on_connect = link.on_publish = lambda *arguments: answers.put(str(arguments[3]))
    link.on_message = lambda *arguments: answers.put(arguments[2].payload)
    if login:
        link.username_pw_set(*login)
    link.connect("127.0.0.1", port)
    link.loop_start()
    try:
        yield link, lambda: answers.get(timeout=30)
    finally:
        link.disconnect()
        link.loop_stop()


def test_the_broker_needs_a_login_lets_the_reader_only_read_and_remembers_across_a_restart(tmp_path):
    passwords = {"STATION_PASSWORD": STATION, "READER_PASSWORD": READER}
    with broker(tmp_path, **passwords) as (port, process):
        wait_for_port(port, process)
        for login in (), ("riverlens", READER):
            with client(port, *login) as (_, answer):
                assert answer() == "Not authorized"
        for login, verdict in (
            (("riverlens", STATION), "No matching subscribers"),
            (("reader", READER), "Not authorized"),
        ):
            with client(port, *login) as (link, answer):
                assert answer() == "Success"
                link.publish("riverlens/a/status", login[0], qos=1, retain=True)
                assert answer() == verdict
    with broker(tmp_path, **passwords) as (port, process):
        wait_for_port(port, process)
        with client(port, "reader", READER) as (link, answer):
            assert answer() == "Success"
            link.subscribe("riverlens/#")
            assert answer() == b"riverlens"


def test_the_broker_does_not_start_without_its_passwords(tmp_path):
    with broker(tmp_path, STATION_PASSWORD="", READER_PASSWORD=READER) as (_, process):
        assert process.wait(30)
    assert "Set RIVERLENS_MQTT__PASSWORD" in (tmp_path / "log").read_text()
