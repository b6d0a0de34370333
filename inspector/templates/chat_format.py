"""Learns from probe chats what a template writes around each role's messages, as the ids spell it."""

import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from inspector.core.engine import Engine
from inspector.core.example import Chat, Message
from inspector.core.markers import MARKER_SHAPE, REASONING_TAG
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.rendering import RenderJob, whole
from inspector.templates.lane_tokenizer import LaneTokenizer

START, END = "start", "end"
_CONTENT = re.compile(r"Zq(?:system|user|assistant|tool)qz")
_USER_WORD = re.compile("(?<![a-z])user(?![a-z])", re.IGNORECASE)
_OTHER_ROLES = {
    **{role: role for role in ("system", "tool", "human", "gpt")},
    **dict.fromkeys(("ipython", "function", "observation", "environment", "tool_response"), "tool"),
    **{"developer": "system", "function_call": "assistant"},
}
_CALL = {"type": "function", "id": "a1b2c3d4e", "function": {"name": "probe", "arguments": {}}}
_LEARNT: WeakKeyDictionary[Engine, LRUCache[tuple[str, str], "ChatFormat | None"]] = WeakKeyDictionary()
_LOCK = threading.Lock()


@dataclass(frozen=True)
class ChatFormat:
    headers: Mapping[str, str]
    """The text that opens a turn, without the whitespace around it, and that turn's role."""
    gaps: Mapping[tuple[str, str], tuple[str, ...]]
    """By the roles on either side: every text that the template was seen to write between two messages."""
    generation_prompt: str | None
    """What follows the last user message when a reply is asked for."""
    closer_ids: frozenset[int]
    """The markers that end a reply. Empty where the next turn's header does."""
    default_system: str | None
    """The text of the turn that the template adds to a chat with no system message."""
    has_bare_system: bool
    """System text stands first, with no header."""
    other_markers: frozenset[str]
    """Those that the template's source spells, such as the one that ends a tool call."""

    @cached_property
    def header_pattern(self) -> re.Pattern[str]:
        ordered = sorted(self.headers, key=len, reverse=True)
        before, after = "(?<![A-Za-z])", "(?![A-Za-z_])"
        return re.compile("|".join(before * h[0].isalpha() + re.escape(h) + after * h[-1].isalpha() for h in ordered))


def chat_format(tokenizer: LaneTokenizer) -> ChatFormat | None:
    """None if the template's turns have no headers to tell them by."""
    key = (tokenizer.template() or "", json.dumps(tokenizer.lane.template_args))
    with _LOCK:
        known = _LEARNT.setdefault(tokenizer.engine, LRUCache(8))
        if key in known:
            return known[key]
    learnt = _Learner(tokenizer).format()
    # A template that ran out of time may render when the machine is less busy.
    if learnt is not None:
        with _LOCK:
            known[key] = learnt
    return learnt


def _chat(*roles: str) -> Chat:
    def fields(role: str) -> dict[str, Any]:
        if role == "call":
            return {"role": "assistant", "content": "", "tool_calls": [_CALL]}
        answers = {"tool_call_id": _CALL["id"], "name": "probe"} if role == "tool" else {}
        return {"role": role, "content": f"Zq{role}qz", **answers}

    return Chat("probe", tuple(Message(fields(role)) for role in roles))


_EXCHANGES = _chat("user", "assistant", "user", "assistant")
_WITH_SYSTEM = _chat("system", "user", "assistant")
_WITH_TOOL = _chat("user", "call", "tool", "assistant")


