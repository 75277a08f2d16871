"""A stream's frames, left as packets until someone looks at one."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import av

from riverlens.core.boxes import Image
from riverlens.core.errors import RiverlensError
from riverlens.video.codecs import Packet
from riverlens.video.decoder import Decoder, Group
from riverlens.video.frames import Frame
from riverlens.video.orientation import UPRIGHT, Orientation

type Stamp = Callable[[float | None], float]
"""From a frame's time in the stream, if it has one, to when it was taken."""

_LONGEST_GROUP = 1500
"""Packets that are kept while no keyframe comes: a minute's."""
_KEYFRAMES_TRIED = 2
"""A file's first keyframe stands alone even if no other does."""
_UNTIMED = -(2**60)


class _Place(NamedTuple):
    tick: int
    """Its timestamp, but for steps back. No two are the same."""
    time_s: float
    group: Group
    is_keyframe: bool


class _CodedFrame(Frame):
    def __init__(self, time: float, decoder: Decoder, place: _Place) -> None:
        super().__init__(time, standalone=place.is_keyframe)
        self._decoder, self._place = decoder, place
        self._picture: av.VideoFrame | None = None

    @property
    def decoder(self) -> str:
        return self._decoder.name

    def decode(self) -> bool:
        self._picture = self._picture or self._decoder.picture(self._place.group, self._place.tick)
        return self._picture is not None

    @cached_property
    def image(self) -> Image:
        if not (self.decode() and self._picture):
            raise RiverlensError("A frame of the video is damaged. Try again.")
        return self._decoder.pixels(self._picture)


def _replace_timestamps(packets: Iterable[Packet], timestamps: Iterator[int]) -> Generator[Packet, None, None]:
    for packet in packets:
        timestamp = next(timestamps, packet.pts)
        if packet.pts is not None:
            packet.pts = timestamp
        yield packet


class CodedVideo:
    """A container's first video stream."""

    def __init__(
        self,
        container: av.container.InputContainer,
        wanted: Callable[[], bool] = lambda: True,
        orientation: Orientation = UPRIGHT,
        timestamps: Iterable[int] | None = None,
    ) -> None:
        """`wanted` is asked at each packet, and may end the stream. `timestamps` has a replacement for each packet."""
        stream = container.streams.video[0]
        self.decoder, self._tick_s = Decoder(stream, orientation), float(stream.time_base or 0)
        self._packets = (item for item in itertools.takewhile(lambda _: wanted(), container.demux(stream)) if item.size)
        if timestamps is not None:
            self._packets = _replace_timestamps(self._packets, iter(timestamps))

    def frames(self, stamp: Stamp, timed: bool = True) -> Iterator[Frame]:
        """In the order of showing, which packets must be `timed` to tell.

        Where that fails, or keyframes cannot be relied on, every frame is decoded as it comes.
        """
        begun, shown_tick = (yield from self._coded(stamp)) if timed else ([], _UNTIMED)
        for picture in self.decoder.every_picture(itertools.chain(begun, self._packets)) if begun is not None else ():
            if picture.pts is None or picture.pts > shown_tick:
                shown_tick, time_s = _UNTIMED, None if picture.pts is None else picture.pts * self._tick_s
                yield Frame(stamp(time_s), partial(self.decoder.pixels, picture))

    def _coded(self, stamp: Stamp) -> Generator[Frame, None, tuple[Group | None, int]]:
        """If it gives up, it returns the packets to decode first, and the tick of the last frame that it gave."""
        earlier, group, waiting = list[Packet](), list[Packet](), dict[int, _Place]()
        shown_tick, latest_tick, shift, keyframes = _UNTIMED, _UNTIMED, 0, 0
        for packet in self._packets:
            pts = packet.pts
            if pts is not None and pts + shift <= shown_tick:
                shift = latest_tick + 1 - pts
            tick = packet.pts = _UNTIMED if pts is None else pts + shift
            latest_tick, keyframes = max(latest_tick, tick), keyframes + packet.is_keyframe
            suspect = packet.is_keyframe and keyframes <= _KEYFRAMES_TRIED and not packet.is_discard
            if (suspect and not self.decoder.stands_alone(packet)) or len(group) >= _LONGEST_GROUP:
                return [*group, packet], shown_tick
            if packet.is_keyframe:
                earlier, group = group, []
            group.append(packet)
            # A frame that is shown before its keyframe also needs the group before that.
            leads = pts is not None and tick < (group[0].pts or 0)
            if leads and earlier:
                earlier += [item for item in group if item not in earlier]
            if pts is not None and keyframes and not packet.is_discard and (earlier or not leads):
                waiting[tick] = _Place(tick, pts * self._tick_s, earlier if leads else group, packet.is_keyframe)
            while len(waiting) > self.decoder.delay:
                place = waiting.pop(shown_tick := min(waiting))
                yield _CodedFrame(stamp(place.time_s), self.decoder, place)
        yield from (_CodedFrame(stamp(place.time_s), self.decoder, place) for place in sorted(waiting.values()))
        return None if keyframes else group, shown_tick
