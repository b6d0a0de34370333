"""Changes of a row's shape or roles, which both rules and recipes offer."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.core.example import SHAREGPT_ROLES, Chat, Example, Pieces
from inspector.core.fields import FieldPath, strings, value_at
from inspector.core.fix import Fix
from inspector.core.intent import is_rendered_twice, read_columns
from inspector.core.prerendered import rendered_turns
from inspector.core.printable import listing, quote

_PROMPT_COLUMNS = ("prompt", "instruction", "input", "question", "context", "system", "history")
_TEXT_COLUMNS = (*_PROMPT_COLUMNS[:4], "completion", "output", "response", "answer")
_TURN_KEYS = ("role", "content", "from", "value")
_OPENING_BLANKS = re.compile(r"^(\s*\n| (?=\S))")
_MAY_BE_INDENTED = re.compile(r" \S.*\n(?!\n|\Z)")


def standard_roles(*chats: Chat) -> Iterator[Fix]:
    usual = {**SHAREGPT_ROLES, "bot": "assistant", "model": "assistant", "ai": "assistant"}
    messages = [message for chat in chats for message in chat.messages]
    renamed = {m.role: usual.get(m.role.strip().lower(), m.role.strip().lower()) for m in messages}
    renamed = {old: new for old, new in renamed.items() if old != new}
    if edits := {(*m.origin, "role"): renamed[m.role] for m in messages if m.origin and m.role in renamed}:
        summary = "rename " + listing([f"{quote(old)} to {quote(new)}" for old, new in renamed.items()])
        code = f'for message in messages:\n    message["role"] = {renamed!r}.get(message["role"], message["role"])'
        # Under its new role, a call would be a reply like any other.
        yield Fix(summary, code, fields=edits, repairs="function_call" not in map(str.lower, renamed))


def towards_kept(example: Example) -> Iterator[Fix]:
    """For a row that is dropped, under any recipe."""
    yield from standard_roles(*example.chats)
    yield from numbers_as_text(example)
    match example.row.get("messages"):
        case [{"content": str(text)} as only] if messages := _messages_in(text):
            is_certain = len(only) == 2 and is_rendered_twice(example, ("messages", 0, "content"), [])
            yield unrendering({("messages",): messages}, repairs=is_certain)


def numbers_as_text(example: Example) -> Iterator[Fix]:
    values: dict[FieldPath, Any] = {(name,): example.row.get(name) for name in _TEXT_COLUMNS}
    for column in example.row.keys() & {"messages", "conversations", "chosen", "rejected", *_TEXT_COLUMNS}:
        for at, item in enumerate(items if isinstance(items := example.row[column], list) else ()):
            values |= {(column, at, key): item.get(key) for key in ("content", "value") if isinstance(item, dict)}
    # NaN is how pandas writes a missing value.
    numbers = {path: n for path, n in values.items() if type(n) is int or (type(n) is float and math.isfinite(n))}
    if numbers:
        code = "\n".join(f"{place} = str({place})" for place in map(_subscripts, numbers))
        yield Fix("write the number as text", code, fields={path: str(n) for path, n in numbers.items()}, repairs=True)


def _subscripts(path: FieldPath) -> str:
    return "row" + "".join(f"[{key!r}]" for key in path)


def without_opening_blanks(*chats: Chat) -> Iterator[Fix]:
    """Indentation stays. Before a first line of several, even one space may be some."""
    replies = [message for chat in chats for message in chat.messages if message.role == "assistant"]
    texts = {
        m.content_field: text for m in replies if m.content_field and isinstance(text := m.fields.get("content"), str)
    }
    if edits := {field: kept for field, text in texts.items() if (kept := _OPENING_BLANKS.sub("", text)) != text}:
        code = f'reply["content"] = re.sub(r"{_OPENING_BLANKS.pattern}", "", reply["content"])'
        is_certain = not any(_MAY_BE_INDENTED.match(texts[field]) for field in edits)
        yield Fix("remove the whitespace that opens the reply", code, fields=edits, repairs=is_certain)


def as_messages(example: Example) -> Iterator[Fix]:
    """For a text, or a prompt and its answer, that some chat template has rendered. Its author may want that format."""
    match example.variants:
        case [Pieces() as text] if messages := _messages_in("".join(piece.text for piece in text.pieces)):
            others = _other_columns(example)
            yield unrendering({(): others | {"messages": messages}})
            # Some trainers mask the prompt only in this shape.
            yield unrendering({(): others | {"prompt": messages[:-1], "completion": messages[-1:]}})


def _messages_in(text: str) -> list[dict[str, str]]:
    turns = rendered_turns(text) or ()
    return [{"role": role, "content": content} for role, content in turns] if len(turns) > 1 else []


def unrendering(edits: Mapping[FieldPath, Any], *, repairs: bool = False) -> Fix:
    code = "# Store the messages themselves, and do not call apply_chat_template before the trainer does."
    return Fix("turn the rendered text back into messages", code, fields=edits, repairs=repairs)


def in_standard_shape(example: Example) -> Iterator[Fix]:
    """Rewrites the row with the keys and roles that most trainers read."""
    row: dict[str, Any]
    match example.shape, example.variants:
        case "chat", [Chat() as chat]:
            row = {"messages": plain_messages(example, chat)}
        case "preference", [Chat() as chosen, Chat() as rejected]:
            shared, whole = chosen.first_target, [plain_messages(example, chat) for chat in (chosen, rejected)]
            row = {"prompt": whole[0][:shared], "chosen": whole[0][shared:], "rejected": whole[1][shared:]}
        case "prompt", [Pieces() as text]:
            row = {"prompt": text.text_of("prompt", "template"), "completion": text.text_of("answer")}
        case "preference", [Pieces() as chosen, Pieces() as rejected]:
            row = {"prompt": chosen.text_of("prompt", "template")}
            row |= {"chosen": chosen.text_of("answer"), "rejected": rejected.text_of("answer")}
        case _:
            return
    if example.chats and example.row.get("tools"):
        row["tools"] = example.chats[0].tools
    yield from rewritten(example, row)


def rewritten(example: Example, columns: Mapping[str, Any]) -> Iterator[Fix]:
    """`columns` take the place of those that hold the row's text. The others stay."""
    row = _other_columns(example) | {**columns}
    # A trainer that could read it would learn the bad answer as a good one.
    is_bad = any(value is False for name, value in row.items() if name.lower() in ("label", "kto_tag"))
    if row != example.row and not is_bad:
        roles = " with the roles user and assistant" * isinstance(next(iter(columns.values())), list)
        summary = f"write the row as {listing([f'`{key}`' for key, value in columns.items() if value is not None])}"
        code = f"# Map each row to these columns, in place of those that they are made from: {', '.join(columns)}"
        yield Fix(summary + roles, code, fields={(): row}, repairs=_carries_all(example, columns))


