"""What an operator can ask for. docs/corrections.md describes each."""

import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from riverlens.core.events import Value

MOST_PASSAGES = 1000
"""In one request."""
UNREACHABLE_COPIES = (
    "what MQTT subscribers, Home Assistant and browsers have already received",
    "backups, until each is repeated",
    "recordings, AIS logs, exported CSV files and data sets, and models trained on them",
    "stores that were copied, or restored to another data directory",
    "what `replay --publish` has left on the broker",
    "the station's printed output and the system's log",
    "what other stations have sent to a hub",
    "freed blocks of the disk, and its snapshots",
)
"""Where a deleted vessel can remain."""


def _printable(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in text):
        raise ValueError("it must be one line of text, without control characters")
    return text


Id = Annotated[str, StringConstraints(min_length=1, max_length=64)]
Passages = Annotated[tuple[Id, ...], Field(min_length=1, max_length=MOST_PASSAGES)]
Mmsi = Annotated[int, Field(ge=1, le=999_999_999)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=60), AfterValidator(_printable)]


class _Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    note: Annotated[str, StringConstraints(max_length=200), AfterValidator(_printable)] = ""
    """Why. It is added to the `reason` of each event."""


class RenamePassages(_Request):
    """These passages were that ship: a known `vessel`, or the one with `mmsi`, or a new one called `name`.

    A `name` beside an `mmsi` names its vessel if that is new. A `label` alone changes only their type.
    """

    kind: Literal["rename_passages"] = "rename_passages"
    passages: Passages
    vessel: Id | None = None
    mmsi: Mmsi | None = None
    name: Name | None = None
    label: Name | None = None


class RenameVessel(_Request):
    """For all its passages, past and future. A field that is left out stays; one that is null is cleared."""

    kind: Literal["rename_vessel"] = "rename_vessel"
    vessel: Id
    mmsi: Mmsi | None = None
    name: Name | None = None
    label: Name | None = None


class MergeVessels(_Request):
    """The two are one hull. The id `into` lasts."""

    kind: Literal["merge_vessels"] = "merge_vessels"
    vessel: Id
    into: Id


class MergePassages(_Request):
    """The two are one ship's one stay in view. The id `into` lasts, unless only the other is still in view."""

    kind: Literal["merge_passages"] = "merge_passages"
    passage: Id
    into: Id


class Split(_Request):
    """These passages were another hull, which becomes a new vessel with no MMSI."""

    kind: Literal["split"] = "split"
    passages: Passages
    name: Name | None = None


class NotAShip(_Request):
    """These passages are retracted."""

    kind: Literal["not_a_ship"] = "not_a_ship"
    passages: Passages


class DeleteVessel(_Request):
    """Removes it and its pictures for good. Its passages still count, with no name."""

    kind: Literal["delete_vessel"] = "delete_vessel"
    vessel: Id


class Undo(_Request):
    kind: Literal["undo"] = "undo"
    correction: Annotated[int, Field(ge=1, lt=2**63)]


Request = Annotated[
    RenamePassages | RenameVessel | MergeVessels | MergePassages | Split | NotAShip | DeleteVessel | Undo,
    Field(discriminator="kind"),
]


class CorrectionRecord(Value):
    id: int
    time: str
    kind: str
    reason: str
    passages: int
    """How many it changed."""
    passage: str | None
    """One of them, to show afterwards."""
    vessel: str | None
    """The vessel that they now belong to, if any."""
    undone: str | None
    """When."""
    obstacle: str | None
    """Why it cannot be undone now; null if it can."""
    unreachable_copies: tuple[str, ...] = ()
    """For a deletion: the copies that the station cannot reach, which are the operator's to remove."""
