from contextlib import contextmanager

import pytest

from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import LocalCamera
from riverlens.ptz.head import Position
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.sim.onvif_soap import Reply, soap_server

HIKVISION, AXIS, EZVIZ = "hikvision-ds-2df7276-ael", "axis-q6045-e", "ezviz-ds-2de2c400ig-w-w"


@pytest.fixture
def recorded(data):
    @contextmanager
    def connect(camera, same_port=True, edit=("", ""), **swapped):
        """A real camera's replies. Their addresses become an inner one on loopback, where nothing listens."""

        def answer(request):
            status, pattern = swapped.get(request.operation, (200, f"{camera}/*.{request.operation}.xml"))
            if (camera, request.operation) == (AXIS, "GetServices"):
                status, pattern = 500, f"{AXIS}/device.GetServices.fault.xml"
            text = next((data / "onvif").glob(pattern)).read_text() if pattern else ""
            if same_port:
                text = text.replace("http://192.0.2.10", f"http://127.0.0.2:{request.port}")
            return Reply(status, text.replace("192.0.2.10", "127.0.0.2").replace(*edit))

        with soap_server(answer) as address:
            yield OnvifClient(LocalCamera(onvif=address, username="me", password="secret"))

    return connect


@pytest.mark.parametrize(
    ("camera", "model", "position", "path"),
    [
        (HIKVISION, "HIKVISION DS-2DF7276-AEL V5.1.6 build 140401", (0.333167, -0.682, 0), "Streaming/Channels"),
        (AXIS, "AXIS AXIS Q6045-E 5.55.1.2", (-0.387339, 0.933801, 0), "onvif-media/media.amp"),
    ],
)
def test_real_cameras_replies_are_understood(recorded, camera, model, position, path):
    with recorded(camera) as client:
        client.move(Position(0, 0, 0))
        assert client.position() == pytest.approx(position, abs=1e-6)
    assert (client.model, client.limits.tilt_range) == (model, (-1, 1))
    assert client.stream_url.startswith(f"rtsp://127.0.0.1:554/{path}")
    assert client.skew_s < -365 * 86400


@pytest.mark.parametrize("camera", [HIKVISION, AXIS])
def test_behind_renumbered_ports_the_stream_must_be_given(recorded, camera):
    with recorded(camera, same_port=False) as client, pytest.raises(RiverlensError, match=r"local_camera\.url"):
        _ = client.stream_url


def test_a_fixed_camera_is_named(recorded):
    with pytest.raises(RiverlensError, match="not a PTZ"), recorded("hikvision-ds-2cd2012-i"):
        pass


@pytest.mark.parametrize("refusal", [(401, f"{EZVIZ}/http401.html"), (200, None)])
def test_real_refusals_are_recognised(recorded, refusal):
    with pytest.raises(LoginRefusedError), recorded(HIKVISION, GetProfiles=refusal):
        pass


@pytest.mark.parametrize("status", ["GetStatusStopped", "GetStatusAfterTimeout"])
def test_a_head_with_no_position_and_no_absolute_moves_says_so(recorded, status):
    swapped = {"GetStatus": (200, f"{EZVIZ}/ptz.{status}.xml"), "AbsoluteMove": (500, f"{EZVIZ}/*.fault.xml")}
    with recorded(HIKVISION, **swapped) as client:
        assert client.position() is None
        with pytest.raises(RiverlensError, match="no absolute moves"):
            client.move(Position(0, 0, 0))


@pytest.mark.parametrize("camera", [HIKVISION, AXIS])
def test_faults_on_what_is_optional_cost_only_that(recorded, camera):
    fault = 400, f"{camera}/device.GetServices.fault.xml"
    optional = "GetSystemDateAndTime", "GetDeviceInformation", "GetNodes", "GetStreamUri"
    with recorded(camera, **dict.fromkeys(optional, fault)) as client:
        assert client.position()
    assert (client.model, client.limits.tilt_range, client.skew_s) == (None, (-1, 1), 0)
    with pytest.raises(RiverlensError, match="names no RTSP stream"):
        _ = client.stream_url


@pytest.mark.parametrize("edit", [('x="0.333167"', 'x="NaN"'), ('x="0.333167"', 'x=""'), ('Space"/>', 'Degrees"/>')])
def test_a_position_that_is_no_generic_number_is_unknown(recorded, edit):
    with recorded(HIKVISION, edit=edit) as client:
        assert client.position() is None