def plain_messages(example: Example, chat: Chat) -> list[dict[str, Any]]:
    """With the keys that a ShareGPT turn has beside its text, such as a weight."""
    fields = [message.content_field or () for message in chat.messages]
    turns: list[Any] = [value_at(example.row, field[:-1]) if field[-1:] == ("value",) else {} for field in fields]
    return [{**message.fields, **_extras(turn)} for message, turn in zip(chat.messages, turns, strict=True)]


def _other_columns(example: Example) -> dict[str, Any]:
    read = read_columns(example)
    return {
        name: value
        for name, value in example.row.items()
        if name not in read and not (name in ("input", "system", "history") and value in (None, "", []))
    }


def _carries_all(example: Example, columns: Mapping[str, Any]) -> bool:
    """Whether every turn and key is still there, and what was no answer to learn does not become one."""
    others, texts = _other_columns(example), {text for _, text in strings(dict(columns))}
    old, new = _turns({name: example.row[name] for name in read_columns(example)}), _turns(columns)
    messages = [message for chat in example.chats for message in plain_messages(example, chat)]
    kept_keys = {json.dumps(pair) for turn in new for pair in _extras(turn).items()}
    # These would be overwritten, or no longer read.
    stranded = [others[name] for name in others.keys() & {*columns, *_PROMPT_COLUMNS} - {"tools"} if others[name]]
    context = [message.role for chat in example.chats for message in chat.messages[: chat.first_target]]
    return (
        all(message in new for message in messages)
        and all(json.dumps(pair) in kept_keys for turn in old for pair in _extras(turn).items() if pair[1] is not None)
        and all(isinstance(value, str) and value in texts for value in stranded)
        and not (example.shape == "chat" and "messages" in columns and "assistant" in context)
    )


def _turns(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    values = (value if isinstance(value, list) else [value] for value in columns.values())
    return [item for items in values for item in items if isinstance(item, dict)]


def _extras(turn: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in turn.items() if key not in _TURN_KEYS}
