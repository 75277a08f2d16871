"""Lists the names of the public interface, one string each, so that a set difference shows what was removed."""

import re

from tests.in_process import run_command

_OPTION_LINE = re.compile(r"^  (--[\w-]+)(?: <([\w-]+(?:\|[\w-]+)+)>)?", re.MULTILINE)
_COMMAND_LINE = re.compile(r"^  ([a-z][\w-]*)  ", re.MULTILINE)


def list_command_names(*command):
    """Yield each command, each of its options and each value of an enumerated option, from `--help`."""
    options_text, _, commands_text = run_command(*command, "--help").partition("\nCommands:\n")
    for option, values in _OPTION_LINE.findall(options_text):
        yield " ".join(("command", *command, option))
        yield from (" ".join(("command", *command, option, value)) for value in values.split("|") if value)
    for subcommand in _COMMAND_LINE.findall(commands_text):
        yield from list_command_names(*command, subcommand)


def list_schema_names(schema, document, prefix, expand_events=True):
    """Yield each property path and enumerated value of a JSON Schema. `document` resolves `$ref`."""
    if reference := schema.get("$ref"):
        schema = document
        for key in reference.split("/")[1:]:
            schema = schema[key]
    properties = schema.get("properties", {})
    if "schema" in properties and not expand_events:
        return
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{prefix}={value}"
    for name, child in properties.items():
        yield f"{prefix}.{name}"
        yield from list_schema_names(child, document, f"{prefix}.{name}", expand_events)
    children = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]
    for child in [*children, schema.get("additionalProperties"), schema.get("propertyNames")]:
        if isinstance(child, dict):
            yield from list_schema_names(child, document, prefix, expand_events)


def list_event_names(document):
    for name in document["$defs"]:
        yield f"event {name}"
        yield from list_schema_names({"$ref": f"#/$defs/{name}"}, document, f"event {name}")


def list_route_names(openapi, role):
    """Yield each route with its operation id, parameters and body fields. Events are left to `list_event_names`."""
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            route = f"{role} {method.upper()} {path}"
            yield f"{route} id={operation['operationId']}"
            for parameter in operation.get("parameters", ()):
                yield f"{route} ?{parameter['name']}"
                yield from list_schema_names(parameter["schema"], openapi, f"{route} ?{parameter['name']}")
            bodies = {"request": operation.get("requestBody", {}), "response": operation["responses"].get("200", {})}
            for direction, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from list_schema_names(schema, openapi, f"{route} {direction}", expand_events=False)


def list_metric_names(exposition):
    for name, labels in re.findall(r"^(riverlens_\w+)(\{.*\})?", exposition, re.MULTILINE):
        yield f"metric {name}"
        yield from (f"metric {name} {label}" for label in re.findall(r'(\w+)="', labels))
