"""Reads the JSON and text files that users hand over, with errors that name the place."""

import json
from pathlib import Path
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.writing import spare


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    spare([path])
    try:
        with path.open("rb") as file:
            data = file.read(-1 if limit is None else limit + 1)
    except OSError as error:
        raise InspectorError(f"Cannot read {path}: {error.strerror}.") from error
    if limit is not None and len(data) > limit:
        raise InspectorError(f"{path.name} is larger than the limit of {limit / 1e6:g} MB.")
    return data


def read_text(path: Path) -> str:
    """Line ends become LF, as they do when transformers opens a template."""
    spare([path])
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InspectorError(f"{path.name} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except OSError as error:
        raise InspectorError(f"Cannot read {path}: {error.strerror}.") from error


def decode_text(data: bytes, what: str) -> str:
    """In any encoding that JSON allows, so that what PowerShell redirects into a file opens too."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InspectorError(f"{what} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def parse_json(data: str | bytes, what: str) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InspectorError(f"{what} is not valid JSON: {error.msg} ({place}).") from error
    except UnicodeDecodeError as error:
        raise InspectorError(f"{what} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise InspectorError(f"{what} is nested too deeply.") from error
    except ValueError as error:
        raise InspectorError(f"{what} is not valid JSON: {error}.") from error


def check_depth(value: object, limit: int, what: str, *, wrapping: int = 0) -> None:
    """The outer `wrapping` levels are ours, and do not count."""
    level = [value]
    for _ in range(limit + wrapping + 1):
        # By identity, so that a structure that contains itself cannot multiply.
        containers = {id(item): item for item in level if isinstance(item, (dict, list, tuple))}.values()
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise InspectorError(f"{what} is nested more than {limit} levels deep. Flatten it.")
