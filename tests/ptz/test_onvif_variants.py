"""Media2, advertised ranges and heads without zoom, against the simulated ONVIF device."""

import re
from contextlib import contextmanager
from dataclasses import replace

import pytest

from riverlens.core.clock import now
from riverlens.core.errors import RiverlensError
from riverlens.core.site import LocalCamera
from riverlens.daemon.check.head import check_head
from riverlens.ptz.head import Aim, Limits, Position
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.sim.aim_error import aim_error_deg
from riverlens.sim.head import Head
from riverlens.sim.onvif_server import OnvifDevice
from riverlens.sim.onvif_soap import Reply, Silence, fault, page, soap_server, tags
from riverlens.sim.quirks import CAMERA_VARIANTS, camera_with
from riverlens.sim.virtual import local_camera_keys
from tests.ptz.rig import MAPPING, Shoot, site_with
from tests.ptz.test_survey import Surveyed
from tests.scene import river_of

MAIN_STREAM = "rtsp://127.0.0.1:8554/main"
TARGET = Position(0.5, -0.25, 0.2)


@contextmanager
def serve_camera(quirks, clock=lambda: 0.0, edit_reply=lambda request, reply: reply, **firmware_fields):
    """Yield the head, the `LocalCamera` and the list of requests received."""
    build, firmware = camera_with(quirks)
    head, requests = Head(clock, build), []
    device = OnvifDevice(head, MAIN_STREAM, replace(firmware, **firmware_fields))

    def answer(request):
        requests.append(request)
        return edit_reply(request, device(request))

    with soap_server(answer) as address:
        yield head, LocalCamera(**local_camera_keys(address)), requests


def substitute_text(pattern, replacement, count=0):
    return lambda request, reply: replace(reply, text=re.sub(pattern, replacement, reply.text, count=count))


def get_last_target(requests):
    position = requests[-1].envelope.find(".//{*}Position")
    return [float(axis.get(name)) for axis in position for name in "xy" if axis.get(name)]


@pytest.mark.parametrize("login", ["token", "digest"])
@pytest.mark.parametrize("variant", CAMERA_VARIANTS)
def test_each_variant_moves_reports_its_position_and_names_its_main_stream(virtual_clock, variant, login):
    with serve_camera([variant], lambda: virtual_clock.now, login=login) as (head, camera, _):
        client = OnvifClient(camera)
        client.move(TARGET)
        virtual_clock.now += 20
        expected = TARGET._replace(zoom=0) if variant == "no-zoom" else TARGET
        assert client.position() == pytest.approx(expected, abs=1e-4)
    assert head.position() == pytest.approx(expected, abs=1e-4)
    assert client.stream_url == MAIN_STREAM


@pytest.mark.parametrize(
    "edit_reply",
    [
        lambda request, reply: reply,
        substitute_text(r'<trt:Profiles token="Profile_1">.*?</trt:Profiles>', ""),
        substitute_text(r"<tt:PTZConfiguration>.*?</tt:PTZConfiguration>|<tr2:PTZ>.*?</tr2:PTZ>", "", count=1),
        lambda request, reply: page(404, "Not Found") if request.path == "/onvif/Media" else reply,
        lambda request, reply: fault("Action", "failed") if request.operation == "GetCapabilities" else reply,
        lambda request, reply: page(500, "Error") if request.path == "/onvif/Media2" else reply,
    ],
    ids=["no-encoder", "no-profile", "no-ptz-on-main", "media1-not-served", "no-capabilities", "media2-not-served"],
)
def test_h265_main_stream_is_selected(edit_reply):
    with serve_camera(["h265-main-stream"], edit_reply=edit_reply) as (_, camera, _):
        assert OnvifClient(camera).stream_url == MAIN_STREAM


@pytest.mark.parametrize("response", [Reply(200, ""), page(401, "No"), page(400, "Bad"), Silence.HANG_UP])
def test_media1_camera_that_rejects_get_services_works_and_records_no_failed_login(response, state_home):
    def edit_reply(request, reply):
        return response if request.operation == "GetServices" else reply

    with serve_camera([], edit_reply=edit_reply) as (_, camera, _):
        assert OnvifClient(camera).stream_url == MAIN_STREAM
    assert not any(path.read_bytes() for path in state_home.glob("riverlens/*"))


