"""Refuses a filter value that nothing can match, since an empty answer would read as "no such passages"."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from riverlens.core.errors import RiverlensError
from riverlens.core.events import AisState, Direction, Flag
from riverlens.core.site import Site
from riverlens.core.views import Choices, Query

if TYPE_CHECKING:
    from riverlens.store.archive import Snapshot

DEFAULT_CHOICES = Choices(
    labels=("cargo", "tanker", "passenger", "tug", "other", "unknown"), directions=get_args(Direction)
)
"""The bundled classifier's types and the directions of motion. They are valid before the log has them."""


def get_site_choices(site: Site, classifier_labels: Iterable[str]) -> Choices:
    """Return the filter values that `site` can produce, whether or not its log has them yet."""
    line_directions = (name for line in site.lines for name in (line.left_to_right, line.right_to_left))
    return Choices(
        labels=(*DEFAULT_CHOICES.labels, *classifier_labels),
        directions=(*DEFAULT_CHOICES.directions, *line_directions),
        stations=(site.station.id,),
    )


def validate_filters(query: Query, configured: Choices, snapshot: "Snapshot | None") -> Query:
    """Return `query` with a merged vessel's present id. No `snapshot` is no log.

    Raises `RiverlensError` for a value that is neither in `configured` nor in the log.
    """
    if query.since is not None and query.until is not None and query.since > query.until:
        raise RiverlensError("The period ends before it begins. Give a `since` that is before `until`.")
    for name, value, valid_values in ("flag", query.flag, get_args(Flag)), ("ais", query.ais, get_args(AisState)):
        if value is not None and value not in valid_values:
            raise _build_error(name, value, valid_values)
    for name, field, choices_field in (
        ("type", "label", "labels"),
        ("direction", "direction", "directions"),
        ("station", "station", "stations"),
    ):
        value = getattr(query, field)
        valid_values = getattr(configured, choices_field)
        if value is not None and value not in valid_values and not _is_in_log(snapshot, {field: value}):
            valid_values += getattr(snapshot.choices(), choices_field) if snapshot else ()
            if value not in valid_values:
                raise _build_error(name, value, valid_values)
    if query.vessel is None or _is_in_log(snapshot, {"vessel": query.vessel}):
        return query
    if snapshot and (vessel_id := snapshot.resolve_vessel_id(query.vessel)):
        return replace(query, vessel=vessel_id)
    raise RiverlensError(
        f"No passage has the vessel id {query.vessel!r}. Use a passage's `identity.vessel`, or filter by name or "
        "MMSI. The vessel may have been deleted."
    )


def _is_in_log(snapshot: "Snapshot | None", filters: dict[str, Any]) -> bool:
    return snapshot is not None and any(
        snapshot.rows(Query(retracted=retracted, **filters), True, None, 1) for retracted in (False, True)
    )


def _build_error(name: str, value: str, valid_values: Iterable[str]) -> RiverlensError:
    listed_values = ", ".join(dict.fromkeys(valid_values)) or "none yet"
    return RiverlensError(f"{value!r} is not a valid value of the filter `{name}`. Valid values: {listed_values}.")
