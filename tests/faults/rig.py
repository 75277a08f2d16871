"""A real `riverlens run` on a drawn river, with a camera, a receiver and a clock that can be made to fail."""

import itertools
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2

from riverlens.core.clock import parse_time
from riverlens.core.geometry import KNOT_M_S
from riverlens.core.reports import Fix, Heard, Report
from riverlens.core.site_file import write_site
from riverlens.sim.broker import free_port
from riverlens.sim.hulls import make_hull
from riverlens.sim.radio import sentences
from riverlens.sim.river import River, Voyage
from riverlens.sim.rtsp import rtsp_server, with_clock
from tests.gate import Gate
from tests.servers import Mosquitto, running, wait_until

FAULTY = [sys.executable, str(Path(__file__).with_name("faulty.py"))]
FPS, WIDTH, KEYFRAME_EVERY_S = 5, 640, 2
PATIENCE_S = 90


def busy_river(gap_s=16, ships=120):
    """Fast ships with AIS, each way in turn, from now on."""
    ways = itertools.cycle(((170, 9.0), (235, -9.0)))
    voyages = (Voyage(make_hull(n, "cargo"), n, "ais", 15 + n * gap_s, *next(ways)) for n in range(ships))
    return River(0, time.time(), tuple(voyages))


def _get_encoder_options(codec):
    options = {"preset": "ultrafast", "tune": "zerolatency", "threads": "1", "g": str(KEYFRAME_EVERY_S * FPS)}
    if codec == "libx265":
        options["x265-params"] = "log-level=none:pools=none"
    return options


class Camera(threading.Thread):
    """Its `fault` may be "frozen", "smeared", "garbage", "no keyframes", "other size" or "other codec"."""

    def __init__(self, river, url):
        super().__init__(daemon=True)
        self.fault, self.stopping = None, threading.Event()
        self._river, self._url, self._random = river, url, random.Random(0)

    def run(self):
        while not self.stopping.is_set():
            with (
                suppress(av.FFmpegError),
                av.open(self._url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as output,
            ):
                self._send(output, "libx265" if self.fault == "other codec" else "libx264")

    def _send(self, output, codec):
        stream, encoder, began, index = (
            output.add_stream(codec, FPS, _get_encoder_options(codec)),
            None,
            time.monotonic(),
            0,
        )
        stream.codec_context.width, stream.codec_context.height = WIDTH, WIDTH * 9 // 16
        view = self._river.bank.view(WIDTH)
        picture = None
        while not self.stopping.wait(began + index / FPS - time.monotonic()):
            if (self.fault == "other codec") != (codec == "libx265"):
                return
            if self.fault != "frozen" or picture is None:
                picture = with_clock(self._river.scenery.picture(view, self._river.ships_at(time.time())), time.time())
            image = cv2.resize(picture, (800, 448)) if self.fault == "other size" else picture
            if encoder is None or encoder.width != image.shape[1]:
                encoder = av.CodecContext.create(codec, "w")
                encoder.height, encoder.width = image.shape[:2]
                encoder.pix_fmt, encoder.time_base, encoder.options = (
                    "yuv420p",
                    Fraction(1, FPS),
                    _get_encoder_options(codec),
                )
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = index
            for coded in encoder.encode(frame):
                packet = av.Packet(self._damaged(bytes(coded)))
                packet.pts = packet.dts = index
                packet.stream, packet.time_base, packet.is_keyframe = stream, encoder.time_base, coded.is_keyframe
                if not (coded.is_keyframe and self.fault == "no keyframes"):
                    output.mux(packet)
            index = max(index + 1, int((time.monotonic() - began) * FPS))

    def _damaged(self, data):
        if self.fault == "garbage":
            return b"\0\0\0\1\x41" + self._random.randbytes(len(data))
        damaged = bytearray(data)
        for place in range(60, len(data), 200) if self.fault == "smeared" else ():
            damaged[place] = self._random.randrange(4, 256)
        return bytes(damaged)


class Radio(threading.Thread):
    """Each ship near the station reports every second."""

    def __init__(self, river):
        super().__init__(daemon=True)
        self.port, self.stopping, self._river = free_port(socket.SOCK_DGRAM), threading.Event(), river
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))

    def send(self, data):
        self._socket.sendto(data, ("127.0.0.1", self.port))

    def run(self):
        with self._socket:
            while not self.stopping.wait(1):
                now, river = time.time(), self._river
                near = [voyage for voyage in river.voyages if abs(now - river.start - voyage.abeam_s) < 60]
                for report in (None, *(self._report(voyage, now) for voyage in near)):
                    self.send("\n".join(sentences(Heard(now, report))).encode())

    def _report(self, voyage, now):
        hull, time_s = voyage.hull, now - self._river.start
        antenna = voyage.placed(time_s + (hull.to_stern_m - hull.length_m / 2) / abs(voyage.speed_m_s))
        place = self._river.bank.pose.to_globe(antenna.centre)
        fix = Fix(*place, abs(voyage.speed_m_s) / KNOT_M_S, antenna.heading_deg, None)
        return Report(now, hull.mmsi, fix, hull.particulars)


