"""A row → the alternating turns that LLaMA-Factory encodes, or the reason why it has none."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from inspector.core.example import Example, Piece
from inspector.core.fields import FieldPath, field_name, kind_of
from inspector.core.fix import Fix
from inspector.core.printable import count, listing, quote
from inspector.recipes.common_fixes import as_exchange, option
from inspector.recipes.llama_factory.entries import DEFAULT_COLUMNS, DEFAULT_TAGS, DatasetEntry, assumed_entry
from inspector.recipes.llama_factory.options import TRAINER
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import SIDES, crash, its_keys, text_at

_ASKING, _ANSWERING = ("user", "observation"), ("assistant", "function")
_THINKING_OFF = "detailed thinking off"


class Converted(NamedTuple):
    kind: str
    """`user`, `observation`, `assistant` or `function`: the format has slots for each."""
    pieces: tuple[Piece, ...]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


@dataclass(frozen=True)
class Dialogue:
    prompt: list[Converted]
    answers: list[Converted]
    system: tuple[Piece, ...] = ()
    tools: str = ""


@dataclass(frozen=True)
class Converter:
    example: Example
    entry: DatasetEntry
    is_old: bool

    def dialogue(self) -> Dialogue:
        dialogue = self._alpaca() if self.entry.formatting == "alpaca" else self._sharegpt()
        tools = "" if self.is_old and self.entry.formatting == "alpaca" else self._value("tools") or ""
        if self.entry.formatting == "openai":
            tools = json.dumps(tools, ensure_ascii=False) if isinstance(tools, dict | list) else tools
            dialogue = replace(dialogue, system=_with_thinking_switch(dialogue.system, has_tools=bool(tools)))
        return replace(dialogue, tools=self._text(tools, self._path("tools"), "tools").text)

    def first_prompt(self) -> tuple[Piece, ...]:
        """All that pre-training reads of a row."""
        if self.entry.formatting != "alpaca":
            return self._sharegpt().prompt[0].pieces
        return self._alpaca_prompt()[0].pieces

    def _question(self) -> tuple[Piece, ...]:
        """Alpaca's last user message."""
        given = [self._column(key, "user") for key in ("prompt", "query") if self._value(key)]
        return (given[0], Piece("\n", "template"), given[1]) if len(given) == 2 else tuple(given)

    def _value(self, key: str) -> Any:
        return self.example.row.get(self.entry.columns.get(key, ""))

    def _path(self, key: str) -> FieldPath:
        return (self.entry.columns.get(key, key),)

    def _text(self, value: object, path: FieldPath, role: str) -> Piece:
        try:
            return text_at(TRAINER, value, path, role)
        except RowDropped as refusal:
            refusal.fixes = tuple(self._candidates())
            raise

    def _column(self, key: str, role: str) -> Piece:
        return self._text(self._value(key), self._path(key), role)

    def _system(self) -> tuple[Piece, ...]:
        return (self._column("system", "system"),) if self._value("system") else ()

    def _dropped(self, cause: str, evidence: str) -> RowDropped:
        return RowDropped(cause, f"{evidence} {TRAINER} skips the row.", fixes=self._candidates())

    def _crash(self, cause: str, evidence: str) -> RowDropped:
        return crash(TRAINER, cause, evidence, self._candidates())

    def _candidates(self) -> Iterator[Fix]:
        usual = assumed_entry(self.example.row)
        if self.is_old:
            yield Fix("update LLaMA-Factory", "pip install -U llamafactory", {"recipe": "llama-factory"})
        if usual.to_dict() != self.entry.to_dict():
            code = json.dumps({"my_data": {"file_name": "...", **usual.to_dict()}}, indent=2, ensure_ascii=False)
            yield option("map the row's own columns in dataset_info.json", code, dataset_info=usual.to_dict())
        if not self.is_old and isinstance(self.example.row.get("output"), list):
            code = 'pip install llmtuner==0.7.1  # or move the two answers to "chosen" and "rejected"'
            yield Fix("use the release that reads a list of answers", code, {"recipe": "llama-factory@0.7.1"})
        if self.entry.is_assumed:
            for fix in as_exchange(self.example):
                yield replace(fix, lane={"options": {"formatting": None}})

    def _unmapped(self, key: str, block: str = "columns") -> str:
        """Explains a key that the entry does not map."""
        if self.entry.is_assumed:
            return its_keys(self.example.row)
        erased = f" Giving `{block}` erases the default of every key that it leaves out."
        return f"The entry's `{block}` has no `{key}`.{erased * (key in DEFAULT_COLUMNS | DEFAULT_TAGS)}"

    def _alpaca_prompt(self) -> list[Converted]:
        history, turns = self._value("history"), []
        for index, pair in enumerate(history if isinstance(history, list) else []):
            if not isinstance(pair, list) or len(pair) != 2:
                raise self._crash("`history` is malformed", "`history` must be a list of [question, answer] pairs.")
            for side, kind in enumerate(("user", "assistant")):
                turns.append(Converted(kind, (self._text(pair[side], (*self._path("history"), index, side), kind),)))
        turns.append(Converted("user", self._question()))
        return turns

    def _alpaca(self) -> Dialogue:
        turns = self._alpaca_prompt()
        response = self._value("response")
        if self.is_old and isinstance(response, list):
            answers = [self._text(text, (*self._path("response"), at), "assistant") for at, text in enumerate(response)]
        else:
            keys = SIDES if self.entry.ranking and not self.is_old else ("response",)
            answers = [self._answer(key) for key in keys]
        return Dialogue(turns, [Converted("assistant", (answer,)) for answer in answers], self._system())

    def _answer(self, key: str) -> Piece:
        if key not in self.entry.columns:
            raise self._dropped("no answer", f"No column gives the answer. {self._unmapped(key)}")
        if not isinstance(self._value(key), str):
            name = self.entry.columns[key]
            raise self._dropped(f"`{name}` is not text", f"`{name}` is {kind_of(self._value(key))}, not text.")
        return self._column(key, "assistant")

    def _sharegpt(self) -> Dialogue:
        items, path = self._value("messages"), self._path("messages")
        if "messages" not in self.entry.columns:
            raise self._crash("no conversation", f"No column gives the conversation. {self._unmapped('messages')}")
        if not isinstance(items, list):
            raise self._crash(f"`{path[0]}` is not a list", f"`{path[0]}` is {kind_of(items)}, not a list of messages.")
        listed = [(item, (*path, index)) for index, item in enumerate(items)]
        system = self._system()
        if listed and self._kind(*listed[0]) == "system":
            (first, where), *listed = listed
            content = self.entry.tags.get("content_tag", "")
            system = (self._text(first[content], (*where, content), "system"),) if first.get(content) else ()
        if self.is_old:
            return self._old_sharegpt(listed, system)
        turns = self._alternating(listed)
        if len(turns) % 2 != self.entry.ranking or not turns:
            wanted = "end on the user's turn in a ranking dataset" if self.entry.ranking else "end on a reply"
            evidence = f"The conversation has {count(len(turns), 'turn')} besides the system text, and must {wanted}."
            raise self._dropped("the conversation ends on the wrong turn", evidence)
        if not self.entry.ranking:
            return Dialogue(turns[:-1], turns[-1:], system)
        return Dialogue(turns, [self._side(side) for side in SIDES], system)

    def _old_sharegpt(self, listed: Sequence[tuple[Any, FieldPath]], system: tuple[Piece, ...]) -> Dialogue:
        even = listed[: len(listed) // 2 * 2]
        if self.entry.ranking or not even:
            rest = f"{count(len(even), 'turn')} and one answer" if even else "nothing"
            evidence = f"This release cuts a conversation to an even length, which leaves {rest} here"
            if not self.entry.ranking:
                raise self._dropped("the conversation has no reply", f"{evidence}.")
            unread = "and it never reads `chosen` or `rejected`."
            raise self._dropped("this release does not read `chosen` and `rejected`", f"{evidence}, {unread}")
        turns = self._alternating(even)
        return Dialogue(turns[:-1], turns[-1:], system)

    def _side(self, side: str) -> Converted:
        item, path = self._value(side), self._path(side)
        if not isinstance(item, dict):
            found = f"`{path[0]}` is {kind_of(item)}." if side in self.entry.columns else self._unmapped(side)
            raise self._dropped(f"`{side}` is not a message", f"Each side must be one message object. {found}")
        if (kind := self._kind(item, path)) is None:
            raise self._crash("an unknown role", f"The role of `{path[0]}` is none of the entry's tags.")
        if kind == "system":
            raise self._crash("an unknown role", f"`{path[0]}` is a system message, not an answer.")
        return self._turn(kind, item, path)

    def _kind(self, item: Any, path: FieldPath) -> str | None:
        tags = self.entry.tags
        if "role_tag" not in tags or "content_tag" not in tags:
            key = "content_tag" if "role_tag" in tags else "role_tag"
            raise self._crash("a tag is not mapped", self._unmapped(key, "tags"))
        if not isinstance(item, dict) or tags["role_tag"] not in item:
            evidence = f"`{field_name(path)}` has no key {quote(tags['role_tag'])}, the entry's role_tag."
            raise self._crash("a message has no role", evidence)
        role = item[tags["role_tag"]]
        kinds = ("system", *_ANSWERING[::-1], *_ASKING[::-1])
        return next((kind for kind in kinds if role is not None and tags.get(f"{kind}_tag") == role), None)

    def _turn(self, kind: str, item: dict[str, Any], path: FieldPath) -> Converted:
        if self.entry.formatting == "openai" and kind in _ANSWERING and len(path) > 1 and item.get("tool_calls"):
            try:
                calls = [call["function"] for call in item["tool_calls"]]
            except (KeyError, TypeError) as error:
                evidence = f"`{field_name(path)}` has a tool call with no `function`."
                raise self._crash("a malformed tool call", evidence) from error
            return Converted("function", (Piece(json.dumps(calls, ensure_ascii=False), "assistant"),))
        content = self.entry.tags["content_tag"]
        role = {"observation": "tool", "function": "assistant"}.get(kind, kind)
        return Converted(kind, (self._text(item.get(content), (*path, content), role),))

    def _alternating(self, listed: Sequence[tuple[Any, FieldPath]]) -> list[Converted]:
        turns: list[Converted] = []
        is_openai = self.entry.formatting == "openai"
        kinds = [self._kind(item, path) for item, path in listed]
        while is_openai and kinds[-1:] == ["observation"]:
            kinds.pop()  # Results are written only when another turn follows them.
        for kind, (item, path) in zip(kinds, listed, strict=False):
            if is_openai and kind == "observation" and turns and turns[-1].kind == kind:
                glue = Piece("\n</tool_response>\n<tool_response>\n", "template")
                turns[-1] = Converted(kind, (*turns[-1].pieces, glue, *self._turn(kind, item, path).pieces))
                continue
            allowed = _ANSWERING if len(turns) % 2 else _ASKING
            if kind is None or kind not in allowed:
                tags = [quote(tag) for name in allowed if (tag := self.entry.tags.get(f"{name}_tag"))]
                role = quote(str(item[self.entry.tags["role_tag"]]))
                wanted = listing(tags).replace(" and ", " or ") or "a tag that the entry's `tags` leaves out"
                evidence = f"`{field_name(path)}` has the role {role}, where {wanted} must stand."
                refuse = self._crash if self.is_old or (is_openai and kind is None) else self._dropped
                raise refuse("an unknown role" if kind is None else "the roles do not alternate", evidence)
            turns.append(self._turn(kind, item, path))
        return turns


def _with_thinking_switch(system: tuple[Piece, ...], *, has_tools: bool) -> tuple[Piece, ...]:
    """The `openai` formatting adds to every system text."""
    if not system:
        return () if has_tools else (Piece(_THINKING_OFF, "template"),)
    if has_tools:
        return (*system, Piece("\n", "template"))
    is_set = _THINKING_OFF in system[0].text or "detailed thinking on" in system[0].text
    return system if is_set else (*system, Piece(f"\n{_THINKING_OFF}", "template"))
