"""Lines to whole, checked AIS messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyais.util import checksum

SENTENCE = re.compile(
    r"[!$](..VD([MO]),([1-9]),([1-9]),(\d?),(\w?),([0-W`-w]*),[\d,]{0,4})\*([0-9A-Fa-f]{2})", re.ASCII
)
_FRAGMENT_WAIT_S = 5.0
_FRAGMENT_WAIT_SENTENCES = 20
"""Parts are sent back to back. Waiting longer risks joining the halves of two ships' messages."""


@dataclass
class Tally:
    """What became of the input."""

    reports: int = 0
    corrupt: int = 0
    incomplete: int = 0
    repeated: int = 0
    not_ships: int = 0

    def __str__(self) -> str:
        return (
            f"{self.reports} reports; left out: {self.corrupt} corrupt, {self.incomplete} incomplete, "
            f"{self.repeated} heard twice, {self.not_ships} not a ship's report"
        )


class Message(NamedTuple):
    time: float | None
    payload: bytes
    own: bool
    """Sent by the receiving station itself."""


class _Begun(NamedTuple):
    time: float | None
    sentence: int
    parts: list[str]


class SentenceReader:
    """Reads one source, since fragments from two sources must not be joined."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._begun: dict[tuple[str, str, str, str], _Begun] = {}
        self._sentences = 0

    def read(self, line: str, time: float | None = None) -> Iterator[Message]:
        """The messages that this line completes."""
        return self.assemble_messages(self.find_sentences(line), time)

    def find_sentences(self, line: str) -> list[re.Match[str]]:
        """Return a match for each AIS sentence in `line`. A malformed sentence is counted as corrupt."""
        if line.startswith("#"):
            return []
        matches = list(SENTENCE.finditer(line))
        self._tally.corrupt += not matches and ("VDM" in line or "VDO" in line)
        return matches

    def assemble_messages(self, matches: Iterable[re.Match[str]], time: float | None) -> Iterator[Message]:
        """Yield the messages that the sentences in `matches`, received at `time`, complete."""
        for match in matches:
            body, kind, count, number, sequence, channel, payload, expected = match.groups()
            self._sentences += 1
            if checksum(body.encode("latin-1", "replace")) != int(expected, 16):
                self._tally.corrupt += 1
            elif count == "1":
                yield Message(time, payload.encode(), kind == "O")
            elif whole := self._join((kind, count, sequence, channel), int(number), payload, time):
                yield Message(whole.time or time, "".join(whole.parts).encode(), kind == "O")

    def _join(self, key: tuple[str, str, str, str], number: int, payload: str, time: float | None) -> _Begun | None:
        begun = self._begun.pop(key, None)
        if number == 1:
            self._tally.incomplete += begun is not None
            self._begun[key] = _Begun(time, self._sentences, [payload])
        elif (
            begun is None
            or len(begun.parts) != number - 1
            or self._sentences - begun.sentence > _FRAGMENT_WAIT_SENTENCES
            or (time is not None and begun.time is not None and abs(time - begun.time) > _FRAGMENT_WAIT_S)
        ):
            self._tally.incomplete += 1
        else:
            begun.parts.append(payload)
            if number == int(key[1]):
                return begun
            self._begun[key] = begun
        return None
