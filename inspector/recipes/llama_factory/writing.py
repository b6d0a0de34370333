"""Sets a dialogue into a format's slots, and encodes each slot alone."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from inspector.core.example import Chat, Message, Piece
from inspector.core.fields import strings
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.printable import quote
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.llama_factory.convert import Converted, Dialogue
from inspector.recipes.llama_factory.formats import CONTENT, NamedFormat
from inspector.recipes.llama_factory.options import TRAINER
from inspector.recipes.llama_factory.tools import TOOL_FORMATS, Call, bare, wrapped
from inspector.recipes.trainer_rows import crash
from inspector.templates.lane_tokenizer import LaneTokenizer

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError)


class Exchange(NamedTuple):
    """The positions of a prompt and of its reply."""

    source: range
    target: range


class _Content(NamedTuple):
    piece: Piece
    turn: int | None = None
    part: str = "content"


@dataclass
class SlotWriter:
    tokenizer: LaneTokenizer
    format: NamedFormat
    _texts: list[str] = field(default_factory=list)
    _length: int = 0
    _segments: list[Segment] = field(default_factory=list)
    _slots: list[tuple[int, int, int | None]] = field(default_factory=list)
    """Each slot's span, and its id if it is one given token."""

    def write(
        self, name: str, dialogue: Dialogue, turns: Sequence[Converted], thoughts: Sequence[str | None]
    ) -> tuple[Draft, list[Exchange]]:
        """`thoughts` says for each reply which side gets the empty reasoning block: `source`, `target` or neither."""
        messages = [_message("system", dialogue.system)] if dialogue.system else []
        tools, lead = self._opening(dialogue)
        replies, edges = [], [0]
        for index, thought in enumerate(thoughts):
            question, answer = turns[2 * index : 2 * index + 2]
            asked = [_Content(piece, len(messages)) for piece in question.pieces]
            self._fill(question.kind, [*(lead if question.kind == "user" and not index else []), *asked])
            messages.append(_message("user" if question.kind == "user" else "tool", question.pieces))
            if thought == "source":
                self._add([_template(self.format.empty_thought)])
            edges.append(len(self._slots))
            seam = self._length
            if thought == "target":
                self._add([_template(self.format.empty_thought)])
            contents, message = self._answer(answer, len(messages))
            replies.append(Reply(seam, self._fill(answer.kind, contents), len(messages), seam))
            messages.append(message)
            edges.append(len(self._slots))
        layout = Layout("".join(self._texts), tuple(self._segments), tuple(replies))
        sequence = Draft(name, layout, chat=Chat(name, tuple(messages), tools), own_format=self.format.name)
        firsts = self._encode(sequence)
        stretches = [range(firsts[start], firsts[stop]) for start, stop in pairwise(edges)]
        return sequence, [*map(Exchange, stretches[::2], stretches[1::2])]

    def _opening(self, dialogue: Dialogue) -> tuple[list[Any] | None, list[_Content]]:
        """Writes what precedes the first turn. Returns the tools, and the system text if it goes inside that turn."""
        self._fill("prefix", [])
        system = [_Content(piece, 0) for piece in dialogue.system] or [_template(self.format.default_system)]
        tools = None
        if dialogue.tools:
            try:
                listed = json.loads(dialogue.tools)
                if self.format.tool_format is None:
                    text = str(self.format.slots["tools"][0]).replace(CONTENT, dialogue.tools, 1)
                else:
                    text = TOOL_FORMATS[self.format.tool_format].tools(listed) if len(listed) else ""
                tools = [*map(wrapped, listed)] or None
                names = [bare(tool).get(key) for tool in listed for key in ("name", "description")]
                system += _with_values_found(text, names, "tools", None, "tools")
            except _MALFORMED as error:
                evidence = f"The template {self.format.name} cannot write `tools`: {error!r:.120}."
                raise crash(TRAINER, "`tools` is malformed", evidence) from error
        if not (dialogue.system or self.format.default_system or dialogue.tools):
            return None, []
        if self.format.kind == "system-in-user":
            return tools, _substituted(str(self.format.slots["system"][0]), system)
        self._fill("system", system)
        return tools, []

    def _answer(self, answer: Converted, turn: int) -> tuple[list[_Content], Message]:
        if answer.kind != "function":
            return [_Content(piece, turn) for piece in answer.pieces], _message("assistant", answer.pieces)
        try:
            words, calls = self._calls(answer.text)
            text = TOOL_FORMATS[self.format.call_format].calls(calls)
        except _MALFORMED as error:
            evidence = f"The function call {quote(answer.text)} cannot be written: {error!r:.120}."
            raise crash(TRAINER, "a malformed function call", evidence) from error
        values = [value for call in calls for _, value in strings([*call])]
        contents = [_Content(Piece(words, "assistant"), turn)] * bool(words)
        contents += _with_values_found(text, values, "assistant", turn, "tool_calls")
        listed = [{"type": "function", "function": {"name": name, "arguments": given}} for name, given in calls]
        return contents, Message({"role": "assistant", "content": words, "tool_calls": listed})

    def _calls(self, text: str) -> tuple[str, list[Call]]:
        """The words before a turn's calls, and the calls."""
        words = ""
        if self.format.kind != "system-in-user":
            opening, closing = self.format.tool_call_words
            if block := next(blocks(text, opening, closing), None):
                words, text = text.replace(block, ""), block[len(opening) : -len(closing)]
            elif block := next(blocks(text, *self.format.thought_words), None):
                words, text = block, text.replace(block, "")
        given = json.loads(text)
        return words, [(call["name"], call["arguments"]) for call in (given if isinstance(given, list) else [given])]

    def _fill(self, kind: str, contents: list[_Content]) -> int:
        """Writes the slots of one kind. Returns where the content ends."""
        end, engine = self._length, self.tokenizer.engine
        for slot in self.format.slots[kind]:
            if isinstance(slot, str):
                self._add(_substituted(slot, contents))
                if CONTENT in slot:
                    end = self._length - len(slot.partition(CONTENT)[2])
            elif "special" in slot:
                if (token := engine.special_id(slot["special"])) is not None:
                    self._add([_template(engine.special[slot["special"]])], token)
            else:
                token = engine.token_id(slot["token"])
                if token is None and (token := engine.special_id("unk_token")) is None:
                    evidence = (
                        f"The format {self.format.name} needs the token {quote(slot['token'])}, and it is absent."
                    )
                    raise crash(TRAINER, "the tokenizer lacks a token of the format", evidence)
                self._add([_template(slot["token"])], token)
        return end

    def _add(self, contents: Iterable[_Content], token: int | None = None) -> None:
        start = self._length
        for piece, turn, part in contents:
            end = self._length + len(piece.text)
            if piece.role != "template":
                self._segments.append(Segment(self._length, end, piece.role, turn, piece.field, piece.offset, part))
            self._texts.append(piece.text)
            self._length = end
        if self._length > start:
            self._slots.append((start, self._length, token))

    def _encode(self, sequence: Draft) -> list[int]:
        """Returns the first position of each slot, and the length."""
        firsts = []
        for start, end, token in self._slots:
            firsts.append(len(sequence))
            if token is None:
                parts.encode_part(self.tokenizer, sequence, start, end)
            else:
                sequence.joins += [start] * bool(start)
                sequence.ids.append(token)
                sequence.starts.append(start)
                sequence.ends.append(end)
        return [*firsts, len(sequence)]


