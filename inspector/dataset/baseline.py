"""Known findings that do not fail an audit, each named by its rule and its row's content."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, parse_json, read_bytes
from inspector.dataset.records import Record

if TYPE_CHECKING:
    from inspector.dataset.sources import Data

VERSION = 2
_NO_FILE = "(no file)"
"""For rows from memory or the Hub, and for all of version 1. Nothing tells whose these entries are."""
Entries = frozenset[tuple[str, str]]
"""Each is a rule and a fingerprint."""


class RowFault(NamedTuple):
    rule: str
    fingerprint: str
    in_version_1: str
    shard: str | None

    @property
    def entries(self) -> Entries:
        return frozenset({(self.rule, self.fingerprint), (self.rule, self.in_version_1)})


def row_fault(rule: str, record: Record) -> RowFault:
    own, length = fingerprint(record), record.span[1] - record.span[0] if record.span else 0
    return RowFault(rule, own, _digest(f"unread {length}") if record.problem else own, record.file)


def fingerprint(record: Record) -> str:
    """The same in any order of rows or keys, and in any format. Stored baselines hold these, so it may never change."""
    if record.problem:
        return _digest(f"broken {record.checksum or record.line}")
    with suppress(ValueError, RecursionError):
        return _digest(json.dumps(json.loads(record.text, object_hook=_without_nulls), sort_keys=True))
    return _digest(record.text)


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()[:16]


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Parquet fills absent keys with them."""
    return {key: value for key, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Baseline:
    """An entry holds for its row in any file. It stands under a file only so that an update knows what to forget."""

    folder: Path
    by_file: Mapping[str, Entries]

    def accepts(self, fault: RowFault) -> bool:
        return not self._all.isdisjoint(fault.entries)

    def unused(self, faults: Collection[RowFault], data: "Data") -> int:
        """How many entries an update would remove."""
        own = {entry for file in self._files(data).values() for entry in self.by_file.get(file, ())}
        return len(own.difference(*(fault.entries for fault in faults)))

    def updated_text(self, faults: Collection[RowFault], data: "Data") -> str:
        """One line for each entry, in a fixed order."""
        files = self._files(data)
        kept = {file: {*entries} for file, entries in self.by_file.items() if file not in files.values()}
        kept.get(_NO_FILE, set()).difference_update(*(fault.entries for fault in faults))
        for fault in faults:
            kept.setdefault(files.get(fault.shard, _NO_FILE), set()).add((fault.rule, fault.fingerprint))
        accepted: dict[str, dict[str, list[str]]] = {}
        for file, rule, row in sorted((file, *entry) for file, entries in kept.items() for entry in entries):
            accepted.setdefault(file, {}).setdefault(rule, []).append(row)
        return json.dumps({"baseline": VERSION, "accepted": accepted}, indent=2) + "\n"

    @cached_property
    def _all(self) -> Entries:
        return frozenset().union(*self.by_file.values())

    def _files(self, data: "Data") -> dict[str | None, str]:
        return {shard.name: Path(os.path.relpath(shard.path, self.folder)).as_posix() for shard in data.shards}


def read_baseline(path: Path, *, may_be_new: bool = False) -> Baseline:
    if may_be_new and not (path.is_file() and path.stat().st_size):
        return Baseline(path.absolute().parent, {})
    if not path.exists():
        raise InspectorError(f"There is no baseline {path}. Write it with --update-baseline.")
    if not (text := decode_text(read_bytes(path), path.name)).strip():
        raise InspectorError(f"The baseline {path.name} is empty. Write it with --update-baseline.")
    if mark := re.search(r"(?m)^<{7}", text):
        line = text.count("\n", 0, mark.start()) + 1
        raise InspectorError(
            f"The baseline {path.name} has the marks of a merge conflict, from line {line:,}. Keep either side, and "
            "then run with --update-baseline."
        )
    match parse_json(text, f"The baseline {path.name}"):
        case {"baseline": int(version)} if version > VERSION:
            raise InspectorError(f"{path.name} has version {version}, which is newer than this inspector. Update it.")
        case {"baseline": 1 | 2 as version, "accepted": accepted}:
            with suppress(ValidationError):
                return Baseline(path.absolute().parent, _by_file({_NO_FILE: accepted} if version == 1 else accepted))
    raise InspectorError(f"{path.name} is not a baseline. Choose another name, and write one with --update-baseline.")


def _by_file(accepted: object) -> dict[str, Entries]:
    files = TypeAdapter(dict[str, dict[str, list[str]]]).validate_python(accepted)
    return {file: frozenset((rule, row) for rule in rules for row in rules[rule]) for file, rules in files.items()}
