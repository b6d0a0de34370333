"""Reads an instruction marker and a response marker off a chat template."""

import re

from inspector.core.access import Access
from inspector.core.example import Chat, Message
from inspector.core.rendering import RenderJob
from inspector.engines import Engine
from inspector.engines.memory import per_engine
from inspector.recipes import parts
from inspector.recipes.unsloth.markers import marker
from inspector.templates import Renderer
from inspector.templates.lane_tokenizer import LaneTokenizer

_USER, _REPLY = "USER0TEXT", "REPLY0TEXT"
_EMPTY_REASONING = re.compile(r"(?<=.)(<(\w+)>\s*</\2>|</(\w+)>)\s*\Z", re.DOTALL)


def template_markers(tokenizer: LaneTokenizer) -> tuple[str, str] | None:
    template = tokenizer.template()
    return None if template is None else detected(tokenizer.engine, template, tokenizer.access.apart_from_visit)


@per_engine
def detected(engine: Engine, template: str, access: Access) -> tuple[str, str] | None:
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
    else:
        if header == response:
            shared = _shared_markers(engine, instruction, response)
            instruction, response = instruction[shared:], response[shared:]
        ends = [engine.special[name] for name in ("eos_token", "bos_token") if name in engine.special]
        lead = re.compile(f"(?:{'|'.join([' ', chr(9), *map(re.escape, ends)])})*")
        instruction, response = (lead.sub("", gap, count=1) for gap in (instruction, response))
    if (block := _EMPTY_REASONING.search(response)) and not _stays_with_reasoning(renderer, response, block):
        response = response[: block.start()]
    ids = engine.codec.encode(text).ids
    found = [_matching(engine, ids, part.strip(" \t")) for part in (instruction, response)]
    return (found[0], found[1]) if found[0] and found[1] else None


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


def _matching(engine: Engine, ids: list[int], text: str) -> str | None:
    """The spelling whose ids recur in the rendering: a marker may have fused with the whitespace before it."""
    spellings = [lead + text for lead in ("", " ", "\n") if text.strip()]
    hits = {spelling: len(parts.find_runs(ids, marker(engine, spelling).core)) for spelling in spellings}
    return next(filter(lambda one: hits[one] > 1, spellings), None) or next(filter(hits.get, spellings[:2]), None)
