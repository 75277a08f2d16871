import random
import socket
from contextlib import contextmanager
from urllib.parse import quote

import pytest
import requests

from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import LocalCamera
from riverlens.ptz import onvif_session
from riverlens.ptz.head import Position
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.sim.firmware import FIRMWARE_QUIRKS, Firmware
from riverlens.sim.head import Head
from riverlens.sim.onvif_server import PASSWORD, REBOOT_S, USERNAME, OnvifDevice, soap_server
from riverlens.sim.onvif_soap import Reply, Silence, page

STREAM = "rtsp://127.0.0.1:8554/Streaming/Channels/101?transportmode=unicast&profile=Profile_1"
TARGET = Position(0.5, -0.00005, 0.2)
LOGINS = ["token", "digest", "either"]
NEEDED = {"GetSystemDateAndTime", "GetCapabilities", "GetDeviceInformation", "GetProfiles", "GetStreamUri"}
NEEDED |= {"GetServices", "GetNodes", "GetStatus", "AbsoluteMove"}


@pytest.fixture
def head(virtual_clock):
    return Head(lambda: virtual_clock.now)


@pytest.fixture
def served(head):
    @contextmanager
    def serve(**fields):
        with soap_server(device := OnvifDevice(head, STREAM, Firmware(**fields))) as address:
            yield device, address

    return serve


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(onvif_session, "TIMEOUT_S", 0.5)


def client_of(address, **keys):
    return OnvifClient(LocalCamera(**{"onvif": address, "username": USERNAME, "password": PASSWORD} | keys))


def mix(seed):
    chance = random.Random(seed)
    names = chance.sample(sorted(FIRMWARE_QUIRKS), chance.randint(4, len(FIRMWARE_QUIRKS)))
    return {field: value for name in names for field, value in FIRMWARE_QUIRKS[name].items()}


@pytest.mark.parametrize(
    "fields", [*FIRMWARE_QUIRKS.values(), *map(mix, range(30))], ids=[*FIRMWARE_QUIRKS, *map(str, range(30))]
)
def test_the_head_is_steered_whatever_its_quirks(served, head, virtual_clock, fields):
    with served(**fields) as (device, address):
        client = client_of(address)
        assert client.skew_s == pytest.approx(fields.get("clock_skew_s", 0), abs=1)
        for step in range(15):
            client.move(target := TARGET._replace(pan=step / 20))
            virtual_clock.now += 10
            assert client.position() == (
                None if fields.get("position") == "missing" else pytest.approx(target, abs=0.01)
            )
            assert head.position() == pytest.approx(target, abs=0.01)
    assert (client.stream_url, client.model) == (STREAM, "riverlens SIM-PTZ V1")
    assert device.refused_logins <= ("clock_resets_after" in fields)
    assert set(device.operations) == NEEDED


def test_moves_ask_for_full_speed(served, head, monkeypatch):
    moves = []
    monkeypatch.setattr(head, "move", lambda *move: moves.append(move))
    with served(default_speed=0.1, zoom_only_move_pans=True, refuses_e_notation=True) as (_, address):
        client_of(address).move(TARGET)
    assert moves == [(TARGET, 1.0)]


@pytest.mark.parametrize(("advertised", "expected"), [("true", (0, 1)), ("nominal", (-1, 1)), ("missing", (-1, 1))])
def test_the_tilt_range_is_the_generic_spaces(served, head, advertised, expected):
    head.tilt_range = (0.0, 1.0)
    with served(tilt_range=advertised, generic_spaces_last=True) as (_, address):
        assert client_of(address).limits.tilt_range == expected


@pytest.mark.parametrize("time_needs_login", [False, True])
@pytest.mark.parametrize("refusal", ["fault", "html", "empty"])
@pytest.mark.parametrize("login", LOGINS)
def test_a_wrong_password_costs_one_login_and_is_not_shown(served, login, refusal, time_needs_login):
    with served(login=login, refusal=refusal, time_needs_login=time_needs_login) as (device, address):
        for _ in range(3):
            with pytest.raises(LoginRefusedError, match="Integration Protocol") as raised:
                client_of(address.replace("//", "//me:hunter2@"), username=None, password="")
        assert "hunter2" not in str(raised.value)
        assert device.refused_logins == 1
        assert client_of(address).position()


@pytest.mark.parametrize(("login", "cost"), [("token", 1), ("digest", 2), ("either", 2)])
def test_a_password_changed_on_the_camera_in_mid_run_is_not_tried_over_and_over(served, login, cost):
    with served(login=login) as (device, address):
        client = client_of(address)
        device.users[USERNAME] = "changed"
        for attempt in [client.position, lambda: client_of(address)] * 5:
            with pytest.raises(LoginRefusedError):
                attempt()
    assert device.refused_logins == cost


@pytest.mark.parametrize("time_needs_login", [False, True])
@pytest.mark.parametrize("login", LOGINS)
def test_clock_resets_are_not_taken_for_a_wrong_password(served, virtual_clock, state_home, login, time_needs_login):
    with served(login=login, time_needs_login=time_needs_login) as (device, address):
        client = client_of(address)
        for _ in range(10):
            virtual_clock.now += 60
            device.reset_clock()
            assert client.position()
    assert device.lockout.most_failures <= 1
    assert not any(path.read_bytes() for path in state_home.glob("riverlens/*"))


@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize("login", LOGINS)
def test_the_same_client_works_after_a_reboot(served, virtual_clock, login, noticed):
    with served(login=login) as (device, address):
        client = client_of(address)
        device.reboot()
        if noticed:
            with pytest.raises(RiverlensError, match="does not answer"):
                client.position()
        virtual_clock.now += REBOOT_S
        assert client.position()
    assert device.refused_logins == (0 if noticed else 1)