def blocks(text: str, opening: str, closing: str) -> Iterator[str]:
    """Each stretch from `opening` through the next `closing`."""
    end = 0
    while (start := text.find(opening, end)) >= 0 and (end := text.find(closing, start + len(opening))) >= 0:
        end += len(closing)
        yield text[start:end]


def _template(text: str) -> _Content:
    return _Content(Piece(text, "template"))


def _substituted(slot: str, contents: list[_Content]) -> list[_Content]:
    before, placeholder, after = slot.partition(CONTENT)
    return [_template(before), *contents, _template(after)] if placeholder else [_template(slot)]


def _with_values_found(text: str, values: Iterable[Any], role: str, turn: int | None, part: str) -> list[_Content]:
    """The row's own strings within a text that a tool format wrote. The rest of it is template text."""
    contents, done = [], 0
    for value in values:
        if isinstance(value, str) and value and (at := text.find(value, done)) >= 0:
            contents += [_template(text[done:at]), _Content(Piece(value, role), turn, part)]
            done = at + len(value)
    return [*contents, _template(text[done:])]


def _message(role: str, pieces: Sequence[Piece]) -> Message:
    is_whole_field = len(pieces) == 1 and not pieces[0].offset
    content = "".join(piece.text for piece in pieces)
    return Message({"role": role, "content": content}, None, pieces[0].field if is_whole_field else None)
