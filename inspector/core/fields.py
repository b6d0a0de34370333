"""Addresses of the values in a row, such as ("messages", 1, "content")."""

from collections.abc import Iterator, Mapping
from typing import Any

FieldPath = tuple[str | int, ...]


def value_at(data: Any, path: FieldPath) -> Any:
    for key in path:
        data = data[key]
    return data


def with_values(data: Any, edits: Mapping[FieldPath, Any]) -> Any:
    """A copy with the edits made. It shares what did not change."""
    if () in edits:
        return edits[()]
    nested: dict[Any, dict[FieldPath, Any]] = {}
    for path, value in edits.items():
        nested.setdefault(path[0], {})[path[1:]] = value
    copy: Any = dict(data) if isinstance(data, Mapping) else list(data)
    for key, inner in nested.items():
        copy[key] = inner[()] if () in inner else with_values(copy[key], inner)
    return copy


def strings(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    """Every text value, at any depth."""
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from strings(value, (*path, key))


def field_name(path: FieldPath) -> str:
    """field_name(("messages", 1, "content")) == "messages[1].content" """
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def kind_of(value: object) -> str:
    """A value's type, as a person who wrote JSON would name it."""
    names = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "missing or null"}
    return names.get(type(value), "a number")
