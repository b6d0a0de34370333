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
_OTHER_ROLES = (
    "<|observation|>",
    "<|tool|>",
    "<|system|>",
    "<|im_system|>",
    "<|message_tool|>",
    "[TOOL_RESULTS]",
    "<｜tool▁outputs▁begin｜>",
    "<｜tool▁output▁begin｜>",
)
_AFTER_RESULTS = ("[/TOOL_RESULTS]", "<｜tool▁outputs▁end｜>", "<｜tool▁output▁end｜>")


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
    other_roles: frozenset[int] = frozenset()
    """Tokens that open a tool's or the system's turn, and so end a span."""
    after_results: tuple[int, ...] = ()
    """Tokens after which a reply goes on with no marker. The first that a row has counts."""

    def spans(self, ids: list[int]) -> list[range]:
        return sorted([*self._marked(ids), *self._resumed(ids)], key=lambda span: span.start)

    def _resumed(self, ids: list[int]) -> Iterator[range]:
        closer = next((token for token in self.after_results if token in ids), None)
        stops = {
            self.bos,
            self.eos,
            self.response.core[0],
            self.instruction.core[0],
            *self.opener[:1],
            *self.other_roles,
        }
        for start in (at + 1 for at, token in enumerate(ids) if token == closer):
            stop = next((at for at in range(start, len(ids)) if ids[at] in stops), len(ids))
            if stop == len(ids) or not self.response.is_at(ids, stop):
                yield from filter(None, [range(start, stop + (ids[stop : stop + 1] == [self.eos]))])

    def _marked(self, ids: list[int]) -> Iterator[range]:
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
            if ids[at] == self.bos or ids[at] in self.other_roles or opens or self.response.is_at(ids, at):
                return at, at
            if at < last and self.instruction.is_at(ids, at):
                return self.instruction.start(ids, at), self.instruction.end(ids, at)
        # Unsloth steps back over the instruction marker's left edge at the end of the row too.
        stop = self.instruction.start(ids, last)
        return (len(ids) if stop == last else stop), len(ids)


@per_engine
def matcher(
    engine: Engine, instruction_part: str, response_part: str, is_newest: bool, in_context: tuple[str, ...]
) -> Matcher:
    """The markers `in_context` have the ids that they get after a line break."""
    instruction, response = (
        Marker([], after_line_break(engine, part), []) if part in in_context else marker(engine, part, is_newest)
        for part in (instruction_part, response_part)
    )
    # A core that also opens the other marker tells nothing apart, so its right edge must match too.
    if instruction.core[: len(response.core)] == response.core:
        response = Marker(response.left, response.core + response.right, [])
    if response.core[: len(instruction.core)] == instruction.core:
        instruction = Marker(instruction.left, instruction.core + instruction.right, [])
    opener = response.core[: shared_prefix(instruction.core, response.core)]
    is_opener = engine.special_ids.issuperset(opener) and _has_added_token(engine, opener)
    roles, closers = (
        [engine.added_ids[it] for it in texts if is_newest and it in engine.added_ids]
        for texts in (_OTHER_ROLES, _AFTER_RESULTS)
    )
    others = frozenset(roles) - {response.core[0]}
    return Matcher(instruction, response, opener * is_opener, engine.bos_id, engine.eos_id, others, tuple(closers))


def marker(engine: Engine, text: str, is_newest: bool) -> Marker:
    def encoded(text: str) -> list[int]:
        ids = engine.codec.encode(text).ids
        has_dummy_prefix = len(ids) > 1 and not text.startswith(" ") and engine.piece(ids[0]) == "▁"
        return ids[1:] if is_newest and has_dummy_prefix else ids

    ids, probes = encoded(text), _EDGE_PROBES + "\n" * is_newest
    if not ids:
        raise InspectorError(f"Unsloth refuses the marker {quote(text)}, which has no tokens. Give another.")
    end = min(shared_prefix(ids, encoded(text + probe)) for probe in probes)
    start = len(ids) - min(shared_suffix(ids, engine.codec.encode(probe + text).ids) for probe in probes)
    if _has_added_token(engine, ids[start:end]):
        return Marker(ids[:start], ids[start:end], ids[end:])
    return Marker([], ids, [])


def after_line_break(engine: Engine, text: str) -> list[int]:
    lead, joined = engine.codec.encode("\n").ids, engine.codec.encode(f"\n{text}").ids
    return joined[len(lead) :] if joined[: len(lead)] == lead else []


def _has_added_token(engine: Engine, ids: list[int]) -> bool:
    return any(token in engine.added and engine.added[token].content.strip() for token in ids)
