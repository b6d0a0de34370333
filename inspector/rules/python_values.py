"""Whether a Python value is printed where the row meant text, or nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inspector.core.example import Chat
from inspector.core.fields import FieldPath, kind_of, value_at
from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.overlap import shared_prefix
from inspector.core.printable import quote
from inspector.core.rendering import whole
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document
from inspector.rules.needs import SOURCE_TEXT
from inspector.rules.rule import Explanation, document_rule

_NULL_WORDS = ("None", "null", "nan")
_NULL = re.compile("|".join(_NULL_WORDS))
# In a JSON Schema, null is a value of its own only here.
_MAY_BE_NULL = ("default", "const", "enum", "examples")
_LEARNS = "The model is trained on that as if it were the row's text."


@document_rule(
    "repr-in-text",
    Explanation(
        what="The text holds the spelling of a Python value that the row did not write: `None`, a list of parts with "
        "its brackets, or fields that a loader filled with null.",
        why="The model learns to write `None` before each tool call, or is shown tools with parameters that they lack.",
        fine="The row's own text has the word, or the template writes a tool call in Python on purpose.",
        fix="Give the template the type that it expects: text for content, and tools and arguments without the nulls. "
        "Storing those two as JSON text keeps a loader from filling them.",
        example={
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Name a knot."}]},
                {"role": "assistant", "content": "A bowline."},
            ]
        },
        lane={"template": samples.chatml()},
    ),
    Goal.RENDERING,
    needs=[SOURCE_TEXT],
)
def repr_in_text(document: Document) -> Finding | None:
    chat = document.sequence.chat
    if chat is None:
        return _printed_column(document)
    return _printed_content(document, chat) or _printed_null(document, chat)


def _printed_column(document: Document) -> Finding | None:
    sequence = document.sequence
    for segment in (segment for segment in sequence.layout.segments if segment.field is None):
        text = sequence.text[segment.start : segment.end]
        for column, value in document.example.row.items():
            if _is_no_text(value) and str(value) == text:
                message = f"{quote(column)} is {kind_of(value)}, and it is printed as {quote(text)}. {_LEARNS}"
                fixes = [
                    Fix(
                        f"leave {quote(column)} empty",
                        f'row[{column!r}] = row[{column!r}] or ""',
                        fields={(column,): ""},
                        repairs=value is None and column == "input",
                    )
                ]
                tokens = sequence.overlapping(segment.start, segment.end)
                return Finding(
                    "error", "a Python value is printed as text", message, tokens, (fixes * (not value)).copy
                )
    return None


def _is_no_text(value: object) -> bool:
    return isinstance(value, list | dict | None) or value != value  # NaN, as pandas has for an empty cell.


def _printed_content(document: Document, chat: Chat) -> Finding | None:
    sequence = document.sequence
    for turn, message in enumerate(chat.messages):
        content = message.fields.get("content")
        if content and _is_no_text(content) and (start := sequence.text.find(printed := str(content))) >= 0:
            # A tool's result is often an object, and some templates print one on purpose.
            if message.role == "tool" and not (isinstance(content, list) and "'type':" in printed):
                continue
            what = "a list of parts" if isinstance(content, list) else kind_of(content)
            text = (
                f"Message {turn + 1} is {what}, and the template prints it in Python's syntax: {quote(printed)}. "
                f"{_LEARNS}"
            )
            tokens = sequence.overlapping(start, start + len(printed))
            return Finding(
                "error",
                "a message is printed as a Python value",
                text,
                tokens,
                lambda: common_fixes.join_parts(document.example),
                kind="message",
            )
    return None


def _printed_null(document: Document, chat: Chat) -> Finding | None:
    sequence = document.sequence
    if sequence.own_format or not any(word in sequence.text for word in _NULL_WORDS):
        return None
    messages = tuple(message._replace(fields=_without_nulls(dict(message.fields), chat)) for message in chat.messages)
    cleaned = replace(chat, messages=messages, tools=_schema_without_nulls(chat.tools))
    if (cleaned.messages, cleaned.tools) == (chat.messages, chat.tools):
        return None
    before, after = (document.tokenizer.attempt(whole(version)) for version in (chat, cleaned))
    if before is None or after is None or len(_NULL.findall(before)) <= len(_NULL.findall(after)):
        return None
    null = _NULL.search(before, max(shared_prefix(before, after) - 3, 0))
    start, end = null.span() if null else (0, 0)
    shown = quote(before[max(start - 24, 0) : end + 12])
    message = f"The row has a null that the template prints: {shown}. The model is trained on that word."
    tokens = sequence.overlapping(start, end) if sequence.text.startswith(before[:end]) else None
    return Finding("error", "a null is printed as text", message, tokens, lambda: _null_fixes(document), kind="null")


def _without_nulls(message: dict[str, Any], chat: Chat) -> dict[str, Any]:
    """A loader gives each message every key of the others, and each call every argument."""
    cleaned = {key: value for key, value in message.items() if value is not None} | {
        "content": "" if message.get("content") is None else message["content"]
    }
    if not isinstance(calls := message.get("tool_calls"), list):
        return cleaned
    return cleaned | {"tool_calls": [_call_without_nulls(call, chat) for call in calls]}


def _call_without_nulls(call: Any, chat: Chat) -> Any:
    if not isinstance(call, dict):
        return call
    if "function" in call:
        return {**call, "function": _call_without_nulls(call["function"], chat)}
    if not isinstance(arguments := call.get("arguments"), dict):
        return call
    declared = _parameters(chat, call.get("name"))
    elsewhere = {
        key
        for _, _, other in common_fixes.tool_arguments(chat)
        if isinstance(other, dict)
        for key in other
        if other[key] is not None
    }
    # A file with typed columns gives the other messages a null `tool_calls`, and fills in other rows' arguments too.
    is_typed = any(message.fields.get("tool_calls", ()) is None for message in chat.messages)
    filled = {
        key
        for key, value in arguments.items()
        if value is None and (is_typed or key in elsewhere if declared is None else key not in declared)
    }
    return {**call, "arguments": {key: value for key, value in arguments.items() if key not in filled}}


def _parameters(chat: Chat, name: object) -> set[str] | None:
    for tool in (tool.get("function", tool) for tool in chat.tools or () if isinstance(tool, dict)):
        if isinstance(tool, dict) and tool.get("name") == name and isinstance(schema := tool.get("parameters"), dict):
            properties = schema.get("properties")
            return {key for key in properties if properties[key] is not None} if isinstance(properties, dict) else None
    return None


def _schema_without_nulls(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_schema_without_nulls, schema)]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if value is not None or key in _MAY_BE_NULL[:2]}
    return {key: value if key in _MAY_BE_NULL else _schema_without_nulls(value) for key, value in kept.items()}


def _null_fixes(document: Document) -> Iterator[Fix]:
    yield from common_fixes.join_parts(document.example)
    row = document.example.row
    edits: dict[FieldPath, Any] = {("tools",): _schema_without_nulls(row["tools"])} if "tools" in row else {}
    for chat in filter(None, (sequence.chat for sequence in document.batch.sequences)):
        edits |= {m.origin: _without_nulls(value_at(row, m.origin), chat) for m in chat.messages if m.origin}
    code = (
        'message["content"] = message["content"] or ""\n'
        "# Store `tools` and each call's `arguments` as JSON text, and parse them just before rendering."
    )
    edits = {path: new for path, new in edits.items() if new != value_at(row, path)}
    # Only a tool's declaration tells a null that was filled in from one that the call passes.
    yield Fix("remove the nulls", code, fields=edits, repairs=bool(row.get("tools")))
