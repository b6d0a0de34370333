"""What a template sees: Ollama's Go types, which decide how a value is printed and written as JSON."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from gotpl import TemplateExecutionError
from gotpl.runtime.sync_vm import format_value

_JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_TYPESCRIPT = {"integer": "number", "array": "any[]", "object": "Record<string, any>"}
_TYPESCRIPT |= {name: name for name in ("string", "number", "boolean", "null")}


class Struct:
    def __init__(self, fields: dict[str, Any], in_json: dict[str, Any] | None = None) -> None:
        self.fields = fields
        self.in_json = fields if in_json is None else in_json

    def __gotemplate_lookup__(self, name: str) -> Any:
        if name not in self.fields:
            raise TemplateExecutionError(f"there is no field {name} here, only {', '.join(self.fields)}")
        return self.fields[name]

    def __str__(self) -> str:
        return "{" + " ".join("<nil>" if value is None else as_text(value) for value in self.fields.values()) + "}"


class ToolProperty(Struct):
    def __gotemplate_lookup__(self, name: str) -> Any:
        return typescript_type(self) if name == "ToTypeScriptType" else super().__gotemplate_lookup__(name)


class JsonMap(dict[str, Any]):
    """Printed as JSON."""


class JsonList(list[Any]):
    """Printed as JSON."""


class TypeNames(list[str]):
    """A single name is written without a list."""


class Nil(list[Any]):
    """A slice that was never set: empty, but `null` in JSON."""


class NilMap(JsonMap):
    """A map that was never set: printed as `{}`, but `null` in JSON."""


def as_text(value: Any) -> str:
    if isinstance(value, NilMap):
        return "{}"
    if isinstance(value, JsonMap | JsonList):
        return as_json(value)
    if isinstance(value, TypeNames) and len(value) <= 1:
        return "".join(value)
    return format_value(value)


def as_json(value: Any) -> str:
    """As Go's `json.Marshal`: a map's keys are sorted, there are no spaces, and HTML's characters are escaped."""
    if isinstance(value, Nil | NilMap) or (isinstance(value, JsonList) and not value):
        return "null"
    if isinstance(value, Struct | Mapping):
        pairs = value.in_json.items() if isinstance(value, Struct) else sorted(value.items())
        return "{" + ",".join(f"{as_json(key)}:{as_json(item)}" for key, item in pairs) + "}"
    if isinstance(value, TypeNames) and len(value) == 1:
        return as_json(value[0])
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    if isinstance(value, float):
        is_plain = value == 0 or 1e-6 <= abs(value) < 1e21
        return f"{Decimal(repr(value)).normalize():f}" if is_plain else repr(value).replace("e-0", "e-")
    return json.dumps(value, ensure_ascii=False, default=lambda missing: None).translate(_JSON_ESCAPES)


def typescript_type(value: Any) -> str:
    if not isinstance(value, ToolProperty):
        return "any"
    names = [_TYPESCRIPT.get(name, "any") for name in value.fields["Type"]]
    return " | ".join([*map(typescript_type, value.fields["AnyOf"])] or names) or "any"


def message(given: Mapping[str, Any]) -> Struct:
    return Struct(
        {
            "Role": given["role"],
            "Content": given["content"],
            "Thinking": given.get("thinking", ""),
            "Images": Nil(),
            "ToolCalls": [*map(_tool_call, given.get("tool_calls", ()))] or Nil(),
            "ToolName": given.get("tool_name", ""),
            "ToolCallID": given.get("tool_call_id", ""),
        }
    )


def _tool_call(given: Mapping[str, Any]) -> Struct:
    if not isinstance(given["function"]["arguments"], dict):
        raise ValueError("it reads a tool call's arguments only as an object")
    arguments = JsonMap(_decoded(given["function"]["arguments"]))
    function = Struct({"Index": 0, "Name": given["function"]["name"], "Arguments": arguments})
    return Struct({"ID": given.get("id", ""), "Function": function})


def tool(given: Any) -> Struct:
    declared = _get(given, "function", dict)
    schema = _get(declared, "parameters", dict)
    properties = _get(schema, "properties", dict)
    parameters = _tagged(
        Struct,
        {
            "Type": ("type", _get(schema, "type", str)),
            "Defs": ("$defs?", _decoded(schema.get("$defs"))),
            "Items": ("items?", _decoded(schema.get("items"))),
            "Required": ("required?", _get(schema, "required", list)),
            "Properties": (
                "properties",
                NilMap() if schema.get("properties") is None else JsonMap(_properties(properties)),
            ),
        },
    )
    function = {
        "Name": ("name", _get(declared, "name", str)),
        "Description": ("description", _get(declared, "description", str)),
        "Parameters": ("parameters", parameters),
    }
    return _tagged(
        Struct,
        {
            "Type": ("type", _get(given, "type", str)),
            "Items": ("items?", _decoded(given.get("items"))),
            "Function": ("function", _tagged(Struct, function)),
        },
    )


def _properties(given: Mapping[str, Any]) -> dict[str, Struct]:
    return {name: _property(schema) for name, schema in given.items()}


def _property(schema: Any) -> Struct:
    choices = [*map(_property, _get(schema, "anyOf", list))]
    names = [schema["type"]] if isinstance(schema.get("type"), str) else _get(schema, "type", list)
    # Only these nested properties keep their order.
    nested = None if schema.get("properties") is None else Struct({}, _properties(_get(schema, "properties", dict)))
    return _tagged(
        ToolProperty,
        {
            "AnyOf": ("anyOf?", choices),
            "Type": ("type?", TypeNames(names)),
            "Items": ("items?", _decoded(schema.get("items"))),
            "Description": ("description?", _get(schema, "description", str)),
            "Enum": ("enum?", _decoded(_get(schema, "enum", list))),
            "Properties": ("properties?", nested),
            "Required": ("required?", _get(schema, "required", list)),
        },
    )


def _tagged(kind: Callable[..., Struct], fields: Mapping[str, tuple[str, Any]]) -> Struct:
    """Each field has its name in JSON, where `?` means that it is left out when empty."""
    in_json = {
        tag.rstrip("?"): value for tag, value in fields.values() if tag[-1] != "?" or value not in (None, "", [])
    }
    return kind({name: value for name, (_, value) in fields.items()}, in_json)


def _get(given: Any, key: str, kind: type) -> Any:
    value = given.get(key) if isinstance(given, dict) else given
    if not isinstance(given, dict) or not isinstance(value, kind | None):
        raise ValueError(f"it cannot read {json.dumps(value)[:60]} in the schema of a tool")
    return kind() if value is None else value


def _decoded(value: Any) -> Any:
    """Go reads every number of an untyped JSON value as a float."""
    if isinstance(value, dict):
        return {key: _decoded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_decoded, value)]
    return float(value) if type(value) is int else value
