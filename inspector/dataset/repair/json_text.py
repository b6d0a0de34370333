"""Gives JSON text a new value. What is the same in both keeps its spelling, also if it has moved."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from inspector.dataset.repair.edits import is_same

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_COMPACT = re.compile(r'\[?\{"[^"]*":\S')


class _Member(NamedTuple):
    gap: str
    """The comma and the whitespace before it."""
    key: Any
    label: str
    """The key as it is written, with its colon."""
    text: str


def respelt(text: str, value: Any) -> str:
    """respelt('{"a":1.10, "b": 3.10}', {"a": 1.1, "b": "3.1"}) == '{"a":1.10, "b": "3.10"}'"""
    opening, inner, closing = text.partition(text.strip())
    return opening + _Speller(inner).changed(inner, value) + closing


def on_one_line(text: str) -> str:
    """No JSON string holds a line break."""
    lines = [line.strip(" \t") for line in re.split(r"[\r\n]+", text)]
    return "".join(line + " " * line.endswith(",") for line in lines)


def as_cell(old: Any, new: Any) -> Any:
    """A cell that held a list as text still does, in the same language."""
    if not isinstance(old, str) or not isinstance(new, list | dict):
        return new
    try:
        return respelt(old, new)
    except ValueError:
        return repr(new)


class _Speller:
    def __init__(self, whole: str) -> None:
        self._whole, self._is_escaped = whole, whole.isascii() and "\\u" in whole
        self._comma, self._colon = (",", ":") if _COMPACT.match(whole) else (", ", ": ")

    def changed(self, text: str, new: Any) -> str:
        old = json.loads(text)
        if is_same(old, new):
            return text
        if old and isinstance(old, dict) and isinstance(new, dict):
            return self._object(text, new)
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return "[" + "".join(m.gap + self.changed(m.text, new[m.key]) for m in _members(text)) + _closing(text)
        if type(old) in (int, float) and new == str(old):
            return f'"{text}"'
        with suppress(ValueError, RecursionError):
            if isinstance(old, str) and isinstance(new, list | dict) and is_same(json.loads(old), new):
                return on_one_line(old.strip())
        return self._written(new)

    def _object(self, text: str, new: dict[str, Any]) -> str:
        """New keys take the place of the first that goes, or else the end."""
        members = [*_members(text)]
        last = {member.key: member for member in members}  # Of a key that stands twice, the last counts.
        parts = [
            m.label + (self.changed(m.text, new[m.key]) if last[m.key] is m else m.text)
            for m in members
            if m.key in new
        ]
        at = next((at for at, member in enumerate(members) if member.key not in new), len(members))
        parts[at:at] = [self._pair(key, value) for key, value in new.items() if key not in last]
        gaps = [member.gap for member in members]
        gaps += [gaps[-1] if len(gaps) > 1 else f",{gaps[0]}" if gaps[0] else self._comma] * len(parts)
        return "{" + "".join(gap + part for gap, part in zip(gaps, parts, strict=False)) + _closing(text)

    def _written(self, value: Any) -> str:
        if (known := self._spellings.get(json.dumps(value))) is not None:
            return known
        if isinstance(value, dict):
            return "{" + self._comma.join(self._pair(*pair) for pair in value.items()) + "}"
        if isinstance(value, list):
            return "[" + self._comma.join(map(self._written, value)) + "]"
        return json.dumps(value, ensure_ascii=self._is_escaped)

    def _pair(self, key: str, value: Any) -> str:
        return self._written(key) + self._colon + self._written(value)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {json.dumps(json.loads(text)): text for text in _values(self._whole)}


def _members(text: str) -> Iterator[_Member]:
    """Of an object or a list."""

    def after_gap(at: int) -> int:
        return gap.end() if (gap := _BETWEEN.match(text, at)) else at

    end, number = 1, 0
    while text[start := after_gap(end)] not in "]}":
        key, key_end = _DECODER.raw_decode(text, start) if text[0] == "{" else (number, start)
        at, gap = after_gap(key_end), text[end:start]
        end, number = _DECODER.raw_decode(text, at)[1], number + 1
        yield _Member(gap, key, text[start:at], text[at:end])


def _closing(text: str) -> str:
    return text[len(text[:-1].rstrip()) :]


def _values(text: str) -> Iterator[str]:
    yield text
    for member in _members(text) if text[0] in "[{" else ():
        yield from _values(member.text)