class Rig:
    def __init__(self, folder, river, **sections):
        self.folder, self.river, self._sections = folder, river, sections
        self.site, self.log, self._stack = folder / "site.toml", folder / "run.log", ExitStack()

    def __enter__(self):
        stack, port = self._stack, free_port()
        self.camera, self.radio = Camera(self.river, f"{stack.enter_context(rtsp_server(port))}/x"), Radio(self.river)
        for device in self.camera, self.radio:
            device.start()
            stack.callback(device.join, 10)
            stack.callback(device.stopping.set)
        self.gate = stack.enter_context(closing(Gate(port)))
        self.broker = stack.enter_context(Mosquitto(self.folder))
        self.received = stack.enter_context(self.broker.listening("rig"))
        camera = {"url": f"rtsp://127.0.0.1:{self.gate.port}/x", "detect_width": 480, **self.river.bank.surveyed()}
        sections = {"station": {"id": "rig"}, "global_camera": camera, "mqtt": {"url": self.broker.url}}
        write_site(self.site, sections | {"ais": {"sources": [f"udp://127.0.0.1:{self.radio.port}"]}} | self._sections)
        return self

    def __exit__(self, *error):
        self._stack.close()

    @contextmanager
    def station(self, stdout=subprocess.DEVNULL, program=FAULTY, **environment):
        environment = {**os.environ, "FAULTS": str(self.folder), "RIVERLENS_WEB__LISTEN": "off", **environment}
        with running(self.log, "run", self.site, program=program, env=environment, stdout=stdout) as process:
            yield process

    def set(self, fault, value):
        (self.folder / "next").write_text(str(value))
        (self.folder / "next").replace(self.folder / fault)

    def fail_stream(self, fault):
        """One of the gate's states or the camera's faults. None mends it."""
        at_gate = fault in ("closed", "hung")
        self.gate.state, self.camera.fault = (fault, None) if at_gate else ("open", fault)

    def wait(self, condition):
        try:
            return wait_until(condition, PATIENCE_S)
        except AssertionError:
            raise AssertionError(f"{self.log.read_text()}\n{json.dumps(self.received['coverage'])}") from None

    def state(self, source):
        return self.received["health"][-1]["sources"][source] if self.received["health"] else {"state": None}

    def wait_for_state(self, source, state):
        self.wait(lambda: self.state(source)["state"] == state)

    def spells(self, reason, event="coverage.restored"):
        return [item for item in self.received["coverage"] if (item["reason"], item["event"]) == (reason, event)]

    def latest(self):
        """Each passage's last event, but for retracted ones."""
        latest = {event["passage"]: event for event in sorted(self.received["passages"], key=lambda item: item["seq"])}
        return [event for event in latest.values() if event["event"] != "passage.retracted"]

    def wait_for_new(self, condition):
        known = len(self.received["passages"])
        return self.wait(lambda: [event for event in self.received["passages"][known:] if condition(event)])[0]

    def wait_for_a_ship(self):
        """One that has just been seen and named."""
        return self.wait_for_new(lambda event: event["ais"] == "linked" and event["event"] != "passage.ended")

    def ships_that_crossed(self):
        """For each crossing in the log, the number of the voyage that was then nearest the line, going that way."""

        def voyage_of(crossing):
            time_s, way = parse_time(crossing["time"]) - self.river.start, crossing["direction"] == "left_to_right"
            going = (voyage for voyage in self.river.voyages if (voyage.speed_m_s > 0) == way)
            return min(going, key=lambda voyage: abs(voyage.abeam_s - time_s)).number

        return [voyage_of(crossing) for event in self.latest() for crossing in event["crossings"]]