class _Learner:
    def __init__(self, tokenizer: LaneTokenizer) -> None:
        self._tokenizer, self._engine = tokenizer, tokenizer.engine
        self._unit = re.compile(rf"{self._engine.marker_pattern.pattern}|{MARKER_SHAPE.pattern}|\w+|[\s\S]")

    def format(self) -> ChatFormat | None:
        jobs = [whole(_EXCHANGES), whole(_WITH_SYSTEM), RenderJob(_EXCHANGES, 1), RenderJob(_EXCHANGES, 3, True)]
        self._tokenizer.renderer().prepare([*jobs, RenderJob(_WITH_TOOL, 2), whole(_WITH_TOOL)])
        plain, with_system, alone, prompted = map(self._between, jobs)
        if len(plain) != 5:
            return None
        opening, to_reply, to_user, to_last_reply, ending = plain
        prompt = prompted[-1] if len(prompted) == 4 else None
        user, assistant = self._main_headers(plain, prompt, alone[1:])
        if not user or not assistant or user == assistant:
            return None
        headers = self._other_headers(user) | {user: "user", assistant: "assistant"}
        gaps = {(START, "user"): [opening], ("user", "assistant"): [to_reply, to_last_reply, prompt or to_reply]}
        gaps |= {("assistant", "user"): [to_user], ("assistant", END): [ending, self._before(to_user, user)]}
        has_bare_system = False
        if len(with_system) == 4 and user in with_system[1]:
            gaps |= {
                (START, "system"): [with_system[0]],
                ("system", "user"): [with_system[1], self._last_turn_end(opening, user)],
            }
            if not any(header in with_system[0] for header in headers):
                own = self._without_start(with_system[0]).strip()
                has_bare_system = not own or own == self._without_start(self._before(opening, user)).strip()
                headers |= {} if has_bare_system else {own: "system"}
        headers = dict(self._tool_headers(headers, "".join(plain))) | headers
        closing = self._units(self._before(to_user, user) + ending.partition(assistant)[0])
        closer_ids = {token for unit in closing if (token := self._marker_id(unit)) is not None}
        closer_ids -= {self._marker_id(self._units(header)[0]) for header in headers}
        if closer_ids & {*map(self._marker_id, self._units(to_last_reply.rpartition(assistant)[2]))}:
            return None  # Its closers also stand inside a reply.
        return ChatFormat(
            headers,
            {roles: tuple(dict.fromkeys(texts)) for roles, texts in gaps.items()},
            prompt,
            frozenset(closer_ids - {self._engine.bos_id} | closer_ids & {self._engine.eos_id}),
            self._default_system(opening, with_system, headers),
            has_bare_system,
            frozenset(self._engine.marker_pattern.findall(self._tokenizer.template() or "")),
        )

    def _main_headers(self, plain: list[str], prompt: str | None, user_tails: list[str]) -> tuple[str, str]:
        """The user's and the assistant's: what is left of the text before a message without the last turn's closer."""
        opening, to_reply, to_user, to_last_reply, ending = plain
        closers = [self._closer(tail, to_reply) for tail in (ending, *user_tails)]
        to_replies = [to_reply, to_last_reply] + ([prompt] if prompt and prompt not in user_tails else [])
        reply_headers = [self._header(_before_reasoning(gap), closers[1:]) for gap in to_replies]
        assistant = self._common(reply_headers).strip() or self._common(reply_headers[:2]).strip()
        return self._user_header(self._header(to_user, closers), opening, assistant), assistant

    def _between(self, job: RenderJob) -> list[str]:
        """The text before, between and after the messages. A word-start mark shows as the space that it decodes to."""
        text = self._tokenizer.attempt(job)
        return [] if text is None else _CONTENT.split(self._engine.spelling(self._tokenizer.encode(text).ids))

    def _units(self, text: str) -> list[str]:
        """So that no comparison ends in the middle of a marker or a word."""
        return self._unit.findall(text)

    def _marker_id(self, unit: str) -> int | None:
        token = self._engine.token_id(unit)
        return token if token in self._engine.marker_ids else None

    def _common(self, texts: Iterable[str]) -> str:
        first, *others = map(self._units, texts)
        return "".join(first[: min(shared_prefix(first, other) for other in others)])

    def _closer(self, tail: str, to_reply: str) -> str:
        """Some templates write the generation prompt after it, whether that is asked for or not."""
        units = self._units(tail)
        markers = [at for at, unit in enumerate(units) if self._marker_id(unit) is not None]
        is_prompt = tail.strip() and tail.rstrip().endswith(to_reply.strip())
        return "".join(units[: markers[0] + 1]) if is_prompt and len(markers) > 1 else tail

    def _header(self, gap: str, closers: list[str]) -> str:
        units = self._units(gap)
        closed = max((shared_prefix(units, self._units(closer)) for closer in closers), default=0)
        return "".join(units[closed:]).strip() or gap.strip()

    def _user_header(self, header: str, opening: str, assistant: str) -> str:
        """Without what only a later turn has before it, such as a start token for each round."""
        units = self._units(header)
        shared = "".join(units[len(units) - shared_suffix(units, self._units(opening.rstrip())) :]).strip()
        return shared if assistant.startswith(self._bos) else self._without_start(shared).strip()

    @property
    def _bos(self) -> str:
        return self._engine.special.get("bos_token") or "\0"

    def _without_start(self, text: str) -> str:
        return text.lstrip().removeprefix(self._bos)

    @staticmethod
    def _before(gap: str, header: str) -> str:
        return gap.rpartition(header)[0]

    def _last_turn_end(self, opening: str, user: str) -> str:
        """From the closer of a default system turn, if there is one."""
        markers = [*self._engine.marker_pattern.finditer(self._before(opening, user))]
        return opening[markers[-1].start() :] if len(markers) > 1 else ""

    def _other_headers(self, user: str) -> dict[str, str]:
        """A header that names its role, beside a marker or in one, can name any other."""
        word = _USER_WORD.search(user)
        if word is None or not (self._engine.marker_pattern.search(user) or MARKER_SHAPE.search(user)):
            return {}
        spelt = str.upper if word[0].isupper() else str.capitalize if word[0].istitle() else str.lower
        return {_USER_WORD.sub(spelt(name), user): role for name, role in _OTHER_ROLES.items()}

    def _tool_headers(self, headers: Mapping[str, str], usual: str) -> Iterator[tuple[str, str]]:
        """What opens a tool's result, and the reply after it, where these are none of the other turns' headers."""
        called, answered = self._between(RenderJob(_WITH_TOOL, 2)), self._between(whole(_WITH_TOOL))
        if len(called) != 2 or len(answered) != 4:
            return
        call, units = (self._units(texts[1].partition("probe")[2]) for texts in (called, answered))
        opening = "".join(units[shared_prefix(units, call) :]).strip()
        first, *rest = self._units(opening) or [""]
        if self._marker_id(first) is None or opening.startswith(tuple(headers)):
            return
        header = first if first not in usual else first + rest[0] if rest and rest[0].isalpha() else None
        last = self._engine.marker_pattern.findall(answered[2])[-1:]
        if header and any(known in answered[2] for known in headers):
            yield header, "tool"
        elif header and last and last[0] not in usual:
            yield from ((header, "tool"), (last[0], "assistant"))

    def _default_system(self, opening: str, with_system: list[str], headers: Mapping[str, str]) -> str | None:
        if len(with_system) != 4 or not any(header in opening for header, role in headers.items() if role == "system"):
            return None
        return opening.removeprefix(with_system[0]).removesuffix(with_system[1])


def _before_reasoning(text: str) -> str:
    return REASONING_TAG.split(text)[0]
