"""What a chat template writes around a question, learnt from probe chats."""

import json
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from inspector.core.batch import Tokenizer
from inspector.core.example import Chat, Message
from inspector.core.markers import REASONING_TAG
from inspector.core.overlap import shared_prefix
from inspector.core.rendering import RenderJob

_QUESTION, _ANSWER = "Probe0question", "Probe0answer"
_MESSAGES = (Message({"role": "user", "content": _QUESTION}), Message({"role": "assistant", "content": _ANSWER}))
_PARAMETERS = {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}, "required": ["a"]}
_TOOL = {"type": "function", "function": {"name": "probe", "description": "A probe.", "parameters": _PARAMETERS}}
_LEAD_CHARACTERS = 48


class Habits(NamedTuple):
    """Each is empty where the template has none, or refuses the probe."""

    header: str = ""
    """What asking for a reply adds, without any reasoning that it pre-fills."""
    ending: str = ""
    """What follows the last reply."""
    before_tools: str = ""
    """What leads up to the first tool, if the template also writes it for `tools=[]`."""
    tool_opening: str = ""


def parting(one_text: str, other: str) -> int:
    """Where two renderings part, but not in the middle of a marker or tag."""
    at = shared_prefix(one_text, other)
    opened = one_text.rfind("<", max(at - 40, 0), at)
    return opened if opened >= 0 and not set(one_text[opened:at]) & set("> \n") else at


def _key(tokenizer: Tokenizer) -> Hashable:
    return tokenizer.template(), json.dumps([dict(tokenizer.engine.special), tokenizer.lane.template_args])


@cached(LRUCache(8), key=_key, lock=threading.Lock())
def habits_of(tokenizer: Tokenizer) -> Habits:
    if (template := tokenizer.template()) is None:
        return Habits()

    def rendered(messages: int, *, asks: bool = False, tools: list[Any] | None = None) -> str:
        return tokenizer.attempt(RenderJob(Chat("probe", _MESSAGES, tools), messages, asks), template) or ""

    asked = rendered(1, asks=True)
    added = asked[parting(asked, rendered(1) or asked) :]
    habits = Habits(REASONING_TAG.split(added)[0], rendered(2).partition(_ANSWER)[2])
    if "tools" not in template or (empty := rendered(1, asks=True, tools=[])) in ("", asked):
        return habits
    listed = rendered(1, asks=True, tools=[_TOOL])
    at = shared_prefix(empty, listed)
    lead = empty[max(at - _LEAD_CHARACTERS, 0) : at].rpartition(_QUESTION)[2]
    is_telling = lead not in asked and at < len(listed)
    return habits._replace(before_tools=lead, tool_opening=listed[at : at + 2]) if is_telling else habits