@pytest.mark.parametrize(
    ("quirk", "position", "expected"),
    [
        ("degree-ranges", TARGET, [270, 67.5, 8.8]),
        ("degree-ranges", Position(-1.01, 1.01, 1), [0, 180, 40]),
        ("tilt-0-to-1", Position(0.5, 0.25, 0.2), [0.5, 0.25, 0.2]),
        ("pan-0-to-1", TARGET, [0.5, -0.25, 0.2]),
        ("no-zoom", TARGET, [0.5, -0.25]),
    ],
)
def test_values_are_scaled_only_for_ranges_beyond_the_generic_ones(quirk, position, expected):
    with serve_camera([quirk]) as (_, camera, requests):
        OnvifClient(camera).move(position)
    assert get_last_target(requests) == pytest.approx(expected)


def test_empty_zoom_range_means_no_zoom():
    with serve_camera([], units=((0, 360), (0, 180), (0, 0))) as (_, camera, _):
        assert OnvifClient(camera).limits == Limits(has_zoom=False)


@pytest.mark.parametrize("variant", ["h265-main-stream", "media2-only"])
def test_configured_limits_restrict_the_ranges(variant):
    space = "http://www.onvif.org/ver10/tptz/PanTiltSpaces/PositionGenericSpace"
    limits = tags(Range=tags(URI=space, XRange=tags(Min=90, Max=270), YRange=tags(Min="-INF", Max="INF")))
    add_limits = substitute_text("</tt:NodeToken>", f"</tt:NodeToken>{tags(PanTiltLimits=limits)}")
    with serve_camera([variant, "degree-ranges"], edit_reply=add_limits) as (_, camera, _):
        assert OnvifClient(camera).limits == Limits(pan_range=(-0.5, 0.5))


def test_rejected_position_names_the_advertised_ranges():
    with (
        serve_camera(["degree-ranges"], edit_reply=substitute_text(">360.0<", ">720<")) as (_, camera, _),
        pytest.raises(RiverlensError, match=r"rejected a position.*pan 0\.\.720, tilt 0\.\.180"),
    ):
        OnvifClient(camera).move(TARGET)


def test_mapping_reaches_every_azimuth_when_pan_0_to_1_is_a_full_turn():
    mapping = replace(MAPPING, pan_ahead=0.9, pan_span_deg=720).apply_limits(Limits(pan_range=(0, 1)))
    for azimuth_deg in range(-170, 180, 20):
        position = mapping.position_for(Aim(azimuth_deg, 0, 20))
        assert mapping.aim_of(position).azimuth_deg == pytest.approx(azimuth_deg)


def test_check_moves_a_media2_head_with_degree_ranges_and_no_zoom(tmp_path):
    with serve_camera(["media2-only", "degree-ranges", "no-zoom"], now, inner_host=True) as (_, camera, _):
        site = site_with(camera.onvif, {"url": str(tmp_path / "missing.mkv")})
        site = site.model_copy(update={"station": site.station.model_copy(update={"data_dir": tmp_path})})
        onvif, _, move, _ = check_head(site)
    assert (onvif.status, move.status) == ("ok", "ok")
    assert onvif.found.endswith("pan 0..360, tilt 0..180, no zoom")


@pytest.mark.parametrize("quirks", [("no-zoom", "degree-ranges", "pan-180"), ("no-zoom", "pan-0-to-1")])
def test_calibration_uses_the_advertised_ranges(quirks):
    surveyed = Surveyed(quirks)
    mapping, virtual = surveyed.result.result(), surveyed.virtual
    assert mapping.has_zoom == virtual.head.build.has_zoom
    assert aim_error_deg(virtual, mapping, virtual.river.bank.far_bank_m) < 0.15


def test_head_without_zoom_takes_close_ups_with_a_mapping_that_assumes_zoom(tmp_path):
    shoot = Shoot(tmp_path, river_of(("ais", 45, 200, 4.0)), ["no-zoom", "degree-ranges"])
    assert shoot.parts[0] == "whole" and shoot.shown[0].picture.good
    assert (shoot.score.misfiled, shoot.ended[0].flags) == (0, ())
