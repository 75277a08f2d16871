"""Prints docs/events.schema.json, from the models that make the messages."""

import json
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from riverlens.core import events

_EVENTS = events.PassageEvent, events.Correction, events.Retraction, events.CoverageEvent
_RETAINED = events.Ships, events.Health, events.Summary
_TIMES = ("time", "started", "ended", "midnight")
_AFTERWARDS = {"Correction": "passage.corrected", "Retraction": "passage.retracted"}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def events_schema() -> dict[str, Any]:
    """Fields that it does not list are allowed, so that a later version can add some."""
    models = [(model, "serialization") for model in (*_EVENTS, *_RETAINED)]
    kinds = models_json_schema(models, schema_generator=_Untitled)[1]["$defs"]  # type: ignore[arg-type]
    for kind in kinds.values():
        kind.pop("description", None)
        kind["required"] = list(kind["properties"])  # an unknown value is null, never left out
        for name, field in kind["properties"].items():
            field.pop("default", None)
            field |= {"format": "date-time"} if name in _TIMES else {}
    kinds["Retraction"]["required"].remove("ended")  # a store of an earlier format has some without
    kinds["Identity"]["required"].remove("origin")  # likewise
    kinds["Motion"]["required"].remove("speed_error_kn")  # likewise
    for name in "PassageEvent", "Correction", "Retraction":
        kinds[name]["required"].remove("length_error_m")  # likewise
    for title, name in _AFTERWARDS.items():
        kinds[title]["properties"]["event"] = {"const": name}
    others = [name for name in get_args(events.EventName) if name not in _AFTERWARDS.values()]
    kinds["PassageEvent"]["properties"]["event"] = {"enum": others}
    for model in _EVENTS:
        kinds[model.__name__]["properties"]["schema"] = {"const": model.model_fields["schema_version"].default}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A riverlens event",
        "description": "A message on `passages` or `coverage`. $defs also has Ships, Health and Summary.",
        "oneOf": [{"$ref": f"#/$defs/{model.__name__}"} for model in _EVENTS],
        "$defs": kinds,
    }


if __name__ == "__main__":
    print(json.dumps(events_schema(), indent=1))
