"""Unsloth's two markers: how it matches them in ids, and which stretches it trains."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.printable import quote
from inspector.engines import Engine
from inspector.engines.memory import per_engine

_EDGE_PROBES = "\\{aA1(.<}>"


class Marker(NamedTuple):
    """The core must match. The edges belong to the marker where they stand beside it."""

    left: list[int]
    core: list[int]
    right: list[int]

    def is_at(self, ids: list[int], at: int) -> bool:
        return ids[at] == self.core[0] and ids[at : at + len(self.core)] == self.core

    def start(self, ids: list[int], at: int) -> int:
        return at - shared_suffix(self.left, ids[max(at - len(self.left), 0) : at])

    def end(self, ids: list[int], at: int) -> int:
        after = at + len(self.core)
        return after + shared_prefix(self.right, ids[after : after + len(self.right)])


@dataclass(frozen=True)
class Matcher:
    instruction: Marker
    response: Marker
    opener: list[int]
    """The special tokens that both markers start with: any message opens with them."""
    bos: int | None
    eos: int | None

    def spans(self, ids: list[int]) -> Iterator[range]:
        at = 0
        while at < len(ids):
            if not self.response.is_at(ids, at):
                at += 1
            elif (start := self.response.end(ids, at)) < len(ids):
                stop, at = self._close(ids, start)
                yield range(start, stop)
            else:
                return

    def _close(self, ids: list[int], start: int) -> tuple[int, int]:
        """Where a span stops, and where the search for the next one resumes."""
        last = len(ids) - 1
        for at in range(start, len(ids)):
            if ids[at] == self.eos:
                return at + 1, at + 1
            opens = ids[at] in self.opener[:1] and ids[at : at + len(self.opener)] == self.opener
            if ids[at] == self.bos or opens or self.response.is_at(ids, at):
                return at, at
            if at < last and self.instruction.is_at(ids, at):
                return self.instruction.start(ids, at), self.instruction.end(ids, at)
        # Unsloth steps back over the instruction marker's left edge at the end of the row too.
        stop = self.instruction.start(ids, last)
        return (len(ids) if stop == last else stop), len(ids)


@per_engine
def matcher(engine: Engine, instruction_part: str, response_part: str) -> Matcher:
    instruction, response = marker(engine, instruction_part), marker(engine, response_part)
    # A core that also opens the other marker tells nothing apart, so its right edge must match too.
    if instruction.core[: len(response.core)] == response.core:
        response = Marker(response.left, response.core + response.right, [])
    if response.core[: len(instruction.core)] == instruction.core:
        instruction = Marker(instruction.left, instruction.core + instruction.right, [])
    opener = response.core[: shared_prefix(instruction.core, response.core)]
    is_opener = engine.special_ids.issuperset(opener) and _has_added_token(engine, opener)
    return Matcher(instruction, response, opener if is_opener else [], engine.bos_id, engine.eos_id)


def marker(engine: Engine, text: str) -> Marker:
    ids = engine.codec.encode(text).ids
    if not ids:
        raise InspectorError(f"Unsloth refuses the marker {quote(text)}, which has no tokens. Give another.")
    end = min(shared_prefix(ids, engine.codec.encode(text + probe).ids) for probe in _EDGE_PROBES)
    start = len(ids) - min(shared_suffix(ids, engine.codec.encode(probe + text).ids) for probe in _EDGE_PROBES)
    if _has_added_token(engine, ids[start:end]):
        return Marker(ids[:start], ids[start:end], ids[end:])
    return Marker([], ids, [])


def _has_added_token(engine: Engine, ids: list[int]) -> bool:
    return any(token in engine.added and engine.added[token].content.strip() for token in ids)
