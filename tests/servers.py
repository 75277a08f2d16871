"""Real programs for the tests to talk to, all on loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from riverlens.sim.broker import free_port, subscriber
from riverlens.sim.rtsp import wait_for_port

RIVERLENS = [sys.executable, "-m", "riverlens"]
CACHING_RIVERLENS = [sys.executable, "-P", str(Path(__file__).with_name("inference_cache.py"))]
REPLAYING_COMMANDS = "replay", "calibrate", "eval"


def riverlens(*arguments, **options):
    program = CACHING_RIVERLENS if arguments[0] in REPLAYING_COMMANDS else RIVERLENS
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def rows_of(*arguments):
    result = riverlens(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(*arguments):
    """The one message of a command that must refuse its input."""
    result = riverlens(*arguments)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (message,) = result.stderr.splitlines()
    return message


@contextmanager
def running(log, *arguments, program=RIVERLENS, stdout=subprocess.DEVNULL, **options):
    """A command as its own process, with its standard error in the file `log`."""
    with (
        log.open("w") as errors,
        subprocess.Popen([*program, *map(str, arguments)], stdout=stdout, stderr=errors, **options) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(15)
            finally:
                process.kill()


def wait_until(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def page_address(log):
    """That a running command has printed to the file `log`."""
    return wait_until(lambda: re.search(r"The page is at (\S+)/", log.read_text()), 60)[1]


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / "mosquitto.conf"
        self._config.write_text(f"listener {self.port} 127.0.0.1\n{settings}\n")

    def __enter__(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "Mosquitto is missing; `make test` installs it"
        self._process = subprocess.Popen([program, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_for_port(self.port, self._process)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    @contextmanager
    def listening(self, station):
        """Yields the payloads received so far, by the topic's last word."""
        received = {
            name: [] for name in ("passages", "coverage", "ships", "status", "health", "snapshot", "summary", "check")
        }

        def keep(topic, payload):
            name = topic.rpartition("/")[2]
            received[name].append(payload if name in ("status", "snapshot", "summary") else json.loads(payload))

        with subscriber(self.port, f"riverlens/{station}/#", keep):
            yield received
