"""Known findings that do not fail an audit, each named by its rule and its row's content."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, parse_json, read_bytes
from inspector.dataset.records import Record

VERSION = 1


class Entry(NamedTuple):
    rule: str
    fingerprint: str


def fingerprint(record: Record) -> str:
    """The same in any order of rows or keys, and in any format. Stored baselines hold these, so it may never change."""
    content = record.text
    if record.problem:
        # Its text is not kept, and the evidence names its line.
        content = f"unread {record.span[1] - record.span[0] if record.span else 0}"
    else:
        with suppress(ValueError, RecursionError):
            content = json.dumps(json.loads(content, object_hook=_without_nulls), sort_keys=True)
    return hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()[:16]


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Parquet fills absent keys with them."""
    return {key: value for key, value in fields.items() if value is not None}


def read_baseline(path: Path) -> frozenset[Entry]:
    if not path.exists():
        raise InspectorError(f"There is no baseline {path}. Write it with --update-baseline.")
    match parse_json(decode_text(read_bytes(path), path.name), f"The baseline {path.name}"):
        case {"baseline": int(version)} if version > VERSION:
            raise InspectorError(f"{path.name} has version {version}, which is newer than this inspector. Update it.")
        case {"baseline": 1, "accepted": dict(accepted)} if all(isinstance(rows, list) for rows in accepted.values()):
            return frozenset(Entry(rule, str(row)) for rule, rows in accepted.items() for row in rows)
    raise InspectorError(f"{path.name} is not a baseline. Choose another name, and write one with --update-baseline.")


def baseline_text(entries: Iterable[Entry]) -> str:
    """One line for each entry, in a fixed order."""
    accepted: dict[str, list[str]] = {}
    for rule, row in sorted(entries):
        accepted.setdefault(rule, []).append(row)
    return json.dumps({"baseline": VERSION, "accepted": accepted}, indent=2) + "\n"
