"""Decodes the one picture that is asked for, and of the others only those that it is predicted from."""

import logging
import threading
from collections.abc import Iterable, Iterator

import av
import cv2
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from riverlens.core.boxes import Image
from riverlens.video.codecs import Codec, Ffmpeg, Packet, hardware_for
from riverlens.video.orientation import UPRIGHT, Orientation

log = logging.getLogger(__name__)

type Group = list[Packet]
"""A keyframe's packet and those that depend on it, in the order of decoding. It grows as they arrive."""

_SAME_LEVELS = 8.0
"""Of 255, on average. Two decoders give the same picture, but may turn it into BGR differently."""
_FAILURES_BORNE = 3
"""In a row: pictures that software could decode and the hardware could not."""
_LOST_BORNE = 2
"""In a row. Then the rest of the group is taken as lost too, since each try decodes it again from its keyframe."""


class _Playhead:
    """A codec, and how far it has got."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._group: Group = []
        self._fed, self._asked, self._lost, self._drained = 0, 0, 0, False
        self._ahead: dict[int | None, av.VideoFrame] = {}

    def picture(self, group: Group, tick: int) -> av.VideoFrame | None:
        ended_early = self._drained and self._fed < len(group) and tick not in self._ahead
        if group is not self._group or tick < self._asked or (ended_early and self._lost < _LOST_BORNE):
            self.codec.restart()
            self._lost = self._lost if group is self._group else 0
            self._group, self._fed, self._drained, self._ahead = group, 0, False, {}
        self._asked, passed = tick, False
        while not (tick in self._ahead or self._drained or passed):
            if self._fed < len(group):
                pictures = self.codec.decode(group[self._fed], tick)
                self._fed += 1
            else:
                pictures, self._drained = self.codec.drain(), True
            known = [*self._ahead.values(), *pictures]
            self._ahead = {picture.pts: picture for picture in known if picture.pts is not None and picture.pts >= tick}
            passed = any(picture.pts in self._ahead for picture in pictures)
        self._lost = 0 if tick in self._ahead else self._lost + 1
        return self._ahead.get(tick)


class Decoder:
    """In hardware if there is any that gives what software gives. Any thread may ask it."""

    def __init__(self, stream: av.VideoStream, orientation: Orientation = UPRIGHT) -> None:
        self._orientation = orientation
        self._ffmpeg, hardware = Ffmpeg(stream.codec_context), hardware_for(stream)
        self._software: _Playhead | None = _Playhead(self._ffmpeg)
        self._hardware = _Playhead(hardware) if hardware else None
        self._checked, self._failures = False, 0
        self._lock, self._converter = threading.RLock(), VideoReformatter()

    @property
    def name(self) -> str:
        return self._hardware.codec.name if self._hardware else self._ffmpeg.name

    @property
    def delay(self) -> int:
        """How many more packets must have arrived before a picture is asked for."""
        return max(self._ffmpeg.delay, hardware.codec.delay if (hardware := self._hardware) else 0)

    def picture(self, group: Group, tick: int) -> av.VideoFrame | None:
        with self._lock:
            picture = self._hardware.picture(group, tick) if self._hardware else None
            if picture and self._checked:
                self._failures = 0
                return picture
            reference = self._software.picture(group, tick) if self._software else None
            if reference and self._hardware:
                self._judge_hardware(picture, reference)
            return reference

    def stands_alone(self, keyframe: Packet) -> bool:
        """Some encoders refresh a strip at a time, and mark as a keyframe where that begins."""
        with self._lock:
            self._software = _Playhead(self._ffmpeg)
            picture = self._software.picture([keyframe], keyframe.pts or 0)
            return picture is not None and picture.pict_type == PictureType.I

    def every_picture(self, packets: Iterable[Packet]) -> Iterator[av.VideoFrame]:
        """In software. From then on `picture` gives none."""
        with self._lock:
            self._software = self._hardware = None
            self._ffmpeg.restart()
        for packet in packets:
            yield from self._ffmpeg.decode(packet)
        yield from self._ffmpeg.drain()

    def pixels(self, picture: av.VideoFrame) -> Image:
        with self._lock:
            image = self._converter.reformat(picture, format="bgr24", threads=1).to_ndarray()
        return self._orientation.transform_image(image)

    def _judge_hardware(self, picture: av.VideoFrame | None, reference: av.VideoFrame) -> None:
        if picture and (picture.width, picture.height) == (reference.width, reference.height):
            self._checked = float(cv2.absdiff(self.pixels(picture), self.pixels(reference)).mean()) < _SAME_LEVELS
        self._failures = 0 if picture and self._checked else self._failures + 1
        if not self._failures:
            log.info("Video is decoded in hardware, by %s.", self.name)
        if self._failures >= _FAILURES_BORNE:
            log.warning("The %s decoder fails on this video, so it is decoded in software.", self.name)
            self._hardware = None
