"""A bank's devices on loopback, cheap enough to start for each test."""

import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import numpy as np

from riverlens.core.clock import now
from riverlens.ptz.head import Position
from riverlens.sim.broker import free_port
from riverlens.sim.build import BY_HAND
from riverlens.sim.firmware import Firmware
from riverlens.sim.head import Head
from riverlens.sim.local_camera import LocalLens
from riverlens.sim.onvif_server import OnvifDevice, soap_server
from riverlens.sim.rtsp import Encoder, stream_pictures
from tests.servers import wait_until

FPS = 10
_NUMBERS = count()


def grey(level, size=(960, 540)):
    return np.full((size[1], size[0], 3), level, np.uint8)


@contextmanager
def filming(server, picture, url=None, fps=FPS, gap_s=1.0, codec="libx264"):
    """Yields the stream's address."""
    url, stop, sent = url or f"{server}/{next(_NUMBERS)}", threading.Event(), []
    with closing(Encoder(url, picture().shape[1::-1], fps, codec)) as encoder:
        encoder._stream.codec_context.options["g"] = str(round(gap_s * fps))
        thread = threading.Thread(
            target=stream_pictures, args=(encoder, lambda: sent.append(1) or picture(), fps, stop)
        )
        thread.start()
        try:
            wait_until(lambda: len(sent) > 1)
            yield url
        finally:
            stop.set()
            thread.join()


class Ptz:
    """`answers` replaces the device's reply to an operation, given the one that it would have sent."""

    def __init__(self, river, stream_url="rtsp://127.0.0.1:1/none", firmware=None, **answers):
        ago_s = [60.0]
        self.head, self.operations, self._answers = Head(lambda: now() - ago_s[0]), [], answers
        self.head.move(Position(0.0, BY_HAND["tilt_level"], 0.0))  # a move shows only where there is a bank to see
        ago_s[0] = 0.0
        self._lens = LocalLens(river, self.head, 480)
        self.device = OnvifDevice(self.head, stream_url, Firmware(**firmware or {}))
        self._stack = ExitStack()

    def picture(self):
        return self._lens.picture(now())

    def __call__(self, request):
        self.operations.append(operation := request.operation)
        return self._answers.get(operation, lambda reply: reply())(lambda: self.device(request))

    def __enter__(self):
        self.address = self._stack.enter_context(soap_server(self))
        return self

    def __exit__(self, *_):
        self._stack.close()


def udp_source():
    return f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"


def send(source, *lines):
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.bind(("127.0.0.1", 0))
        for line in lines:
            radio.sendto(f"{line}\r\n".encode("latin-1"), ("127.0.0.1", int(source.rpartition(":")[2])))
