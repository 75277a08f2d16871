"""Outlier rejection for AIS static data: a value replaces a known one only when a later message repeats it."""

from collections import OrderedDict
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from riverlens.core.reports import MAX_HULL_LENGTH_M, Particulars

_CORRUPTION_CHARACTERS = frozenset("?#@\\^$%;")
"""Bit errors produce these from AIS's 6-bit alphabet, and operators hardly ever enter them."""
_MAX_BEAM_M = 70.0
"""The widest cargo ship that has been built."""
_MAX_COPY_DELAY_S = 60.0
"""Within this time, an equal message from another source is a copy of the same transmission."""
_MAX_SHIP_COUNT = 6000


class _PendingValue(NamedTuple):
    value: Any
    time: float
    source: str


def is_plausible(static_data: Particulars) -> bool:
    """Return whether the name and dimensions in `static_data` can be those of a ship."""
    return (
        _CORRUPTION_CHARACTERS.isdisjoint(static_data.name or "")
        and (static_data.length_m or 0.0) <= MAX_HULL_LENGTH_M
        and (static_data.beam_m or 0.0) <= _MAX_BEAM_M
    )


class StaticDataFilter:
    """Pending values outlast a ship's visit, since many ships are heard to send static data only once per visit."""

    def __init__(self) -> None:
        self._pending: OrderedDict[int, dict[str, _PendingValue]] = OrderedDict()

    def merge_message(
        self, mmsi: int, known: Particulars, message: Particulars, time: float, source: str
    ) -> Particulars:
        """Return `known` with the values of `message` that are accepted.

        A plausible message that contradicts nothing is accepted whole. Of any other, each value is accepted only if the
        previous message with that field had the same value.
        """
        values = {field: value for field, value in asdict(message).items() if value is not None}
        changes = {field: value for field, value in values.items() if value != getattr(known, field)}
        is_suspect = not is_plausible(message) or any(getattr(known, field) is not None for field in changes)
        previous = self._pending.pop(mmsi, {})
        pending = {field: item for field, item in previous.items() if field not in values}
        accepted = {}
        for field, value in changes.items():
            first = previous.get(field)
            if not is_suspect:
                accepted[field] = value
            elif first is None or first.value != value:
                pending[field] = _PendingValue(value, time, source)
            elif first.source == source or abs(time - first.time) >= _MAX_COPY_DELAY_S:
                accepted[field] = value
            else:
                pending[field] = first
        if pending:
            self._pending[mmsi] = pending
        if len(self._pending) > _MAX_SHIP_COUNT:
            self._pending.popitem(last=False)
        return replace(known, **accepted)
