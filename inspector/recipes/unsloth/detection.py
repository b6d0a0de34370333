"""Reads an instruction marker and a response marker off a chat template."""

import re
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.example import Chat, Message
from inspector.core.rendering import RenderJob
from inspector.engines import Engine
from inspector.engines.memory import per_engine
from inspector.recipes import parts
from inspector.recipes.unsloth.markers import after_line_break, marker
from inspector.templates import Renderer
from inspector.templates.lane_tokenizer import LaneTokenizer

_USER, _REPLY = "USER0TEXT", "REPLY0TEXT"
_EMPTY_REASONING = re.compile(r"(?<=.)(<(\w+)>\s*</\2>|</(\w+)>)\s*\Z", re.DOTALL)


class Markers(NamedTuple):
    instruction: str
    response: str
    in_context: tuple[str, ...] = ()
    """Those whose ids recur only as they stand within a text."""


def template_markers(tokenizer: LaneTokenizer, is_newest: bool) -> Markers | None:
    template, access = tokenizer.template(), tokenizer.access.apart_from_visit
    return None if template is None else detected(tokenizer.engine, template, access, is_newest)


@per_engine
def detected(engine: Engine, template: str, access: Access, is_newest: bool) -> Markers | None:
    """What stands between a reply and the next user text, and the other way round, without the closers."""
    exchange = [Message({"role": "user", "content": _USER}), Message({"role": "assistant", "content": _REPLY})]
    chat, renderer = Chat("probe", tuple(exchange * 3)), Renderer(template, engine.special, {}, access)
    jobs = [RenderJob(chat, 6), RenderJob(chat, 5), RenderJob(chat, 5, True)]
    renderer.prepare(jobs)
    text, closed, opened = (renderer.attempt(job) or "" for job in jobs)
    gaps = re.split(f"{_USER}|{_REPLY}", text)
    if len(gaps) != 7:
        return None
    instruction, response = gaps[2], gaps[3]
    closer, header = closed.rpartition(_USER)[2], opened.rpartition(_USER)[2]
    is_known_closer = not engine.marker_pattern.sub("", closer).strip()
    header = header.removeprefix(closer * is_known_closer) if opened != closed else ""
    if header and response.endswith(header) and header != response:
        instruction, response = instruction.removeprefix(response.removesuffix(header)), header
    elif is_newest and (lead := _closer_before(engine, header, response)) and instruction.startswith(lead):
        instruction, response = instruction[len(lead) :], response[len(lead) :]
    else:
        if header == response:
            shared = _shared_markers(engine, instruction, response)
            instruction, response = instruction[shared:], response[shared:]
        ends = [engine.special[name] for name in ("eos_token", "bos_token") if name in engine.special]
        blank = re.compile(f"(?:{'|'.join([' ', chr(9), *map(re.escape, ends)])})*")
        instruction, response = (blank.sub("", gap, count=1) for gap in (instruction, response))
    if (block := _EMPTY_REASONING.search(response)) and not _stays_with_reasoning(renderer, response, block):
        response = response[: block.start()]
    if is_newest:
        instruction = _without_closer(engine, instruction, gaps[0], gaps[6])
    ids = engine.codec.encode(text).ids
    (first, is_first_within), (second, is_second_within) = (
        _matching(engine, ids, part.strip(" \t"), is_newest) for part in (instruction, response)
    )
    return (
        Markers(first, second, (first,) * is_first_within + (second,) * is_second_within) if first and second else None
    )


def _closer_before(engine: Engine, header: str, response: str) -> str:
    lead = response[: max(response.find(header), 0)] if engine.marker_pattern.search(header) else ""
    return lead if lead.strip() and not engine.marker_pattern.sub("", lead).strip() else ""


def _without_closer(engine: Engine, instruction: str, opening: str, ending: str) -> str:
    """The user's header as the first turn has it, if only what ends a reply stands before it."""
    starts = [found.start() for found in engine.marker_pattern.finditer(instruction)]
    if ending.strip() and instruction.startswith(ending) and (len(ending) in starts or ending[-1].isspace()):
        return instruction[len(ending) :] if opening.endswith(instruction[len(ending) :]) else instruction
    at = next((at for at in starts if opening.endswith(instruction[at:])), 0)
    closer = instruction[:at]
    return instruction[at:] if closer.strip() and not engine.marker_pattern.sub("", closer).strip() else instruction


def _shared_markers(engine: Engine, one: str, other: str) -> int:
    """The length of the added tokens and whitespace that open both texts."""
    step, done = re.compile(rf"\s+|{engine.marker_pattern.pattern}"), 0
    while (first := step.match(one, done)) and (second := step.match(other, done)) and first[0] == second[0]:
        done = first.end()
    return done


def _stays_with_reasoning(renderer: Renderer, response: str, block: re.Match[str]) -> bool:
    """An empty reasoning block is part of the marker only if it also stands before a reply that reasons."""
    tag = block[2] or block[3]
    messages = [{"role": "user", "content": _USER}, {"role": "assistant", "content": f"<{tag}>hm</{tag}>{_REPLY}"}]
    text = renderer.attempt(RenderJob(Chat("probe", tuple(map(Message, messages))), 2)) or ""
    _, header, after = text.rpartition(response[: block.start()])
    return not header or after.startswith(block[0])


def _matching(engine: Engine, ids: list[int], text: str, is_newest: bool) -> tuple[str, bool]:
    """The spelling whose ids recur, since a marker may have fused with whitespace, and whether only in context."""
    spellings = [lead + text for lead in ("", " ", "\n") if text.strip()]
    hits = {spelling: len(parts.find_runs(ids, marker(engine, spelling, is_newest).core)) for spelling in spellings}
    if recurring := next((spelling for spelling in spellings if hits[spelling] > 1), None):
        return recurring, False
    if is_newest and (within := after_line_break(engine, text)) and len(parts.find_runs(ids, within)) > 1:
        return text, True
    return next(filter(hits.get, spellings[:2]), ""), False
