"""Finds the named formats that write what a Jinja template writes."""

import re
from collections.abc import Iterator

from inspector.core.example import Chat, Message
from inspector.core.rendering import whole
from inspector.recipes.llama_factory.formats import CONTENT, NamedFormat, formats
from inspector.templates.lane_tokenizer import LaneTokenizer

_SYSTEM, _USER, _REPLY = "SYSTEM0TEXT", "USER0TEXT", "REPLY0TEXT"


def matching_formats(tokenizer: LaneTokenizer, template: str | None) -> Iterator[tuple[str, str | None]]:
    """Best first: a format's name, and the `default_system` that it needs, if not its own."""
    if template is None:
        return
    system, user, reply = (
        Message({"role": role, "content": text})
        for role, text in (("system", _SYSTEM), ("user", _USER), ("assistant", _REPLY))
    )
    renderer = tokenizer.renderer(template=template)
    chats = [Chat("probe", messages) for messages in ((user, reply, user), (system, user, reply, user))]
    jobs = [whole(chat, add_generation_prompt=True) for chat in chats]
    renderer.prepare(jobs)
    plain, with_system = map(renderer.attempt, jobs)
    if plain is None:
        return
    before, _, after = (with_system or "").partition(_SYSTEM)
    has_default = bool(after) and plain.startswith(before) and plain.endswith(after)
    shipped_system = plain[len(before) : len(plain) - len(after)] if has_default else ""
    wanted = tokenizer.source.name.lower() if tokenizer.source else ""

    def rank(known: NamedFormat) -> tuple[int, ...]:
        is_same_family = re.split("[0-9_]", known.name)[0] in wanted
        thinks_alike = (known.kind == "reasoning") == ("<think>" in template)
        has_same_system = known.default_system == shipped_system
        named_length = len(known.name) * (known.name in wanted)
        is_generic = known.name == "chatml"
        return not known.multimodal, thinks_alike, is_same_family, has_same_system, is_generic, named_length

    found = [known for known in formats().values() if _written(tokenizer, known, shipped_system) == plain]
    for known in sorted(found, key=rank, reverse=True):
        yield known.name, None if known.default_system == shipped_system else shipped_system


def _written(tokenizer: LaneTokenizer, known: NamedFormat, system: str) -> str:
    special = {**tokenizer.engine.special, **({"eos_token": known.stop_words[0]} if known.replace_eos else {})}

    def filled(kind: str, content: str) -> str:
        return "".join(
            slot.replace(CONTENT, content)
            if isinstance(slot, str)
            else slot.get("token") or special.get(slot["special"], "")
            for slot in known.slots[kind]
        )

    lead = filled("system", system) if system else ""
    first = filled("user", lead + _USER) if known.kind == "system-in-user" else lead + filled("user", _USER)
    return filled("prefix", "") + first + filled("assistant", _REPLY) + filled("user", _USER)
