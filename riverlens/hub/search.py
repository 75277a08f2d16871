"""Search in the fleet's gallery. As at a station, sign bits give a shortlist and whole vectors rank it."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from riverlens.core.boxes import Array
from riverlens.hub.database import Connection
from riverlens.identity.gallery import ranked

_SHIPS = 30
"""The shortlist is of ships, so that a ferry's thousands of pictures cannot crowd out its rivals."""
_PICTURES, _OF_EACH_SHIP = 150, 4
"""Of those ships' pictures, those with the nearest signs are compared whole: so many in all, and of each at least."""
_EVERYWHERE = 2**30

_SEARCHED = "model = %(model)s AND started < %(before)s AND station <> %(station)s"
_NEAREST_FIRST = "distance, started, station, passage, number"
_NEAREST_SHIPS = f"""
SELECT ship, min(signs::"bit" <~> %(signs)s::"bit") AS distance FROM gallery WHERE {_SEARCHED} AND ship <> %(ship)s
GROUP BY ship ORDER BY distance, ship LIMIT %(most)s
"""
_THEIR_PICTURES = f"""
SELECT ship, station, passage, number, started, ARRAY[{{cosines}}]
FROM (
    SELECT *, row_number() OVER (ORDER BY {_NEAREST_FIRST}) AS in_all,
        row_number() OVER (PARTITION BY ship ORDER BY {_NEAREST_FIRST}) AS in_ship
    FROM (
        SELECT ship, station, passage, number, started, signs::"bit" <~> %(signs)s::"bit" AS distance
        FROM gallery WHERE {_SEARCHED} AND ship = ANY(%(ships)s::text[])
    ) theirs
) nearest CROSS JOIN LATERAL (
    SELECT subvector(vector, 1, %(width)s) AS vector FROM vectors
    WHERE (station, passage, number) = (nearest.station, nearest.passage, nearest.number) OFFSET 0
) whole
WHERE (in_all <= {_PICTURES} OR in_ship <= {_OF_EACH_SHIP}) AND vector_dims(vector) = %(width)s
"""
"""`subvector` fetches each stored vector once, where every cosine would fetch it again."""
_BY_THE_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off"
"""It has the signs in the order of ships. Reading it takes half as long as the table, which the planner prefers."""


class Scope(NamedTuple):
    """Which of the gallery's pictures are searched."""

    before: float = math.inf
    without_station: str = ""
    without_ship: str = ""


class Picture(NamedTuple):
    ship: str
    station: str
    passage: str
    number: int
    started: float
    cosines: list[float]
    """With each of the vectors."""


class Found(NamedTuple):
    ship: str
    likeness: float
    station: str
    passage: str
    started: float
    """These three are of its most alike picture."""


class Shortlist(NamedTuple):
    pictures: list[Picture]
    ships: list[str]
    signs: str
    reach: int
    """A new picture of another ship changes nothing if its signs differ from `signs` in more bits than this."""

    def compute_peak_likeness(self, ships: Container[str]) -> float | None:
        """Return the highest cosine of any one vector with an image of `ships`, or None if they have no image."""
        peaks = [round(max(picture.cosines), 3) for picture in self.pictures if picture.ship in ships]
        return max(peaks, default=None)

    def ranked(self) -> list[Found]:
        """Best first."""
        order = sorted(self.pictures, key=lambda picture: (sum(picture.cosines), picture))
        best = {picture.ship: picture for picture in order}
        matches = ranked((picture.ship, np.array(picture.cosines)) for picture in order)
        return [
            Found(ship, likeness, best[ship].station, best[ship].passage, best[ship].started)
            for ship, likeness in matches
        ]


_ALL = Scope()


def model_key(model: str, vectors: Sequence[Array]) -> str:
    """Vectors are compared only within one."""
    return f"{model}/{len(vectors[0])}"


def vectors_of(connection: Connection, station: str, passage: str) -> list[Array]:
    query = "SELECT halfvec_send(vector) FROM vectors WHERE station = %s AND passage = %s ORDER BY number"
    rows = connection.execute(query, (station, passage), binary=True)
    return [np.frombuffer(sent, ">f2", offset=4).astype(np.float32) for (sent,) in rows]


def ships_like(connection: Connection, model: str, vectors: Sequence[Array], count: int) -> list[Found]:
    """Best first. `model` is an embedder's id."""
    return shortlist(connection, model_key(model, vectors), vectors, ships=max(_SHIPS, 2 * count)).ranked()[:count]


def shortlist(
    connection: Connection, model: str, vectors: Sequence[Array], scope: Scope = _ALL, ships: int = _SHIPS
) -> Shortlist:
    """`model` is a `model_key`. Every picture's signs are read, so the answer depends on nothing but the gallery."""
    signs = "".join(np.where(np.mean(vectors, 0) > 0, "1", "0"))
    given = {"model": model, "before": scope.before, "station": scope.without_station, "signs": signs}
    given |= {f"vector{number}": vector for number, vector in enumerate(vectors)} | {"width": len(signs)}
    cosines = ", ".join(f"-(vector <#> %(vector{number})s::halfvec)" for number in range(len(vectors)))
    with connection.transaction():
        connection.execute(_BY_THE_INDEX)
        nearest = connection.execute(_NEAREST_SHIPS, given | {"ship": scope.without_ship, "most": ships}).fetchall()
        listed = [ship for ship, _ in nearest]
        rows = connection.execute(_THEIR_PICTURES.format(cosines=cosines), given | {"ships": listed}).fetchall()
    reach = int(nearest[-1][1]) if len(nearest) == ships else _EVERYWHERE
    return Shortlist(list(map(Picture._make, rows)), listed, signs, reach)
