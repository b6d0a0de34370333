"""Changes of a row's shape or roles, which both rules and recipes offer."""

from collections.abc import Iterator, Mapping
from typing import Any

from inspector.core.example import SHAREGPT_ROLES, Chat, Example, Pieces
from inspector.core.fields import FieldPath
from inspector.core.fix import Fix
from inspector.core.prerendered import rendered_turns
from inspector.core.printable import listing, quote

_TEXT_COLUMNS = ("prompt", "instruction", "input", "question", "completion", "output", "response", "answer")


def standard_roles(*chats: Chat) -> Iterator[Fix]:
    usual = {**SHAREGPT_ROLES, "bot": "assistant", "model": "assistant", "ai": "assistant"}
    messages = [message for chat in chats for message in chat.messages]
    renamed = {m.role: usual.get(m.role.strip().lower(), m.role.strip().lower()) for m in messages}
    renamed = {old: new for old, new in renamed.items() if old != new}
    if edits := {(*m.origin, "role"): renamed[m.role] for m in messages if m.origin and m.role in renamed}:
        summary = "rename " + listing([f"{quote(old)} to {quote(new)}" for old, new in renamed.items()])
        code = f'for message in messages:\n    message["role"] = {renamed!r}.get(message["role"], message["role"])'
        yield Fix(summary, code, fields=edits)


def towards_kept(example: Example) -> Iterator[Fix]:
    """For a row that is dropped, under any recipe."""
    row = example.row
    yield from standard_roles(*example.chats)
    if numbers := {name: str(row[name]) for name in _TEXT_COLUMNS if type(row.get(name)) in (int, float)}:
        code = "\n".join(f"row[{name!r}] = str(row[{name!r}])" for name in numbers)
        yield Fix("write the number as text", code, fields={(name,): text for name, text in numbers.items()})
    match row.get("messages"):
        case [{"content": str(text)}] if messages := _messages_in(text):
            yield _unrendered({("messages",): messages})


def as_messages(example: Example) -> Iterator[Fix]:
    """For a text, or a prompt and its answer, that some chat template has rendered."""
    match example.variants:
        case [Pieces() as text] if messages := _messages_in("".join(piece.text for piece in text.pieces)):
            yield _unrendered({(): {"messages": messages}})
            # Some trainers mask the prompt only in this shape.
            yield _unrendered({(): {"prompt": messages[:-1], "completion": messages[-1:]}})


def _messages_in(text: str) -> list[dict[str, str]]:
    turns = rendered_turns(text) or ()
    return [{"role": role, "content": content} for role, content in turns] if len(turns) > 1 else []


def _unrendered(edits: Mapping[FieldPath, Any]) -> Fix:
    code = "# Store the messages themselves, and do not call apply_chat_template before the trainer does."
    return Fix("turn the rendered text back into messages", code, fields=edits)


def in_standard_shape(example: Example) -> Iterator[Fix]:
    """Rewrites the row with the keys and roles that most trainers read."""
    row: dict[str, Any]
    match example.shape, example.variants:
        case "chat", [Chat() as chat]:
            row = {"messages": plain_messages(chat), "tools": chat.tools}
        case "preference", [Chat() as chosen, Chat() as rejected]:
            shared, whole = chosen.first_target, [plain_messages(chosen), plain_messages(rejected)]
            row = {"prompt": whole[0][:shared], "chosen": whole[0][shared:], "rejected": whole[1][shared:]}
            row["tools"] = chosen.tools
        case "prompt", [Pieces() as text]:
            row = {"prompt": text.text_of("prompt", "template"), "completion": text.text_of("answer")}
        case "preference", [Pieces() as chosen, Pieces() as rejected]:
            row = {"prompt": chosen.text_of("prompt", "template")}
            row |= {"chosen": chosen.text_of("answer"), "rejected": rejected.text_of("answer")}
        case _:
            return
    yield from rewritten(example, {key: value for key, value in row.items() if value is not None})


def rewritten(example: Example, row: Mapping[str, Any]) -> Iterator[Fix]:
    if row != example.row:
        roles = " with the roles user and assistant" * isinstance(next(iter(row.values())), list)
        code = f"# Map each row to these columns, and remove the others: {', '.join(row)}"
        yield Fix(f"write the row as {listing([f'`{key}`' for key in row])}{roles}", code, fields={(): row})


def plain_messages(chat: Chat) -> list[dict[str, Any]]:
    return [dict(message.fields) for message in chat.messages]
