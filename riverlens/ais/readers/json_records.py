"""Extraction of flat records from the JSON structures of AIS services."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from riverlens.ais.readers.record_formats import FIELD_NAMES, normalize_name

_AISSTREAM_MESSAGE_TYPES = {
    "PositionReport": 1,
    "ShipStaticData": 5,
    "StandardClassBPositionReport": 18,
    "ExtendedClassBPositionReport": 19,
    "StaticDataReport": 24,
    "LongRangeAisBroadcastMessage": 27,
}
_OTHER_MESSAGE_TYPE = 63
"""AIS defines no message with this number."""
_TIME_NAMES = frozenset(FIELD_NAMES["time"].split())
_MMSI_NAMES = frozenset(FIELD_NAMES["mmsi"].split())


@lru_cache(maxsize=256)
def normalize_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(normalize_name, keys))


def find_records(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each object in `value` that may be a record, with normalized keys and scalar values.

    A nested object inherits its parent's time. The items of an array do not: a batch's time is not its messages'.
    """
    return _find_records(value, {})


def _find_records(value: Any, parent_times: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _find_records(item, {})
    elif isinstance(value, dict):
        fields = _flatten_known_structures(dict(zip(normalize_keys(tuple(value)), value.values(), strict=True)))
        record = {}
        children = []
        for name, item in fields.items():
            if isinstance(item, list) and item and isinstance(item[0], str):  # such as the sentences of a message
                record[name] = "\n".join(map(str, item))
            elif isinstance(item, list | dict):
                children.append(item)
            else:
                record[name] = item
        if parent_times and _TIME_NAMES.isdisjoint(record):
            record |= parent_times
        yield record
        for child in children:
            yield from _find_records(child, {name: record[name] for name in _TIME_NAMES & record.keys()})


def _flatten_known_structures(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(fields.get("message"), dict) and "mmsi" in _get_object(fields, "metadata"):
        return _flatten_aisstream_message(fields)
    if fields.get("type") == "Feature":
        return _flatten_geojson_feature(fields)
    return fields


def _get_object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the object under `name` with normalized keys, or an empty one."""
    value = fields.get(name)
    return dict(zip(normalize_keys(tuple(value)), value.values(), strict=True)) if isinstance(value, dict) else {}


def _flatten_aisstream_message(fields: dict[str, Any]) -> dict[str, Any]:
    """The position in `MetaData` is left out: it is the ship's last known one, which may be old."""
    type_name = next(iter(fields["message"]), "")
    metadata = _get_object(fields, "metadata")
    message = _get_object(fields["message"], type_name)
    message |= _get_object(message, "reporta") | _get_object(message, "reportb")
    return {
        **message,
        **_get_object(message, "dimension"),
        "mmsi": metadata["mmsi"],
        "timeutc": metadata.get("timeutc"),
        "msgtype": _AISSTREAM_MESSAGE_TYPES.get(type_name, _OTHER_MESSAGE_TYPE),
        "name": message.get("name") or metadata.get("shipname"),
        "shiptype": message.get("type", message.get("shiptype")),
    }


def _flatten_geojson_feature(fields: dict[str, Any]) -> dict[str, Any]:
    record = {name: fields[name] for name in _MMSI_NAMES & fields.keys()} | _get_object(fields, "properties")
    match fields.get("geometry"):
        case {"type": "Point", "coordinates": [longitude, latitude, *_]}:
            return {"longitude": longitude, "latitude": latitude} | record
    return record
