import logging
import random
import re
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from riverlens.core import login_guard, login_ledger
from riverlens.core.clock import now
from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.login_guard import FORGET_S, SECOND_TRY_S, LoginGuard, Refusal
from riverlens.core.site import LocalCamera
from riverlens.daemon.live_head import LiveHead
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.sim.broker import free_port
from riverlens.sim.firmware import Firmware
from riverlens.sim.head import Head
from riverlens.sim.onvif_login import Lockout
from riverlens.sim.onvif_server import PASSWORD, USERNAME, OnvifDevice, soap_server
from riverlens.sim.rtsp import Encoder, rtsp_server, stream_pictures
from riverlens.video.live import open_stream

DAY_S = 86400
STILL_HEAD = Head(lambda: 0.0)
ONVIF, RTSP = "http://camera.invalid", "rtsp://camera.invalid/1"
"""Only names in the ledger: `log_in` opens no socket."""


def restart():
    login_guard._accepted.clear()
    login_ledger._unsaved.clear()


def log_in(camera, password, url=ONVIF, right="right"):
    """The error, if there is one."""
    try:
        with LoginGuard(url, ("me", password), "Correct it.").attempt():
            if not camera.admits(password == right):
                raise Refusal
    except LoginRefusedError as error:
        return error
    return None


def do_as_told(error):
    Path(re.search("`touch (.*)`", str(error))[1]).touch()


@pytest.fixture
def camera(virtual_clock):
    return Lockout(now)