def test_a_hung_request_is_sent_again(served, impatient):
    with served(login="either", hangs_every=5) as (device, address):
        client = client_of(address)
        assert all(client.position() for _ in range(4))
    assert (device.operations["GetStatus"], device.refused_logins) == (5, 0)


def test_a_camera_that_always_hangs_is_asked_twice(served, impatient):
    with served(hangs_every=1) as (device, address), pytest.raises(RiverlensError, match="does not answer"):
        client_of(address)
    assert device.operations.total() == 2


def test_switching_onvif_on_is_noticed_at_once(served):
    with served(onvif_enabled=False) as (device, address):
        with pytest.raises(RiverlensError, match=r"enable ONVIF.*Advanced Settings > Integration Protocol"):
            client_of(address)
        device.onvif_enabled = True
        assert client_of(address).position()


def test_a_head_without_absolute_moves_is_named(served):
    with served(absolute_moves=False) as (_, address), pytest.raises(RiverlensError, match="no absolute moves"):
        client_of(address)


@pytest.mark.parametrize("login", LOGINS)
def test_a_percent_encoded_login_in_the_address_serves_onvif_and_the_stream(served, login):
    signed = f"//r%C3%A9mi:{quote(password := 'p@ss:/#%41 é€', safe='')}@"
    with served(login=login) as (device, address):
        device.users["rémi"] = password
        client = client_of(address.replace("//", signed), username=None, password="")
    assert client.stream_url == STREAM.replace("//", signed)


def test_an_rtsp_port_that_cannot_be_known_is_asked_for(served):
    with served(inner_host=True, inner_http_port=True, inner_rtsp_port=True) as (_, address):
        client = client_of(address)
        assert client.position()
        with pytest.raises(RiverlensError, match=r"local_camera.url to rtsp://127.0.0.1:PORT/Streaming/Channels/101"):
            _ = client.stream_url
        assert client_of(address, url=STREAM).stream_url == STREAM
    with served(inner_host=True, inner_rtsp_port=True) as (_, address):
        assert client_of(address).stream_url == STREAM.replace("8554", "554")


def test_a_redirect_is_not_followed(served):
    with (
        served() as (elsewhere, address),
        soap_server(lambda _: Reply(307, "", {"Location": f"{address}/onvif/device_service"})) as redirecting,
        pytest.raises(RiverlensError, match="redirects"),
    ):
        client_of(redirecting)
    assert not elsewhere.operations


@pytest.mark.parametrize(
    "reply", [page(200, "Welcome"), page(500, "<"), Reply(200, "{}"), Reply(202, ""), Reply(503, ""), Silence.HANG_UP]
)
def test_another_kind_of_server_gives_a_message_and_is_sent_no_login(reply):
    seen = []
    with soap_server(lambda request: seen.append(request) or reply) as address, pytest.raises(RiverlensError):
        client_of(address)
    assert not any(request.authorization or request.envelope.findall(".//{*}Password") for request in seen)


def test_a_closed_port_gives_a_message():
    with socket.socket() as closed, pytest.raises(RiverlensError, match="does not answer"):
        closed.bind(("127.0.0.1", 0))
        client_of(f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_a_camera_that_offers_digest_but_checks_only_the_token_lets_us_in(head):
    device, offer = OnvifDevice(head), {"WWW-Authenticate": 'Digest realm="web", nonce="1", qop="auth"'}
    with soap_server(lambda it: Reply(401, "", offer) if (reply := device(it)).status == 400 else reply) as address:
        assert client_of(address).position()
    assert device.refused_logins == 0


def test_the_simulated_quirks_bite_a_careless_client(served, head, virtual_clock):
    def post(operation, content=""):
        body = f"<Envelope><Body><{operation}>{content}</{operation}></Body></Envelope>"
        return requests.post(f"{address}/onvif/PTZ", body, auth=digest, timeout=5, proxies={"http": ""})

    digest = requests.auth.HTTPDigestAuth(USERNAME, PASSWORD)
    quirks = {"position": "stale", "move_status": "stuck", "zoom_only_move_pans": True, "refuses_e_notation": True}
    with served(login="digest", **quirks) as (device, address):
        assert post("AbsoluteMove", '<Position><PanTilt x="0" y="-5E-05"/></Position>').status_code == 400
        before = head.position()
        post("AbsoluteMove", '<Position><Zoom x="1"/></Position>')
        virtual_clock.now += 1
        assert client_of(address).position().zoom == pytest.approx(before.zoom) != head.position().zoom
        virtual_clock.now += 30
        assert head.position().pan != pytest.approx(before.pan, abs=0.01)
        assert "MOVING" in post("GetStatus").text
        post("GotoPreset", "<PresetToken>94</PresetToken>")
        with pytest.raises(RiverlensError, match="does not answer"):
            client_of(address)
    assert device.command_presets == [94]


def test_the_simulated_lock_comes_at_five_and_is_renewed_by_a_try(head, virtual_clock):
    lockout = OnvifDevice(head).lockout
    for _ in range(5):
        assert not lockout.locked
        virtual_clock.now += 3 * 3600
        lockout.admits(False)
    for wait_s, admitted in (1700, False), (1700, False), (1801, True):
        virtual_clock.now += wait_s
        assert lockout.admits(True) == admitted


def test_a_camera_that_another_program_has_locked_is_left_alone_until_the_lock_ends(served, virtual_clock):
    with served() as (device, address):
        for _ in range(5):
            device.lockout.admits(False)
        for _ in range(31):
            with pytest.raises(LoginRefusedError, match="is locked"):
                client_of(address)
            virtual_clock.now += 60
        assert client_of(address).position()
