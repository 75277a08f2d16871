"""Search among the pictures of known hulls: sign bits in memory give a shortlist, and whole vectors rank it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, KeysView, Sequence
from typing import NamedTuple

import faiss
import numpy as np

from riverlens.core.boxes import Array
from riverlens.core.vectors import PICTURES_PER_VESSEL, Filed, signs

type Fetch = Callable[[Sequence[str]], Array]
"""The vectors of these images, in order: images × width."""

_SHORTLIST = 150
"""Pictures. The ten most alike are nearly always among this many with the nearest signs, even among sister ships."""
_SPARE_FINALISTS = 1
"""A vessel's pictures that missed the shortlist can still lift it past a close rival."""


class Match(NamedTuple):
    vessel: str
    likeness: float
    """Cosine similarity: equation 11 of the FGSR paper."""


class _Entry(NamedTuple):
    vessel: str
    image: str
    passage: str


def vessel_likeness(cosines: Array) -> float:
    """From a vessel's pictures × a passage's pictures: the best for each of the passage's, averaged."""
    return float(cosines.max(0).mean())


def ranked(cosines: Iterable[tuple[str, Array]]) -> list[Match]:
    """From each picture's vessel and its cosines with a passage's pictures. Best first."""
    by_vessel = defaultdict(list)
    for vessel, values in cosines:
        by_vessel[vessel].append(values)
    order = sorted((-vessel_likeness(np.array(values)), vessel) for vessel, values in by_vessel.items())
    return [Match(vessel, round(-negated, 3)) for negated, vessel in order]


class Gallery:
    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._entries: list[_Entry] = []
        self._signs = bytearray()
        """A row for each entry."""
        self._rows: dict[str, list[int]] = {}

    @property
    def vessels(self) -> KeysView[str]:
        return self._rows.keys()

    def put(self, vessel: str, pictures: Iterable[Filed]) -> None:
        """From now on the vessel is searched by these pictures alone, or by those of them that have a vector."""
        self.forget(vessel)
        for image, passage, bits in pictures:
            if bits is not None:
                self._rows.setdefault(vessel, []).append(len(self._entries))
                self._entries.append(_Entry(vessel, image, passage))
                self._signs += bits

    def forget(self, vessel: str) -> None:
        """The last rows move into the gaps."""
        for row in sorted(self._rows.pop(vessel, ()), reverse=True):
            size, last = len(self._signs) // len(self._entries), self._entries.pop()
            if row < len(self._entries):
                rows = self._rows[last.vessel]
                rows[rows.index(len(self._entries))] = row
                self._entries[row] = last
                self._signs[row * size : (row + 1) * size] = self._signs[-size:]
            del self._signs[-size:]

    def search(self, vectors: Sequence[Array], count: int, without: str | None = None) -> list[Match]:
        """The `count` vessels most like several pictures of one ship, best first. Each likeness is exact."""
        cosines = self._cosines(self._shortlist(vectors, count, without), vectors)
        finalists = [match.vessel for match in self._ranked(cosines)[: count + _SPARE_FINALISTS]]
        rows = [row for vessel in finalists for row in self._rows[vessel]]
        cosines |= self._cosines([row for row in rows if row not in cosines], vectors)
        return self._ranked({row: cosines[row] for row in rows})[:count]

    def likeness(self, vectors: Sequence[Array], vessel: str, without_passage: str | None = None) -> float | None:
        """As `search` gives it. None if the vessel has no picture, or only that passage's."""
        rows = [row for row in self._rows.get(vessel, ()) if self._entries[row].passage != without_passage]
        return self._ranked(self._cosines(rows, vectors))[0].likeness if rows else None

    def compute_peak_likeness(self, vectors: Sequence[Array], vessels: Iterable[str]) -> float | None:
        """Return the highest cosine of any of `vectors` with any image of `vessels`, or None if they have no image.

        No subset of `vectors` has a higher likeness to one of those vessels.
        """
        rows = [row for vessel in vessels for row in self._rows.get(vessel, ())]
        return round(float(np.max(list(self._cosines(rows, vectors).values()))), 3) if rows else None

    def images_like(self, vector: Array, count: int, vessel: str | None = None) -> list[str]:
        """The most alike pictures, best first: of one vessel, or of all."""
        rows = self._shortlist([vector], 1, None, count) if vessel is None else self._rows.get(vessel, [])
        cosines = self._cosines(rows, [vector])
        return [self._entries[row].image for row in sorted(rows, key=lambda row: -cosines[row][0])[:count]]

    def _shortlist(self, vectors: Sequence[Array], vessels: int, without: str | None, pictures: int = 0) -> list[int]:
        """For each vector, the rows with the nearest signs: enough to hold that many vessels and pictures."""
        if not self._entries or not len(vectors):
            return []
        left_out = set(self._rows[without]) if without in self._rows else set()
        length = max(_SHORTLIST, vessels * PICTURES_PER_VESSEL, pictures)
        _, nearest = faiss.knn_hamming(
            np.array([np.frombuffer(signs(vector), np.uint8) for vector in vectors]),
            np.frombuffer(self._signs, np.uint8).reshape(len(self._entries), -1),
            min(length + len(left_out), len(self._entries)),
        )
        return sorted(set(nearest.ravel().tolist()) - left_out)

    def _cosines(self, rows: Sequence[int], vectors: Sequence[Array]) -> dict[int, Array]:
        """By row, its cosine with each vector."""
        if not rows:
            return {}
        known = self._fetch([self._entries[row].image for row in rows]).astype(np.float32)
        return dict(zip(rows, known @ np.array(vectors, np.float32).T, strict=True))

    def _ranked(self, cosines: dict[int, Array]) -> list[Match]:
        return ranked((self._entries[row].vessel, values) for row, values in cosines.items())