@contextmanager
def refusing_rtsp(lockout):
    """Asks for a login as a Hikvision does, and counts each that it is sent as a failure."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while request := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")).decode():
                if "Authorization" in request:
                    lockout.admits(False)
                status = "200 OK" if request.startswith("OPTIONS") else "401 Unauthorized"
                offers = 'WWW-Authenticate: Digest realm="a", nonce="1"\r\nWWW-Authenticate: Basic realm="a"'
                self.wfile.write(
                    f"RTSP/1.0 {status}\r\n{re.search('CSeq: [0-9]+', request)[0]}\r\n{offers}\r\n\r\n".encode()
                )

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"rtsp://me:hunter2@127.0.0.1:{server.server_address[1]}/cam"
        finally:
            server.shutdown()


@pytest.mark.parametrize("login", ["token", "either"])
def test_a_wrong_password_left_for_a_day_gives_no_lockout_and_one_message(virtual_clock, caplog, tmp_path, login):
    end, details = virtual_clock.now + DAY_S, set()

    def wait(seconds):
        virtual_clock.now += 5 * seconds
        details.add(head.state.detail)

    with soap_server(device := OnvifDevice(STILL_HEAD, firmware=Firmware(login=login))) as address:
        head = LiveHead(LocalCamera(onvif=address, username=USERNAME, password="hunter2"), tmp_path, None)
        head.stopping = SimpleNamespace(is_set=lambda: virtual_clock.now > end, wait=wait)
        head.run()
    assert (device.refused_logins, device.lockout.most_failures) == (3, 2)
    (detail,), (record,) = details, [record for record in caplog.records if record.levelno >= logging.INFO]
    assert "refused the login" in detail
    assert record.getMessage() == f"local camera: {detail} Next try: 2026-06-01 08:02:00 UTC."


def test_a_day_of_restarts_with_onvif_and_rtsp_both_wrong_gives_no_lockout(virtual_clock):
    problems = set()
    with soap_server(device := OnvifDevice(STILL_HEAD)) as address, refusing_rtsp(device.lockout) as stream:
        camera = LocalCamera(onvif=address, username=USERNAME, password="hunter2")
        for _ in range(DAY_S // 5):
            restart()
            for connect in lambda: OnvifClient(camera), open_stream(stream).__enter__:
                with pytest.raises(LoginRefusedError) as raised:
                    connect()
                problems.add(raised.value.problem)
            virtual_clock.now += 5
    assert (device.refused_logins, device.lockout.most_failures, len(problems)) == (4, 2, 2)


def test_a_wrong_rtsp_password_costs_one_login():
    with refusing_rtsp(lockout := Lockout(now)) as stream, pytest.raises(LoginRefusedError), open_stream(stream):
        pass
    assert lockout.refusals == 1


def test_mediamtx_is_asked_once_with_a_wrong_password_and_at_once_with_the_right_one(state_home):
    stop, picture = threading.Event(), np.zeros((144, 256, 3), np.uint8)
    with (
        rtsp_server(free_port(), ("me", "r!ght")) as url,
        closing(Encoder(f"{url}/cam", (256, 144), 10)) as encoder,
    ):
        (filming := threading.Thread(target=stream_pictures, args=(encoder, lambda: picture, 10, stop))).start()
        try:
            tries = set()
            for _ in range(6):
                with (
                    pytest.raises(LoginRefusedError) as raised,
                    open_stream(f"{url}/cam".replace("//", "//me:hunter2@")),
                ):
                    pass
                tries.add(raised.value.next_try)
            assert len(tries) == 1
            assert "hunter2" not in str(raised.value)
            stop.wait(1)
            with open_stream(f"{url}/cam".replace("//", "//me:r%21ght@")) as container:
                assert container.streams.video
        finally:
            stop.set()
            filming.join()
    (ledger,) = state_home.glob("riverlens/*")
    assert not re.search("hunter2|r!ght|r%21ght", ledger.read_text())
    assert ledger.stat().st_mode & 0o077 == 0


def test_processes_that_start_together_share_one_budget():
    script = (
        "import sys; from riverlens.core.site import LocalCamera; from riverlens.ptz.onvif_client import OnvifClient;"
        "OnvifClient(LocalCamera(onvif=sys.argv[1], username='me', password=sys.argv[2]))"
    )
    with soap_server(device := OnvifDevice(STILL_HEAD)) as address:
        commands = [
            subprocess.Popen([sys.executable, "-c", script, address, f"wrong{number}"], stderr=subprocess.PIPE)
            for number in range(6)
        ]
        errors = [command.communicate()[1] for command in commands]
    assert all(b"LoginRefusedError" in error for error in errors)
    assert device.refused_logins == 3


def test_a_user_added_on_the_camera_is_tried_when_the_message_says_or_on_request(virtual_clock):
    with soap_server(device := OnvifDevice(STILL_HEAD)) as address:
        camera = LocalCamera(onvif=address, username="new", password=PASSWORD)
        for wait_s in SECOND_TRY_S, FORGET_S:
            with pytest.raises(LoginRefusedError) as raised:
                OnvifClient(camera)
            assert raised.value.next_try == now() + wait_s
            virtual_clock.now += SECOND_TRY_S
        device.users["new"] = PASSWORD
        do_as_told(raised.value)
        assert OnvifClient(camera).model
    assert device.refused_logins == 2


def test_a_request_gives_one_try(camera):
    do_as_told(log_in(camera, "wrong"))
    assert all(log_in(camera, "wrong") for _ in range(3))
    assert camera.refusals == 2


def test_spent_tries_come_back_with_time_or_a_restart_of_the_camera(camera, virtual_clock):
    for recover in "wait", "restart":
        assert all(log_in(camera, f"{recover}{number}") for number in range(5))
        restart()
        error = log_in(camera, "right")
        if recover == "wait":
            virtual_clock.now = error.next_try
        else:
            camera.clear()
            Path(re.search(r"delete (.*\.json)", str(error))[1]).unlink()
        assert log_in(camera, "right") is None
    assert camera.most_failures == 3


@pytest.mark.parametrize("other", ["http://camera.invalid:8080", "rtsp://camera.invalid:8554/1"])
def test_a_camera_on_the_same_host_is_neither_held_up_nor_a_reason_for_more_tries(camera, other):
    for number in range(8):
        assert log_in(camera, f"wrong{number}")
        assert log_in(Lockout(now), "right", other) is None
    assert camera.refusals == 3


def test_a_commands_wrong_passwords_do_not_shut_out_a_running_station(camera):
    assert log_in(camera, "right") is None
    assert all(log_in(camera, f"wrong{number}") for number in range(5))
    assert log_in(camera, "right") is None


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_tries_reaches_five_failures(camera, virtual_clock, seed):
    chance, right = random.Random(seed), "a"
    for _ in range(600):
        virtual_clock.now += chance.choice([0, 1, 5, 130, 2000, 20000])
        error = log_in(camera, chance.choice("abcd"), chance.choice([ONVIF, RTSP]), right)
        if error and "touch" in str(error) and chance.random() < 0.5:
            do_as_told(error)
        if chance.random() < 0.2:
            restart()
        if chance.random() < 0.1:
            right = chance.choice("abxyz")
    assert camera.refusals > 20
    assert camera.most_failures == 4


def test_a_camera_that_is_away_uses_no_tries():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for _ in range(6):
            with (
                pytest.raises(RiverlensError) as raised,
                open_stream(f"rtsp://a:b@127.0.0.1:{closed.getsockname()[1]}"),
            ):
                pass
            assert not isinstance(raised.value, LoginRefusedError)


def test_a_clock_set_back_does_not_lengthen_the_wait(camera, virtual_clock):
    log_in(camera, "wrong")
    virtual_clock.now = 1000.0
    assert log_in(camera, "wrong").next_try == 1000 + SECOND_TRY_S
    virtual_clock.now += SECOND_TRY_S
    assert log_in(camera, "wrong", right="wrong") is None


def test_without_a_folder_to_write_in_it_works_from_memory(camera, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert all("restart riverlens" in str(log_in(camera, "wrong")) for _ in range(9))
    assert log_in(camera, "right") is None
    assert (camera.refusals, caplog.text.count("XDG_STATE_HOME")) == (1, 1)


@pytest.mark.parametrize("damage", [b"", b'{"salt": "ab', b"\xff\0", b"[]", b'{"last_failure": NaN}'])
def test_a_damaged_ledger_starts_afresh(camera, state_home, damage):
    log_in(camera, "wrong")
    next(state_home.glob("riverlens/*")).write_bytes(damage)
    assert all(log_in(camera, "wrong") for _ in range(5))
    assert camera.refusals == 2
