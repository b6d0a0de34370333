"""Messages in the forms that datasets keep them → messages as a chat template takes them."""

import json
from typing import Any

from inspector.core.example import SHAREGPT_ROLES, Chat, MalformedRow, Message
from inspector.core.fields import FieldPath, field_name, kind_of
from inspector.inputs.columns import Columns


def read_messages(value: object, path: FieldPath) -> list[Message]:
    if not isinstance(value, list):
        raise MalformedRow(
            f"`{path[0]}` is not a list", f"`{field_name(path)}` is {kind_of(value)}, not a message list."
        )
    return [read_message(item, (*path, index)) for index, item in enumerate(value)]


def read_message(item: object, path: FieldPath) -> Message:
    if isinstance(item, dict) and isinstance(item.get("role"), str):
        if not isinstance(content := item.get("content"), str | list | None):
            where = field_name((*path, "content"))
            raise MalformedRow("a message is not text", f"`{where}` is {kind_of(content)}, not text.")
        return Message(item, path, (*path, "content"))
    if isinstance(item, dict) and isinstance(item.get("from"), str):
        return _from_sharegpt(item, path)
    advice = "A message is an object with `role` and `content`, or with `from` and `value`."
    raise MalformedRow("a message has no role", f"`{field_name(path)}` has no role. {advice}")


def text_message(role: str, text: object, path: FieldPath) -> Message:
    if not isinstance(text, str):
        raise MalformedRow("a message is not text", f"`{field_name(path)}` is {kind_of(text)}, not text.")
    return Message({"role": role, "content": text}, content_field=path)


def chat_of(columns: Columns, name: str, messages: list[Message], first_target: int = 0) -> Chat:
    """Adds what the row holds beside its messages: a system text, tools and template variables."""
    if columns["system"] and not (messages and messages[0].role == "system"):
        messages = [text_message("system", columns["system"], columns.path("system")), *messages]
        first_target += 1
    arguments = _json_column(columns, "chat_template_kwargs", dict) or {}
    tools = _json_column(columns, "tools", list) or None
    if tools and "conversations" in columns:
        tools = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
    return Chat(name, tuple(messages), tools, arguments, first_target)


def _from_sharegpt(item: dict[str, Any], path: FieldPath) -> Message:
    speaker = item["from"].lower()
    message = text_message(SHAREGPT_ROLES.get(speaker, speaker), item.get("value"), (*path, "value"))
    if speaker != "function_call":
        return message
    try:
        calls = json.loads(item["value"])
    except (ValueError, RecursionError):
        return message
    wrapped = [{"type": "function", "function": call} for call in (calls if isinstance(calls, list) else [calls])]
    return Message({"role": "assistant", "content": "", "tool_calls": wrapped})


def _json_column(columns: Columns, name: str, expected: type) -> Any:
    value = columns[name]
    if isinstance(value, str) and value.strip():
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise MalformedRow(f"`{name}` is not valid JSON", f"`{name}` is not valid JSON: {error}.") from error
    if not value or isinstance(value, str):
        return None
    if not isinstance(value, expected) or (isinstance(value, list) and not all(isinstance(v, dict) for v in value)):
        wanted = "a list of objects" if expected is list else "an object"
        raise MalformedRow(f"`{name}` has the wrong type", f"`{name}` must be {wanted}, or JSON text of one.")
    return value
