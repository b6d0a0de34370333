"""LLaMA-Factory's named chat formats, and the one that it guesses from a Jinja template."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from inspector.core.access import Access
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.example import Chat, Message
from inspector.core.rendering import whole
from inspector.core.sequence import GUESSED_FORMAT
from inspector.engines import Engine
from inspector.engines.memory import per_engine
from inspector.templates import Renderer

CONTENT = "{{content}}"
Slot = str | Mapping[str, str]
"""Text, `{"token": piece}`, or `{"special": "bos_token"}`. Each slot is encoded alone."""


@dataclass(frozen=True)
class NamedFormat:
    name: str
    kind: Literal["plain", "system-in-user", "reasoning"]
    slots: Mapping[str, list[Slot]]
    default_system: str
    stop_words: list[str]
    replace_eos: bool
    replaces_template: bool
    """The tokenizer is saved with a Jinja template that writes this format."""
    efficient_eos: bool
    """No end token follows a reply: its label stands at the next prompt's first position."""
    thought_words: list[str]
    empty_thought: str
    preserve_thinking: bool
    tool_call_words: list[str]
    tool_format: str | None
    """None where the row's own JSON text goes into the slot `tools`."""
    call_format: str
    multimodal: bool


@cache
def extracted() -> Mapping[str, Any]:
    return dict(json.loads(Path(__file__).with_name("formats.json").read_bytes()))


@cache
def formats() -> Mapping[str, NamedFormat]:
    return {name: NamedFormat(name, **fields) for name, fields in extracted()["formats"].items()}


def named(name: str) -> NamedFormat:
    if name not in formats():
        raise InspectorError(unknown_name("LLaMA-Factory template", name, formats()))
    return formats()[name]


@per_engine
def guessed(engine: Engine, template: str, access: Access) -> NamedFormat:
    """LLaMA-Factory renders four small chats and cuts its slots out of them by length. Raises `RenderError`."""
    system, user, reply = (Message({"role": role, "content": CONTENT}) for role in ("system", "user", "assistant"))
    no_system = Message({"role": "system", "content": ""})
    probes = [((system,), False), ((no_system, user), True), ((user,), True), ((user, reply), False)]
    jobs = [whole(Chat("probe", messages), add_generation_prompt=opens) for messages, opens in probes]
    renderer = Renderer(template, engine.special, {}, access)
    renderer.prepare(jobs)
    prefix = engine.codec.decode([*engine.wrapping.prefix, *engine.wrapping.suffix])
    system_slot, after_empty_system, user_slot, exchange = (renderer.text(job)[len(prefix) :] for job in jobs)
    reply_slot = exchange[len(user_slot) :]
    default_system = ""
    if len(user_slot) > len(after_empty_system):
        default_system = _surplus(user_slot, after_empty_system)
        user_slot = user_slot[len(system_slot.replace(CONTENT, default_system, 1)) :]
    thinks = "<think>" in reply_slot
    reply_slot = reply_slot.replace("<think>", "").replace("</think>", "").lstrip("\n")
    texts = {"prefix": prefix, "system": system_slot, "user": user_slot, "observation": user_slot}
    slots: dict[str, list[Slot]] = {part: [text] for part, text in texts.items()}
    slots |= {"assistant": [reply_slot], "function": [reply_slot]}
    kind: Literal["plain", "reasoning"] = "reasoning" if thinks else "plain"
    return replace(named("empty"), name=GUESSED_FORMAT, kind=kind, slots=slots, default_system=default_system)


def _surplus(longer: str, shorter: str) -> str:
    """The characters of `longer` that are passed over while `shorter` is matched against it from the left."""
    matched, passed = 0, []
    for character in longer:
        if matched == len(shorter):
            break
        if character == shorter[matched]:
            matched += 1
        else:
            passed.append(character)
    return "".join(passed)
