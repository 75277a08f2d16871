"""The local camera: its login, its stream, a small move and its clock."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.errors import LoginRefusedError, RiverlensError
from riverlens.core.site import Site
from riverlens.daemon.check.findings import Finding, failure, judged
from riverlens.daemon.check.streams import StreamWatch
from riverlens.daemon.head_loan import borrow_head
from riverlens.ptz.head import Position, scale_to_range
from riverlens.ptz.onvif_client import OnvifClient
from riverlens.ptz.onvif_session import MENU
from riverlens.video.frames import Frame

type _Look = Callable[[], "Array | None"]
"""A sketch of what the camera shows now."""

_STEP = 0.01
"""Of pan: 1.8° on a head that turns full circle, and 3% of its widest picture."""
_SAME_PLACE = _STEP / 3
_POLL_S, _STILL_S = 0.1, 0.5
_MOVE_S = 4.0
"""Heads settle within 2 s, and some report their position only then."""
_LONGEST_SWING_S = 8.0
"""A station's last order may be a zoom from end to end."""
_SKETCH_PX = 320, 180
_LEAST_SHIFT_PX, _LEAST_LIKENESS = 3.0, 0.3
"""Of a sketch, and of the peak of its phase correlation with another."""
_LEAST_FPS = 2.0
"""A close-up is the sharpest frame of one second."""
_CLOCK_SLACK_S = 5.0
"""A camera gives whole seconds, and ONVIF's logins commonly allow this much."""
_ONVIF_FIX = f"On a Hikvision, tick Enable ONVIF and add an Operator under {MENU}."
_CLOCK_FIX = (
    "Set its zone and a time server (on a Hikvision: Configuration > System > System Settings > Time Settings)."
)
_MOVE_FIX = (
    "Make the ONVIF user an Operator. On a Hikvision, turn off Park Action, Scheduled Tasks and Limit "
    "under Configuration > PTZ."
)


def check_head(site: Site) -> list[Finding]:
    if (camera := site.local_camera) is None:
        return [Finding("onvif", "skipped", "the site has no [local_camera], so there will be no close-ups")]
    try:
        client = OnvifClient(camera)
    except RiverlensError as error:
        refused, reason = isinstance(error, LoginRefusedError), "ONVIF does not work"
        if camera.url and not refused:
            stream = StreamWatch("local_camera", camera.signed(camera.url), _LEAST_FPS, camera.trust_store).run()
        else:
            why = "not tried, since each refused login brings the camera's lock-out nearer" if refused else reason
            stream = Finding("local_stream", "skipped", why)
        skipped = (Finding(test, "skipped", reason) for test in ("move", "camera_clock"))
        return [failure("onvif", error, _ONVIF_FIX), stream, *skipped]
    try:
        watch = StreamWatch("local_camera", camera.signed(client.stream_url), _LEAST_FPS, camera.trust_store)
    except RiverlensError as error:
        stream = failure("local_stream", error, "Set local_camera.url.")
        move = _check_move(client, lambda: None, site.station.data_dir)
    else:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(watch.settled.wait)  # the move is next in line, so there is a picture from before it
            moving = pool.submit(_check_move, client, lambda: _sketch(watch.newest), site.station.data_dir)
            stream, move = watch.run(lambda: not moving.done()), moving.result()
    found = f"{client.model or 'the camera'} took the login, and advertises {client.spaces.describe_ranges()}"
    login = Finding("onvif", "ok", found)
    return [login, stream, move, _clock(client.skew_s)]


def _clock(skew_s: float) -> Finding:
    found = f"the local camera's clock is {abs(skew_s):.0f} s {'ahead of' if skew_s > 0 else 'behind'} ours"
    fault = "riverlens allows for that, but the time shown in its pictures may be wrong"
    return judged("camera_clock", found, [(abs(skew_s) > _CLOCK_SLACK_S, fault, _CLOCK_FIX)])


def _check_move(client: OnvifClient, look: _Look, data_dir: Path) -> Finding:
    with ExitStack() as loan:
        try:
            loan.enter_context(borrow_head(data_dir))
        except RiverlensError:
            return Finding("move", "skipped", "another riverlens has borrowed the head", "Check again in 3 minutes.")
        except OSError as error:
            return Finding("move", "skipped", f"the head cannot be borrowed through {data_dir}: {error.strerror}")
        try:
            return _move_and_return(client, look)
        except RiverlensError as error:
            return failure("move", error, _MOVE_FIX)


def _move_and_return(client: OnvifClient, look: _Look) -> Finding:
    deadline, home = time.monotonic() + _LONGEST_SWING_S, client.position()
    while home:
        earlier = look()
        time.sleep(_STILL_S)
        if _is_at(client, home):
            break
        if time.monotonic() > deadline:
            return Finding("move", "failed", "the head keeps moving by itself", _MOVE_FIX)
        home = client.position()
    if home is None:
        return Finding("move", "skipped", "the head reports no position, so it could not be put back")
    before = look()
    is_above_middle = home.pan > scale_to_range(0, client.limits.pan_range)
    away = home._replace(pan=home.pan + (-_STEP if is_above_middle else _STEP))  # away from an end stop
    try:
        client.move(away)
        arrived = _soon(lambda: _is_at(client, away))
        left, after = arrived or not _is_at(client, home), look()
    finally:
        client.move(home)
    place = "pan {:.4f}, tilt {:.4f}, zoom {:.4f}".format(*home)
    if left and not _soon(lambda: _is_at(client, home)):
        return Finding("move", "failed", f"the head moved, but did not come back to {place}", _MOVE_FIX)
    if arrived:
        return Finding("move", "ok", f"the head panned by {_STEP} and came back to {place}")
    if left:
        return Finding("move", "warning", "the head moved and came back, but missed where it was sent", _MOVE_FIX)
    if _differ(earlier, before) is False and _differ(before, after):
        _soon(lambda: _differ(before, look()) is False)
        found = "the picture moved, but the reported position did not follow"
        return Finding("move", "warning", found, "Update its firmware, so that the station can tell who is steering.")
    return Finding("move", "failed", "the head took the order, but no move shows in its position or picture", _MOVE_FIX)


def _is_at(client: OnvifClient, place: Position) -> bool:
    at = client.position()
    return at is not None and bool(abs((np.subtract(at, place) + 1) % 2 - 1).max() < _SAME_PLACE)


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _MOVE_S
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return met


def _sketch(frame: Frame | None) -> Array | None:
    """Small and grey, and without the top and bottom, where captions stand still."""
    if frame is None:
        return None
    grey = cv2.cvtColor(cv2.resize(frame.image, _SKETCH_PX, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
    return grey[len(grey) // 6 : -len(grey) // 6].astype(np.float32)


def _differ(first: Array | None, second: Array | None) -> bool | None:
    """None with no picture. Two pictures of the dark, or of fog, always differ."""
    if first is None or second is None:
        return None
    window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F)
    shift_px, likeness = cv2.phaseCorrelate((first - first.mean()) * window, (second - second.mean()) * window)
    return not (likeness > _LEAST_LIKENESS and math.hypot(*shift_px) < _LEAST_SHIFT_PX)
