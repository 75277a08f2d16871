"""What turns packets into pictures: FFmpeg on the CPU, and this machine's decoding hardware."""

import logging
from pathlib import Path
from typing import Protocol

import av
from av.codec.hwaccel import HWAccel

from riverlens.video import jetson

log = logging.getLogger(__name__)

type Packet = av.Packet[av.VideoStream]

_NVIDIA_DRIVER = Path("/dev/nvidiactl")
_IN_HARDWARE = ("h264", "hevc")


class Codec(Protocol):
    name: str

    @property
    def delay(self) -> int:
        """How many more packets it needs before it gives a picture."""

    def decode(self, packet: Packet, wanted_tick: int) -> list[av.VideoFrame]:
        """The pictures that are now ready, by rising `pts`. Those before the wanted one may be left out."""

    def drain(self) -> list[av.VideoFrame]:
        """The pictures that it still holds. Only `restart` may follow."""

    def restart(self) -> None:
        """A keyframe comes next."""


class Ffmpeg:
    def __init__(self, context: av.VideoCodecContext, name: str = "software") -> None:
        self._context, self.name = context, name
        # Threads would each hold a frame back, and cost more CPU time than one.
        context.thread_count = 1

    @property
    def delay(self) -> int:
        return self._context.reorder_depth

    def decode(self, packet: "Packet | None", wanted_tick: int | None = None) -> list[av.VideoFrame]:
        early = packet is not None and wanted_tick is not None and (packet.pts or 0) < wanted_tick
        self._context.skip_frame = "NONREF" if early else "DEFAULT"
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError:  # a damaged packet costs only the frames that need it
            return []
        for picture in pictures if self._context.is_hwaccel else ():  # PyAV 17 leaves these on the GPU
            picture.color_range, picture.colorspace = self._context.color_range, self._context.colorspace
        return pictures

    def drain(self) -> list[av.VideoFrame]:
        return self.decode(None)

    def restart(self) -> None:
        self._context.flush_buffers()


def hardware_for(stream: av.VideoStream) -> Codec | None:
    if stream.codec_context.name not in _IN_HARDWARE:
        return None
    try:
        if jetson.RELEASE_FILE.exists():
            return None if stream.codec_context.has_b_frames else jetson.Gstreamer(stream.codec_context)
        return _nvdec(stream.codec_context) if _NVIDIA_DRIVER.exists() else None
    except Exception as error:  # drivers' errors share no base class
        log.warning("This machine's video decoder cannot be used (%s), so video is decoded in software.", error)
        return None


def _nvdec(source: av.VideoCodecContext) -> Codec:
    context = av.CodecContext.create(source.name, "r", HWAccel("cuda", allow_software_fallback=False))
    assert isinstance(context, av.VideoCodecContext)
    context.extradata, context.reorder_depth = source.extradata, source.reorder_depth
    return Ffmpeg(context, "nvdec")
